"""Inference under latent ignorability, where the complier effect is a difference of two ratios."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skps.inference import Fieller, Wald, critical_value, t_p_value
from skps.inputs import Array

_STEPS = np.linspace(-1, 1, 25)
_UNIT_SQUARE = np.array([[0.0, 0.0], [1.0, 1.0]])


def _search(cost: Callable[[Array], Array], box: Array, known: Array) -> tuple[Array, float]:
    """Minimise over pairs of means, (2, m), on ever finer grids; ``known`` is also tried."""
    best, centre, reach = known, box.mean(axis=0), np.ptp(box, axis=0) / 2
    offsets = np.array(np.meshgrid(_STEPS, _STEPS)).reshape(2, -1)
    for _ in range(9):
        grid = (centre[:, None] + reach[:, None] * offsets).clip(*box[:, :, None])
        points = np.column_stack([best, grid])
        costs = cost(points)
        best = centre = points[:, costs.argmin()]
        reach = reach / 4
    return best, float(costs.min())


@dataclass(frozen=True, eq=False)
class LatentMeans:
    """The intention-to-treat and complier effects, from the compliers' means μ₀ and μ₁.

    ``moments`` holds the effects of assignment on YR(1 − D), YRD, R(1 − D), RD and D, for an
    outcome from 0 to 1. Each mean is a ratio whose denominator may be near zero, where the delta
    method fails. So the test minimises Anderson and Rubin's statistic for the two ratios over the
    means in [0, 1] that agree with the hypothesis.
    """

    moments: Wald
    scale: float

    def _conditions(self, means: Array) -> tuple[Array, Array]:
        """The two ratios' residuals and the share of compliers, (m, 3), and their covariance."""
        rows = np.tile(np.eye(5)[[0, 1, 4]], (means.shape[1], 1, 1))
        rows[:, 0, 2], rows[:, 1, 3] = -means
        covariance = rows @ self.moments.covariance @ rows.swapaxes(1, 2)
        # The floor serves data without noise in some moment, such as perfect compliance.
        floor = 1e-10 * np.trace(self.moments.covariance)
        return rows @ self.moments.center, covariance + floor * np.eye(3)

    def _given(self, means: Array) -> tuple[Array, Array, Array]:
        """The statistic, and the share of compliers and its variance were the means true."""
        values, covariance = self._conditions(means)
        statistic = np.zeros(len(values))
        for k in (0, 1):
            slope = covariance[:, k] / covariance[:, k, k, None]
            statistic += values[:, k] ** 2 / covariance[:, k, k]
            values = values - slope * values[:, k, None]
            covariance = covariance - slope[:, :, None] * covariance[:, None, k]
        return statistic, values[:, 2], covariance[:, 2, 2]

    @cached_property
    def _ratios(self) -> Fieller:
        return Fieller(Wald(self.moments.center[:4], self.moments.covariance[:4, :4], self._df))

    @property
    def _df(self) -> float:
        return float(np.ravel(self.moments.df)[:4].mean())

    @property
    def on_boundary(self) -> bool:
        """Whether a ratio leaves the range of the outcome, so that the fit is held at its edge."""
        return bool((np.abs(self._ratios.estimate - 0.5) > 0.5 + 1e-9).any())

    @cached_property
    def _fit(self) -> tuple[Array, float]:
        means = self._ratios.estimate.clip(0, 1)
        if not self.on_boundary:
            return means, 0.0
        return _search(lambda points: self._given(points)[0], _UNIT_SQUARE, means)

    @property
    def estimate(self) -> Array:
        """The two effects."""
        means = self._fit[0]
        return self.scale * np.diff(means) * np.r_[self._given(means[:, None])[1], 1]

    @property
    def std_error(self) -> Array:
        """Delta-method standard errors, which the intervals do not use."""
        means, (*_, size0, size1, share) = self._fit[0], self.moments.center
        complier = np.array([-1 / size0, 1 / size1, 0])
        slopes = np.array([share * complier + np.r_[0, 0, np.diff(means)], complier])
        covariance = self._conditions(means[:, None])[1][0]
        return self.scale * np.sqrt(np.diag(slopes @ covariance @ slopes.T))

    @property
    def p_value(self) -> Array:
        """P-values for no effect. Assignment also has none if there are no compliers."""
        means, least = self._fit

        def without_compliers(points: Array) -> Array:
            statistic, share, variance = self._given(points)
            return statistic + share**2 / variance

        equal = _search(lambda points: self._given(points[[0, 0]])[0], _UNIT_SQUARE, means)[1]
        nobody = _search(without_compliers, _UNIT_SQUARE, means)[1]
        roots = np.sqrt(np.maximum(np.array([min(equal, nobody), equal]) - least, 0))
        return t_p_value(roots, np.ones(2), self._df)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """Return the least and greatest effects among the means that the test accepts."""
        means, least = self._fit
        limit = least + critical_value(alpha, self._df) ** 2
        level = max(float(t_p_value(np.sqrt(limit), np.ones(()), self._df)), 1e-100)
        box = np.array(self._ratios.interval(level)).clip(0, 1)

        def furthest(side: int, of_assignment: bool) -> float:
            def cost(points: Array) -> Array:
                statistic, share, variance = self._given(points)
                effect = side * (points[1] - points[0])
                if of_assignment:
                    slack = np.sqrt(np.maximum(limit - statistic, 0) * variance)
                    effect = effect * share + np.abs(effect) * slack
                return np.where(statistic <= limit, -effect, np.inf)

            return -side * self.scale * _search(cost, box, means)[1]

        lower, upper = ([furthest(side, True), furthest(side, False)] for side in (-1, 1))
        return np.array(lower), np.array(upper)
