"""One multinomial logit for the three strata, fitted by maximum likelihood."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skps.inputs import Array
from skps.nuisance import GLMFit, class_probabilities, newton, weighted_gram


def joint_chances(design: Array, coef: Array, high: int) -> Array:
    """Return each arm's P(S = 1 | X), of shape (2, b, n), from coefficients of shape (b, 2p).

    The classes are compliers (the base), never-takers and always-takers.
    """
    scores = class_probabilities(design, coef.reshape(len(coef), 2, -1))
    chances = np.array([scores[..., 2], 1 - scores[..., 1]])
    return chances if high else chances[::-1]


@dataclass(frozen=True, eq=False)
class JointPredictor:
    """The folds' coefficients, in the form that a nuisance predicts new rows from."""

    coef: Array
    high: int

    def predict(self, features: Any, rows: Array) -> Array:
        return joint_chances(features.design[rows], self.coef, self.high).mean(axis=1).T


@dataclass(frozen=True, eq=False)
class JointModel:
    """The likelihood of the intermediate, in which two of the four cells mix two strata."""

    design: Array
    treatment: Array
    intermediate: Array
    high: int

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return 2 * self.design.shape[1]

    def predict(self, coef: Array, rows: Array | slice) -> Array:
        """Return each arm's P(S = 1 | X) at some rows."""
        return joint_chances(self.design[rows], coef, self.high)

    def fit(self, weights: Array, start: Array, tolerance: float) -> GLMFit:
        """Maximise the likelihood for each row of ``weights``, by Newton's method."""
        design, took = self.design, self.intermediate == 1
        allowed = np.array([took == (self.treatment == self.high), ~took, took])
        shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)

        def objective(coef: Array, members: Array) -> tuple[Array, Array, Callable[[], Array]]:
            w = shares[members]
            prior = class_probabilities(design, coef.reshape(len(w), 2, -1)).swapaxes(1, 2)
            likelihood = np.maximum((prior * allowed).sum(axis=1), 1e-300)
            prior = prior[:, 1:]
            posterior = prior * allowed[1:] / likelihood[:, None]

            def hessian() -> Array:
                # The information of the complete data, less that lost to the mixing.
                diagonal = prior * (1 - prior) - posterior * (1 - posterior)
                terms = (diagonal[:, 0], -prior[:, 0] * prior[:, 1], diagonal[:, 1])
                a, b, c = (weighted_gram(design, w * term) for term in terms)
                # A mixture's likelihood need not be concave: turn saddles into descents.
                values, vectors = np.linalg.eigh(np.block([[a, b], [b, c]]))
                return (vectors * np.abs(values)[:, None]) @ vectors.swapaxes(1, 2)

            gradient = (w[:, None] * (prior - posterior)) @ design
            return -(w * np.log(likelihood)).sum(axis=1), gradient.reshape(len(w), -1), hessian

        first = np.broadcast_to(start, (len(weights), self.size))
        return newton(objective, first, tolerance=tolerance)
