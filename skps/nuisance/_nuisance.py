"""A fitted nuisance: its out-of-fold values, and its predictions and loss on new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skps.inputs import Array, Standardizer, Study, parallel_map, row_blocks, thread_map

from ._ensemble import BLOCK, Ensemble
from ._learners import Average
from ._problem import Features
from ._scaling import Scaling


def cells_of(study: Study, by: tuple[str, ...]) -> tuple[Array, tuple[int, ...]]:
    """Number the combinations of some discrete roles, and return how many levels each has."""
    shape = tuple(len(study.labels(role)) for role in by)
    if not by:
        return np.zeros(len(study), dtype=np.intp), shape
    return np.asarray(np.ravel_multi_index([getattr(study, role) for role in by], shape)), shape


@dataclass(frozen=True, eq=False)
class Fitted:
    """A conditional mean, or conditional class probabilities, within cells.

    Attributes
    ----------
    values : ndarray
        Out-of-fold predictions for every row in every cell, of shape (n, *levels of the cells),
        with a last axis for the classes if there are some. An empty cell holds NaN.
    shortfall : ndarray
        A guess at what a tree learner's means lack, and otherwise zeros. Adding it to them would
        move an estimate by about its remaining bias.
    """

    values: Array
    shortfall: Array

    def cell(self, *levels: int) -> "Fitted":
        """Keep one cell, or those that share their first levels."""
        place: Any = (slice(None), *levels)
        return Fitted(self.values[place], self.shortfall[place])


@dataclass(frozen=True, eq=False)
class CellModels:
    """The folds' models, and the constants that stand in for cells with nothing to learn.

    ``credence`` multiplies the models' shortfall.
    """

    models: list[Any]
    scaling: Scaling
    learned: Array
    constants: Array
    credence: float = 1.0

    def predict(self, features: Features, rows: Array, fold: int | None = None) -> Array:
        """Predict from one fold's model or the mean of all, with an axis for the cells."""
        values = np.repeat(self.constants[None], len(rows), axis=0)
        if self.models:
            model = Average(self.models) if fold is None else self.models[fold]
            values[:, self.learned] = self.scaling.backward(model.predict(features, rows))
        return values

    def out_of_fold(
        self, features: Features, folds: Array, shape: tuple[int, ...], n_jobs: int | None = None
    ) -> Fitted:
        """Predict each row from the model of its fold, giving each row's values a shape."""
        values = np.repeat(self.constants[None], len(folds), axis=0)
        shortfall = np.broadcast_to(0.0, values.shape)
        tasks = [(np.flatnonzero(folds == k), k) for k in range(len(self.models))]
        tasks = [task for task in tasks if len(task[0])]
        if tasks and isinstance(self.models[0], Ensemble):
            if guessed := any(part.unfound for model in self.models for part in model.parts):
                shortfall = shortfall.copy()

            def fill(task: tuple[Array, int]) -> None:
                mean, rest = self.models[task[1]].evaluate(features.compact[task[0]])
                place = np.ix_(task[0], self.learned)
                values[place] = self.scaling.backward(mean)
                if guessed:
                    shortfall[place] = rest * (self.scaling.scale * self.credence)

            width = features.compact.shape[1]
            blocks = [(r[b], k) for r, k in tasks for b in row_blocks(len(r), width, BLOCK)]
            thread_map(fill, blocks, features.n_threads)
        else:
            parts = parallel_map(lambda task: self.predict(features, *task), tasks, n_jobs=n_jobs)
            for (rows, _), part in zip(tasks, parts, strict=True):
                values[rows] = part
        return Fitted(values.reshape(len(folds), *shape), shortfall.reshape(len(folds), *shape))


@dataclass(frozen=True, eq=False)
class Nuisance(Fitted):
    """Fitted values with the models behind them."""

    role: str | None
    by: tuple[str, ...]
    models: CellModels
    scaling: Scaling | None
    standardizer: Standardizer

    def predict(self, X: Array, raw: Any = None) -> Array:
        """Average the folds' predictions at new encoded rows; ``raw`` serves a user's pipeline."""
        values = self.models.predict(Features(X, self.standardizer, raw), np.arange(len(X)))
        return values.reshape(len(X), *self.values.shape[1:])

    def loss(self, study: Study, rows: Array | None = None, *, new: bool = False) -> float:
        """Return the log loss or relative squared error, each row in its own cell.

        It is out of fold on the study of the fit. For another study, say ``new``.
        """
        values = self.predict(study.X, study.raw) if new else self.values
        own = values[(np.arange(len(study)), *(getattr(study, role) for role in self.by))]
        target = getattr(study, str(self.role))
        if self.scaling is None:
            own = own[np.arange(len(study)), target]
        usable = ~np.isnan(own + target) & (True if rows is None else rows)
        weights = study.weights[usable]
        if self.scaling is None:
            return float(np.average(-np.log(own[usable].clip(1e-12)), weights=weights))
        return self.scaling.loss(target[usable], own[usable], weights)
