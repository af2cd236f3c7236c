"""Inverse-probability means of the two arms, with influence functions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skps.inference import Linearized, cluster_sums
from skps.inputs import Array, Study
from skps.nuisance import CrossFitter, LinearLearner, Propensity, resolve_learner, weighted_gram


def is_linear(name: str, model: Any) -> bool:
    """Tell whether a ``*_model`` parameter is the plain regression."""
    return isinstance(resolve_learner(name, model), LinearLearner)


def folds_for(study: Study, name: str, model: Any, cv: Any) -> Any:
    """Resolve ``cv="auto"``: only a flexible model needs cross-fitting. A mean never does."""
    automatic = isinstance(cv, str) and cv == "auto"
    if not study.X.shape[1] or (automatic and is_linear(name, model)):
        return None
    return 5 if automatic else cv


def own_inverse(study: Study, propensity: Array) -> Array:
    """Return 1/P(Z = z | X) for each row's own arm, given a column for each arm."""
    return 1 / propensity[np.arange(len(study)), study.treatment]


@dataclass(frozen=True, eq=False)
class FittedLogit:
    """What is needed to allow for the propensity being a logit fitted to the same rows."""

    design: Array
    residual: Array
    unclipped: Array
    inverse_information: Array

    @classmethod
    def of(cls, study: Study, propensity: Propensity) -> "FittedLogit":
        design, chance = study.design, propensity.unclipped[:, 1]
        information = weighted_gram(design, (study.weights * chance * (1 - chance))[None])[0]
        inverse = np.linalg.pinv(information, rcond=1e-10, hermitian=True)
        return cls(design, study.treatment - chance, study.weights * ~propensity.clipped, inverse)

    def project(self, influence: Array) -> Array:
        """Return the part of an influence function that fitting the logit removes."""
        slope = self.design.T @ (influence * (self.unclipped * self.residual)[:, None])
        return self.residual[:, None] * (self.design @ (self.inverse_information @ slope))


class ArmWeights:
    """Weights that make each arm stand for the whole sample.

    Parameters
    ----------
    study : Study
    inverse : ndarray of shape (n,)
        The inverse of each row's probability of its own arm, up to a factor for each arm.
    logit : FittedLogit, optional
    """

    def __init__(self, study: Study, inverse: Array, logit: FittedLogit | None = None) -> None:
        self.study, self.logit = study, logit
        arm, share = study.treatment, study.weights / len(study)
        self.inverse = inverse / np.bincount(arm, share * inverse)[arm]
        # Residuals are centred within an arm, not overall, which matters with few units in one.
        units = np.arange(len(study)) if study.cluster is None else study.cluster
        in_arm = np.bincount(2 * units + arm, share * self.inverse)[2 * units + arm]
        overall = cluster_sums(share, study.cluster)[units]
        self.inflation = np.sqrt((1 - overall) / np.maximum(1 - in_arm, 1e-12))

    @classmethod
    def fit(cls, fitter: CrossFitter, model: Any, clip: float) -> "ArmWeights":
        """Weight by the known propensity, or else by an estimated one."""
        study, propensity = fitter.study, fitter.propensity(model, clip)
        exact = fitter.folds is None and is_linear("treatment_model", model)
        logit = FittedLogit.of(study, propensity) if exact and study.propensity is None else None
        return cls(study, own_inverse(study, propensity.values), logit)

    def influence(self, residuals: Array) -> Array:
        """Turn weighted residuals within the arms, of shape (n, k), into influence functions."""
        if self.logit is not None:
            residuals = residuals - self.logit.project(residuals)
        return residuals * self.inflation[:, None]

    def means(self, values: Array) -> Linearized:
        """Estimate the mean under control and under treatment."""
        arm = self.study.treatment
        value = np.bincount(arm, self.study.weights * self.inverse * values) / len(arm)
        residual = self.inverse * (values - value[arm])
        return Linearized(value, self.influence(residual[:, None] * (arm[:, None] == [0, 1])))

    def contrast(self, values: Array) -> Linearized:
        """Estimate the effect of assignment on a variable."""
        means = self.means(values)
        return means[1] - means[0]
