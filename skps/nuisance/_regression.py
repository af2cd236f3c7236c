"""A shrunken regression on some rows, which takes in the extra terms that earn a place."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from skps.inference import cluster_sums
from skps.inputs import Array, row_blocks

from ._dictionary import threshold
from ._ensemble import Part
from ._glm import weighted_gram
from ._problem import Problem
from ._shortfall import CURVE_THRESHOLD, LINE_THRESHOLD, Unfound, faint
from ._shrinkage import shrink
from ._terms import Basis, Term

_CACHE = 50_000


@dataclass(frozen=True, eq=False)
class Lines:
    """A linear function of the design."""

    coef: Array

    def predict(self, design: Array, memo: dict[Any, Array]) -> Array:
        if "double" not in memo:
            memo["double"] = design.astype(float)
        return memo["double"] @ self.coef


@dataclass(frozen=True, eq=False)
class Curves:
    """A linear function of extra terms, held to its fitted range."""

    basis: Basis
    terms: list[Term]
    coef: Array
    limits: tuple[float, float]

    def predict(self, design: Array, memo: dict[Any, Array]) -> Array:
        return np.clip(self.coef @ self.basis.evaluate(design, self.terms, memo), *self.limits)


class Search:
    """The state of a regression of the target beyond an offset, chosen on its own rows alone.

    ``gram`` is the design's weighted cross-product over the rows. It is extended, not recomputed,
    as terms come in; a logit refreshes it only when the curvature has changed much.
    """

    def __init__(
        self, problem: Problem, rows: Array, offset: Array, gram: Array, terms: list[Term]
    ) -> None:
        self.dictionary, self.binary, self.rows = problem.features.dictionary, problem.binary, rows
        self.y, self.eta, design = problem.target[rows], offset, problem.features.compact
        # By columns, which is how the terms read it.
        self.base = np.empty((len(rows), design.shape[1]), order="F")
        for some in row_blocks(len(rows), design.shape[1], _CACHE):
            self.base[some] = design.take(rows[some], axis=0)
        scale = problem.weights[rows].mean()
        self.weights = problem.weights[rows] / scale
        self.cluster = None if problem.cluster is None else problem.cluster[rows]
        self._update_residuals()
        level = self.curvature.mean()
        self.gram, self.gram_weights = gram * (level / scale), self.weights * level
        width = len(gram)
        self.dispersion = 1.0 if self.binary else float(np.var(self.y - offset)) + 1e-12
        self.terms: list[Term] = []
        self.extra = np.empty((0, len(rows)))
        self.coef, self.prior = np.zeros(width), np.full(width, self.dispersion / width)
        if terms:
            block = self.dictionary.basis.evaluate(self.base, terms, {})
            self._append(terms, block, *self._cross(block), prior=self.prior[0])
        self._solve()

    def parts(self, cell: int | None, unfound: Unfound) -> list[Part]:
        """Return the regression, and its faint coefficients, as parts of an ensemble."""
        width, z2 = self.base.shape[1], self.fit.z2
        parts = [Part(Lines(self.coef[:width]), 1.0, cell)]
        if unfound.lines:
            coef = np.r_[0, faint(self.coef[1:width], z2[1:width], LINE_THRESHOLD)]
            parts.append(Part(Lines(coef), 0.0, cell, unfound.lines))
        if self.terms:
            extra = self.coef[width:] @ self.extra
            limits = extra.min(), extra.max()
            curves = Curves(self.dictionary.basis, self.terms, self.coef[width:], limits)
            parts.append(Part(curves, 1.0, cell))
            if unfound.curves:
                coef = faint(curves.coef, z2[width:], CURVE_THRESHOLD)
                parts.append(
                    Part(
                        replace(curves, coef=coef, limits=(-np.inf, np.inf)),
                        0.0,
                        cell,
                        unfound.curves,
                    )
                )
        return parts

    @property
    def found(self) -> bool:
        """Whether anything beyond the intercept matters."""
        return bool(self.fit.explained > 10)

    @property
    def active(self) -> Array:
        """Which columns of the design clearly matter, alone or in a term."""
        active = self.fit.z2[: self.base.shape[1]] > 6
        active[[j for term in self.terms for j, _ in term]] = True
        active[0] = False
        return active

    def _update_residuals(self) -> None:
        mean = expit(self.eta) if self.binary else self.eta
        self.score = self.weights * (self.y - mean)
        self.curvature = self.weights * (mean * (1 - mean) + 1e-4) if self.binary else self.weights

    def _against(self, values: Array) -> Array:
        """Multiply a value for each row into every column."""
        return np.concatenate([values @ self.base, self.extra @ values])

    def _cross(self, block: Array) -> tuple[Array, Array]:
        """Return the weighted products of some rows of values with every column, and their own."""
        width = self.base.shape[1]
        cross, own = np.zeros((len(block), len(self.coef))), np.zeros((len(block), len(block)))
        for rows in row_blocks(len(self.y), len(block), _CACHE):
            weighted = block[:, rows] * self.gram_weights[rows]
            cross[:, :width] += weighted @ self.base[rows]
            cross[:, width:] += weighted @ self.extra[:, rows].T
            own += weighted @ block[:, rows].T
        return cross, own

    def _append(
        self, terms: list[Term], block: Array, cross: Array, own: Array, prior: float
    ) -> None:
        self.terms = self.terms + terms
        self.extra = np.vstack([self.extra, block])
        self.gram = np.block([[self.gram, cross.T], [cross, own]])
        self.coef = np.append(self.coef, np.zeros(len(block)))
        self.prior = np.append(self.prior, np.full(len(block), prior))

    def _refresh_gram(self) -> None:
        self.gram_weights = self.curvature
        cross, _ = self._cross(self.extra)
        top = weighted_gram(self.base, self.curvature[None])[0]
        self.gram = np.vstack([np.hstack([top, cross[:, : len(top)].T]), cross])

    def _inflation(self) -> Array:
        """How much weights and clusters inflate the variance of each column's score."""
        inflation = np.full(len(self.coef), np.mean(self.weights**2))
        if self.cluster is None:
            return inflation
        parts = np.hstack([self.base, self.extra.T]) * self.score[:, None]
        parts -= parts.mean(axis=0)
        between = (cluster_sums(parts, self.cluster) ** 2).sum(axis=0)
        return inflation * np.maximum(between / ((parts**2).sum(axis=0) + 1e-300), 1)

    def _solve(self) -> None:
        width = self.base.shape[1]
        groups = np.repeat([0, 1, 2], [1, width - 1, len(self.extra)])
        inflation = self._inflation()
        for _ in range(8):
            if np.abs(self.curvature - self.gram_weights).sum() > 0.22 * self.curvature.sum():
                self._refresh_gram()
            gradient, fitted = self._against(self.score), self.gram @ self.coef
            total = None
            if not self.binary:
                squares = self.score @ (self.y - self.eta) + self.coef @ (2 * gradient + fitted)
                total = (squares, len(self.y))
            n_updates = 1 if self.coef.any() else 2
            self.fit = shrink(
                self.gram,
                fitted + gradient,
                groups,
                inflation,
                self.prior,
                total,
                self.dispersion,
                n_updates,
            )
            step = self.fit.coef - self.coef
            change = self.base @ step[:width] + step[width:] @ self.extra
            # A long Newton step overshoots where events are rare.
            length = min(1, 2 / (np.sqrt(np.mean(change**2)) + 1e-12)) if self.binary else 1
            self.coef, self.eta = self.coef + length * step, self.eta + length * change
            self.prior, self.dispersion = self.fit.prior, self.fit.dispersion
            self._update_residuals()
            if not self.binary or self.curvature @ change**2 < 0.02 * self.curvature.sum():
                break

    def extend(self, n_rounds: int) -> None:
        """Screen the dictionary and refit, until nothing more is admitted."""
        screen = self.dictionary.rows
        places = np.minimum(np.searchsorted(screen, self.rows), len(screen) - 1)
        screened = screen[places] == self.rows
        for round_ in range(n_rounds if screened.sum() >= 40 else 0):
            score = np.zeros(len(screen))
            score[places[screened]] = self.score[screened]
            variance = self.dispersion * (self.curvature * self.weights)[screened].sum()
            wide = not (self.terms or round_)
            score /= np.sqrt(variance)
            shortlist = self.dictionary.shortlist(score, self.terms, self.active, wide)
            if not (shortlist and self._admit(shortlist)):
                break
            self._solve()

    def _admit(self, shortlist: list[Term]) -> bool:
        """Add, best first, the terms whose robust score tests pass their thresholds."""
        basis = self.dictionary.basis
        block = basis.evaluate(self.base, shortlist, {})
        owner = np.repeat(np.arange(len(shortlist)), [basis.width(term) for term in shortlist])
        cross, own = self._cross(block)
        totals, size = block @ self.score, np.diag(own) + 1e-6
        # The sandwich takes out most of a term's own fit, lest a real one inflate its own noise.
        slopes, squares = 0.7 * totals / size, np.empty(len(block))
        step = max(_CACHE // len(self.y), 1)
        for some in (slice(start, start + step) for start in range(0, len(block), step)):
            parts = block[some] * (
                self.score - block[some] * self.gram_weights * slopes[some, None]
            )
            units = cluster_sums(parts.T, self.cluster)
            squares[some] = np.einsum("ij,ij->j", units, units)
        dispersion = np.maximum(squares / size, self.dispersion)
        gram = own - cross @ self.fit.inverse @ cross.T
        active = self.active
        bars = np.array([threshold(term, active) - 2 for term in shortlist])
        admitted: list[int] = []
        while True:
            z2 = totals**2 / (dispersion * np.maximum(np.diag(gram), 0.005 * size))
            gain = np.bincount(owner, np.maximum(z2 - 2, 0), len(shortlist)) - bars
            gain[admitted] = -1
            if gain.max() <= 0:
                break
            admitted.append(int(gain.argmax()))
            for j in np.flatnonzero(owner == admitted[-1]):
                lever = gram[:, j] / (gram[j, j] + 1e-4 * size[j])
                totals, gram = totals - lever * totals[j], gram - np.outer(lever, gram[j])
        if admitted:
            new = np.flatnonzero(np.isin(owner, admitted))
            terms = [shortlist[k] for k in sorted(admitted)]
            prior = 10 * self.dispersion
            block = block[new]
            self._append(terms, block, cross[new], own[np.ix_(new, new)], prior)
        return bool(admitted)
