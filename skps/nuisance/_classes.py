"""Models for a target with more than two classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skps.inputs import Array

from ._external import fit_estimator, probabilities
from ._glm import class_probabilities, fit_multinomial
from ._linear import LinearLearner, check_rows, warn_unless_converged
from ._problem import Features, Problem


@dataclass(frozen=True, eq=False)
class ClassModel:
    """For each cell, multinomial coefficients, a classifier, or the one class seen."""

    models: list[Any]
    n_classes: int

    def predict(self, features: Features, rows: Array) -> Array:
        values = np.zeros((len(rows), len(self.models), self.n_classes))
        for cell, model in enumerate(self.models):
            if isinstance(model, np.ndarray):
                values[:, cell] = class_probabilities(features.design[rows], model)
            elif isinstance(model, float):
                values[:, cell, round(model)] = 1
            else:
                values[:, cell] = probabilities(model, features, rows, self.n_classes)
        return values


@dataclass(frozen=True, eq=False)
class OneAgainstRest:
    """A model of each class's probability, rescaled to add up to one."""

    models: tuple[Any, ...]

    def predict(self, features: Features, rows: Array) -> Array:
        values = np.stack([model.predict(features, rows) for model in self.models], axis=-1) + 1e-12
        return values / values.sum(axis=-1, keepdims=True)


def fit_classes(problem: Problem, learner: Any, n_classes: int, fold: int) -> ClassModel:
    """Fit a multinomial logit, or the user's classifier, within each cell of one fold."""
    models = []
    for cell in range(problem.n_cells):
        rows = problem.rows(fold, cell)
        if isinstance(learner, LinearLearner):
            design = problem.features.design[rows]
            check_rows(problem.name, *design.shape)
            membership = np.eye(n_classes)[problem.target[rows].astype(int)]
            fit = fit_multinomial(design, membership, problem.weights[rows])
            warn_unless_converged(problem.name, fit.converged)
            models.append(fit.coef)
        else:
            models.append(fit_estimator(problem, learner, problem.target, rows, fold))
    return ClassModel(models, n_classes)
