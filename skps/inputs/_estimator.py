"""The one ``fit`` that every estimator inherits."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from ._containers import is_partitioned
from ._errors import InputError
from ._parameters import check_number, draw_seed
from ._partitions import Partitions
from ._read import read_study
from ._study import Needs, Schema, Study
from ._target import ROLES


class StudyEstimator(BaseEstimator):
    """Base class that validates the data and hands a study to ``_fit``.

    A subclass sets ``_needs`` (a property, if it depends on parameters) and writes ``_fit``, where
    ``self._seed`` is the integer that governs every random step, then and later.
    """

    __metadata_request__fit: ClassVar = dict.fromkeys(ROLES, True)

    _needs = Needs()

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        treatment: Any = None,
        intermediate: Any = None,
        propensity: Any = None,
        cluster: Any = None,
        sample_weight: Any = None,
        auxiliary: Any = None,
        pair: Any = None,
    ) -> Self:
        """Fit the estimator. A role that it cannot honour is refused.

        Parameters
        ----------
        X : table of shape (n, p), or None
            Covariates measured before treatment.
        y : array-like of shape (n,), or DataFrame
            The outcome, or the outcome and roles as packed by :func:`skps.make_target`.
        treatment, intermediate, propensity, cluster, sample_weight, auxiliary, pair : optional
            The roles, as described in :func:`skps.make_target`.

        Returns
        -------
        self
        """
        for name in self.__dict__.pop("_fitted_names", ()):
            self.__dict__.pop(name, None)
        parameters = self.get_params(deep=False)
        _check_shared(parameters)
        # All the work is done on a twin, so a failure leaves this estimator plainly unfitted.
        twin = type(self)(**parameters)
        twin._seed = draw_seed(parameters.get("random_state"))
        values = (treatment, intermediate, propensity, cluster, sample_weight, auxiliary, pair)
        twin._fit_input(X, y, dict(zip(ROLES, values, strict=True)))
        state = {name: value for name, value in vars(twin).items() if name not in parameters}
        self.__dict__.update(state, _fitted_names=tuple(state))
        return self

    def _fit_input(self, X: Any, y: Any, roles: dict[str, Any]) -> None:
        if is_partitioned(X) and hasattr(self, "_fit_partitions"):
            owner, control = type(self).__name__, getattr(self, "control", None)
            partitions = Partitions(X, y, roles, self._needs, owner, control, self._seed)
            self._adopt(partitions.schema)
            self._fit_partitions(partitions)
        else:
            self._fit(self._learn_study(X, y, roles))

    def _learn_study(self, X: Any, y: Any, roles: dict[str, Any]) -> Study:
        options = {name: getattr(self, name, None) for name in ("control", "n_jobs")}
        study = read_study(X, y, roles, self._needs, owner=type(self).__name__, **options)
        self._adopt(study.schema)
        return study

    def _adopt(self, schema: Schema) -> None:
        self._schema, labels = schema, schema.encoder.labels
        self.n_features_in_ = len(labels)
        if labels and schema.encoder.by_name and all(isinstance(k, str) for k in labels):
            self.feature_names_in_ = np.array(labels, dtype=object)
        if "treatment" in schema.levels:
            self.treatment_levels_ = list(schema.levels["treatment"].labels)

    def _held_out_study(self, X: Any, y: Any, roles: dict[str, Any]) -> Study:
        owner = type(self).__name__
        return read_study(X, y, roles, self._needs, owner=owner, schema=self._schema)

    _seed: int

    def _fit(self, study: Study) -> None:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def _check_shared(parameters: dict[str, Any]) -> None:
    if "clip" in parameters:
        check_number("clip", parameters["clip"], 0, 0.49)
    if "n_repeats" in parameters:
        check_number("n_repeats", parameters["n_repeats"], 1, integer=True)
        if parameters["n_repeats"] > 1 and parameters["cv"] is None:
            raise InputError(
                f"n_repeats={parameters['n_repeats']} repeats the split, but cv=None makes none. "
                "Give cv=5, or n_repeats=1."
            )
    if parameters.get("n_bootstrap"):
        check_number("n_bootstrap", parameters["n_bootstrap"], 2, integer=True)
