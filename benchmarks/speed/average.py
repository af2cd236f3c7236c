"""Average effects, beside DoubleML, statsmodels and plain scikit-learn baselines."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import skps

from .case import Case


def prepare(n, p=20):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    X[:, -1] = rng.integers(4, size=n)
    treatment = rng.binomial(1, expit(0.6 * X[:, 0] - 0.5 * np.sin(X[:, 1]) - 0.8))
    y = X[:, 0] + np.abs(X[:, 1]) + X[:, 2] * X[:, 3] + treatment + rng.normal(size=n)
    return X, y, treatment


def ours(model, data):
    X, y, treatment = data
    return model.fit(X, y, treatment=treatment)


def doubleml(outcome, propensity, data):
    from doubleml import DoubleMLData, DoubleMLIRM

    return DoubleMLIRM(DoubleMLData.from_arrays(*data), outcome, propensity).fit()


def doubleml_lightgbm(data):
    from lightgbm import LGBMClassifier, LGBMRegressor

    options = {"verbose": -1, "n_jobs": 1}
    return doubleml(LGBMRegressor(**options), LGBMClassifier(**options), data)


def doubleml_forests(data):
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    return doubleml(RandomForestRegressor(), RandomForestClassifier(), data)


def statsmodels(method, data):
    import statsmodels.api as sm
    from statsmodels.treatment.treatment_effects import TreatmentEffect

    X, y, treatment = data
    design = sm.add_constant(X)
    logit = sm.Logit(treatment, design).fit(disp=0)
    effect = TreatmentEffect(sm.OLS(y, design), treatment, results_select=logit)
    return getattr(effect, method)().summary_frame()


def plain_matching(method, data):
    """Match the treated on a logit's score: no bias correction, error or checks."""
    from scipy.optimize import linear_sum_assignment
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import NearestNeighbors

    X, y, treatment = data
    score = LogisticRegression().fit(X, treatment).decision_function(X)[:, None]
    treated, control = score[treatment == 1], score[treatment == 0]
    if method == "nearest":
        chosen = NearestNeighbors(n_neighbors=1).fit(control).kneighbors(treated)[1][:, 0]
    elif method == "optimal":
        chosen = linear_sum_assignment(np.abs(treated - control.T))[1]
    else:
        chosen = []
        for value in treated:
            chosen.append(np.abs(control - value).argmin())
            control[chosen[-1]] = np.inf
    return y[treatment == 1].mean() - y[treatment == 0][chosen].mean()


class Fitted:
    """Both libraries fitted with linear models, for timing what follows a fit."""

    def __init__(self, n):
        from sklearn.linear_model import LinearRegression, LogisticRegression

        data = prepare(n)
        self.X, self.groups = pd.DataFrame(data[0]), data[0][:, -1]
        self.ours = ours(skps.DoublyRobustACE(**LINEAR), data)
        self.peer = doubleml(LinearRegression(), LogisticRegression(), data)


def plain_balance(fitted):
    """Weighted means by arm in pandas."""
    X, model = fitted.X, fitted.ours
    arms, weights = model.treatment_, model.weights_
    after = X.mul(weights, axis=0).groupby(arms).sum().div(weights.groupby(arms).sum(), axis=0)
    return pd.concat([X.groupby(arms).mean(), after]).diff() / X.groupby(arms).var().mean() ** 0.5


def matching_case(name, sizes, **options):
    model = skps.MatchingACE(estimand="att", **LINEAR, **options)
    peers = {"plain matching, no error": partial(plain_matching, name)}
    return Case(f"MatchingACE, {name}, linear", sizes, prepare, partial(ours, model), peers, 10**5)


LINEAR = {"outcome_model": "linear", "treatment_model": "linear", "random_state": 0}
SIZES = (500, 10_000, 1_000_000)
AFTER_FIT = (500, 10_000, 200_000)
CASES = [
    Case(
        "DoublyRobustACE",
        SIZES,
        prepare,
        partial(ours, skps.DoublyRobustACE(random_state=0)),
        {"DoubleML, LightGBM": doubleml_lightgbm, "DoubleML, forests": doubleml_forests},
        10_000,
    ),
    Case(
        "InverseProbabilityACE",
        SIZES,
        prepare,
        partial(ours, skps.InverseProbabilityACE()),
        {"statsmodels": partial(statsmodels, "ipw")},
    ),
    Case(
        "StandardizationACE",
        SIZES,
        prepare,
        partial(ours, skps.StandardizationACE()),
        {"statsmodels": partial(statsmodels, "ra")},
    ),
    Case("MatchingACE", SIZES, prepare, partial(ours, skps.MatchingACE(random_state=0))),
    matching_case("nearest", SIZES),
    matching_case("greedy", (500, 10_000, 100_000), replace=False),
    matching_case("optimal", (500, 2_000, 6_000), method="optimal"),
    Case(
        "DoublyRobustACE.sensitivity",
        AFTER_FIT,
        Fitted,
        lambda fitted: fitted.ours.sensitivity(0.03, 0.03),
        {"DoubleML": lambda fitted: fitted.peer.sensitivity_analysis(0.03, 0.03)},
        200_000,
    ),
    Case(
        "DoublyRobustACE.subgroups",
        AFTER_FIT,
        Fitted,
        lambda fitted: fitted.ours.subgroups(fitted.groups),
        {"DoubleML": lambda fitted: fitted.peer.gate(pd.get_dummies(fitted.groups)).confint()},
        200_000,
    ),
    Case(
        "DoublyRobustACE.balance",
        AFTER_FIT,
        Fitted,
        lambda fitted: fitted.ours.balance(),
        {"pandas": plain_balance},
        200_000,
    ),
]
