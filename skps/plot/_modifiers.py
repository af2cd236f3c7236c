"""Plots of effect modifiers."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inputs import InputError, Levels, as_frame, kind_of, listing
from skps.modifiers import RLearner

from ._axes import BLUE, GREY, ORANGE, plotting

__all__ = ["modifier_curve", "selective_intervals"]

# Intervals are drawn to this many standard errors from their estimate, and end in an arrow there.
_REACH = 10


def _check(estimator: Any) -> None:
    if not isinstance(estimator, RLearner):
        raise InputError(
            f"This plot needs an RLearner, not {type(estimator).__name__}. "
            "Of a pipeline give the last step, and of a search its best_estimator_."
        )
    check_is_fitted(estimator)


@plotting
def selective_intervals(estimator: RLearner, *, alpha: float = 0.05, ax: Any = None) -> Any:
    """Draw each selected modifier's selective interval beside its naive one.

    Modifiers have different units, so the axis is in each one's standard errors, and its estimate
    in its own units stands under its name.

    Parameters
    ----------
    estimator : RLearner
        Fitted.
    alpha : float, default=0.05
        The error level.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    _check(estimator)
    table = estimator.summary(alpha).iloc[1:]
    if table.empty:
        ax.text(0.5, 0.5, "No modifier was selected", ha="center", transform=ax.transAxes)
        ax.set_axis_off()
        return ax
    scaled, places = table.div(table["std_error"], axis=0), np.arange(len(table))
    center = scaled["estimate"].to_numpy()
    kinds = (("selective", "", BLUE, -0.1), ("naive", "naive_", ORANGE, 0.1))
    for label, prefix, color, shift in kinds:
        limits = scaled[[f"{prefix}lower", f"{prefix}upper"]].to_numpy().T
        shown = limits.clip(center - _REACH, center + _REACH)
        ax.hlines(places + shift, *shown, color=color, linewidth=2, label=label)
        ax.plot(center, places + shift, "o", color=color, markersize=5)
        for end, cut, marker in zip(shown, shown != limits, "<>", strict=True):
            ax.plot(end[cut], places[cut] + shift, marker, color=color)
    ax.axvline(0, color=GREY, linewidth=1)
    ax.set_yticks(places, [f"{name}\n{value:.3g}" for name, value in table["estimate"].items()])
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.set_xlabel(f"Change in the effect, in standard errors ({100 * (1 - alpha):g}% intervals)")
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def _grid(values: pd.Series) -> pd.Series:
    """Every value of a discrete column, or evenly spaced ones over the bulk of a graded one."""
    seen = values.dropna()
    if kind_of(values) == "label":
        return pd.Series(Levels.learn(seen).labels)
    if seen.nunique() <= 10:
        return seen.drop_duplicates().sort_values().reset_index(drop=True)
    if kind_of(values) == "date":
        return seen.sort_values().iloc[np.linspace(0, len(seen) - 1, 100).astype(int)]
    low, high = seen.astype(float).quantile([0.01, 0.99])
    return pd.Series(np.linspace(low, high, 100))


@plotting
def modifier_curve(
    estimator: RLearner, X: Any, modifier: Any, *, alpha: float = 0.05, ax: Any = None
) -> Any:
    """Draw the effect along one modifier, with its pointwise selective band.

    The other modifiers are held at their means in the data of ``fit``.

    Parameters
    ----------
    estimator : RLearner
        Fitted.
    X : table
        Covariates, from which the modifier's range or levels are read.
    modifier : label
        A candidate modifier's column in ``X``.
    alpha : float, default=0.05
        The error level.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    _check(estimator)
    frame = as_frame(X)
    if modifier not in frame.columns:
        raise InputError(
            f"modifier={modifier!r} is not a column of X. Choose from {listing(frame.columns)}."
        )
    grid = _grid(frame[modifier])
    curve = estimator.effect_along(modifier, grid, alpha=alpha)
    if kind_of(frame[modifier]) == "label" or len(grid) <= 2:
        places = np.arange(len(grid))
        ax.vlines(places, curve["lower"], curve["upper"], color=BLUE, linewidth=2)
        ax.plot(places, curve["estimate"], "o", color=BLUE)
        tilt = {"rotation": 30, "ha": "right"} if len(grid) > 3 else {}
        ax.set_xticks(places, grid.astype(str), **tilt)
        ax.set_xlim(-0.5, len(grid) - 0.5)
    else:
        points = grid.to_numpy()
        ax.fill_between(points, curve["lower"], curve["upper"], color=BLUE, alpha=0.2, linewidth=0)
        ax.plot(points, curve["estimate"], color=BLUE)
    ax.axhline(0, color=GREY, linewidth=1)
    ax.set_xlabel(str(modifier))
    ax.set_ylabel(f"Effect, with {100 * (1 - alpha):g}% selective limits")
    return ax
