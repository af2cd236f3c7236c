"""Matching without replacement. Each function gives every target a donor's row, or -1."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from skps.inputs import Array, InputError

from ._neighbors import Space

MAX_OPTIMAL_CELLS = 25_000_000


def greedy(space: Space, targets: Array, donors: Array) -> Array:
    """Give each target in turn the nearest donor that is within reach and still free."""
    search = _greedy_on_line if space.points.shape[1] == 1 else _greedy_in_space
    chosen = search(space.points[targets], space.points[donors], space.reach)
    return np.where(chosen < 0, -1, donors[chosen])


def _greedy_on_line(targets: Array, donors: Array, reach: float) -> Array:
    order = np.argsort(donors[:, 0], kind="stable")
    places = [-np.inf, *donors[order, 0].tolist(), np.inf]
    # A taken donor points past itself in each direction.
    left, right = list(range(len(places))), list(range(len(places)))
    starts = np.searchsorted(places, targets[:, 0]).tolist()
    chosen = np.full(len(targets), -1)
    for i, (place, start) in enumerate(zip(targets[:, 0].tolist(), starts, strict=True)):
        below, above = _next_free(left, start - 1), _next_free(right, start)
        best = below if place - places[below] < places[above] - place else above
        if abs(places[best] - place) <= reach:
            chosen[i] = order[best - 1]
            left[best], right[best] = best - 1, best + 1
    return chosen


def _next_free(pointers: list[int], place: int) -> int:
    while pointers[place] != place:
        pointers[place] = pointers[pointers[place]]
        place = pointers[place]
    return place


def _greedy_in_space(targets: Array, donors: Array, reach: float) -> Array:
    chosen = np.full(len(targets), -1)
    free = np.ones(len(donors), dtype=bool)
    listed, tree, wasted = np.arange(len(donors)), KDTree(donors), 0
    for i, point in enumerate(targets):
        if wasted > len(listed):
            # Stepping over taken donors has now cost more than a new tree would.
            listed = np.flatnonzero(free)
            if not len(listed):
                break
            tree, wasted = KDTree(donors[listed]), 0
        k = 4
        while True:
            found = tree.query(point, k, distance_upper_bound=reach)[1]
            found = listed[found[found < len(listed)]]
            if len(available := found[free[found]]):
                chosen[i], free[available[0]] = available[0], False
                break
            wasted += k
            if len(found) < k:
                break
            k *= 4
    return chosen


def check_optimal_size(strata: Array, targets: Array, donors: Array, n_neighbors: int) -> None:
    """Refuse an assignment problem whose matrix of distances is too large."""
    counts = [np.bincount(strata[rows], minlength=strata.max() + 1) for rows in (targets, donors)]
    cells = n_neighbors * counts[0] * counts[1].astype(float)
    if cells.max() > MAX_OPTIMAL_CELLS:
        raise InputError(
            f"method='optimal' would compare {n_neighbors * counts[0][cells.argmax()]:,} rows with "
            f"{counts[1][cells.argmax()]:,}. The limit is {MAX_OPTIMAL_CELLS:,} distances in a "
            "stratum. Split the rows with exact=, or use method='nearest' with replace=False."
        )


def optimal(space: Space, targets: Array, donors: Array) -> Array:
    """Make as many pairs as are within reach, with the least total distance."""
    chosen = np.full(len(targets), -1)
    own, offered = (
        pd.Series(rows).groupby(space.strata[rows]).indices for rows in (targets, donors)
    )
    for stratum in own.keys() & offered.keys():
        places, candidates = own[stratum], donors[offered[stratum]]
        cost = cdist(space.points[targets[places]], space.points[candidates])
        # One pair out of reach costs more than all the others together.
        cost[cost > space.reach] = space.reach * (min(cost.shape) + 1)
        row, column = linear_sum_assignment(cost)
        allowed = cost[row, column] <= space.reach
        chosen[places[row[allowed]]] = candidates[column[allowed]]
    return chosen
