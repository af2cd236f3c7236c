"""Intervals and p-values from an estimate and its standard error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from skps.inputs import Array


def critical_value(alpha: float, df: Array | float) -> Array:
    """Return the two-sided critical value of Student's t; infinite ``df`` gives the normal's."""
    return -stdtrit(np.minimum(df, 1e12), alpha / 2)


def t_p_value(difference: Array, std_error: Array, df: Array | float) -> Array:
    """Return the two-sided p-value of a difference from the null."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(difference == 0, 0, np.abs(difference) / std_error)
    return 2 * stdtr(np.minimum(df, 1e12), -statistic)


@dataclass(frozen=True, eq=False)
class Wald:
    """Student-t inference. With ``log``, ``center`` is a log ratio and results are ratios."""

    center: Array
    covariance: Array
    df: Array | float = np.inf
    log: bool = False

    @property
    def _spread(self) -> Array:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    @property
    def estimate(self) -> Array:
        """The estimates, on the scale reported."""
        return np.exp(self.center) if self.log else self.center

    @property
    def std_error(self) -> Array:
        """Their standard errors, on the scale reported."""
        return self._spread * self.estimate if self.log else self._spread

    @property
    def p_value(self) -> Array:
        """Two-sided p-values for no effect."""
        return t_p_value(self.center, self._spread, self.df)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """Return the lower and upper limits."""
        margin = critical_value(alpha, self.df) * self._spread
        lower, upper = self.center - margin, self.center + margin
        with np.errstate(over="ignore"):
            return (np.exp(lower), np.exp(upper)) if self.log else (lower, upper)


def pool_repeats(fits: Sequence[Wald]) -> Wald:
    """Average fits on different splits, adding the spread between them to the covariance."""
    centers = np.array([fit.center for fit in fits])
    deviations = centers - centers.mean(axis=0)
    within = np.mean([fit.covariance for fit in fits], axis=0)
    return replace(
        fits[0],
        center=centers.mean(axis=0),
        covariance=within + deviations.T @ deviations / len(fits),
        df=sum(fit.df for fit in fits) / len(fits),
    )
