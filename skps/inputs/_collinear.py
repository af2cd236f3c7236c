"""Finding the columns that add nothing to those before them."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from ._types import Array

_TOLERANCE = 1e-10


def row_blocks(n_rows: int, n_columns: int, cells: int = 1_000_000) -> Iterator[slice]:
    """Cut the rows into blocks, so that temporaries stay small beside the data."""
    step = max(cells // max(n_columns, 1), 256)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def independent_columns(gram: Array, n_rows: int) -> Array:
    """Mark the columns to keep, given their centred cross-products. Earlier columns win.

    With about as many columns as rows, dependence is a fact of the sample and not of the
    variables, so only constants and copies go.
    """
    scale = np.sqrt(np.maximum(np.diag(gram), 0))
    keep = scale > 0
    scale = np.where(keep, scale, 1)
    corr = gram / np.outer(scale, scale)
    keep &= ~np.triu(np.abs(corr) > 1 - _TOLERANCE, 1).any(axis=0)
    if not keep.any() or keep.sum() >= n_rows - 1:
        return keep
    factor, failed = lapack.dpotrf(corr[np.ix_(keep, keep)], lower=True)
    if not failed and np.diag(factor).min() ** 2 > _TOLERANCE:
        return keep
    factor = np.zeros_like(corr)
    for j in np.flatnonzero(keep):
        rest = corr[j:, j] - factor[j:, :j] @ factor[j, :j]
        keep[j] = rest[0] > _TOLERANCE
        if keep[j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
    return keep


def _centred_gram(matrix: Array) -> Array:
    mean, high, low = matrix.mean(axis=0), matrix.max(axis=0), matrix.min(axis=0)
    varies = high - low > 1e-14 * np.abs(mean)
    gram = np.zeros((matrix.shape[1],) * 2)
    for rows in row_blocks(*matrix.shape):
        block = matrix[rows] - mean
        gram += block.T @ block
    return gram * np.outer(varies, varies)


def informative_columns(matrix: Array) -> Array:
    """Mark the columns that are not constant, copies or combinations of earlier ones.

    Of a full set of dummies the first goes, as it does when we encode the category ourselves.
    """
    n_rows, n_columns = matrix.shape
    sample = matrix[:: max(n_rows // (20 * n_columns + 2_000), 1)]
    keep = independent_columns(_centred_gram(sample), len(sample))
    if not keep.all() and len(sample) < n_rows:
        keep = independent_columns(_centred_gram(matrix), n_rows)
    for last in np.flatnonzero(~keep):
        total = np.zeros(n_rows)
        for first in range(last, -1, -1):
            column = matrix[:, first]
            total += column
            if total.max() > 1 or not ((column == 0) | (column == 1)).all():
                break
            if total.min() == 1:
                if keep[first] and matrix[:, last].any():
                    keep[first], keep[last] = False, True
                break
    return keep
