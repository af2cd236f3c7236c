"""Coverage of the average effects, and the tables of Feng, Chang and Chen (2023)."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import ttest_1samp, ttest_ind

import skps
from skps.datasets import make_confounded

from .report import coverage, options, repeat


def draw_study(X, chance, base, effect, rng, *, binary=False, noise=None, draw=None, **roles):
    treatment = 1 * ((rng.random(len(X)) if draw is None else draw) < chance)
    mean = base + treatment * effect
    noise = rng.normal(size=len(X)) if noise is None else noise
    y = 1 * (rng.random(len(X)) < mean) if binary else mean + noise
    frame = pd.DataFrame(X).add_prefix("x").assign(group=1 * (X[:, 0] > 0))
    means = {"chance": chance, "base": base + 0 * chance, "effect": effect + 0 * chance}
    return frame, y, {"treatment": treatment, **roles}, pd.DataFrame(means)


def linear(n, rng, intercept=0.0, strength=1.0, p=5):
    X = rng.normal(size=(n, p))
    chance = expit(intercept + strength * (X[:, :3] @ [0.5, -0.4, 0.3]))
    return draw_study(X, chance, X[:, :4] @ [1, -1, 0.5, 0.5], 1 + 0.5 * X[:, 0], rng)


def nonlinear(n, rng):
    X = rng.normal(size=(n, 6))
    a, b, c, d = X[:, :4].T
    chance = expit(0.6 * np.sin(2 * a) + 0.8 * (np.abs(b) - 0.8) + 0.5 * np.tanh(c * d))
    base = np.sin(2 * a) + 0.5 * b**2 + 0.7 * c * d + (d > 0.5)
    return draw_study(X, chance, base, 1 + 0.5 * a, rng)


def known(n, rng):
    """The nonlinear design, with its propensities given to the estimator."""
    X, y, roles, means = nonlinear(n, rng)
    return X, y, roles | {"propensity": means["chance"]}, means


def scarce_controls(n, rng):
    """The effect is constant, so that it is the same in whichever rows find a match."""
    X = rng.normal(size=(n, 5))
    base = X[:, :3] @ [1, -0.8, 0.6]
    return draw_study(X, expit(0.5 + 0.7 * base), base, 1, rng)


def rare(n, rng):
    X = rng.normal(size=(n, 5))
    risk = -3.45 + X[:, :3] @ [0.6, -0.4, 0.3]
    chance = expit(X[:, :3] @ [0.5, -0.4, 0.3])
    return draw_study(X, chance, expit(risk), expit(risk + 0.4) - expit(risk), rng, binary=True)


def clustered(n, rng, size=20):
    """Treatment, its effect and the outcome all vary by cluster."""
    cluster = np.arange(n) // size
    shared = rng.normal(size=(cluster[-1] + 1, 4))[cluster]
    X = np.column_stack([rng.normal(size=(n, 4)), shared[:, 0]])
    chance = expit(X @ [0.5, -0.4, 0, 0, 0.3])
    draw = np.where(rng.random(n) < 0.5, rng.random(cluster[-1] + 1)[cluster], rng.random(n))
    effect = 1 + 0.5 * X[:, 0] + 0.5 * shared[:, 1]
    noise = 0.7 * shared[:, 2] + rng.normal(size=n)
    base = X @ [1, -1, 0.5, 0, 0.5]
    return draw_study(X, chance, base, effect, rng, noise=noise, draw=draw, cluster=cluster)


def cluster_trial(n, rng, share=0.5, size=40):
    """A fixed share of whole clusters is treated; the analysis is not told the probability."""
    cluster = np.arange(n) // size
    count = cluster[-1] + 1
    shared = rng.normal(size=(count, 2))[cluster]
    X = np.column_stack([rng.normal(size=(n, 3)), shared[:, 0]])
    draw = ((rng.permutation(count) + 0.5) / count)[cluster]
    noise = 0.5 * shared[:, 1] + rng.normal(size=n)
    base, effect = X @ [1, -1, 0, 0.3], 1 + 0.5 * X[:, 0]
    chance = np.full(n, share)
    return draw_study(X, chance, base, effect, rng, noise=noise, draw=draw, cluster=cluster)


def survey(n, rng):
    """Rows with a high outcome are sampled more often, and weighted down."""
    X, y, roles, means = linear(2 * n, rng)
    chance = 0.2 + 0.6 * expit(y)
    kept = rng.random(2 * n) < chance
    roles = {"treatment": roles["treatment"][kept], "sample_weight": 1 / chance[kept]}
    return X[kept], y[kept], roles, means.assign(group=X["group"])


def discrete(n, rng):
    X = rng.integers(3, size=(n, 3)).astype(float)
    chance = expit(0.5 * (X[:, 0] - X[:, 1]) + 0.5 * (X[:, 2] == 1) - 0.5)
    return draw_study(X, chance, X[:, 0] * X[:, 2] - X[:, 1], 1 + 0.5 * X[:, 0], rng)


def published(n, rng):
    data = make_confounded(n, random_state=rng)
    return data.X, data.y, {"treatment": data.treatment}, None


@cache
def truth(design, estimand, scale, group=None):
    """Average the true effects over two million rows."""
    if DESIGNS[design][0] is published:
        return make_confounded(1).truth[estimand]
    X, _, _, means = DESIGNS[design][0](2_000_000, np.random.default_rng(10**6))
    if group is not None:
        means = means[means.get("group", X["group"]) == group]
    e = means["chance"]
    tilt = {"ate": 1 + 0 * e, "att": e, "overlap": e * (1 - e)}[estimand]
    control, effect = (np.average(means[name], weights=tilt) for name in ("base", "effect"))
    return 1 + effect / control if scale == "ratio" else effect


ROBUST, MATCHING = skps.DoublyRobustACE, skps.MatchingACE
ESTIMATORS = {
    "robust": ROBUST(),
    "robust, att": ROBUST(estimand="att"),
    "robust, overlap": ROBUST(estimand="overlap"),
    "robust, ratio": ROBUST(scale="ratio"),
    "weighting": skps.InverseProbabilityACE(),
    "weighting, att": skps.InverseProbabilityACE(estimand="att"),
    "weighting, overlap": skps.InverseProbabilityACE(estimand="overlap"),
    "weighting, ratio": skps.InverseProbabilityACE(scale="ratio"),
    "standardization": skps.StandardizationACE(),
    "standardization, att": skps.StandardizationACE(estimand="att"),
    "standardization, ratio": skps.StandardizationACE(scale="ratio"),
    "matching": MATCHING(),
    "matching, mahalanobis": MATCHING(distance="mahalanobis"),
    "matching, greedy pairs": MATCHING(replace=False),
    "matching, caliper": MATCHING(replace=False, caliper=0.2, treatment_model="linear"),
    "matching, optimal pairs": MATCHING("optimal", distance="mahalanobis"),
    "matching, exact": MATCHING("exact"),
}
FOUR = ["robust", "weighting", "standardization", "matching"]
PAIRS = ["matching, greedy pairs", "matching, optimal pairs"]
RATIOS = ["robust, ratio", "weighting, ratio", "standardization, ratio"]
ATT = ["robust, att", "weighting, att", "standardization, att"]

# The simulator, the number of rows, and the estimators.
DESIGNS = {
    "published": (published, 1000, [*FOUR, *ATT]),
    "nonlinear": (nonlinear, 1000, ["robust", "standardization", "matching"]),
    "known-propensity": (known, 1000, ["standardization"]),
    "rare-outcome": (rare, 2000, [*FOUR[:3], *RATIOS]),
    "clusters": (clustered, 1000, FOUR),
    "treated-10%": (partial(linear, intercept=-2.4), 1000, [*FOUR, "robust, att"]),
    "200-rows": (linear, 200, FOUR),
    "12-clusters": (cluster_trial, 480, FOUR),
    "4-of-20-clusters": (partial(cluster_trial, share=0.2), 800, FOUR),
    "poor-overlap": (
        partial(linear, strength=3.5),
        1000,
        [*FOUR, "robust, overlap", "weighting, overlap"],
    ),
    "survey": (survey, 600, FOUR),
    "10-covariates": (
        partial(linear, intercept=-0.6, p=10),
        500,
        ["matching, mahalanobis", *PAIRS],
    ),
    "scarce-controls": (scarce_controls, 1000, ["matching, caliper"]),
    "discrete": (discrete, 1500, ["matching, exact"]),
}
# How many of the four estimators are also run by subgroup.
WITH_SUBGROUPS = {"nonlinear": 1, "clusters": 3, "200-rows": 3}


def run_design(design, names, seed):
    simulate, n, _ = DESIGNS[design]
    X, y, roles, _ = simulate(n, np.random.default_rng(seed))
    rows = []
    for name in names:
        model = ESTIMATORS[name]
        if "random_state" in model.get_params():
            model.set_params(random_state=seed)
        try:
            # The column that defines the subgroups is a function of the first.
            model.fit(X.drop(columns="group", errors="ignore"), y, **roles)
        except skps.NotIdentifiedError:
            continue
        target = partial(truth, design, getattr(model, "estimand_", model.estimand), model.scale)
        rows.append({"estimator": name, "truth": target(), **model.summary().iloc[0]})
        if design == "scarce-controls":
            pairs = pd.Series(y * (2 * roles["treatment"] - 1)).groupby(model.pairs_).sum()
            lower, upper = ttest_1samp(pairs, 0).confidence_interval()
            row = {"estimate": pairs.mean(), "lower": lower, "upper": upper}
            rows.append({"estimator": "paired t on pairs_", "truth": target(), **row})
        if design in WITH_SUBGROUPS and name in FOUR[: WITH_SUBGROUPS[design]]:
            for group, row in model.subgroups(X["group"]).iterrows():
                rows.append({"estimator": f"{name}, subgroups", "truth": target(group), **row})
    return rows


def run_trial(seed):
    """A randomized trial whose covariates are noise, with and without its rows repeated."""
    rng, rows = np.random.default_rng(seed), []
    for n, p in ((200, 10), (1000, 20)):
        X, treatment = rng.normal(size=(n, p)), rng.binomial(1, 0.5, n)
        y = treatment + rng.normal(size=n)
        plain = np.ptp(ttest_ind(*(y[treatment == k] for k in (1, 0))).confidence_interval())
        model = ROBUST(random_state=seed).fit(X, y, treatment=treatment)
        lower, upper = model.conf_int().iloc[0]
        row = {"n": n, "width / plain": (upper - lower) / plain, "covered": lower < 1 < upper}
        row["heterogeneity p < 0.05"] = model.subgroups(np.arange(n) % 4).iloc[0, -1] < 0.05
        table = model.subgroups(np.arange(n) % 4, simultaneous=True)
        row["simultaneous"] = ((table["lower"] < 1) & (table["upper"] > 1)).all()
        rows.append(row)
    return rows


def run_repeated(seed):
    """The standard error when each row is repeated five times in a cluster, over the original."""
    X, y, roles, _ = linear(400, np.random.default_rng(seed))
    X, treatment, copies = X.to_numpy()[:, :-1], roles["treatment"], np.repeat(np.arange(400), 5)
    model = ROBUST(random_state=seed)
    once = model.fit(X, y, treatment=treatment).summary()["std_error"].item()
    model.fit(X[copies], y[copies], treatment=treatment[copies], cluster=copies)
    return [{"ratio": model.summary()["std_error"].item() / once}]


# Bias and mean squared error over 1,000 runs, at 200 and at 1,000 rows. A model is right (True)
# or omits x3: first the propensity, then the outcome.
TABLES = {
    ("weighting", True, None): ((0.474, 52.547), (-0.004, 9.097)),
    ("weighting", False, None): ((4.812, 67.432), (4.644, 29.072)),
    ("standardization", None, True): ((0.008, 27.744), (-0.045, 4.998)),
    ("standardization", None, False): ((4.531, 54.149), (4.672, 27.411)),
    ("robust", True, True): ((0.007, 27.743), (-0.044, 4.999)),
    ("robust", True, False): ((0.238, 33.365), (-0.057, 6.199)),
    ("robust", False, True): ((0.007, 27.742), (-0.045, 4.999)),
    ("robust", False, False): ((4.538, 54.551), (4.665, 27.416)),
}


def run_tables(seed):
    rows = []
    for size, n in enumerate((200, 1000)):
        data = make_confounded(n, random_state=2 * seed + size)
        columns, chances = {True: data.X, False: data.X[["x1", "x2"]]}, {}
        for key, figures in TABLES.items():
            method, assignment, outcome = key
            roles = {"treatment": data.treatment}
            if method == "weighting":
                model = skps.InverseProbabilityACE(clip=0).fit(columns[assignment], data.y, **roles)
                chances[assignment] = model.propensity_[1]
            elif method == "standardization":
                model = skps.StandardizationACE().fit(columns[outcome], data.y, **roles)
            else:
                model = ROBUST(outcome_model="linear", normalize=False, cv=None)
                model.fit(columns[outcome], data.y, propensity=chances[assignment], **roles)
            error = model.effect().item() - data.truth["ate"]
            for figure, value, printed in zip(
                ("bias", "mse"), (error, error**2), figures[size], strict=True
            ):
                row = {"n": n, "case": str(key), "figure": figure}
                rows.append(row | {"value": value, "printed": printed})
    return rows


def tables(runs, jobs):
    groups = repeat(run_tables, runs, jobs).groupby(["figure", "n", "case"], sort=False)
    table = groups[["value", "printed"]].mean().assign(error=groups["value"].sem())
    # The printed figures have the Monte Carlo error of 1,000 runs.
    both = groups["value"].std() * np.sqrt(1 / runs + 1 / 1000)
    return table.assign(z=(table["value"] - table["printed"]) / both).round(3)


def main():
    args = options(__doc__, 500)
    for name in args.only or [*DESIGNS, "trial", "repeated", "tables"]:
        # "nonlinear:robust" runs one estimator in one design.
        name, *chosen = name.split(":")
        if name == "trial":
            rows = repeat(run_trial, args.runs, args.jobs).drop(columns="seed")
            table = rows.astype(float).groupby("n").agg(["mean", "sem"]).round(3).T
        elif name == "repeated":
            table = repeat(run_repeated, args.runs // 5, args.jobs)["ratio"].describe().round(3)
        elif name == "tables":
            table = tables(2 * args.runs, args.jobs)
        else:
            run = partial(run_design, name, chosen or DESIGNS[name][2])
            table = coverage(repeat(run, args.runs, args.jobs), "estimator")
        print(f"\n{name}\n{table.to_string()}", flush=True)


if __name__ == "__main__":
    main()
