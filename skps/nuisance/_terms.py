"""The extra terms of a regression: curves of one column, and products of columns and steps."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from skps.inputs import Array

DEGREE = 6
_REACH = 4.0

# A factor is a column of the design with a knot: a step at that value, or one of these two marks.
LINE, CURVES = np.inf, -np.inf
Factor = tuple[int, float]
Term = tuple[Factor, ...]


def bounded(values: Array) -> Array:
    """Limit standardized values, so that no product explodes at an outlier."""
    return np.minimum(np.maximum(values, -_REACH), _REACH)


def polynomials(values: Array) -> Array:
    """Rows of ones, the values, and Chebyshev polynomials of their squashed form."""
    values = bounded(values)
    basis = np.empty((DEGREE + 2, len(values)))
    basis[0], basis[1] = 1, np.tanh(values / 3) / np.tanh(_REACH / 3)
    twice = 2 * basis[1]
    for k in range(2, DEGREE + 2):
        np.multiply(twice, basis[k - 1], out=basis[k])
        basis[k] -= basis[k - 2]
    basis[1] = values
    return basis


def factor_values(column: Array, knot: float) -> Array:
    """Return a column, or its step from -1 to 1 at the knot."""
    return bounded(column) if knot == LINE else np.sign(column - knot)


@dataclass(frozen=True, eq=False)
class Basis:
    """Evaluates terms. ``rotations`` make a column's curves orthonormal, also to its line."""

    rotations: dict[int, Array]

    def width(self, term: Term) -> int:
        """Return the number of a term's coefficients."""
        return len(self.rotations[term[0][0]]) if term[0][1] == CURVES else 1

    def evaluate(self, design: Array, terms: list[Term], memo: dict[Any, Array]) -> Array:
        """Return a row of values for each coefficient. ``memo`` keeps the factors at these rows."""
        for j, knot in {factor for term in terms for factor in term} - memo.keys():
            column = design[:, j].astype(float)
            if knot == CURVES:
                memo[j, knot] = self.rotations[j] @ polynomials(column)
            else:
                memo[j, knot] = factor_values(column, knot)[None]
        return np.concatenate([reduce(np.multiply, (memo[f] for f in term)) for term in terms])
