"""The one cross-fitter."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from skps.inputs import (
    Array,
    InputError,
    SkpsWarning,
    Study,
    assign_folds,
    check_option,
    spawn_seed,
    warn,
)

from ._classes import OneAgainstRest, fit_classes
from ._external import fit_external
from ._learners import BoostingLearner, ForestLearner, Learner
from ._linear import LinearLearner
from ._nuisance import CellModels, Nuisance, cells_of
from ._overlap import Propensity, check_predictability
from ._problem import Features, Problem
from ._scaling import Scaling
from ._shortfall import credence, unfound_in

LEARNERS = {"linear": LinearLearner, "forest": ForestLearner, "boosting": BoostingLearner}
_UNSCALED = Scaling(0.0, 1.0, False)


def resolve_learner(name: str, model: Any) -> Any:
    """Turn the value of a ``*_model`` parameter into an estimator."""
    if isinstance(model, str):
        check_option(name, model, LEARNERS)
        return LEARNERS[model]()
    if isinstance(model, type) or not hasattr(model, "fit"):
        raise InputError(
            f"{name}={model!r} is not a model. Give 'forest', 'boosting', 'linear' or an instance "
            "of a scikit-learn estimator."
        )
    return model


class CrossFitter:
    """Fits nuisances on one set of folds, sharing the work that they have in common.

    Parameters
    ----------
    study : Study
    cv : int, splitter or None
        With None, each model is fitted to all the rows and predicts them.
    seed : int
    n_jobs, verbose
        As on the estimators.

    Attributes
    ----------
    fitted : dict of Nuisance
        Each model of a role so far, by the name of its parameter.
    """

    def __init__(
        self, study: Study, cv: Any, seed: int, *, n_jobs: int | None = None, verbose: bool = False
    ) -> None:
        self.study, self.seed, self.n_jobs, self.verbose = study, seed, n_jobs, verbose
        self.folds = assign_folds(study, cv, seed)
        self.features = Features(study.X, study.standardizer, study.raw, n_jobs)
        self.fitted: dict[str, Nuisance] = {}

    def regress(
        self,
        name: str,
        model: Any,
        target: str | Array = "y",
        by: tuple[str, ...] = (),
        *,
        shortfall: bool = True,
    ) -> Nuisance:
        """Estimate E[target | X] within each combination of the roles in ``by``.

        ``name`` is the parameter that ``model`` came from. ``target`` is ``"y"``, ``"treatment"``,
        ``"intermediate"``, ``"observed"`` or an array. Rows where it is NaN are predicted but not
        learned from, and a cell in which it is constant gets that constant. A caller that makes
        no allowance for bias saves the work of guessing it with ``shortfall=False``.
        """
        learner = self._learner(name, model)
        values = np.asarray(
            getattr(self.study, target) if isinstance(target, str) else target, float
        )
        problem, learned, constants = self._pose(name, values, by)
        if self.folds is None and not self.study.X.shape[1]:
            for place, cell in enumerate(np.flatnonzero(learned)):
                rows = problem.rows(0, place)
                constants[cell] = np.average(values[rows], weights=problem.weights[rows])
            learned[:] = False
        scaling = internal = Scaling.learn(values[~np.isnan(values)])
        models = []
        if learned.any():
            if not (isinstance(learner, Learner) or scaling.binary):
                internal = _UNSCALED
            problem = replace(problem, target=internal.forward(values), binary=scaling.binary)
            # Known probabilities balance all that the model misses, unless rows drop out otherwise.
            unbalanced = set(by) - {"treatment"} or np.isnan(values).any()
            if shortfall and (self.study.propensity is None or unbalanced):
                problem = replace(problem, unfound=unfound_in(binary=scaling.binary))
            models = _fit_folds(learner, problem)
        cell_models = CellModels(models, internal, learned, constants)
        return self._finish(name, target, by, cell_models, scaling, problem.cells if by else None)

    def classify(self, name: str, model: Any, target: str, by: tuple[str, ...] = ()) -> Nuisance:
        """Estimate the probability of each level of a discrete role, on a last axis."""
        learner = self._learner(name, model)
        codes, n_classes = getattr(self.study, target), len(self.study.labels(target))
        problem, learned, constants = self._pose(name, codes.astype(float), by)
        models: list[Any] = []
        if learned.any() and n_classes == 2:
            models = [_TwoClasses(m) for m in _fit_folds(learner, replace(problem, binary=True))]
        elif learned.any() and (isinstance(learner, LinearLearner) or is_classifier(learner)):
            models = problem.each_fold(fit_classes, learner, n_classes)
        elif learned.any():
            each = [
                _fit_folds(learner, replace(problem, target=1.0 * (codes == k), binary=True))
                for k in range(n_classes)
            ]
            models = [OneAgainstRest(parts) for parts in zip(*each, strict=True)]
        certain = (constants[:, None] == np.arange(n_classes)) + 0 * constants[:, None]
        return self._finish(name, target, by, CellModels(models, _UNSCALED, learned, certain), None)

    def propensity(self, model: Any, clip: float = 0.0) -> Propensity:
        """Return each arm's probability: the known one, or else estimated, checked and clipped."""
        study = self.study
        if study.propensity is not None:
            resolve_learner("treatment_model", model)
            return Propensity(study.propensity, study.propensity, np.zeros(len(study), dtype=bool))
        values = self.classify("treatment_model", model, "treatment").values
        check_predictability(study, values)
        return Propensity.clip(study, values, clip)

    def _learner(self, name: str, model: Any) -> Any:
        learner = resolve_learner(name, model)
        if not self.study.X.shape[1]:
            return LinearLearner()
        final = learner[-1] if isinstance(learner, Pipeline) else learner
        linear = isinstance(final, LinearLearner) or "linear_model" in type(final).__module__
        if self.folds is None and not linear:
            warn(
                f"With cv=None, {name} predicts the {len(self.study):,} rows that it learned from. "
                "If it is flexible, the intervals are too short. Give cv=5.",
                SkpsWarning,
            )
        return learner

    def _pose(self, name: str, values: Array, by: tuple[str, ...]) -> tuple[Problem, Array, Array]:
        study = self.study
        cells, shape = cells_of(study, by)
        cells = np.where(np.isnan(values), -1, cells)
        constants = np.full(int(np.prod(shape)), np.nan)
        learned = np.zeros(len(constants), dtype=bool)
        for cell in range(len(constants)):
            if len(own := values[cells == cell]):
                constants[cell], learned[cell] = own[0], np.ptp(own) > 0
        renumber = np.r_[np.where(learned, np.cumsum(learned) - 1, -1), -1]
        problem = Problem(
            name=name,
            features=self.features,
            target=values,
            binary=False,
            weights=study.weights,
            cells=renumber[cells],
            n_cells=int(learned.sum()),
            cluster=study.cluster,
            folds=self.folds,
            seed=spawn_seed(self.seed, zlib.crc32(name.encode())),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        return problem, learned, constants

    def _finish(
        self,
        name: str,
        target: str | Array,
        by: tuple[str, ...],
        models: CellModels,
        scaling: Scaling | None,
        cells: Array | None = None,
    ) -> Nuisance:
        n_rows, features = len(self.study), self.features
        folds = np.zeros(n_rows, dtype=int) if self.folds is None else self.folds
        shape = *cells_of(self.study, by)[1], *models.constants.shape[1:]
        fit = models.out_of_fold(features, folds, shape, self.n_jobs)
        if fit.shortfall.any():
            models = replace(models, credence=credence(self.study, fit.values, cells))
            fit.shortfall[:] *= models.credence
        role = target if isinstance(target, str) else None
        nuisance = Nuisance(
            fit.values, fit.shortfall, role, by, models, scaling, features.standardizer
        )
        if role:
            self.fitted[name] = nuisance
        return nuisance


class _TwoClasses:
    """A model of one probability, shown as both."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def predict(self, features: Features, rows: Array) -> Array:
        chance = self.model.predict(features, rows)
        return np.stack([1 - chance, chance], axis=-1)


def _fit_folds(learner: Any, problem: Problem) -> list[Any]:
    if isinstance(learner, Learner):
        return learner._fit_folds(problem)
    return problem.each_fold(fit_external, learner)
