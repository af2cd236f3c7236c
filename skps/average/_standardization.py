"""Standardization, also called the g-formula or regression adjustment."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from skps.inference import Linearized
from skps.inputs import Array, Study
from skps.nuisance import CrossFitter, Nuisance

from ._base import AverageEffect
from ._checks import check_linear, screen_treatment, warn_if_crowded, warn_if_curved
from ._estimand import Cell, Estimand
from ._means import CellMean
from ._propensity import Weighting
from ._sandwich import FittedLogit, inverse_root, undo_leverage


@dataclass(frozen=True, eq=False)
class ArmRegression:
    """One arm's fit: for every row, the prediction and its slope in the linear predictor.

    ``root`` is the inverse root of the information. ``residual`` is 0 outside the arm, and is
    corrected for leverage. ``emphasis`` is what multiplied the sampling weights in the fit.
    """

    fitted: Array
    slope: Array
    root: Array
    residual: Array
    emphasis: Array

    @classmethod
    def around(cls, study: Study, outcome: Nuisance, arm: int, emphasis: Array) -> "ArmRegression":
        """Linearize the outcome model in one arm."""
        fitted, slope = outcome.values[:, arm], np.ones(len(study))
        if outcome.scaling is not None and outcome.scaling.binary:
            chance = outcome.scaling.forward(fitted)
            slope = np.maximum(chance * (1 - chance), 1e-8)
        rows = np.flatnonzero(study.treatment == arm)
        weights = study.weights[rows] * emphasis[rows]
        basis = study.standardizer.design(study.X, rows)
        basis *= np.sqrt(weights * slope[rows])[:, None]
        root = inverse_root(basis.T @ basis)
        to_pearson = np.sqrt(weights / slope[rows])
        residual = np.zeros(len(study))
        pearson = (study.y - fitted)[rows] * to_pearson
        residual[rows] = undo_leverage(study, rows, basis @ root, pearson) / to_pearson
        return cls(fitted, slope, root, residual, emphasis * (study.treatment == arm))


@dataclass(frozen=True, eq=False)
class Standardization:
    """Means of predictions, with the error of the regressions that made them."""

    logit: FittedLogit
    regressions: dict[Cell, ArmRegression]

    def mean(self, study: Study, cell: Cell, subset: Array) -> CellMean:
        """Average one arm's predictions; the weights are those that the regression implies."""
        logit, fit, standardizer = self.logit, self.regressions[cell], study.standardizer
        size = logit.target_mean(study, cell, subset)
        total = logit.target_mean(study, cell, subset * fit.fitted)
        slope = study.weights * logit.weighting.target(study, cell) * subset * fit.slope
        gradient = standardizer.total(study.X, slope)
        weight = standardizer.combine(study.X, fit.root @ (gradient @ fit.root)) * fit.emphasis
        total += Linearized(np.zeros(1), (weight * fit.residual)[:, None])
        return CellMean(total / size, weight)


def _emphasis(study: Study, estimand: Estimand, focal: int | None) -> Array:
    """Weight every row to a population by its known propensity, keeping the mean weight at one."""
    if study.propensity is None:
        return np.ones(len(study))
    own = study.propensity[np.arange(len(study)), study.treatment]
    inverse = estimand.tilt(Cell(0, focal), study.propensity)[0] / own
    return inverse / np.average(inverse, weights=study.weights)


class StandardizationACE(AverageEffect):
    """The average causal effect by standardization (the g-formula).

    The estimand is E[Y(a)] − E[Y(control)] for each arm a. It is identified if X holds every
    confounder and every arm can occur at every X. With μ(X) = E[Y | arm a, X],

        E[Y(a)] = E[μ(X)].

    μ is a least-squares fit in each arm, or a logit for an outcome with two values, **which must
    be the right model** unless treatment was randomized. The standard error counts the sampling
    of X and the error of the coefficients (HC2, or CR2 with clusters). For flexible models, use
    :class:`DoublyRobustACE`.

    Known propensities weight each arm's fit to the target population, which makes the estimate
    consistent even if μ is the wrong model. Without them, a logit serves only to check overlap
    and to define the ``"overlap"`` population.

    Parameters
    ----------
    estimand, scale, control
        As in :class:`DoublyRobustACE`.
    outcome_model : "linear", default="linear"
        Other models are refused.

    Attributes
    ----------
    propensity_, treatment_
        As in :class:`DoublyRobustACE`.
    weights_ : Series
        The weights that the regressions imply. They are negative where the fit extrapolates.

    References
    ----------
    Hernán and Robins (2020), Causal Inference: What If, chapter 13.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.load_nhefs()
    >>> model = skps.StandardizationACE().fit(data.X, data.y, treatment=data.treatment)
    >>> model.arm_means()["estimate"].round(1).tolist()
    [1.8, 5.2]
    """

    def __init__(
        self,
        *,
        estimand: str = "ate",
        scale: str = "difference",
        outcome_model: Any = "linear",
        control: Any = None,
    ) -> None:
        self.estimand = estimand
        self.scale = scale
        self.outcome_model = outcome_model
        self.control = control

    def _fit(self, study: Study) -> None:
        estimand = Estimand.read(self.estimand, self.scale, study)
        check_linear("outcome_model", self.outcome_model)
        weighting = Weighting.fit(CrossFitter(study, None, self._seed), "linear", estimand, 0)
        screen_treatment(study)
        warn_if_curved(study, weighting.propensity)
        warn_if_crowded(study, "outcome_model", "Use skps.DoublyRobustACE.")
        fits: dict[Cell, ArmRegression] = {}
        for focal, cells in groupby(estimand.cells, key=lambda cell: cell.focal):
            emphasis = _emphasis(study, estimand, focal)
            weighted = replace(study, weights=study.weights * emphasis)
            outcome = CrossFitter(weighted, None, self._seed).regress(
                "outcome_model", self.outcome_model, by=("treatment",)
            )
            fits |= {
                cell: ArmRegression.around(study, outcome, cell.arm, emphasis) for cell in cells
            }
        standardization = Standardization(FittedLogit.around(study, weighting), fits)
        self._finish(study, estimand, [standardization], weighting.propensity)
        self._nuisances = {"outcome_model": outcome}
