"""Inverse-probability means of the two arms, with influence functions."""

from typing import Any

import numpy as np

from skps.inference import Linearized, cluster_sums
from skps.inputs import Array, Study
from skps.nuisance import CrossFitter, LinearLearner, LogitError, resolve_learner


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


class ArmWeights:
    """Weights that make each arm stand for the whole sample.

    Parameters
    ----------
    study : Study
    inverse : ndarray of shape (n,)
        The inverse of each row's probability of its own arm, up to a factor for each arm.
    logit : LogitError, optional
        Given if the probabilities come from a logit fitted to these rows.
    clipped : ndarray of shape (n,), optional
        The rows whose weights that logit does not move.
    """

    def __init__(
        self, study: Study, inverse: Array, logit: LogitError | None = None, clipped: Any = False
    ) -> None:
        self.study, self.logit, self.clipped = study, logit, clipped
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
        estimated = exact and study.propensity is None
        logit = LogitError.around(study, propensity.unclipped) if estimated else None
        return cls(study, own_inverse(study, propensity.values), logit, propensity.clipped)

    def influence(self, residuals: Array) -> Array:
        """Turn weighted residuals within the arms, of shape (n, k), into influence functions."""
        if self.logit is not None:
            # The derivative of log(1/π) in the log odds is π − Z.
            slopes = -self.logit.residual * np.c_[1 - self.clipped]
            passed_on = [self.logit.influence(slopes * own[:, None]) for own in residuals.T]
            residuals = residuals + np.column_stack(passed_on)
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
