"""From the rows to each level's moments, and the checks that they can identify anything."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from skps.inference import Wald, influence_covariance
from skps.inputs import Array, InputError, MonotonicityWarning, NotIdentifiedError, Study, warn

from .._cells import CellLaw, tally
from .._strata import FALSE_ALARM
from ._model import MomentModel

BINARY_NAMES = {
    (0, 1): "complier",
    (0, 0): "never_taker",
    (1, 1): "always_taker",
    (1, 0): "defier",
}
_MOST_PARAMETERS = 300


def choose_direction(study: Study, cells: Array, moments: Wald, monotonicity: str | None) -> int:
    """Return 1 if the treatment may only raise the intermediate, −1 if only lower it, else 0."""
    if monotonicity != "auto":
        return {"increasing": 1, "decreasing": -1, None: 0}[monotonicity]
    z, s = cells.T
    chances = moments.center.reshape(-1, 2, len(cells))[:, 0]
    return (
        1 if np.bincount(study.auxiliary, study.weights) @ chances @ (s * (2 * z - 1)) >= 0 else -1
    )


def choose_model(study: Study, cells: Array, direction: int) -> MomentModel:
    """List the strata that the occupied cells allow, and refuse too few or too many levels."""
    counts = tally(study).sum(axis=0)
    strata = np.argwhere(np.outer(*(counts > 0)))
    strata = strata[direction * (strata[:, 1] - strata[:, 0]) >= 0]
    if counts.shape[1] == 2:
        order = [pair[:: direction or 1] for pair in BINARY_NAMES]
        strata = np.array(sorted(map(tuple, strata), key=order.index)).reshape(-1, 2)
    model = MomentModel(strata, cells, len(study.labels("auxiliary")))
    for z, s in cells[~model.incidence.any(axis=1)]:
        raise NotIdentifiedError(
            f"No stratum with S(1) {'≥' if direction > 0 else '≤'} S(0) can produce the "
            f"{counts[z, s]:,} rows of arm {study.labels('treatment')[z]!r} with intermediate "
            f"{study.labels('intermediate')[s]!r}. Check control= and the order of the levels, or "
            "give monotonicity=None."
        )
    if model.n_shares > _MOST_PARAMETERS:
        raise InputError(
            f"auxiliary has {model.n_levels:,} levels for {len(strata)} strata: "
            f"{model.n_shares:,} shares, where at most {_MOST_PARAMETERS} can be fitted. Merge "
            "levels of auxiliary or of intermediate."
        )
    if not model.is_identified():
        more = range(model.n_levels + 1, _MOST_PARAMETERS // len(strata) + 1)
        least = next((k for k in more if replace(model, n_levels=k).is_identified()), None)
        need = f"need at least {least}" if least else "cannot be told apart by any usable number"
        raise NotIdentifiedError(
            f"auxiliary has too few levels: it has {model.n_levels}, and these {len(strata)} "
            f"strata {need} (the rank condition). Give more levels or trials, merge levels of "
            f"intermediate{'' if direction else ', or assume monotonicity'}."
        )
    return model


def level_moments(study: Study, law: CellLaw, cells: Array, center: float, unit: float) -> Wald:
    """Estimate the cells' chances and standardized totals within each auxiliary level."""
    chances, totals = (scores[:, cells[:, 0], cells[:, 1]] for scores in law.scores(study))
    scores = np.hstack([chances, (totals - center * chances) / unit])
    level, weights = study.auxiliary, study.weights
    members = np.split(np.argsort(level, kind="stable"), np.bincount(level).cumsum()[:-1])
    means = np.array([weights[rows] @ scores[rows] / weights[rows].sum() for rows in members])
    scores -= means[level]
    if study.cluster is None:
        blocks = [influence_covariance(scores[rows], weights[rows])[0] for rows in members]
        return Wald(means.ravel(), block_diag(*blocks), len(study) - len(members))

    n_clusters = study.cluster.max() + 1
    pair = study.cluster * len(members) + level
    mass = np.bincount(pair, weights, n_clusters * len(members)).reshape(n_clusters, -1)
    _check_clusters(study, mass, scores.shape[1])
    share = mass / mass.sum(axis=0)
    sums = np.column_stack([np.bincount(pair, weights * column, mass.size) for column in scores.T])
    # A cluster pulls its level's mean by its share of that level, which hides as much variance.
    influence = sums / (mass.sum(axis=0) * np.sqrt(1 - share)).reshape(-1, 1)
    influence = influence.reshape(n_clusters, -1)
    return Wald(means.ravel(), influence.T @ influence, n_clusters - 1)


def _check_clusters(study: Study, mass: Array, per_level: int) -> None:
    counts = np.count_nonzero(mass, axis=0)
    if counts.min() <= per_level or len(mass) <= per_level * len(counts):
        raise InputError(
            f"cluster has {len(mass):,} clusters, {counts.min():,} of them in auxiliary level "
            f"{study.labels('auxiliary')[counts.argmin()]!r}. Weighing the moments needs more than "
            f"{per_level} in each level and {per_level * len(counts)} in all. Merge levels; if the "
            "clusters are the trials themselves, leave cluster out."
        )


def check_monotonicity(study: Study, model: MomentModel, moments: Wald, direction: int) -> None:
    """Warn if, in some level, the treatment shifts the intermediate against ``direction``."""
    z, s = model.cells.T
    below = (s <= np.arange(s.max())[:, None]) * (2 * z - 1) * direction
    rows = np.kron(np.eye(model.n_levels), np.hstack([below, 0 * below]))
    rise = Wald(rows @ moments.center, rows @ moments.covariance @ rows.T, moments.df)
    against = (rise.center > 1e-9) & (rise.p_value / 2 < FALSE_ALARM / len(rows))
    if count := int(against.reshape(model.n_levels, -1).any(axis=1).sum()):
        warn(
            f"Against monotonicity, the treatment {'lowers' if direction > 0 else 'raises'} "
            f"intermediate in {count} of the {model.n_levels} levels of auxiliary, such as "
            f"{study.labels('auxiliary')[against.argmax() // len(below)]!r}. Give "
            "monotonicity=None, or 'auto' if it does so in all.",
            MonotonicityWarning,
        )
