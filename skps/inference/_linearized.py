"""Estimates that carry their influence functions through arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skps.inputs import Array, Study

from ._variance import influence_covariance
from ._wald import Wald

# The share of a guessed bias that is taken off the estimate. The guess errs both ways, so taking
# off all of it would add as much error as it removes; the interval allows for the whole.
CORRECTION = 0.5


@dataclass(frozen=True, eq=False)
class Linearized:
    """Estimates of shape (k,) with each row's influence on them, of shape (n, k).

    ``bias`` is a guess at their systematic error, which intervals allow for by adding its square to
    the variance. Sums, products, ratios and logarithms apply the delta method to both.

    Examples
    --------
    >>> import numpy as np
    >>> from skps.inference import Linearized
    >>> means = Linearized.mean(np.array([[1.0, 2.0], [3.0, 6.0]]), np.ones(2))
    >>> ratio = means[1] / means[0]
    >>> ratio.value, ratio.influence.ravel()
    (array([2.]), array([0., 0.]))
    """

    value: Array
    influence: Array
    bias: Array | float = 0.0

    __array_ufunc__ = None

    @classmethod
    def mean(cls, scores: Array, weights: Array) -> "Linearized":
        """Take the weighted mean of per-row scores, of shape (n,) or (n, k)."""
        scores = np.asarray(scores, dtype=float).reshape(len(weights), -1)
        value = weights @ scores / weights.sum()
        return cls(value, scores - value)

    @classmethod
    def stack(cls, parts: Sequence["Linearized"]) -> "Linearized":
        """Join estimates into one vector."""
        return cls(
            np.concatenate([p.value for p in parts]),
            np.hstack([p.influence for p in parts]),
            np.concatenate([p.biases for p in parts]),
        )

    @property
    def biases(self) -> Array:
        """The bias of each estimate."""
        return np.zeros(len(self.value)) + self.bias

    @property
    def squared_bias(self) -> Array:
        """What the biases add to the covariance."""
        return np.outer(self.biases, self.biases)

    def allow_for(self, shift: "Linearized") -> "Linearized":
        """Correct and widen, given what these would gain if a model made up its shortfall."""
        influence = self.influence + CORRECTION * shift.influence
        return Linearized(self.value + CORRECTION * shift.value, influence, self.bias - shift.value)

    def wald(self, study: Study, *, log: bool = False) -> Wald:
        """Summarise by sums over rows. With ``log``, these are the logarithms of ratios."""
        covariance, df = influence_covariance(self.influence, study.weights, study.cluster)
        return Wald(self.value, covariance + self.squared_bias, df, log=log)

    def log(self) -> "Linearized":
        """Take logarithms."""
        return Linearized(np.log(self.value), self.influence / self.value, self.bias / self.value)

    def __getitem__(self, key: Any) -> "Linearized":
        columns = np.atleast_1d(np.arange(len(self.value))[key])
        return Linearized(self.value[columns], self.influence[:, columns], self.biases[columns])

    def _lift(self, other: Any) -> "Linearized":
        if isinstance(other, Linearized):
            return other
        value = np.atleast_1d(np.asarray(other, dtype=float))
        return Linearized(value, np.zeros((1, len(value))))

    def __add__(self, other: Any) -> "Linearized":
        other = self._lift(other)
        influence = self.influence + other.influence
        return Linearized(self.value + other.value, influence, self.bias + other.bias)

    def __mul__(self, other: Any) -> "Linearized":
        other = self._lift(other)
        influence = self.influence * other.value + other.influence * self.value
        bias = self.bias * other.value + other.bias * self.value
        return Linearized(self.value * other.value, influence, bias)

    def __truediv__(self, other: Any) -> "Linearized":
        other = self._lift(other)
        value = self.value / other.value
        influence = (self.influence - other.influence * value) / other.value
        return Linearized(value, influence, (self.bias - other.bias * value) / other.value)

    def __neg__(self) -> "Linearized":
        return Linearized(-self.value, -self.influence, -self.bias)

    def __sub__(self, other: Any) -> "Linearized":
        return self + -self._lift(other)

    def __rsub__(self, other: Any) -> "Linearized":
        return -self + other

    def __rtruediv__(self, other: Any) -> "Linearized":
        return self._lift(other) / self

    __radd__ = __add__
    __rmul__ = __mul__
