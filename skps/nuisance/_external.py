"""Fitting the user's own scikit-learn estimators as nuisances."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from skps.inputs import Array, InputError, spawn_seed, take_rows

from ._problem import Features, Problem


def _inputs(estimator: Any, features: Features, rows: Array) -> Any:
    """A pipeline does its own encoding, so it gets the covariates as they came."""
    parts = [estimator, *estimator.get_params().values()]
    if features.raw is not None and any(isinstance(part, Pipeline) for part in parts):
        return take_rows(features.raw, rows)
    return features.X[rows]


def _weight_keyword(name: str, estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return f"{step}__{_weight_keyword(name, last)}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if hasattr(estimator, "estimator") and hasattr(estimator, "refit"):
        return _weight_keyword(name, estimator.estimator)
    raise InputError(
        f"{name}={type(estimator).__name__} cannot honour sample_weight. "
        "Use a model whose fit takes it, or 'boosting'."
    )


def fit_estimator(problem: Problem, estimator: Any, target: Array, rows: Array, fold: int) -> Any:
    """Fit a seeded copy of the estimator; or return the mean, if there is nothing to learn."""
    weights = problem.weights[rows]
    if np.ptp(target[rows]) == 0 or problem.features.X.shape[1] == 0:
        return float(np.average(target[rows], weights=weights))
    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        raise InputError(
            f"{problem.name}={type(estimator).__name__} gives labels but no probabilities. "
            "Wrap it in CalibratedClassifierCV."
        )
    model = clone(estimator)
    seed = spawn_seed(problem.seed, fold)
    for name, value in model.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            model.set_params(**{name: seed})
        elif getattr(value, "random_state", 0) is None and getattr(value, "shuffle", False):
            value.random_state = seed
    keywords = {_weight_keyword(problem.name, model): weights} if np.ptp(weights) else {}
    y = target[rows].astype(int) if is_classifier(model) else target[rows]
    with config_context(enable_metadata_routing=False):
        return model.fit(_inputs(model, problem.features, rows), y, **keywords)


def probabilities(model: Any, features: Features, rows: Array, n_classes: int) -> Array:
    """Return a classifier's probabilities, with zeros for classes that it never saw."""
    chances = np.zeros((len(rows), n_classes))
    chances[:, model.classes_] = model.predict_proba(_inputs(model, features, rows))
    return chances


@dataclass(frozen=True, eq=False)
class ExternalModel:
    """A fitted estimator, or a constant, for each cell. They predict on the target's own scale."""

    models: list[Any]
    binary: bool

    def predict(self, features: Features, rows: Array) -> Array:
        values = np.empty((len(rows), len(self.models)))
        for cell, model in enumerate(self.models):
            if isinstance(model, float):
                values[:, cell] = model
            elif is_classifier(model):
                values[:, cell] = probabilities(model, features, rows, 2)[:, 1]
            else:
                values[:, cell] = np.ravel(model.predict(_inputs(model, features, rows)))
        return values.clip(0, 1) if self.binary else values


def fit_external(problem: Problem, estimator: Any, fold: int) -> ExternalModel:
    """Fit the estimator within each cell of one fold."""
    if is_classifier(estimator) and not problem.binary:
        raise InputError(
            f"{problem.name}={type(estimator).__name__} is a classifier, but its target has "
            f"{len(np.unique(problem.target[problem.cells >= 0])):,} values. Give a regressor."
        )
    models = []
    for cell in range(problem.n_cells):
        rows = problem.rows(fold, cell)
        rows = rows if len(rows) else problem.rows(fold)
        models.append(fit_estimator(problem, estimator, problem.target, rows, fold))
    return ExternalModel(models, problem.binary)
