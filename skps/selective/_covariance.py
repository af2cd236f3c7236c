"""The covariance of the lasso's score.

Selection favours the columns whose variance happens to be underestimated, so the usual sandwich
fails when a few rows or clusters carry a column. Ours uses the residuals of a pilot lasso, not of
least squares. That lasso leaves up to c standard deviations of each score unfitted, which raises
the variance of a column carried by ν units by up to about c²/ν: what turns Student's tail at the
threshold into a normal one. A column cannot reach the threshold on fewer than c² units, and the
pilot exists however many columns there are.

With a rare or long-tailed outcome it is a few events that carry a column, and a column that happens
to have none looks precise. Its variance is then raised toward the pooled one.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lstsq
from scipy.special import ndtri

from skps.inference import cluster_sums, satterthwaite_df
from skps.inputs import Array

from ._path import solve_lasso
from ._sums import Block, Regression, Sums, Total

_MAX_PASSES = 12
# The fewest residual degrees of freedom at which least squares gives σ.
_ENOUGH_DF = 50
# With this many expected events or fewer, a column's variance is at least the pooled one.
_FEW_EVENTS = 10


@dataclass(frozen=True, eq=False)
class ScoreCovariance:
    """The covariance of the standardized scores.

    The free column is reported whatever is selected, so it has an ordinary variance and degrees of
    freedom of its own.
    """

    matrix: Array
    free_variance: float
    free_df: float


def estimate_covariance(
    regression: Regression, total: Total, cov_type: str, sigma: float | None = None
) -> ScoreCovariance:
    """Estimate the covariance in one or two more passes; more only if units are few."""
    if cov_type == "robust" and sigma is None:
        return _robust(regression, total)
    variance, df = (sigma**2, np.inf) if sigma is not None else _residual_variance(regression)
    matrix = variance * total(partial(_constant_variance_sums, regression))["spread"]
    return ScoreCovariance(matrix, np.trace(matrix[:1, :1]), df)


def _constant_variance_sums(regression: Regression, block: Block) -> Sums:
    design = regression.standardize(block.design)
    design *= block.weights[:, None]
    return {"spread": design.T @ design}


def _threshold(regression: Regression) -> float:
    """The pilot's penalty in standard deviations, about the largest of that many null scores."""
    return float(max(2.5, -ndtri(0.15 / max(len(regression.score), 1))))


def _pilot(regression: Regression, variance: Array) -> Array:
    free = regression.n_free
    penalty = _threshold(regression) * np.sqrt(variance[free:])
    coef = solve_lasso(regression.gram[free:, free:], regression.score[free:], penalty)
    return np.r_[regression.score[:free], coef]


def _null_fit(regression: Regression) -> Array:
    return np.where(np.arange(len(regression.score)) < regression.n_free, regression.score, 0)


def _residual_variance(regression: Regression) -> tuple[float, float]:
    """Return σ² and its degrees of freedom: from least squares, or else from the scaled lasso."""
    n_rows, width = regression.n_rows, len(regression.score)
    if n_rows - width >= _ENOUGH_DF and width:
        coef, _, rank, _ = lstsq(regression.gram, regression.score, 1e-11, lapack_driver="gelsy")
        return regression.mean_square(coef) * n_rows / (n_rows - rank), n_rows - rank
    coef, df = _null_fit(regression), n_rows - regression.n_free
    for _ in range(_MAX_PASSES):
        variance = regression.mean_square(coef) * n_rows / df
        coef = _pilot(regression, np.full(width, variance * regression.weight / n_rows))
    return variance, max(n_rows - int(np.count_nonzero(coef)), 1)


def _cushioned(shares: Array, block: Block) -> Array:
    """Return the weights with which each row is given the pooled variance.

    A unit that carries much of a column may have a small residual by luck, so it is also given
    some of the pooled variance: all of it from a quarter of the column up.
    """
    pooled = np.minimum(4 * shares.max(axis=1, initial=0), 1)
    return block.weights * (pooled if block.cluster is None else pooled[block.cluster])


def _sandwich_sums(regression: Regression, coef: Array, block: Block) -> Sums:
    design = regression.standardize(block.design)
    score = block.weights * (block.y - design @ coef)
    shares = np.square(design)
    shares *= block.weights[:, None]
    cushion = _cushioned(cluster_sums(shares, block.cluster), block)
    cushion *= np.sqrt(regression.mean_square(coef))
    if block.cluster is None:
        design *= np.hypot(score, cushion)[:, None]
    else:
        totals = cluster_sums(design * score[:, None], block.cluster)
        design = np.vstack([totals, design * cushion[:, None]])
    return {"sandwich": design.T @ design}


def _null_sums(regression: Regression, block: Block) -> Sums:
    """Sum what is needed of the null fit, which is no more than a number for each column."""
    design, coef = regression.standardize(block.design), _null_fit(regression)
    residual = block.y - design @ coef
    totals = cluster_sums(design * (block.weights * residual)[:, None], block.cluster)
    squares = np.square(design, out=design)
    row_shares = squares * block.weights[:, None]
    shares = cluster_sums(row_shares, block.cluster)
    free = totals[:, : regression.n_free] ** 2 / (1 - shares[:, : regression.n_free]).clip(1e-12)
    cushion = regression.mean_square(coef) * _cushioned(shares, block) ** 2
    return {
        "variance": np.einsum("ij,ij->j", totals, totals) + cushion @ squares,
        "concentration": np.einsum("ij,ij->j", shares, shares),
        "row_concentration": np.einsum("ij,ij->j", row_shares, row_shares),
        "spread": block.weights @ row_shares,
        "fourth": block.weights @ (residual**2) ** 2,
        "free_variance": free.sum(),
        "free_squares": (free**2).sum(),
        "units": len(totals),
    }


def _pooled_share(regression: Regression, null: Sums) -> Array:
    """Return how far each variance is raised toward the pooled one: not at all for normal errors.

    The excess kurtosis of a rare event is about the number of rows for each event, and the
    concentration is one over the number of rows that carry the column.
    """
    square = regression.mean_square(_null_fit(regression))
    excess = null["fourth"] / regression.weight / max(square**2, 1e-300) - 3
    return np.clip(_FEW_EVENTS * excess * null["row_concentration"], 0, 1)


def _robust(regression: Regression, total: Total) -> ScoreCovariance:
    """Lower the variances from those of the null fit until the pilot lasso agrees with them."""
    free, null = regression.n_free, total(partial(_null_sums, regression))
    before = null["variance"]
    for turn in range(_MAX_PASSES):
        coef = _pilot(regression, before)
        fitted = free + np.flatnonzero(coef[free:])
        if turn and not fitted.size:
            break
        matrix = total(partial(_sandwich_sums, regression, coef))["sandwich"]
        # About the share by which one more pass would lower the variances.
        surplus = (before[fitted] / np.diag(matrix)[fitted] - 1) @ null["concentration"][fitted]
        if _threshold(regression) ** 2 * surplus < 0.05:
            break
        before = np.diag(matrix)
    pooled, share = regression.mean_square(coef) * null["spread"], _pooled_share(regression, null)
    matrix += np.diag(share * np.maximum(pooled - np.diag(matrix), 0))
    if not free:
        return ScoreCovariance(matrix, np.nan, np.nan)
    variance = null["free_variance"]
    df = float(satterthwaite_df(variance, null["free_squares"], null["units"]))
    # The pivot has no degrees of freedom, so the free column's are paid for in variance.
    matrix[0, 0] *= 1 + 4 / df
    return ScoreCovariance(matrix, variance + share[0] * max(pooled[0] - variance, 0), df)
