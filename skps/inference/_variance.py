"""The one variance routine for influence functions."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array

from skps.inputs import Array, Sums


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
    return covariance_from_sums(variance_sums(influence, weights / weights.sum(), cluster))


def grouped_covariance(
    influence: Array, groups: Array, weights: Array, cluster: Array | None = None
) -> tuple[Array, Array]:
    """Do as :func:`influence_covariance`, for k estimates in each of several groups of rows.

    ``influence`` is each row's on the estimates of its own group; it has none on the others.
    """
    unit_share = cluster_sums(share := weights / weights.sum(), cluster)
    kept = _kept_by_centring(unit_share)
    scale, k = share / (kept if cluster is None else kept[cluster]), influence.shape[1]
    values, columns = influence * scale[:, None], groups[:, None] * k + np.arange(k)
    by_row = csr_array((values.ravel(), columns.ravel(), np.arange(0, values.size + 1, k)))
    totals: Any = cluster_sums(by_row, cluster)
    outer, totals = (totals.T @ totals).toarray(), totals.tocsr()
    fourth = np.bincount(totals.indices, (totals.data**2) ** 2, len(outer))
    return outer, satterthwaite_df(np.diag(outer), fourth, int(np.count_nonzero(unit_share)))


def _kept_by_centring(unit_share: Array) -> Array:
    return np.sqrt(np.maximum(1 - unit_share, 1e-12))


def variance_sums(influence: Array, share: Array, cluster: Array | None) -> Sums:
    """Reduce rows of whole clusters, given their shares of all the weight, to sums that add up."""
    unit_share = cluster_sums(share, cluster)
    totals = cluster_sums(influence * share[:, None], cluster)
    totals /= _kept_by_centring(unit_share)[:, None]
    outer = totals.T @ totals
    totals *= totals
    fourth = np.einsum("ij,ij->j", totals, totals)
    return {"outer": outer, "fourth": fourth, "units": int(np.count_nonzero(unit_share))}


def covariance_from_sums(sums: Sums) -> tuple[Array, Array]:
    """Return the covariance and the degrees of freedom that :func:`variance_sums` imply."""
    return sums["outer"], satterthwaite_df(np.diag(sums["outer"]), sums["fourth"], sums["units"])


def satterthwaite_df(squares: Any, fourth: Any, n_units: int) -> Array:
    """Return the degrees of freedom of Σu² over independent units, given it and Σu⁴."""
    excess = fourth / np.where(squares > 0, squares, 1) ** 2 - 1 / n_units
    return np.clip(2 / np.maximum(excess, 1e-300), 1, max(n_units - 1, 1))
