"""One fold's model: a sum of stages on the link scale."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from skps.inputs import Array, row_blocks

from ._problem import Features

# The numbers in a block of rows: few enough to stay in the cache while every stage reads them.
BLOCK = 300_000


class Stage(Protocol):
    """A function of the design. Stages at the same rows share their work through ``memo``."""

    def predict(self, design: Array, memo: dict[Any, Array]) -> Array: ...


class Part(NamedTuple):
    """A stage for one cell or (None) all, with its multiple in the model and in the shortfall."""

    stage: Stage
    scale: float = 1.0
    cell: int | None = None
    unfound: float = 0.0

    def times(self, factor: float) -> "Part":
        """Rescale the part."""
        return self._replace(scale=self.scale * factor, unfound=self.unfound * factor)


def sum_parts(parts: Iterable[Part], design: Array, cells: Array, memo: dict[Any, Array]) -> Array:
    """Add up some parts at a block of rows, each row in its own cell."""
    total = np.zeros(len(design))
    for stage, scale, cell, _ in parts:
        if scale:
            total += stage.predict(design, memo) * (scale * (cell is None or cells == cell))
    return total


@dataclass(eq=False)
class Ensemble:
    """Each cell's intercept, the parts added to it, and how far log odds may go from it."""

    binary: bool
    intercepts: Array
    parts: list[Part]
    reach: float = np.inf

    def predict(self, features: Features, rows: Array) -> Array:
        design = features.compact
        blocks = row_blocks(len(rows), design.shape[1], BLOCK)
        parts = [self.evaluate(design[rows[block]])[0] for block in blocks]
        return np.concatenate([np.empty((0, len(self.intercepts))), *parts])

    def evaluate(self, design: Array) -> tuple[Array, Array]:
        """Return the mean and its likely shortfall at a block of rows, with a column a cell."""
        eta, shortfall = np.zeros((2, len(self.intercepts), len(design)))
        memo: dict[Any, Array] = {}
        for stage, scale, cell, unfound in self.parts:
            cells, values = slice(None) if cell is None else cell, stage.predict(design, memo)
            eta[cells] += scale * values
            shortfall[cells] += unfound * values
        if not self.binary:
            return eta.T + self.intercepts, shortfall.T
        chance = expit(tempered(eta.T, self.reach) + self.intercepts)
        return chance, shortfall.T * chance * (1 - chance)


def tempered(departure: Array, reach: Array | float) -> Array:
    """Bend a departure in log odds to stay within ``reach``, leaving the middle alone."""
    return departure / np.sqrt(np.sqrt(1 + np.square(np.square(departure / reach))))
