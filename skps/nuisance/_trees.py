"""The forest and boosting stages of an ensemble, grown by LightGBM."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from skps.inputs import Array, spawn_seed

from ._bins import PARAMETERS, Bins
from ._ensemble import Part
from ._growth import Growth
from ._problem import Problem

_ROUNDS_A_CHECK = 4
_PATIENCE = 2


@dataclass(frozen=True, eq=False)
class Trees:
    """The first trees of a LightGBM model of some columns, added up or averaged."""

    booster: Any
    count: int
    columns: Array | slice
    average: bool = False

    @classmethod
    def load(cls, text: str, *arguments: Any) -> "Trees":
        """Rebuild from text: the booster that was trained holds several arrays of all the rows."""
        import lightgbm

        return cls(lightgbm.Booster(model_str=text), *arguments)

    def predict(self, design: Array, memo: dict[Any, Array]) -> Array:
        total = self.booster.predict(
            design[:, self.columns], num_iteration=self.count, raw_score=True, num_threads=1
        )
        return total / self.count if self.average else total


def _booster(problem: Problem, fold: int, data: Any, parameters: dict[str, Any]) -> Any:
    import lightgbm

    seed = {"seed": spawn_seed(problem.seed, fold)}
    return lightgbm.Booster(PARAMETERS | seed | parameters, data)


def _can_split(problem: Problem, rows: Array, parameters: dict[str, Any]) -> bool:
    enough = len(rows) >= 4 * parameters["min_data_in_leaf"]
    return enough and problem.features.X.shape[1] > 0


def _grow_forest(
    problem: Problem, eta: Array, n_trees: int, parameters: dict[str, Any], fold: int
) -> list[Part]:
    bins, rows = problem.features.sample_bins, problem.rows(fold)
    if not isinstance(bins.rows, slice):
        rows = rows[np.isin(rows, bins.rows, kind="table")]
    if not _can_split(problem, rows, parameters):
        return []
    residual, weights = problem.target[rows] - eta[fold][rows], problem.weights[rows]
    if problem.binary:
        # Forest mode has no usable log loss, so fit the Newton step by least squares.
        chance = expit(eta[fold][rows])
        curvature = np.maximum(chance * (1 - chance), 0.01)
        residual, weights = (problem.target[rows] - chance) / curvature, weights * curvature
    data = bins.subset(rows, residual, weights / weights.mean(), None)
    booster = _booster(problem, fold, data, {"boosting": "rf", "bagging_freq": 1} | parameters)
    for _ in range(n_trees):
        booster.update()
    trees = Trees.load(booster.model_to_string(), booster.num_trees(), slice(None), True)
    return [Part(trees, unfound=problem.unfound.trees)]


def add_forest(growth: Growth, n_trees: int, parameters: dict[str, Any]) -> None:
    """Add a random forest of the residuals, at the scale that fits best out of fold."""
    grown = growth.problem.each_fold(_grow_forest, growth.eta, n_trees, parameters)
    if scale := growth.best_scale(grown, [0, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5]):
        growth.add([[part.times(scale) for part in own] for own in grown], last=False)


@dataclass(frozen=True, eq=False)
class _Pass:
    """One run of boosting, on some columns and on one cell or (None) all.

    It grows ``stretch`` times the number of trees that predicts best.
    """

    bins: Bins
    cell: int | None
    n_trees: int
    stretch: float
    parameters: dict[str, Any]


def _boost(problem: Problem, eta: Array, run: _Pass, fold: int) -> tuple[str, list[float]]:
    """Boost until the held-out loss stalls; return the model and that loss at each check."""
    train, test = problem.rows(fold, run.cell), problem.rows(fold, run.cell, held_out=True)
    if not (len(test) and _can_split(problem, train, run.parameters)):
        return "", [0.0]
    data = [
        run.bins.subset(r, problem.target[r], problem.weights[r], eta[fold][r])
        for r in (train, test)
    ]
    objective = {"objective": "cross_entropy" if problem.binary else "l2"}
    booster = _booster(problem, fold, data[0], objective | run.parameters)
    booster.add_valid(data[1], "test")
    total = problem.weights[test].sum()
    losses = [booster.eval_valid()[0][2] * total]
    while booster.num_trees() < run.n_trees:
        if len(losses) > np.argmin(losses) * run.stretch + _PATIENCE:
            break
        if any(booster.update() for _ in range(min(_ROUNDS_A_CHECK, run.n_trees))):
            break
        losses.append(booster.eval_valid()[0][2] * total)
    return booster.model_to_string(), losses


def _cut(run: _Pass, grown: list[tuple[str, list[float]]], unfound: float) -> list[list[Part]]:
    """Keep as many trees in each fold, judged by the loss over all the held-out rows."""
    longest = max(len(losses) for _, losses in grown)
    total = np.sum([losses + losses[-1:] * (longest - len(losses)) for _, losses in grown], axis=0)
    checks = int(np.argmin(total) * run.stretch)
    counts = [min(checks, len(losses) - 1) * _ROUNDS_A_CHECK for _, losses in grown]
    return [
        [Part(Trees.load(text, count, run.bins.columns), 1.0, run.cell, unfound)] if count else []
        for (text, _), count in zip(grown, counts, strict=True)
    ]


def _add_passes(growth: Growth, runs: list[_Pass], *, last: bool) -> None:
    """Boost in every fold, for passes that all start from the present model."""
    problem, folds = growth.problem, range(growth.problem.n_folds)
    tasks = [partial(_boost, problem, growth.eta, run, fold) for run in runs for fold in folds]
    grown = problem.run(tasks)
    for place, run in enumerate(runs):
        own = grown[place * len(folds) :][: len(folds)]
        if any(parts := _cut(run, own, problem.unfound.trees)):
            growth.add(parts, last=last)


def add_boosting(
    growth: Growth, n_trees: int, parameters: dict[str, Any], *, explore: bool
) -> None:
    """Boost on the columns that matter, then on all of them if ``explore`` and within each cell.

    An effect's bias is the product of what two nuisances both leave unfitted, whereas noise in one
    of them only widens the interval a little. So the trees that model confounders go on well past
    the point that predicts best.
    """
    problem, features = growth.problem, growth.problem.features
    stretch = 1.5 if problem.binary else 2.5
    everything = _Pass(features.bins, None, n_trees, 1, parameters)
    first, rest = everything, []
    if features.active.any():
        focused = parameters | {"feature_fraction": 1}
        first = _Pass(features.focused_bins, None, n_trees, stretch, focused)
        rest = [everything] * explore
    # These look for different things in what the first leaves, so they can run at once.
    if growth.cells_differ:
        rest += [replace(first, cell=cell, stretch=1.5) for cell in range(problem.n_cells)]
    _add_passes(growth, [first], last=not rest)
    if rest:
        _add_passes(growth, rest, last=True)
