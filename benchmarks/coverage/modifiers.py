"""Coverage, length and discoveries of RLearner's intervals, beside those of other methods."""

import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV

import skps
from skps.inputs import draw_seed, read_study
from skps.modifiers._residuals import conditional_means
from skps.modifiers._score import NEEDS

from .modifier_designs import DESIGNS, plain, projection
from .report import coverage, options, repeat

COMPARED = ("linear", "linear-5000", "unequal-variances")
MODIFIERS = ("x0", "x1", "x2")
VARIANTS = {
    "signs": {"condition": "signs"},
    "randomization=0.25": {"randomization": 0.25},
    "homoskedastic": {"cov_type": "homoskedastic"},
}
SEARCH_RUNS = 80


def records(what, names, lower, upper, truth):
    return [
        {"what": what, "name": name, "lower": low, "upper": high, "truth": value}
        for name, low, high, value in zip(names, lower, upper, truth, strict=True)
    ]


def slopes(what, model, sample, prefix=""):
    table = model.summary().iloc[1:]
    limits = table[f"{prefix}lower"], table[f"{prefix}upper"]
    return records(what, table.index, *limits, projection(sample, table.index)[1])


def every_interval(model, sample):
    average, _, effects = projection(sample, model.selected_)
    first, rows = model.conf_int().iloc[:1], model.conf_int(sample.X[:20])
    return [
        *slopes("modifiers", model, sample),
        *records("weighted_average", first.index, first["lower"], first["upper"], [average]),
        *records("conf_int(X)", rows.index, rows["lower"], rows["upper"], effects[:20]),
    ]


def take(sample, rows):
    names = ("X", "y", "treatment", "effect", "propensity", "baseline")
    return replace(sample, **{name: getattr(sample, name)[rows] for name in names})


def fit_given(sample, outcome_mean, treatment_mean, **settings):
    """Fit with nuisances that have been worked out already."""
    nothing = DummyRegressor(strategy="constant", constant=0)
    return skps.RLearner(outcome_model=nothing, cv=2, **settings).fit(
        sample.X, sample.y - outcome_mean, treatment=sample.treatment, propensity=treatment_mean
    )


def least_squares(what, sample, outcome_mean, treatment_mean, models):
    """Give HC1 intervals for each list of names, as if it had been chosen in advance."""
    X, rows = sample.X.to_numpy(), []
    residual, lever = sample.y - outcome_mean, sample.treatment - treatment_mean
    for names in models:
        terms = np.column_stack([np.ones(len(X)), X[:, [int(name[1:]) for name in names]]])
        design = terms * lever[:, None]
        solver = np.linalg.solve(design.T @ design, design.T)
        coef = solver @ residual
        variance = solver**2 @ (residual - design @ coef) ** 2 / (1 - len(coef) / len(X))
        lower, upper = coef + np.outer([-1.96, 1.96], np.sqrt(variance))
        rows += records(what, names, lower[1:], upper[1:], projection(sample, names)[1])
    return rows


def fit_default(sample, seed):
    model = skps.RLearner(random_state=seed, **sample.options)
    return model.fit(sample.X, sample.y, treatment=sample.treatment, **sample.roles)


def default_means(sample, seed):
    study = read_study(sample.X, sample.y, {"treatment": sample.treatment}, NEEDS)
    return conditional_means(study, skps.RLearner().get_params(), draw_seed(seed))[:2]


def in_quarters(sample, seed):
    """Add the selections among each quarter of the covariates, since a null fit selects little."""
    means = default_means(sample, seed)
    rows = every_interval(fit_default(sample, seed), sample)
    for start in range(4):
        model = fit_given(sample, *means, modifiers=sample.X.columns[start::4], random_state=seed)
        rows += slopes("modifiers, in quarters", model, sample)
    return rows


def compare(sample, seed):
    """Run every method on the nuisances of a default fit."""
    model, means = fit_default(sample, seed), default_means(sample, seed)
    rows = every_interval(model, sample) + slopes("naive", model, sample, "naive_")
    for what, settings in VARIANTS.items():
        rows += slopes(what, fit_given(sample, *means, random_state=seed, **settings), sample)
    oracle = fit_given(sample, sample.outcome_mean, sample.propensity, random_state=seed)
    rows += slopes("true nuisances", oracle, sample)
    names = list(sample.X)
    rows += least_squares("one at a time", sample, *means, [[name] for name in names])
    rows += least_squares("full model", sample, *means, [names])
    first, second = slice(0, None, 2), slice(1, None, 2)
    chosen = fit_given(take(sample, first), *means[:, first], random_state=seed).selected_
    rest = take(sample, second)
    return rows + least_squares("sample splitting", rest, *means[:, second], [chosen])


def run(name, seed):
    sample = DESIGNS[name][0](seed)
    if name in COMPARED:
        return compare(sample, seed)
    if name == "no-modifiers":
        return in_quarters(sample, seed)
    return every_interval(fit_default(sample, seed), sample)


def search(seed):
    sample = plain(seed)
    with tempfile.TemporaryDirectory() as cache:
        grid = GridSearchCV(
            skps.RLearner(memory=cache, random_state=seed),
            {"penalty": [0.7, 1.1, 1.5]},
            cv=skps.StudyKFold(3, random_state=seed),
            error_score="raise",
        ).fit(sample.X, skps.make_target(sample.y, treatment=sample.treatment))
    return every_interval(grid.best_estimator_, sample)


def discoveries(rows, runs):
    """Count, for each run, the intervals that exclude zero: true modifiers and others."""
    found = rows[(rows["lower"] > 0) | (rows["upper"] < 0)]
    found = found[~found["what"].isin(["weighted_average", "conf_int(X)"])]
    true = found["name"].isin(MODIFIERS).rename("true")
    counts = pd.crosstab([found["what"], found["seed"]], true).groupby("what")
    mean, squares = counts.sum() / runs, counts.agg(lambda count: (count**2).sum()) / runs
    error = np.sqrt((squares - mean**2) / runs)
    figures = {"true": mean[True], "±": error[True], "false": mean.get(False, 0)}
    return pd.DataFrame(figures).round(2)


def nhanes(seed):
    """Repeat the analysis of Zhao (2021). Needs the data that SKPS_EVALUATION_DATA names."""
    data = pd.read_csv(Path(os.environ["SKPS_EVALUATION_DATA"], "data", "nhanes_crp.csv.gz"))
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for settings in ({}, {"randomization": 0.25}, {"interactions": True}):
            model = skps.RLearner(
                reference={"gender": "Male"}, memory=cache, random_state=seed, **settings
            ).fit(data.loc[:, "gender":], data["log2_crp"], treatment=data["obese"])
            found = model.summary()["p_value"] < 0.05
            found = found.reindex(["gender=Female", "age", "stroke", "gout"], fill_value=False)
            agrees = found.tolist() == [True, True, False, False]
            rows.append({"options": str(settings), **found, "agrees": agrees})
    return rows


def main():
    arguments = options(__doc__, runs=None)
    jobs = {name: (partial(run, name), runs) for name, (_, runs) in DESIGNS.items()}
    jobs["grid-search"] = (search, SEARCH_RUNS)
    for name in arguments.only or jobs:
        if name == "nhanes":
            rows = repeat(nhanes, arguments.runs or 20, arguments.jobs).drop(columns="seed")
            print(f"\nnhanes, share of seeds\n{rows.groupby('options').mean().to_string()}")
            continue
        function, runs = jobs[name][0], arguments.runs or jobs[name][1]
        rows = repeat(function, runs, arguments.jobs)
        table = coverage(rows, "what")
        if name in COMPARED:
            table = table.join(discoveries(rows, runs))
        print(f"\n{name}, {runs} runs\n{table.to_string()}", flush=True)


if __name__ == "__main__":
    main()
