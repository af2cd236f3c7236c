"""Coverage and length of the 95% intervals when outcomes are missing."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri

import skps
from skps.datasets import make_missing_noncompliance, make_missing_outcomes

from .report import coverage, options, repeat

N = 1120
LINEAR = dict.fromkeys(("outcome_model", "response_model", "treatment_model"), "linear")


def rows_of(model, truth):
    """One row for each estimand; ``truth`` is a number or one for each."""
    table = model.summary().assign(truth=truth).rename_axis("estimand").reset_index()
    table["warned"] = getattr(model, "assumption_p_value_", np.nan) < 0.01
    return table.to_dict("records")


def nonignorable(seed, effect, n_features, method="ml", n=N, **design):
    data = make_missing_outcomes(
        n, effect=effect, n_features=n_features, random_state=seed, **design
    )
    model = skps.MissingOutcomeACE("nonignorable", method=method, random_state=seed)
    return rows_of(model.fit(data.X, data.y, treatment=data.treatment), effect)


def weighted(seed, effect, n_features):
    """Respondents with outcome 0 are sampled at a quarter of the others' rate."""
    data = make_missing_outcomes(1500, effect=effect, n_features=n_features, random_state=seed)
    rate = np.where(data.y == 0, 0.25, 1)
    weight = (np.random.default_rng([seed, 1]).random(1500) < rate) / rate
    model = skps.MissingOutcomeACE("nonignorable", random_state=seed)
    return rows_of(
        model.fit(data.X, data.y, treatment=data.treatment, sample_weight=weight), effect
    )


def clustered(seed, effect, n_features, method="ml"):
    """Thirty unequal clusters, alike in outcome and response. The effect is a log odds ratio."""
    rng = np.random.default_rng(seed)
    cluster = np.repeat(np.arange(30), rng.integers(15, 60, size=30))
    n, treatment = len(cluster), cluster % 2

    def draw(chance):
        return (
            ndtr(0.15**0.5 * rng.normal(size=30)[cluster] + 0.85**0.5 * rng.normal(size=n)) < chance
        )

    x = rng.choice([-1.0, 1.0], n) * n_features
    y = draw(expit(-0.4 + effect * treatment + 0.8 * x))
    y = np.where(draw(expit(2 * y + 0.4 * x)), y, np.nan)
    base = -0.4 + 0.8 * np.array([-1, 1]) * n_features
    model = skps.MissingOutcomeACE("nonignorable", method=method, random_state=seed)
    model.fit(x[:, None] if n_features else None, y, treatment=treatment, cluster=cluster)
    return rows_of(model, np.mean(expit(base + effect) - expit(base)))


def levels(seed, chances, response):
    """Several outcome levels, with response log odds of 0 to 2 along them."""
    rng, chances = np.random.default_rng(seed), np.array(chances)
    n_arms, n_levels = chances.shape
    treatment = rng.integers(n_arms, size=600 * n_arms)
    y = (rng.random((len(treatment), 1)) > chances.cumsum(axis=1)[treatment]).sum(axis=1)
    y = np.where(rng.random(len(y)) < expit(2 * y / (n_levels - 1)), y, np.nan)
    model = skps.MissingOutcomeACE("nonignorable", response=response)
    truth = (chances[1:] - chances[0]) @ np.arange(n_levels)
    return rows_of(model.fit(None, y, treatment=treatment), truth)


def departure(seed):
    """Treatment triples the odds of response at outcome 0; the interval is the one for Γ₀ = 3."""
    data = make_missing_outcomes(N, effect=0.1, response=(1, 1), random_state=seed)
    odds = 2 * data.y + np.log(3) * data.treatment * (1 - data.y) + 0.4 * data.X["x0"]
    y = data.y.where(np.random.default_rng([seed, 1]).random(N) < expit(odds))
    model = skps.MissingOutcomeACE("nonignorable", random_state=seed).fit(
        data.X, y, treatment=data.treatment
    )
    return model.sensitivity(gamma0=3).assign(truth=0.1).to_dict("records")


def at_random(seed, **models):
    """A continuous outcome, with assignment and response both confounded."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, 3))
    treatment = rng.random(N) < expit(0.6 * X[:, 0])
    y = treatment * (1 + X[:, 1]) + X.sum(axis=1) + rng.normal(size=N)
    y[rng.random(N) > expit(0.7 + 0.5 * treatment + 0.8 * X[:, 1])] = np.nan
    model = skps.MissingOutcomeACE("mar", random_state=seed, **models)
    return rows_of(model.fit(X, y, treatment=treatment), 1.0)


def bounds(seed, n_features):
    """The worst case: the true effect is the lower bound."""
    data = make_missing_outcomes(N, n_features=n_features, response=(1, 1), random_state=seed)
    hidden = (data.y != data.treatment) & (np.random.default_rng([seed, 1]).random(N) < 0.3)
    model = skps.MissingOutcomeBounds(random_state=seed, **LINEAR)
    return rows_of(model.fit(data.X, data.y.mask(hidden), treatment=data.treatment), 0.3)


def compliers(seed, assumption, share):
    data = make_missing_noncompliance(N, assumption=assumption, compliers=share, random_state=seed)
    model = skps.MissingOutcomeComplierEffect(assumption)
    model.fit(None, data.y, treatment=data.treatment, intermediate=data.intermediate)
    return rows_of(model, [data.truth["intention_to_treat"], data.truth["complier"]])


def silent_compliers(seed):
    """A strong instrument, but one complier in twenty responds, and the others are unlike them."""
    rng = np.random.default_rng(seed)
    stratum, assigned = rng.choice(3, N, p=[0.25, 0.5, 0.25]), rng.integers(2, size=N)
    y = rng.normal(size=N) + np.choose(stratum, [3, assigned, -2])
    y = np.where(rng.random(N) < np.choose(stratum, [0.8, 0.05, 0.8]), y, np.nan)
    model = skps.MissingOutcomeComplierEffect("latent_ignorable")
    model.fit(None, y, treatment=assigned, intermediate=np.choose(stratum, [0, assigned, 1]))
    return rows_of(model, [0.5, 1])


def latent_given_covariates(seed, n_features, curved=False):
    """One covariate drives assignment, the outcome and, within each stratum, response."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, n_features))
    x = np.minimum(X[:, 0] ** 2, 3) - 0.84 if curved else X[:, 0]
    stratum = rng.choice(3, N, p=[0.25, 0.5, 0.25])
    assigned = 1 * (rng.random(N) < expit(0.4 * x))
    y = x + rng.normal(size=N) + np.choose(stratum, [1, assigned, -1])
    odds = np.choose(stratum, [0.5, 0.7 + assigned * x, 1.5])
    y = np.where(rng.random(N) < expit(odds), y, np.nan)
    model = skps.MissingOutcomeComplierEffect("latent_ignorable", random_state=seed)
    model.fit(X, y, treatment=assigned, intermediate=np.choose(stratum, [0, assigned, 1]))
    return rows_of(model, [0.5, 1])


def latent_spread(seed):
    """In a trial, the compliers' effect and response both follow the sum of eight covariates."""
    rng, n = np.random.default_rng(seed), 2000
    X, assigned = rng.normal(size=(n, 8)), rng.integers(2, size=n)
    x, stratum = X.sum(axis=1) / 8**0.5, rng.choice(3, n, p=[0.25, 0.5, 0.25])
    received = np.choose(stratum, [0, assigned, 1])
    mean = np.where(stratum == 1, received * (1 + 0.8 * x), X[:, 0] - X[:, 1] - 0.8 * x * received)
    odds = np.where(stratum == 1, 0.7 + received * x, 1 - x)
    y = np.where(rng.random(n) < expit(odds), mean + rng.normal(size=n), np.nan)
    model = skps.MissingOutcomeComplierEffect("latent_ignorable", random_state=seed)
    return rows_of(model.fit(X, y, treatment=assigned, intermediate=received), [0.5, 1])


def confounded(seed):
    """Assignment and the outcome both follow a square, which the logistic models lack."""
    rng = np.random.default_rng(seed)
    X, x = rng.normal(size=(N, 3)), ndtri((np.arange(10_000) + 0.5) / 10_000)
    square, population = (np.minimum(values**2, 3) - 0.8 for values in (X[:, 0], x))
    treatment = rng.random(N) < expit(0.8 * square)
    y = rng.random(N) < expit(square + 0.5 * treatment)
    y = np.where(rng.random(N) < expit(2 * y + 0.4 * X[:, 0]), y, np.nan)
    model = skps.MissingOutcomeACE("nonignorable", random_state=seed).fit(X, y, treatment=treatment)
    return rows_of(model, np.mean(expit(population + 0.5) - expit(population)))


def grid(seed, n_features):
    """The default sensitivity grid; 'covered' means that a feasible estimate is in the bounds."""
    data = make_missing_outcomes(
        N, effect=0.1 * (seed % 4), n_features=n_features, random_state=seed
    )
    model = skps.MissingOutcomeACE("nonignorable", random_state=seed).fit(
        data.X, data.y, treatment=data.treatment
    )
    table = model.sensitivity(alpha=None).query("feasible")
    ends = {"lower": table["lower_bound"] - 1e-9, "upper": table["upper_bound"] + 1e-9}
    return table.assign(truth=table.pop("estimate"), **ends).to_dict("records")


def cases(run, *settings, **fixed):
    """Name each pair of an effect and a number of covariates."""
    return {
        f"effect {effect}, {p} covariates": partial(run, effect=effect, n_features=p, **fixed)
        for effect, p in settings
    }


FLAT, RISING, PEAKED = (0.5, 0.3, 0.2), (0.2, 0.3, 0.5), (0.2, 0.6, 0.2)
DESIGNS = {
    "main": cases(nonignorable, *product((0, 0.02, 0.1, 0.3), (0, 3))),
    "boundary": cases(nonignorable, (0, 0), (0.1, 0), response=(0.4, 1)),
    "small": cases(nonignorable, (0.1, 0), n=150),
    "weights": cases(weighted, (0, 0), (0.3, 0), (0.1, 3)),
    "clusters": cases(clustered, (0, 0), (1.2, 0), (0.4, 1)),
    "levels": {
        "3 arms, 3 levels": partial(levels, chances=[FLAT, RISING, PEAKED], response="levels"),
        "the same, rank 2": partial(levels, chances=[FLAT, RISING, FLAT], response="levels"),
        "2 arms, linear": partial(levels, chances=[FLAT, RISING], response="linear"),
    },
    "sensitivity": {"gamma0 = 3": departure},
    "grid": {f"{p} covariates": partial(grid, n_features=p) for p in (0, 3)},
    "gibbs": cases(nonignorable, (0.02, 0), (0.3, 0), method="gibbs")
    | {"clusters": partial(clustered, effect=0.4, n_features=0, method="gibbs")},
    "mar": {"linear": partial(at_random, **LINEAR)},
    "mar-default": {"boosting": at_random},
    "bounds": {f"{p} covariates": partial(bounds, n_features=p) for p in (0, 3)},
    "compliers": {
        f"{assumption}, share {share}": partial(compliers, assumption=assumption, share=share)
        for assumption in ("mar", "latent_ignorable", "nonignorable")
        for share in (0.5, 0.05)
    },
    "latent": {
        "3 covariates": partial(latent_given_covariates, n_features=3),
        "15 covariates": partial(latent_given_covariates, n_features=15),
        "curved": partial(latent_given_covariates, n_features=3, curved=True),
        "spread": latent_spread,
    },
    "confounded": {"a square": confounded},
    "silent": {"latent_ignorable": silent_compliers},
}


def main():
    arguments = options(__doc__, 500)
    for name in arguments.only or DESIGNS:
        parts = {
            case: repeat(run, arguments.runs, arguments.jobs) for case, run in DESIGNS[name].items()
        }
        rows = pd.concat(parts, names=["case"]).reset_index(level=0)
        by = ["case", "estimand"]
        table = coverage(rows, by)
        if "on_boundary" in rows:
            margin = 1.96 * rows["std_error"]
            extra = {
                "delta coverage %": 100 * ((rows["estimate"] - rows["truth"]).abs() <= margin),
                "width / delta": (rows["upper"] - rows["lower"]) / (2 * margin),
                "boundary %": 100 * rows["on_boundary"].astype(float),
                "warned %": 100 * rows["warned"],
            }
            means = rows[by].assign(**extra)[rows["on_boundary"].notna()].groupby(by).mean()
            table = table.join(means.round(2))
        print(f"\n{name}\n{table.to_string()}", flush=True)


if __name__ == "__main__":
    main()
