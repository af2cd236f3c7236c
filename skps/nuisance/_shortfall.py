"""How much a tree learner has probably left unfound.

A doubly robust estimate is biased by what its regression misses and its weights leave unbalanced.
That is unknown, so what the model barely found stands in for what it barely missed, as the species
seen once stand in for the unseen ones: the coefficients that are near their threshold, and the
trees, which come after everything that is clear. To these is added what is left over in the
held-out residuals.
"""

from typing import NamedTuple

import numpy as np

from skps.inference import cluster_sums
from skps.inputs import Array, Study

# About the squared z at which a coefficient of each kind escapes shrinkage, or is admitted.
LINE_THRESHOLD, CURVE_THRESHOLD = 8, 20


class Unfound(NamedTuple):
    """The shortfall as multiples of the faint lines, the faint curves, the trees and the rest."""

    lines: float = 0.0
    curves: float = 0.0
    trees: float = 0.0
    leftover: float = 0.0


def unfound_in(*, binary: bool) -> Unfound:
    """Return the multiples, chosen for coverage against length in the bias benchmark's designs."""
    # The trees of a probability stop sooner, so more lies beyond them.
    return Unfound(1.0, 1.6, 1.8 if binary else 0.9, 3.0)


def faint(coef: Array, z2: Array, threshold: float) -> Array:
    """Keep the coefficients whose squared z is below a threshold, and fade the others out."""
    return coef * (threshold / np.maximum(z2, threshold)) ** 2


def credence(study: Study, predictions: Array, cells: Array | None) -> float:
    """Return the share of the shortfall to believe: none, where there is no sign of confounding.

    It is √(1 − 1/z²), where z tests whether the predicted outcomes differ between the rows' cells
    or, without cells, go with the treatment. In a trial the guess would only add noise.
    """
    rows = slice(None, None, max(len(study) // 100_000, 1))
    weights, groups = study.weights[rows], [study.treatment[rows]]
    if cells is not None:
        groups = [cells[rows] == cell for cell in np.unique(cells[rows])]
    outcome = np.nanmean(predictions[rows].reshape(len(weights), -1), axis=1)
    scores = weights * (outcome - np.average(outcome, weights=weights))
    cluster = None if study.cluster is None else study.cluster[rows]
    z2 = []
    for group in groups:
        departure = group - np.average(group, weights=weights)
        totals = cluster_sums((scores * departure)[:, None], cluster)
        z2.append(totals.sum() ** 2 / max((totals**2).sum(), 1e-300))
    return float(np.sqrt(1 - 1 / max(np.mean(z2), 1)))
