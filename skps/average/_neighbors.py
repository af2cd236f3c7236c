"""Matching with replacement. A *target* is a row that needs matches, a *donor* one on offer."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from skps.inputs import Array

from ._sandwich import inverse_root

# Distances, in standard deviations, that differ by less are equal.
TIE = 1e-6
_MAX_TREE_DIMENSION = 8


def whiten(points: Array) -> Array:
    """Change coordinates so that Euclidean distance is Mahalanobis distance; keep at least one."""
    centred = points - points.mean(axis=0)
    varied = centred[:, np.abs(centred).max(axis=0) > 1e-9]
    if not varied.shape[1]:
        return np.zeros((len(points), 1))
    return varied @ inverse_root(varied.T @ varied / (len(points) - 1))


def distinct_rows(table: pd.DataFrame) -> Array:
    """Number the distinct rows of a table; a gap is a value like any other."""
    codes = np.zeros(len(table), dtype=np.intp)
    for _, column in table.items():
        own, levels = pd.factorize(column, use_na_sentinel=False)
        codes = pd.factorize(codes * len(levels) + own)[0]
    return codes


@dataclass(frozen=True, eq=False)
class Space:
    """The rows as points, with different strata further apart than any match may ``reach``."""

    points: Array
    strata: Array
    reach: float

    @classmethod
    def build(cls, points: Array, strata: Array, caliper: float | None) -> "Space":
        """Lay the strata side by side along the first axis, so that one search serves them all."""
        diameter = float(np.linalg.norm(np.ptp(points, axis=0))) + 1
        apart = points.copy()
        apart[:, 0] += 3 * diameter * strata
        return cls(apart, strata, min(diameter, np.inf if caliper is None else caliper + TIE))


@dataclass(frozen=True, eq=False)
class Links:
    """Matches. Each joins a ``target`` row to a ``site``: a set of donors that are all alike."""

    target: Array
    site: Array
    donors: Array
    donor_sites: Array

    def weights(self, kept: Array, mass: Array) -> Array:
        """Share each kept target's mass among its donors; return the gain per unit of theirs."""
        site_mass = np.bincount(self.donor_sites, mass[self.donors])
        offered = np.bincount(self.target, site_mass[self.site], len(mass))
        flow = (kept * mass)[self.target] / offered[self.target]
        weights = np.zeros(len(mass))
        weights[self.donors] = np.bincount(self.site, flow, len(site_mass))[self.donor_sites]
        return weights


def nearest(space: Space, targets: Array, donors: Array, n_neighbors: int) -> Links:
    """Link each target to its nearest donors within reach, and to all that tie with the last."""
    donor_sites = distinct_rows(pd.DataFrame(space.points[donors].round(9)))
    counts = np.bincount(donor_sites)
    sites = np.empty((len(counts), space.points.shape[1]))
    sites[donor_sites] = space.points[donors]
    search = _Search(sites, exhaustive=not space.strata.any())
    linked, chosen = [], []
    k = n_neighbors + 1
    while len(targets):
        k = min(k, len(sites))
        distance, site = search.query(space.points[targets], k)
        last = np.minimum((counts[site].cumsum(axis=1) < n_neighbors).sum(axis=1), k - 1)
        radius = np.minimum(distance[np.arange(len(targets)), last] + TIE, space.reach)
        within = distance <= radius[:, None]
        # Where the furthest site found is within the radius, others may be too.
        settled = ~within[:, -1] | (k == len(sites))
        row, rank = np.nonzero(within & settled[:, None])
        linked.append(targets[row])
        chosen.append(site[row, rank])
        targets, k = targets[~settled], 4 * k
    return Links(np.concatenate(linked), np.concatenate(chosen), donors, donor_sites)


class _Search:
    """A k-d tree or, in many dimensions, where it is slower, a comparison of all pairs in blocks.

    The comparison loses precision far from the origin, so it must be allowed by ``exhaustive``.
    """

    def __init__(self, points: Array, *, exhaustive: bool) -> None:
        if exhaustive and points.shape[1] > _MAX_TREE_DIMENSION:
            from sklearn.neighbors import NearestNeighbors

            self._query = NearestNeighbors(algorithm="brute").fit(points).kneighbors
        else:
            self._query = KDTree(points).query

    def query(self, points: Array, k: int) -> tuple[Array, Array]:
        distance, index = self._query(points, k)
        return distance.reshape(-1, k), index.reshape(-1, k)
