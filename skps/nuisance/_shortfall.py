"""How much a tree learner has probably left unfound.

A doubly robust estimate is biased by what its regression misses and its weights leave unbalanced.
That is unknown, so what the model barely found stands in for what it barely missed, as the species
seen once stand in for the unseen ones (Good, 1953): the coefficients that are near their threshold,
and the trees, which come after everything that is clear.
"""

from typing import NamedTuple

import numpy as np

from skps.inputs import Array

# About the squared z at which a coefficient of each kind escapes shrinkage, or is admitted.
LINE_THRESHOLD, CURVE_THRESHOLD = 8, 20


class Unfound(NamedTuple):
    """The shortfall as multiples of the faint lines, the faint curves and the trees."""

    lines: float = 0.0
    curves: float = 0.0
    trees: float = 0.0


def unfound_in(*, binary: bool) -> Unfound:
    """Return the multiples, chosen for coverage against length in the bias benchmark's designs."""
    # The trees of a probability stop sooner, so more lies beyond them.
    return Unfound(2.2, 1.3, 1.5 if binary else 0.75)


def faint(coef: Array, z2: Array, threshold: float) -> Array:
    """Keep the coefficients whose squared z is below a threshold, and fade the others out."""
    return coef * (threshold / np.maximum(z2, threshold)) ** 2
