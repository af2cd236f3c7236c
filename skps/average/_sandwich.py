"""The error that fitting a linear model or a logit passes on to a mean."""

from dataclasses import dataclass

import numpy as np

from skps.inference import Linearized, cluster_sums
from skps.inputs import Array, Study
from skps.nuisance import LogitError

from ._estimand import Cell
from ._propensity import Weighting

# The bound of Fay and Graubard (2001): no residual is more than doubled.
MAX_LEVERAGE = 0.75


def inverse_root(gram: Array) -> Array:
    """Return R such that R Rᵀ is the pseudo-inverse of a positive semi-definite matrix."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-10 * values.max(initial=0)
    return vectors[:, kept] / np.sqrt(values[kept])


def undo_leverage(study: Study, rows: Array, basis: Array, residual: Array) -> Array:
    """Multiply the residuals of a fit by (I − H)^(−1/2), a cluster at a time: HC2 or CR2.

    H is ``basis @ basis.T``, on the positions ``rows``. This replaces the correction for centring
    that the variance routine makes, which is therefore cancelled.
    """
    share = cluster_sums(study.weights, study.cluster) / len(study)
    if study.cluster is None:
        leverage = np.minimum(np.einsum("ij,ij->i", basis, basis), MAX_LEVERAGE)
        return residual * np.sqrt((1 - share[rows]) / (1 - leverage))
    cluster = study.cluster[rows]
    sizes = np.bincount(cluster)[cluster]
    order = np.lexsort([cluster, sizes])
    adjusted = residual.copy()
    for size in np.unique(sizes):
        members = order[sizes[order] == size].reshape(-1, size)
        directions, lengths, _ = np.linalg.svd(basis[members], full_matrices=False)
        gain = 1 / np.sqrt(1 - np.minimum(lengths**2, MAX_LEVERAGE)) - 1
        along = np.einsum("gik,gi->gk", directions, residual[members])
        adjusted[members] += np.einsum("gik,gk->gi", directions, gain * along)
    return adjusted * np.sqrt(1 - share[cluster])


@dataclass(frozen=True, eq=False)
class FittedLogit:
    """Propensities from a multinomial logit, and the error of its fit."""

    weighting: Weighting
    error: LogitError

    @classmethod
    def around(cls, study: Study, weighting: Weighting) -> "FittedLogit":
        """Find the information at the fitted propensities."""
        return cls(weighting, LogitError.around(study, weighting.propensity))

    def mean(self, study: Study, values: Array, elasticity: Array) -> Linearized:
        """Average values that depend on the propensities, given ∂ log value / ∂ log π."""
        mean = Linearized.mean(values, study.weights)
        if study.propensity is not None or not elasticity.any():
            return mean
        chance = self.weighting.propensity
        slope = (elasticity - chance * elasticity.sum(axis=1, keepdims=True))[:, 1:]
        passed_on = self.error.influence(slope * values[:, None])
        return Linearized(mean.value, mean.influence + passed_on[:, None])

    def target_mean(self, study: Study, cell: Cell, values: Array) -> Linearized:
        """Average the values times each row's weight in the target population."""
        weighting = self.weighting
        elasticity = weighting.estimand.tilt(cell, weighting.propensity)[1] * (cell.focal is None)
        return self.mean(study, weighting.target(study, cell) * values, elasticity)
