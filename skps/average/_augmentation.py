"""From a study to doubly robust means: the two cross-fitted models and their scores."""

from dataclasses import dataclass
from typing import Any

from skps.inputs import Array, Study
from skps.nuisance import CrossFitter, Fitted

from ._estimand import Cell, Estimand
from ._means import CellMean, augmented_mean, augmented_terms, undo_centring
from ._propensity import Weighting


@dataclass(frozen=True, eq=False)
class Augmentation:
    """Out-of-fold propensities, and out-of-fold outcomes of shape (n, arms)."""

    weighting: Weighting
    outcome: Fitted
    normalize: bool

    @classmethod
    def fit(
        cls,
        fitter: CrossFitter,
        estimand: Estimand,
        *,
        outcome_model: Any,
        treatment_model: Any,
        clip: float,
        normalize: bool,
    ) -> "Augmentation":
        """Fit both models on the fitter's folds."""
        weighting = Weighting.fit(fitter, treatment_model, estimand, clip)
        outcome = fitter.regress("outcome_model", outcome_model, by=("treatment",))
        return cls(weighting, outcome.cell(), normalize)

    def take(self, rows: Array) -> "Augmentation":
        """Keep the rows at some positions, whose means need no others."""
        outcome = Fitted(self.outcome.values.take(rows, axis=0), self.outcome.shortfall[rows])
        return Augmentation(self.weighting.take(rows), outcome, self.normalize)

    def terms(self, study: Study, cell: Cell) -> list[Array]:
        """Return the per-row terms whose means make a cell's mean."""
        weight, target = (
            self.weighting.weight(study, cell),
            self.weighting.target_score(study, cell),
        )
        return augmented_terms(study.y, weight, self.outcome.values[:, cell.arm], target)

    def mean(self, study: Study, cell: Cell, subset: Array) -> CellMean:
        """Estimate a cell's mean by augmented inverse-probability weighting."""
        weight = self.weighting.weight(study, cell) * subset
        target = self.weighting.target_score(study, cell)
        outcome = self.outcome.cell(cell.arm)
        mean = augmented_mean(study, subset, weight, outcome, target, normalize=self.normalize)
        return CellMean(undo_centring(study, mean, weight, subset), weight)
