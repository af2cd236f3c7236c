"""The studentized test that matched differences exceed a null mean, and its inversions."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtri

from skps.inference import invert_test
from skps.inputs import Array, InputError

from ._reference import (
    MAX_GAMMA,
    Sizes,
    exact_tail,
    resampled_tail,
    saddlepoint_tail,
    tail_bound,
    tilt,
)

FEW_PAIRS = 100

_LOG2_PATTERNS_BY_DEFAULT = 16.5
_LOG2_PATTERNS_AT_MOST = 22
_SADDLEPOINT_FROM = 30
_NEGLIGIBLE = 1e-9


def worst_case_scores(excess: Array, gamma: float) -> Array:
    """Return a − κ|a| for each excess a over the null, in units of the largest."""
    size = np.abs(excess)
    return (excess - tilt(gamma) * size) / (size.max(initial=0) or 1)


def self_normalised(scores: Array) -> float:
    """Return Σ score / √Σ score², which orders samples of one size as the t statistic does."""
    return float(scores.sum() / (np.linalg.norm(scores) or 1))


def t_statistic(scores: Array) -> float:
    """Return the mean over its standard error; infinite for equal scores other than zero."""
    if np.ptp(scores) == 0:
        return float(np.copysign(np.inf, scores[0])) if scores[0] else 0.0
    return float(scores.mean() / scores.std(ddof=1) * np.sqrt(len(scores)))


def excess_skewness(scores: Array, gamma: float) -> float:
    """Estimate how much more the sum of the scores is skewed to the left than its reference is.

    Far from the null, the central third moment mistakes tight positive scores for skewness, and
    the moment about zero mistakes spread-out ones. Only what both of them show is counted.
    """
    kappa = tilt(gamma)
    scores = scores[scores != 0]
    sizes = np.abs(scores) / (1 - kappa * np.sign(scores))
    squares, centred = sizes**2, scores - scores.mean()
    if (variation := centred @ centred) == 0:
        return 0.0
    expected = -2 * kappa * (squares @ sizes) / np.sqrt(1 - kappa**2) / squares.sum() ** 1.5
    central = centred**2 @ centred / variation**1.5 - expected
    # Σ score³, less its regression on Σ score under the reference.
    residual = (1 + 3 * kappa**2) * (squares - squares @ squares / squares.sum()) @ scores
    return float(max(-max(central, residual / (scores @ scores) ** 1.5), 0))


def discount(statistic: float, skewness: float) -> float:
    """Solve the Cornish-Fisher equation, statistic = z + 2 × skewness × (2z² + 1)/6, for z.

    The factor 2 is from simulation: the samples that reject falsely are those that missed the long
    tail, so they understate the skewness.
    """
    shifted = statistic - skewness / 3
    return float(2 * shifted / (1 + np.sqrt(1 + 8 * skewness * max(shifted, 0) / 3)))


@dataclass(frozen=True)
class StudentizedTest:
    """The one-sided test, with its choice of reference distribution."""

    seed: int
    n_draws: int = 10_000
    method: str = "auto"
    correct_skew: bool = True

    def run(self, excess: Array, gamma: float) -> tuple[float, str]:
        """Test that the mean effect behind ``excess`` is at most 0; give p and how it was found."""
        if not excess.any():
            return 1.0, "exact"
        scores, sizes = worst_case_scores(excess, gamma), Sizes.of(excess)
        threshold = self_normalised(scores)
        if self.correct_skew:
            # This only lowers the threshold, so the test stays valid for constant effects.
            threshold = discount(threshold, excess_skewness(scores, gamma))
        auto = self.method == "auto"
        if self.method == "exact" and sizes.log2_patterns > _LOG2_PATTERNS_AT_MOST:
            raise InputError(
                f"method='exact' would enumerate 2^{sizes.log2_patterns:.0f} sign patterns of "
                f"{len(excess):,} pairs. The limit is 2^{_LOG2_PATTERNS_AT_MOST}: use 'auto'."
            )
        if self.method == "exact" or (auto and sizes.log2_patterns <= _LOG2_PATTERNS_BY_DEFAULT):
            return exact_tail(threshold, sizes, gamma), "exact"
        if auto and sizes.effective_count(gamma) >= _SADDLEPOINT_FROM:
            tail = saddlepoint_tail(threshold, sizes, gamma)
            if tail is not None:
                return tail, "saddlepoint"
        if auto and (bound := tail_bound(threshold, gamma)) < _NEGLIGIBLE:
            return bound, "bound"
        resample = partial(resampled_tail, threshold, sizes, gamma, self.n_draws, self.seed)
        tail = resample()
        if auto and tail < 10 / self.n_draws:
            tail = resample(rare=True)
        return tail, "resample"

    def p_value(self, excess: Array, gamma: float) -> float:
        """Return the one-sided p-value."""
        return self.run(excess, gamma)[0]

    def sensitivity_value(self, excess: Array, alpha: float) -> float:
        """Find the Γ up to which the test rejects; 1 if it does not even there."""

        def lost(log_gamma: float) -> float:
            return -_evidence(self.p_value(excess, np.exp(log_gamma)), alpha)

        if lost(0) >= 0:
            return 1.0
        return float(np.exp(invert_test(lost, 0, 0.5, (0, np.log(MAX_GAMMA)), tolerance=1e-5)[1]))

    def lower_limit(self, differences: Array, gamma: float, alpha: float) -> float:
        """Find the least mean that is not rejected, which is positive exactly if 0 is rejected."""

        def rejection(null: float) -> float:
            return _evidence(self.p_value(differences - null, gamma), alpha)

        mean = float(differences.mean())
        step = (max(differences.std(), 1e-4 * abs(mean)) or 1) / np.sqrt(len(differences))
        # The p-value of few pairs moves in steps, so the search is kept to the right side of 0.
        floor, ceiling = (0, np.inf) if rejection(0) > 0 else (-np.inf, 0)
        start = min(mean + 1e-6 * step, ceiling)
        limit = invert_test(rejection, start, 2 * step, (floor, start), tolerance=1e-5)[0]
        return min(max(limit, floor + 1e-9 * step), mean)

    def interval(self, differences: Array, gamma: float, alpha: float) -> tuple[float, float]:
        """Invert the test in both directions, at half of ``alpha`` each."""
        lower, upper = (self.lower_limit(s * differences, gamma, alpha / 2) for s in (1, -1))
        return lower, 0 - upper

    def two_sided(self, excess: Array, gamma: float) -> float:
        """Double the smaller of the one-sided p-values."""
        return min(2 * self.p_value(excess, gamma), 2 * self.p_value(-excess, gamma), 1.0)


def _evidence(p_value: float, alpha: float) -> float:
    """Positive where p < alpha, on the normal scale, where a root is found in few steps."""
    return float(ndtri(alpha) - ndtri(np.clip(p_value, 1e-300, 1 - 1e-12)))
