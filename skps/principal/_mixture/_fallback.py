"""Inference that leans on the mixture only where the mixture can bear it."""

from dataclasses import dataclass

import numpy as np

from skps.inference import Bounds, Inference, Result
from skps.inputs import Array


@dataclass(frozen=True, eq=False)
class Fallback:
    """The mixture's inference, but that of the bounds for the estimands marked in ``doubted``.

    Their estimate is the value within the bounds nearest to the mixture's, which is the moment
    estimate where the bounds meet. Only then has it a standard error.
    """

    mixture: Inference
    bounds: Bounds
    doubted: Array

    @property
    def estimate(self) -> Array:
        """The estimates."""
        own = self.mixture.estimate
        return np.where(self.doubted, np.clip(own, self.bounds.lower, self.bounds.upper), own)

    @property
    def _point(self) -> Array:
        return self.bounds.lower == self.bounds.upper

    @property
    def std_error(self) -> Array:
        """Their standard errors."""
        error = np.where(self._point, self.bounds.lower_error, np.nan)
        return np.where(self.doubted, error, self.mixture.std_error)

    @property
    def p_value(self) -> Array:
        """Two-sided p-values for zero."""
        return np.where(self.doubted, self.bounds.summary()["p_value"], self.mixture.p_value)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """Return the lower and upper limits."""
        wide = self.bounds.conf_int(alpha).to_numpy().T
        lower, upper = np.where(self.doubted, wide, self.mixture.interval(alpha))
        return lower, upper

    @property
    def basis(self) -> Array:
        """What each row of the summary rests on."""
        return np.where(self.doubted, np.where(self._point, "moments", "bounds"), "mixture")


def fall_back(result: Result, bounds: Bounds, doubted: Array) -> Result:
    """Replace the doubted rows of a result by what the bounds allow."""
    inference = Fallback(result.inference, bounds, doubted)
    return Result(result.names, inference, {**result.extra, "basis": inference.basis})
