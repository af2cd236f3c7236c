"""How much a tree learner has probably left unfound.

A doubly robust estimate is biased by the part of the outcome that its model missed, in so far as
the weights leave that part unbalanced. The part is unknown, so it is taken to resemble what was
found, in the manner of Altonji, Elder and Taber (2005): more lines like the lines, more curves
like the curves, more trees like the trees. How much more is read off the folds. Where they agree,
the data have settled the fit; where they differ, the fit is at the edge of what the rows can show,
and about as much lies beyond it.
"""

from collections.abc import Sequence

import numpy as np

from skps.inputs import Array

from ._ensemble import Ensemble, sum_parts
from ._problem import Problem

# An error is partly noise, which biases nothing. Half matched the true bias best in simulations.
_ALIGNED = 0.5


def unsettled_share(values: Array) -> float:
    """Return the jackknife variance of the folds' functions, (folds, rows), over their size."""
    error = (len(values) - 1) * values.var(axis=0, ddof=1).mean()
    return float(min(error / max(np.mean(values**2), 1e-300), 1))


def unfound_shares(
    problem: Problem, models: Sequence[Ensemble], eta: Array, rows: Array
) -> dict[str, float]:
    """Return :attr:`Ensemble.unfound`, given models that so far hold only their regressions."""
    rows = rows[:: max(len(rows) // 500, 1)]
    design, cells = problem.features.compact[rows], problem.cells[rows]
    straight = [[part for part in model.parts if part.stage.kind == "lines"] for model in models]
    lines = np.array([sum_parts(parts, design, cells, {}) for parts in straight])
    member = np.eye(problem.n_cells)[cells]
    averager = member / np.maximum(member.sum(axis=0), 1)
    # Trees are never settled: the folds' differ by more than their size.
    shares = {"trees": _ALIGNED}
    for kind, values in (("lines", lines), ("curves", eta[:, rows] - lines)):
        shares[kind] = _ALIGNED * unsettled_share(values - values @ averager @ member.T)
    return shares
