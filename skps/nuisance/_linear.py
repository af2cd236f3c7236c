"""The built-in learner behind ``"linear"``."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skps.inputs import Array, ConvergenceWarning, InputError, warn

from ._glm import Family, fit_glm, inverse_link
from ._learners import Learner
from ._problem import Features, FoldModel, Problem

_BATCHED_CELLS = 100_000


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A column of coefficients for each cell."""

    coef: Array
    family: Family

    def predict(self, features: Features, rows: Array) -> Array:
        return inverse_link((features.design @ self.coef).take(rows, axis=0), self.family)


def check_rows(name: str, n_rows: int, n_coefficients: int) -> None:
    """Refuse an unpenalised fit that would pass through every row."""
    if n_rows <= n_coefficients:
        raise InputError(
            f"{name}='linear' has {n_coefficients} coefficients but {n_rows} rows to fit in one "
            f"arm or cell. Use fewer covariates, or {name}='boosting'."
        )


def warn_unless_converged(name: str, converged: Any) -> None:
    """Warn about a model whose fit stopped early."""
    if not np.all(converged):
        warn(f"The fit of {name} did not converge. Use fewer covariates.", ConvergenceWarning)


def _fit_linear(problem: Problem, family: Family, folds: Array) -> Array:
    """Fit some folds as one batch, and return coefficients of shape (folds, columns, cells)."""
    design, columns = problem.features.design, []
    for cell in range(problem.n_cells):
        training = np.array([problem.cells == cell] * len(folds))
        if problem.folds is not None:
            training &= problem.folds != folds[:, None]
        for own in training:
            check_rows(problem.name, int(np.count_nonzero(own)), design.shape[1])
        rows = np.flatnonzero(training.any(axis=0))
        part = design if len(rows) == len(design) else design.take(rows, axis=0)
        target, weights = problem.target[rows], problem.weights[rows] * training.take(rows, axis=1)
        start = _rough_logit(part, target, weights) if family == "logit" else None
        fit = fit_glm(part, target, weights, family=family, start=start)
        warn_unless_converged(problem.name, fit.converged)
        columns.append(fit.coef)
        del part  # So that two cells' copies of X are never held together.
    return np.stack(columns, axis=-1)


def _rough_logit(design: Array, target: Array, weights: Array) -> Array | None:
    """Fit a sample of many rows, which saves about two of Newton's passes over them all.

    Another fold's fit would be closer, but where the training rows leave a coefficient free it
    would carry in the held-out rows. The ridge keeps a rare level from separating the sample.
    """
    step = len(design) // max(200 * design.shape[1], 5_000)
    if step < 8:
        return None
    sample = np.ascontiguousarray(design[::step]), target[::step], weights[:, ::step]
    return fit_glm(*sample, penalty=10.0, tolerance=1e-4).coef


class LinearLearner(Learner):
    """Unpenalised least squares, or a logit for a target with two values; one fit in each arm.

    Examples
    --------
    >>> from skps import LinearLearner
    >>> LinearLearner().fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(6)
    array([7.])
    """

    def _fit_folds(self, problem: Problem) -> list[FoldModel]:
        family: Family = "logit" if problem.binary else "gaussian"
        # Small fits are mostly the cost of the calls, which a batch of all the folds shares.
        n_batches = 1 if problem.features.design.size < _BATCHED_CELLS else problem.n_folds
        batches = np.arange(problem.n_folds).reshape(n_batches, -1)
        fits = problem.run([partial(_fit_linear, problem, family, folds) for folds in batches])
        return [LinearModel(coef, family) for batch in fits for coef in batch]
