"""How much a tree learner has probably left unfound.

A doubly robust estimate is biased by what both of its models miss. That is unknown, so what a
model barely found stands in for what it barely missed, as the species seen once stand in for the
unseen ones (Good, 1953): the coefficients that are near their threshold, and the trees, which come
after everything that is clear. The other model's residuals then show how much such a part matters.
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


# Chosen for coverage against length over the tuning designs of the bias benchmark. The trees of a
# discrete role stop much sooner than an outcome's, so more lies beyond them.
OF_MEANS, OF_CLASSES = Unfound(1.2, 1.0, 0.25), Unfound(0.0, 0.7, 3.0)


def faint(coef: Array, z2: Array, threshold: float) -> Array:
    """Keep the coefficients whose squared z is below a threshold, and fade the others out."""
    return coef * (threshold / np.maximum(z2, threshold)) ** 2
