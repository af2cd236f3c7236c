"""Coverage of the principal-score estimators, the complier effect and the survivor bounds."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.dummy import DummyRegressor
from sklearn.utils import Bunch

import skps
from skps.datasets import make_noncompliance, make_principal_strata, make_truncation

from .report import coverage, options, repeat

MODELS = ("treatment_model", "intermediate_model", "outcome_model")
LAYOUTS = {
    f"{'randomized' if randomized else 'observational'}, {'one' if one else 'two'}-sided": {
        "randomized": randomized,
        "one_sided": one,
    }
    for randomized, one in product((True, False), repeat=2)
}


def fit(model, data, seed, **roles):
    # The data and the estimator must not share a stream of random numbers.
    model.set_params(random_state=seed + 1_000_000)
    return model.fit(
        data.X, data.y, treatment=data.treatment, intermediate=data.intermediate, **roles
    )


def rows(table, truth, case):
    table = table.filter(["estimate", "lower", "upper"]).assign(truth=truth, case=case)
    return table.rename_axis("stratum").reset_index().to_dict("records")


def defaults(estimator, simulate, seed):
    found = []
    for case, layout in LAYOUTS.items():
        data = simulate(1000, **layout, random_state=seed)
        found += rows(fit(estimator(), data, seed).summary(), data.truth, case)
    return found


def variants(seed):
    data = make_principal_strata(1000, randomized=False, random_state=seed)
    dead = make_principal_strata(1000, randomized=False, truncated=True, random_state=seed)
    instrument = make_noncompliance(1000, randomized=False, random_state=seed)
    trial = make_noncompliance(1000, random_state=seed)
    cases = {
        "weighting, joint and adjusted": (
            skps.PrincipalScoreWeighting(scores="joint", adjust=True),
            data,
        ),
        "weighting, truncated": (skps.PrincipalScoreWeighting(), dead),
        "kappa": (skps.ComplierEffect("kappa"), instrument),
        "2sls, randomized": (skps.ComplierEffect("2sls"), trial),
        "wald, randomized": (skps.ComplierEffect("wald"), trial),
    }
    return [
        row
        for case, (model, own) in cases.items()
        for row in rows(fit(model, own, seed).summary(), own.truth, case)
    ]


def truncated(seed):
    data = make_principal_strata(1000, randomized=False, truncated=True, random_state=seed)
    model = fit(skps.TriplyRobustPrincipalEffect(), data, seed)
    return rows(model.summary(), data.truth, "triply robust, truncated")


def robustness(seed):
    """A wrong model leaves out every covariate."""
    data = make_principal_strata(4000, randomized=False, random_state=seed)
    found = []
    for wrong in [(), *((name,) for name in MODELS), MODELS[::2], MODELS[1:]]:
        models = {name: DummyRegressor() if name in wrong else "linear" for name in MODELS}
        model = fit(skps.TriplyRobustPrincipalEffect(**models, cv=None), data, seed)
        found += rows(model.summary(), data.truth, f"wrong: {', '.join(wrong) or 'none'}")
    return found


def weak(seed):
    found = []
    for case in ("randomized, two-sided", "observational, one-sided"):
        data = make_noncompliance(500, complier_share=0.02, **LAYOUTS[case], random_state=seed)
        # With no one treated at all, fit refuses the data.
        if data.intermediate.any():
            model = fit(skps.ComplierEffect(), data, seed)
            table = model.summary()
            found += rows(table.drop(columns="estimate"), data.truth, f"{case}: conf_int")
            pieces, truth = model.confidence_set(), data.truth.item()
            nearest = np.argmin(np.abs(np.clip(truth, pieces["lower"], pieces["upper"]) - truth))
            found += rows(pieces.iloc[[nearest]], truth, f"{case}: confidence_set")
            margin = norm.ppf(0.975) * table["std_error"]
            delta = {"lower": table["estimate"] - margin, "upper": table["estimate"] + margin}
            found += rows(pd.DataFrame(delta), truth, f"{case}: delta method")
    return found


def clustered(seed):
    """Thirty clusters are assigned whole and share a shock; sampling weights vary fourfold."""
    rng = np.random.default_rng(seed)
    found = []
    for estimator, simulate in (
        (skps.PrincipalScoreWeighting, make_principal_strata),
        (skps.TriplyRobustPrincipalEffect, make_principal_strata),
        (skps.ComplierEffect, make_noncompliance),
    ):
        data = simulate(900, random_state=seed)
        cluster = 15 * data.treatment + rng.integers(15, size=900)
        data.y += rng.normal(0, 0.4, 30)[cluster]
        roles = {"cluster": cluster, "sample_weight": rng.uniform(0.5, 2, 900), "propensity": 0.5}
        model = fit(estimator(), data, seed, **roles)
        found += rows(model.summary(), data.truth, estimator.__name__)
    return found


def curved(seed, rng=None):
    rng = rng or np.random.default_rng(seed)
    found = []
    for estimator, simulate in (
        (skps.TriplyRobustPrincipalEffect, make_principal_strata),
        (skps.ComplierEffect, make_noncompliance),
    ):
        data = simulate(2000, randomized=False, random_state=seed)
        # The estimator sees a column in which the strongest confounder is quadratic.
        data.X["x1"] = np.sqrt(data.X["x1"] + 1) * rng.choice([-1, 1], 2000)
        case = f"curved, {estimator.__name__}"
        found += rows(fit(estimator(), data, seed).summary(), data.truth, case)
    return found


def hard(seed):
    """Curved confounding; and a trial like the flu shot's, with few compliers and rare events."""
    rng = np.random.default_rng(seed)
    found = curved(seed, rng)
    data = make_noncompliance(2000, complier_share=0.12, random_state=seed)
    data.y = rng.random(2000) < 0.08 + 0.05 * data.X["x1"]
    for estimator in (skps.PrincipalScoreWeighting, skps.TriplyRobustPrincipalEffect):
        found += rows(fit(estimator(), data, seed).summary(), 0, f"rare, {estimator.__name__}")
    return found


def at_the_bound(seed, n=1000, saved=0.1, binary=False, randomized=True):
    """The saved are the lowest outcomes, given X, so that the effect is at its upper bound."""
    rng = np.random.default_rng(seed)
    x, rank, frailty = rng.integers(2, size=n), rng.random(n), rng.random(n)
    z = rng.random(n) < (0.5 if randomized else 0.3 + 0.4 * x)
    always, protected = frailty < 0.6, (frailty >= 0.6) & (frailty < 0.6 + saved)
    cut = saved / (0.6 + saved)
    rank = np.where(always, cut + (1 - cut) * rank, cut * rank)
    y = 1.0 * (rank > 0.4) if binary else norm.ppf(rank) + 2 * x
    alive = always | (protected & z)
    X = None if binary else pd.DataFrame({"x": x})
    return Bunch(X=X, y=np.where(alive, y, np.nan), treatment=z, intermediate=alive, truth=0.0)


def at_a_kink(seed, others=0.0):
    """Under treatment all the saved have the event, and ``others`` of the rest; X is noise."""
    rng = np.random.default_rng(seed)
    z, frailty = rng.random(1000) < 0.5, rng.random(1000)
    y = np.where(z, (frailty > 0.6) | (rng.random(1000) < others), rng.random(1000) < 0.1)
    X, alive = rng.normal(size=(1000, 2)), frailty < 0.6 + 0.1 * z
    return Bunch(X=X, y=y, treatment=z, intermediate=alive, truth=others - 0.1)


def bounds(seed):
    cases = {
        "saves 10%": (make_truncation(1000, random_state=seed), {}),
        "kills 10%, observational": (
            make_truncation(1000, survival_effect=-0.1, randomized=False, random_state=seed),
            {},
        ),
        "no effect on survival": (make_truncation(1000, survival_effect=0, random_state=seed), {}),
        "at the bound": (at_the_bound(seed), {}),
        "at the bound, saves 2%": (at_the_bound(seed, saved=0.02), {}),
        "at the bound, observational": (at_the_bound(seed, randomized=False), {}),
        "at the bound, binary": (at_the_bound(seed, binary=True), {}),
        "at the bound, binary, at a tie": (at_the_bound(seed, saved=0.4, binary=True), {}),
        "at the bound, a kink in each group": (at_a_kink(seed), {}),
        "at the bound, near a kink in each group": (at_a_kink(seed, 0.05), {}),
        "at the bound, dominance": (at_the_bound(seed), {"dominance": "higher"}),
        "no monotonicity": (at_the_bound(seed), {"monotonicity": None}),
    }
    return [
        row
        for case, (data, settings) in cases.items()
        for row in rows(
            fit(skps.SurvivorBounds(**settings), data, seed).conf_int(), data.truth, case
        )
    ]


DESIGNS = {
    "weighting": partial(defaults, skps.PrincipalScoreWeighting, make_principal_strata),
    "triply_robust": partial(defaults, skps.TriplyRobustPrincipalEffect, make_principal_strata),
    "complier": partial(defaults, skps.ComplierEffect, make_noncompliance),
    "variants": variants,
    "truncated": truncated,
    "robustness": robustness,
    "weak": weak,
    "clustered": clustered,
    "curved": curved,
    "hard": hard,
    "bounds": bounds,
}

if __name__ == "__main__":
    arguments = options(__doc__, runs=500)
    for name in arguments.only or DESIGNS:
        results = repeat(DESIGNS[name], arguments.runs, arguments.jobs)
        print(f"\n{name}\n{coverage(results, ['case', 'stratum']).to_string()}", flush=True)
