"""Effects within the levels of a variable, and the test that they differ."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from skps.inference import Linearized, Wald, grouped_covariance, pool_repeats
from skps.inputs import Array, InputError, Levels, Study, check_alpha, check_complete

from ._augmentation import Augmentation
from ._balance import by_contrast
from ._estimand import Estimand
from ._means import Adjustment, ArmMeans, design_df, effective_size, limit_df, restore_df

_MAX_LEVELS = 60
_MIN_ARM = 5


def subgroup_table(
    study: Study,
    estimand: Estimand,
    adjustments: Sequence[Adjustment],
    by: Any,
    alpha: float,
    simultaneous: bool,
) -> pd.DataFrame:
    """Tabulate each contrast at each level of ``by``."""
    check_alpha(alpha)
    levels, codes = _read_levels(study, by)
    wald = pool_repeats([_joint(study, estimand, each, levels, codes) for each in adjustments])
    n_tests = len(wald.center) if simultaneous else 1
    n_units = len(study) if study.cluster is None else study.cluster.max() + 1
    tables = []
    for own in np.arange(len(wald.center)).reshape(len(levels), -1).T:
        df = np.asarray(wald.df)[own]
        part = Wald(wald.center[own], wald.covariance[np.ix_(own, own)], df, wald.log)
        lower, upper = part.interval(-np.expm1(np.log1p(-alpha) / n_tests))
        with np.errstate(divide="ignore"):
            p_value = -np.expm1(n_tests * np.log1p(-part.p_value))
        columns = {
            "estimate": part.estimate,
            "std_error": part.std_error,
            "lower": lower,
            "upper": upper,
            "p_value": p_value,
            "n_rows": np.bincount(codes),
            "p_heterogeneity": heterogeneity(part, n_units),
        }
        tables.append(pd.DataFrame(columns, levels))
    result = by_contrast(study, tables)
    result.attrs["scale"] = estimand.scale
    return result


def heterogeneity(wald: Wald, n_units: int) -> float:
    """Return the p-value of Hotelling's test that all the estimates have the same mean.

    The covariance has the degrees of freedom of Welch's analysis of variance, but fewer than the
    number of independent units.
    """
    rank = len(wald.center) - 1
    steps = np.diff(np.eye(rank + 1), axis=0)
    gaps = steps @ wald.center
    statistic = gaps @ np.linalg.pinv(steps @ wald.covariance @ steps.T, hermitian=True) @ gaps
    variance = np.diag(wald.covariance)
    precision = 1 / np.maximum(variance, 1e-12 * variance.max())
    noise = np.sum((1 - precision / precision.sum()) ** 2 / wald.df)
    df = min(rank * (rank + 2) / (3 * noise), n_units - 1)
    rest = df - rank + 1
    return float(fdtrc(rank, rest, statistic * rest / (df * rank))) if rest > 0 else np.nan


def _read_levels(study: Study, by: Any) -> tuple[pd.Index, Array]:
    values = study.variable("by", by)
    check_complete("by", values, "Give those rows a label of their own.")
    if not 2 <= (count := values.nunique()) <= _MAX_LEVELS:
        raise InputError(
            f"by has {count:,} distinct values, but needs 2 to {_MAX_LEVELS}. Group a continuous "
            "variable with pandas.qcut, or use skps.RLearner."
        )
    levels = Levels.learn(values)
    name = by if np.ndim(by) == 0 else getattr(by, "name", None)
    index = pd.Index(levels.labels, name="level" if name is None else name, tupleize_cols=False)
    return index, levels.encode("by", values)


def _check_arms(study: Study) -> None:
    for arm, label in enumerate(study.labels("treatment")):
        rows = study.treatment == arm
        if (count := np.count_nonzero(rows)) < _MIN_ARM:
            raise InputError(f"Arm {label!r} has {count} rows, and needs {_MIN_ARM}.")
        if study.cluster is not None and np.ptp(study.cluster[rows]) == 0:
            raise InputError(f"Arm {label!r} lies in 1 cluster, and needs 2.")


def _joint(
    study: Study, estimand: Estimand, adjustment: Adjustment, levels: pd.Index, codes: Array
) -> Wald:
    """Estimate every contrast at every level, with their joint covariance."""
    order = np.argsort(codes.astype(np.int8), kind="stable")
    members = np.split(order, np.bincount(codes).cumsum()[:-1])
    bare, parts, dfs = replace(study, X=study.X[:, :0], raw=None), [], []
    for code, (level, rows) in enumerate(zip(levels, members, strict=True)):
        try:
            _check_arms(own := bare.take(rows))
            if isinstance(adjustment, Augmentation):
                fit = ArmMeans.estimate(own, estimand, adjustment.take(rows))
                effective = effective_size(fit.weights, own.cluster)
                means = restore_df(fit.means, effective)
            else:
                # Through the error of the models, every row bears on every level.
                fit = ArmMeans.estimate(study, estimand, adjustment, codes == code)
                means, effective = fit.means, effective_size(fit.weights, study.cluster)
            parts.append(estimand.contrast(means))
        except InputError as error:
            raise InputError(f"At level {level!r} of by: {error} Or change the levels.") from None
        dfs.append(design_df(estimand, effective)[1])
    if isinstance(adjustment, Augmentation):
        joint = _join_separate(study, parts, members, codes)
    else:
        joint = Linearized.stack(parts).wald(study)
    return limit_df(replace(joint, log=estimand.scale != "difference"), np.concatenate(dfs))


def _join_separate(
    study: Study, parts: list[Linearized], members: list[Array], codes: Array
) -> Wald:
    """Join estimates that each hold the influence of their own level's rows alone."""
    influence = np.empty((len(study), len(parts[0].value)))
    shares = np.bincount(codes, study.weights) / study.weights.sum()
    for part, rows, share in zip(parts, members, shares, strict=True):
        influence[rows] = part.influence / share
    covariance, df = grouped_covariance(influence, codes, study.weights, study.cluster)
    joint = Linearized.stack([replace(part, influence=part.influence[:0]) for part in parts])
    return Wald(joint.value, covariance + joint.squared_bias, df)
