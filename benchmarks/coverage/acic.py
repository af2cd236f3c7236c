"""Error of DoublyRobustACE beside DoubleML's, on the covariates of the ACIC 2016 challenge.

Needs the evaluation data, in the folder that SKPS_EVALUATION_DATA names.
"""

import os
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import skps

from .report import options, repeat


@cache
def read(name):
    return pd.read_csv(Path(os.environ["SKPS_EVALUATION_DATA"], "data", name))


@cache
def dummies():
    return pd.get_dummies(read("acic2016_x.csv"), drop_first=True).astype(float)


def instance(number):
    """One of the five published instances: treatment, outcome and the true average effect."""
    rows = read("acic2016_outcomes.csv.gz").query(f"instance == {number + 1}").sort_values("row")
    y = np.where(rows["z"] == 1, rows["y1"], rows["y0"])
    return rows["z"].to_numpy(), y, (rows["mu1"] - rows["mu0"]).mean()


def _standard(values):
    return (values - values.mean()) / (values.std() or 1)


def _shape(rng, x, style):
    """A random function of one covariate."""
    knot = np.quantile(x, rng.uniform(0.15, 0.85))
    kind = rng.choice(style)
    if kind == "polynomial":
        return np.polyval(rng.normal(size=4) * [0.15, 0.5, 1, 0], x)
    if kind == "step":
        return 1.0 * (x > knot) + rng.normal() * 0.3 * x
    if kind == "hinge":
        return np.maximum(rng.choice([-1, 1]) * (x - knot), 0) + rng.normal() * 0.2 * x
    return np.sin(rng.uniform(1, 2.5) * x + rng.uniform(0, 6)) if kind == "wave" else x


def _terms(rng, X, count, style):
    """Standardized main effects, and two- and three-way products of them."""
    graded = np.array([len(np.unique(column)) > 10 for column in X.T])
    chance = (0.15 + graded) * (np.abs(X).max(axis=0) > 0)
    columns = rng.choice(X.shape[1], count, replace=False, p=chance / chance.sum())
    terms = [_standard(_shape(rng, X[:, j], style)) for j in columns]
    for order in rng.choice([2, 2, 3], rng.integers(0, count // 2 + 2)):
        parts = [_shape(rng, X[:, j], style) for j in rng.choice(columns, order, replace=False)]
        terms.append(np.clip(_standard(np.prod(parts, axis=0)), -5, 5))
    return np.column_stack(terms)


def surfaces(seed):
    """A random propensity and two response surfaces, after the knobs of Dorie et al. (2019)."""
    rng = np.random.default_rng([2016, seed])
    X = dummies().apply(_standard).clip(-3.5, 3.5).to_numpy()
    styles = [["line"], ["polynomial"], ["step", "hinge"], ["polynomial", "step", "hinge", "wave"]]
    style = styles[rng.choice(4, p=[0.1, 0.3, 0.3, 0.3])]
    shared = _terms(rng, X, rng.integers(4, 12), style)
    index = _standard(shared @ rng.standard_t(5, shared.shape[1]))
    propensity = expit(rng.uniform(0.7, 1.6) * index + rng.choice([-1.6, -0.8, 0.7]))
    aligned = shared[:, rng.random(shared.shape[1]) < rng.choice([0.25, 0.75])]
    terms = np.hstack([aligned, _terms(rng, X, rng.integers(3, 8), style)])
    control = _standard(terms @ rng.standard_t(5, terms.shape[1]))
    if rng.random() < 0.4:
        inner = _standard(terms[:, :4] @ rng.normal(size=terms[:, :4].shape[1]))
        control = _standard(control + 0.6 * _standard(np.exp(0.6 * inner.clip(-3, 3))))
    control = control * rng.uniform(2, 5)
    modifiers = terms[:, rng.choice(terms.shape[1], 3, replace=False)]
    effect = rng.normal(4, 1) + rng.choice([0, 1.5, 3]) * _standard(modifiers @ rng.normal(size=3))
    return propensity.clip(0.01, 0.99), control, control + effect, rng


def simulation(seed):
    """Treatment, outcome and the true average effect, from random surfaces."""
    propensity, control, treated, rng = surfaces(seed)
    z = 1 * (rng.random(len(control)) < propensity)
    y = np.where(z, treated, control) + rng.standard_t(10, len(z))
    return z, y, (treated - control).mean()


def ours(z, y, seed):
    model = skps.DoublyRobustACE(random_state=seed).fit(read("acic2016_x.csv"), y, treatment=z)
    return model.summary().iloc[0][["estimate", "lower", "upper"]]


def doubleml(z, y, seed):
    from doubleml import DoubleMLData, DoubleMLIRM
    from lightgbm import LGBMClassifier, LGBMRegressor

    np.random.seed(seed)  # noqa: NPY002 - DoubleML draws its folds from the global state.
    settings = {"verbose": -1, "n_jobs": 1}
    data = DoubleMLData.from_arrays(dummies().to_numpy(), y, z)
    with warnings.catch_warnings(action="ignore"):
        model = DoubleMLIRM(data, LGBMRegressor(**settings), LGBMClassifier(**settings)).fit()
    return model.coef[0], *model.confint().iloc[0]


def compare(make, seed):
    z, y, truth = make(seed)
    rows = []
    for name, method in {"skps": ours, "DoubleML": doubleml}.items():
        start = time.process_time()
        estimate, lower, upper = method(z, y, seed)
        rows.append(
            {
                "method": name,
                "squared error": (estimate - truth) ** 2,
                "coverage %": 100 * (lower <= truth <= upper),
                "length": upper - lower,
                "CPU s": time.process_time() - start,
            }
        )
    return rows


def main():
    args = options(__doc__, runs=60)
    designs = {
        "instances": (lambda run: compare(instance, run), 5),
        # The learners were tuned on other seeds, those below 1,000.
        "simulations": (lambda run: compare(simulation, 1_000 + run), args.runs),
    }
    for name, (run, runs) in designs.items():
        if not args.only or name in args.only:
            table = repeat(run, runs, args.jobs).drop(columns="seed").groupby("method").mean()
            table.insert(0, "RMSE", table.pop("squared error") ** 0.5)
            print(f"{name}, {runs} runs\n{table.round(3)}\n")


if __name__ == "__main__":
    main()
