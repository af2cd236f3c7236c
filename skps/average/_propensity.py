"""Propensity scores, and the weights that they give for an estimand."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skps.inputs import Array, Study
from skps.nuisance import CrossFitter, check_predictability, clip_floors, warn_of_overlap

from ._estimand import Cell, Estimand


@dataclass(frozen=True, eq=False)
class Weighting:
    """Each arm's probability as fitted, the same as a divisor, and where clipping parts them."""

    estimand: Estimand
    propensity: Array
    divisor: Array
    clipped: Array

    @classmethod
    def fit(cls, fitter: CrossFitter, model: Any, estimand: Estimand, clip: float) -> "Weighting":
        """Estimate and check the propensities, unless they are known."""
        study = fitter.study
        if study.propensity is not None:
            return cls.known(estimand, fitter.propensity(model).values)
        fitted = fitter.classify("treatment_model", model, "treatment").values
        check_predictability(study, fitted)
        # A small probability that nothing is divided by needs neither clipping nor a warning.
        warn_of_overlap(study, np.where(estimand.divisors, fitted, 1))
        return cls.fitted(estimand, fitted, clip_floors(study, clip))

    @classmethod
    def known(cls, estimand: Estimand, propensity: Array) -> "Weighting":
        """Take probabilities as they are."""
        return cls(estimand, propensity, propensity, np.zeros(propensity.shape, dtype=bool))

    @classmethod
    def fitted(cls, estimand: Estimand, propensity: Array, floor: Array) -> "Weighting":
        """Raise estimated probabilities to each arm's floor, where they are divided by."""
        propensity = np.maximum(propensity, 1e-12)
        clipped = (propensity < floor) & estimand.divisors
        return cls(estimand, propensity, np.where(clipped, floor, propensity), clipped)

    def take(self, rows: Array) -> "Weighting":
        """Keep the rows at some positions."""
        parts = (self.propensity, self.divisor, self.clipped)
        return Weighting(self.estimand, *(part.take(rows, axis=0) for part in parts))

    def inverse(self, cell: Cell) -> Array:
        """Return h(X) / π(X): the weight that each row would have, were it in the cell's arm."""
        if cell.arm == cell.focal:
            return np.ones(len(self.propensity))
        return self.estimand.tilt(cell, self.propensity)[0] / self.divisor[:, cell.arm]

    def weight(self, study: Study, cell: Cell) -> Array:
        """Return each row's weight in a cell's mean: 0 outside its arm."""
        return self.inverse(cell) * (study.treatment == cell.arm)

    def target(self, study: Study, cell: Cell) -> Array:
        """Return each row's weight in the target population."""
        if cell.focal is None:
            return self.estimand.tilt(cell, self.propensity)[0]
        return 1.0 * (study.treatment == cell.focal)

    def target_score(self, study: Study, cell: Cell) -> Array:
        """Return ``target``, plus the term that cancels the first-order error of a fitted tilt."""
        target = self.target(study, cell)
        if self.estimand.name != "overlap" or study.propensity is not None:
            return target
        return (target / self.propensity[np.arange(len(study)), study.treatment]) ** 2
