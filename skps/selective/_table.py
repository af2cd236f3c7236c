"""Selective inference for a plain lasso."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skps.inference import Result, Wald
from skps.inputs import (
    Array,
    InputError,
    Seed,
    as_frame,
    as_numbers,
    as_series,
    check_alpha,
    check_complete,
    check_number,
    common_index,
    draw_seed,
)

from ._covariance import estimate_covariance
from ._selection import Selection, check_selection_options
from ._sums import Regression, sum_blocks


def naive_columns(naive: Wald, alpha: float) -> dict[str, Array]:
    """Return the columns of a summary that ignore the selection."""
    lower, upper = naive.interval(alpha)
    return {"naive_lower": lower, "naive_upper": upper, "naive_p_value": naive.p_value}


def lasso_inference(
    X: Any,
    y: Any,
    *,
    lam: float,
    sigma: float | None = None,
    fit_intercept: bool = True,
    condition: str = "model",
    cov_type: str = "robust",
    cluster: Any = None,
    randomization: float = 0.0,
    alpha: float = 0.05,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Select columns with the lasso, and give intervals that allow for the selection.

    The lasso minimises ½‖y − b − Xβ‖² + λ‖β‖₁, on the columns as they are. The targets are the
    coefficients of the least-squares projection of E[y] on the selected columns. The intervals
    are exact for normal errors of known ``sigma``, and otherwise hold in large samples.

    Parameters
    ----------
    X : table of shape (n, p)
        Numeric columns without gaps; p may exceed n.
    y : array-like of shape (n,)
    lam : float
        λ, chosen without looking at y. It is n times scikit-learn's ``alpha``.
    sigma : float, optional
        The known standard deviation of the errors, which implies that it is constant.
    fit_intercept : bool, default=True
        Whether there is an unpenalised intercept. It is not reported.
    condition : {"model", "signs"}, default="model"
        Condition on the selected set, or also on its signs, which gives longer intervals.
    cov_type : {"robust", "homoskedastic"}, default="robust"
        Without ``sigma``, whether the errors' variance may differ between rows.
    cluster : array-like of shape (n,), optional
        Labels of groups whose errors may be correlated.
    randomization : float, default=0
        γ. Noise of γ times the score's variance is added before selecting, and no interval is
        longer than √(1 + 1/γ) naive ones.
    alpha : float, default=0.05
        The error level.
    random_state : int, optional
        Seed of the noise.

    Returns
    -------
    DataFrame
        A row for each selected column, maybe none: the least-squares ``estimate`` and its
        ``std_error``; the selective ``lower``, ``upper`` and two-sided ``p_value``; and
        ``naive_lower``, ``naive_upper`` and ``naive_p_value``, which ignore the selection.

    References
    ----------
    Lee, Sun, Sun and Taylor (2016). Exact post-selection inference, with application to the lasso.
    *Annals of Statistics* 44.

    Examples
    --------
    >>> import numpy as np
    >>> from skps.selective import lasso_inference
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 10))
    >>> table = lasso_inference(X, X[:, 3] + rng.normal(size=200), lam=40)
    >>> table.index[table["p_value"] < 0.05].tolist()
    ['x3']
    """
    check_number("lam", lam, 0, strict=True)
    check_alpha(alpha)
    check_selection_options(condition, cov_type, randomization, clustered=cluster is not None)
    if sigma is not None:
        check_number("sigma", sigma, 0, strict=True)
        if cluster is not None:
            raise InputError("sigma takes the rows as independent. Leave out sigma or cluster.")
    frame = as_frame(X)
    matrix, outcome, codes = _read(frame, y, cluster)
    free = int(bool(fit_intercept))
    if sigma is None and np.ptp(outcome) == 0:
        raise InputError(f"y is constant in all {len(outcome):,} rows. Give one that varies.")
    # Centring first keeps the cross-products exact when a column's mean dwarfs its spread.
    design = partial(_design, matrix, free * matrix.mean(axis=0), free)
    centred = outcome - free * outcome.mean()
    total = partial(sum_blocks, design, centred, np.ones(len(outcome)), codes)
    regression = Regression.learn(total, free, drop_collinear=False)
    selection = Selection(
        regression,
        estimate_covariance(regression, total, cov_type, sigma).matrix,
        lam / regression.scale[free:],
        condition=condition,
        randomization=randomization,
        seed=draw_seed(random_state),
    )
    pivot = selection.pivot(np.eye(len(selection.coef))[free:])
    naive = naive_columns(Wald(pivot.estimate, np.diag(pivot.std_error**2)), alpha)
    names = frame.columns[selection.columns[free:] - free].rename(None)
    return Result(names, pivot, naive).summary(alpha)


def _design(matrix: Array, center: Array, n_free: int, rows: Any) -> Array:
    part = matrix[rows]
    design = np.empty((len(part), n_free + len(center)), order="F")
    design[:, :n_free] = 1
    np.subtract(part, center, out=design[:, n_free:])
    return design


def _read(frame: pd.DataFrame, y: Any, cluster: Any) -> tuple[Array, Array, Array | None]:
    vectors = {"y": as_series("y", y)}
    if cluster is not None:
        vectors["cluster"] = as_series("cluster", cluster)
    common_index({"X": frame, **vectors})
    if len(frame) < 2 or frame.shape[1] == 0:
        raise InputError(f"X has shape {frame.shape}. Give at least 2 rows and 1 column.")
    for name, values in vectors.items():
        check_complete(name, values)
    numeric = all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in frame.dtypes)
    if not (numeric and np.isfinite(matrix := frame.to_numpy(dtype=float)).all()):
        for label, values in frame.items():
            check_complete(f"X column {label!r}", values)
        matrix = np.column_stack([as_numbers(f"X column {k!r}", v) for k, v in frame.items()])
    codes = None if cluster is None else pd.factorize(vectors["cluster"])[0]
    if codes is not None and codes.max() == 0:
        raise InputError("cluster has 1 label, so no error can be estimated. Give more clusters.")
    return matrix, as_numbers("y", vectors["y"]), codes
