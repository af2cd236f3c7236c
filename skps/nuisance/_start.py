"""The regression that the trees start from: every covariate, and the terms that earn a place."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from skps.inference import cluster_sums
from skps.inputs import Array, row_blocks

from ._glm import weighted_gram
from ._problem import Problem
from ._shrinkage import Shrunk, shrink
from ._terms import Curves, Term

_MAX_ROUNDS = 4
_MAX_CELLS = 3_000_000


@dataclass(frozen=True, eq=False)
class Regression:
    """A linear predictor in the design and some extra terms."""

    curves: Curves
    terms: list[Term]
    coef: Array

    def predict(self, design: Array) -> Array:
        """Return the linear predictor."""
        start = design.shape[1]
        eta = design @ self.coef[:start]
        for rows in row_blocks(*design.shape) if self.terms else ():
            block = design[rows]
            extra = np.hstack([self.curves.evaluate(block, term) for term in self.terms])
            eta[rows] += extra @ self.coef[start:]
        return eta


class _Fit:
    """A shrunken regression on some rows, to which columns can be added."""

    def __init__(self, problem: Problem, rows: Array, offset: Array, columns: Array) -> None:
        self.binary, self.offset, self.columns = problem.binary, offset, columns
        self.y = problem.target[rows]
        self.weights = problem.weights[rows] / problem.weights[rows].mean()
        self.cluster = None if problem.cluster is None else problem.cluster[rows]
        width = columns.shape[1]
        self.groups = np.minimum(np.arange(width), 1)
        self.prior = np.full(width, 1 / width)
        self.eta = offset

    def residuals(self) -> tuple[Array, Array]:
        """Each row's weighted residual and curvature."""
        if not self.binary:
            return self.weights * (self.y - self.eta), self.weights
        chance = expit(self.eta)
        return self.weights * (self.y - chance), self.weights * (chance * (1 - chance) + 1e-4)

    def _inflation(self, score: Array) -> Array:
        inflation = np.full(self.columns.shape[1], np.mean(self.weights**2))
        if self.cluster is not None:
            parts = self.columns * (score - score.mean())[:, None]
            within = (parts**2).sum(axis=0) + 1e-300
            inflation *= np.maximum(
                (cluster_sums(parts, self.cluster) ** 2).sum(axis=0) / within, 1
            )
        return inflation

    def solve(self) -> Shrunk:
        """Refit, by one weighted least squares or a few of them for a binary target."""
        for step in range(8):
            score, curvature = self.residuals()
            if step == 0:
                inflation = self._inflation(score)
            working = curvature * (self.eta - self.offset) + score
            total = None if self.binary else (working @ (self.y - self.offset), len(self.y))
            fit = shrink(
                weighted_gram(self.columns, curvature[None])[0],
                working @ self.columns,
                self.groups,
                inflation,
                self.prior,
                total,
                n_updates=2 if self.binary else 3,
            )
            change = self.offset + self.columns @ fit.coef - self.eta
            # A long Newton step overshoots where events are rare.
            length = min(1, 2 / (np.sqrt(np.mean(change**2)) + 1e-12)) if self.binary else 1
            self.eta, self.prior = self.eta + length * change, fit.prior
            if not self.binary or curvature @ change**2 < 0.004 * curvature.sum():
                break
        return fit

    def admit(self, candidates: list[Array], fit: Shrunk, thresholds: Array) -> list[int]:
        """Add, best first, the candidates whose robust score tests pass their thresholds."""
        score, curvature = self.residuals()
        block = np.hstack(candidates)
        owner = np.repeat(np.arange(len(candidates)), [c.shape[1] for c in candidates])
        block -= self.columns @ (fit.inverse @ (self.columns.T @ (block * curvature[:, None])))
        gram = weighted_gram(block, curvature[None])[0]
        parts = block * score[:, None]
        totals = parts.sum(axis=0)
        robust = (cluster_sums(parts, self.cluster) ** 2).sum(axis=0)
        first = np.diag(gram) + 1e-6
        dispersion = np.maximum(robust / first, fit.dispersion)
        admitted: list[int] = []
        while True:
            left = np.diag(gram)
            z2 = totals**2 / (dispersion * np.maximum(left, 0.02 * first))
            gain = np.bincount(owner, np.maximum(z2 - 2, 0), len(candidates)) + 2 - thresholds
            gain[admitted] = -1
            if gain.max() <= 0:
                break
            admitted.append(int(gain.argmax()))
            for j in np.flatnonzero(owner == admitted[-1]):
                lever = gram[:, j] / (gram[j, j] + 1e-3 * first[j])
                totals, gram = totals - lever * totals[j], gram - np.outer(lever, gram[j])
        if admitted:
            added = np.hstack([candidates[k] for k in admitted])
            self.columns = np.hstack([self.columns, added])
            self.groups = np.r_[self.groups, np.full(added.shape[1], 2)]
            self.prior = np.r_[self.prior, np.full(added.shape[1], fit.dispersion)]
        return admitted


def fit_regression(problem: Problem, rows: Array, offset: Array) -> Regression:
    """Fit the target at some rows, beyond an offset there, choosing terms on those rows alone."""
    design, dictionary = problem.features.design, problem.features.dictionary
    # Past this size the trees gain more from the rows than a few hundred coefficients do.
    most = max(_MAX_CELLS // design.shape[1], 40 * design.shape[1])
    if len(rows) > most:
        rng = np.random.default_rng(problem.seed)
        chosen = np.isin(rows, dictionary.rows) | (rng.random(len(rows)) < most / len(rows))
        rows, offset = rows[chosen], offset[chosen]
    base = design[rows]
    state = _Fit(problem, rows, offset, base)
    if problem.binary and not offset.any():
        state.eta = np.full(len(rows), logit((state.weights @ state.y + 0.5) / (len(rows) + 1)))
    fit = state.solve()
    places = np.minimum(np.searchsorted(dictionary.rows, rows), len(dictionary.rows) - 1)
    screened = dictionary.rows[places] == rows
    terms: list[Term] = []
    for _ in range(_MAX_ROUNDS if len(rows) >= 40 else 0):
        score, variance = np.zeros((2, len(dictionary.rows)))
        residual, curvature = state.residuals()
        score[places[screened]] = residual[screened]
        variance[places[screened]] = (fit.dispersion * curvature * state.weights)[screened]
        shortlist = dictionary.shortlist(score, variance, terms)
        if not shortlist:
            break
        candidates = [dictionary.curves.evaluate(base, term) for term in shortlist]
        # About what the best of that many useless terms would reach.
        orders = np.array([min(len(term), 2) for term in shortlist])
        thresholds = np.where(orders == 1, 7, 2) + 2 * orders * np.log(design.shape[1])
        admitted = state.admit(candidates, fit, thresholds)
        if not admitted:
            break
        terms += [shortlist[k] for k in admitted]
        fit = state.solve()
    return Regression(dictionary.curves, terms, fit.coef)
