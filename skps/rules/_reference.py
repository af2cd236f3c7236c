"""The reference distribution of the studentized statistic under the worst hidden bias.

With κ = (Γ − 1)/(Γ + 1), pair i of size wᵢ > 0 scores (1 − κ)wᵢ with probability Γ/(1 + Γ) and
−(1 + κ)wᵢ otherwise. The t statistic of the scores is an increasing function of their
self-normalised sum, Σ score / √Σ score², so every function here gives the upper tail of that sum.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, gammaln, ndtr

from skps.inputs import Array, check_number

MAX_GAMMA = 1e6

# Sums that differ only by rounding error are ties, and count against rejection.
_TIE = 1e-8
_DRAWN_SINGLY = 500
_BLOCK = 2**16


def check_gamma(gamma: float) -> None:
    """Refuse a bound on the odds ratio below 1, or too large to compute with."""
    check_number("gamma", gamma, 1, MAX_GAMMA)


def tilt(gamma: float) -> float:
    """Return κ, the mean of a sign that is positive with odds Γ."""
    return (gamma - 1) / (gamma + 1)


@dataclass(frozen=True, eq=False)
class Sizes:
    """The distinct non-zero sizes of the differences, ascending to 1, and the count of each."""

    values: Array
    counts: Array

    @classmethod
    def of(cls, differences: Array) -> "Sizes":
        """Tabulate differences that are not all zero."""
        sizes = np.abs(differences)
        values, counts = np.unique((sizes / sizes.max()).round(11), return_counts=True)
        return cls(values[values > 0], counts[values > 0])

    @property
    def log2_patterns(self) -> float:
        """The binary logarithm of the number of sign patterns that ties leave distinct."""
        return float(np.log2(self.counts + 1).sum())

    def effective_count(self, gamma: float) -> float:
        """Count the pairs as if of equal size and at Γ = 1; few if a handful dominate."""
        squares = self.values**2
        count = (self.counts @ squares) ** 2 / (self.counts @ squares**2)
        return float((1 - tilt(gamma) ** 2) * count)


def _reaches(threshold: float, kappa: float, negative: Array, totals: Array) -> Array:
    """Tell which patterns reach the threshold, from Σw and Σw² over their negative pairs."""
    total = (1 - kappa) * totals[0] - 2 * negative[0]
    squares = (1 - kappa) ** 2 * totals[1] + 4 * kappa * negative[1]
    return total >= (threshold - _TIE) * np.sqrt(squares)


def exact_tail(threshold: float, sizes: Sizes, gamma: float) -> float:
    """Enumerate how many pairs of each size are negative."""
    sums, mass = np.zeros((2, 1)), np.ones(1)
    for value, count in zip(sizes.values, sizes.counts, strict=True):
        k = np.arange(count + 1)
        log_ways = gammaln(count + 1) - gammaln(k + 1) - gammaln(count - k + 1)
        binomial = np.exp(log_ways + (count - k) * np.log(gamma) - count * np.log1p(gamma))
        sums = (np.outer([value, value**2], k)[:, :, None] + sums[:, None]).reshape(2, -1)
        mass = np.outer(binomial, mass).ravel()
    return min(float(mass @ _reaches(threshold, tilt(gamma), sums, sums[:, -1])), 1.0)


def resampled_tail(
    threshold: float, sizes: Sizes, gamma: float, n_draws: int, seed: int, *, rare: bool = False
) -> float:
    """Draw sign patterns, from the same uniforms at every Γ, and count the observed one too.

    Beyond the 500 largest, pairs are too small to matter singly. They are pooled into one binomial
    with the first three moments of their sum, so the cost does not grow with the sample.

    A ``rare`` tail is found by importance sampling: the draws are steered to the threshold, and
    weighted by their likelihood ratio, which depends only on Σw over the negative pairs.
    """
    rng = np.random.default_rng(seed)
    descending = np.repeat(sizes.values, sizes.counts)[::-1]
    large, small = descending[:_DRAWN_SINGLY], descending[_DRAWN_SINGLY:]
    count, pooled = 0, 0.0
    if len(small):
        count = round((small @ small) ** 3 / (small**2 @ small) ** 2)
        pooled = np.sqrt(small @ small / count)
    values, counts = np.r_[large, pooled], np.r_[np.ones(len(large)), count]
    powers = np.stack([values, values**2])
    push = _push(threshold, powers, counts, gamma) if rare else 0.0
    chances = 1 / (1 + gamma * np.exp(np.minimum(push * values, 100)))
    # Sixteen random bits a sign are four times as fast as a uniform; rounding down is safe.
    cuts = (chances[:-1] * 2**16).astype(np.uint16)
    rows = _BLOCK // len(large) // 4 * 4
    sums = np.empty((2, n_draws + rows))
    for start in range(0, n_draws, rows):
        bits = rng.bit_generator.random_raw(rows // 4 * len(large)).view(np.uint16)
        negative = (bits.reshape(rows, -1) < cuts).astype(float)
        sums[:, start : start + rows] = powers[:, :-1] @ negative.T
    sums = sums[:, :n_draws]
    if count:
        sums += np.outer(powers[:, -1], rng.binomial(count, chances[-1], n_draws))
    reached = _reaches(threshold, tilt(gamma), sums, powers @ counts)
    if not (rare and reached.any()):
        return (1 + int(reached.sum())) / (1 + n_draws)
    if_none_negative = -counts @ (np.log1p(1 / gamma) + np.log1p(-chances))
    return float(np.exp(if_none_negative + push * sums[0, reached]).sum() / n_draws)


def _push(threshold: float, powers: Array, counts: Array, gamma: float) -> float:
    """Find how far to lower the log odds of a negative sign, per unit of size.

    It is far enough once the mean pattern reaches the threshold, or has no negative pair.
    """
    pushes = np.geomspace(1e-2, 1e4, 100)
    negative = counts * expit(-np.log(gamma) - np.outer(pushes, powers[0]))
    enough = _reaches(threshold, tilt(gamma), powers @ negative.T, powers @ counts)
    enough |= negative.sum(axis=1) < 0.5
    return float(pushes[enough].min(initial=pushes[-1]))


def tail_bound(threshold: float, gamma: float) -> float:
    """Bound the tail from above, whatever the sizes.

    The sum of the scores has a sub-Gaussian upper tail with variance (1 − κ²)Σw², and the sum of
    their squares is at least (1 − κ)²Σw².
    """
    return float(np.exp(-(max(threshold, 0) ** 2) / (2 * gamma)))


def saddlepoint_tail(threshold: float, sizes: Sizes, gamma: float) -> float | None:
    """Approximate the tail by Barndorff-Nielsen's r* formula; None at the edge of the support.

    The boundary Σ score = threshold × √Σ score² is replaced by its tangent at the most likely
    point, which leaves a weighted sum of independent signs. A last factor restores the curvature.
    """
    kappa, chance = tilt(gamma), gamma / (1 + gamma)
    values, counts = _binned(sizes)
    scale = np.sqrt((1 - kappa**2) * (counts @ values**2))
    w = values / scale
    squares = w**2
    # Whole-number outcomes put the sum on a lattice, whose half step belongs to the tail.
    threshold -= np.diff(sizes.values, prepend=0).min() / scale
    # The formula is 0/0 at the centre, where the tail is too flat for this nudge to matter.
    threshold = threshold if abs(threshold) > 1e-3 else -1e-3
    theta, norm, log_odds = 0.0, 1.0, np.log(gamma)
    for _ in range(40):
        slope = 2 * w + 2 * kappa * threshold / norm * squares
        target = threshold * (norm + 1 / norm) / 2
        tilted = expit(log_odds + theta * slope)
        shift, spread = counts * (tilted - chance), counts * tilted * (1 - tilted)
        variance = spread @ slope**2
        if variance < 1e-3:
            return None
        gap = target - shift @ slope
        moved = np.sqrt(1 - 4 * kappa * (shift @ squares)) - norm
        if abs(gap) + abs(moved) < 1e-9:
            break
        theta, norm = theta + gap / variance, norm + moved
    else:
        return None
    exponent = theta * slope
    cumulant = counts @ (np.logaddexp(0, log_odds + exponent) - np.log1p(gamma) - chance * exponent)
    root = np.copysign(np.sqrt(2 * (theta * target - cumulant)), theta)
    residual = spread @ squares**2 - (spread @ (squares * slope)) ** 2 / variance
    curvature = 1 - 4 * kappa**2 * theta * threshold * residual / norm**3
    if curvature <= 0:
        return None
    score = theta * np.sqrt(variance * curvature)
    return float(ndtr(-root - np.log(score / root) / root))


def _binned(sizes: Sizes) -> tuple[Array, Array]:
    """Merge sizes within 2% of each other, keeping their sum of squares."""
    bins = (-50 * np.log(sizes.values)).astype(int)
    counts = np.bincount(bins, sizes.counts)
    squares = np.bincount(bins, sizes.counts * sizes.values**2)
    return np.sqrt(squares[counts > 0] / counts[counts > 0]), counts[counts > 0]
