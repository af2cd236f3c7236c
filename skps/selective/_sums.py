"""A regression seen only through sums over its rows.

A pass is a function from a block of rows to a dict of sums. The dicts of blocks that keep their
clusters whole add up to that of all the rows, so the rows can be anywhere: a ``Total`` runs a pass
over them and returns the sum.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from skps.inputs import (
    Array,
    Sums,
    add_sums,
    count_threads,
    independent_columns,
    row_blocks,
    thread_map,
)


class Block(NamedTuple):
    """Rows of the regression of ``y`` on ``design``. The pass may overwrite ``design``.

    ``weights`` are sampling weights, and ``cluster`` numbers this block's clusters from 0.
    """

    design: Array
    y: Array
    weights: Array
    cluster: Array | None


Total: TypeAlias = Callable[[Callable[[Block], Sums]], Sums]


def _whole_clusters(cluster: Array, n_columns: int) -> Iterator[tuple[Array, Array]]:
    order = np.argsort(cluster, kind="stable")
    ordered = cluster[order]
    starts = [rows.start for rows in row_blocks(len(order), n_columns, 200_000)]
    cuts = np.unique(np.r_[np.searchsorted(ordered, ordered[starts]), len(order)])
    for start, stop in pairwise(cuts):
        yield order[start:stop], np.cumsum(np.diff(ordered[start:stop], prepend=ordered[start]) > 0)


def sum_blocks(
    design: Callable[[Any], Array],
    y: Array,
    weights: Array,
    cluster: Array | None,
    function: Callable[[Block], Sums],
    *,
    n_jobs: int | None = None,
) -> Sums:
    """Run a pass over rows in memory. ``design`` builds a new matrix for some of the rows."""
    width = design(slice(0)).shape[1]
    blocks: list[tuple[Any, Array | None]]
    if cluster is None:
        blocks = [(rows, None) for rows in row_blocks(len(y), width, 200_000)]
    else:
        blocks = list(_whole_clusters(cluster, width))

    def run(block: tuple[Any, Array | None]) -> Sums:
        rows, codes = block
        return function(Block(design(rows), y[rows], weights[rows], codes))

    # A few blocks at a time, since each one's sums may be large matrices.
    n_threads = count_threads(n_jobs, len(y) * width)
    step = 1 if n_threads == 1 else n_threads * (8 if width < 1_000 else 1)
    waves = (blocks[start : start + step] for start in range(0, len(blocks), step))
    return add_sums(sums for wave in waves for sums in thread_map(run, wave, n_threads))


def _cross_products(block: Block) -> Sums:
    root = np.sqrt(block.weights)
    design, y = np.multiply(block.design, root[:, None], out=block.design), block.y * root
    return {
        "gram": design.T @ design,
        "score": y @ design,
        "squares": y @ y,
        "rows": len(y),
        "weight": block.weights.sum(),
    }


@dataclass(frozen=True, eq=False)
class Regression:
    """Weighted cross-products of columns that have been put in a standard form.

    The first ``n_free`` columns, none or one, are not penalised, and the rest are made orthogonal
    to them. Every column is then scaled to unit length.

    Attributes
    ----------
    columns
        The positions in the design of the columns kept.
    center, scale
        The multiple of the free column taken from each, and the length of what was left.
    gram, score, squares
        Z′WZ, Z′Wy and y′Wy.
    """

    n_free: int
    columns: Array
    center: Array
    scale: Array
    gram: Array
    score: Array
    squares: float
    n_rows: int
    weight: float

    @classmethod
    def learn(cls, total: Total, n_free: int, *, drop_collinear: bool) -> "Regression":
        """Make the first pass. Constant columns are always dropped."""
        sums = total(_cross_products)
        gram, score = sums["gram"].copy(), sums["score"].copy()
        size, center = np.diag(gram).copy(), np.zeros(len(gram))
        if n_free:
            center[1:] = gram[0, 1:] / gram[0, 0]
            score -= center * score[0]
            gram -= np.outer(center, gram[0])
            gram[0, 1:] = gram[1:, 0] = 0
        keep = np.diag(gram) > 1e-12 * size
        if drop_collinear:
            keep = independent_columns(gram * np.outer(keep, keep), sums["rows"])
        scale = np.sqrt(np.diag(gram)[keep])
        return cls(
            n_free=n_free,
            columns=np.flatnonzero(keep),
            center=center[keep],
            scale=scale,
            gram=gram[np.ix_(keep, keep)] / np.outer(scale, scale),
            score=score[keep] / scale,
            squares=sums["squares"],
            n_rows=sums["rows"],
            weight=sums["weight"],
        )

    def standardize(self, design: Array) -> Array:
        """Put rows of the design in the standard form, overwriting them."""
        if design.shape[1] > len(self.columns):
            design = design.T[self.columns].T
        if self.n_free:
            design -= np.outer(self.center, design[:, 0]).T
        design /= self.scale
        return design

    def mean_square(self, coef: Array) -> float:
        """Return the weighted mean of the squared residuals, kept above rounding error."""
        squares = self.squares - coef @ (2 * self.score - self.gram @ coef)
        return float(max(squares, 1e-14 * self.squares) / self.weight)
