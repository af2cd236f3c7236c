"""Reading each role's column."""

from typing import Any

import numpy as np
import pandas as pd

from ._columns import Levels, as_numbers, check_complete, kind_of
from ._errors import InputError, listing
from ._study import Needs
from ._target import ARM_PROPENSITY, OUTCOME, role_of
from ._types import Array

_MAX_LEVELS = 20


def check_roles(target: pd.DataFrame, needs: Needs, owner: str) -> None:
    """Refuse a missing role, one that the estimator cannot honour, and gaps in any."""
    given = dict.fromkeys(role_of(column) for column in target.columns if column != OUTCOME)
    required = ("treatment", *needs.required)
    if absent := [role for role in required if role not in given]:
        keywords = ", ".join(f"{role}={role}" for role in required)
        raise InputError(
            f"{owner} needs {' and '.join(absent)}. Pass {keywords}; or, in a search or "
            f"cross-validation, pass skps.make_target(y, {keywords}) in place of y."
        )
    if refused := [role for role in given if role not in required + needs.optional]:
        raise InputError(
            f"{owner} cannot honour {listing(refused)}. It takes "
            f"{listing(required + needs.optional)}; leave the rest out."
        )
    for column, values in target.items():
        if column != OUTCOME:
            check_complete(str(column), values)


def read_outcome(values: pd.Series, needs: Needs) -> Array:
    """Read the outcome as numbers. An ordered category of two labels is 0 and 1."""
    if not needs.outcome_gaps:
        remedy = (
            "Dropping them can bias the effect: use skps.MissingOutcomeACE, or "
            "skps.SurvivorBounds if the outcome is undefined there."
        )
        check_complete("y", values, remedy)
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        categories = values.cat.categories.to_series()
        if len(categories) == 2 and kind_of(categories) == "label":
            return np.where(values.isna(), np.nan, values.cat.codes)
    return np.array(as_numbers("y", values))


def read_weights(target: pd.DataFrame) -> Array:
    """Read the sampling weights, on the user's scale."""
    if "sample_weight" not in target:
        return np.ones(len(target))
    weights = as_numbers("sample_weight", target["sample_weight"])
    if count := int((weights < 0).sum()):
        raise InputError(f"sample_weight is negative in {count:,} rows. Give sampling weights.")
    if not weights.any():
        raise InputError("sample_weight is zero in every row. Give some row a non-zero weight.")
    return weights


def treatment_levels(values: pd.Series, needs: Needs, control: Any) -> Levels | None:
    """Find the arms, with the control first; None for a continuous treatment."""
    if kind_of(values) == "number":
        as_numbers("treatment", values)
        if needs.treatment == "dose" and values.nunique() > 2:
            if control is not None:
                raise InputError(
                    f"control={control!r} has no meaning for a treatment with {values.nunique():,} "
                    "values, which is read as a dose. Leave it out, or keep two arms."
                )
            return None
    levels = Levels.learn(values)
    if len(levels) < 2:
        raise InputError(
            f"treatment has one arm only ({listing(levels.labels)}, {len(values):,} rows). "
            "Give rows from both arms."
        )
    if len(levels) > (_MAX_LEVELS if needs.treatment == "arms" else 2):
        remedy = {
            "binary": "Keep the rows of two arms.",
            "dose": "Keep the rows of two arms, or give numbers for a dose.",
            "arms": f"Group them into at most {_MAX_LEVELS}, or use skps.RLearner for a dose.",
        }[needs.treatment]
        raise InputError(
            f"treatment has {len(levels):,} levels: {listing(levels.labels)}. {remedy}"
        )
    if control is not None:
        return levels.starting_with("control", control)
    if not levels.ordered:
        raise InputError(
            f"treatment has the levels {listing(levels.labels)}, in no order. Name the control "
            f"arm, as in control={levels.labels[0]!r}."
        )
    return levels


def intermediate_levels(values: pd.Series, needs: Needs) -> Levels:
    """Find the levels of the intermediate, from lowest to highest where they are ordered."""
    levels = Levels.learn(values)
    if len(levels) == 1:
        raise InputError(
            f"intermediate is {listing(levels.labels)} in all {len(values):,} rows, so there are "
            "no strata to tell apart. For the average effect use skps.DoublyRobustACE."
        )
    most = 2 if needs.intermediate == "binary" else _MAX_LEVELS
    if len(levels) > most:
        raise InputError(
            f"intermediate has {len(levels):,} levels: {listing(levels.labels)}. "
            f"Group them into at most {most}."
        )
    if needs.intermediate != "levels" and not levels.ordered:
        raise InputError(
            f"intermediate has the levels {listing(levels.labels)}, in no order. Recode it as "
            "numbers (1 for received or survived) or as an ordered category."
        )
    return levels


def read_propensity(target: pd.DataFrame, arms: Levels | None) -> Array | None:
    """Read known assignment probabilities as a column for each arm, or a dose's known mean."""
    columns = [column for column in target.columns if role_of(column) == "propensity"]
    if not columns:
        return None
    values = np.column_stack([as_numbers("propensity", target[column]) for column in columns])
    if arms is None:
        if len(columns) > 1:
            raise InputError("propensity for a dose is its known mean. Give one value a row.")
        return values[:, 0]
    if count := int(((values <= 0) | (values >= 1)).any(axis=1).sum()):
        raise InputError(
            f"propensity is not strictly between 0 and 1 in {count:,} rows. Give probabilities, "
            "and drop rows that could only have been in one arm."
        )
    wanted = [f"{ARM_PROPENSITY}{label}" for label in arms.labels]
    if set(columns) == set(wanted):
        values = values[:, [columns.index(column) for column in wanted]]
    elif columns == ["propensity"] and len(arms) == 2:
        return np.column_stack([1 - values, values])
    elif columns == ["propensity"] and np.allclose(values, 1 / len(arms), atol=0.005):
        return np.full((len(values), len(arms)), 1 / len(arms))
    else:
        raise InputError(
            f"propensity does not say which of the {len(arms)} arms each probability is for. "
            f"Give a dict or a frame with the keys {listing(arms.labels)}."
        )
    total = values.sum(axis=1, keepdims=True)
    if count := int((np.abs(total - 1) > 0.011).sum()):
        raise InputError(f"propensity does not add up to 1 in {count:,} rows. Give every arm's.")
    return values / total
