"""The truncated-normal pivot and its inverse, for many estimates at once."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, ndtri_exp

from skps.inputs import Array

from ._tails import log_tails

# A limit this many standard errors away means that the estimate is on the edge of its set.
_UNBOUNDED = 1e17


@dataclass(frozen=True, eq=False)
class Pivot:
    """Inference on normal estimates that were reported because they fell in known sets.

    The distribution function of the truncated normal, taken at the estimate, is uniform under the
    true mean. Intervals invert it, however far from the estimate that leads.

    Parameters
    ----------
    estimate, std_error : ndarray of shape (m,)
    lower, upper : ndarray of shape (m, pieces)
        The disjoint intervals whose union is each estimate's set. A piece with
        ``lower >= upper`` is empty, so rows may have fewer pieces than others.
    randomization : float, default=0
        With γ > 0 the set holds the estimate plus independent normal noise of γ times its
        variance, and not the estimate itself.

    References
    ----------
    Lee, Sun, Sun and Taylor (2016). Exact post-selection inference, with application to the lasso.
    *Annals of Statistics* 44.

    Examples
    --------
    An estimate of 2.2 standard errors, reported because it exceeded 2 in size:

    >>> import numpy as np
    >>> from skps.selective import Pivot
    >>> lower, upper = np.array([[-np.inf, 2]]), np.array([[-2, np.inf]])
    >>> pivot = Pivot(np.array([2.2]), np.array([1.0]), lower, upper)
    >>> pivot.p_value.round(2)
    array([0.61])
    """

    estimate: Array
    std_error: Array
    lower: Array
    upper: Array
    randomization: float = 0.0

    def _standard_set(self) -> tuple[Array, Array]:
        center, scale = self.estimate, self.std_error
        return (self.lower.T.copy() - center) / scale, (self.upper.T.copy() - center) / scale

    def log_tails(self, mean: Array | float) -> tuple[Array, Array]:
        """Return the log probabilities of a smaller and of a larger estimate, under a mean."""
        shift = (mean - self.estimate) / self.std_error
        return log_tails(*self._standard_set(), shift, self.randomization)

    def cdf(self, mean: Array | float) -> Array:
        """Return the pivot: the probability of a smaller estimate, under a mean."""
        return np.exp(self.log_tails(mean)[0])

    @property
    def p_value(self) -> Array:
        """Two-sided p-values for a mean of zero."""
        return np.minimum(2 * np.exp(np.minimum(*self.log_tails(0.0))), 1)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """Return the equal-tailed confidence limits."""
        lower, upper = self._standard_set()
        # The upper limit is the lower limit of the mirrored problem.
        both = np.hstack([lower, -upper]), np.hstack([upper, -lower])
        down, up = np.split(_lower_limit(*both, self.randomization, alpha / 2), 2)
        return self.estimate + self.std_error * down, self.estimate - self.std_error * up


def _lower_limit(lower: Array, upper: Array, gamma: float, tail: float) -> Array:
    """Find the mean under which a larger estimate has probability ``tail``.

    These are secant steps on the probit scale, where the problem is linear if the truncation is
    far away, kept inside a bracket that is halved whenever they do not serve.
    """
    goal = ndtri(tail)
    limit, rows = np.empty(lower.shape[1]), np.arange(lower.shape[1])
    mean = np.full(len(rows), goal)
    left, right = np.full((2, len(rows)), [[-np.inf], [np.inf]])
    for turn in range(300):
        below, above = log_tails(lower.take(rows, 1), upper.take(rows, 1), mean, gamma)
        excess = np.copysign(ndtri_exp(np.minimum(below, above)), above - below) - goal
        left, right = np.where(excess < 0, mean, left), np.where(excess < 0, right, mean)
        if turn == 0:
            last_mean, last_excess = mean + 1, excess + 1
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            secant = mean - excess * (mean - last_mean) / (excess - last_excess)
        stride = 4 * (np.abs(mean) + 1)
        floor = np.where(np.isinf(left), mean - stride, left)
        ceiling = np.where(np.isinf(right), mean + stride, right)
        serves = (floor < secant) & (secant < ceiling) & (turn < 12 or turn % 2 == 1)
        if len(lost := np.flatnonzero(~serves)):
            low, high = floor[lost], ceiling[lost]
            halfway = np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2)
            halfway = np.where(np.isinf(right[lost]), high, halfway)
            secant[lost] = np.where(np.isinf(left[lost]), low, halfway)
        unbounded = np.abs(mean) > _UNBOUNDED
        limit[rows] = np.where(unbounded, np.copysign(np.inf, mean), mean)
        unsettled = (np.abs(excess) > 1e-10) & (right - left > 1e-13 * stride)
        if not len(going := np.flatnonzero(unsettled & ~unbounded)):
            break
        last_mean, last_excess = mean[going], excess[going]
        mean, rows, left, right = secant[going], rows[going], left[going], right[going]
    return limit
