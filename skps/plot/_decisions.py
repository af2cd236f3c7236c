"""Plots of the effect of advice on decisions."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from skps.principal import DecisionBounds, DecisionEffect

from ._axes import BLUE, COLORS, GREY, plotting, require

__all__ = ["decision_effects", "decision_sensitivity"]

_HARSHER = "Effect on the chance of a harsh decision"
_ABOVE = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 4, "frameon": False}


@plotting
def decision_effects(
    estimator: DecisionEffect | DecisionBounds, *, alpha: float = 0.05, ax: Any = None
) -> Any:
    """Draw the effect of the advice in each stratum of risk, with confidence limits.

    A :class:`skps.DecisionEffect` shows the change in the chance of each decision, or of the
    harsher if there are two. A :class:`skps.DecisionBounds` shows its bounds as bars.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_assisted_decisions(random_state=0)
    >>> model = skps.DecisionBounds()
    >>> _ = model.fit(None, data.y, treatment=data.treatment, intermediate=data.intermediate)
    >>> ax = skps.plot.decision_effects(model)
    """
    require(estimator, DecisionEffect | DecisionBounds, "skps.DecisionEffect or DecisionBounds")
    ax.axhline(0, color=GREY, linewidth=0.8)
    if isinstance(estimator, DecisionBounds):
        table = estimator.summary(alpha)
        strata, places = table.index, np.arange(len(table))
        ax.vlines(places, table["lower"], table["upper"], BLUE, label=f"{1 - alpha:.0%} interval")
        ax.vlines(places, table["lower_bound"], table["upper_bound"], BLUE, lw=9, label="bounds")
        ax.set_ylabel(_HARSHER)
        ax.legend(**_ABOVE)
    else:
        table = estimator.by_decision(alpha)
        decisions, strata = table.index.unique("decision"), table.index.unique("stratum")
        shown = decisions[1:] if len(decisions) == 2 else decisions
        for j, (decision, color) in enumerate(zip(shown, cycle(COLORS))):
            part = table.xs(decision, level="decision")
            shifted = np.arange(len(strata)) + 0.5 * (j - (len(shown) - 1) / 2) / len(shown)
            ax.vlines(shifted, part["lower"], part["upper"], color)
            ax.plot(shifted, part["estimate"], "o", color=color, label=f"decision {decision}")
        ax.set_ylabel("Effect on the chance of the decision")
        ax.legend(**_ABOVE)
    ax.set_xticks(np.arange(len(strata)), [_spell(name) for name in strata])
    ax.set_xlim(-0.5, len(strata) - 0.5)
    return ax


@plotting
def decision_sensitivity(
    estimator: DecisionEffect,
    rho: Sequence[float] = (-0.2, 0.0, 0.2, 0.4, 0.6),
    *,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Draw each stratum's effect against the hidden correlation of decision and risk.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_assisted_decisions(random_state=0)
    >>> model = skps.DecisionEffect(random_state=0)
    >>> _ = model.fit(data.X, data.y, treatment=data.treatment, intermediate=data.intermediate)
    >>> ax = skps.plot.decision_sensitivity(model, [0, 0.3])
    """
    require(estimator, DecisionEffect, "skps.DecisionEffect")
    table = estimator.sensitivity(sorted(rho), alpha=alpha)
    ax.axhline(0, color=GREY, linewidth=0.8)
    for (name, part), color in zip(table.groupby("stratum", sort=False), cycle(COLORS)):
        ax.fill_between(part["rho"], part["lower"], part["upper"], color=color, alpha=0.15, lw=0)
        ax.plot(part["rho"], part["estimate"], "o-", color=color, label=_spell(name))
    ax.set(xlabel="Hidden correlation of decision and risk (rho)", ylabel=_HARSHER)
    ax.legend(**_ABOVE)
    return ax


def _spell(stratum: Any) -> str:
    return str(stratum).replace("_by_", "\nby ", 1)
