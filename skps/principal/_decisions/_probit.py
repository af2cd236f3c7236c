"""The weighting estimator of Imai et al. (2023), with probit principal scores."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, ndtr

from skps.inference import Wald, bootstrap
from skps.inputs import Array, ConvergenceWarning, InputError, Study, warn
from skps.nuisance import Propensity, check_predictability, fit_glm

from ._risk import estimands


@dataclass(frozen=True, eq=False)
class ProbitWeighting:
    """A probit of the event on X and the decision, and a logit of the arm unless that is known."""

    study: Study
    event: Array
    coef: Array
    arm_coef: Array | None
    clip: float

    @classmethod
    def fit(cls, study: Study, event: Array, clip: float) -> "ProbitWeighting":
        """Fit both models to the whole sample."""
        design = _design(study)
        if len(study) <= 2 * design.shape[1]:
            raise InputError(
                f"outcome_model='probit' has {design.shape[1]} coefficients for {len(study):,} "
                "rows. Use fewer covariates, or outcome_model='boosting'."
            )
        probit = fit_glm(design, event, study.weights, family="probit")
        if not probit.converged:
            warn("The probit of y did not converge. Use fewer covariates.", ConvergenceWarning)
        arm_coef = None
        if study.propensity is None:
            arm_coef = fit_glm(study.design, study.treatment, study.weights).coef
            treated = expit(study.design @ arm_coef)
            check_predictability(study, chances := np.column_stack([1 - treated, treated]))
            clip = min(clip, Propensity.clip(study, chances, clip).values.min())
        return cls(study, event, probit.coef, arm_coef, clip)

    def chances(self, study: Study, coef: Array | None = None) -> Array:
        """Return P(Y = 1 | S = s, X), with axes (..., decision, row)."""
        coef = self.coef if coef is None else coef
        width = study.X.shape[1]
        index = coef[..., :width] @ self.study.standardizer.design(study.X)[:, 1:].T
        return ndtr(index[..., None, :] + coef[..., width:, None])

    def _own_arm(self, weights: Array) -> Array:
        study = self.study
        if study.propensity is not None:
            return study.propensity[np.arange(len(study)), study.treatment]
        design = study.design
        fit = fit_glm(design, study.treatment, weights, start=self.arm_coef, tolerance=1e-6)
        return np.maximum(expit((2 * study.treatment - 1) * (fit.coef @ design.T)), self.clip)

    def statistic(self, groups: list[Array], weights: Array) -> Array:
        """Refit with each row of weights, and return the estimands (resample, group, estimand)."""
        study = self.study
        design = _design(study)
        fit = fit_glm(design, self.event, weights, family="probit", start=self.coef, tolerance=1e-6)
        scores = -np.diff(self.chances(study, fit.coef), axis=1, prepend=1, append=0)
        weighted = scores * weights[:, None]
        balanced = weighted / self._own_arm(weights)[..., None, :]
        k = scores.shape[1] - 1
        cells = np.eye(2 * k)[study.treatment * k + study.intermediate]
        results = []
        for member in groups:
            mass = (balanced @ (cells * member[:, None])).reshape(-1, k + 1, 2, k)
            size = mass.sum(axis=3, keepdims=True)
            decided = mass / np.where(size == 0, np.nan, size)
            changes = (decided[:, :, 1] - decided[:, :, 0]).swapaxes(1, 2)
            results.append(estimands(changes, weighted @ member / (weights @ member)[:, None]))
        return np.stack(results, axis=1)

    def estimate(
        self, groups: list[Array], n_bootstrap: int, seed: int, n_jobs: int | None, verbose: bool
    ) -> list[Wald]:
        """Estimate within each group of rows, with bootstrap covariances."""
        study, statistic = self.study, partial(self.statistic, groups)
        centers = statistic(study.weights[None])[0]
        draws = bootstrap(
            statistic, study, n_bootstrap, seed, smooth=True, n_jobs=n_jobs, verbose=verbose
        )
        fits = []
        for j, member in enumerate(groups):
            units = member.sum() if study.cluster is None else len(set(study.cluster[member]))
            # Exponential weights give a mean (m − 1)/(m + 1) of its variance over m units.
            covariance = np.cov(draws[:, j].T) * (units + 1) / (units - 1)
            df = 1 / (1 / (units - 1) + 1 / (n_bootstrap - 1))
            fits.append(Wald(centers[j], covariance, df))
        return fits


def _design(study: Study) -> Array:
    decisions = np.eye(len(study.labels("intermediate")))[study.intermediate]
    return np.hstack([study.design[:, 1:], decisions])
