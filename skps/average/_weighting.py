"""Inverse-probability weighting."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skps.inference import Linearized
from skps.inputs import Array, Study, check_option
from skps.nuisance import CrossFitter, fit_glm

from ._base import AverageEffect
from ._checks import check_linear, screen_treatment, warn_if_crowded, warn_if_curved
from ._estimand import Cell, Estimand
from ._means import CellMean, undo_centring
from ._propensity import Weighting
from ._sandwich import FittedLogit, inverse_root, undo_leverage

# In mean weights of the arm: a probability of 0.02 where the arms are of equal size.
_EXTREME_WEIGHT = 25


@dataclass(frozen=True, eq=False)
class Reweighting:
    """Weighted means, with the error of the logit that gave the weights."""

    logit: FittedLogit
    normalize: bool

    def stacked_mean(self, study: Study, cell: Cell, subset: Array, values: Array) -> Linearized:
        """Weight some values, with the influence function of the stacked equations."""
        logit, weighting = self.logit, self.logit.weighting
        weight = weighting.weight(study, cell) * subset
        elasticity = weighting.estimand.tilt(cell, weighting.propensity)[1]
        elasticity[:, cell.arm] -= (cell.arm == cell.focal) | ~weighting.clipped[:, cell.arm]
        total = logit.mean(study, weight * values, elasticity)
        if self.normalize:
            return total / logit.mean(study, weight, elasticity)
        return total / logit.target_mean(study, cell, subset)

    def mean(self, study: Study, cell: Cell, subset: Array) -> CellMean:
        """Estimate a cell's mean, with the influence corrected for a small sample.

        Fitting the weights balances the covariates, and so shrinks an arm's residuals as a
        weighted regression on them would. The correction uses that regression's leverages.
        """
        mean = self.stacked_mean(study, cell, subset, study.y)
        weight = self.logit.weighting.weight(study, cell) * subset
        rows = np.flatnonzero(study.treatment == cell.arm)
        known = study.propensity is not None
        basis = np.ones((len(rows), 1)) if known else study.standardizer.design(study.X, rows)
        root = np.sqrt(self.logit.weighting.inverse(cell) * study.weights)[rows]
        basis *= root[:, None]
        basis = basis @ inverse_root(basis.T @ basis)
        influence = mean.influence.copy()
        scale = study.weights[rows]
        influence[rows, 0] = undo_leverage(study, rows, basis, influence[rows, 0] * scale) / scale
        mean = Linearized(mean.value, influence, self._imbalance(study, cell, weight, subset))
        return CellMean(undo_centring(study, mean, weight, subset), weight)

    def _imbalance(self, study: Study, cell: Cell, weight: Array, subset: Array) -> float:
        """Where overlap is poor, estimate the bias from the imbalance that the weights leave.

        The rows that would carry the largest weights are then clipped, or were never in the arm,
        so neither the mean nor its sandwich variance sees them. A regression does. The part of
        the imbalance that the sandwich does account for is left out.
        """
        weighting, weights = self.logit.weighting, study.weights
        tilt = weighting.estimand.tilt(cell, weighting.propensity)[0]
        largest = (tilt / weighting.propensity[:, cell.arm])[subset].max()
        if largest < _EXTREME_WEIGHT * np.average(weight, weights=weights * (weight > 0)):
            return 0.0
        standardizer, rows = study.standardizer, np.flatnonzero(study.treatment == cell.arm)
        design = standardizer.design(study.X, rows)
        fit = fit_glm(design, study.y[rows], weights[rows], family="gaussian")
        fitted, target_mean = standardizer.combine(study.X, fit.coef), self.logit.target_mean
        wanted = target_mean(study, cell, subset * fitted) / target_mean(study, cell, subset)
        gap = (self.stacked_mean(study, cell, subset, fitted) - wanted).wald(study)
        unseen = max(gap.estimate[0] ** 2 - gap.covariance[0, 0], 0)
        return float(np.copysign(np.sqrt(unseen), gap.estimate[0]))


class InverseProbabilityACE(AverageEffect):
    """The average causal effect by inverse-probability weighting.

    The estimand is E[Y(a)] − E[Y(control)] for each arm a. It is identified if X holds every
    confounder and every arm can occur at every X. With π(X) = P(arm a | X),

        E[Y(a)] = E[1{arm a} Y / π(X)] / E[1{arm a} / π(X)].

    π is known, or else a logit in the columns of X, **which must be the right model**. The
    standard error stacks the logit's estimating equations with those of the means, and corrects
    for leverage. Where some row could have had 25 times its arm's mean weight, that formula is too
    small, and the squared bias from the remaining imbalance is added. For flexible models, use
    :class:`DoublyRobustACE`.

    Parameters
    ----------
    estimand, scale, clip, control
        As in :class:`DoublyRobustACE`.
    treatment_model : "linear", default="linear"
        An unpenalised logit; multinomial for more than two arms. Other models are refused.
    normalize : bool, default=True
        Divide by the sum of the weights (Hájek) and not by the population's size
        (Horvitz-Thompson).

    Attributes
    ----------
    propensity_, treatment_, weights_, n_clipped_
        As in :class:`DoublyRobustACE`.

    References
    ----------
    Lunceford and Davidian (2004), Statistics in Medicine 23.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.load_nhefs()
    >>> model = skps.InverseProbabilityACE().fit(data.X, data.y, treatment=data.treatment)
    >>> model.effect().round(1).tolist()
    [3.3]
    """

    def __init__(
        self,
        *,
        estimand: str = "ate",
        scale: str = "difference",
        treatment_model: Any = "linear",
        normalize: bool = True,
        clip: float = 0.01,
        control: Any = None,
    ) -> None:
        self.estimand = estimand
        self.scale = scale
        self.treatment_model = treatment_model
        self.normalize = normalize
        self.clip = clip
        self.control = control

    def _fit(self, study: Study) -> None:
        estimand = Estimand.read(self.estimand, self.scale, study)
        check_option("normalize", self.normalize, (True, False))
        check_linear("treatment_model", self.treatment_model)
        fitter = CrossFitter(study, None, self._seed)
        weighting = Weighting.fit(fitter, self.treatment_model, estimand, self.clip)
        self._nuisances = fitter.fitted
        del fitter  # It holds a copy of X.
        screen_treatment(study)
        warn_if_curved(study, weighting.propensity)
        if study.propensity is None:
            warn_if_crowded(study, "treatment_model", "Use skps.DoublyRobustACE.")
        reweighting = Reweighting(FittedLogit.around(study, weighting), self.normalize)
        self._finish(study, estimand, [reweighting], weighting.propensity)
        self.n_clipped_ = int(weighting.clipped.any(axis=1).sum())
