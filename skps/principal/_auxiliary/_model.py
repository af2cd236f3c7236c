"""The cells' moments as a bilinear function of the strata's shares and means.

The parameters are the shares (level, stratum) and then the means (arm, stratum), flattened. The
moments have axes (level, kind, cell): a cell's chance, and its total of the outcome.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skps.inputs import Array


@dataclass(frozen=True, eq=False)
class MomentModel:
    """Strata (S(0), S(1)), the occupied cells (z, s), and the number of auxiliary levels."""

    strata: Array
    cells: Array
    n_levels: int

    @cached_property
    def incidence(self) -> Array:
        """Whether each cell (row) holds each stratum (column)."""
        return 1.0 * (self.cells[:, 1:] == self.strata[:, self.cells[:, 0]].T)

    @cached_property
    def _arms(self) -> Array:
        """The incidence, with axes (cell, arm, stratum)."""
        return np.eye(2)[self.cells[:, 0], :, None] * self.incidence[:, None]

    @property
    def n_shares(self) -> int:
        """How many of the parameters are shares."""
        return self.n_levels * len(self.strata)

    @property
    def n_spare(self) -> int:
        """The moments less the parameters. Both arms' chances add up to one total."""
        per_level = 2 * len(self.cells) - 1 - len(self.strata)
        return per_level * self.n_levels - 2 * len(self.strata)

    @property
    def shares_observed(self) -> bool:
        """Whether the law of the intermediate in each arm fixes the shares."""
        return bool(np.linalg.matrix_rank(self.incidence) == len(self.strata))

    def split(self, x: Array) -> tuple[Array, Array]:
        """Return the shares and the means."""
        return x[: self.n_shares].reshape(self.n_levels, -1), x[self.n_shares :].reshape(2, -1)

    def _loadings(self, means: Array) -> Array:
        return np.concatenate([self.incidence, self.incidence * means[self.cells[:, 0]]])

    def moments(self, x: Array) -> Array:
        """Return the moments that the parameters imply."""
        shares, means = self.split(x)
        return (shares @ self._loadings(means).T).ravel()

    def jacobian(self, x: Array) -> Array:
        """Return the derivatives of the moments (rows) in the parameters."""
        shares, means = self.split(x)
        n_cells, levels = len(self.cells), np.arange(self.n_levels)
        slopes = np.zeros((self.n_levels, 2 * n_cells, self.n_levels + 2, len(self.strata)))
        slopes[levels, :, levels] = self._loadings(means)
        slopes[:, n_cells:, -2:] = self._arms * shares[:, None, None]
        return slopes.reshape(-1, len(x))

    def is_identified(self) -> bool:
        """Whether the Jacobian has full rank at a population in general position."""
        x = np.random.default_rng(0).uniform(0.1, 1, self.n_shares + 2 * len(self.strata))
        return bool(np.linalg.matrix_rank(self.jacobian(x)) == len(x))

    def start(self, observed: Array) -> Array:
        """Rake equal shares to each level's margins, then regress for the means."""
        chances, totals = observed.reshape(self.n_levels, 2, -1).swapaxes(0, 1)
        shares = np.ones((self.n_levels, len(self.strata)))
        for arm in (0, 1) * 5:
            own = self.cells[:, 0] == arm
            ratio = chances[:, own].clip(1e-3) / (shares @ self.incidence[own].T)
            shares *= ratio @ self.incidence[own]
        design = (self._arms * shares[:, None, None]).reshape(totals.size, -1)
        return np.r_[shares.ravel(), np.linalg.lstsq(design, totals.ravel(), rcond=None)[0]]
