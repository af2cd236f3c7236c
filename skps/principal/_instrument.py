"""Contrasts by a binary instrument: linear regression, testable inequalities, naive analyses."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import stdtr

from skps.inference import Linearized, Result
from skps.inputs import Array, InputError, Study
from skps.nuisance import check_predictability, weighted_gram

from ._strata import Strata

_OUTCOME_BINS = 5


class LinearContrast:
    """The coefficient of the assignment in least squares on it and the covariates.

    A known propensity joins the covariates, which makes the assignment's mean linear in them.
    """

    def __init__(self, study: Study) -> None:
        self.study, self.design = study, study.design
        if study.propensity is not None and np.ptp(known := study.propensity[:, 1]) > 1e-12:
            self.design = np.column_stack([self.design, (known - known.mean()) / known.std()])
        gram = weighted_gram(self.design, study.weights[None])[0]
        self.inverse_gram = np.linalg.pinv(gram, rcond=1e-11, hermitian=True)
        n_rows, width = len(study), round(np.sum(self.inverse_gram * gram)) + 1
        if n_rows <= width:
            raise InputError(
                f"method='2sls' has {width} coefficients but {n_rows} rows. Use fewer covariates."
            )
        self.instrument = self._residual(study.treatment)
        fitted = study.treatment - self.instrument
        check_predictability(study, np.column_stack([1 - fitted, fitted]))
        self.leverage = self.instrument / np.average(self.instrument**2, weights=study.weights)
        self.inflation = np.sqrt((n_rows - 1) / (n_rows - width))
        self.arms = [np.flatnonzero(study.treatment == z) for z in (0, 1)]

    def _residual(self, values: Array) -> Array:
        moments = (self.study.weights * values) @ self.design
        return values - self.design @ (self.inverse_gram @ moments)

    def contrast(self, values: Array) -> Linearized:
        """Estimate the effect of assignment on a variable, with the HC1 sandwich's influence."""
        weights, residual = self.study.weights, self._residual(values)
        slope = weights @ (self.leverage * residual) / weights.sum()
        residual -= slope * self.instrument
        return Linearized(np.array([slope]), (self.inflation * self.leverage * residual)[:, None])

    def means(self, values: Array) -> Linearized:
        """Estimate the mean under control and under treatment; one that cannot vary is kept."""
        study, slope = self.study, self.contrast(values)
        for z, rows in enumerate(self.arms):
            if np.ptp(own := values[rows]) == 0:
                return slope * (np.arange(2) - z) + own[0]
        mean, treated = (Linearized.mean(v, study.weights) for v in (values, study.treatment))
        control = mean - slope * treated
        return Linearized.stack([control, control + slope])


def _distinct_labels(values: Array) -> list[str]:
    """Print distinct numbers with enough digits to tell them apart, and at least four."""
    choices = ([f"{value:.{digits}g}" for value in values] for digits in range(4, 18))
    return next(labels for labels in choices if len(set(labels)) == len(labels))


def _bin_outcome(y: Array) -> tuple[Array, list[str]]:
    """Keep the values of an outcome that has few, and otherwise cut it at quantiles."""
    if len(set(y[:100])) <= _OUTCOME_BINS and len(values := pd.unique(y)) <= _OUTCOME_BINS:
        values = np.sort(values)
        return np.searchsorted(values, y), _distinct_labels(values)
    edges = np.quantile(np.sort(y), np.arange(1, _OUTCOME_BINS + 1) / _OUTCOME_BINS, method="lower")
    edges = np.unique(np.r_[-np.inf, edges])
    labels = [f"({low}, {high}]" for low, high in pairwise(_distinct_labels(edges))]
    return (y > edges[1:, None]).sum(axis=0), labels


def instrument_inequalities(
    study: Study, strata: Strata, contrast: Callable[[Array], Linearized]
) -> pd.DataFrame:
    """Estimate P(complier, Y(s) in a bin), which a valid instrument cannot make negative."""
    bins, labels = _bin_outcome(study.y)
    cells, rows = study.intermediate * len(labels) + bins, []
    counts = np.bincount(cells, minlength=2 * len(labels))
    for cell in range(len(counts)):
        wald = contrast(1.0 * (cells == cell)).wald(study)
        rows.append((wald.center[0], wald.std_error[0], np.min(wald.df)))
    estimate, error, df = np.transpose(rows)
    estimate *= np.repeat([1, -1] if strata.high == 0 else [-1, 1], len(labels))
    p_value = stdtr(df, np.divide(estimate, error, out=np.full(len(df), np.inf), where=error > 0))
    columns = {
        "count": counts,
        "estimate": estimate,
        "std_error": error,
        "p_value": p_value,
        "adjusted_p_value": np.minimum(p_value * len(counts), 1),
    }
    levels, codes = [study.labels("intermediate"), labels], np.divmod(range(len(df)), len(labels))
    return pd.DataFrame(columns, pd.MultiIndex(levels, codes, names=["intermediate", "outcome"]))


def naive_contrasts(study: Study, strata: Strata) -> Result:
    """Compare by treatment received: among everyone, and among those who did as assigned."""
    received = study.intermediate == 1
    adhered = received == (study.treatment == strata.high)

    def mean(rows: Array) -> Linearized:
        share = rows * (study.weights.sum() / (study.weights @ rows))
        value = (study.weights * share) @ study.y / study.weights.sum()
        return Linearized(np.array([value]), (share * (study.y - value))[:, None])

    contrasts = [mean(received & kept) - mean(~received & kept) for kept in (True, adhered)]
    names = ["as_treated (biased)", "per_protocol (biased)"]
    return Result(names, Linearized.stack(contrasts).wald(study))
