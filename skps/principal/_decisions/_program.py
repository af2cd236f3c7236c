"""The populations that could have produced the observed cells, as a cone of latent types.

A type is a decision in each arm and a stratum of risk. It shows in one cell (decision, event) of
each arm, and any nonnegative mixture of types is a population.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from skps.inference import binding_p_value, nonnegative_fit
from skps.inputs import Array

from ._risk import is_harsh


@dataclass(frozen=True, eq=False)
class Types:
    """For each type, its cells, whether it is in one stratum, and its effect if so."""

    cells: Array
    member: Array
    change: Array

    @classmethod
    def enumerate(cls, n_decisions: int, stratum: int) -> "Types":
        """List the types, merging those that the cells and this stratum cannot tell apart."""
        k, harsh = n_decisions, is_harsh(n_decisions)[:, stratum]
        control, treated, risk = np.indices((k, k, k + 1)).reshape(3, -1)
        shape = (2 * k, 2 * k, 2)
        keys = (2 * control + (control < risk), 2 * treated + (treated < risk), risk == stratum)
        first, second, member = np.unravel_index(
            np.unique(np.ravel_multi_index(keys, shape)), shape
        )
        cells = np.vstack([np.eye(2 * k)[:, first], np.eye(2 * k)[:, second]])
        return cls(cells, 1.0 * member, member * (harsh[second // 2] - harsh[first // 2]))


def share_bounds(chances: Array) -> Array:
    """Bound each stratum's share, from P(S = s, Y = y | Z = z) with axes (z, s, y)."""
    # P(R ≤ s) is at least P(Y = 0, S ≤ s) and at most 1 − P(Y = 1, S ≥ s), in both arms.
    least = np.r_[0, chances[..., 0].cumsum(axis=1).max(axis=0), 1]
    most = np.r_[0, 1 - chances[:, ::-1, 1].cumsum(axis=1).max(axis=0)[::-1], 1]
    return np.column_stack([least[1:] - most[:-1], most[1:] - least[:-1]]).clip(0, 1)


def effect_bounds(strata: list[Types], chances: Array) -> tuple[Array, Array]:
    """Return each stratum's two bounds, and their slopes in the cells' chances.

    An effect is a ratio of linear functions of the mixture. Scaling the mixture to give the
    stratum a mass of one makes it linear (Charnes and Cooper 1962). The programs share no
    variable, so they are solved as one.
    """
    blocks, costs = [], []
    for types in strata:
        block = np.block([[types.cells, -chances[:, None]], [types.member, 0]])
        blocks += [sparse.coo_array(block)] * 2
        costs += [sign * np.r_[types.change, 0] for sign in (1, -1)]
    target = np.tile(np.r_[np.zeros(len(chances)), 1], len(blocks))
    solution = linprog(np.concatenate(costs), A_eq=sparse.block_diag(blocks), b_eq=target)
    if not solution.success:
        raise RuntimeError(f"The linear program for the bounds failed: {solution.message}")
    mixtures = np.split(solution.x, np.cumsum([len(cost) for cost in costs])[:-1])
    values = np.array([cost @ x for cost, x in zip(costs, mixtures, strict=True)]).reshape(-1, 2)
    prices = solution.eqlin.marginals.reshape(len(blocks), -1)[:, :-1]
    slopes = (prices * np.array([x[-1] for x in mixtures])[:, None]).reshape(len(strata), 2, -1)
    signs = np.array([1, -1])
    return np.sort(values * signs).round(12).clip(-1, 1) + 0.0, slopes * signs[:, None]


@dataclass(frozen=True, eq=False)
class ConeTest:
    """Tests values of one stratum's effect, by the distance from the data to their cone.

    ``cells`` and ``observed`` are whitened. ``misfit`` is the distance to the cone of all
    populations; taking it off keeps the interval from shrinking when the model fits badly.
    """

    types: Types
    cells: Array
    observed: Array
    df: float
    misfit: float = 0.0

    def _p_value(self, distance: float, dimension: int) -> float:
        # Both arms' cells add up to the same total, which takes one dimension from the residual.
        return binding_p_value(distance, len(self.observed) - 1 - dimension, self.df)

    def project(self) -> tuple[Array, float, float]:
        """Return the nearest population's cells, its distance, and the model's p-value."""
        mixture, distance = nonnegative_fit(self.cells, self.observed)
        p_value = self._p_value(distance, int(np.count_nonzero(mixture)))
        return self.types.cells @ mixture / mixture.sum(), distance, p_value

    def __call__(self, value: float) -> float:
        """Return the p-value of one value of the effect."""
        excess = self.types.change - value * self.types.member
        matrix = np.vstack([self.cells, 100 * np.abs(self.cells).max() * excess])
        mixture, distance = nonnegative_fit(matrix, np.append(self.observed, 0))
        used = mixture > 0
        return self._p_value(distance - self.misfit, used.sum() - excess[used].any())
