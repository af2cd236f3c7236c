"""From the arms' means to inference on their contrasts."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from skps.inference import (
    Linearized,
    Wald,
    average_terms,
    cluster_sums,
    combine_terms,
    doubly_robust_terms,
)
from skps.inputs import Array, InputError, Study
from skps.nuisance import Fitted

from ._estimand import Cell, Estimand


class CellMean(NamedTuple):
    """A mean, and each row's weight in it."""

    mean: Linearized
    weight: Array


class Adjustment(Protocol):
    """A fitted way of removing confounding."""

    def mean(self, study: Study, cell: Cell, subset: Array) -> CellMean:
        """Estimate a cell's mean in the rows of a mask."""


def effective_size(weights: Array, cluster: Array | None = None) -> Array:
    """Return Kish's (Σw)² / Σw² for each column, over clusters where there are some."""
    totals = cluster_sums(weights, cluster)
    return totals.sum(axis=0) ** 2 / np.einsum("i...,i...->...", totals, totals)


def design_df(estimand: Estimand, effective: Array) -> tuple[Array, Array]:
    """Return the degrees of freedom of the means and of the contrasts, from effective sizes alone.

    Those read off the influence function are too many just when the few units of a small arm
    happen to agree, which is when the standard error is too small.
    """
    units = np.maximum(effective, 2)
    both = units[estimand.positions]
    return units - 1, (1 / both).sum(axis=0) ** 2 / (1 / both**2 / (both - 1)).sum(axis=0)


def augmented_terms(y: Array, weight: Array, regression: Array, target: Array) -> list[Array]:
    """Return the per-row terms of :func:`augmented_mean`."""
    used = np.abs(weight) > 1e-100
    reciprocal = 1 / (weight + ~used)
    columns = (used[:, None], reciprocal[:, None], regression[:, None])
    return doubly_robust_terms(y, *columns, tilt_score=target)


def augmented_mean(
    study: Study,
    subset: Array,
    weight: Array,
    outcome: Fitted,
    target: Array,
    *,
    normalize: bool = True,
) -> Linearized:
    """In a subset, average a regression over the ``target`` and add its weighted mean residual."""
    rows = slice(None) if subset.all() else np.flatnonzero(subset)
    terms = augmented_terms(study.y[rows], weight[rows], outcome.values[rows], target[rows])
    weights = study.weights[rows]
    means = average_terms(terms, weights, outcome.shortfall[rows, None])
    mean = combine_terms(means, normalize=normalize)
    influence = np.zeros(len(study))
    influence[rows] = mean.influence[:, 0] * (study.weights.sum() / weights.sum())
    return replace(mean, influence=influence[:, None])


def undo_centring(study: Study, mean: Linearized, weight: Array, subset: Array) -> Linearized:
    """Give back the degree of freedom that a subgroup's own mean takes from its residuals."""
    if subset.all():
        return mean
    return restore_df(mean, effective_size(weight * study.weights, study.cluster))


def restore_df(mean: Linearized, effective: Array) -> Linearized:
    """Scale the variances by m / (m − 1), for means of effectively m units."""
    units = np.maximum(effective, 2)
    return replace(mean, influence=mean.influence * np.sqrt(units / (units - 1)))


@dataclass(frozen=True, eq=False)
class ArmMeans:
    """The mean in each cell of an estimand, and the rows' weights, (n, cells)."""

    estimand: Estimand
    means: Linearized
    weights: Array

    @classmethod
    def estimate(
        cls, study: Study, estimand: Estimand, adjustment: Adjustment, subset: Array | None = None
    ) -> "ArmMeans":
        """Apply an adjustment to every cell."""
        subset = np.ones(len(study), dtype=bool) if subset is None else subset
        means, weights = zip(
            *(adjustment.mean(study, cell, subset) for cell in estimand.cells), strict=True
        )
        weighted = (np.array(weights) * study.weights).T
        if estimand.scale != "difference":
            for cell, used in zip(estimand.cells, (weighted != 0).T & subset, strict=True):
                _check_events(study.y[used], estimand, cell)
        return cls(estimand, Linearized.stack(means), weighted)

    def _design_df(self, study: Study) -> tuple[Array, Array]:
        return design_df(self.estimand, effective_size(self.weights, study.cluster))

    def wald(self, study: Study) -> Wald:
        """Return inference on the means."""
        return limit_df(self.means.wald(study), self._design_df(study)[0])

    def contrasts(self, study: Study) -> Wald:
        """Return inference on the contrasts."""
        log = self.estimand.scale != "difference"
        wald = self.estimand.contrast(self.means).wald(study, log=log)
        return limit_df(wald, self._design_df(study)[1])


def limit_df(wald: Wald, df: Array) -> Wald:
    """Allow no more than the given degrees of freedom."""
    return replace(wald, df=np.minimum(wald.df, df))


def _check_events(y: Array, estimand: Estimand, cell: Cell) -> None:
    """Refuse a ratio to an arm with no events, whose fitted mean is only rounding error."""
    for value in (0, 1) if estimand.scale == "odds_ratio" else (0,):
        if (y == value).all():
            raise InputError(
                f"scale={estimand.scale!r} has no finite logarithm: y is {value} in all "
                f"{len(y):,} rows of arm {estimand.arms[cell.arm]!r}. Use scale='difference'."
            )
