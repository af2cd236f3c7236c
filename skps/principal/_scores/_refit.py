"""Refitting the propensity and the principal scores in resamples, and keeping the fits.

``fit`` maps a batch of weightings (b, n) to an array with b rows, from which ``predict`` restores
the probabilities, of shape (cells, b, n). So a sensitivity analysis need not refit anything.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skps.inference import Wald, bootstrap, influence_covariance
from skps.inputs import Array, ConvergenceWarning, Study, warn
from skps.nuisance import CrossFitter, GLMFit, Nuisance, fit_glm

from .._strata import Strata
from ._joint import JointModel, JointPredictor
from ._weights import Cell, Resamples

# Newton's last step is still taken, which leaves an error far below the resampling noise.
_RESAMPLE_TOLERANCE = 1e-6


class Logits:
    """A logit in each cell, or a constant where the target has one value."""

    def __init__(self, study: Study, cells: list[Cell]) -> None:
        self.X, self.standardizer, self.cells = study.X, study.standardizer, cells

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return len(self.cells) * (self.X.shape[1] + 1)

    def fit(self, weights: Array, start: Array, tolerance: float) -> GLMFit:
        """Fit every cell for each row of ``weights``."""
        coef = np.zeros((len(weights), len(self.cells), self.X.shape[1] + 1))
        converged = np.ones(len(weights), dtype=bool)
        for k, first in enumerate(start.reshape(len(self.cells), -1)):
            cell = self.cells[k]
            if np.ptp(cell.target) == 0:
                coef[:, k, 0] = 1000 if cell.target[0] else -1000
                continue
            own = weights.take(cell.rows, axis=1)
            fit = fit_glm(cell.design, cell.target, own, start=first, tolerance=tolerance)
            coef[:, k], converged = fit.coef, converged & fit.converged
        return GLMFit(coef.reshape(len(weights), -1), converged)

    def predict(self, coef: Array, rows: Array | slice) -> Array:
        """Return each cell's probabilities at some rows."""
        by_cell = coef.reshape(len(coef), len(self.cells), -1).swapaxes(0, 1)
        # This is several times as fast as SciPy's expit.
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(self.standardizer.combine(self.X[rows], -by_cell)))


class BatchRefit:
    """Refits a parametric model to a whole batch at once, starting from the sample's own fit."""

    def __init__(self, model: Logits | JointModel, weights: Array, folds: Array | None) -> None:
        self.model, self.folds = model, folds
        training = [1] if folds is None else [folds != fold for fold in range(folds.max() + 1)]
        self.training = np.array(training).reshape(len(training), -1)
        self.original = model.fit(weights * self.training, np.zeros(model.size), 1e-12)

    def fit(self, weights: Array) -> Array:
        """Return the coefficients, by resample and fold."""
        starts = zip(self.training, self.original.coef, strict=True)
        fits = [self.model.fit(weights * kept, x, _RESAMPLE_TOLERANCE) for kept, x in starts]
        return np.stack([fit.coef for fit in fits], axis=1)

    def predict(self, coef: Array) -> Array:
        """Return the probabilities, out of fold if there are folds."""
        if self.folds is None:
            return self.model.predict(coef[:, 0], slice(None))
        parts = [self.model.predict(coef[:, k], ~kept) for k, kept in enumerate(self.training)]
        return np.concatenate(parts, axis=-1)[..., self.folds.argsort(kind="stable").argsort()]


@dataclass(frozen=True, eq=False)
class LearnerRefit:
    """Refits any learner to each resample's rows. Copies of a row stay in its fold."""

    study: Study
    folds: Array | None
    seed: int
    name: str
    model: Any
    role: str
    by: tuple[str, ...]

    def fit(self, weights: Array) -> Array:
        """Return the predictions at the rows drawn; the others have no weight."""
        study = self.study
        units = np.arange(len(study)) if study.cluster is None else study.cluster
        values = np.full((len(weights), 2 ** len(self.by), len(study)), 0.5, dtype=np.float32)
        for own, counts in zip(values, np.rint(weights / study.weights).astype(int), strict=True):
            rows = np.repeat(np.arange(len(study)), counts)
            fitter = CrossFitter(replace(study, cluster=units).take(rows), None, self.seed)
            if self.folds is not None:
                fitter.folds = np.unique(self.folds[rows], return_inverse=True)[1]
            own[:, rows] = fitter.regress(self.name, self.model, self.role, self.by).values.T
        return values

    def predict(self, values: Array) -> Array:
        """Return the stored predictions."""
        return values.swapaxes(0, 1).astype(float)


def fit_joint(
    study: Study, strata: Strata, separate: Nuisance, folds: Array | None
) -> tuple[Nuisance, BatchRefit]:
    """Put the joint model in the place of the arms' separate ones."""
    design = study.standardizer.design(study.X, order="F")
    model = JointModel(design, study.treatment, study.intermediate, strata.high)
    refit = BatchRefit(model, study.weights, folds)
    if not refit.original.converged.all():
        warn(
            "The joint model of the strata did not converge. Use fewer covariates, or "
            "scores='separate'.",
            ConvergenceWarning,
        )
    predictor: Any = JointPredictor(refit.original.coef, strata.high)
    values = refit.predict(refit.original.coef[None])[:, 0].T
    return replace(separate, values=values, models=predictor), refit


def fit_each(refits: list[Any], weights: Array) -> Array:
    """Fit several models to one batch, as a row of objects, so that it is drawn only once."""
    states = np.empty((1, len(refits)), dtype=object)
    for place, refit in enumerate(refits):
        states[0, place] = refit.fit(weights)
    return states


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """The sample, and the fits to its resamples: the scores, then any estimated propensity."""

    sample: Resamples
    refits: list[Any]
    states: list[Array]
    seed: int
    clip: float

    def _restore(self, weights: Array, first: int) -> Resamples:
        batch = slice(first, first + len(weights))
        chances, *propensity = (
            refit.predict(state[batch])
            for refit, state in zip(self.refits, self.states, strict=True)
        )
        inverse = self.sample.inverse
        if propensity:
            own = np.abs((1 - self.sample.study.treatment) - propensity[0][0])
            # The floor may not cut into the sample's own weights, as for a rare arm it would.
            inverse = 1 / np.maximum(own, np.clip(self.clip, 1e-12, 1 / inverse.max()))
        return replace(self.sample, weights=weights, inverse=inverse, chances=chances)

    def summarise(
        self, statistics: Sequence[Callable[[Resamples], Array]], influences: Iterable[Array]
    ) -> list[Wald]:
        """Estimate statistics and their covariances, by drawing the same resamples again.

        Each statistic's rough influence function sets its degrees of freedom, which the noise of
        a finite bootstrap lowers. Resamples in which a statistic is undefined are left out of it.
        """
        study, n_bootstrap, done = self.sample.study, len(self.states[0]), 0

        def evaluate(weights: Array) -> Array:
            nonlocal done
            resamples = self._restore(weights, done)
            done += len(weights)
            return np.hstack([statistic(resamples) for statistic in statistics])

        centers = [statistic(self.sample)[0] for statistic in statistics]
        edges = np.cumsum([len(center) for center in centers])[:-1]
        draws = np.hsplit(bootstrap(evaluate, study, n_bootstrap, self.seed, n_jobs=1), edges)
        n_units = len(study) if study.cluster is None else study.cluster.max() + 1
        results = []
        for center, own, influence in zip(centers, draws, influences, strict=True):
            df = influence_covariance(influence, study.weights, study.cluster)[1]
            covariance = pd.DataFrame(own).cov().to_numpy() * n_units / (n_units - 1)
            results.append(Wald(center, covariance, 1 / (1 / df + 1 / (n_bootstrap - 1))))
        return results
