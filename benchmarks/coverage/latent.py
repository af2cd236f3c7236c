"""Coverage for auxiliary variables, surrogates, assisted decisions, benefit and mediation."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

import skps
from skps import datasets

from .report import coverage, options, repeat

ROLES = ("treatment", "intermediate", "auxiliary")


def fit(model, data, seed, adjust=True, **more):
    roles = {role: data[role] for role in ROLES if role in data}
    model.set_params(random_state=seed)
    return model.fit(data.X if adjust else None, data.y, **roles, **more)


def rows(table, truth, prefix="", **more):
    table = table.loc[truth.index].filter(["estimate", "lower", "upper"]).assign(truth=truth)
    return [{"estimand": prefix + name, **row, **more} for name, row in table.iterrows()]


def in_clusters(data, n_clusters, seed):
    """Enter every row twice, both copies in one cluster, with a weight for the pair."""
    rng, n = np.random.default_rng([seed, 1]), len(data.y)
    twice = np.repeat(np.arange(n), 2)
    for name in ("X", "y", *ROLES):
        if name in data:
            data[name] = data[name].iloc[twice].reset_index(drop=True)
    weights = rng.uniform(0.3, 2, n)
    return {"cluster": rng.integers(n_clusters, size=n)[twice], "sample_weight": weights[twice]}


def skewed(data, rng):
    data.y = data.y * rng.lognormal(-0.5, 1, len(data.y))
    return {}


def sampled_on_outcome(data, rng):
    chance = np.where(data.y > 0.5, 0.9, 0.15)
    kept = rng.random(len(chance)) < chance
    data.update({name: data[name][kept] for name in ("y", *ROLES)})
    return {"sample_weight": 1 / chance[kept]}


def uneven_noise(data, rng):
    """Give one trial ten times the variance of the others."""
    data.y = data.y + (data.auxiliary == 0) * rng.normal(size=len(data.y))
    return {}


def auxiliary(seed, n=5000, clusters=0, monotonicity="auto", distort=None, **design):
    data = datasets.make_multiple_trials(n, **design, random_state=seed)
    more = in_clusters(data, clusters, seed) if clusters else {}
    if distort:
        more |= distort(data, np.random.default_rng([seed, 3]))
    model = skps.AuxiliaryPrincipalEffect(monotonicity=monotonicity)
    fit(model, data, seed, adjust=not design.get("randomized", True), **more)
    rejected = model.fit_test_["p_value"] < 0.05
    shares = rows(model.strata_, data.shares, "share of ")
    return rows(model.conf_int().join(model.effect()), data.truth, rejected=rejected) + shares


def surrogate(seed, n, paradox):
    if paradox:
        data = datasets.make_surrogate_paradox(n, random_state=seed)
    else:
        data = datasets.make_multiple_trials(n, design="defiers", n_trials=10, random_state=seed)
    model = fit(skps.SurrogateEvaluation(), data, seed, adjust=False)
    truth = skps.surrogate_effects(data.shares, data.truth)
    return rows(model.summary(), truth, verdict=model.paradox())


def make_rare(data, kept, seed):
    """Make all but a random part of the cases safe, whatever their stratum was."""
    data.y = data.y * (np.random.default_rng([seed, 2]).random(len(data.y)) < kept)
    # With two decisions, every stratum's effect is the change in the same decision.
    everyone, safe = data.truth @ data.shares, data.truth["safe"] * data.shares["safe"]
    data.shares = kept * data.shares + (1 - kept) * (data.shares.index == "safe")
    data.truth["safe"] = (kept * safe + (1 - kept) * everyone) / data.shares["safe"]


def decision(seed, outcome_model="boosting", n=2000, clusters=0, kept=1, **design):
    data = datasets.make_assisted_decisions(n, **design, random_state=seed)
    if kept < 1:
        make_rare(data, kept, seed)
    more = in_clusters(data, clusters, seed) if clusters else {}
    model = fit(skps.DecisionEffect(outcome_model=outcome_model), data, seed, **more)
    table = model.summary()
    if "rho" in design:
        table = model.sensitivity(design["rho"]).set_index("stratum")
    elif outcome_model != "probit":
        return rows(table, data.truth) + rows(model.strata_, data.shares, "share of ")
    return rows(table, data.truth)


def at_both_ends(model, bounds):
    """The hardest truths to cover are the ends of the identified set."""
    limits = model.conf_int()
    return [row for end in bounds for row in rows(limits, bounds[end], f"{end} end of ")]


def decision_bounds(seed, cells, n=2000, clusters=0):
    """Draw from a table of counts with axes (arm, decision, event), which is the population."""
    cells = np.array(cells)

    def sample(picks):
        z, s, y = (pd.Series(v) for v in np.unravel_index(picks, cells.shape))
        return Bunch(y=y, treatment=z, intermediate=s)

    population = sample(np.repeat(np.arange(cells.size), cells.ravel()))
    truth = fit(skps.DecisionBounds(), population, 0, adjust=False).bounds()
    data = sample(np.random.default_rng(seed).choice(cells.size, n, p=cells.ravel() / cells.sum()))
    more = in_clusters(data, clusters, seed) if clusters else {}
    return at_both_ends(fit(skps.DecisionBounds(), data, seed, adjust=False, **more), truth)


def adjusted_decision_bounds(seed):
    data = datasets.make_assisted_decisions(2000, rho=0.5, randomized=False, random_state=seed)
    model = fit(skps.DecisionBounds(), data, seed)
    signed = rows(model.signs(), data.truth * data.shares, "numerator of ")
    return rows(model.conf_int(), data.truth) + signed


def benefit(seed, monotonicity=None, adjust=True, n=2000, **design):
    data = datasets.make_benefit(n, **design, random_state=seed)
    model = fit(skps.BenefitBounds(monotonicity=monotonicity), data, seed, adjust)
    if monotonicity:
        return rows(model.conf_int(), data.bounds["lower"].drop("harm"))
    return at_both_ends(model, data.bounds)


def benefit_at_double_tie(seed):
    """Both risks are one half for everyone, so every limit ties with another."""
    rng = np.random.default_rng(seed)
    y, z = rng.integers(2, size=(2, 1000))
    model = skps.BenefitBounds(random_state=seed).fit(rng.normal(size=(1000, 3)), y, treatment=z)
    bounds = pd.DataFrame({"lower": 0.0, "upper": [0.5, 0.5, 1, 1]}, index=model.bounds().index)
    return at_both_ends(model, bounds)


def mediation(seed, clusters=0, **design):
    data = datasets.make_mediation(2000, **design, random_state=seed)
    more = in_clusters(data, clusters, seed) if clusters else {}
    return rows(fit(skps.MediationEffect(), data, seed, **more).summary(), data.truth)


APART = [[[40, 30], [22, 8]], [[48, 8], [28, 16]]]
NULL = [[[45, 25], [20, 10]]] * 2
ORDINAL = [[[30, 20], [15, 10], [20, 5]], [[38, 8], [12, 4], [26, 12]]]
RARE = [[[700, 30], [266, 4]], [[740, 20], [232, 8]]]
TEN_NORMAL = {"n_trials": 10, "binary": False}
DEFIERS = {"design": "defiers", "monotonicity": None}

DESIGNS = {
    "auxiliary monotone": auxiliary,
    "auxiliary one-sided": partial(auxiliary, design="one_sided", n_trials=2, binary=False),
    "auxiliary three levels": partial(auxiliary, design="three_levels"),
    "auxiliary defiers, 3 trials": partial(auxiliary, n_trials=3, **DEFIERS),
    "auxiliary defiers, 10 trials": partial(auxiliary, n=10_000, n_trials=10, **DEFIERS),
    "auxiliary defiers allowed, none": partial(auxiliary, monotonicity=None),
    "auxiliary defiers, weak": partial(auxiliary, separation=0.3, **DEFIERS),
    "auxiliary weak": partial(auxiliary, separation=0.15, n_trials=10, binary=False),
    "auxiliary small trials": partial(auxiliary, n=2000, n_trials=20),
    "auxiliary 80 clusters": partial(auxiliary, clusters=80),
    "auxiliary skewed": partial(auxiliary, n=2000, distort=skewed, **TEN_NORMAL),
    "auxiliary informative weights": partial(
        auxiliary, n=4000, distort=sampled_on_outcome, **TEN_NORMAL
    ),
    "auxiliary one noisy trial": partial(auxiliary, distort=uneven_noise, binary=False),
    "auxiliary confounded": partial(auxiliary, n=3000, n_trials=3, randomized=False),
    "surrogate paradox": partial(surrogate, n=50_000, paradox=True),
    "surrogate sound": partial(surrogate, n=50_000, paradox=False),
    "decision binary": decision,
    "decision ordinal, confounded advice": partial(decision, n_decisions=3, randomized=False),
    "decision nonlinear": partial(decision, nonlinear=True),
    "decision rare events": partial(decision, kept=0.1),
    "decision sensitivity": partial(decision, rho=0.4),
    "decision probit": partial(decision, outcome_model="probit", n=1000, n_decisions=3),
    "decision probit, nonlinear": partial(decision, outcome_model="probit", nonlinear=True),
    "decision probit, rare events": partial(decision, outcome_model="probit", kept=0.1),
    "decision probit, 40 clusters": partial(decision, outcome_model="probit", n=500, clusters=40),
    "bounds apart": partial(decision_bounds, cells=APART),
    "bounds all tied": partial(decision_bounds, cells=NULL),
    "bounds ordinal": partial(decision_bounds, cells=ORDINAL),
    "bounds rare events": partial(decision_bounds, cells=RARE),
    "bounds 40 clusters": partial(decision_bounds, cells=APART, clusters=40),
    "bounds confounded": adjusted_decision_bounds,
    "benefit confounded": partial(benefit, randomized=False),
    "benefit no effect": partial(benefit, effect=0, heterogeneity=0),
    "benefit double tie": benefit_at_double_tie,
    "benefit monotone": partial(
        benefit, monotonicity="increasing", heterogeneity=0, randomized=False
    ),
    "mediation randomized": mediation,
    "mediation confounded": partial(mediation, randomized=False),
}


def main():
    args = options(__doc__, 300)
    for name, run in DESIGNS.items():
        if args.only and not any(name.startswith(start) for start in args.only):
            continue
        results = repeat(run, args.runs, args.jobs)
        print(f"\n{name}\n{coverage(results, 'estimand').to_string()}", flush=True)
        once = results.groupby("seed").first()
        if "rejected" in once:
            print(f"test of fit rejects at 5%: {100 * once['rejected'].mean():.1f}%")
        if "verdict" in once:
            print("paradox:", once["verdict"].value_counts().to_dict())


if __name__ == "__main__":
    main()
