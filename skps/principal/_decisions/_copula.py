"""Efficient scores for the joint law of decision and risk, tied by a Gaussian copula."""

import numpy as np
from scipy.special import ndtr, ndtri, owens_t

from skps.inputs import Array


def gaussian_copula(a: Array, b: Array, rho: float) -> tuple[Array, Array, Array]:
    """Return P(U ≤ a, V ≤ b) and its derivatives in a and in b."""
    if rho == 0:
        return a * b, b, a
    # Owen's formula divides by each quantile, so the median is nudged off zero.
    h, k = (np.where(p == 0.5, 1e-12, ndtri(p.clip(1e-14, 1 - 1e-14))) for p in (a, b))
    spread = np.sqrt(1 - rho**2)
    given_h, given_k = (k - rho * h) / spread, (h - rho * k) / spread
    value = (a + b - (h * k < 0)) / 2 - owens_t(h, given_h / h) - owens_t(k, given_k / k)
    return value, ndtr(given_h), ndtr(given_k)


def _bands(cdf: Array, safe: Array, rho: float) -> list[Array]:
    """Evaluate the copula at the lower and upper edge (first axis) of each decision's band."""
    edges = np.stack([cdf[..., :-1], cdf[..., 1:]])
    return list(np.broadcast_arrays(*gaussian_copula(edges, safe[:, None], rho)))


def _pooled(arm: Array, edges: Array) -> Array:
    return np.einsum("nz,nzs->ns", arm, edges[1] - edges[0])


def risk_distribution(arm: Array, cdf: Array, event: Array, rho: float) -> Array:
    """Solve for P(R ≤ s | X), given ``event`` = P(R > s | S = s, X), by bracketed Newton steps."""
    if rho == 0:
        return 1 - event
    chance = np.einsum("nz,nzs->ns", arm, np.diff(cdf))
    target = (1 - event).clip(1e-6, 1 - 1e-6)
    quantile = ndtri(target)
    low, high = np.full((2, *quantile.shape), [[[-7.0]], [[7.0]]])
    rows = np.arange(len(arm))
    for _ in range(60):
        now = quantile[rows]
        value, _, slope = _bands(cdf[rows], ndtr(now), rho)
        gap = _pooled(arm[rows], value) - (target * chance)[rows]
        low[rows] = np.where(gap < 0, now, low[rows])
        high[rows] = np.where(gap > 0, now, high[rows])
        density = _pooled(arm[rows], slope) * np.exp(-(now**2) / 2) / np.sqrt(2 * np.pi)
        step = now - gap / np.maximum(density, 1e-100)
        inside = (low[rows] <= step) & (step <= high[rows])
        quantile[rows] = np.where(inside, step, (low[rows] + high[rows]) / 2)
        rows = rows[np.abs(quantile[rows] - now).max(axis=1) > 1e-5]
        if not len(rows):
            break
    return ndtr(quantile)


def joint_scores(
    arm: Array, level: Array, event: Array, data: tuple[Array, ...], rho: float, floor: Array
) -> Array:
    """Score P{S(z) = s, R = r}, with axes (row, z, s, r).

    The score is the model's value plus its derivative in the direction of the row's residuals,
    so that first-order errors in the three models cancel.

    Parameters
    ----------
    arm, level, event
        P(Z = z | X), P(S = s | Z = z, X) and P(Y = 1 | S = s, X).
    data
        The rows' Z, S and Y.
    rho
        The correlation of the normal variables behind the decision and the risk, given X.
    floor
        The least chance of each decision that is divided by.
    """
    z, s, y = data
    n_decisions = level.shape[2]
    level = level.clip(1e-7)
    cdf = np.pad(level.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
    cdf /= cdf[..., -1:]
    in_arm = np.eye(2)[z]
    cdf_shift = (in_arm / arm)[..., None] * (
        (s[:, None] < np.arange(n_decisions + 1))[:, None] - cdf
    )

    safe = risk_distribution(arm, cdf, event, rho)
    value, by_cdf, by_safe = _bands(cdf, safe, rho)
    moved = by_cdf * np.stack([cdf_shift[..., :-1], cdf_shift[..., 1:]])
    residual = np.eye(n_decisions)[s] * (1 - y)[:, None] - _pooled(in_arm, value)
    safe_shift = (residual - _pooled(arm, moved)) / np.maximum(_pooled(arm, by_safe), floor)

    inner, inner_shift = cdf[..., 1:-1, None], cdf_shift[..., 1:-1, None]
    value, by_cdf, by_safe = gaussian_copula(inner, safe[:, None, None], rho)
    joint = np.zeros((len(z), 2, n_decisions + 1, n_decisions + 2))
    joint[:, :, 1:-1, 1:-1] = value + by_cdf * inner_shift + by_safe * safe_shift[:, None, None]
    joint[:, :, -1, 1:-1] = (safe + safe_shift)[:, None]
    joint[..., -1] = cdf + cdf_shift
    return np.diff(np.diff(joint, axis=2), axis=3)
