"""Departures from nonignorability, in which the arm changes response directly."""

from dataclasses import replace
from typing import Any

import numpy as np

from skps.inputs import Array, InputError, check_number
from skps.nuisance import fit_multinomial

from ._contrast import level_probabilities
from ._selection import SelectionModel
from ._table import Table


def ratio_ranges(table: Table) -> Array:
    """Return the least and greatest θ, (2, 2), for the lowest and the highest outcome.

    A level's response probability in an arm lies between 1 and its value were all the arm's gaps
    of that level. Each range is marginal: not every pair within them is feasible.
    """
    seen, gaps = (counts[:, [0, -1]] for counts in table.counts)
    least = np.divide(seen, seen + gaps, out=np.ones_like(seen), where=gaps > 0)
    with np.errstate(divide="ignore"):
        return np.column_stack([least[1:].max(axis=0), 1 / least[0]])


def read_grid(table: Table, given: dict[str, Any]) -> tuple[str, list[Array]]:
    """Return which of ``"theta"`` and ``"gamma"`` varies, and the values of its two parameters."""
    kinds = {name[:-1] for name, values in given.items() if values is not None}
    if len(kinds) > 1:
        raise InputError("Give either theta0 and theta1, or gamma0 and gamma1, not both kinds.")
    if kinds == {"theta"} and table.n_covariates:
        raise InputError(
            f"theta0 and theta1 apply without covariates, but X has {table.n_covariates} columns. "
            "Give the odds ratios gamma0 and gamma1."
        )
    if not kinds and table.n_covariates:
        return "gamma", [np.array([1 / 3, 1, 3])] * 2
    if not kinds:
        powers = np.array([1, 0.5])
        ranges = ratio_ranges(table).clip(0.01, 100)
        return "theta", [np.unique([*low**powers, 1, *high**powers]) for low, high in ranges]
    kind, grid = kinds.pop(), []
    for name in (f"{kind}0", f"{kind}1"):
        values = [1.0] if given[name] is None else np.ravel(given[name]).tolist()
        for value in values or [given[name]]:
            check_number(name, value, 0, strict=True)
        grid.append(np.array(values, dtype=float))
    return kind, grid


def depart(model: SelectionModel, kind: str, lowest: float, highest: float) -> SelectionModel:
    """Give every treated arm these ratios to the control, log-linear in the outcome between."""
    table = model.table
    logs = np.zeros((table.n_arms, len(table.position)))
    logs[1:] = np.log(lowest) + table.position * np.log(highest / lowest)
    if kind == "gamma":
        return replace(model, shift=logs)
    return replace(model, cap=np.exp(logs - logs.max(axis=0)))


def worst_cases(table: Table) -> tuple[Array, Array]:
    """Bound each arm's effect, on a scale from 0 to 1, by filling the gaps with the extremes.

    The filled outcomes go through the same outcome model as the estimates do. Without covariates
    these are the bounds of Horowitz and Manski.
    """
    n_levels = len(table.position)

    def effect(arm: int, high: bool) -> float:
        filler = np.eye(n_levels)[np.where((table.arm == arm) == high, -1, 0)]
        filled = np.where(table.observed[:, None], table.possible.T, filler)
        coef = fit_multinomial(table.design, filled, table.weights).coef
        means = level_probabilities(table, coef.ravel()) @ table.position
        return float(means[arm] - means[0])

    lower, upper = ([effect(j, high) for j in range(1, table.n_arms)] for high in (False, True))
    return np.array(lower), np.array(upper)
