"""Effects as functions of the outcome model's coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np

from skps.inputs import Array

from ._selection import cached_blocks, chain_hessian, softmax
from ._table import Table


def _logits(table: Table, theta: Array, arm: int, rows: slice = slice(None)) -> Array:
    """The outcome's logits, (b, levels − 1, n), had every entry been in one arm."""
    width = table.design.shape[1]
    coef = theta[:, : (len(table.groups) - 1) * width].reshape(len(theta), -1, width)
    return coef[..., arm, None] + coef[..., table.n_arms :] @ table.design[rows, table.n_arms :].T


def level_probabilities(table: Table, theta: Array) -> Array:
    """Return the distribution of each arm's potential outcome, for one parameter vector."""
    arms = range(table.n_arms)
    return np.array([softmax(_logits(table, theta[None], j))[0] @ table.shares for j in arms])


@dataclass(frozen=True, eq=False)
class Contrast:
    """The mean of ``values[level]`` in one arm less that in the control, over all the rows."""

    table: Table
    arm: int
    values: Array

    def by_entry(self, theta: Array) -> Array:
        """Return the conditional contrasts, of shape (b, n)."""
        table, contrasts = self.table, np.empty((len(theta), len(self.table.arm)))
        for rows in cached_blocks(table.design, len(theta)):
            treated, control = (softmax(_logits(table, theta, j, rows)) for j in (self.arm, 0))
            contrasts[:, rows] = self.values @ (treated - control)
        return contrasts

    def __call__(self, theta: Array) -> Array:
        return self.by_entry(theta) @ self.table.shares

    def _stack(self, rows: slice) -> tuple[Array, Array]:
        """Some entries as treated and then as controls: the design, and signed weights."""
        table, shares = self.table, self.table.shares[rows]
        design = np.concatenate([table.design[rows].T] * 2, axis=1).T
        design[:, : table.n_arms] = 0
        design[: len(shares), self.arm] = design[len(shares) :, 0] = 1
        return design, np.concatenate([shares, -shares])

    @cached_property
    def tilt(self) -> Array:
        """A change of the two arms' intercepts along which the contrast can only rise."""
        direction = np.zeros((len(self.values) - 1, self.table.design.shape[1]))
        direction[:, self.arm] = (self.values[1:] - self.values[0]) / np.ptp(self.values)
        direction[:, 0] = -direction[:, self.arm]
        return direction.ravel()

    def expand(self, theta: Array) -> tuple[Array, Array, Callable[[], Array]]:
        """Return the contrast, its gradient in the outcome's coefficients and a Hessian maker."""
        batch, free = len(theta), len(self.values) - 1
        coef = theta[:, : len(self.tilt)].reshape(batch * free, -1)
        blocks = cached_blocks(self.table.design, 2 * batch * free)

        # All the blocks' terms would outweigh X, so only a small table's are kept for the Hessian.
        @lru_cache(maxsize=1)
        def terms(block: int) -> tuple[Array, Array, Array, Array]:
            design, weights = self._stack(blocks[block])
            chance = softmax((coef @ design.T).reshape(batch, free, -1))
            mean = self.values @ chance
            slope = weights * chance[:, 1:] * (self.values[1:, None] - mean[:, None])
            return design, chance, slope, mean @ weights

        def bend(block: int) -> Array:
            design, chance, slope, _ = terms(block)
            half = (np.eye(free)[..., None] / 2 - chance[:, None, 1:]) * slope[:, :, None]
            return chain_hessian(design, half + half.swapaxes(1, 2))

        value, gradient, places = np.zeros(batch), np.zeros(coef.shape), range(len(blocks))
        for design, _, slope, part in map(terms, places):
            value += part
            gradient += slope.reshape(len(coef), -1) @ design
        return value, gradient.reshape(batch, -1), lambda: reduce(np.add, map(bend, places))


@dataclass(frozen=True, eq=False)
class Estimand:
    """A contrast, or the ratio of two."""

    top: Contrast
    bottom: Contrast | None = None

    def __call__(self, theta: Array) -> Array:
        if self.bottom is None:
            return self.top(theta)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.top(theta) / self.bottom(theta)

    def null(self, value: float) -> tuple[Contrast, float]:
        """State the hypothesis that the estimand has a value, as a contrast and its target."""
        if self.bottom is None:
            return self.top, value
        values = self.top.values - value * self.bottom.values
        return Contrast(self.top.table, self.top.arm, values / np.ptp(values)), 0.0

    def linearize(self, theta: Array) -> tuple[Array, Array]:
        """Return the gradient at one parameter vector, and the influence of the covariates."""
        batch, gradient = theta[None], np.zeros_like(theta)
        value, slope, _ = self.top.expand(batch)
        spread = self.top.by_entry(batch) - value
        if self.bottom is not None:
            below, lower_slope, _ = self.bottom.expand(batch)
            below = np.copysign(np.maximum(np.abs(below), 1e-12), below)
            slope = (slope - value / below * lower_slope) / below
            spread = (spread - value / below * (self.bottom.by_entry(batch) - below)) / below
        gradient[: slope.shape[1]] = slope[0]
        return gradient, spread[0]
