"""One regression to be cross-fitted, as the learners see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import call
from threading import Thread
from typing import Any, Protocol, TypeVar

import numpy as np

from skps.inputs import Array, Standardizer, count_threads, parallel_map, row_blocks, thread_map

from ._bins import Bins
from ._dictionary import Dictionary
from ._shortfall import Unfound

Output = TypeVar("Output")

# Five folds then each train a forest on 50,000 rows.
_SAMPLE = 62_500


class Features:
    """Covariates in each form that a learner may want, each made once and only if asked for.

    Attributes
    ----------
    active
        The design's columns that have mattered to any target so far: the likely confounders.
    n_threads
        The threads for work on blocks of rows.
    """

    def __init__(
        self, X: Array, standardizer: Standardizer, raw: Any = None, n_jobs: int | None = None
    ) -> None:
        self.X, self.standardizer, self.raw = X, standardizer, raw
        self.n_threads = count_threads(n_jobs, X.size)
        self.active = np.zeros(X.shape[1] + 1, dtype=bool)

    def activate(self, columns: Array) -> None:
        """Add the columns of a mask to the active ones."""
        if (columns & ~self.active).any():
            self.active = self.active | columns
            self.__dict__.pop("focused_bins", None)

    def prepare(self, bins: Bins) -> None:
        """Start binning in the background, where it fills the time that threads spend waiting."""
        if self.n_threads > 1:
            Thread(target=bins.build).start()

    @cached_property
    def design(self) -> Array:
        """A column of ones, then the standardized covariates."""
        return self.standardizer.design(self.X)

    @cached_property
    def compact(self) -> Array:
        """The design in single precision, which is enough for the tree learners."""
        compact = np.empty((len(self.X), self.X.shape[1] + 1), dtype=np.float32)

        def fill(rows: slice) -> None:
            compact[rows] = self.standardizer.design(self.X[rows])

        thread_map(fill, row_blocks(len(compact), compact.shape[1], 100_000), self.n_threads)
        return compact

    @cached_property
    def bins(self) -> Bins:
        """All the covariates, coarsely binned for LightGBM."""
        return Bins(self.compact, 63)

    @cached_property
    def sample_bins(self) -> Bins:
        """The same, at no more rows than a forest needs."""
        if len(self.X) <= _SAMPLE:
            return self.bins
        rows = np.sort(np.random.default_rng(1).permutation(len(self.X))[:_SAMPLE])
        return Bins(self.compact, 63, rows=rows)

    @cached_property
    def focused_bins(self) -> Bins:
        """The active columns, finely binned."""
        return Bins(self.compact, 255, columns=np.flatnonzero(self.active))

    @cached_property
    def dictionary(self) -> Dictionary:
        """The curves and products that a regression may choose from."""
        return Dictionary(self.compact, self.n_threads)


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
    unfound
        How a tree learner guesses at what it misses; by default it does not.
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
    unfound: Unfound = field(default_factory=Unfound)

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
        return self.run([partial(function, self, *arguments, k) for k in range(self.n_folds)])

    def run(self, tasks: Sequence[Callable[[], Output]]) -> list[Output]:
        """Call each task, on the workers."""
        progress = f"Fitting {self.name}" if self.verbose else None
        return parallel_map(call, tasks, n_jobs=self.n_jobs, progress=progress)
