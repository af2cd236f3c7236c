"""Inference on estimands that the data only bound."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaln, stdtr, stdtrit
from sklearn.utils.validation import check_is_fitted

from skps.inputs import Array, StudyEstimator, check_alpha

from ._result import refuse_rows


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

    @property
    def estimates(self) -> tuple[Array, Array]:
        """The bounds to report, which by default are those that the interval is built on."""
        return self.lower, self.upper

    @property
    def _width(self) -> Array:
        """The distance between the bounds, in the larger of their standard errors."""
        error = np.maximum(self.lower_error, self.upper_error)
        gap = np.fmax(self.upper - self.lower, 0)
        return np.divide(gap, error, out=np.zeros(len(gap)), where=(error > 0) & (error < np.inf))

    def _miss(self, c: Array, width: Array) -> Array:
        """The largest chance that adding c standard errors misses the estimand."""
        df = np.minimum(self.df, 1e12)
        return stdtr(df, -c) + stdtr(df, -c - width)

    def _critical_value(self, alpha: float) -> Array:
        """The chance of a miss is convex in c, so Newton's steps rise from the one-sided value."""
        df, width = np.minimum(self.df, 1e12), self._width
        c = np.zeros(len(width)) - stdtrit(df, alpha)
        peak = np.exp(-betaln(0.5, df / 2)) / np.sqrt(df)
        for _ in range(50):
            densities = peak * np.exp(-(df + 1) / 2 * np.log1p(np.square([c, c + width]) / df))
            step = np.maximum(self._miss(c, width) - alpha, 0) / densities.sum(axis=0)
            c = c + step
            if not (step > 1e-9 * c).any():
                break
        return c

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """Return the lower and upper confidence limits."""
        check_alpha(alpha)
        c = self._critical_value(alpha)
        lower, upper = self.lower - c * self.lower_error, self.upper + c * self.upper_error
        return np.clip(lower, *self.limits), np.clip(upper, *self.limits)

    def p_value(self, null: float = 0.0) -> Array:
        """Return the least error level at which the interval excludes ``null``."""
        above, below = self.lower - null, null - self.upper
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.fmax(above / self.lower_error, below / self.upper_error)
            return np.where((above > 0) | (below > 0), self._miss(distance, self._width), 1.0)

    def bounds(self) -> pd.DataFrame:
        """Return the estimated bounds."""
        lower, upper = self.estimates
        return pd.DataFrame({"lower": lower, "upper": upper}, index=self.names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the confidence limits."""
        lower, upper = self.interval(alpha)
        return pd.DataFrame({"lower": lower, "upper": upper}, index=self.names)

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the bounds, their errors, the confidence limits and the p-value for zero."""
        (low, high), (lower, upper) = self.estimates, self.interval(alpha)
        columns = {
            "lower_bound": low,
            "upper_bound": high,
            "lower_std_error": self.lower_error,
            "upper_std_error": self.upper_error,
            "lower": lower,
            "upper": upper,
            "p_value": self.p_value(),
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
