"""The one result type, and the methods that show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inputs import Array, InputError, StudyEstimator, check_alpha


class Inference(Protocol):
    """Estimates with a test and its inverse, which must agree with each other."""

    @property
    def estimate(self) -> Array: ...
    @property
    def std_error(self) -> Array: ...
    @property
    def p_value(self) -> Array: ...
    def interval(self, alpha: float) -> tuple[Array, Array]: ...


@dataclass(frozen=True, eq=False)
class Result:
    """Named estimands, the inference on them, and further columns for the summary."""

    names: Sequence[Any] | pd.Index
    inference: Inference
    extra: Mapping[str, Any] = field(default_factory=dict)

    def effect(self) -> pd.Series:
        """Return the estimates."""
        return pd.Series(self.inference.estimate, index=self.names, name="estimate", copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the confidence limits."""
        check_alpha(alpha)
        lower, upper = self.inference.interval(alpha)
        return pd.DataFrame({"lower": lower, "upper": upper}, index=self.names)

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the whole table."""
        check_alpha(alpha)
        lower, upper = self.inference.interval(alpha)
        columns = {
            "estimate": self.inference.estimate,
            "std_error": self.inference.std_error,
            "lower": lower,
            "upper": upper,
            "p_value": self.inference.p_value,
        }
        return pd.DataFrame({**columns, **self.extra}, index=self.names)


def refuse_rows(estimator: StudyEstimator, X: Any) -> None:
    """Refuse covariates where there are no conditional effects."""
    check_is_fitted(estimator)
    if X is not None:
        raise InputError(
            f"{type(estimator).__name__} has no effect for each row. Leave X out (alpha is a "
            "keyword), or use skps.RLearner."
        )


class EffectEstimator(StudyEstimator):
    """Base class of estimators of point-identified effects. ``_fit`` sets ``_result``."""

    _result: Result

    def effect(self, X: Any = None) -> Any:
        """Return the estimates, as a Series labelled by estimand."""
        refuse_rows(self, X)
        return self._result.effect()

    def conf_int(self, X: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Return the ``lower`` and ``upper`` confidence limits at the error level ``alpha``."""
        refuse_rows(self, X)
        return self._result.conf_int(alpha)

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the estimates, standard errors, confidence limits and two-sided p-values."""
        check_is_fitted(self)
        return self._result.summary(alpha)
