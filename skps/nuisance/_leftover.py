"""What the held-out residuals still show of curves and products, taken all together.

Confounding can be spread so thinly, as by a count of conditions or a ratio of measurements, that no
term passes its test and no tree pays its way. An unselected quadratic in the columns that matter is
too noisy to predict with, but its noise averages out of an effect.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from skps.inputs import Array, row_blocks

from ._ensemble import BLOCK, Part
from ._glm import weighted_gram
from ._problem import Problem

_MOST_COLUMNS = 16
# With fewer rows or clusters than this for each coefficient, the quadratic is scaled down.
_UNITS_EACH = 60


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A quadratic form in a one and some squashed columns of the design."""

    columns: Array
    form: Array

    def predict(self, design: Array, memo: dict[Any, Array]) -> Array:
        values = _squashed(design, self.columns)
        return np.einsum("ij,ij->i", values @ self.form, values)


def _squashed(design: Array, columns: Array) -> Array:
    """Return the column of ones, which is the first, and the others with their tails pulled in."""
    return np.tanh(design[:, columns] / 1.2)


def _choose_columns(problem: Problem, rows: Array, eta: Array) -> Array:
    """Take the active columns or, of too many, those that go most with the predictions."""
    columns = np.flatnonzero(problem.features.active)
    if len(columns) > _MOST_COLUMNS:
        sizes = np.abs((eta - eta.mean()) @ problem.features.compact[np.ix_(rows, columns)])
        columns = columns[np.argsort(-sizes, kind="stable")[:_MOST_COLUMNS]]
    return np.r_[0, columns]


def fit_leftover(problem: Problem, rows: Array, eta: Array) -> list[Part]:
    """Fit each fold's quadratic to the other folds' residuals; ``eta`` is held out at ``rows``."""
    assert problem.folds is not None
    columns = _choose_columns(problem, rows, eta)
    left, right = np.triu_indices(len(columns))
    mean = expit(eta) if problem.binary else eta
    weights, folds = problem.weights[rows], problem.folds[rows]
    score = weights * (problem.target[rows] - mean)
    curvature = (weights * mean * (1 - mean) if problem.binary else weights) + 1e-12
    grams = np.zeros((problem.n_folds, len(left), len(left)))
    totals = np.zeros(grams.shape[:2])
    for fold in range(problem.n_folds):
        own = np.flatnonzero(folds == fold)
        for some in (own[block] for block in row_blocks(len(own), len(left), BLOCK)):
            values = _squashed(problem.features.compact[rows[some]], columns).T.astype(float)
            terms = values[left] * values[right]
            grams[fold] += weighted_gram(terms.T, curvature[None, some])[0]
            totals[fold] += terms @ score[some]
    grams, totals = grams.sum(axis=0) - grams, totals.sum(axis=0) - totals
    # About one row's worth of ridge, since dummies repeat their squares and some never meet.
    grams += np.eye(len(left)) * 0.1 * curvature.mean()
    forms = np.zeros((problem.n_folds, len(columns), len(columns)))
    forms[:, left, right] = np.linalg.solve(grams, totals[..., None])[..., 0]
    units = len(rows) if problem.cluster is None else len(np.unique(problem.cluster[rows]))
    multiple = problem.unfound.leftover * min(1, units / (_UNITS_EACH * len(left)))
    return [Part(Quadratic(columns, form), 0.0, None, multiple) for form in forms]
