"""The roles, and the frame that carries them inside ``y``."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ._containers import POSITION, as_frame, as_series, common_index, is_partitioned
from ._errors import InputError

ROLES = ("treatment", "intermediate", "propensity", "cluster", "sample_weight", "auxiliary", "pair")
OUTCOME = "outcome"
ARM_PROPENSITY = "propensity:"


def make_target(
    y: Any,
    *,
    treatment: Any = None,
    intermediate: Any = None,
    propensity: Any = None,
    cluster: Any = None,
    sample_weight: Any = None,
    auxiliary: Any = None,
    pair: Any = None,
) -> pd.DataFrame:
    """Pack the outcome and the roles into one frame, to pass as ``y``.

    Pipelines, searches and cross-validation then split the roles with the rows and hand them to
    both ``fit`` and ``score``, with no configuration.

    Parameters
    ----------
    y : array-like of shape (n,)
        The outcome.
    treatment : array-like of shape (n,)
        What was assigned; the instrument, under noncompliance.
    intermediate : array-like of shape (n,), optional
        The post-treatment variable: treatment received, survival, a surrogate, a decision.
    propensity : float, array-like, mapping or DataFrame, optional
        The known probability of being assigned to the arm that is not the control: a number, or
        one for each row. With more than two arms, a mapping or a frame keyed by level.
    cluster : array-like of shape (n,), optional
        Labels that keep folds, resamples and standard errors by cluster.
    sample_weight : array-like of shape (n,), optional
        Sampling weights, not counts. Rows of weight zero are left out.
    auxiliary : array-like of shape (n,), optional
        The auxiliary variable or the trial.
    pair : array-like of shape (n,), optional
        Labels of matched pairs.

    Returns
    -------
    DataFrame
        The column ``outcome``, and one for each role given.

    Examples
    --------
    >>> from skps import make_target
    >>> make_target([2.5, 3.0], treatment=[0, 1], propensity=0.5).columns.tolist()
    ['outcome', 'treatment', 'propensity']
    """
    values = (treatment, intermediate, propensity, cluster, sample_weight, auxiliary, pair)
    return gather(y, dict(zip(ROLES, values, strict=True)))


def is_target(y: Any) -> bool:
    """Tell whether ``y`` carries roles."""
    return OUTCOME in getattr(y, "columns", ()) and len(y.shape) == 2


def role_of(column: Any) -> str:
    """Name the role that a column of the target belongs to."""
    return "propensity" if str(column).startswith(ARM_PROPENSITY) else str(column)


def gather(y: Any, roles: Mapping[str, Any]) -> pd.DataFrame:
    """Merge ``y``, which may be a target already, with roles given as keywords."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None. Give the outcome.")
    roles = {role: values for role, values in roles.items() if values is not None}
    for role in map(role_of, y.columns if is_target(y) else ()):
        if role in roles:
            raise InputError(f"{role} is given both inside y and as a keyword. Give it once.")
    if is_partitioned(y):
        return _gather_lazily(y, roles)
    parts = dict(as_frame(y).items()) if is_target(y) else {OUTCOME: as_series("y", y)}
    for role, values in roles.items():
        if role == "propensity":
            parts |= _propensity_columns(values, len(parts[OUTCOME]))
        else:
            parts[role] = as_series(role, values)
    index = common_index({"y" if name == OUTCOME else name: part for name, part in parts.items()})
    return pd.DataFrame({name: part.array for name, part in parts.items()}, index=index)


def _gather_lazily(y: Any, roles: dict[str, Any]) -> Any:
    """Build the target as a Dask data frame, from columns of one."""
    target = y if is_target(y) else y.to_frame(OUTCOME)
    for role, values in roles.items():
        parts = {role: values}
        if isinstance(values, Mapping) or getattr(values, "ndim", 0) == 2:
            parts = {
                f"{ARM_PROPENSITY}{level}": values[level]
                for level in getattr(values, "columns", values)
            }
        numbers = role == "propensity"
        if not all(is_partitioned(v) or (numbers and np.isscalar(v)) for v in parts.values()):
            raise InputError(f"y is a Dask column but {role} is not. Take both from one frame.")
        target = target.assign(**parts)
    return target


def _propensity_columns(values: Any, n_rows: int) -> dict[str, pd.Series]:
    def column(part: Any) -> pd.Series:
        if np.ndim(part) == 0 and not isinstance(part, str):
            return pd.Series(part, index=pd.RangeIndex(n_rows, name=POSITION))
        return as_series("propensity", part)

    if not isinstance(values, Mapping):
        if np.ndim(values) < 2 or np.shape(values)[1] == 1:
            return {"propensity": column(values)}
        values = as_frame(values)
    return {f"{ARM_PROPENSITY}{level}": column(part) for level, part in values.items()}
