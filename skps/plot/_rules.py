"""Plots of a ranking of treatment rules."""

import textwrap
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skps.inputs import Array, InputError
from skps.rules import RuleRanking

from ._axes import BLUE, GREY, ORANGE, plotting

__all__ = ["hasse_diagram", "rule_sets"]


@plotting
def hasse_diagram(ranking: RuleRanking, *, gamma: float | None = None, ax: Any = None) -> Any:
    """Draw which rules beat which: a rule beats every rule that a downward path leads to.

    The maximal rules are filled.

    Parameters
    ----------
    ranking : fitted RuleRanking
    gamma : float, optional
        The bound on hidden bias; by default that of the fit.
    ax : matplotlib Axes, optional

    Returns
    -------
    Axes
    """
    _check_ranking(ranking)
    names = ranking.rule_names_
    order = ranking.order_ if gamma is None else ranking.order_at(gamma)
    beats = np.zeros((len(names), len(names)), dtype=bool)
    beats[names.get_indexer(order["better"]), names.get_indexer(order["worse"])] = True
    covers = beats & ~(beats @ beats)
    x, level, paths = _layout(covers)
    for path in paths:
        ax.plot(x[path], level[path], color=GREY, linewidth=1.2, zorder=1)
    crowd = np.bincount(level).max()
    size = float(np.clip(min(80 / crowd, 110 / (level.max() + 1)), 5, 10))
    for k, name in enumerate(names):
        fill, ink = ("white", "black") if beats[:, k].any() else (BLUE, "white")
        box = {"boxstyle": "round,pad=0.4", "facecolor": fill, "edgecolor": BLUE}
        label = textwrap.fill(str(name), max(60 // crowd, 8))
        ax.text(x[k], level[k], label, ha="center", va="center", color=ink, size=size, bbox=box)
    shown = ranking.gamma_ if gamma is None else gamma
    ax.set(xlim=(0, 1), ylim=(-0.5, level.max() + 0.5))
    ax.set_title(f"Order at Γ = {shown:g} (higher beats lower; filled: maximal)")
    ax.set_axis_off()
    return ax


@plotting
def rule_sets(ranking: RuleRanking, *, gamma: Any = None, ax: Any = None) -> Any:
    """Mark the maximal and the positive rules at each bound on hidden bias.

    Parameters
    ----------
    ranking : fitted RuleRanking
    gamma : sequence of float, optional
        By default the grid of :meth:`RuleRanking.sensitivity`.
    ax : matplotlib Axes, optional

    Returns
    -------
    Axes
    """
    _check_ranking(ranking)
    names = ranking.rule_names_
    table = ranking.sensitivity() if gamma is None else ranking.sensitivity(gamma)
    table = table.sort_values("gamma")
    area = min(220, (190 / max(len(names), len(table) / 1.5)) ** 2)
    for column, meaning, style in (
        ("maximal", "not shown beaten", {"s": area, "facecolors": "none", "edgecolors": BLUE}),
        ("positive", f"beats '{names[0]}'", {"s": area / 3, "color": ORANGE}),
    ):
        marks = [
            (i, names.get_loc(rule)) for i, rules in enumerate(table[column]) for rule in rules
        ]
        ax.scatter(*np.reshape(marks, (-1, 2)).T, label=f"{column}: {meaning}", **style)
    ax.set_xticks(range(len(table)), [f"{value:.3g}" for value in table["gamma"]])
    ax.set_yticks(range(len(names)), [str(name) for name in names])
    ax.set(xlim=(-0.5, len(table) - 0.5), ylim=(-0.5, len(names) - 0.5))
    ax.set_xlabel("Bound on hidden bias, Γ")
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def _check_ranking(ranking: Any) -> None:
    if not isinstance(ranking, RuleRanking):
        raise InputError(f"ranking is a {type(ranking).__name__}. Give a fitted RuleRanking.")
    check_is_fitted(ranking)


def _layout(covers: Array) -> tuple[Array, Array, list[list[int]]]:
    """Place the rules in layers; return x, the level, and the nodes along each edge.

    An edge gets a hidden node in each layer that it crosses, so it never passes behind a rule.
    """
    heights = np.zeros(len(covers), dtype=int)
    for _ in covers:
        heights = (covers * (heights + 1)).max(axis=1)
    levels, paths = heights.tolist(), []
    for top, bottom in np.argwhere(covers):
        crossed = range(heights[bottom] + 1, heights[top])
        paths.append([bottom, *range(len(levels), len(levels) + len(crossed)), top])
        levels += crossed
    below: list[list[int]] = [[] for _ in levels]
    for path in paths:
        for lower, upper in pairwise(path):
            below[upper].append(lower)
    level, x = np.array(levels), np.zeros(len(levels))
    for height in range(level.max() + 1):
        # Sitting above the middle of the nodes below keeps crossings few.
        layer = np.flatnonzero(level == height).tolist()
        layer.sort(key=lambda k: x[below[k] or [k]].mean())
        x[layer] = (np.arange(len(layer)) + 0.5) / len(layer)
    return x, level, paths
