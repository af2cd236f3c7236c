"""The two tails of a truncated normal, as logarithms that stay exact far from the mean.

Everything is in standard errors from the observed estimate, which is therefore at zero. The
truncation set is a union of pieces along the last axis; a piece with ``lower >= upper`` is empty.
"""

import numpy as np
from scipy.special import erf, erfcx

from skps.inputs import Array

_ROOT_HALF = np.sqrt(0.5)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
# The quadrature stops where the normal density has fallen by exp(-_REACH² / 2).
_REACH = 6.0


def _log_mass(lower: Array, upper: Array, mean: Array) -> Array:
    """Return log P(lower < N(mean, 1) < upper) + mean²/2.

    The added term is common to all the pieces of a row. It takes out the part of the exponent
    that would swamp their differences when the mean is far away.
    """
    result = np.full(lower.shape, -np.inf)
    filled = lower < upper
    low, high, mean = lower[filled], upper[filled], np.broadcast_to(mean, lower.shape)[filled]
    values = np.empty(len(low))
    around = (low < mean) & (mean < high)
    centre = mean[around]
    mass = erf((high[around] - centre) * _ROOT_HALF) + erf((centre - low[around]) * _ROOT_HALF)
    values[around] = np.log(mass / 2) + centre**2 / 2

    low, high, mean = low[~around], high[~around], mean[~around]
    near = np.where(mean <= low, low, high)
    gap, width = np.abs(near - mean), high - low
    beyond = np.exp(-width * (gap + width / 2)) * erfcx((gap + width) * _ROOT_HALF)
    mass = np.maximum(erfcx(gap * _ROOT_HALF) - beyond, 1e-300)
    values[~around] = np.log(mass / 2) + near * (mean - near / 2)
    result[filled] = values
    return result


def _log_crossing(lower: Array, upper: Array, mean: Array, gamma: float) -> Array:
    """Return log P(the noisy estimate is in a piece, and the estimate on its less likely side).

    Each piece lies on one side of −γ·mean, where the estimate is as likely above zero as below.
    The integrand is then a normal density times Mills' ratio, which is smooth. The offset is
    that of ``_log_mass`` for the noisy estimate.
    """
    result = np.full(lower.shape, -np.inf)
    filled = lower < upper
    root, mean = np.sqrt(gamma), np.broadcast_to(mean, lower.shape)[filled]
    low, high = lower[filled] / root, upper[filled] / root
    peak = np.clip(0, low, high)
    reach = np.hypot(peak, _REACH)
    low, high = np.maximum(low, -reach), np.minimum(high, reach)
    half = (high - low) / 2
    y = (low + half)[:, None] + half[:, None] * _NODES
    mills = erfcx(np.abs(y + root * mean[:, None]) / np.sqrt(2 + 2 * gamma))
    integral = half * ((np.exp((peak[:, None] - y) * (peak[:, None] + y) / 2) * mills) @ _WEIGHTS)
    share = gamma / (1 + gamma)
    scaled = np.maximum(integral * np.sqrt(share / (8 * np.pi)), 1e-300)
    result[filled] = np.log(scaled) - (peak**2 + share * mean**2) / 2
    return result


def _log_less(mass: Array, part: Array) -> Array:
    """Take from a mass a part that is at most half of it."""
    ratio = np.exp(np.minimum(part - np.where(np.isfinite(mass), mass, 0), 0))
    return mass + np.log1p(-np.minimum(ratio, 0.5))


def log_tails(lower: Array, upper: Array, mean: Array, gamma: float) -> tuple[Array, Array]:
    """Return the log probabilities that the estimate is below and above zero, given selection.

    With ``gamma`` > 0 the set truncates the estimate plus independent noise of that variance.
    """
    mean = mean[:, None]
    middle, spread = -gamma * mean, np.sqrt(1 + gamma)
    sides = (lower, np.minimum(upper, middle)), (np.maximum(lower, middle), upper)
    below, above = (_log_mass(a / spread, b / spread, mean / spread) for a, b in sides)
    if gamma > 0:
        up, down = (_log_crossing(a, b, mean, gamma) for a, b in sides)
        below = np.logaddexp(_log_less(below, up), down)
        above = np.logaddexp(_log_less(above, down), up)
    odds = np.logaddexp.reduce(above, axis=1) - np.logaddexp.reduce(below, axis=1)
    return -np.logaddexp(0, odds), -np.logaddexp(0, -odds)
