"""The memory that each estimator's ``fit`` adds at its peak, as a multiple of a 100 MB ``X``.

Run as ``python -m benchmarks.speed.memory``, or name the rows to keep: ``... memory Mixture``.
The nonignorable complier effect takes longer than all the rest, so it runs only when named.
"""

import sys
from functools import partial

import lightgbm  # noqa: F401 - loaded first, so that no figure includes it
import numpy as np
from threadpoolctl import threadpool_limits

import skps
from skps import datasets

from .missing import LINEAR
from .timing import measure

N_ROWS, N_COLUMNS = 250_000, 50
ROLES = ("treatment", "intermediate", "auxiliary", "pair")
SLOW = "`MissingOutcomeComplierEffect`, nonignorable"


def jobs():
    """Yield each estimator, with the simulator of its data."""
    designs = {
        datasets.make_effect_modifiers: [skps.RLearner],
        datasets.make_confounded: [
            skps.DoublyRobustACE,
            skps.InverseProbabilityACE,
            skps.StandardizationACE,
            skps.MatchingACE,
        ],
        datasets.make_noncompliance: [skps.ComplierEffect],
        datasets.make_principal_strata: [
            skps.PrincipalScoreWeighting,
            skps.TriplyRobustPrincipalEffect,
        ],
        datasets.make_truncation: [skps.SurvivorBounds],
        datasets.make_assisted_decisions: [skps.DecisionEffect, skps.DecisionBounds],
        datasets.make_benefit: [skps.BenefitBounds],
        datasets.make_mediation: [skps.MediationEffect],
        datasets.make_multiple_trials: [skps.AuxiliaryPrincipalEffect, skps.SurrogateEvaluation],
        datasets.make_missing_outcomes: [
            skps.MissingOutcomeBounds,
            partial(skps.MissingOutcomeACE, "mar"),
            partial(skps.MissingOutcomeACE, "mar", **LINEAR),
            partial(skps.MissingOutcomeACE, "nonignorable"),
        ],
    }
    for make, estimators in designs.items():
        yield from ((estimator(), make) for estimator in estimators)
    for assumption in ("mar", "latent_ignorable", "nonignorable"):
        make = partial(datasets.make_missing_noncompliance, assumption=assumption)
        yield skps.MissingOutcomeComplierEffect(assumption), make
    declared = datasets.make_strata()
    for estimator in (skps.StrataMixture, skps.StrataBounds):
        yield estimator(declared.strata, exclusion=declared.exclusion), datasets.make_strata
    yield skps.RuleRanking({"none": False, "all": True}), datasets.make_matched_pairs


def prepare(make):
    """Simulate a study, and fill out its covariates with noise."""
    data = make(N_ROWS, random_state=0)
    X = np.random.default_rng(1).normal(size=(len(data.y), N_COLUMNS))
    if data.X is not None:
        own = data.X.select_dtypes("number")
        X[:, : own.shape[1]] = own
    return X, skps.make_target(data.y, **{role: data[role] for role in ROLES if role in data})


def fit(model, data):
    model.set_params(**{"random_state": 0} if "random_state" in model.get_params() else {})
    model.fit(*data)


def main():
    print("| estimator | seconds | peak MB | peak over X |")
    print("| --- | --: | --: | --: |")
    for model, make in jobs():
        name = f"`{type(model).__name__}`"
        if assumption := getattr(model, "assumption", None):
            name += f", {assumption}" + ", linear" * (model.outcome_model == "linear")
        if not (any(text in name for text in sys.argv[1:]) if sys.argv[1:] else name != SLOW):
            continue
        data = prepare(make)
        with threadpool_limits(1):
            seconds, memory = measure(partial(fit, model), data)
        ratio = memory * 1e6 / data[0].nbytes
        print(f"| {name} | {seconds:.3g} | {memory:.0f} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main()
