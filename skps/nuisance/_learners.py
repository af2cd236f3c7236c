"""The base of the built-in learners, and those behind ``"forest"`` and ``"boosting"``."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from skps.inputs import (
    Array,
    InputError,
    Seed,
    Standardizer,
    check_number,
    deal_folds,
    draw_seed,
)

from ._growth import Growth
from ._problem import Features, FoldModel, Problem
from ._scaling import Scaling
from ._trees import add_boosting, add_forest


@dataclass(frozen=True, eq=False)
class Average:
    """The mean of several models."""

    models: list[Any]

    def predict(self, features: Features, rows: Array) -> Array:
        return np.mean([model.predict(features, rows) for model in self.models], axis=0)


class Learner(RegressorMixin, BaseEstimator):
    """Base class of the built-in learners, which can also be used alone on numeric covariates."""

    def _fit_folds(self, problem: Problem) -> list[FoldModel]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn E[y | X]. A target with two values is modelled through its probability."""
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        if weights.shape != y.shape or weights.min() < 0 or not weights.any():
            raise InputError("sample_weight needs one weight a row, none negative, not all zero.")
        X, y, weights = X[weights > 0], y[weights > 0].astype(float), weights[weights > 0]
        self.standardizer_, self.scaling_ = Standardizer.learn(X), Scaling.learn(y)
        problem = Problem(
            name="y",
            features=Features(X, self.standardizer_),
            target=self.scaling_.forward(y),
            binary=self.scaling_.binary,
            weights=weights / weights.mean(),
            cells=np.zeros(len(y), dtype=int),
            n_cells=1,
            cluster=None,
            folds=None,
            seed=draw_seed(getattr(self, "random_state", None)),
        )
        (self.model_,) = self._fit_folds(problem)
        return self

    def predict(self, X: Any) -> Array:
        """Return the conditional mean: for a 0/1 target, the probability of 1."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, reset=False)
        values = self.model_.predict(Features(X, self.standardizer_), np.arange(len(X)))
        return self.scaling_.backward(values[:, 0])


class TreeLearner(Learner):
    """Base class of the learners that add trees to a regression."""

    n_estimators: int
    max_leaf_nodes: int | None
    min_samples_leaf: int
    max_features: float

    def _grow(self, problem: Problem) -> Growth:
        raise NotImplementedError

    def _tree_parameters(self, leaves: float) -> dict[str, Any]:
        return {
            "num_leaves": self.max_leaf_nodes or max(int(leaves), 2),
            "min_data_in_leaf": self.min_samples_leaf,
            "feature_fraction": self.max_features,
        }

    def _fit_folds(self, problem: Problem) -> list[FoldModel]:
        check_number("n_estimators", self.n_estimators, 1, integer=True)
        check_number("min_samples_leaf", self.min_samples_leaf, 1, integer=True)
        check_number("max_features", self.max_features, 1e-3, 1)
        if self.max_leaf_nodes is not None:
            check_number("max_leaf_nodes", self.max_leaf_nodes, 2, integer=True)
        if problem.folds is None:
            # The stages are sized on held-out rows, so one fit is the average of inner folds.
            folds = deal_folds(
                len(problem.cells), 5, problem.seed, [problem.cells], problem.cluster
            )
            return [Average(self._fit_folds(replace(problem, folds=folds)))]
        growth = self._grow(problem)
        growth.temper()
        growth.note_leftover()
        return list(growth.models)


class ForestLearner(TreeLearner):
    """A random forest of the residuals of a regression, with an out-of-fold correction.

    A plain forest underfits smooth confounding, and intervals built on it do not cover. So the
    forest starts from a shrunken regression that adds the curves and products that it finds; the
    forest's scale is chosen on held-out rows; and a few boosted trees take up what remains.

    Parameters
    ----------
    n_estimators : int, default=10
        Trees in each fold's forest, each grown on half of the training rows, up to 25,000.
    max_leaf_nodes : int, optional
        Leaves in a tree. By default they grow with the number of rows.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf.
    max_features : float, default=0.7
        The share of the covariates that each tree may use.
    random_state : int, optional
        Seed, when used alone. Inside an estimator, that estimator's seed governs.

    Examples
    --------
    >>> import numpy as np
    >>> from skps import ForestLearner
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> y = X[:, 0] * X[:, 1] + (X[:, 2] > 0)
    >>> ForestLearner(random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """

    def __init__(
        self,
        n_estimators: int = 10,
        *,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int = 20,
        max_features: float = 0.7,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.random_state = random_state

    def _grow(self, problem: Problem) -> Growth:
        n_rows = len(problem.target)
        problem.features.prepare(problem.features.sample_bins)
        growth = Growth(problem)
        forest = self._tree_parameters(min(n_rows**0.5 / 5, 64)) | {"bagging_fraction": 0.5}
        add_forest(growth, self.n_estimators, forest)
        correction = self._tree_parameters(n_rows**0.25 * 0.75) | {
            "learning_rate": 0.35,
            "lambda_l2": 5,
        }
        add_boosting(growth, 100, correction, explore=False)
        return growth


class BoostingLearner(TreeLearner):
    """Gradient-boosted trees that start from a regression and stop by held-out loss.

    The regression is shrunken, and adds the curves and products that it finds. A target with two
    values is fitted by log loss. Where there is a model for each arm, the arms share the regression
    and most of the trees, and each then fits its own departure from them.

    Parameters
    ----------
    n_estimators : int, default=200
        The most trees in a fold.
    learning_rate : float, default=0.35
        The weight of each tree.
    max_leaf_nodes : int, optional
        Leaves in a tree. By default they grow with the number of rows.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf.
    max_features : float, default=0.7
        The share of the covariates that each tree may use.
    random_state : int, optional
        Seed, when used alone. Inside an estimator, that estimator's seed governs.

    Examples
    --------
    >>> import numpy as np
    >>> from skps import BoostingLearner
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> chance = BoostingLearner(random_state=0).fit(X, X[:, 0] > 1).predict([[2, 0, 0], [0, 0, 0]])
    >>> chance.round()
    array([1., 0.])
    """

    def __init__(
        self,
        n_estimators: int = 200,
        *,
        learning_rate: float = 0.35,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int = 20,
        max_features: float = 0.7,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.random_state = random_state

    def _grow(self, problem: Problem) -> Growth:
        check_number("learning_rate", self.learning_rate, 1e-6, 1)
        parameters = self._tree_parameters(len(problem.target) ** 0.25 * 0.75)
        parameters |= {"learning_rate": self.learning_rate, "lambda_l2": 5}
        if explore := len(problem.target) >= 10_000:
            problem.features.prepare(problem.features.bins)
        growth = Growth(problem)
        add_boosting(growth, self.n_estimators, parameters, explore=explore)
        return growth
