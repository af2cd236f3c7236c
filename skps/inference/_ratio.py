"""Confidence sets for a ratio that hold however small its denominator is."""

from dataclasses import dataclass

import numpy as np

from skps.inputs import Array

from ._wald import Wald, critical_value, t_p_value


@dataclass(frozen=True, eq=False)
class Fieller:
    """Inference on k ratios a/b, by inverting the t test of a − θb = 0.

    With an instrument this is the Anderson-Rubin set. It may be two rays or the whole line.
    ``parts`` holds the k numerators and then the k denominators; the test has the numerators'
    degrees of freedom.
    """

    parts: Wald

    def _terms(self) -> tuple[Array, Array, Array, Array, Array, Array]:
        center, covariance = self.parts.center, self.parts.covariance
        k = len(center) // 2
        variance = np.diag(covariance)
        df = np.broadcast_to(self.parts.df, 2 * k)[:k]
        return center[:k], center[k:], variance[:k], np.diag(covariance, k), variance[k:], df

    @property
    def estimate(self) -> Array:
        """The ratios."""
        a, b, *_ = self._terms()
        with np.errstate(divide="ignore", invalid="ignore"):
            return a / b

    @property
    def std_error(self) -> Array:
        """Delta-method standard errors, which the intervals do not use."""
        _, b, var_a, cov, var_b, _ = self._terms()
        ratio = self.estimate
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.sqrt(np.maximum(var_a - 2 * ratio * cov + ratio**2 * var_b, 0)) / np.abs(b)

    @property
    def p_value(self) -> Array:
        """Two-sided p-values for a ratio of zero."""
        a, _, var_a, _, _, df = self._terms()
        return t_p_value(a, np.sqrt(var_a), df)

    def sets(self, alpha: float) -> list[list[tuple[float, float]]]:
        """Return each ratio's confidence set as a list of intervals."""
        a, b, var_a, cov, var_b, df = self._terms()
        q = critical_value(alpha, df) ** 2
        rows = zip(b**2 - q * var_b, a * b - q * cov, a**2 - q * var_a, strict=True)
        return [_below_zero(*map(float, row)) for row in rows]

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """Return the hull of each set."""
        sets = self.sets(alpha)
        return np.array([s[0][0] for s in sets]), np.array([s[-1][1] for s in sets])


def _below_zero(a: float, b: float, c: float) -> list[tuple[float, float]]:
    """Solve aθ² − 2bθ + c ≤ 0, which holds at the estimate."""
    discriminant = b * b - a * c
    if a <= 0 and discriminant <= 0:
        return [(-np.inf, np.inf)]
    if a == 0:
        return [(c / (2 * b), np.inf) if b > 0 else (-np.inf, c / (2 * b))]
    root = max(discriminant, 0) ** 0.5
    low, high = sorted(((b - root) / a, (b + root) / a))
    return [(low, high)] if a > 0 else [(-np.inf, low), (high, np.inf)]
