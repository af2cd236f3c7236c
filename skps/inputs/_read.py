"""The one validator: from what the user passed to a study."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ._columns import Levels, as_numbers
from ._containers import as_frame, check_in_memory, common_index
from ._encoder import Encoder
from ._errors import InputError
from ._identification import check_study
from ._roles import (
    check_roles,
    intermediate_levels,
    read_outcome,
    read_propensity,
    read_weights,
    treatment_levels,
)
from ._study import Needs, Schema, Study, take_rows
from ._target import OUTCOME, gather


def read_study(
    X: Any,
    y: Any,
    roles: Mapping[str, Any],
    needs: Needs,
    *,
    owner: str = "This estimator",
    control: Any = None,
    schema: Schema | None = None,
    n_jobs: int | None = None,
) -> Study:
    """Validate and encode the data.

    Given the ``schema`` of an earlier fit, the rows are coded as they were then, and need not be
    enough to fit on: that is how held-out rows and partitions are read.
    """
    frame = None if X is None else as_frame(X)
    check_in_memory("y", y)
    target = gather(y, roles)
    check_roles(target, needs, owner)
    if X is None and (needs.covariates if schema is None else schema.encoder.columns):
        raise InputError(f"{owner} needs covariates, but X is None. Give at least one column.")
    frame = pd.DataFrame(index=target.index) if frame is None else frame
    index = common_index({"X": frame, "y": target})
    if len(index) < (2 if schema is None else 1):
        raise InputError(f"The data have {len(index)} sample(s). Give rows from every arm.")
    if needs.covariates and frame.shape[1] == 0:
        raise InputError(
            f"X has 0 feature(s) (shape={frame.shape}) while a minimum of 1 is required by {owner}."
        )

    raw = _keep_container(X, frame)
    weights = read_weights(target)
    rows = np.flatnonzero(weights)
    if len(rows) < len(weights):
        frame, target, raw = frame.iloc[rows], target.iloc[rows], take_rows(raw, rows)
    outcome = read_outcome(target[OUTCOME], needs)

    learning = schema is None
    if schema is None:
        levels = _learn_levels(target, needs, control)
        encoder, matrix = Encoder.learn(frame, n_jobs=n_jobs)
        schema = Schema(replace(encoder, owner=owner), levels)
    else:
        matrix = schema.encoder.transform(frame, unseen_as_gap=True)
        if isinstance(raw, pd.DataFrame):
            raw = schema.encoder.align(raw)

    coded: dict[str, Any] = {
        role: levels.encode(role, target[role]) for role, levels in schema.levels.items()
    }
    if "treatment" not in coded:
        coded["treatment"] = np.array(as_numbers("treatment", target["treatment"]))
    coded |= {role: pd.factorize(target[role])[0] for role in ("cluster", "pair") if role in target}
    study = Study(
        schema=schema,
        X=matrix,
        raw=raw,
        y=outcome,
        weights=weights[rows] / weights[rows].mean()
        if np.ptp(weights[rows])
        else np.ones(len(rows)),
        input_index=index,
        rows=rows,
        propensity=read_propensity(target, schema.levels.get("treatment")),
        **coded,
    )
    if learning:
        check_study(study, needs)
    return study


def _keep_container(X: Any, frame: pd.DataFrame) -> Any:
    """Hold the covariates as they came, in a form whose rows can be selected."""
    if X is None:
        return None
    if sparse.issparse(X):
        return X.tocsr()
    if isinstance(X, np.ndarray) or hasattr(X, "with_columns"):
        return X
    return frame.copy(deep=False)


def _learn_levels(target: pd.DataFrame, needs: Needs, control: Any) -> dict[str, Levels]:
    levels = {}
    if (arms := treatment_levels(target["treatment"], needs, control)) is not None:
        levels["treatment"] = arms
    if "intermediate" in target:
        levels["intermediate"] = intermediate_levels(target["intermediate"], needs)
    if "auxiliary" in target:
        levels["auxiliary"] = Levels.learn(target["auxiliary"])
    return levels
