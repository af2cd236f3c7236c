"""Matching without replacement. Each function gives every target a donor's row, or -1."""

import heapq

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from skps.inputs import Array, InputError

from ._neighbors import Space

MAX_OPTIMAL_CELLS = 25_000_000


def greedy(space: Space, targets: Array, donors: Array) -> Array:
    """Pair the closest free target and donor, again and again while any are within reach.

    Serving the targets in a set order would not do. Where they outnumber the donors, the first
    take those of the next, until every pair is nearly a caliper apart in the same direction.
    """
    search = _greedy_on_line if space.points.shape[1] == 1 else _greedy_in_space
    return np.append(donors, -1)[search(space.points[targets], space.points[donors], space.reach)]


def _greedy_on_line(targets: Array, donors: Array, reach: float) -> Array:
    """The closest pair are always neighbours among the free rows, which a linked list tracks."""
    values = np.r_[targets[:, 0], donors[:, 0]]
    order = np.argsort(values, kind="stable")
    is_donor, gaps = order >= len(targets), np.diff(values[order])
    starts = np.flatnonzero((is_donor[1:] != is_donor[:-1]) & (gaps <= reach))
    queue = list(zip(gaps[starts].tolist(), starts.tolist(), (starts + 1).tolist(), strict=True))
    heapq.heapify(queue)
    places, kinds, end = values[order].tolist(), is_donor.tolist(), len(order)
    before, after, partner = list(range(-1, end)), list(range(1, end + 2)), [-1] * end
    while queue:
        _, low, high = heapq.heappop(queue)
        if partner[low] < 0 and partner[high] < 0:
            partner[low], partner[high] = high, low
            low, high = before[low], after[high]
            after[low], before[high] = high, low
            opposite = low >= 0 and high < end and kinds[low] != kinds[high]
            if opposite and (gap := places[high] - places[low]) <= reach:
                heapq.heappush(queue, (gap, low, high))
    chosen = np.empty(end, dtype=np.intp)
    chosen[order] = np.append(order - len(targets), -1)[partner]
    return chosen[: len(targets)]


def _greedy_in_space(targets: Array, donors: Array, reach: float) -> Array:
    """Follow a chain of nearest neighbours until two are each other's, and pair those."""
    pools = _Pool(targets), _Pool(donors)
    chosen = np.full(len(targets), -1)
    for start in range(len(targets)):
        # Targets and donors alternate in the chain, each with its distance from the one before.
        chain = [(start, np.inf)] if pools[0].free[start] else []
        while chain:
            (row, gap), side = chain[-1], (len(chain) - 1) % 2
            other, distance = pools[1 - side].nearest(pools[side].points[row], reach)
            if distance < gap:
                chain.append((other, distance))
            elif len(chain) == 1:
                break
            else:
                last, previous = chain.pop()[0], chain.pop()[0]
                target, donor = (previous, last) if side else (last, previous)
                chosen[target] = donor
                pools[0].free[target] = pools[1].free[donor] = False
    return chosen


class _Pool:
    """Points that are searched while they are being taken."""

    def __init__(self, points: Array) -> None:
        self.points, self.free = points, np.ones(len(points), dtype=bool)
        self._index()

    def _index(self) -> None:
        self._listed, self._wasted = np.flatnonzero(self.free), 0
        self._tree = KDTree(self.points[self._listed])

    def nearest(self, point: Array, reach: float) -> tuple[int, float]:
        """Return the nearest free point and its distance, which is infinite if there is none."""
        if self._wasted > len(self._listed):
            # Stepping over taken points has now cost more than a new tree would.
            self._index()
        k = 4
        while True:
            distances, found = self._tree.query(point, k, distance_upper_bound=reach)
            rows = self._listed[found[found < len(self._listed)]]
            if len(ranks := np.flatnonzero(self.free[rows])):
                return rows[ranks[0]], distances[ranks[0]]
            self._wasted += len(rows)
            if len(rows) < k:
                return -1, np.inf
            k *= 4


def greedy_sets(space: Space, targets: Array, donors: Array, size: int) -> Array:
    """Match greedily in rounds, so that each target has one donor before any has two."""
    rounds = []
    for _ in range(size):
        rounds.append(greedy(space, targets, donors))
        donors = donors[~np.isin(donors, rounds[-1])]
    return np.concatenate(rounds)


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
    """Minimise the total distance, in which a target with no donor counts as ``reach``.

    Making as many pairs as possible would stretch them all to the caliper to gain a few more.
    """
    solve = _optimal_on_line if space.points.shape[1] == 1 else _optimal_in_space
    chosen = np.full(len(targets), -1)
    own, offered = (
        pd.Series(rows).groupby(space.strata[rows]).indices for rows in (targets, donors)
    )
    for stratum in own.keys() & offered.keys():
        places, candidates = own[stratum], donors[offered[stratum]]
        row, column = solve(space.points[targets[places]], space.points[candidates], space.reach)
        chosen[places[row]] = candidates[column]
    return chosen


def _optimal_in_space(targets: Array, donors: Array, reach: float) -> tuple[Array, Array]:
    cost = cdist(targets, donors)
    row, column = linear_sum_assignment(np.minimum(cost, reach))
    allowed = cost[row, column] <= reach
    return row[allowed], column[allowed]


def _optimal_on_line(targets: Array, donors: Array, reach: float) -> tuple[Array, Array]:
    """Some best pairs never cross, so aligning the two sorted lists finds them."""
    if len(targets) > len(donors):
        return _optimal_on_line(donors, targets, reach)[::-1]
    rows, columns = (np.argsort(points[:, 0], kind="stable") for points in (targets, donors))
    places, saving = donors[columns, 0], np.zeros(len(donors) + 1)
    # saving[j] is the most that pairs with the first j donors save, against making none.
    pairs, skips = np.empty((2, len(targets), len(donors)), dtype=bool)
    for i, place in enumerate(targets[rows, 0]):
        paired = saving[:-1] + (reach - np.abs(places - place))
        pairs[i] = paired > saving[1:]
        np.maximum.accumulate(np.maximum(paired, saving[1:]), out=saving[1:])
        skips[i] = saving[1:] == saving[:-1]
    found, i, j = [], len(targets) - 1, len(donors) - 1
    while i >= 0 and j >= 0:
        if skips[i, j]:
            j -= 1
            continue
        if pairs[i, j]:
            found.append((rows[i], columns[j]))
            j -= 1
        i -= 1
    row, column = np.array(found, dtype=np.intp).reshape(-1, 2).T
    return row, column
