"""Inference on bounds that are maxima or minima, by inverting a test of all their inequalities.

An interval around whichever inequality happens to bind misses too often where two nearly tie.
The conditional chi-squared test of Cox and Shi (2023) does not: it measures the distance from
the estimates to the set that the inequalities allow, and takes its degrees of freedom from the
number that bind at the nearest point. It has no tuning parameter.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.special import fdtrc

from skps.inference import Bounds
from skps.inputs import Array, check_alpha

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

    def _path(self, row: int, side: int) -> list[float]:
        """List values from a limit of the range in to the bound, zero among them."""
        bound, limit = (self.lower, self.upper)[side][row], self.limits[side]
        values = bound + (limit - bound) * _STEPS
        values[-1] = limit
        values = np.unique(np.r_[values, [0.0] * int(bound * limit < 0)])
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

    def _p_value(self, row: int) -> float:
        if self.lower[row] <= 0 <= self.upper[row]:
            return 1.0
        side = int(self.upper[row] < 0)
        beyond = [value for value in self._path(row, side) if value * self.lower[row] <= 0]
        return max(map(self.tests[row], beyond))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the confidence limits."""
        check_alpha(alpha)
        ends = [[self._end(row, side, alpha) for side in (0, 1)] for row in range(len(self.names))]
        return pd.DataFrame(ends, index=self.names, columns=["lower", "upper"])

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the bounds, their errors, the confidence limits and the p-value for zero."""
        p_values = [self._p_value(row) for row in range(len(self.names))]
        return super().summary(alpha).assign(p_value=p_values)
