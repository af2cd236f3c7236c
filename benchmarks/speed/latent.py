"""Auxiliary variables, surrogates, assisted decisions, benefit and mediation.

Only mediation has a peer in Python. The other baselines are what a user would write: statsmodels
or SciPy in a bootstrap loop, or LightGBM fitted out of fold, with no estimate made from the fits.
"""

import numpy as np
import pandas as pd

import skps
from skps import datasets

from .case import Case


def fit(model, data, adjust=True):
    roles = {r: data[r] for r in ("treatment", "intermediate", "auxiliary") if r in data}
    if isinstance(model, skps.DecisionEffect) and model.outcome_model == "probit":
        roles["propensity"] = 0.5
    return model.set_params(random_state=0).fit(data.X if adjust else None, data.y, **roles)


def resamples(n, count=200):
    rng = np.random.default_rng(0)
    return (rng.integers(n, size=n) for _ in range(count))


def decisions(n):
    """Three decisions and 16 covariates, as in the Dane County experiment."""
    data = datasets.make_assisted_decisions(n, n_decisions=3, random_state=0)
    noise = np.random.default_rng(1).normal(size=(n, 12))
    data.X = data.X.join(pd.DataFrame(noise).add_prefix("noise"))
    return data


def statsmodels_bootstrap(data):
    from scipy.special import ndtr
    from statsmodels.api import Probit

    X, y, z, s = (np.asarray(data[name]) for name in ("X", "y", "treatment", "intermediate"))
    draws = []
    for rows in resamples(len(y)):
        decided = np.eye(3)[s[rows]]
        coef = Probit(y[rows], np.hstack([X[rows], decided])).fit(disp=0).params
        scores = -np.diff(ndtr((X[rows] @ coef[:-3])[:, None] + coef[-3:]), prepend=1, append=0)
        arms = [z[rows] == arm for arm in (0, 1)]
        control, treated = (decided[a].T @ scores[a] / scores[a].sum(axis=0) for a in arms)
        draws.append(treated - control)
    return np.std(draws, axis=0)


def lightgbm_nuisances(data):
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn.model_selection import cross_val_predict

    known, predictions = data.X.to_numpy(), []
    for role in (r for r in ("treatment", "intermediate", "y") if r in data):
        discrete = data[role].nunique() < 5
        model = (LGBMClassifier if discrete else LGBMRegressor)(verbose=-1, n_jobs=1)
        method = "predict_proba" if discrete else "predict"
        predictions.append(cross_val_predict(model, known, data[role], method=method))
        known = np.column_stack([known, data[role]])
    return predictions


def statsmodels_mediation(data):
    import statsmodels.api as sm
    from statsmodels.stats.mediation import Mediation

    frame = data.X.assign(y=data.y, z=data.treatment, s=data.intermediate)
    terms = " + ".join(data.X.columns)
    outcome = sm.OLS.from_formula(f"y ~ z * s + {terms}", frame)
    mediator = sm.GLM.from_formula(f"s ~ z + {terms}", frame, family=sm.families.Binomial())
    return Mediation(outcome, mediator, "z", "s").fit(n_rep=200).summary()


def linprog_bootstrap(data):
    from scipy.optimize import linprog

    s0, s1, risk = np.indices((2, 2, 3)).reshape(3, -1)
    cells = np.vstack([np.eye(4)[:, 2 * s + (s < risk)] for s in (s0, s1)])
    codes = np.asarray(4 * data.treatment + 2 * data.intermediate + data.y)
    draws = []
    for rows in resamples(len(codes)):
        counts = np.bincount(codes[rows], minlength=8).reshape(2, 4)
        chances = (counts / counts.sum(axis=1, keepdims=True)).reshape(8, 1)
        for member in np.eye(3)[:, risk]:
            matrix = np.block([[cells, -chances], [member, 0]])
            cost = np.r_[member * (s1 - s0), 0]
            draws += [linprog(k * cost, A_eq=matrix, b_eq=np.eye(9)[8]).fun for k in (1, -1)]
    return draws


def least_squares_bootstrap(data):
    """Twenty starts on the sample, then one warm start for each resample."""
    from scipy.optimize import least_squares

    codes = np.asarray(8 * data.auxiliary + 4 * data.treatment + 2 * data.intermediate + data.y)
    n_trials, member = data.auxiliary.nunique(), np.eye(2)[[[0, 0, 1, 1], [1, 0, 1, 0]]]

    def solve(rows, start):
        counts = np.bincount(codes[rows], minlength=8 * n_trials).reshape(-1, 2, 2, 2)
        observed = counts / counts.sum(axis=(2, 3), keepdims=True)

        def gap(x):
            means = np.stack([1 - x[:8], x[:8]], axis=-1).reshape(2, 4, 2)
            implied = np.einsum("lu,zus,zuy->lzsy", x[8:].reshape(-1, 4), member, means)
            return (implied - observed).ravel()

        return least_squares(gap, start, bounds=(0, 1))

    starts = np.random.default_rng(0).uniform(0.1, 0.9, (20, 8 + 4 * n_trials))
    best = min((solve(slice(None), start) for start in starts), key=lambda fit: fit.cost)
    return np.std([solve(rows, best.x).x for rows in resamples(len(codes))], axis=0)


def fitted_decisions(n):
    return fit(skps.DecisionEffect(), datasets.make_assisted_decisions(n, random_state=0))


def scipy_copula(model, rho=0.3):
    """One step of the sensitivity analysis: the risk's quantile under the milder decision."""
    from scipy.stats import multivariate_normal, norm

    law, normal = model._fitted_laws[0], multivariate_normal(cov=[[1, rho], [rho, 1]])
    mild = (law.arm * law.level[..., 0]).sum(axis=1)
    low, high = np.full((2, len(mild)), [[-6.0], [6.0]])
    for _ in range(20):
        middle = (low + high) / 2
        joint = normal.cdf(np.column_stack([norm.ppf(mild), middle]))
        short = joint < mild * (1 - law.mean[:, 0, 0])
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return middle


def trials(n):
    return datasets.make_multiple_trials(n, design="defiers", random_state=0)


CASES = [
    Case(
        "DecisionEffect, probit and 200 resamples",
        (500, 1891, 50_000),
        decisions,
        lambda data: fit(skps.DecisionEffect(outcome_model="probit"), data).summary(),
        {"statsmodels loop": statsmodels_bootstrap},
    ),
    Case(
        "DecisionEffect",
        (1000, 10_000, 200_000),
        decisions,
        lambda data: fit(skps.DecisionEffect(), data).summary(),
        {"LightGBM out of fold": lightgbm_nuisances},
    ),
    Case(
        "DecisionEffect.sensitivity, one rho",
        (500, 5000, 200_000),
        fitted_decisions,
        lambda model: model.sensitivity(0.3),
        {"SciPy bisection": scipy_copula},
        peer_limit=5000,
    ),
    Case(
        "DecisionBounds",
        (1000, 10_000, 1_000_000),
        lambda n: datasets.make_assisted_decisions(n, random_state=0),
        lambda data: fit(skps.DecisionBounds(), data, adjust=False).summary(),
        {"linprog bootstrap": linprog_bootstrap},
    ),
    Case(
        "BenefitBounds",
        (1000, 10_000, 200_000),
        lambda n: datasets.make_benefit(n, random_state=0),
        lambda data: fit(skps.BenefitBounds(), data).summary(),
        {"LightGBM out of fold": lightgbm_nuisances},
    ),
    Case(
        "MediationEffect",
        (1000, 10_000, 200_000),
        lambda n: datasets.make_mediation(n, random_state=0),
        lambda data: fit(skps.MediationEffect(), data).summary(),
        {"LightGBM out of fold": lightgbm_nuisances, "statsmodels": statsmodels_mediation},
    ),
    Case(
        "AuxiliaryPrincipalEffect, with defiers",
        (2000, 20_000, 1_000_000),
        trials,
        lambda data: fit(skps.AuxiliaryPrincipalEffect(monotonicity=None), data, False).summary(),
        {"least_squares bootstrap": least_squares_bootstrap},
    ),
    Case(
        "SurrogateEvaluation",
        (2000, 20_000, 1_000_000),
        trials,
        lambda data: fit(skps.SurrogateEvaluation(), data, adjust=False).criteria(),
        {"least_squares bootstrap": least_squares_bootstrap},
    ),
]
