"""The regressions that the trees start from: one for all the cells, then each cell's departure."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logit

from skps.inputs import Array, thread_map

from ._ensemble import Part
from ._glm import weighted_gram
from ._problem import Problem
from ._regression import Search

_MAX_CELLS = 1_500_000


@dataclass(frozen=True, eq=False)
class Start:
    """One fold's cell means and regressions, and whether the cells differ in more than level."""

    means: Array
    parts: list[Part]
    cells_differ: bool
    active: Array
    n_terms: int


def fit_starts(problem: Problem) -> list[Start]:
    """Fit every fold's start. The folds share the cross-products of their parts."""
    design = problem.features.compact
    n_rows, width = design.shape
    # Past this size the trees gain more from the rows than a few hundred coefficients do.
    most = max(_MAX_CELLS // width, 40 * width, n_rows // 8)
    used = np.ones(n_rows, dtype=bool)
    if n_rows > most:
        counts = np.bincount(problem.cells + 1)[problem.cells + 1]
        used = np.random.default_rng(problem.seed).random(n_rows) < most / problem.n_cells / counts
    used[problem.features.dictionary.rows] = True
    task = partial(_held_out_grams, problem, used)
    grams = np.array(thread_map(task, range(problem.n_folds), problem.features.n_threads))
    return problem.each_fold(_fit_start, used, grams.sum(axis=0) - grams)


def _held_out_grams(problem: Problem, used: Array, fold: int) -> list[Array]:
    parts = (problem.rows(fold, cell, held_out=True) for cell in range(problem.n_cells))
    rows = [part[used[part]] for part in parts]
    return [weighted_gram(problem.features.compact[r], problem.weights[None, r])[0] for r in rows]


def _cell_means(problem: Problem, rows: Array) -> Array:
    """Each cell's mean on the link scale, nudged toward the overall one."""
    cells, weights, y = problem.cells[rows], problem.weights[rows], problem.target[rows]
    overall = (weights @ y + 0.5 * problem.binary) / (weights.sum() + 1)
    sums, sizes = (np.bincount(cells, v, problem.n_cells) for v in (weights * y, weights))
    means = (sums + 0.5 * overall) / (sizes + 0.5)
    return logit(means) if problem.binary else means


def _fit_start(problem: Problem, used: Array, grams: Array, fold: int) -> Start:
    rows = problem.rows(fold)
    means = _cell_means(problem, rows)
    rows = rows[used[rows]]
    if len(rows) < 3 or np.ptp(problem.target[rows]) == 0:
        return Start(means, [], False, np.zeros(grams.shape[-1], dtype=bool), 0)
    cells = problem.cells[rows]
    search = Search(problem, rows, means[cells], grams[fold].sum(axis=0), [])
    search.extend(5)
    parts, terms, eta, active = (
        search.parts(None, problem.unfound),
        search.terms,
        search.eta,
        search.active,
    )
    differ = False
    for cell in range(problem.n_cells if problem.n_cells > 1 else 0):
        own = cells == cell
        if own.sum() >= 3:
            del search  # It holds the design at its rows.
            search = Search(problem, rows[own], eta[own], grams[fold, cell], terms)
            search.extend(3)
            parts += search.parts(cell, problem.unfound)
            differ, active = differ or search.found, active | search.active
    return Start(means, parts, differ, active, len(terms))
