"""The one variance routine for influence functions."""

import numpy as np
from scipy.sparse import csc_array

from skps.inputs import Array


def cluster_sums(values: Array, cluster: Array | None) -> Array:
    """Add up the rows of each cluster; without clusters each row is its own."""
    if cluster is None:
        return values
    if values.ndim == 1:
        return np.bincount(cluster, values)
    n_rows = len(cluster)
    return csc_array((np.ones(n_rows), cluster, np.arange(n_rows + 1))) @ values


def influence_covariance(
    influence: Array, weights: Array, cluster: Array | None = None
) -> tuple[Array, Array]:
    """Estimate the covariance of estimates whose error is the weighted mean of ``influence``.

    Each independent unit's total u is divided by √(1 − its share of the weight), which undoes the
    centring: with equal units that is the usual n/(n − 1). The degrees of freedom are
    Satterthwaite's, 2(Σu²)²/Var(Σu²), at most the number of units less one, so they are few when a
    handful of clusters, events or large weights carry the variance.

    Parameters
    ----------
    influence : ndarray of shape (n, k)
    weights : ndarray of shape (n,)
    cluster : ndarray of shape (n,), optional

    Returns
    -------
    covariance : ndarray of shape (k, k)
    df : ndarray of shape (k,)
    """
    share = weights / weights.sum()
    unit_share = cluster_sums(share, cluster)
    totals = cluster_sums(influence * share[:, None], cluster)
    totals /= np.sqrt(np.maximum(1 - unit_share, 1e-12))[:, None]
    covariance = totals.T @ totals
    n_units = int(np.count_nonzero(unit_share))
    variance = np.diag(covariance)
    fractions = totals**2 / np.where(variance > 0, variance, 1)
    excess = np.einsum("ij,ij->j", fractions, fractions) - 1 / n_units
    return covariance, np.clip(2 / np.maximum(excess, 1e-300), 1, max(n_units - 1, 1))
