"""A sum of stages on the link scale, grown in all the folds together.

A stage is fitted in each fold to what the earlier ones left there. How much of it to use is one
number, chosen from the held-out rows of all the folds together.
"""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from scipy.special import expit

from skps.inputs import Array, row_blocks

from ._problem import Features, Problem
from ._start import fit_starts


class Stage(Protocol):
    """A function of the design."""

    def predict(self, design: Array) -> Array: ...


@dataclass(eq=False)
class Ensemble:
    """One fold's model: each cell's intercept, and stages for one cell or (None) for all."""

    binary: bool
    intercepts: Array
    stages: list[tuple[Stage, float, int | None]] = field(default_factory=list)

    def link(self, design: Array, rows: Array) -> Array:
        """Return the linear predictor at some rows, with a column for each cell."""
        eta = np.tile(self.intercepts, (len(rows), 1))
        for stage, scale, cell in self.stages:
            eta[:, slice(None) if cell is None else [cell]] += (
                scale * predict_rows(stage, design, rows)[:, None]
            )
        return eta

    def predict(self, features: Features, rows: Array) -> Array:
        eta = self.link(features.design, rows)
        return expit(eta) if self.binary else eta


def predict_rows(stage: Stage, design: Array, rows: Array) -> Array:
    """Evaluate a stage at some rows, in rising order, without copying them all at once."""
    values = np.empty(len(rows))
    for block in row_blocks(len(rows), design.shape[1], 200_000):
        values[block] = stage.predict(design[block if len(rows) == len(design) else rows[block]])
    return values


class Growth:
    """The folds' models so far, with each one's linear predictor at every row's own cell."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        starts = fit_starts(problem)
        self.cells_differ = any(start.cells_differ for start in starts)
        self.models = [
            Ensemble(problem.binary, s.means, [(stage, 1.0, cell) for stage, cell in s.regressions])
            for s in starts
        ]
        self.eta = problem.each_fold(_own_link, self.models)
        self._calibrate()

    def held_out(self, values: list[Array]) -> Array:
        """Pick for each row the value from the fold that held it out."""
        picked = np.zeros(len(self.problem.target))
        for fold, own in enumerate(values):
            rows = self.problem.rows(fold, held_out=True)
            picked[rows] = own[rows]
        return picked

    def best_scale(self, base: Array, step: Array, rows: Array, scales: Array) -> float:
        """Find the multiple of a step that fits best out of fold; the first, unless clearly not."""
        problem = self.problem
        rows = rows[:: max(len(rows) // 100_000, 1)]
        y, weights = problem.target[rows], problem.weights[rows]
        eta = base[rows] + scales[:, None] * step[rows]
        if problem.binary:
            deviance = 2 * (np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))) - y * eta) @ weights
        else:
            deviance = len(rows) * np.log((y - eta) ** 2 @ weights + 1e-300)
        return float(scales[deviance.argmin() if deviance[0] - deviance.min() > 2 else 0])

    def _calibrate(self) -> None:
        """Shrink the regression toward the cell means where it overfits, as with few clusters."""
        cells = self.problem.cells
        flat = self.held_out([model.intercepts[cells] for model in self.models])
        step = self.held_out(self.eta) - flat
        scale = self.best_scale(flat, step, np.flatnonzero(cells >= 0), np.linspace(1, 0, 6))
        if scale < 1:
            for model, eta in zip(self.models, self.eta, strict=True):
                model.stages = [(stage, scale, cell) for stage, _, cell in model.stages]
                eta *= scale
                eta += (1 - scale) * model.intercepts[cells]

    def add(self, stages: list[Any], scale: float, cell: int | None, *, last: bool) -> None:
        """Append each fold's stage; unless it is the last, bring the predictors up to date."""
        for model, stage in zip(self.models, stages, strict=True):
            if stage is not None:
                model.stages.append((stage, scale, cell))
        if not last:
            for eta, step in zip(self.eta, self.problem.each_fold(_step, stages), strict=True):
                eta += scale * step


def _step(problem: Problem, stages: list[Any], fold: int) -> Array:
    step = np.zeros(len(problem.target))
    if stages[fold] is not None:
        rows = np.flatnonzero(problem.cells >= 0)
        step[rows] = predict_rows(stages[fold], problem.features.design, rows)
    return step


def _own_link(problem: Problem, models: list[Ensemble], fold: int) -> Array:
    """One fold's linear predictor at every row, each in its own cell."""
    eta = models[fold].intercepts[problem.cells]
    for stage, scale, cell in models[fold].stages:
        rows = np.flatnonzero(problem.cells >= 0 if cell is None else problem.cells == cell)
        eta[rows] += scale * predict_rows(stage, problem.features.design, rows)
    return eta
