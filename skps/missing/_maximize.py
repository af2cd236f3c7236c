"""Maximising the selection model's likelihood, which may have several modes."""

from collections.abc import Callable
from itertools import product

import numpy as np

from skps.inputs import Array
from skps.nuisance import GLMFit, newton

from ._contrast import Contrast
from ._selection import SelectionModel

_Expansion = tuple[Array, Array, Array]

_LONGEST_STEP = 1.5
_TOLERANCE = 1e-12


def closed_form_odds(model: SelectionModel) -> Array | None:
    """Solve A w = 1 for the odds of a gap, w − 1, which may come out negative.

    There is no solution with covariates, or unless the equations are as many as the levels and
    independent.
    """
    table = model.table
    seen, gaps = table.counts
    member = np.eye(table.groups.max() + 1)[table.groups].T
    if table.n_covariates or model.linear or len(seen) * len(member) != seen.shape[1]:
        return None
    scaled = seen / model.cap
    system = ((scaled / np.exp(model.shift))[:, None] * member).reshape(-1, seen.shape[1])
    unexplained = (seen - scaled + gaps / member.sum(axis=1)[table.groups]) @ member.T
    if np.linalg.cond(system) > 1e12:
        return None
    return np.linalg.solve(system, unexplained.ravel())


def completed_counts(model: SelectionModel, odds: Array) -> Array:
    """Return the count of each arm and level, gaps included, that the odds of a gap imply."""
    return model.table.counts[0] / model.cap * (1 + odds / np.exp(model.shift))


def _parameters(model: SelectionModel, counts: Array, odds: Array) -> Array:
    """The parameter vector without slopes that has these counts and odds of a gap."""
    theta = np.zeros(model.n_parameters)
    logits = np.log(np.maximum(counts, 1e-12)).T
    theta[model.outcome].reshape(len(logits) - 1, -1)[:, : len(counts)] = logits[1:] - logits[0]
    log_odds = np.log(np.maximum(odds, 1e-24))
    return model.with_log_odds(theta, np.linalg.lstsq(model.basis, log_odds)[0])


def starting_points(model: SelectionModel) -> Array:
    """Start with the gaps shared out like the respondents, and piled on each level in turn."""
    table = model.table
    seen, gaps = (counts + 0.25 for counts in table.counts)
    n_groups = table.groups.max() + 1
    position = table.position[table.groups == 0]
    # The piles are nearly total, because a mode on the boundary can have a narrow basin.
    piles = (
        np.exp(4 * np.outer([-1, 1], position)) if model.linear else np.eye(len(position)) + 0.001
    )
    choices = [[own, *piles] for own in seen.sum(axis=0).reshape(n_groups, -1)]
    starts = []
    for choice in product(*choices):
        hidden = gaps * np.concatenate([share / share.sum() for share in choice])
        odds = hidden.sum(axis=0) / (seen / np.exp(model.shift)).sum(axis=0)
        starts.append(_parameters(model, seen + hidden, odds))
    return np.array(starts)


def off_boundary(model: SelectionModel, theta: Array) -> Array:
    """Move starting points inside, since the gradient vanishes all along the boundary."""
    return model.with_log_odds(theta, np.clip(model.log_odds(theta), -7, 12))


def _descending(hessian: Array, gradient: Array) -> Array:
    """Alter Hessians so that Newton's steps go downhill and are not too long."""
    values, vectors = np.linalg.eigh(hessian)
    values = np.maximum(np.abs(values), np.abs(gradient[:, None] @ vectors)[:, 0] / _LONGEST_STEP)
    return (vectors * values[:, None]) @ vectors.swapaxes(1, 2)


def _minimize(expand: Callable[[Array], _Expansion], starts: Array) -> GLMFit:
    def objective(theta: Array, _: Array) -> tuple[Array, Array, Callable[[], Array]]:
        loss, gradient, hessian = expand(theta)
        return loss, gradient, lambda: _descending(hessian, gradient)

    return newton(objective, starts, max_iter=200, tolerance=_TOLERANCE)


def _best_first(model: SelectionModel, theta: Array) -> Array:
    return np.argsort(-(model.log_likelihood(theta) @ model.table.shares), kind="stable")


def maximize(model: SelectionModel, starts: Array | None = None) -> GLMFit:
    """Climb from each starting point, and return the modes with the highest first."""
    if starts is None:
        starts = starting_points(model)
        odds = closed_form_odds(model)
        if odds is not None and odds.min() >= 0:
            starts = np.vstack([_parameters(model, completed_counts(model, odds), odds), starts])
    fit = _minimize(model.loss, starts)
    order = _best_first(model, fit.coef)
    return GLMFit(fit.coef[order], fit.converged[order])


def maximize_given(
    model: SelectionModel, contrast: Contrast, target: float, starts: Array
) -> Array:
    """Return the best of the maxima, from each start, among models whose contrast is ``target``.

    Every trial point is first slid along the contrast's tilt until it meets the constraint, which
    leaves an unconstrained problem in the other directions.
    """
    size, own = starts.shape[1], model.outcome
    tilt = np.r_[contrast.tilt, np.zeros(size - own.stop)]

    def slide(theta: Array) -> tuple[Array, Array, Array, Callable[[], Array]]:
        distance = np.zeros(len(theta))
        for attempt in range(60):
            value, normal, bend = contrast.expand(theta + distance[:, None] * tilt)
            step = (target - value) / np.maximum(normal @ contrast.tilt, 1e-100)
            # Newton's step squares the error, so one this short need not be checked.
            settled = np.abs(step).max() < 1e-6
            distance += np.clip(step, -(0.95**attempt), 0.95**attempt)
            if settled:
                break
        return distance, np.abs(step) > 1e-3, normal, bend

    def expand(theta: Array) -> _Expansion:
        distance, stuck, normal, bend = slide(theta)
        loss, gradient, hessian = model.loss(theta + distance[:, None] * tilt)
        rate = np.maximum(normal @ contrast.tilt, 1e-100)
        drift = np.zeros_like(theta)
        drift[:, own] = -normal / rate[:, None]
        pull = gradient @ tilt
        hessian[:, own, own] -= (pull / rate)[:, None, None] * bend()
        project = np.eye(size) + tilt[:, None] * drift[:, None]
        reduced = project.swapaxes(1, 2) @ hessian @ project
        # A slight cost on the distance keeps the trial points near the constraint.
        anchor = 1e-4
        return (
            loss + anchor * distance**2 / 2 + 1e3 * stuck,
            gradient + (pull + anchor * distance)[:, None] * drift,
            reduced + anchor * drift[:, :, None] * drift[:, None],
        )

    def onto(theta: Array) -> Array:
        return theta + slide(theta)[0][:, None] * tilt

    theta = onto(_minimize(expand, onto(starts)).coef)
    if len(theta) == 1:
        return theta[0]
    misses = np.abs(contrast(theta) - target) > 1e-6
    order = _best_first(model, theta)
    return theta[order[np.argmin(misses[order])]]
