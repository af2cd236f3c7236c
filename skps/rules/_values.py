"""Each rule's value against the control rule, without hidden bias."""

from dataclasses import dataclass

import numpy as np

from skps.inputs import Array

from ._pairs import Pairs
from ._studentized import StudentizedTest


@dataclass(frozen=True, eq=False)
class ValueInference:
    """Inference by inverting two tests, and rejecting only what both reject.

    The test on the pairs that disagree is valid at any size for a constant effect, but takes their
    share as known. The test on all pairs, with zeros for the rest, allows for that share's
    sampling error. They coincide at a value of zero.
    """

    pairs: Pairs
    test: StudentizedTest

    def _gains(self) -> list[Array]:
        return [self.pairs.gains(rule, 0) for rule in range(1, len(self.pairs.treats))]

    def _padded(self, gains: Array) -> Array:
        return np.pad(gains, (0, len(self.pairs) - len(gains)))

    @property
    def estimate(self) -> Array:
        """The mean gain over all pairs."""
        return np.array([gains.sum() for gains in self._gains()]) / len(self.pairs)

    @property
    def std_error(self) -> Array:
        """Its standard error."""
        spread = np.array([self._padded(gains).std(ddof=1) for gains in self._gains()])
        return spread / np.sqrt(len(self.pairs))

    @property
    def p_value(self) -> Array:
        """Two-sided p-values for no gain."""
        return np.array([self.test.two_sided(gains, 1) for gains in self._gains()])

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """Return the lower and upper limits."""
        lower, upper = np.array([self._limits(gains, alpha) for gains in self._gains()]).T
        return lower, upper

    def _limits(self, gains: Array, alpha: float) -> tuple[float, float]:
        if len(gains) == 0:
            return 0.0, 0.0
        share = len(gains) / len(self.pairs)
        given_share = share * np.array(self.test.interval(gains, 1, alpha))
        overall = self.test.interval(self._padded(gains), 1, alpha)
        return min(given_share[0], overall[0]), max(given_share[1], overall[1])
