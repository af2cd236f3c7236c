"""One regression to be cross-fitted, as the learners see it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

import numpy as np

from skps.inputs import Array, Standardizer, parallel_map, row_blocks

from ._bins import Bins
from ._dictionary import Dictionary

Output = TypeVar("Output")


class Features:
    """Covariates in each form that a learner may want, each made once and only if asked for."""

    def __init__(self, X: Array, standardizer: Standardizer, raw: Any = None) -> None:
        self.X, self.standardizer, self.raw = X, standardizer, raw
        # The design's columns that have mattered to any target so far: the likely confounders.
        self.active = np.zeros(X.shape[1] + 1, dtype=bool)

    @cached_property
    def design(self) -> Array:
        """A column of ones, then the standardized covariates."""
        return self.standardizer.design(self.X)

    @cached_property
    def compact(self) -> Array:
        """The design in single precision, which is enough for the tree learners."""
        compact = np.empty((len(self.X), self.X.shape[1] + 1), dtype=np.float32)
        for rows in row_blocks(len(compact), compact.shape[1], 100_000):
            compact[rows] = self.standardizer.design(self.X[rows])
        return compact

    @cached_property
    def bins(self) -> Bins:
        """The covariates binned for LightGBM."""
        return Bins(self.compact)

    @cached_property
    def dictionary(self) -> Dictionary:
        """The curves and products that a regression may choose from."""
        return Dictionary(self.compact)


class FoldModel(Protocol):
    """What a learner keeps from one fold."""

    def predict(self, features: Features, rows: Array) -> Array:
        """Return the conditional mean at some rows, with a column for each cell."""


@dataclass(frozen=True, eq=False)
class Problem:
    """A target to be learned within each cell.

    Attributes
    ----------
    target
        0 or 1 if ``binary``, and otherwise standardized.
    cells
        Each row's cell from 0, or -1 for a row that is predicted but not learned from.
    folds
        Each row's fold, or None for one fit to all the rows.
    """

    name: str
    features: Features
    target: Array
    binary: bool
    weights: Array
    cells: Array
    n_cells: int
    cluster: Array | None
    folds: Array | None
    seed: int
    n_jobs: int | None = None
    verbose: bool = False

    @property
    def n_folds(self) -> int:
        """The number of models to fit."""
        return 1 if self.folds is None else int(self.folds.max()) + 1

    def rows(self, fold: int, cell: int | None = None, *, held_out: bool = False) -> Array:
        """Return the positions of a fold's training or held-out rows, in one cell or in any."""
        mask = self.cells >= 0 if cell is None else self.cells == cell
        if self.folds is not None:
            mask &= (self.folds == fold) == held_out
        return np.flatnonzero(mask)

    def each_fold(self, function: Callable[..., Output], *arguments: Any) -> list[Output]:
        """Call ``function(problem, *arguments, fold)`` for every fold."""
        progress = f"Fitting {self.name}" if self.verbose else None
        task = partial(function, self, *arguments)
        return parallel_map(task, range(self.n_folds), n_jobs=self.n_jobs, progress=progress)
