"""Missing outcomes. No package offers these methods, so the peers are plain baselines."""

import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

import skps
from skps.datasets import make_missing_noncompliance, make_missing_outcomes

from .case import Case

RESAMPLES = 200


def plain_em(X, y, treatment, gamma=(1, 1), tolerance=1e-4, start=None):
    """EM with two statsmodels logits a step. Returns the effect and the coefficients."""
    import statsmodels.api as sm

    gaps = np.flatnonzero(np.isnan(y))
    rows = np.r_[np.flatnonzero(~np.isnan(y)), gaps, gaps]
    filled = np.r_[y[~np.isnan(y)], np.zeros(len(gaps)), np.ones(len(gaps))]
    seen, arm = ~np.isnan(y[rows]), treatment[rows]
    outcome = np.c_[1 - arm, arm, X[rows]]
    response = np.c_[1 - filled, filled, X[rows]]
    offset = arm * np.log(gamma)[filled.astype(int)]
    beta, delta = np.zeros((2, outcome.shape[1])) if start is None else start
    for _ in range(5000):
        q, r = expit(outcome @ beta), expit(response @ delta + offset)
        joint = (np.where(filled, q, 1 - q) * (1 - r))[~seen].reshape(2, -1)
        weights = np.r_[np.ones(seen.sum()), (joint / joint.sum(axis=0)).ravel()]
        logit = partial(sm.GLM, family=sm.families.Binomial(), var_weights=weights)
        before = np.r_[beta, delta]
        beta = logit(filled, outcome).fit(beta).params
        delta = logit(1.0 * seen, response, offset=offset).fit(delta).params
        if np.abs(np.r_[beta, delta] - before).max() < tolerance:
            break
    return np.mean(expit(beta[1] + X @ beta[2:]) - expit(beta[0] + X @ beta[2:])), (beta, delta)


def em_and_bootstrap(data, gammas=((1, 1),), resamples=RESAMPLES):
    """Each resample starts from the full sample's fit, and stops at a loose tolerance."""
    X = np.empty((len(data.y), 0)) if data.X is None else data.X.to_numpy()
    y, treatment, rng = data.y.to_numpy(), data.treatment.to_numpy(), np.random.default_rng(0)
    results = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for gamma in gammas:
            effect, start = plain_em(X, y, treatment, gamma, 1e-3)
            picks = rng.integers(len(y), size=(resamples, len(y)))
            draws = [plain_em(X[i], y[i], treatment[i], gamma, 1e-3, start)[0] for i in picks]
            results.append((effect, *np.quantile(draws, [0.025, 0.975])))
    return results


def fit(data, assumption="nonignorable", **options):
    model = skps.MissingOutcomeACE(assumption, random_state=0, **options)
    return model.fit(data.X, data.y, treatment=data.treatment)


def whole_analysis(data):
    model = fit(data)
    return model.summary(), model.sensitivity()


def plain_aipw(data):
    """Five folds of scikit-learn logits for assignment, and by arm for response and outcome."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import KFold

    X, y, z = data.X.to_numpy(), data.y.to_numpy(), data.treatment.to_numpy()
    seen, scores = ~np.isnan(y), np.zeros((len(y), 2))

    def predict(rows, target, test):
        return LogisticRegression(C=1e6).fit(X[rows], target[rows]).predict_proba(X[test])

    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        propensity = predict(train, z, test)
        for arm in (0, 1):
            own = train[z[train] == arm]
            chance = propensity[:, arm] * predict(own, seen, test)[:, 1]
            mean = predict(own[seen[own]], y, test)[:, 1]
            scores[test, arm] = mean + (z[test] == arm) * np.nan_to_num(y[test] - mean) / chance
    difference = scores[:, 1] - scores[:, 0]
    return difference.mean(), difference.std() / len(y) ** 0.5


def resampled(statistic, data):
    """A percentile interval for a function of a data frame."""
    frame = pd.DataFrame({"y": data.y, "z": data.treatment, "d": data.get("intermediate", 0)})
    draws = [
        statistic(frame.sample(frac=1, replace=True, random_state=k)) for k in range(RESAMPLES)
    ]
    return statistic(frame), np.quantile(draws, [0.025, 0.975], axis=0)


def plain_bounds(frame):
    least, most = (frame["y"].fillna(end).groupby(frame["z"]).mean() for end in (0, 1))
    return least[1] - most[0], most[1] - least[0]


def plain_complier(assumption, frame):
    """The closed forms, from the shares of each assignment's rows by treatment and outcome."""
    codes = 6 * frame["z"] + 3 * frame["d"] + frame["y"].fillna(2).astype(int)
    cells = np.bincount(codes, minlength=12).reshape(2, 2, 3)
    cells = cells / cells.sum(axis=(1, 2), keepdims=True)
    received, seen, ones = cells.sum(axis=2), cells[..., :2], cells[..., 1]
    if assumption == "latent_ignorable":
        return np.diff(np.diff(ones, axis=0) / np.diff(seen.sum(axis=2), axis=0)).item()
    if assumption == "mar":
        inverse = received / seen.sum(axis=2)
    else:
        inverse = np.array([np.linalg.solve(seen[:, d], received[:, d])[1] for d in (0, 1)])
    return (np.diff((ones * inverse).sum(axis=1)) / np.diff(received[:, 1])).item()


def complier(assumption, data):
    model = skps.MissingOutcomeComplierEffect(assumption)
    return model.fit(
        None, data.y, treatment=data.treatment, intermediate=data.intermediate
    ).summary()


COVARIATES = partial(make_missing_outcomes, effect=0.1, random_state=0)
TABLE = partial(COVARIATES, n_features=0)
GRID = list(product((1 / 3, 1, 3), repeat=2))
LINEAR = dict.fromkeys(("outcome_model", "response_model", "treatment_model"), "linear")
SIZES, ROWS = (1120, 20_000, 1_000_000), (1120, 10_000, 30_000)

CASES = [
    # These resamples are far too few for an interval; they keep the baseline to seconds.
    Case(
        "MissingOutcomeACE nonignorable: fit, interval and 3 by 3 grid",
        ROWS,
        COVARIATES,
        whole_analysis,
        {"statsmodels EM, 1 resample": partial(em_and_bootstrap, gammas=GRID, resamples=1)},
        peer_limit=1120,
    ),
    Case(
        "MissingOutcomeACE nonignorable, no covariates",
        SIZES,
        TABLE,
        lambda data: fit(data).summary(),
        {"statsmodels EM, 3 resamples": partial(em_and_bootstrap, resamples=3)},
        peer_limit=1120,
    ),
    Case(
        "MissingOutcomeACE nonignorable, Gibbs",
        (300, 1120, 4000),
        COVARIATES,
        lambda data: fit(data, method="gibbs").summary(),
        {"statsmodels EM, 10 resamples": partial(em_and_bootstrap, resamples=10)},
        peer_limit=1120,
    ),
    Case(
        "MissingOutcomeACE mar, linear",
        SIZES,
        COVARIATES,
        lambda data: fit(data, "mar", **LINEAR).summary(),
        {"scikit-learn loop": plain_aipw},
        peer_limit=1_000_000,
    ),
    Case(
        "MissingOutcomeBounds",
        SIZES,
        TABLE,
        lambda data: (
            skps.MissingOutcomeBounds().fit(None, data.y, treatment=data.treatment).summary()
        ),
        {"pandas bootstrap": partial(resampled, plain_bounds)},
    ),
    *(
        Case(
            f"MissingOutcomeComplierEffect {assumption}",
            SIZES,
            partial(make_missing_noncompliance, assumption=assumption, random_state=0),
            partial(complier, assumption),
            {"pandas bootstrap": partial(resampled, partial(plain_complier, assumption))},
        )
        for assumption in ("mar", "latent_ignorable", "nonignorable")
    ),
]
