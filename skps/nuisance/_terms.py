"""The curves and products of covariates from which a regression picks its extra terms."""

from dataclasses import dataclass

import numpy as np

from skps.inputs import Array

_DEGREE = 6
_REACH = 4.0
_SHORTLIST = 16
_PARENTS = 16

# A product of columns of the design; or, written (-j,), the smooth curves of column j.
Term = tuple[int, ...]


def _bounded(values: Array) -> Array:
    """Limit standardized values, so that no product explodes at an outlier."""
    return np.minimum(np.maximum(values, -_REACH), _REACH)


def _polynomials(values: Array) -> Array:
    """Rows of ones, the values, and Chebyshev polynomials of their squashed form."""
    values = _bounded(values)
    basis = np.empty((_DEGREE + 2, len(values)))
    basis[0], basis[1] = 1, np.tanh(values / 3) / np.tanh(_REACH / 3)
    twice = 2 * basis[1]
    for k in range(2, _DEGREE + 2):
        np.multiply(twice, basis[k - 1], out=basis[k])
        basis[k] -= basis[k - 2]
    basis[1] = values
    return basis


def threshold(term: Term, width: int) -> float:
    """About the score statistic that the best of all the useless terms of its kind reaches."""
    return 7 + 2 * np.log(width) if term[0] < 0 else 2 + 4 * np.log(width)


@dataclass(frozen=True, eq=False)
class Curves:
    """For each graded column, the map to curves orthonormal to each other and to its line."""

    rotations: dict[int, Array]

    def evaluate(self, design: Array, term: Term) -> Array:
        """Return a term's values, with a row for each of its coefficients."""
        if term[0] < 0:
            return self.rotations[-term[0]] @ _polynomials(design[:, -term[0]])
        product = _bounded(design[:, term[0]])
        for j in term[1:]:
            product *= _bounded(design[:, j])
        return product[None]


class Dictionary:
    """Candidate terms, evaluated on the rows used to screen them: all, unless there are many."""

    def __init__(self, design: Array) -> None:
        n_rows, width = design.shape
        size = max(min(n_rows // 8, 1_000_000 // width), 300_000 // width, 5_000)
        self.rows = np.sort(np.random.default_rng(0).permutation(n_rows)[:size])
        self.factors = _bounded(design[self.rows].T.astype(np.float32, order="C"))
        squares = self.factors**2
        self.product_size = squares @ squares.T / len(self.rows)
        ordered = np.sort(self.factors, axis=1)
        self.n_values = (np.diff(ordered, axis=1) > 0).sum(axis=1) + 1
        self.graded = np.flatnonzero(self.n_values > 2)
        self.smooth = np.empty((len(self.graded), _DEGREE, len(self.rows)), dtype=np.float32)
        rotations = {}
        for place, j in enumerate(self.graded):
            basis = _polynomials(design[self.rows, j])
            gram = basis @ basis.T / len(self.rows) + 1e-9 * np.eye(_DEGREE + 2)
            factor = np.linalg.cholesky(gram)
            rotation = np.linalg.inv(factor)[2:] * (np.diag(factor)[2:, None] > 3e-3)
            self.smooth[place] = rotation @ basis
            rotations[int(j)] = rotation[rotation.any(axis=1)]
        self.curves = Curves(rotations)

    def shortlist(
        self, score: Array, variance: float, chosen: list[Term], importance: Array | None
    ) -> list[Term]:
        """Rank the unused terms by rough score tests, and return those worth a closer look.

        ``score`` is each screening row's weighted residual, zero if it is not a training row, and
        ``variance`` the variance of their sum. Given each column's ``importance``, a product must
        involve one of the leading columns.
        """
        score = (score / np.sqrt(variance)).astype(np.float32)
        width = len(self.factors)
        z2 = (self.smooth.reshape(-1, len(score)) @ score).reshape(-1, _DEGREE) ** 2
        gain = (np.cumsum(z2, axis=1) - 2 * np.arange(_DEGREE)).max(axis=1)
        passed = np.flatnonzero(gain > 0.75 * threshold((-1,), width))
        found: dict[Term, float] = {(-int(self.graded[k]),): gain[k] for k in passed}

        singles = np.arange(1, width)
        if importance is not None:
            singles = singles[np.argsort(-importance[1:], kind="stable")[:_PARENTS]]
        pairs = [term for term in chosen if len(term) == 2][:_PARENTS]
        parents: list[Term] = [(int(j),) for j in singles] + pairs
        left, right = np.array(pairs, dtype=int).reshape(-1, 2).T
        products = self.factors[left] * self.factors[right]
        totals = self.factors @ (np.vstack([self.factors[singles], products]) * score).T
        # A triple's size is taken from its pairs, as if its factors were linked by those alone.
        sizes = self.product_size
        triples = sizes[left, right] * np.maximum(sizes[:, left], sizes[:, right])
        z2 = totals**2 / np.maximum(np.hstack([sizes[:, singles], triples]), 1e-12)
        z2[0] = 0
        passed = np.flatnonzero(z2 > 0.6 * threshold((1, 1), width))
        for flat in passed[np.argsort(-z2.flat[passed], kind="stable")[: 4 * _SHORTLIST]]:
            j, parent = divmod(int(flat), len(parents))
            term = tuple(sorted((*parents[parent], j)))
            if all(term.count(i) < self.n_values[i] for i in term):
                found[term] = z2.flat[flat]
        fresh = sorted((term for term in found if term not in chosen), key=lambda t: -found[t])
        return fresh[:_SHORTLIST]
