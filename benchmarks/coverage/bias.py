"""Coverage where the confounding is too hard to learn, with and without the allowance for bias.

The allowance was tuned on other samples from these designs, and on other random functions.
"""

import warnings
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.special import expit

import skps
from skps.average._means import ArmMeans

from ..speed.average import doubleml_lightgbm
from .average import draw_study
from .report import coverage, options, repeat


def crowded(n, rng):
    """Five kinds of nonlinear confounding among 27 covariates."""
    data = skps.datasets.make_effect_modifiers(n, confounding="nonlinear", random_state=rng)
    truth = (data.truth[name].to_numpy() for name in ("propensity", "baseline", "effect"))
    return draw_study(data.X.to_numpy(), *truth, rng)


def kinked(n, rng):
    """Confounding by kinks and a corner, which no term of the starting regression matches."""
    X = rng.normal(size=(n, 27))
    shared = np.abs(X[:, 0]) + np.maximum(X[:, 1], X[:, 2]) + (X[:, 3] > 0) * (X[:, 4] > 0)
    return draw_study(X, expit(0.7 * (shared - 1.6)), 1.5 * shared, 1 + 0.5 * X[:, 0], rng)


def transformed(n, rng):
    """Kang and Schafer (2007): both models are linear, but in covariates that are not seen."""
    a, b, c, d = rng.normal(size=(4, n))
    seen = [np.exp(a / 2), b / (1 + np.exp(a)) + 10, (a * c / 25 + 0.6) ** 3, (b + d + 20) ** 2]
    chance = expit(-a + 0.5 * b - 0.25 * c - 0.1 * d)
    return draw_study(np.column_stack(seen), chance, 27.4 * a + 13.7 * (b + c + d), 1, rng)


def ridges(n, rng):
    """Confounding along oblique directions of correlated covariates."""
    X = 0.8 * rng.normal(size=(n, 12)) + 0.6 * rng.normal(size=(n, 1))
    u, v = (X[:, 0] - X[:, 1] + X[:, 2]) / 1.5, X[:, 3:7].mean(axis=1)
    shared = np.cos(1.5 * u) + np.log1p(np.exp(3 * v)) / 2 + np.tanh(X[:, 7] * X[:, 8])
    return draw_study(X, expit(0.9 * (shared - 1.2)), shared + 0.5 * X[:, 9], 1, rng)


def clinic(n, rng):
    """A binary outcome, confounded by thresholds on skewed measurements and by comorbidities."""
    labs, flags = rng.lognormal(0, 0.6, (n, 6)), rng.random((n, 10)) < 0.25
    severity = (labs[:, 0] > 1.5) + np.abs(np.log(labs[:, 1])) + (labs[:, 2] / labs[:, 3] > 2)
    severity += flags[:, :6].sum(axis=1) >= 3
    base = expit(severity - 2)
    X, effect = np.hstack([labs, flags]), expit(severity - 2.5) - base
    return draw_study(X, expit(severity - 1.3), base, effect, rng, binary=True)


def bumps(n, rng):
    """New surfaces in every run: sums of oblique Gaussian bumps, after Friedman (2001)."""
    X, terms = rng.normal(size=(n, rng.choice([6, 10, 20]))), np.empty((n, 12))
    for term in terms.T:
        k = min(int(1.5 + rng.exponential(2)), 6)
        columns = X[:, rng.choice(min(X.shape[1], 10), k, replace=False)]
        rotation = np.linalg.qr(rng.normal(size=(k, k)))[0] * rng.uniform(0.1, 2, k)
        term[:] = np.exp(-0.5 * (((columns - rng.normal(size=k)) @ rotation) ** 2).sum(axis=1))
    own, other = rng.uniform(-1, 1, (2, 12))
    surfaces = terms @ np.column_stack([own, np.where(rng.random(12) < 0.6, own, other)])
    base, index = ((surfaces - surfaces.mean(axis=0)) / surfaces.std(axis=0)).T
    return draw_study(X, expit(0.8 * index), rng.choice([0.7, 1.5]) * base, 1, rng)


def diffuse(n, rng):
    """Thirty weak linear confounders that all push the same way."""
    X = rng.normal(size=(n, 30))
    index = X.sum(axis=1) / np.sqrt(30)
    return draw_study(X, expit(index), 0.7 * index, 1, rng)


def trial(n, rng):
    """No confounding, but the estimators are not told, and the outcome is hard to learn."""
    X, _, _, means = crowded(n, rng)
    return draw_study(X.to_numpy()[:, :-1], np.full(n, 0.5), 2 * means["base"].to_numpy(), 1, rng)


DESIGNS = {
    f"{design.__name__}-{n}": (design, n)
    for design in (crowded, kinked, transformed, bumps, clinic, ridges, diffuse, trial)
    for n in (200, 2000)
} | {"clinic-10000": (clinic, 10_000), "bumps-10000": (bumps, 10_000)}


@cache
def truths(design):
    """The average effect, and its average weighted by the variance of the treatment."""
    means = design(1_000_000, np.random.default_rng(10**6))[3]
    weights = means["chance"] * (1 - means["chance"])
    return means["effect"].mean(), np.average(means["effect"], weights=weights)


def without_allowance(model):
    """The textbook estimate and limits, from the same predictions."""
    study, (fit,) = model._study, model._augmentations
    outcome = replace(fit.outcome, shortfall=0 * fit.outcome.shortfall)
    fit = replace(fit, outcome=outcome)
    wald = ArmMeans.estimate(study, model._estimand, fit).contrasts(study)
    return np.ravel([wald.estimate, *wald.interval(0.05)])


def run(name, peer_runs, seed):
    design, n = DESIGNS[name]
    X, y, roles, _ = design(n, np.random.default_rng([1, seed]))
    X, (average, weighted) = X.drop(columns="group"), truths(design)
    model = skps.DoublyRobustACE(random_state=seed).fit(X, y, **roles)
    other = skps.RLearner(random_state=seed).fit(X, y, **roles)
    fits = {"robust": (average, model), "RLearner": (weighted, other)}
    rows = {
        key: (truth, *fit.summary().iloc[0][["estimate", "lower", "upper"]])
        for key, (truth, fit) in fits.items()
    }
    rows["plain"] = (average, *without_allowance(model))
    if seed < peer_runs:
        np.random.seed(seed)  # noqa: NPY002 (DoubleML draws its folds from the global generator.)
        with warnings.catch_warnings(action="ignore"):
            peer = doubleml_lightgbm((X.to_numpy(), y, roles["treatment"]))
        rows["DoubleML"] = (average, peer.coef[0], *peer.confint().iloc[0])
    names = ["truth", "estimate", "lower", "upper"]
    return [{"method": key, **dict(zip(names, row, strict=True))} for key, row in rows.items()]


def run_others(n, seed):
    """The other estimators, under the confounding of ``bumps``. Every effect here is 1."""
    rng = np.random.default_rng([2, seed])
    X, y, roles, _ = bumps(n, rng)
    X, z, draw = X.drop(columns="group"), roles["treatment"], rng.random(n)
    s = 1 * (draw < expit(0.5 * X["x0"].to_numpy() + 2.5 * z - 1.25))
    gaps = np.where(rng.random(n) < expit(1 + 0.5 * X["x1"] + z), 0, np.nan)
    fits = [
        (skps.ComplierEffect(), y - z + s, s, "complier"),
        (skps.TriplyRobustPrincipalEffect(), y, s, "complier"),
        (skps.MediationEffect(), y, s, "direct_control"),
        (skps.MissingOutcomeACE("mar"), y + gaps, None, "1 vs 0"),
        (skps.MatchingACE(), y, None, "1 vs 0"),
    ]
    rows = []
    for model, outcome, intermediate, label in fits:
        model.set_params(random_state=seed).fit(X, outcome, treatment=z, intermediate=intermediate)
        rows.append({"method": type(model).__name__, "truth": 1, **model.summary().loc[label]})
    return rows


def main():
    args = options(__doc__, 200)
    for name in args.only or [*DESIGNS, "others"]:
        if name == "others":
            rows = repeat(partial(run_others, 2000), args.runs, args.jobs)
        else:
            runs = args.runs // 4 if DESIGNS[name][1] > 2000 else args.runs
            rows = repeat(partial(run, name, runs // 4), runs, args.jobs)
        squares = ((rows["estimate"] - rows["truth"]) ** 2).groupby(rows["method"]).mean()
        table = coverage(rows, "method").assign(rmse=(squares**0.5).round(3))
        print(f"\n{name}\n{table.to_string()}", flush=True)


if __name__ == "__main__":
    main()
