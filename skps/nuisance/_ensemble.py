"""One fold's model: a sum of stages on the link scale."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from skps.inputs import Array, row_blocks

from ._problem import Features

# The numbers in a block of rows: few enough to stay in the cache while every stage reads them.
BLOCK = 300_000


class Stage(Protocol):
    """A function of the design. Stages at the same rows share their work through ``memo``."""

    kind: ClassVar[str]

    def predict(self, design: Array, memo: dict[Any, Array]) -> Array: ...


class Part(NamedTuple):
    """A multiple of a stage, for one cell or (None) for all."""

    stage: Stage
    scale: float = 1.0
    cell: int | None = None


def sum_parts(parts: Iterable[Part], design: Array, cells: Array, memo: dict[Any, Array]) -> Array:
    """Add up some parts at a block of rows, each row in its own cell."""
    total = np.zeros(len(design))
    for stage, scale, cell in parts:
        total += stage.predict(design, memo) * (scale * (cell is None or cells == cell))
    return total


@dataclass(eq=False)
class Ensemble:
    """Each cell's intercept, and the parts that are added to it.

    Attributes
    ----------
    reach
        How far the log odds may go from the intercept.
    unfound
        For each kind of stage, how much more of its like is thought to be left, as a share of it.
    """

    binary: bool
    intercepts: Array
    parts: list[Part]
    reach: float = np.inf
    unfound: Mapping[str, float] = field(default_factory=dict)

    def predict(self, features: Features, rows: Array) -> Array:
        design = features.compact
        blocks = row_blocks(len(rows), design.shape[1], BLOCK)
        parts = [self.evaluate(design[rows[block]])[0] for block in blocks]
        return np.concatenate([np.empty((0, len(self.intercepts))), *parts])

    def evaluate(self, design: Array) -> tuple[Array, Array]:
        """Return the mean and its likely shortfall at a block of rows, with a column a cell."""
        eta, shortfall = np.zeros((2, len(self.intercepts), len(design)))
        memo: dict[Any, Array] = {}
        for stage, scale, cell in self.parts:
            cells, values = slice(None) if cell is None else cell, stage.predict(design, memo)
            eta[cells] += scale * values
            shortfall[cells] += scale * self.unfound.get(stage.kind, 0) * values
        if not self.binary:
            return eta.T + self.intercepts, shortfall.T
        chance = expit(tempered(eta.T, self.reach) + self.intercepts)
        return chance, shortfall.T * chance * (1 - chance)


def tempered(departure: Array, reach: Array | float) -> Array:
    """Bend a departure in log odds to stay within ``reach``, leaving the middle alone."""
    return departure / np.sqrt(np.sqrt(1 + np.square(np.square(departure / reach))))
