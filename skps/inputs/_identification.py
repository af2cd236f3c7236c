"""Refusing data from which no effect can be learned."""

import numpy as np

from ._errors import InputError, NotIdentifiedError
from ._study import Needs, Study
from ._types import Array


def check_study(study: Study, needs: Needs) -> None:
    """Run every check that needs all the rows and no model."""
    seen = study.y[study.observed == 1]
    if len(seen) == 0 or np.ptp(seen) == 0:
        raise InputError(
            f"y takes {len(seen[:1])} distinct values in {len(study):,} rows. "
            "Give an outcome that varies."
        )
    if study.continuous_treatment:
        _check_size("treatment", np.ones(len(study), dtype=bool), study, 2 * needs.min_arm)
    else:
        for code, label in enumerate(study.labels("treatment")):
            _check_size(f"treatment arm {label!r}", study.treatment == code, study, needs.min_arm)
        if study.propensity is not None:
            _check_propensity(study, study.propensity)
    _check_copies(study)


def _check_size(what: str, rows: Array, study: Study, least: int) -> None:
    if rows.sum() < least:
        raise InputError(f"{what} has {rows.sum()} rows, too few to fit. Give at least {least}.")
    if study.cluster is not None and np.ptp(study.cluster[rows]) == 0:
        raise InputError(
            f"{what} lies in 1 cluster, so its sampling error cannot be estimated. "
            "Give rows from more clusters."
        )


def _check_propensity(study: Study, known: Array) -> None:
    """Catch probabilities given for the wrong arm, which would silently bias every weight."""
    units = np.arange(len(study)) if study.cluster is None else study.cluster
    for code, label in enumerate(study.labels("treatment")):
        chance, member = known[:, code], study.treatment == code
        # The second direction catches the chance of the arm received, given for the treated arm.
        for direction in (np.ones(len(study)), chance - chance.mean().round(12)):
            lever = study.weights * direction.round(9)
            spread = np.bincount(units, np.abs(lever) * np.sqrt(chance * (1 - chance)))
            gap = abs(lever @ (member - chance))
            if gap > 6 * np.linalg.norm(spread) and gap > 0.1 * np.abs(lever).sum():
                raise InputError(
                    f"propensity contradicts treatment: arm {label!r} has {member.sum():,} rows, "
                    f"not where or as many as its probabilities imply ({chance.sum():,.0f}). Give "
                    "the probability of the arm that is not the control, or leave it out to have "
                    "it estimated."
                )


def _is_copy(X: Array, values: Array) -> Array:
    centred, target = X - X.mean(axis=0), values - values.mean()
    size = np.linalg.norm(centred, axis=0) * np.linalg.norm(target)
    return (np.abs(target @ centred) > (1 - 1e-9) * size) & (size > 0)


def _is_monotone(X: Array, values: Array) -> Array:
    """Mark columns that are the values on another scale, such as their logarithm."""
    steps = np.diff(X[np.argsort(values)], axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    return (np.minimum(rises, falls) == 0) & (np.maximum(rises, falls) >= 20)


def _check_copies(study: Study) -> None:
    variables = [("y", study.y), ("treatment", study.treatment)]
    if "intermediate" in study.schema.levels:
        variables.append(("intermediate", study.intermediate))
    for name, codes in variables[1:]:
        if len(study.schema.levels.get(name, ())) > 2:
            variables += [(name, codes == code) for code in range(len(study.labels(name)))]
    for name, values in variables:
        rows = np.flatnonzero(~np.isnan(values))
        # A sample clears nearly every column; the few left are then tried on all the rows.
        sample = rows[:: max(len(rows) // 500, 1)]
        X, part = study.X[sample], values[sample].astype(float)
        suspects = _is_copy(X, part) | (np.ptp(part) == 0)
        graded = len(np.unique(part)) > 20
        if graded:
            suspects |= _is_monotone(X, part)
        for j in np.flatnonzero(suspects):
            column, whole = study.X[rows, j : j + 1], values[rows].astype(float)
            if _is_copy(column, whole)[0] or (graded and _is_monotone(column, whole)[0]):
                raise NotIdentifiedError(
                    f"X column {study.schema.encoder.sources[j]!r} is a copy of {name} in all "
                    f"{len(rows):,} rows, so nothing is identified. Drop it from X."
                )
