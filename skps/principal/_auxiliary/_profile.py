"""Tests and intervals from the profile of the distance, for linear functions of the parameters.

The effects are ratios in disguise, and Wald intervals for them miss when the levels' mixtures are
alike. The rise in the distance does not depend on how the model is written. It is referred to
the law of the conditional likelihood ratio (Moreira 2003): χ² on one degree of freedom when
identification is strong, and on one more than the spare moments when there is none.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, stdtr

from skps.inference import invert_test
from skps.inputs import Array

from ._distance import Distance

# Gauss-Legendre nodes, squared to crowd the upper tail of the spare moments' χ².
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)
_TAILS, _MASSES = ((_NODES + 1) / 2) ** 4, 2 * _WEIGHTS * ((_NODES + 1) / 2) ** 3


@dataclass(frozen=True, eq=False)
class Optimum:
    """The distance's local minima, best first, and the degrees of freedom of its scatter."""

    distance: Distance
    modes: list[tuple[Array, float]]
    df: float

    @cached_property
    def covariance(self) -> Array:
        """The inverse of the information at the best minimum."""
        return np.linalg.inv(self.distance.information(self.distance.jacobian(self.modes[0][0])))

    @cached_property
    def noise(self) -> Array:
        """The information on the means that is only sampling error."""
        return self.distance.noise(self.modes[0][0])


@dataclass(frozen=True, eq=False)
class Profile:
    """Inference on ``rows @ parameters``, times ``unit``.

    ``slack`` is each estimand's further, independent, standard error.
    """

    optimum: Optimum
    rows: Array
    slack: Array
    limits: tuple[float, float]
    unit: float = 1.0

    @cached_property
    def _variance(self) -> Array:
        return ((self.rows @ self.optimum.covariance) * self.rows).sum(axis=1) + self.slack**2

    @cached_property
    def _inflation(self) -> Array:
        """Each estimand's sandwich variance, over the one that the weights imply."""
        distance, best = self.optimum.distance, self.optimum.modes[0][0]
        pull = self.rows @ self.optimum.covariance @ distance.jacobian(best).T
        return 1 + ((pull @ distance.scatter - pull) * pull).sum(axis=1) / self._variance

    @cached_property
    def strength(self) -> Array:
        """Each estimand's information over that from noise, like a first-stage F statistic."""
        pull = (self.rows @ self.optimum.covariance)[:, self.optimum.distance.model.n_shares :]
        ratio = self._variance / np.maximum(((pull @ self.optimum.noise) * pull).sum(axis=1), 1e-30)
        # With no more variation than a constant has, there is neither information nor noise.
        return np.where(self._variance > np.ptp(self.limits) ** 2, 0, ratio)

    @property
    def estimate(self) -> Array:
        """The estimates."""
        return self.unit * (self.rows @ self.optimum.modes[0][0]).clip(*self.limits)

    @property
    def std_error(self) -> Array:
        """Delta-method standard errors, which the intervals do not use."""
        return self.unit * np.sqrt(self._variance * self._inflation)

    def _tail(self, j: int, rise: float) -> float:
        n_spare = self.optimum.distance.model.n_spare
        rise = max(rise, 1e-300) / self._inflation[j]
        spare = chdtri(n_spare, _TAILS) if n_spare else np.zeros(len(_TAILS))
        left = rise * (1 - spare / (rise + self.strength[j] * (n_spare + 1))).clip(0)
        return min(float(_MASSES @ stdtr(self.optimum.df, -np.sqrt(left))) * 2, 1.0)

    def _rise(self, j: int, value: float, visited: list[Array]) -> float:
        """Hold an estimand at a value, starting from the nearest point visited."""
        row = self.rows[j]
        tightness = 1 / max(self.slack[j], 1e-2 * min(self._variance[j] ** 0.5, 0.1))
        start = min(visited, key=lambda x: abs(row @ x - value))
        x, distance = self.optimum.distance.minimise(start, (tightness * row, tightness * value))
        visited.append(x)
        return max(distance - self.optimum.modes[0][1], 0)

    @cached_property
    def p_value(self) -> Array:
        """Two-sided p-values for zero."""
        rises = [
            min(self._rise(j, 0.0, [x]) for x, _ in self.optimum.modes)
            for j in range(len(self.rows))
        ]
        return np.array([self._tail(j, rise) for j, rise in enumerate(rises)])

    def _hull(self, j: int, alpha: float) -> tuple[float, float]:
        critical = brentq(lambda root: self._tail(j, root**2) - alpha, 0, 1e8, xtol=1e-6)
        step = min(1.05 * critical * self._variance[j] ** 0.5, np.ptp(self.limits) / 8)
        ends: list[float] = []
        for x, distance in self.optimum.modes:
            inside = float(np.clip(self.rows[j] @ x, *self.limits))
            rise = distance - self.optimum.modes[0][1]
            if rise >= critical**2 or (ends and min(ends) <= inside <= max(ends)):
                continue
            visited, known = [x], {inside: rise}

            def excess(value: float, visited: list = visited, known: dict = known) -> float:
                if value not in known:
                    known[value] = self._rise(j, value, visited)
                return known[value] ** 0.5 - critical

            ends += invert_test(excess, inside, step, self.limits, tolerance=1e-3)
        if self.p_value[j] >= alpha:
            ends.append(0.0)
        return min(ends), max(ends)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """Return the hull of the values that the test accepts."""
        ends = self.unit * np.array([self._hull(j, alpha) for j in range(len(self.rows))])
        return ends[:, 0], ends[:, 1]
