"""The two tails of a truncated normal, as logarithms that stay exact far from the mean.

Everything is in standard errors from the observed estimate, which is therefore at zero. The
truncation set is a union of pieces; a piece with ``lower >= upper`` is empty.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import erf, erfcx

from skps.inputs import Array

_ROOT_HALF = np.sqrt(0.5)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
# The quadrature stops where the normal density has fallen by exp(-_REACH² / 2).
_REACH = 6.0


def _of_pieces(
    function: Callable[[Array, Array, Array], Array], lower: Array, upper: Array, mean: Array
) -> Array:
    """Take a log probability of each piece that is not empty; the last axis is that of ``mean``."""
    result, filled = np.full(lower.size, -np.inf), np.flatnonzero(lower < upper)
    result[filled] = function(lower.take(filled), upper.take(filled), mean[filled % len(mean)])
    return result.reshape(lower.shape)


def _log_mass(low: Array, high: Array, mean: Array) -> Array:
    """Return log P(low < N(mean, 1) < high) + mean²/2.

    The added term is common to all the pieces of a row. It takes out the part of the exponent
    that would swamp their differences when the mean is far away.
    """
    values, inside = np.empty(len(low)), (low < mean) & (mean < high)
    around, aside = np.flatnonzero(inside), np.flatnonzero(~inside)
    centre = mean[around]
    mass = erf((high[around] - centre) * _ROOT_HALF) + erf((centre - low[around]) * _ROOT_HALF)
    values[around] = np.log(mass / 2) + centre**2 / 2

    low, high, mean = low[aside], high[aside], mean[aside]
    near = np.minimum(np.maximum(mean, low), high)
    gap, width = np.abs(near - mean), high - low
    mass, fall = erfcx(gap * _ROOT_HALF), width * (gap + width / 2)
    # The far end matters only if the density there is above rounding error.
    short = np.flatnonzero(fall < 40)
    mass[short] -= np.exp(-fall[short]) * erfcx((gap + width)[short] * _ROOT_HALF)
    values[aside] = np.log(np.maximum(mass, 1e-300) / 2) + near * (mean - near / 2)
    return values


def _log_crossing(gamma: float, lower: Array, upper: Array, mean: Array) -> Array:
    """Return log P(the noisy estimate is in a piece, and the estimate on its less likely side).

    Each piece lies on one side of −γ·mean, where the estimate is as likely above zero as below.
    The integrand is then a normal density times Mills' ratio, which is smooth. The offset is
    that of ``_log_mass`` for the noisy estimate.
    """
    root = np.sqrt(gamma)
    low, high = lower / root, upper / root
    peak = np.clip(0, low, high)
    reach = np.hypot(peak, _REACH)
    low, high = np.maximum(low, -reach), np.minimum(high, reach)
    half = (high - low) / 2
    y = (low + half)[:, None] + half[:, None] * _NODES
    mills = erfcx(np.abs(y + root * mean[:, None]) / np.sqrt(2 + 2 * gamma))
    integral = half * ((np.exp((peak[:, None] - y) * (peak[:, None] + y) / 2) * mills) @ _WEIGHTS)
    share = gamma / (1 + gamma)
    scaled = np.maximum(integral * np.sqrt(share / (8 * np.pi)), 1e-300)
    return np.log(scaled) - (peak**2 + share * mean**2) / 2


def _log_less(mass: Array, part: Array) -> Array:
    """Take from a mass a part that is at most half of it."""
    ratio = np.exp(np.minimum(part - np.where(np.isfinite(mass), mass, 0), 0))
    return mass + np.log1p(-np.minimum(ratio, 0.5))


def log_tails(lower: Array, upper: Array, mean: Array, gamma: float) -> tuple[Array, Array]:
    """Return the log probabilities that the estimate is below and above zero, given selection.

    With ``gamma`` > 0 the set truncates the estimate plus independent noise of that variance.
    The sets have shape (pieces, m), since NumPy is slow along a short last axis.
    """
    middle, spread = -gamma * mean, np.sqrt(1 + gamma)
    low = np.array([lower, np.maximum(lower, middle)])
    high = np.array([np.minimum(upper, middle), upper])
    sides = _of_pieces(_log_mass, low / spread, high / spread, mean / spread)
    if gamma > 0:
        crossing = _of_pieces(partial(_log_crossing, gamma), low, high, mean)
        sides = np.logaddexp(_log_less(sides, crossing), crossing[::-1])
    below, above = np.logaddexp.reduce(sides, axis=1)
    odds = above - below
    larger = -np.log1p(np.exp(-np.abs(odds)))
    return larger - np.maximum(odds, 0), larger + np.minimum(odds, 0)
