"""Coverage of StrataMixture and StrataBounds, and simulation-based calibration of the sampler."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from scipy.stats import chisquare

import skps
from skps.datasets import make_strata

from .report import coverage, options, repeat

BAYES = {"method": "bayes", "n_chains": 2, "n_draws": 300, "n_warmup": 30}

# Rows, the simulator's options and the estimator's.
RIGHT = {
    "vouchers": (2000, {}, {}),
    "vouchers_small": (500, {}, {}),
    "vouchers_binary": (2000, {"outcome": "binary"}, {}),
    "vouchers_clusters": (2000, {}, {}),
    "vouchers_bootstrap": (1000, {}, {"n_bootstrap": 50}),
    "vouchers_bayes": (2000, {}, BAYES),
    "head_start": (3000, {"design": "head_start"}, {"n_init": 2}),
    "wages": (3000, {"design": "wages"}, {}),
    "career_academies": (3000, {"design": "career_academies"}, {"n_init": 1}),
}
HARD = {
    "confounded": (2000, {"confounding": 0.5}, {}),
    "skewed": (2000, {"outcome": "skewed"}, {}),
    "skewed_small": (300, {"outcome": "skewed"}, {}),
    "wages_skewed": (1000, {"design": "wages", "outcome": "skewed", "separation": 0.5}, {}),
    "wages_weak": (1000, {"design": "wages", "separation": 0.3}, {}),
    "no_exclusion": (1000, {"separation": 0.3}, {"exclusion": []}),
}


def rows_of(name, table, truth):
    return [
        {"design": name, "stratum": stratum, "truth": truth.get(stratum, 0.0), **row}
        for stratum, row in table.iterrows()
    ]


def mixture(name, seed):
    n, simulation, settings = (RIGHT | HARD)[name]
    data = make_strata(n, random_state=seed, **simulation)
    roles = {"treatment": data.treatment, "intermediate": data.intermediate}
    if name == "vouchers_clusters":
        # Fifty clusters with effects of their own, and weights.
        rng, cluster = np.random.default_rng(seed), np.arange(n) % 50
        shocks = rng.normal(0, 0.3, (50, 3, 2))
        stratum = data.stratum.cat.codes.to_numpy()
        data.y += shocks[cluster, stratum, data.treatment * (stratum == 0)]
        roles |= {"cluster": cluster, "sample_weight": rng.uniform(0.5, 2, n)}
    settings = {"exclusion": data.exclusion, "random_state": seed} | settings
    model = skps.StrataMixture(data.strata, **settings).fit(data.X, data.y, **roles)
    fell = bool((np.diff(model.log_likelihood_path_) < 0).any())
    rows = rows_of(name, model.summary().assign(kind="effect", fell=fell), data.truth)
    return rows + rows_of(name, model.strata_.assign(kind="share", fell=fell), data.shares)


def bounds(seed):
    """The truth is put at an end of the bounds, where covering it is hardest."""
    rng, n = np.random.default_rng(seed), 2000
    X, arm, quantile = rng.normal(size=(n, 2)), rng.integers(2, size=n), rng.random(n)
    # Those whom treatment moves into work earn less than all who would work anyway.
    employed = (quantile > 0.4) | ((quantile > 0.2) & (arm == 1))
    y = np.where(employed, 4 * quantile + 0.5 * arm, np.nan)
    table = skps.StrataBounds().fit(X, y, treatment=arm, intermediate=employed).summary()
    rows = rows_of("truth at the upper bound", table, {"always_survivor": 0.5})
    data = make_strata(n, design="head_start", random_state=seed)
    model = skps.StrataBounds(data.strata, exclusion=data.exclusion, random_state=seed)
    model.fit(data.X, data.y, treatment=data.treatment, intermediate=data.intermediate)
    return rows + rows_of("head_start", model.summary(), data.truth)


def calibration(binary, seed):
    """Draw parameters from the prior and data from them; rank the truth among the draws."""
    rng, n, scale = np.random.default_rng(seed), 150, 0.6
    x = rng.normal(size=n)
    design = np.c_[np.ones(n), (x - x.mean()) / x.std()]
    while True:
        chance = softmax(design @ rng.normal(0, scale, (2, 3)), axis=1)
        means, spreads = design @ rng.normal(0, 1, (2, 4)), np.sqrt(6 / rng.chisquare(6, 4))
        stratum = (chance.cumsum(axis=1)[:, :2] < rng.random((n, 1))).sum(axis=1)
        arm = rng.integers(2, size=n)
        own = np.where(stratum == 0, arm, stratum + 1)
        means = expit(means) if binary else means
        mean = means[np.arange(n), own]
        y = rng.random(n) < mean if binary else rng.normal(mean, spreads[own])
        prior = skps.StrataPrior(
            membership=scale, outcome=1, variance_df=6, center=binary / 2, scale=1, residual_scale=1
        )
        model = skps.StrataMixture(
            {"complier": (0, 1), "never_taker": (0, 0), "always_taker": (1, 1)},
            exclusion=["never_taker", "always_taker"],
            prior=prior,
            fallback=False,
            n_init=2,
            random_state=seed,
            **BAYES | {"n_chains": 1, "n_draws": 95, "n_warmup": 15},
        )
        try:
            received = np.where(stratum == 0, arm, stratum - 1)
            model.fit(x[:, None], y, treatment=arm, intermediate=received)
            break
        except skps.NotIdentifiedError:
            # Choosing data sets by what is observed leaves the ranks uniform.
            continue
    mass = chance * rng.dirichlet(np.ones(n))[:, None]
    truths = [*mass.sum(axis=0), mass[:, 0] @ (means[:, 1] - means[:, 0]) / mass[:, 0].sum()]
    return [
        {"estimand": name, "rank": int((draws[0, ::5] < truth).sum())}
        for (name, draws), truth in zip(model.draws_.items(), truths, strict=True)
    ]


def real_data():
    studies = {"vitamin A": skps.datasets.load_vitamin_a()}
    if folder := os.environ.get("SKPS_EVALUATION_DATA"):
        jobs = pd.read_csv(Path(folder, "data", "jobs2.csv"))
        roles = {"y": jobs["job_seek"], "treatment": jobs["treat"], "intermediate": jobs["comply"]}
        columns = ["econ_hard", "depress1", "sex", "age", "occp", "marital", "nonwhite", "educ"]
        studies["JOBS II"] = {"X": None, **roles}
        studies["JOBS II, covariates"] = {"X": jobs[[*columns, "income"]], **roles}
    rows = []
    for name, data in studies.items():
        roles = {role: data[role] for role in ("treatment", "intermediate")}
        for method in ("em", "bayes"):
            model = skps.StrataMixture(method=method, n_chains=2, n_draws=400, random_state=0)
            table = model.fit(data["X"], data["y"], **roles).summary()
            check = model.moment_check().loc["effect", "complier"][["moment", "moment_std_error"]]
            own = table.iloc[0][["mixture_estimate", "basis", "estimate"]]
            rows.append({"data": name, "method": method, **own, **check})
    return rows


def main():
    settings = options(__doc__, 300)
    for name in settings.only or [*RIGHT, *HARD, "bounds", "calibration", "real"]:
        if name == "real":
            print(repeat(lambda _: real_data(), 1).drop(columns="seed").to_string())
        elif name == "bounds":
            rows = repeat(bounds, settings.runs, settings.jobs)
            print(coverage(rows, ["design", "stratum"]).to_string())
        elif name == "calibration":
            for binary in (False, True):
                ranks = repeat(partial(calibration, binary), settings.runs, settings.jobs)
                for estimand, own in ranks.groupby("estimand", sort=False)["rank"]:
                    counts = np.bincount(own // 2, minlength=10)
                    print(f"binary={binary} {estimand}: {counts}, p = {chisquare(counts)[1]:.2f}")
        else:
            rows = repeat(partial(mixture, name), settings.runs, settings.jobs)
            rows["stratum"] = rows["stratum"].where(rows["kind"] == "effect", "all the shares")
            groups = rows.assign(own=rows["mixture_estimate"] - rows["truth"]).groupby("stratum")
            table = coverage(rows, "stratum").drop(columns=["intervals", "95th pct length"])
            table["mixture's bias"] = groups["own"].mean().round(3)
            table["fell back %"] = groups["basis"].agg(lambda b: 100 * (b != "mixture").mean())
            print(f"{name}: the likelihood fell in {rows.groupby('seed')['fell'].any().sum()} runs")
            print(table.round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
