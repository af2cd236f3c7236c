"""The forest and boosting stages of an ensemble, grown by LightGBM."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from skps.inputs import Array, spawn_seed

from ._bins import PARAMETERS
from ._ensemble import Growth, predict_rows
from ._problem import Problem

_ROUNDS_A_CHECK = 4
_PATIENCE = 3


@dataclass(frozen=True, eq=False)
class Trees:
    """The first trees of a LightGBM model."""

    booster: Any
    count: int

    def predict(self, design: Array) -> Array:
        return self.booster.predict(
            design, num_iteration=self.count, raw_score=True, num_threads=1
        ) / (self.count if self.booster.params.get("boosting") == "rf" else 1)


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
    trees = Trees(booster.free_dataset(), booster.num_trees())
    held_out = problem.rows(fold, held_out=True)
    step[held_out] = predict_rows(trees, problem.features.design, held_out)
    return trees, step


def add_forest(growth: Growth, n_trees: int, parameters: dict[str, Any]) -> None:
    """Add a random forest of the residuals, at the scale that fits best out of fold."""
    problem = growth.problem
    grown = problem.each_fold(_grow_forest, growth.eta, n_trees, parameters)
    scale = growth.best_scale(
        growth.held_out(growth.eta),
        growth.held_out([step for _, step in grown]),
        np.flatnonzero(problem.cells >= 0),
        np.array([0, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5]),
    )
    if scale:
        growth.add([trees for trees, _ in grown], scale, None, last=False)


def _boost(
    problem: Problem,
    eta: list[Array],
    cell: int | None,
    n_trees: int,
    parameters: dict[str, Any],
    fold: int,
) -> tuple[Any, list[float]]:
    """Boost until the held-out loss stalls; return the model and that loss at each check."""
    train, test = problem.rows(fold, cell), problem.rows(fold, cell, held_out=True)
    if not (len(test) and _can_split(problem, train, parameters)):
        return None, [0.0]
    data = [
        problem.features.bins.subset(r, problem.target[r], problem.weights[r], eta[fold][r])
        for r in (train, test)
    ]
    objective = {"objective": "cross_entropy" if problem.binary else "l2"}
    booster = _booster(problem, fold, data[0], objective | parameters).add_valid(data[1], "test")
    total = problem.weights[test].sum()
    losses = [booster.eval_valid()[0][2] * total]
    while booster.num_trees() < n_trees and len(losses) - np.argmin(losses) <= _PATIENCE:
        if any(booster.update() for _ in range(min(_ROUNDS_A_CHECK, n_trees))):
            break
        losses.append(booster.eval_valid()[0][2] * total)
    return booster.free_dataset(), losses


def add_boosting(
    growth: Growth, cell: int | None, n_trees: int, parameters: dict[str, Any], *, last: bool
) -> None:
    """Add as many boosted trees as lower the loss over all the held-out rows."""
    grown = growth.problem.each_fold(_boost, growth.eta, cell, n_trees, parameters)
    longest = max(len(losses) for _, losses in grown)
    total = sum(np.pad(losses, (0, longest - len(losses)), "edge") for _, losses in grown)
    if checks := int(np.argmin(total)):
        counts = [min(checks, len(losses) - 1) * _ROUNDS_A_CHECK for _, losses in grown]
        stages = [Trees(b, k) if k else None for (b, _), k in zip(grown, counts, strict=True)]
        growth.add(stages, 1.0, cell, last=last)
