"""Inference on bounds that are maxima or minima, by inverting a test of all their inequalities.

An interval around whichever inequality happens to bind misses too often where two nearly tie.
The conditional chi-squared test of Cox and Shi (2023) does not: it measures the distance from
the estimates to the set that the inequalities allow, and takes its degrees of freedom from the
number that bind at the nearest point. It has no tuning parameter.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.special import fdtrc

from skps.inputs import Array, check_alpha

from ._bounds import Bounds

_STEPS = np.linspace(0, 1, 25) ** 2


def nonnegative_fit(matrix: Array, target: Array) -> tuple[Array, float]:
    """Return the nonnegative least-squares coefficients and their squared residual."""
    coef, norm = nnls(matrix, target, maxiter=50 * matrix.shape[1])
    return coef, float(norm) ** 2


def binding_p_value(distance: float, n_binding: int, df: float) -> float:
    """Refer a squared distance to Hotelling's law, which is chi-squared in a large sample."""
    if n_binding < 1 or distance < 1e-9:
        return 1.0
    spare = max(df - n_binding + 1, 1)
    return float(fdtrc(n_binding, spare, distance * spare / (n_binding * max(df, n_binding))))


def inequality_p_value(moments: Array, covariance: Array, df: float) -> float:
    """Test that the expectation of every moment is at least zero."""
    if moments.min() >= 0:
        return 1.0
    scale = np.sqrt(np.maximum(np.diag(covariance), 1e-24))
    root = np.linalg.cholesky(covariance / np.outer(scale, scale) + 1e-7 * np.eye(len(scale)))
    multipliers, _ = nonnegative_fit(root.T, -np.linalg.solve(root, moments / scale))
    distance = float(((root.T @ multipliers) ** 2).sum())
    return binding_p_value(distance, int((multipliers > 1e-6 * multipliers.max()).sum()), df)


@dataclass(frozen=True, eq=False)
class InvertedBounds(Bounds):
    """Bounds whose interval is the hull of the values that each estimand's test accepts.

    ``tests`` map a value of the estimand to a p-value, and ``limits`` are finite.
    """

    tests: Sequence[Callable[[float], float]] = ()

    def _path(self, row: int, side: int, null: float = 0.0) -> list[float]:
        """List values from a limit of the range in to the bound, the null among them."""
        bound, limit = (self.lower, self.upper)[side][row], self.limits[side]
        values = bound + (limit - bound) * _STEPS
        values[-1] = limit
        values = np.unique(np.r_[values, [null] * int((bound - null) * (limit - null) < 0)])
        return list(values[::-1] if side else values)

    def _end(self, row: int, side: int, alpha: float) -> float:
        test = self.tests[row]
        *path, bound = self._path(row, side)
        place = next((j for j, value in enumerate(path) if test(value) >= alpha), len(path))
        inside = [*path, bound][place]
        if place == 0:
            return inside
        outside = path[place - 1]
        for _ in range(16):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if test(middle) >= alpha else (inside, middle)
        return inside

    def _p_value(self, row: int, null: float) -> float:
        if self.lower[row] <= null <= self.upper[row]:
            return 1.0
        path = self._path(row, int(self.upper[row] < null), null)
        beyond = [value for value in path if (value - null) * (self.lower[row] - null) <= 0]
        return max(map(self.tests[row], beyond), default=0.0)

    def p_value(self, null: float = 0.0) -> Array:
        """Return the least error level at which the interval excludes ``null``."""
        return np.array([self._p_value(row, null) for row in range(len(self.names))])

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """Return the lower and upper confidence limits."""
        check_alpha(alpha)
        rows = range(len(self.names))
        lower, upper = (np.array([self._end(row, side, alpha) for row in rows]) for side in (0, 1))
        return lower, upper
