"""Sharp bounds on a stratum's share or effect, as linear programs."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import OptimizeResult, linprog

from skps.inputs import Array

from ._declaration import DeclaredStrata

_BINS = 60


def _bins(y: Array, mass: Array) -> tuple[Array, Array]:
    """Summarise a distribution by its values, or by the means of bins that narrow in the tails."""
    values, codes = np.unique(y, return_inverse=True)
    masses = np.bincount(codes, mass) / mass.sum()
    if len(values) <= _BINS:
        return values, masses
    position = np.arccos(1 - 2 * np.minimum(np.cumsum(masses) - masses / 2, 1)) / np.pi
    groups = np.unique((position * _BINS).astype(int), return_inverse=True)[1]
    totals = np.bincount(groups, masses)
    return np.bincount(groups, masses * values) / totals, totals


@dataclass(frozen=True, eq=False)
class Program:
    """All the ways to deal each cell's outcomes to its strata.

    The unknowns are the mass that each stratum takes, in each arm, at each outcome of its cell; the
    strata's shares; and a factor t on the cells' masses. Fixing one share at 1 and freeing t makes
    that stratum's effect, a ratio, linear (Charnes and Cooper, 1962). The equations say that the
    masses add up to the cell's and to the stratum's share, and that the mean outcome of an excluded
    stratum is the same in both arms.
    """

    strata: DeclaredStrata
    cells: Array
    y: Array
    sizes: Array
    mass: Array
    equations: sparse.csr_array
    contrasts: Array

    @classmethod
    def of(
        cls, strata: DeclaredStrata, cells: Array, y: Array, mass: Array, sizes: Array
    ) -> "Program":
        """Set up from each row's cell, outcome (0 if undefined) and mass, and the cells' sizes."""
        k, used = len(strata), np.unique(cells)
        bins = [_bins(y[cells == cell], mass[cells == cell]) for cell in used]
        bin_cell = np.repeat(used, [len(values) for values, _ in bins])
        values, masses = (np.concatenate(part) for part in zip(*bins, strict=True))
        stratum, arm, place = np.nonzero(strata.cells[..., None] == bin_cell)
        contrasts = (stratum == np.arange(k)[:, None]) * (2 * arm - 1) * values[place]
        contrasts = np.c_[contrasts, np.zeros((k, k + 1))]
        to_share = np.c_[
            2 * stratum + arm == np.arange(2 * k)[:, None],
            -np.eye(k).repeat(2, axis=0),
            np.zeros(2 * k),
        ]
        to_cell = np.c_[
            place == np.arange(len(values))[:, None],
            np.zeros((len(values), k)),
            -masses * sizes[bin_cell],
        ]
        equations = np.vstack([to_share, contrasts * strata.excluded[:, None], to_cell])
        return cls(strata, cells, y, sizes, mass, sparse.csr_array(equations), contrasts)

    def _minimise(self, cost: Array, fixed: int) -> OptimizeResult:
        limits = np.tile([0, np.inf], (len(cost), 1))
        limits[fixed] = 1
        zeros = np.zeros(self.equations.shape[0])
        return linprog(cost, A_eq=self.equations, b_eq=zeros, bounds=limits)

    @property
    def feasible(self) -> bool:
        """Whether some way of dealing, with someone in every stratum, fits the rows."""
        k, cost = len(self.strata), np.zeros(self.equations.shape[1])
        return all(self._minimise(cost, share).success for share in range(-k - 1, -1))

    def solve(self, stratum: int, effect: bool, sign: int) -> tuple[float, Array]:
        """Return a lower (``sign`` 1) or upper (−1) bound and its derivative in each row's mass.

        By the envelope theorem the derivative is the price of the row's outcome in the dual
        program.
        """
        strata, k, n_unknowns = self.strata, len(self.strata), self.equations.shape[1]
        share = n_unknowns - k - 1 + stratum
        cost = self.contrasts[stratum] if effect else 1.0 * (np.arange(n_unknowns) == share)
        result = self._minimise(sign * cost, share if effect else -1)
        duals = result.eqlin.marginals
        slopes = sign * effect * (np.arange(k) == stratum) - duals[2 * k : 3 * k] * strata.excluded
        price = np.full(len(self.y), np.inf)
        for (j, arm), cell in np.ndenumerate(strata.cells):
            rows = self.cells == cell
            offer = (2 * arm - 1) * slopes[j] * self.y[rows] - duals[2 * j + arm]
            price[rows] = np.minimum(price[rows], offer)
        return sign * result.fun, sign * result.x[-1] * self._through_sizes(price).round(12)

    def _through_sizes(self, price: Array) -> Array:
        """Allow for the cells' sizes having been projected onto those the strata can produce."""
        n_cells, incidence = len(self.sizes), self.strata.incidence
        seen = np.maximum(np.bincount(self.cells, self.mass, n_cells), 1e-300)
        average = np.bincount(self.cells, self.mass * price, n_cells) / seen
        within = (price - average[self.cells]) * (self.sizes / seen)[self.cells]
        return within + (incidence @ np.linalg.pinv(incidence) @ average)[self.cells]
