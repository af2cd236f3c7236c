"""The mixture's log posterior and its derivatives, with the strata integrated out or given.

Rows are held in blocks from one cell each, so that a row pays only for the strata that it could be
in, and temporaries stay small. Arrays have the rows on their last axis.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from skps.inputs import Array, Standardizer, Study
from skps.nuisance import weighted_gram

from ._declaration import cell_codes
from ._model import Model

_BLOCK_ROWS = 4_096

# Part of a symmetric matrix over the table's rows: m pairs of them, and their values (m, n).
_Entries = tuple[Array, Array, Array]


@cache
def _upper_triangle(size: int) -> Array:
    return np.array(np.triu_indices(size))


def normalize(log_terms: Array) -> tuple[Array, Array]:
    """Return the softmax over the last axis but one, and the log of its denominator."""
    top = log_terms.max(axis=-2, keepdims=True)
    terms = np.exp(log_terms - top)
    total = terms.sum(axis=-2, keepdims=True)
    terms /= total
    return terms, (np.log(total) + top)[..., 0, :]


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of one cell, its strata, and their rows in the table (none if y is undefined)."""

    cell: int
    rows: Array
    design: Array
    y: Array
    weights: Array
    strata: Array
    means: Array
    spreads: Array


class Terms:
    """The E step on one block, for a table of coefficients or a batch of them.

    Attributes
    ----------
    chance, posterior
        P(stratum | X) for all the strata, and P(stratum | X, cell, y) for those of the cell; or the
        ``labels``, where they are given.
    log_likelihood
    residual, precision
        The derivative of each component's log density in its linear predictor is their product for
        a normal outcome; for a binary one it is the residual, and ``precision`` is p(1 − p).
    """

    def __init__(
        self, model: Model, block: Block, table: Array, labels: Array | None = None
    ) -> None:
        self.model, self.block = model, block
        logits = table[..., : len(model.strata), :] @ block.design
        self.chance, log_total = normalize(logits)
        joint = logits[..., block.strata, :]
        if len(block.means):
            joint += self._log_density(table)
        if labels is not None:
            self.posterior, log_joint = labels, (labels * joint).sum(axis=-2)
        elif len(block.strata) == 1:
            self.posterior, log_joint = np.ones((1, len(block.y))), joint[..., 0, :]
        else:
            self.posterior, log_joint = normalize(joint)
        self.log_likelihood = log_joint - log_total

    def _log_density(self, table: Array) -> Array:
        block = self.block
        predictor = table[..., block.means, :] @ block.design
        if self.model.binary:
            tail = np.exp(-np.abs(predictor))
            larger = 1 / (1 + tail)
            self.residual = block.y - 0.5 - np.copysign(larger - 0.5, predictor)
            self.precision = tail * larger * larger
            return block.y * predictor - np.maximum(predictor, 0) + np.log(larger)
        log_sd = table[..., block.spreads, :1]
        self.residual, self.precision = block.y - predictor, np.exp(-2 * log_sd)
        return self.residual**2 * (-self.precision / 2) - log_sd

    @property
    def predictors(self) -> Array:
        """The rows of the table that bear on the block: logits, means, then spreads."""
        logits = np.arange(len(self.chance))
        return np.concatenate([logits, self.block.means, self.block.spreads])

    def _outcome_scores(self) -> list[Array]:
        if not len(self.block.means):
            return []
        if self.model.binary:
            return [self.residual]
        slope = self.residual * self.precision
        return [slope, slope * self.residual - 1]

    def scores(self) -> Array:
        """Return each row's derivatives in the ``predictors``."""
        logits = -self.chance
        logits[self.block.strata] += self.posterior
        return np.concatenate([logits, *(self.posterior * s for s in self._outcome_scores())])

    def complete_information(self) -> list[_Entries]:
        """Return each row's expected information, were its stratum known."""
        block, r = self.block, self.posterior
        # The first logit is fixed at zero.
        i, j = _upper_triangle(len(self.chance) - 1) + 1
        entries = [(i, j, self.chance[i] * ((i == j)[:, None] - self.chance[j]))]
        if len(block.means):
            entries.append((block.means, block.means, r * self.precision))
        if len(block.spreads):
            entries.append((block.spreads, block.spreads, 2 * r))
        return entries

    def missing_information(self) -> list[_Entries]:
        """Return by how much each row's observed information falls short of that (Louis, 1982)."""
        block, r, outcome = self.block, self.posterior, self._outcome_scores()
        entries = []
        if len(block.spreads):
            entries.append((block.means, block.spreads, -2 * r * outcome[0]))
            entries.append((block.spreads, block.spreads, -2 * r * outcome[1]))
        if len(r) > 1:
            # The covariance of the complete-data score over the strata that the row could be in.
            places = np.concatenate([block.strata, block.means, block.spreads])
            score = np.concatenate([np.ones_like(r), *outcome])
            mean = np.concatenate([r] * (1 + len(outcome))) * score
            i, j = _upper_triangle(len(places))
            covariance, same = -mean[j], (i - j) % len(r) == 0
            covariance[same] += score[j[same]]
            entries.append((places[i], places[j], covariance * mean[i]))
        return entries


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A model with rows. ``labels``, where taken, are each block's strata as 0 and 1."""

    model: Model
    blocks: Sequence[Block]

    @classmethod
    def of(
        cls, model: Model, study: Study, weights: Array, standardizer: Standardizer
    ) -> "Likelihood":
        """Sort the rows of a study into blocks. Those of weight zero are left out."""
        strata, cells = model.strata, cell_codes(study)
        y = (study.y - model.shift) / model.unit
        blocks = []
        for cell in np.unique(cells):
            members, arms = np.nonzero(strata.cells == cell)
            components = strata.components[members, arms]
            means = len(strata) + components[components >= 0]
            spreads = means[:0] if model.binary else means + model.n_components
            own = np.flatnonzero((cells == cell) & (weights > 0))
            for rows in np.array_split(own, len(own) // _BLOCK_ROWS + 1):
                data = (standardizer.design(study.X, rows, order="F").T, y[rows], weights[rows])
                blocks.append(Block(int(cell), rows, *data, members, means, spreads))
        return cls(model, blocks)

    def __len__(self) -> int:
        return sum(len(block.rows) for block in self.blocks)

    def reweighted(self, factor: Array) -> "Likelihood":
        """Multiply the rows' weights."""
        blocks = [replace(b, weights=b.weights * factor[b.rows]) for b in self.blocks]
        return Likelihood(self.model, blocks)

    def terms(self, theta: Array, labels: Sequence[Array] | None = None) -> Iterator[Terms]:
        """Run the E step on each block."""
        table = self.model.table(theta)
        for j, block in enumerate(self.blocks):
            yield Terms(self.model, block, table, None if labels is None else labels[j])

    def value(self, theta: Array) -> Array:
        """Return the log posterior at θ, or at a batch, up to a constant."""
        total = sum(t.log_likelihood @ t.block.weights for t in self.terms(theta))
        return total + self.model.log_prior(theta)

    def value_and_gradient(
        self, theta: Array, labels: Sequence[Array] | None = None
    ) -> tuple[float, Array]:
        """Return the log posterior and its gradient."""
        model = self.model
        value, table = float(model.log_prior(theta)), np.zeros(model.slots.shape)
        for t in self.terms(theta, labels):
            value += t.log_likelihood @ t.block.weights
            table[t.predictors] += (t.scores() * t.block.weights) @ t.block.design.T
        return value, model.gather(table) + model.prior_gradient(theta)

    def information(self, theta: Array) -> tuple[Array, Array]:
        """Return the observed and the complete-data information, the prior's included."""
        model = self.model
        size, slots = model.size + 1, model.slots + 1
        totals = np.zeros(2 * size * size)
        for t in self.terms(theta):
            known = t.complete_information()
            entries = zip(*known, *t.missing_information(), strict=True)
            i, j, values = (np.concatenate(part) for part in entries)
            values *= t.block.weights
            grams = weighted_gram(t.block.design.T, values)
            grams[i == j] /= 2
            lost = np.arange(len(i)) >= sum(len(entry[0]) for entry in known)
            places = (lost[:, None] * size + slots[i])[..., None] * size + slots[j, None]
            totals += np.bincount(places.ravel(), grams.ravel(), totals.size)
        halves = totals.reshape(2, size, size)[:, 1:, 1:]
        complete, missing = halves + halves.swapaxes(1, 2)
        complete += model.prior_information(theta)
        return complete - missing, complete

    def directional_scores(self, theta: Array, directions: Array) -> Array:
        """Return each row's weighted score along each of q directions in θ, of shape (n, q)."""
        tables = self.model.table(directions)
        result = np.empty((len(self), len(directions)))
        for t in self.terms(theta):
            change = tables[:, t.predictors] @ t.block.design
            result[t.block.rows] = np.einsum("qdn,dn->nq", change, t.scores() * t.block.weights)
        return result

    def membership(self, theta: Array) -> Array:
        """Return P(stratum | X, cell, y), of shape (n, k)."""
        result = np.zeros((len(self), len(self.model.strata)))
        for t in self.terms(theta):
            result[np.ix_(t.block.rows, t.block.strata)] = t.posterior.T
        return result
