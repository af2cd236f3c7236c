"""The one weighted GLM solver: Newton's method on a whole batch of weightings at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, log_ndtr, ndtr

from skps.inputs import Array, row_blocks

Family = Literal["gaussian", "logit", "probit"]

# Maps coefficients of some of the batch to the loss, its gradient, and a maker of its Hessian.
_Objective = Callable[[Array, Array], tuple[Array, Array, Callable[[], Array]]]


@dataclass(frozen=True, eq=False)
class GLMFit:
    """Coefficients and whether they converged, with a leading axis if the weights had one."""

    coef: Array
    converged: Array


def inverse_link(eta: Array, family: Family) -> Array:
    """Turn a linear predictor into a mean."""
    return eta if family == "gaussian" else expit(eta) if family == "logit" else ndtr(eta)


def _cached_blocks(design: Array) -> Iterator[slice]:
    """Cut the rows into blocks whose temporaries stay in the processor's cache."""
    return row_blocks(len(design), max(design.shape[1], 16), 200_000)


def weighted_gram(design: Array, weights: Array) -> Array:
    """Return Xᵀ diag(w) X for each row w of ``weights``, of shape (b, n)."""
    n_rows, width = design.shape
    if weights.size * width < 20_000:
        return (design.T * weights[:, None]) @ design
    gram = np.zeros((len(weights), width, width))
    if len(weights) > width:
        # One large product with the rows' outer products beats many small ones.
        i, j = np.triu_indices(width)
        for rows in row_blocks(n_rows, len(i), 100_000):
            columns = np.ascontiguousarray(design[rows].T)
            gram[:, i, j] += weights[:, rows] @ (columns[i] * columns[j]).T
        gram[:, j, i] = gram[:, i, j]
        return gram
    for rows in _cached_blocks(design):
        block = design[rows]
        for total, w in zip(gram, weights[:, rows], strict=True):
            if width < 10 or w.min() < 0:
                total += np.multiply(block.T, w, order="C") @ block
            else:
                # A product of a matrix with itself takes half of the work, unless it is narrow.
                scaled = block * np.sqrt(w[:, None])
                total += scaled.T @ scaled
    return gram


def _row_terms(eta: Array, y: Array, family: Family) -> tuple[Array, Array, Array]:
    """Each row's loss, and its first two derivatives in the linear predictor."""
    if family == "gaussian":
        return (eta - y) ** 2 / 2, eta - y, np.ones_like(eta)
    if family == "logit":
        tail = np.exp(-np.abs(eta))
        larger = 1 / (1 + tail)
        loss = np.maximum(eta, 0) - np.log(larger) - y * eta
        return loss, np.copysign(larger - 0.5, eta) + (0.5 - y), tail * larger * larger
    log_density = -(eta**2 + np.log(2 * np.pi)) / 2
    if ((y == 0) | (y == 1)).all():
        sides = [(1.0, 2 * y - 1)]
    else:
        sides = [(y, np.ones(1)), (1 - y, -np.ones(1))]  # type: ignore[list-item]
    loss, slope, curvature = np.zeros((3, *eta.shape))
    for share, sign in sides:
        log_chance = log_ndtr(sign * eta)
        hazard = np.exp(log_density - log_chance)
        loss -= share * log_chance
        slope -= share * sign * hazard
        curvature += share * hazard * (hazard + sign * eta)
    return loss, slope, curvature


def newton(
    objective: _Objective, start: Array, *, max_iter: int = 100, tolerance: float = 1e-11
) -> GLMFit:
    """Minimise a batch of losses of order one, halving any step that does not lower its loss.

    ``objective(coef, members)`` gets the coefficients of the members of the batch still running,
    and returns their losses, their gradients and a function that makes their positive
    semi-definite Hessians. Directions that the data leave free keep their starting values.
    """
    coef = start.astype(float)
    best, step = np.full(len(coef), np.inf), np.zeros_like(coef)
    converged = np.zeros(len(coef), dtype=bool)
    running = np.arange(len(coef))
    for _ in range(max_iter):
        loss, gradient, make_hessian = objective(coef[running] + step[running], running)
        better = loss <= best[running] + 1e-13 * np.abs(loss)
        step[running[~better]] /= 2
        moved = running[better]
        coef[moved] += step[moved]
        best[moved] = loss[better]
        hessian = make_hessian()[better]
        damping = 1e-11 * np.einsum("bii->bi", hessian).max(axis=1, initial=1e-3)
        hessian += damping[:, None, None] * np.eye(coef.shape[1])
        step[moved] = -np.linalg.solve(hessian, gradient[better, :, None])[..., 0]
        done = moved[-np.einsum("bi,bi->b", step[moved], gradient[better]) < tolerance]
        coef[done] += step[done]
        converged[done] = True
        running = running[~converged[running]]
        if not len(running):
            break
    return GLMFit(coef, converged)


def _batch(weights: Array | None, n_rows: int) -> tuple[Array, Array]:
    """Scale each weighting to add up to one, and return the totals."""
    batch = np.ones((1, n_rows)) if weights is None else np.atleast_2d(weights)
    totals = np.maximum(batch.sum(axis=1, keepdims=True), 1e-300)
    return batch / totals, totals


def fit_glm(
    design: Array,
    y: Array,
    weights: Array | None = None,
    *,
    family: Family = "logit",
    offset: Array | float = 0.0,
    penalty: Array | float = 0.0,
    start: Array | None = None,
    max_iter: int = 100,
    tolerance: float = 1e-11,
) -> GLMFit:
    """Fit a generalized linear model by maximum weighted likelihood.

    Parameters
    ----------
    design : ndarray of shape (n, p)
        With its own intercept and columns of like scale, as ``Study.design`` has.
    y : ndarray of shape (n,) or (b, n)
        Fractions are allowed for the binary families.
    weights : ndarray of shape (n,) or (b, n), optional
        A matrix fits b models at once: resamples, folds or restarts.
    family, offset, start, max_iter, tolerance
        Starting a batch from the full-sample fit saves about half of the work.
    penalty : float or ndarray of shape (p,)
        Adds ½ Σ penalty·coef² to the negative log likelihood.
    """
    shares, totals = _batch(weights, len(design))
    ridge = np.broadcast_to(penalty / totals, (len(shares), design.shape[1]))
    scale = float(np.std(y)) or 1.0 if family == "gaussian" else 1.0
    target, shift = y / scale, np.broadcast_to(offset / scale, np.shape(offset) or len(design))
    # Least squares has the same Hessian everywhere.
    fixed = ridge[..., None] * np.eye(design.shape[1])
    if family == "gaussian":
        fixed += weighted_gram(design, shares)

    def objective(coef: Array, members: Array) -> tuple[Array, Array, Callable[[], Array]]:
        running = slice(None) if len(members) == len(shares) else members
        gradient, hessian = ridge[running] * coef, fixed[members]
        total = (gradient * coef).sum(axis=1) / 2
        for rows in _cached_blocks(design):
            block = design[rows]
            w, own, base = (
                a[running, rows] if a.ndim == 2 else a[rows] for a in (shares, target, shift)
            )
            loss, slope, curvature = _row_terms(coef @ block.T + base, own, family)
            total += np.vecdot(w, loss)
            gradient += (w * slope) @ block
            if family != "gaussian":
                hessian += weighted_gram(block, w * curvature)
        return total, gradient, lambda: hessian

    first = np.broadcast_to(0.0 if start is None else start / scale, ridge.shape)
    fit = newton(objective, first, max_iter=max_iter, tolerance=tolerance)
    if np.ndim(weights) == 2:  # type: ignore[arg-type]
        return GLMFit(fit.coef * scale, fit.converged)
    return GLMFit(fit.coef[0] * scale, fit.converged[0])


def class_probabilities(design: Array, coef: Array) -> Array:
    """Return multinomial-logit probabilities (..., n, k) from coefficients (..., k − 1, p)."""
    return np.exp(_log_probabilities(design, coef)).swapaxes(-1, -2)


def _log_probabilities(design: Array, coef: Array) -> Array:
    eta = np.zeros((*coef.shape[:-2], coef.shape[-2] + 1, len(design)))
    eta[..., 1:, :] = coef @ design.T
    eta -= eta.max(axis=-2, keepdims=True)
    return eta - np.log(np.exp(eta).sum(axis=-2, keepdims=True))


def fit_multinomial(
    design: Array,
    membership: Array,
    weights: Array | None = None,
    *,
    penalty: Array | float = 0.0,
    start: Array | None = None,
    max_iter: int = 100,
    tolerance: float = 1e-11,
) -> GLMFit:
    """Fit a multinomial logit whose first class is the base; coefficients are (k − 1, p).

    ``membership`` has shape (n, k) or (b, n, k), with rows that add up to one and may be
    fractional. The other arguments are those of :func:`fit_glm`.
    """
    shares, totals = _batch(weights, len(design))
    target = membership.swapaxes(-1, -2)
    free, width = target.shape[-2] - 1, design.shape[1]
    ridge = np.tile(np.broadcast_to(penalty / totals, (len(shares), width)), free)

    def objective(coef: Array, members: Array) -> tuple[Array, Array, Callable[[], Array]]:
        w, pull = shares[members], ridge[members]
        own = target[members] if target.ndim == 3 else target
        log_chance = _log_probabilities(design, coef.reshape(-1, free, width))
        chance = np.exp(log_chance[:, 1:])

        def hessian() -> Array:
            i, j = np.triu_indices(free)
            curvature = w[:, None] * chance[:, i] * ((i == j)[:, None] - chance[:, j])
            grams = weighted_gram(design, curvature.reshape(-1, len(design)))
            blocks = np.empty((len(w), free, free, width, width))
            blocks[:, i, j] = blocks[:, j, i] = grams.reshape(len(w), len(i), width, width)
            full = blocks.swapaxes(2, 3).reshape(len(w), free * width, free * width)
            return full + pull[..., None] * np.eye(free * width)

        gradient = (w[:, None] * (chance - own[..., 1:, :])) @ design
        loss = -(w * (own * log_chance).sum(axis=1)).sum(axis=1) + (pull * coef**2).sum(axis=1) / 2
        return loss, gradient.reshape(len(w), -1) + pull * coef, hessian

    first = np.broadcast_to(0.0 if start is None else start, (len(shares), free, width))
    fit = newton(objective, first.reshape(len(shares), -1), max_iter=max_iter, tolerance=tolerance)
    coef = fit.coef.reshape(-1, free, width)
    if np.ndim(weights) == 2:  # type: ignore[arg-type]
        return GLMFit(coef, fit.converged)
    return GLMFit(coef[0], fit.converged[0])
