"""A sum of stages on the link scale, grown in all the folds together.

A stage is fitted in each fold to what the earlier ones left there. How much of it to use is one
number, chosen from the held-out rows of all the folds together.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from scipy.special import expit

from skps.inputs import Array, SmallSampleWarning, row_blocks, warn

from ._problem import Features, Problem
from ._start import Start, fit_starts


class Stage(Protocol):
    """A function of the design."""

    def predict(self, design: Array) -> Array: ...


@dataclass(eq=False)
class Ensemble:
    """One fold's model: each cell's intercept, and stages for one cell or (None) for all."""

    binary: bool
    intercepts: Array
    stages: list[tuple[Stage, float, int | None]] = field(default_factory=list)
    reach: float = np.inf

    def link(self, design: Array, rows: Array) -> Array:
        """Return the linear predictor at some rows, with a column for each cell."""
        eta = np.tile(self.intercepts, (len(rows), 1))
        for stage, scale, cell in self.stages:
            eta[:, slice(None) if cell is None else [cell]] += (
                scale * predict_rows(stage, design, rows)[:, None]
            )
        return eta

    def predict(self, features: Features, rows: Array) -> Array:
        eta = self.link(features.compact, rows)
        return expit(_tempered(eta, self.intercepts, self.reach)) if self.binary else eta


def _tempered(eta: Array, center: Array, reach: Array | float) -> Array:
    """Bend log odds to stay within ``reach`` of the centre, leaving the middle alone."""
    return center + (eta - center) / (1 + ((eta - center) / reach) ** 4) ** 0.25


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
        problem.features.active |= np.mean([start.active for start in starts], axis=0) > 0.3
        _warn_if_short_of_rows(problem, starts)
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

    def _best(self, candidates: Callable[[Array], Array], margin: float) -> int:
        """Pick the linear predictor that fits best; the first, unless beaten by a margin."""
        problem = self.problem
        rows = np.flatnonzero(problem.cells >= 0)
        rows = rows[:: max(len(rows) // 30_000, 1)]
        y, weights, eta = problem.target[rows], problem.weights[rows], candidates(rows)
        if problem.binary:
            deviance = 2 * (np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))) - y * eta) @ weights
        else:
            deviance = len(rows) * np.log((y - eta) ** 2 @ weights + 1e-300)
        return int(deviance.argmin()) if deviance[0] - deviance.min() > margin else 0

    def best_scale(self, base: Array, step: Array, scales: Array) -> float:
        """Find the multiple of a step that fits best out of fold; the first, unless clearly not."""
        return float(scales[self._best(lambda rows: base[rows] + scales[:, None] * step[rows], 2)])

    def _centers(self) -> Array:
        return self.held_out([model.intercepts[self.problem.cells] for model in self.models])

    def temper(self) -> None:
        """Pull in extreme probabilities that held-out rows do not bear out: they get inverted."""
        if self.problem.binary:
            eta, center = self.held_out(self.eta), self._centers()
            reaches = np.array([np.inf, 8, 6, 4.5, 3.5, 2.8, 2.2, 1.7, 1.3, 1])
            best = self._best(lambda rows: _tempered(eta[rows], center[rows], reaches[:, None]), 1)
            for model in self.models:
                model.reach = reaches[best]

    def _calibrate(self) -> None:
        """Shrink the regression toward the cell means where it overfits, as with few clusters."""
        cells = self.problem.cells
        flat = self._centers()
        scale = self.best_scale(flat, self.held_out(self.eta) - flat, np.linspace(1, 0, 6))
        if scale < 1:
            for model, eta in zip(self.models, self.eta, strict=True):
                model.stages = [(stage, scale, cell) for stage, _, cell in model.stages]
                eta *= scale
                eta += (1 - scale) * model.intercepts[cells]

    def add(self, stages: list[Any], scale: float, cell: int | None, *, last: bool) -> None:
        """Append each fold's stage. After the last one, only held-out rows are kept up to date."""
        for model, stage in zip(self.models, stages, strict=True):
            if stage is not None:
                model.stages.append((stage, scale, cell))
        if self.problem.binary or not last:
            steps = self.problem.each_fold(_step, stages, cell, last)
            for eta, (rows, step) in zip(self.eta, steps, strict=True):
                eta[rows] += scale * step


def _warn_if_short_of_rows(problem: Problem, starts: list[Start]) -> None:
    """A small sample that shows several nonlinear terms probably hides more."""
    n_rows, width = problem.features.X.shape
    found = min(len(start.regressions[0][0].terms) if start.regressions else 0 for start in starts)
    if found >= 2 and n_rows < min(15 * width, 1_000):
        warn(
            f"{problem.name} is clearly nonlinear, and has only {n_rows:,} rows for {width} "
            "columns. Unless treatment was randomized, what it misses may bias the effect by more "
            "than its standard error. Keep only the confounders in X, and add the terms that you "
            "expect.",
            SmallSampleWarning,
        )


def _step(
    problem: Problem, stages: list[Any], cell: int | None, last: bool, fold: int
) -> tuple[Array, Array]:
    rows = np.flatnonzero(problem.cells >= 0)
    if last:
        rows = problem.rows(fold, cell, held_out=True)
    if stages[fold] is None:
        return rows, np.zeros(len(rows))
    return rows, predict_rows(stages[fold], problem.features.compact, rows)


def _own_link(problem: Problem, models: list[Ensemble], fold: int) -> Array:
    """One fold's linear predictor at every row, each in its own cell."""
    eta = models[fold].intercepts[problem.cells]
    for stage, scale, cell in models[fold].stages:
        rows = np.flatnonzero(problem.cells >= 0 if cell is None else problem.cells == cell)
        eta[rows] += scale * predict_rows(stage, problem.features.compact, rows)
    return eta
