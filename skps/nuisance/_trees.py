"""The forest and boosting stages of an ensemble, grown by LightGBM."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from skps.inputs import Array, spawn_seed

from ._bins import PARAMETERS, Bins
from ._ensemble import Growth, predict_rows
from ._problem import Problem

_ROUNDS_A_CHECK = 4
_PATIENCE = 2
_FOREST_ROWS = 50_000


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

    def predict(self, design: Array) -> Array:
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
    problem: Problem, eta: list[Array], n_trees: int, parameters: dict[str, Any], fold: int
) -> tuple[Trees | None, Array]:
    rows, step = problem.rows(fold), np.zeros(len(problem.target))
    if not _can_split(problem, rows, parameters):
        return None, step
    if len(rows) > _FOREST_ROWS:
        rows = rows[np.random.default_rng(fold).random(len(rows)) < _FOREST_ROWS / len(rows)]
    residual, weights = problem.target[rows] - eta[fold][rows], problem.weights[rows]
    if problem.binary:
        # Forest mode has no usable log loss, so fit the Newton step by least squares.
        chance = expit(eta[fold][rows])
        curvature = np.maximum(chance * (1 - chance), 0.01)
        residual, weights = (problem.target[rows] - chance) / curvature, weights * curvature
    data = problem.features.bins.subset(rows, residual, weights / weights.mean(), None)
    booster = _booster(problem, fold, data, {"boosting": "rf", "bagging_freq": 1} | parameters)
    for _ in range(n_trees):
        booster.update()
    trees = Trees.load(booster.model_to_string(), booster.num_trees(), slice(None), True)
    held_out = problem.rows(fold, held_out=True)
    step[held_out] = predict_rows(trees, problem.features.compact, held_out)
    return trees, step


def add_forest(growth: Growth, n_trees: int, parameters: dict[str, Any]) -> None:
    """Add a random forest of the residuals, at the scale that fits best out of fold."""
    problem = growth.problem
    grown = problem.each_fold(_grow_forest, growth.eta, n_trees, parameters)
    scale = growth.best_scale(
        growth.held_out(growth.eta),
        growth.held_out([step for _, step in grown]),
        np.array([0, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5]),
    )
    if scale:
        growth.add([trees for trees, _ in grown], scale, None, last=False)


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


def _boost(problem: Problem, eta: list[Array], run: _Pass, fold: int) -> tuple[str, list[float]]:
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


def _add_pass(growth: Growth, run: _Pass, *, last: bool) -> None:
    """Add boosted trees, as many in each fold, judged by the loss over all the held-out rows."""
    grown = growth.problem.each_fold(_boost, growth.eta, run)
    longest = max(len(losses) for _, losses in grown)
    total = sum(np.pad(losses, (0, longest - len(losses)), "edge") for _, losses in grown)
    if checks := int(np.argmin(total) * run.stretch):
        counts = [min(checks, len(losses) - 1) * _ROUNDS_A_CHECK for _, losses in grown]
        stages = [
            Trees.load(text, count, run.bins.columns) if count else None
            for (text, _), count in zip(grown, counts, strict=True)
        ]
        growth.add(stages, 1.0, run.cell, last=last)


def add_boosting(
    growth: Growth, n_trees: int, parameters: dict[str, Any], *, explore: bool
) -> None:
    """Boost on the columns that matter, on all of them if ``explore``, then within each cell.

    An effect's bias is the product of what two nuisances both leave unfitted, whereas noise in one
    of them only widens the interval a little. So the trees that model confounders go on well past
    the point that predicts best.
    """
    problem, features = growth.problem, growth.problem.features
    stretch = 1.5 if problem.binary else 2.5
    passes = []
    if features.active.any():
        bins = Bins(features.compact, np.flatnonzero(features.active))
        passes.append(_Pass(bins, None, n_trees, stretch, parameters | {"feature_fraction": 1}))
    if explore or not passes:
        passes.append(_Pass(features.bins, None, n_trees, 1, parameters))
    cells = range(problem.n_cells if growth.cells_differ else 0)
    for run in passes:
        _add_pass(growth, run, last=not cells and run is passes[-1])
    for cell in cells:
        _add_pass(growth, replace(passes[0], cell=cell, stretch=1.5), last=True)
