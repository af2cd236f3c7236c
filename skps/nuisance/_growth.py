"""Growing the ensembles of all the folds together.

A stage is fitted in each fold to what the earlier ones left there. How much of it to use is one
number, chosen from the held-out rows of all the folds together.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skps.inputs import Array, SmallSampleWarning, row_blocks, thread_map, warn

from ._ensemble import BLOCK, Ensemble, Part, sum_parts, tempered
from ._leftover import fit_leftover
from ._problem import Problem
from ._start import Start, fit_starts

Parts = Sequence[Sequence[Part]]


class Growth:
    """The folds' models so far.

    Attributes
    ----------
    eta
        Each fold's linear predictor at every row's own cell, of shape (folds, n).
    judges
        The rows whose held-out loss chooses the scales: all, unless there are many.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, features = problem, problem.features
        starts = fit_starts(problem)
        self.cells_differ = any(start.cells_differ for start in starts)
        features.activate(np.mean([start.active for start in starts], axis=0) > 0.3)
        if features.active.any():
            features.prepare(features.focused_bins)
        _warn_if_short_of_rows(problem, starts)
        self.models = [Ensemble(problem.binary, start.means, start.parts) for start in starts]
        self._learned = np.flatnonzero(problem.cells >= 0)
        self.judges = self._learned[:: max(len(self._learned) // 30_000, 1)]
        assert problem.folds is not None
        self._held_out = problem.folds[self.judges], self.judges
        self.eta = np.array([start.means for start in starts]).take(problem.cells, axis=1)
        self._centers = self.eta[self._held_out]
        self._advance([start.parts for start in starts])
        self._calibrate()

    def _advance(self, parts: Parts) -> None:
        """Add each fold's new parts to its linear predictor at every row."""
        design, cells = self.problem.features.compact, self.problem.cells

        def advance(rows: Any) -> None:
            if len(self._learned) < len(design):
                rows = self._learned[rows]
            block = design[rows], cells[rows], dict[Any, Array]()
            for eta, own in zip(self.eta, parts, strict=True):
                eta[rows] += sum_parts(own, *block)

        blocks = row_blocks(len(self._learned), design.shape[1], BLOCK)
        thread_map(advance, blocks, self.problem.features.n_threads)

    def _at_judges(self, parts: Parts) -> Array:
        """Evaluate at each judge the parts of the fold that held it out."""
        design, cells = self.problem.features.compact, self.problem.cells
        values = np.empty(len(self.judges))

        def evaluate(fold: int) -> None:
            own = np.flatnonzero(self._held_out[0] == fold)
            rows = self.judges[own]
            values[own] = sum_parts(parts[fold], design[rows], cells[rows], {})

        thread_map(evaluate, range(len(parts)), self.problem.features.n_threads)
        return values

    def _best(self, predictor: Callable[[float], Array], options: Any, margin: float) -> float:
        """Pick the option whose linear predictor fits best; the first, unless clearly beaten."""
        y, weights = self.problem.target[self.judges], self.problem.weights[self.judges]

        def deviance(eta: Array) -> float:
            if not self.problem.binary:
                return float(len(y) * np.log((y - eta) ** 2 @ weights + 1e-300))
            return float(2 * (np.maximum(eta, 0) + np.log1p(np.exp(-abs(eta))) - y * eta) @ weights)

        losses = np.array([deviance(predictor(option)) for option in options])
        return float(options[losses.argmin() if losses[0] - losses.min() > margin else 0])

    def best_scale(self, parts: Parts, scales: Sequence[float]) -> float:
        """Find the multiple of parts that fits best out of fold; the first, unless clearly not."""
        base, step = self.eta[self._held_out], self._at_judges(parts)
        return self._best(lambda scale: base + scale * step, scales, 2)

    def temper(self) -> None:
        """Pull in extreme probabilities that held-out rows do not bear out: they get inverted."""
        if self.problem.binary:
            departure = self.eta[self._held_out] - self._centers
            reaches = [np.inf, 8, 6, 4.5, 3.5, 2.8, 2.2, 1.7, 1.3, 1]
            reach = self._best(lambda r: self._centers + tempered(departure, r), reaches, 1)
            for model in self.models:
                model.reach = reach

    def note_leftover(self) -> None:
        """Add to the shortfall what the held-out residuals still show."""
        if self.problem.unfound.leftover and self.problem.features.active.any():
            parts = fit_leftover(self.problem, self.judges, self.eta[self._held_out])
            for model, part in zip(self.models, parts, strict=True):
                model.parts.append(part)

    def _calibrate(self) -> None:
        """Shrink the regression toward the cell means where it overfits, as with few clusters."""
        departure = self.eta[self._held_out] - self._centers
        scale = self._best(lambda s: self._centers + s * departure, np.linspace(1, 0, 6), 2)
        if scale < 1:
            for model, eta in zip(self.models, self.eta, strict=True):
                model.parts = [part.times(scale) for part in model.parts]
                eta *= scale
                eta += (1 - scale) * model.intercepts[self.problem.cells]

    def add(self, parts: Parts, *, last: bool) -> None:
        """Append each fold's parts. After the last ones, only the judges are updated, if read."""
        for model, own in zip(self.models, parts, strict=True):
            model.parts += own
        if not last:
            self._advance(parts)
        elif self.problem.binary or self.problem.unfound.leftover:
            self.eta[self._held_out] += self._at_judges(parts)


def _warn_if_short_of_rows(problem: Problem, starts: list[Start]) -> None:
    """A small sample that shows several nonlinear terms probably hides more."""
    n_rows, width = problem.features.X.shape
    if min(start.n_terms for start in starts) >= 2 and n_rows < min(15 * width, 1_000):
        warn(
            f"{problem.name} is clearly nonlinear, and has only {n_rows:,} rows for {width} "
            "columns. Unless treatment was randomized, what it misses may bias the effect, which "
            "the interval allows for only roughly. Keep only the confounders in X, and add the "
            "terms that you expect.",
            SmallSampleWarning,
        )
