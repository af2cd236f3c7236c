"""Plots of a mixture of principal strata."""

from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from skps.inputs import InputError, check_option

from ._axes import BLUE, COLORS, GREY, plotting

__all__ = ["mixture_effects", "mixture_residuals", "mixture_trace"]


@plotting
def mixture_effects(estimator: Any, *, alpha: float = 0.05, ax: Any = None) -> Any:
    """Draw each stratum's effect and interval over the bounds that hold without the mixture.

    Parameters
    ----------
    estimator : fitted StrataMixture
    alpha : float, default=0.05
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    table, bounds = estimator.summary(alpha), estimator.bounds()
    rows = np.arange(len(table))
    width = bounds["upper"] - bounds["lower"]
    style = {"color": "0.88", "edgecolor": GREY, "label": "Bounds without the mixture"}
    ax.use_sticky_edges = False
    ax.barh(rows, width, 0.5, bounds["lower"], **style)
    ax.plot(table["estimate"], rows, "o", color=BLUE, label=f"Estimate, {1 - alpha:.0%} interval")
    ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    limits = table[["lower", "upper"]].to_numpy()
    # An infinite limit runs to the edge of what the finite values need.
    ax.update_datalim([(x, 0) for x in limits[np.isfinite(limits)]])
    ax.autoscale_view()
    ax.set_xlim(ax.get_xlim())
    ax.hlines(rows, *np.clip(limits, *ax.get_xlim()).T, color=BLUE)
    labels = [
        str(name) if basis == "mixture" else f"{name}\n(from {basis})"
        for name, basis in table["basis"].items()
    ]
    ax.set_yticks(rows, labels)
    ax.set(xlabel="Effect", ylim=(len(rows) - 0.5, -0.5))
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


@plotting
def mixture_residuals(estimator: Any, *, ax: Any = None) -> Any:
    """Draw a normal quantile plot of each cell's residuals, which is straight if the mixture fits.

    Parameters
    ----------
    estimator : fitted StrataMixture, with a normal outcome
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    check_is_fitted(estimator)
    residuals = estimator.residuals_.dropna()
    if residuals.empty:
        raise InputError("A binary outcome has no quantile residuals. See moment_check() instead.")
    cells = residuals.groupby(["treatment", "intermediate"], observed=True)["residual"]
    for (arm, level), values in cells:
        shares = (np.arange(min(len(values), 200)) + 0.5) / min(len(values), 200)
        code = residuals["intermediate"].cat.categories.get_loc(level)
        ax.plot(
            ndtri(shares),
            np.quantile(values, shares, method="hazen"),
            color=COLORS[code % len(COLORS)],
            linestyle="--" if arm == estimator.treatment_levels_[0] else "-",
            label=f"{arm}, {level}",
        )
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    ax.set(xlabel="Normal quantile", ylabel="Quantile residual")
    ax.legend(title="Treatment, intermediate", frameon=False)
    return ax


@plotting
def mixture_trace(estimator: Any, name: str | None = None, *, ax: Any = None) -> Any:
    """Draw each chain's draws of one estimand. Chains that have mixed overlap and do not drift.

    Parameters
    ----------
    estimator : StrataMixture fitted with ``method="bayes"``
    name : str, optional
        A key of ``draws_``. By default, the first effect.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    check_is_fitted(estimator)
    if not hasattr(estimator, "draws_"):
        raise InputError("The estimator has no draws. Fit it with method='bayes'.")
    name = f"effect[{estimator.effect().index[0]}]" if name is None else name
    check_option("name", name, estimator.draws_)
    for number, chain in enumerate(estimator.draws_[name]):
        ax.plot(chain, color=COLORS[number % len(COLORS)], linewidth=0.5, alpha=0.7)
    ax.set(xlabel="Draw", ylabel=name)
    return ax
