"""Plots for missing outcomes."""

from typing import Any

import numpy as np
import pandas as pd

from skps.inputs import InputError, check_option

from ._axes import BLUE, GREY, ORANGE, RED, plotting

__all__ = ["missing_outcome_comparison", "missing_outcome_sensitivity"]


def _one_estimand(table: pd.DataFrame, estimand: Any) -> tuple[pd.DataFrame, Any]:
    names = list(table["estimand"].unique())
    estimand = names[0] if estimand is None else estimand
    check_option("estimand", estimand, names)
    return table[table["estimand"] == estimand], estimand


@plotting
def missing_outcome_sensitivity(
    estimator: Any, *, estimand: str | None = None, ax: Any = None, **grid: Any
) -> Any:
    """Draw contours of the effect as treatment changes response directly.

    The colour bar marks the worst-case bounds. Pairs that are not feasible are veiled, and a dot
    marks the assumption of the fit.

    Parameters
    ----------
    estimator : MissingOutcomeACE
        Fitted with ``assumption="nonignorable"``.
    estimand : str, optional
        The contrast to draw; by default the first.
    ax : matplotlib Axes, optional
    **grid
        ``theta0`` and ``theta1``, or ``gamma0`` and ``gamma1``, as for ``sensitivity``. By
        default, the θ span their ranges; with covariates, the Γ run from 1/4 to 4.
    """
    from matplotlib.ticker import NullLocator

    if not grid and hasattr(estimator, "theta_ranges_"):
        ranges = estimator.theta_ranges_.clip(0.01, 100)
        grid = {name: np.geomspace(low, high, 25) for name, low, high in ranges.itertuples()}
    grid = grid or dict.fromkeys(("gamma0", "gamma1"), np.geomspace(1 / 4, 4, 11))
    table, estimand = _one_estimand(estimator.sensitivity(alpha=None, **grid), estimand)
    across, up = table.columns[:2]
    surface = table.pivot_table("estimate", up, across)
    if min(surface.shape) < 2:
        raise InputError(f"Contours need at least two values of both {across} and {up}.")
    x, y = surface.columns, surface.index
    lower, upper = table[["lower_bound", "upper_bound"]].iloc[0]
    reach = max(abs(lower), abs(upper))
    levels = np.linspace(min(lower, surface.min(axis=None)), max(upper, surface.max(axis=None)), 41)
    filled = ax.contourf(x, y, surface, levels, cmap="RdBu", vmin=-1.4 * reach, vmax=1.4 * reach)
    ax.clabel(ax.contour(x, y, surface, 8, colors="black", linewidths=0.6), fontsize=8)
    feasible = table.pivot_table("feasible", up, across)
    if feasible.min(axis=None) < 1:
        ax.contourf(x, y, feasible, [-1, 0.5], colors="white", alpha=0.6, zorder=2.5)
        ax.set_title("Veiled: not feasible, so fitted on the boundary", fontsize="medium")
    ax.plot(1, 1, "o", color=ORANGE, markeredgecolor="black", zorder=4)
    bar = ax.figure.colorbar(filled, ax=ax, label=f"Effect, {estimand}")
    marks = {lower: f"{lower:.3g}\nlower bound", upper: f"{upper:.3g}\nupper bound"}
    for bound in marks:
        bar.ax.axhline(bound, color="black", linewidth=3)
    if min(-lower, upper) > 0.1 * (upper - lower):
        marks[0] = "0"
    bar.set_ticks(list(marks), labels=list(marks.values()))
    ax.set(xscale="log", yscale="log")
    symbol, what = ("θ", "ratio") if across == "theta0" else ("Γ", "odds ratio")
    for axis, values, name in ((ax.xaxis, x, "₀: lowest"), (ax.yaxis, y, "₁: highest")):
        ticks = np.geomspace(values.min(), values.max(), 5)
        axis.set_ticks(ticks, labels=[f"{tick:.3g}" for tick in ticks])
        axis.set_minor_locator(NullLocator())
        axis.set_label_text(f"{symbol}{name} outcome's response {what}")
    return ax


@plotting
def missing_outcome_comparison(
    table: pd.DataFrame, *, estimand: str | None = None, ax: Any = None
) -> Any:
    """Draw each assumption's estimate and interval against the worst-case bounds.

    Parameters
    ----------
    table : DataFrame
        What :func:`skps.compare_missing_outcomes` returned.
    estimand : str, optional
        The effect to draw; by default the first.
    ax : matplotlib Axes, optional
    """
    if not isinstance(table, pd.DataFrame) or "assumption" not in table.index.names:
        raise InputError("table must be the result of skps.compare_missing_outcomes.")
    rows, estimand = _one_estimand(table.reset_index(), estimand)
    for height, (_, row) in enumerate(rows.iterrows()):
        color = RED if row["note"].startswith("contradicted") else BLUE
        if np.isfinite(row["lower_bound"]):
            ax.axvspan(row["lower_bound"], row["upper_bound"], color=GREY, alpha=0.15, linewidth=0)
            ends = [row["lower_bound"], row["upper_bound"]]
            ax.plot(ends, [height] * 2, color=color, linewidth=5, solid_capstyle="butt")
        ax.plot([row["lower"], row["upper"]], [height] * 2, color=color)
        ax.plot(row["estimate"], height, "o", color=color)
    notes = rows["note"].where(rows["lower"].notna(), "not identified")
    notes = notes.mask(np.isinf(rows["lower"]), "unbounded interval")
    labels = [f"{a}\n({n})" if n else a for a, n in zip(rows["assumption"], notes, strict=True)]
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(range(len(rows)), labels)
    ax.set(xlabel=f"Effect, {estimand}", ylabel="Assumption", ylim=(len(rows) - 0.5, -0.5))
    return ax
