"""The selection model: a multinomial logit for the outcome and a logit for response given it."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from skps.inputs import Array, row_blocks
from skps.nuisance import weighted_gram

from ._table import Table


def softmax(logits: Array) -> Array:
    """Turn logits of shape (b, levels − 1, n) into the probabilities of all the levels."""
    odds = np.ones((len(logits), logits.shape[1] + 1, logits.shape[2]))
    if logits.max() > 500:
        top = logits.max(axis=1, keepdims=True, initial=0)
        odds[:, :1], logits = np.exp(-top), logits - top
    np.exp(logits, out=odds[:, 1:])
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def cached_blocks(design: Array, n_predictors: int) -> list[slice]:
    """Cut the rows so that this many values for each stay in the processor's cache."""
    return list(row_blocks(len(design), n_predictors, 16_000))


@cache
def _distinct_pairs(size: int) -> tuple[Array, Array, Array]:
    """The upper triangle of a symmetric matrix, and the place in it of every element."""
    (i, j), places = np.triu_indices(size), np.empty((size, size), dtype=int)
    places[i, j] = places[j, i] = np.arange(len(i))
    return i, j, places


def chain_hessian(design: Array, curvature: Array) -> Array:
    """Carry second derivatives in linear predictors, (b, L, L, n), over to their coefficients."""
    (batch, count, _, n_rows), width = curvature.shape, design.shape[1]
    i, j, places = _distinct_pairs(count)
    grams = weighted_gram(design, curvature[:, i, j].reshape(-1, n_rows))
    blocks = grams.reshape(batch, -1, width, width)[:, places].swapaxes(2, 3)
    return blocks.reshape(batch, count * width, count * width)


@dataclass(frozen=True, eq=False)
class SelectionModel:
    """The observed-data likelihood, for a batch of parameter vectors at once.

    P(level k | arm j, x) ∝ exp(α_jk + β_k′x), and P(response | k, j, x) is
    cap_jk / (1 + odds_k · exp(δ′x − shift_jk)).

    A parameter vector holds α and β by level, then the odds of a gap, then δ. Where each level has
    its own odds they are held as square roots: certain response, the boundary at which the maximum
    often lies, is then an ordinary point, which Newton's method reaches in a few steps.

    Attributes
    ----------
    linear : bool
        Whether the log odds are linear in the outcome, and so set by those at its two ends.
    cap, shift : ndarray of shape (arms, levels), or float
        Departures from the assumption: ratios of probabilities, and log odds ratios.
    free_arms : bool
        Adds, at the end, each arm's own effect on response within each group.
    """

    table: Table
    linear: bool = False
    cap: Array | float = 1.0
    shift: Array | float = 0.0
    free_arms: bool = False

    @cached_property
    def basis(self) -> Array:
        """The matrix that spreads the log odds among the parameters over the levels."""
        position = self.table.position
        return np.column_stack([1 - position, position]) if self.linear else np.eye(len(position))

    @cached_property
    def outcome(self) -> slice:
        """Where α and β are."""
        return slice(0, (len(self.basis) - 1) * self.table.design.shape[1])

    @cached_property
    def odds(self) -> slice:
        """Where the odds of a gap are."""
        return slice(self.outcome.stop, self.outcome.stop + self.basis.shape[1])

    @property
    def n_parameters(self) -> int:
        """The length of a parameter vector."""
        return self._layout[0].shape[1]

    @cached_property
    def _layout(self) -> tuple[Array, Array]:
        """The affine map to the coefficients of the outcome's logits, then of the gaps' logits."""
        table, n_levels = self.table, len(self.basis)
        n_arms, width = table.n_arms, table.design.shape[1]
        arms = np.eye(width)[:, :n_arms]
        parts = [
            np.kron(self.basis, arms.sum(axis=1, keepdims=True)),
            np.kron(np.ones((n_levels, 1)), np.eye(width)[:, n_arms:]),
        ]
        if self.free_arms:
            parts.append(np.kron(np.eye(table.groups.max() + 1)[table.groups], arms[:, 1:]))
        response, split = np.hstack(parts), self.outcome.stop
        matrix = np.zeros((split + len(response), split + response.shape[1]))
        matrix[:split, :split], matrix[split:, split:] = np.eye(split), response
        shift = arms @ np.broadcast_to(self.shift, (n_arms, n_levels))
        return matrix, np.r_[np.zeros(split), -shift.T.ravel()]

    @cached_property
    def _patterns(self) -> tuple[Array, Array]:
        """An entry's chance of its response status is the first·r + the second·(1 − r)."""
        table = self.table
        cap = np.broadcast_to(self.cap, (table.n_arms, len(self.basis)))[table.arm].T
        if_responding = table.possible * np.where(table.observed, cap, 1 - cap)
        return np.ascontiguousarray(if_responding), 1.0 * (table.possible & ~table.observed)

    def log_odds(self, theta: Array) -> Array:
        """Read the log odds of a gap from parameter vectors."""
        stored = theta[..., self.odds]
        return stored if self.linear else 2 * np.log(np.maximum(np.abs(stored), 1e-12))

    def with_log_odds(self, theta: Array, log_odds: Array) -> Array:
        """Return parameter vectors with other log odds of a gap."""
        theta = theta.copy()
        theta[..., self.odds] = log_odds if self.linear else np.exp(log_odds / 2)
        return theta

    def _coefficients(self, theta: Array) -> Array:
        """The coefficients of the outcome's logits, then of the gaps': (b, logits, arms + p)."""
        matrix, constant = self._layout
        plain = theta.copy()
        plain[:, self.odds] = self.log_odds(theta)
        return (plain @ matrix.T + constant).reshape(len(theta), -1, self.table.design.shape[1])

    def _probabilities(self, coef: Array, rows: slice) -> tuple[Array, Array, Array]:
        """The chances of each level, and of response and of a gap given it, before the cap."""
        design, free = self.table.design[rows], len(self.basis) - 1
        logits = (coef.reshape(-1, design.shape[1]) @ design.T).reshape(len(coef), -1, len(design))
        odds = np.exp(np.minimum(logits[:, free:], 200))
        response = 1 / (1 + odds)
        return softmax(logits[:, :free]), response, odds * response

    def gap_rates(self, theta: Array) -> Array:
        """Average each level's chance of a gap over the rows, for one parameter vector."""
        gaps = self._probabilities(self._coefficients(theta[None]), slice(None))[2]
        return gaps[0] @ self.table.shares

    def log_likelihood(self, theta: Array) -> Array:
        """Return each entry's log likelihood, of shape (b, n)."""
        coef, (first, second) = self._coefficients(theta), self._patterns
        chance = np.empty((len(theta), len(self.table.arm)))
        for rows in cached_blocks(self.table.design, len(theta)):
            level, response, gap = self._probabilities(coef, rows)
            status = first[:, rows] * response + second[:, rows] * gap
            chance[:, rows] = np.einsum("bkn,bkn->bn", level, status)
        chance += 1e-300
        return np.log(chance, out=chance)

    def _terms(self, coef: Array, rows: slice) -> tuple[Array, Array, Array]:
        """Log likelihoods, with their first and minus their second derivatives in the logits."""
        level, response, gap = self._probabilities(coef, rows)
        (first, second), free = (part[:, rows] for part in self._patterns), len(self.basis) - 1
        joint = level * (first * response + second * gap)
        total = joint.sum(axis=1, keepdims=True) + 1e-300
        # EM's E step: the chance of each level given what was seen, and the expected score.
        slope = level * (second - first) * response * gap
        score = np.concatenate([joint[:, 1:], slope], axis=1) / total
        # Louis (1982): the complete-data information less the missing information.
        curvature = score[:, :, None] * score[:, None]
        curvature[:, :free, :free] -= level[:, 1:, None] * level[:, None, 1:]
        score[:, :free] -= level[:, 1:]
        diagonal = np.einsum("bkkn->bkn", curvature)
        diagonal[:, :free] -= score[:, :free]
        diagonal[:, free:] -= score[:, free:] * (response - gap)
        for corner in (curvature[:, :free, free + 1 :], curvature[:, free + 1 :, :free]):
            np.einsum("bkkn->bkn", corner)[:] -= score[:, free + 1 :]
        return np.log(total[:, 0]), score, curvature

    def _stretch(self, theta: Array) -> Array:
        """The derivative of each log odds in its stored form; 1 for the other parameters."""
        stretch = np.ones_like(theta)
        if not self.linear:
            roots = theta[:, self.odds]
            stretch[:, self.odds] = 2 / np.copysign(np.maximum(np.abs(roots), 1e-12), roots)
        return stretch

    def loss(self, theta: Array) -> tuple[Array, Array, Array]:
        """Return minus the mean log likelihood, its gradient and its Hessian."""
        table, matrix, coef = self.table, self._layout[0], self._coefficients(theta)
        loss, by_coef = np.zeros(len(theta)), np.zeros_like(coef)
        hessian = np.zeros((len(theta), len(matrix), len(matrix)))
        for rows in cached_blocks(table.design, len(theta) * coef.shape[1]):
            design, shares = table.design[rows], table.shares[rows]
            log_likelihood, score, curvature = self._terms(coef, rows)
            curvature *= shares
            loss -= log_likelihood @ shares
            by_coef -= (score * shares) @ design
            hessian += chain_hessian(design, curvature)
        stretch = self._stretch(theta)
        gradient = (by_coef.reshape(len(theta), -1) @ matrix) * stretch
        hessian = matrix.T @ hessian @ matrix * stretch[:, :, None] * stretch[:, None]
        if not self.linear:
            np.einsum("bii->bi", hessian)[:, self.odds] -= (gradient * stretch)[:, self.odds] / 2
        return loss, gradient, hessian

    def influence(self, theta: Array, gradients: Array) -> Array:
        """Return each entry's influence, (k, n), on estimates with these gradients."""
        design, batch = self.table.design, theta[None]
        inverse = np.linalg.pinv(self.loss(batch)[2][0], 1e-12, hermitian=True)
        directions = (gradients @ inverse * self._stretch(batch)) @ self._layout[0].T
        moves = directions.reshape(len(gradients), -1, design.shape[1]) @ design.T
        coef = self._coefficients(batch)
        scores = [self._terms(coef, rows)[1] for rows in cached_blocks(design, coef.shape[1])]
        return (moves * np.concatenate(scores, axis=-1)).sum(axis=1)
