"""Principal effects, beside DoubleML and plain loops over scikit-learn and NumPy.

Run as a module, it also compares the errors of ComplierEffect and DoubleML.
"""

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

import skps
from skps.datasets import make_noncompliance, make_principal_strata, make_truncation

from .case import Case

RATIOS = [0.8, 0.9, 1.1, 1.2]


def observational(simulate, n, seed=0):
    return simulate(n, randomized=False, random_state=seed)


def fit(model, data):
    return model.fit(data.X, data.y, treatment=data.treatment, intermediate=data.intermediate)


def summarise(estimator, data, **parameters):
    return fit(estimator(random_state=0, **parameters), data).summary()


def arrays(data):
    return [np.asarray(data[name]) for name in ("X", "y", "treatment", "intermediate")]


def lightgbm_models():
    from lightgbm import LGBMClassifier, LGBMRegressor

    return LGBMRegressor(verbose=-1, n_jobs=1), LGBMClassifier(verbose=-1, n_jobs=1)


def doubleml(data):
    from doubleml import DoubleMLData, DoubleMLIIVM

    X, y, z, s = arrays(data)
    regressor, classifier = lightgbm_models()
    model = DoubleMLIIVM(DoubleMLData.from_arrays(X, y, s, z), regressor, classifier, classifier)
    return model.fit().summary


def lightgbm_folds(data):
    """The seven cross-fitted models of the triply robust estimator, and nothing else."""
    X, y, z, s = arrays(data)
    regressor, classifier = lightgbm_models()
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        classifier.fit(X[train], z[train]).predict_proba(X[test])
        for arm in (train[z[train] == 0], train[z[train] == 1]):
            classifier.fit(X[arm], s[arm]).predict_proba(X[test])
            for cell in (arm[s[arm] == 0], arm[s[arm] == 1]):
                regressor.fit(X[cell], y[cell]).predict(X[test])


def logit(X, target, rows=slice(None)):
    model = LogisticRegression(C=np.inf, solver="newton-cholesky")
    return model.fit(X[rows], target[rows]).predict_proba(X)[:, 1]


def resample(data, statistic):
    columns, rng = arrays(data), np.random.default_rng(0)
    picks = (rng.integers(len(data.y), size=len(data.y)) for _ in range(200))
    return np.std([statistic(*(column[rows] for column in columns)) for rows in picks], axis=0)


def weighted_means(X, y, z, s):
    chance, p0, p1 = logit(X, z), logit(X, s, z == 0), logit(X, s, z == 1)
    treated, control = z / chance, (1 - z) / (1 - chance)
    pairs = [
        (treated * s * (p1 - p0) / p1, control * (1 - s) * (p1 - p0) / (1 - p0)),
        (treated * (1 - s), control * (1 - s) * (1 - p1) / (1 - p0)),
        (treated * s * p0 / p1, control * s),
    ]
    return [np.average(y, weights=w1) - np.average(y, weights=w0) for w1, w0 in pairs]


def trimmed_means(X, y, z, s):
    treated = np.sort(y[(z == 1) & (s == 1)])
    kept = min(round(s[z == 0].mean() * z.sum()), len(treated))
    return np.array([treated[:kept].mean(), treated[-kept:].mean()]) - np.nanmean(y[z == 0])


def statsmodels_2sls(data):
    from statsmodels.sandbox.regression.gmm import IV2SLS

    X, y, z, s = arrays(data)
    ones = np.ones(len(y))
    return IV2SLS(y, np.c_[s, ones, X], np.c_[z, ones, X]).fit().conf_int()


def fitted(estimator, n):
    return fit(estimator(random_state=0), observational(make_principal_strata, n))


SIZES = (500, 5_000, 100_000)
INSTRUMENT = partial(observational, make_noncompliance)
STRATA = partial(observational, make_principal_strata)
LOOP = {"200 resamples of scikit-learn logits": partial(resample, statistic=weighted_means)}

CASES = [
    Case(
        "ComplierEffect",
        SIZES,
        INSTRUMENT,
        partial(summarise, skps.ComplierEffect),
        {"DoubleMLIIVM with LightGBM": doubleml},
        peer_limit=100_000,
    ),
    Case(
        "ComplierEffect('2sls')",
        SIZES,
        INSTRUMENT,
        partial(summarise, skps.ComplierEffect, method="2sls"),
        {"statsmodels IV2SLS (classical errors, no checks)": statsmodels_2sls},
        peer_limit=100_000,
    ),
    Case(
        "TriplyRobustPrincipalEffect",
        SIZES,
        STRATA,
        partial(summarise, skps.TriplyRobustPrincipalEffect),
        {"its models alone, by LightGBM": lightgbm_folds},
        peer_limit=100_000,
    ),
    Case(
        "PrincipalScoreWeighting",
        SIZES,
        STRATA,
        partial(summarise, skps.PrincipalScoreWeighting),
        LOOP,
    ),
    Case(
        "PrincipalScoreWeighting(scores='joint', adjust=True)",
        SIZES,
        STRATA,
        partial(summarise, skps.PrincipalScoreWeighting, scores="joint", adjust=True),
        LOOP,
    ),
    Case(
        "PrincipalScoreWeighting.sensitivity",
        SIZES,
        partial(fitted, skps.PrincipalScoreWeighting),
        lambda model: model.sensitivity(control_ratio=RATIOS),
    ),
    Case(
        "PrincipalScoreWeighting.balance",
        SIZES,
        partial(fitted, skps.PrincipalScoreWeighting),
        lambda model: model.balance(),
    ),
    Case(
        "TriplyRobustPrincipalEffect.sensitivity",
        SIZES,
        partial(fitted, skps.TriplyRobustPrincipalEffect),
        lambda model: model.sensitivity(control_ratio=RATIOS),
    ),
    Case(
        "SurvivorBounds",
        SIZES,
        partial(make_truncation, random_state=0),
        partial(summarise, skps.SurvivorBounds),
        {"200 resamples in NumPy, no covariates": partial(resample, statistic=trimmed_means)},
        peer_limit=100_000,
    ),
]

if __name__ == "__main__":
    errors = []
    for seed in range(30):
        data = observational(make_noncompliance, 2000, seed)
        ours, theirs = summarise(skps.ComplierEffect, data)["estimate"], doubleml(data)["coef"]
        errors.append(np.array([ours.item(), theirs.item()]) - data.truth.item())
    print("RMSE of skps and of DoubleML:", np.sqrt(np.mean(np.square(errors), axis=0)).round(3))
