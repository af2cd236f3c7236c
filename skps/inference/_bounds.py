"""Inference on estimands that the data only bound."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr
from sklearn.utils.validation import check_is_fitted

from skps.inputs import Array, StudyEstimator, check_alpha

from ._result import refuse_rows
from ._wald import critical_value


@dataclass(frozen=True, eq=False)
class Bounds:
    """Estimated bounds, with the interval of Imbens and Manski (2004) for the estimand itself.

    The interval adds c standard errors at each end, where F(c + width/se) − F(−c) = 1 − α and se
    is the larger error. ``limits`` is the range that the estimand has by definition.
    """

    names: Sequence[Any] | pd.Index
    lower: Array
    upper: Array
    lower_error: Array
    upper_error: Array
    df: Array | float = np.inf
    limits: tuple[Any, Any] = (-np.inf, np.inf)

    def _miss(self, c: Array) -> Array:
        """The largest chance that adding c standard errors misses the estimand."""
        error = np.maximum(self.lower_error, self.upper_error)
        gap = np.maximum(self.upper - self.lower, 0)
        width = np.divide(gap, error, out=np.zeros(len(gap)), where=(error > 0) & (error < np.inf))
        df = np.minimum(self.df, 1e12)
        return stdtr(df, -c) + stdtr(df, -c - width)

    def bounds(self) -> pd.DataFrame:
        """Return the estimated bounds."""
        return pd.DataFrame({"lower": self.lower, "upper": self.upper}, index=self.names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the confidence limits."""
        check_alpha(alpha)
        low = np.zeros(len(self.lower))
        high = low + critical_value(alpha, self.df)
        for _ in range(50):
            middle = (low + high) / 2
            short = self._miss(middle) > alpha
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        lower = np.clip(self.lower - high * self.lower_error, *self.limits)
        upper = np.clip(self.upper + high * self.upper_error, *self.limits)
        return pd.DataFrame({"lower": lower, "upper": upper}, index=self.names)

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the bounds, their errors, the confidence limits and the p-value for zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.fmax(self.lower / self.lower_error, -self.upper / self.upper_error)
        outside = (self.lower > 0) | (self.upper < 0)
        columns = {
            "lower_bound": self.lower,
            "upper_bound": self.upper,
            "lower_std_error": self.lower_error,
            "upper_std_error": self.upper_error,
            **{str(name): limit.to_numpy() for name, limit in self.conf_int(alpha).items()},
            "p_value": np.where(outside, self._miss(distance), 1.0),
        }
        return pd.DataFrame(columns, index=self.names)


class BoundsEstimator(StudyEstimator):
    """Base class of estimators of partially identified effects. ``_fit`` sets ``_result``."""

    _result: Bounds

    def bounds(self) -> pd.DataFrame:
        """Return the estimated ``lower`` and ``upper`` bounds."""
        check_is_fitted(self)
        return self._result.bounds()

    def conf_int(self, X: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Return limits that cover the estimand, wherever it lies within the bounds."""
        refuse_rows(self, X)
        return self._result.conf_int(alpha)

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the bounds, their errors, the confidence limits and the p-value for zero."""
        check_is_fitted(self)
        return self._result.summary(alpha)
