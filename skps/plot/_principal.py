"""Plots of effects within principal strata."""

from typing import Any

import numpy as np
import pandas as pd

from skps.inputs import InputError, check_option

from ._axes import COLORS, GREY, label_rows, plotting

__all__ = ["principal_balance", "principal_effects", "principal_sensitivity"]

_PARAMETERS = {
    "treated_ratio": (1, "Ratio of mean outcomes between mixed strata, under treatment"),
    "control_ratio": (1, "Ratio of mean outcomes between mixed strata, under control"),
    "defier_ratio": (0, "Defiers for each complier"),
}


@plotting
def principal_effects(estimator: Any, *, alpha: float = 0.05, ax: Any = None) -> Any:
    """Draw each stratum's effect, or its bounds, with confidence limits.

    A :class:`~skps.ComplierEffect` is drawn beside the intention-to-treat effect and, in grey, the
    biased naive contrasts. An arrow marks an infinite limit.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.load_ards()
    >>> model = skps.SurvivorBounds().fit(
    ...     None, data.y, treatment=data.treatment, intermediate=data.intermediate
    ... )
    >>> ax = skps.plot.principal_effects(model)
    """
    table = estimator.summary(alpha)
    sound = len(table)
    if hasattr(estimator, "naive_contrasts"):
        assigned = estimator.intention_to_treat(alpha).iloc[:1].set_axis(["intention_to_treat"])
        table, sound = pd.concat([table, assigned, estimator.naive_contrasts(alpha)]), sound + 1
    centers = table.filter(["estimate", "lower_bound", "upper_bound"]).to_numpy()
    limits = table[["lower", "upper"]].to_numpy()
    values = np.r_[0, centers.ravel(), limits.ravel()]
    finite = values[np.isfinite(values)]
    margin = 0.15 * np.ptp(finite) or 1
    edges = finite.min() - margin, finite.max() + margin
    for row, (center, ends) in enumerate(zip(centers.clip(*edges), limits, strict=True)):
        color, drawn = COLORS[0] if row < sound else GREY, ends.clip(*edges)
        ax.plot(drawn, [row, row], color=color)
        style = {"marker": "o"} if len(center) == 1 else {"lw": 7, "solid_capstyle": "butt"}
        ax.plot(center, [row] * len(center), color=color, **style)
        for side in np.flatnonzero(np.isinf(ends)):
            ax.plot(drawn[side], row, "<>"[side], color=color)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    label_rows(ax, table.index)
    ax.set_xlabel(f"Effect, with {100 * (1 - alpha):g}% limits")
    return ax


@plotting
def principal_sensitivity(
    estimator: Any,
    parameter: str | None = None,
    values: Any = None,
    *,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Draw each stratum's effect and its confidence band as one assumption is relaxed.

    Parameters
    ----------
    estimator : PrincipalScoreWeighting or TriplyRobustPrincipalEffect
    parameter : {"treated_ratio", "control_ratio", "defier_ratio"}, optional
        The argument of ``sensitivity`` to vary; by default, the first that applies to the design.
    values : list, optional
        Its values; by default, those of ``sensitivity``.
    alpha, ax : optional

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_principal_strata(random_state=0)
    >>> model = skps.PrincipalScoreWeighting(random_state=0).fit(
    ...     data.X, data.y, treatment=data.treatment, intermediate=data.intermediate
    ... )
    >>> ax = skps.plot.principal_sensitivity(model, "defier_ratio")
    """
    if parameter is not None or values is not None:
        check_option("parameter", parameter, _PARAMETERS)
    table = estimator.sensitivity(
        alpha=alpha, **({} if values is None else {f"{parameter}": values})
    )
    moved = pd.DataFrame({name: table[name] != at for name, (at, _) in _PARAMETERS.items()})
    parameter = parameter or str(moved.any().idxmax())
    if not moved[parameter].any():
        raise InputError(f"{parameter} does not vary here. Choose another parameter or values.")
    table = table[~moved.drop(columns=parameter).any(axis=1)]
    for color, (stratum, rows) in zip(COLORS, table.groupby("stratum", sort=False), strict=False):
        rows = rows.sort_values(parameter)
        ax.plot(rows[parameter], rows["estimate"], color=color, label=stratum)
        ax.fill_between(
            rows[parameter], rows["lower"], rows["upper"], color=color, alpha=0.15, linewidth=0
        )
    neutral, label = _PARAMETERS[parameter]
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.axvline(neutral, color=GREY, linestyle=":", zorder=0)
    ax.set(xlabel=label, ylabel=f"Effect, with {100 * (1 - alpha):g}% limits")
    ax.legend(frameon=False)
    return ax


@plotting
def principal_balance(estimator: Any, *, alpha: float = 0.05, ax: Any = None) -> Any:
    """Draw the difference between the arms' weighted covariate means, within each stratum.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_principal_strata(random_state=0)
    >>> model = skps.PrincipalScoreWeighting(random_state=0).fit(
    ...     data.X, data.y, treatment=data.treatment, intermediate=data.intermediate
    ... )
    >>> ax = skps.plot.principal_balance(model)
    """
    table = estimator.balance(alpha)
    strata = table.index.unique("stratum")
    for k, stratum in enumerate(strata):
        rows = table.loc[stratum]
        heights = np.arange(len(rows)) + 0.2 * (k - (len(strata) - 1) / 2)
        ax.hlines(heights, rows["lower"], rows["upper"], color=COLORS[k])
        ax.plot(rows["estimate"], heights, "o", color=COLORS[k], markersize=4, label=stratum)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    label_rows(ax, table.index.unique("covariate"))
    ax.set_xlabel(f"Treated minus control in standard deviations, {100 * (1 - alpha):g}% limits")
    ax.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax
