"""Tests and intervals from the profile likelihood, for weak identification and the boundary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtr
from scipy.stats import ncx2

from skps.inference import invert_test
from skps.inputs import Array

from ._contrast import Contrast, Estimand
from ._maximize import maximize_given, off_boundary, starting_points
from ._selection import SelectionModel

_TINY = 1e-300


def cone_p_value(root: float, root_at_zero: float, dimension: int) -> float:
    """Return the p-value of a signed root of the likelihood ratio, allowing for the vertex at zero.

    With no effect the response probabilities drop out of the comparison of the arms, so the model
    is locally a cone, and its likelihood ratio is not χ² on one degree of freedom. At worst the
    cone fills ``dimension`` dimensions. The root is then |Z + ρ| − |ρ|, where Z is standard normal
    and |ρ| is the distance of the hypothesis from the vertex. This gives χ² on ``dimension``
    degrees of freedom at zero, and the usual test from about one standard error away.
    """
    usual = float(2 * ndtr(-abs(root)))
    if dimension == 1:
        return usual
    distance = min(abs(root - root_at_zero), 40)
    at_worst = ncx2.sf((distance + abs(root)) ** 2, dimension, distance**2)
    return max(usual, float(at_worst))


@dataclass(frozen=True, eq=False)
class ProfileTest:
    """The likelihood-ratio test of each value of one estimand.

    ``modes`` are the local maxima, the highest first. ``dimension`` is as in ``cone_p_value``.
    """

    model: SelectionModel
    modes: Array
    estimand: Estimand
    dimension: int

    @cached_property
    def estimate(self) -> float:
        """The maximum-likelihood estimate."""
        return float(self.estimand(self.modes[:1])[0])

    @cached_property
    def std_error(self) -> float:
        """The delta method's sandwich error, which takes a boundary as known."""
        gradient, spread = self.estimand.linearize(self.modes[0])
        influence = self.model.influence(self.modes[0], gradient[None])[0]
        return float(np.sqrt(self.model.table.variance(influence + spread)[0]))

    @cached_property
    def _peak(self) -> Array:
        return self.model.log_likelihood(self.modes[:1])[0]

    @cached_property
    def _starts(self) -> Array:
        return np.vstack([off_boundary(self.model, self.modes[:1]), starting_points(self.model)])

    def _root(self, contrast: Contrast, target: float, theta: Array) -> float:
        """The signed root of the likelihood ratio against ``theta``, on the normal scale.

        The rows' log likelihood ratios are their scores in the one direction that is being tested,
        wherever the two fits lie, so their design effect corrects for weights and clusters.
        """
        table = self.model.table
        score = self._peak - self.model.log_likelihood(theta[None])[0]
        effects = contrast.by_entry(self.modes[:1])[0]
        mean = effects @ table.shares
        ratio, gap = 2 * table.weights @ score, mean - target
        if ratio <= 0 or abs(gap) < 1e-10:
            return 0.0
        # The likelihood holds the covariates fixed, but the estimand averages over their law.
        inflation, df = table.design_effect(score, (effects - mean) * ratio / gap / table.size)
        root = np.sqrt(ratio / inflation)
        if np.isfinite(df):
            root = min(root, -ndtri(stdtr(df, -root)))
        return float(np.copysign(root, gap))

    def _global_root(self, contrast: Contrast, target: float) -> float:
        theta = maximize_given(self.model, contrast, target, self._starts)
        return self._root(contrast, target, theta)

    @cached_property
    def root_at_zero(self) -> float:
        """The evidence against no effect, in standard errors."""
        return self._global_root(*self.estimand.null(0.0))

    @cached_property
    def root_of_denominator(self) -> float:
        """The evidence that a ratio's denominator is not zero; infinite if there is none."""
        bottom = self.estimand.bottom
        return np.inf if bottom is None else self._global_root(bottom, 0.0)

    @property
    def p_value(self) -> float:
        """The p-value for no effect."""
        return cone_p_value(self.root_at_zero, self.root_at_zero, self.dimension)

    def _excess(self, root: float, alpha: float) -> float:
        """Positive where the test rejects, and close to linear in the value tested."""
        p_value = cone_p_value(root, self.root_at_zero, self.dimension)
        return float(ndtri(alpha / 2) - ndtri(max(p_value, _TINY) / 2))

    def interval(self, alpha: float) -> tuple[float, float]:
        """Return the hull of the values that the test accepts."""
        if 2 * ndtr(-abs(self.root_of_denominator)) >= alpha:
            return -np.inf, np.inf
        # Every piece of the confidence set holds a mode, so searching outward from the outermost
        # accepted ones misses none.
        accepted = [
            (value, theta)
            for value, theta in zip(self.estimand(self.modes), self.modes, strict=True)
            if self._excess(self._root(*self.estimand.null(value), theta), alpha) <= 0
        ]
        accepted.sort(key=lambda pair: pair[0])
        return self._limit(-1, *accepted[0], alpha), self._limit(1, *accepted[-1], alpha)

    def _limit(self, side: int, inside: float, theta: Array, alpha: float) -> float:
        """Follow one branch of the profile until it is rejected, then look for a higher branch."""
        model, null = self.model, self.estimand.null
        known = {0.0: self._excess(self.root_at_zero, alpha)}
        known[inside] = self._excess(self._root(*null(inside), theta), alpha)
        end = side * (1 - 1e-6 if self.estimand.bottom is None else np.inf)
        if side * inside < 0:
            inside, end = (0.0, end) if known[0.0] <= 0 else (inside, 0.0)
        unit = model.table.size**-0.5
        step = 2.2 * float(np.clip(self.std_error, 0.1 * unit, 3 * unit))

        def excess(value: float) -> float:
            nonlocal theta
            if value not in known:
                hypothesis = null(value)
                theta = maximize_given(model, *hypothesis, off_boundary(model, theta[None]))
                known[value] = self._excess(self._root(*hypothesis, theta), alpha)
            return known[value]

        for _ in range(len(self._starts)):
            if side * inside >= side * end:
                break
            limits = (min(inside, end), max(inside, end))
            inside = invert_test(excess, inside, step, limits, tolerance=1e-4)[side > 0]
            if inside == end:
                break
            theta = maximize_given(model, *null(inside), self._starts)
            best = self._excess(self._root(*null(inside), theta), alpha)
            if best > -2e-3:
                break
            known = {0.0: known[0.0], inside: best}
        return float(inside)


@dataclass(frozen=True, eq=False)
class Profiles:
    """Inference on several estimands, put back on the outcome's ``scale``."""

    tests: list[ProfileTest]
    scale: float

    @property
    def estimate(self) -> Array:
        """The maximum-likelihood estimates."""
        return self.scale * np.array([test.estimate for test in self.tests])

    @property
    def std_error(self) -> Array:
        """Delta-method standard errors, which the intervals do not use."""
        return self.scale * np.array([test.std_error for test in self.tests])

    @property
    def p_value(self) -> Array:
        """P-values for no effect."""
        return np.array([test.p_value for test in self.tests])

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """Return the lower and upper limits."""
        lower, upper = self.scale * np.array([test.interval(alpha) for test in self.tests]).T
        return lower, upper
