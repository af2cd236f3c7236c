"""The curves and products of covariates from which a regression picks its extra terms."""

from dataclasses import dataclass

import numpy as np

from skps.inputs import Array

DEGREE = 6
_REACH = 4.0
_SCREEN_CELLS = 1_000_000

# A product of columns of the design; or, written (-j,), the smooth curves of column j.
Term = tuple[int, ...]


def bounded(values: Array) -> Array:
    """Limit standardized values, so that no product explodes at an outlier."""
    return np.clip(values, -_REACH, _REACH)


def _polynomials(values: Array) -> Array:
    """One, the values, and Chebyshev polynomials of their squashed form, on a new first axis."""
    squashed = np.tanh(values / 3) / np.tanh(_REACH / 3)
    basis = np.empty((DEGREE + 2, *values.shape), dtype=values.dtype)
    basis[0], basis[1] = 1, np.clip(squashed, -1, 1)
    for k in range(2, DEGREE + 2):
        basis[k] = 2 * basis[1] * basis[k - 1] - basis[k - 2]
    basis[1] = bounded(values)
    return basis


@dataclass(frozen=True, eq=False)
class Curves:
    """For each graded column, the map to curves orthonormal to each other and to its line."""

    rotations: dict[int, Array]

    def evaluate(self, design: Array, term: Term) -> Array:
        """Return a term's columns."""
        if term[0] < 0:
            return _polynomials(design[:, -term[0]]).T @ self.rotations[-term[0]]
        return bounded(design[:, term]).prod(axis=1, keepdims=True)


class Dictionary:
    """Candidate terms, evaluated on the rows used to screen them: all, unless there are many."""

    def __init__(self, design: Array) -> None:
        size = max(_SCREEN_CELLS // design.shape[1], 5_000)
        self.rows = np.arange(len(design))
        if len(design) > size:
            self.rows = np.sort(np.random.default_rng(0).permutation(len(design))[:size])
        self.factors = bounded(design[self.rows]).astype(np.float32)
        self.squares = self.factors**2
        ordered = np.sort(self.factors[:: max(len(self.rows) // 2_000, 1)], axis=0)
        self.n_values = (np.diff(ordered, axis=0) > 0).sum(axis=0) + 1
        self.graded = np.flatnonzero(self.n_values > 2)
        self.smooth = np.empty((len(self.graded), DEGREE, len(self.rows)), dtype=np.float32)
        rotations = {}
        for place, j in enumerate(self.graded):
            basis = _polynomials(design[self.rows, j])
            gram = basis @ basis.T / len(self.rows) + 1e-9 * np.eye(DEGREE + 2)
            factor = np.linalg.cholesky(gram)
            rotation = np.linalg.inv(factor).T[:, 2:] * (np.diag(factor)[2:] > 3e-3)
            self.smooth[place] = rotation.T @ basis
            rotations[int(j)] = rotation[:, rotation.any(axis=0)]
        self.curves = Curves(rotations)

    def shortlist(self, score: Array, variance: Array, chosen: list[Term]) -> list[Term]:
        """Rank the unused terms by their raw score tests, and return those worth a closer look.

        ``score`` is each screening row's weighted residual, zero if it is not a training row, and
        ``variance`` the variance of that.
        """
        score, variance = score.astype(np.float32), variance.astype(np.float32)
        found: dict[Term, float] = {}
        if len(self.graded):
            z2 = (self.smooth.reshape(-1, len(score)) @ score).reshape(-1, DEGREE) ** 2
            gain = (np.cumsum(z2, axis=1) / variance.sum() - 2 * np.arange(DEGREE)).max(axis=1)
            found |= {(-int(j),): g for j, g in zip(self.graded, gain, strict=True) if g > 7}
        width = self.factors.shape[1]
        parents: list[Term] = [(j,) for j in range(1, width)]
        factors, squares = self.factors[:, 1:], self.squares[:, 1:]
        if pairs := [term for term in chosen if len(term) == 2]:
            products = np.column_stack([self.factors[:, i] * self.factors[:, j] for i, j in pairs])
            parents += pairs
            factors, squares = np.hstack([factors, products]), np.hstack([squares, products**2])
        totals = (factors * score[:, None]).T @ self.factors[:, 1:]
        spread = (squares * variance[:, None]).T @ self.squares[:, 1:]
        z2 = totals**2 / np.maximum(spread, 1e-30)
        for parent, j in zip(*np.nonzero(z2 > 8), strict=True):
            term = tuple(sorted((*parents[parent], int(j) + 1)))
            if all(term.count(i) < self.n_values[i] for i in term):
                found[term] = z2[parent, j]
        fresh = sorted((term for term in found if term not in chosen), key=lambda t: -found[t])
        return fresh[:24]
