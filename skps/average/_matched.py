"""From matches to bias-corrected means."""

from dataclasses import dataclass, replace

import numpy as np

from skps.inference import Linearized, cluster_sums
from skps.inputs import Array, InputError, Study
from skps.nuisance import Fitted

from ._estimand import Cell, Estimand
from ._means import CellMean, augmented_mean
from ._neighbors import Links
from ._sandwich import MAX_LEVERAGE, inverse_root


def in_population(study: Study, cell: Cell) -> Array:
    """Mark the rows whose effect is asked for."""
    return np.full(len(study), True) if cell.focal is None else study.treatment == cell.focal


@dataclass(frozen=True, eq=False)
class MatchedSample:
    """For each cell, the rows of its population that found matches, and every row's weight."""

    kept: dict[Cell, Array]
    weights: dict[Cell, Array]

    @classmethod
    def gather(
        cls, study: Study, estimand: Estimand, links: dict[Cell, Links], mass: Array
    ) -> "MatchedSample":
        """Keep the rows that have a match in every arm that they are compared with."""
        kept = {cell.focal: in_population(study, cell) for cell in estimand.cells}
        for cell, link in links.items():
            found = np.bincount(link.target, minlength=len(study)) > 0
            kept[cell.focal] &= found | (study.treatment == cell.arm)
        weights = {}
        for cell in estimand.cells:
            own = 1.0 * (kept[cell.focal] & (study.treatment == cell.arm))
            weights[cell] = (
                own + links[cell].weights(kept[cell.focal], mass) if cell in links else own
            )
        return cls({cell: kept[cell.focal] for cell in estimand.cells}, weights)


def calibrate(weight: Array, target: Array, covariates: Array, mass: Array) -> Array:
    """Tilt weights linearly until they give the covariates their mean in the target rows.

    A mean with the new weights is the old one plus a regression's correction for the imbalance
    that matching left, so its variance includes the error of that regression.
    """
    share = weight * mass / (weight @ mass)
    centred = covariates - share @ covariates
    gap = (target * mass) @ centred / (target @ mass)
    root = inverse_root((centred.T * share) @ centred + 1e-3 * np.eye(len(gap)))
    return weight * (1 + centred @ (root @ (gap @ root)))


def undo_concentration(study: Study, mean: Linearized, weight: Array) -> Linearized:
    """Correct each unit's influence for its share of the arm's matched weight, as HC2 does.

    Reuse can give one of a few clusters much of that weight. The mean then follows the cluster,
    whose residual looks small. The variance routine allows only for its share of the sample.
    """
    matched = cluster_sums(weight * study.weights, study.cluster)
    share = cluster_sums(study.weights, study.cluster) / len(study)
    gain = np.sqrt(
        np.maximum((1 - share) / (1 - np.minimum(matched / matched.sum(), MAX_LEVERAGE)), 1)
    )
    by_row = gain if study.cluster is None else gain[study.cluster]
    return replace(mean, influence=mean.influence * by_row[:, None])


@dataclass(frozen=True, eq=False)
class Matching:
    """Matched means, corrected by out-of-fold outcomes (n, arms) and by the propensity scores.

    With ``exact`` matches there is no bias, and the outcomes serve only the standard error.
    """

    sample: MatchedSample
    strata: Array
    outcome: Fitted
    scores: Array
    exact: bool

    def plain_mean(self, study: Study, cell: Cell, subset: Array) -> float:
        """Return the matched rows' mean outcome."""
        weights = self.sample.weights[cell] * subset * study.weights
        return float(weights @ study.y / weights.sum())

    def mean(self, study: Study, cell: Cell, subset: Array) -> CellMean:
        """Estimate a cell's mean from the matched rows."""
        if count := len(np.intersect1d(self.strata[subset], self.strata[~subset])):
            raise InputError(
                f"{count:,} strata of the matching also hold other levels, so matches cross them. "
                "Make it a column of X, and name that column in exact=."
            )
        weight, target = self.sample.weights[cell] * subset, self.sample.kept[cell] & subset
        used = np.flatnonzero(weight)
        units = used if study.cluster is None else study.cluster[used]
        if target.sum() < 2 or np.ptp(units) == 0:
            raise InputError(
                f"Too few matches: {target.sum()} rows found one, from {len(np.unique(units))} "
                f"independent units of arm {study.labels('treatment')[cell.arm]!r}. Widen "
                "caliper, or name fewer or coarser columns in exact=."
            )
        tilted = weight if self.exact else calibrate(weight, target, self.scores, study.weights)
        mean = augmented_mean(study, subset, tilted, self.outcome.cell(cell.arm), 1.0 * target)
        if self.exact:
            mean = Linearized(np.array([self.plain_mean(study, cell, subset)]), mean.influence)
        return CellMean(undo_concentration(study, mean, weight), weight)
