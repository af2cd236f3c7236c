"""Plots of average effects: estimates, balance and overlap."""

from typing import Any

import numpy as np
import pandas as pd

from skps.inputs import InputError, check_number, listing

from ._axes import BLUE, COLORS, GREY, ORANGE, label_rows, plotting, require

__all__ = ["forest", "love", "overlap"]

_EXAMPLE = "skps.DoublyRobustACE or the like"


def _read_table(results: Any, alpha: float | None) -> pd.DataFrame:
    if not isinstance(results, pd.DataFrame):
        require(results, "summary", _EXAMPLE)
        return results.summary() if alpha is None else results.summary(alpha=alpha)
    if alpha is not None:
        raise InputError("alpha cannot change a finished table. Give it where the table is made.")
    return results


@plotting
def forest(
    results: Any, *, alpha: float | None = None, ratio: bool | None = None, ax: Any = None
) -> Any:
    """Draw estimates, or bounds, with their confidence intervals.

    An unbounded interval ends in an arrow.

    Parameters
    ----------
    results : fitted estimator or DataFrame
        Any estimator with ``summary()``, or a table with the columns ``lower`` and ``upper``: that
        of ``subgroups``, say, or several summaries joined by ``pandas.concat``.
    alpha : float, optional
        The error level of an estimator's intervals; by default that of its ``summary``.
    ratio : bool, optional
        Use a logarithmic axis with the null at 1. By default it follows the estimator's ``scale``.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.load_nhefs()
    >>> model = skps.StandardizationACE().fit(data.X, data.y, treatment=data.treatment)
    >>> ax = skps.plot.forest(model.subgroups("sex"))
    """
    table = _read_table(results, alpha)
    if not {"lower", "upper"} <= set(table.columns) or table.empty:
        raise InputError(
            f"plot.forest needs rows with 'lower' and 'upper', but the table has {len(table)} rows "
            f"and the columns {listing(table.columns)}. Give a summary table."
        )
    scale = table.attrs.get("scale") if results is table else getattr(results, "scale", None)
    ratio = scale in ("ratio", "odds_ratio") if ratio is None else ratio
    rows = np.arange(len(table))
    if ratio:
        ax.set_xscale("log")
    ax.axvline(1 if ratio else 0, color=GREY, linewidth=1, linestyle="--")
    if "estimate" in table:
        ax.plot(table["estimate"], rows, "o", color=BLUE)
    elif "lower_bound" in table:
        ax.hlines(rows, table["lower_bound"], table["upper_bound"], color=BLUE, linewidth=6)
    ends = table[["lower", "upper"]].to_numpy(dtype=float)
    endless = np.isinf(ends) | (ratio & (ends <= 0))
    finite = ends[~endless & ~np.isnan(ends)]
    ax.update_datalim(np.column_stack([finite, np.zeros(len(finite))]))
    ax.autoscale_view()
    edges = ax.set_xlim(ax.get_xlim())
    if ratio:
        _label_ratios(ax, *edges)
    ax.hlines(rows, *np.where(endless, edges, ends).T, color=BLUE)
    for edge, open_ended, marker in zip(edges, endless.T, "<>", strict=True):
        for row in rows[open_ended]:
            ax.plot(edge, row, marker, color=BLUE, clip_on=False)
    label_rows(ax, table.index)
    name = "Odds ratio" if scale == "odds_ratio" else "Ratio" if ratio else "Estimate"
    ax.set(xlabel=f"{name} and confidence interval", ylabel=table.index.name or "")
    return ax


def _label_ratios(ax: Any, low: float, high: float) -> None:
    """Put plain numbers on a logarithmic axis, however few decades it spans."""
    from matplotlib.ticker import AutoLocator, LogLocator

    steps = (1, 2, 5) if high < 500 * low else (1,)
    ax.xaxis.set_major_locator(AutoLocator() if high < 6 * low else LogLocator(subs=steps))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()


@plotting
def love(estimator: Any, *, max_covariates: int = 25, ax: Any = None) -> Any:
    """Draw the standardized differences between the arms before and after adjustment.

    The dashed lines at ±0.1 mark what is usually thought negligible.

    Parameters
    ----------
    estimator : fitted estimator with ``balance()``
    max_covariates : int, default=25
        Show this many, those with the largest difference before or after.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.load_nhefs()
    >>> model = skps.InverseProbabilityACE().fit(data.X, data.y, treatment=data.treatment)
    >>> ax = skps.plot.love(model)
    """
    require(estimator, "balance", _EXAMPLE)
    check_number("max_covariates", max_covariates, 1, integer=True)
    table = estimator.balance()[["before", "after"]]
    if table.empty:
        raise InputError("plot.love needs covariates, but the estimator had none. Fit it with X.")
    table = table.loc[table.abs().max(axis=1).nlargest(max_covariates).index]
    rows = np.arange(len(table))
    ax.axvline(0, color=GREY, linewidth=1)
    for limit in (-0.1, 0.1):
        ax.axvline(limit, color=GREY, linewidth=1, linestyle="--")
    ax.hlines(rows, table["before"], table["after"], color=GREY, linewidth=0.5)
    ax.plot(table["before"], rows, "o", color=ORANGE, markerfacecolor="white", label="Before")
    ax.plot(table["after"], rows, "o", color=BLUE, label="After")
    label_rows(ax, table.index)
    ax.set_xlabel("Standardized difference, treated minus control")
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


@plotting
def overlap(estimator: Any, *, arm: Any = None, ax: Any = None) -> Any:
    """Draw the distribution of the propensity score in each arm.

    Where one arm has rows and another has none, the estimate rests on extrapolation.

    Parameters
    ----------
    estimator : fitted estimator with ``propensity_``
    arm : label, optional
        The arm whose probability is shown; by default the first that is not the control.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.load_nhefs()
    >>> model = skps.InverseProbabilityACE().fit(data.X, data.y, treatment=data.treatment)
    >>> ax = skps.plot.overlap(model)
    """
    require(estimator, "treatment_", _EXAMPLE)
    arms = list(estimator.propensity_.columns)
    arm = arms[1] if arm is None else arm
    if arm not in arms:
        raise InputError(f"arm={arm!r} is not an arm. Choose from {listing(arms)}.")
    chance = estimator.propensity_.iloc[:, arms.index(arm)].to_numpy()
    edges = np.linspace(0, min(1.25 * chance.max(), 1), 41)
    for k, label in enumerate(arms):
        own, color = chance[estimator.treatment_.to_numpy() == label], COLORS[k % len(COLORS)]
        shares = np.histogram(own, edges)[0] / len(own)
        ax.stairs(shares, edges, fill=True, color=color, alpha=0.25)
        ax.stairs(shares, edges, color=color, linewidth=1.5, label=f"{label} ({len(own):,} rows)")
    ax.set(
        xlabel=f"Probability of arm {arm}", ylabel="Share of the arm's rows", xlim=edges[[0, -1]]
    )
    ax.legend(title="Arm", frameon=False)
    return ax
