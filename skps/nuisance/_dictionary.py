"""Screening all the candidate terms at once, by rough score tests."""

import numpy as np

from skps.inputs import Array, thread_map

from ._terms import CURVES, DEGREE, LINE, Basis, Factor, Term, bounded, factor_values, polynomials

_SHORTLIST = 16
_PARENTS = 16


def threshold(term: Term, active: Array) -> float:
    """About the score statistic that the best of all the useless terms of its kind reaches.

    There are fewer rivals among the columns already known to matter, so the bar is lower there.
    """
    rivals = [np.log(active.sum() + 2 if active[j] else len(active)) for j, _ in term]
    if len(term) == 1:
        return 5 + 2 * rivals[0] if term[0][1] == CURVES else 9
    return len(term) - 1 + 2 * sum(sorted(rivals)[-2:])


class Dictionary:
    """Candidate terms, evaluated on the rows used to screen them: all, unless there are many."""

    def __init__(self, design: Array, n_threads: int) -> None:
        n_rows, width = design.shape
        size = max(min(n_rows // 8, 600_000 // width), 300_000 // width, 5_000)
        self.rows = np.sort(np.random.default_rng(0).permutation(n_rows)[:size])
        self.lines = bounded(design[self.rows].T.astype(np.float32, order="C"))
        self.squares = self.lines**2
        self.product_size = self.squares @ self.squares.T / len(self.rows)
        self.n_values = (np.diff(np.sort(self.lines, axis=1), axis=1) > 0).sum(axis=1) + 1
        self.graded = np.flatnonzero(self.n_values > 2)
        self.smooth = np.empty((len(self.graded), DEGREE, len(self.rows)), dtype=np.float32)

        def orthonormalize(place: int) -> Array:
            basis = polynomials(design[self.rows, self.graded[place]].astype(float))
            gram = basis @ basis.T / len(self.rows) + 1e-9 * np.eye(DEGREE + 2)
            factor = np.linalg.cholesky(gram)
            rotation = np.linalg.inv(factor)[2:] * (np.diag(factor)[2:, None] > 3e-3)
            self.smooth[place] = rotation @ basis
            return rotation[rotation.any(axis=1)]

        rotations = thread_map(orthonormalize, range(len(self.graded)), n_threads)
        self.basis = Basis(dict(zip(self.graded.tolist(), rotations, strict=True)))
        self._orders: dict[int, tuple[Array, Array, Array]] = {}

    def shortlist(self, score: Array, chosen: list[Term], active: Array, wide: bool) -> list[Term]:
        """Return the unused terms that are worth an exact test.

        ``score`` is each screening row's residual, zero if it is not a training row, scaled so that
        their sum has variance one. Unless ``wide``, a product must involve an active column.
        """
        score = score.astype(np.float32)
        found = self._curves(score) | self._products(score, chosen, active, wide)
        margin = {term: z2 / threshold(term, active) for term, z2 in found.items()}
        fresh = [term for term in margin if margin[term] > 0.7 and term not in chosen]
        fresh = sorted(fresh, key=lambda term: -margin[term])[:_SHORTLIST]
        curved = [term[0][0] for term in chosen + fresh if term[0][1] == CURVES]
        return fresh + [step for j in curved if (step := self._step(score, j)) not in [(), *chosen]]

    def _curves(self, score: Array) -> dict[Term, float]:
        z2 = (self.smooth.reshape(-1, len(score)) @ score).reshape(-1, DEGREE) ** 2
        gain = (np.cumsum(z2, axis=1) - 2 * np.arange(DEGREE)).max(axis=1)
        return {((int(self.graded[k]), CURVES),): gain[k] for k in np.flatnonzero(gain > 6)}

    def _step(self, score: Array, j: int) -> Term:
        """Find a jump, where the running sum of the residuals peaks."""
        if j not in self._orders:
            order = np.argsort(self.lines[j], kind="stable")
            values = self.lines[j, order].astype(float)
            gaps = np.flatnonzero(np.diff(values) > 1e-6)
            self._orders[j] = order, gaps, (values[gaps] + values[gaps + 1]) / 2
        order, gaps, knots = self._orders[j]
        sums = np.abs(np.cumsum(score[order])[gaps])
        return ((j, float(knots[sums.argmax()])),) if sums.max(initial=0) > 0.4 else ()

    def _products(
        self, score: Array, chosen: list[Term], active: Array, wide: bool
    ) -> dict[Term, float]:
        steps = [term[0] for term in chosen if len(term) == 1 and term[0][1] != CURVES]
        factors: list[Factor] = [(j, LINE) for j in range(len(self.lines))] + steps
        values = {factor: factor_values(self.lines[factor[0]], factor[1]) for factor in steps}
        singles = np.arange(1, len(active)) if wide else np.flatnonzero(active)[: 2 * _PARENTS]
        grown: list[Term] = [(step,) for step in steps]
        grown += [term for term in chosen if 1 < len(term) < 4][:_PARENTS]
        parents: list[Term] = [((int(j), LINE),) for j in singles] + grown
        products = np.ones((len(grown), len(score)), dtype=np.float32)
        for product, term in zip(products, grown, strict=True):
            for j, knot in term:
                product *= self.lines[j] if knot == LINE else values[j, knot]
        weighted = np.vstack([self.lines[singles], products]) * score
        totals = np.vstack([self.lines @ weighted.T, *(weighted @ values[s] for s in steps)])
        sizes = np.hstack(
            [self.product_size[:, singles], self.squares @ products.T**2 / len(score)]
        )
        z2 = totals**2 / np.maximum(np.vstack([sizes, *[sizes[0]] * len(steps)]), 1e-12)
        z2[0] = 0
        passed = np.flatnonzero(z2 > 4)
        found: dict[Term, float] = {}
        for flat in passed[np.argsort(-z2.flat[passed], kind="stable")[: 3 * _SHORTLIST]]:
            place, parent = divmod(int(flat), len(parents))
            (j, knot), term = factors[place], tuple(sorted((*parents[parent], factors[place])))
            if term.count((j, knot)) < (self.n_values[j] if knot == LINE else 2):
                found[term] = z2.flat[flat]
        return found
