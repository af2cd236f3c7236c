"""Folds that keep clusters whole and share out the arms."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator, check_cv

from ._containers import as_series
from ._errors import InputError
from ._parameters import check_number, draw_seed
from ._study import Study
from ._target import OUTCOME, gather
from ._types import Array, Seed


def deal_folds(
    n_rows: int, n_folds: int, seed: int, strata: Sequence[Any] = (), cluster: Any = None
) -> Array:
    """Give each row a fold, dealing shuffled units in turn within the discrete strata.

    Levels are numbered in order of appearance, so recoding a variable leaves the folds alone.
    """
    units = np.arange(n_rows) if cluster is None else pd.factorize(cluster)[0]
    sizes = np.bincount(units)
    keys = []
    for values in strata:
        codes, levels = pd.factorize(values, use_na_sentinel=False)
        if len(levels) <= min(20, n_rows // 10 + 2):
            # Small integers sort much faster than a cluster's mean code.
            keys.append(
                codes.astype(np.int8) if cluster is None else np.bincount(units, codes) / sizes
            )
    order = np.random.default_rng(seed).permutation(len(sizes))
    if keys:
        order = order[np.lexsort([key[order] for key in reversed(keys)])]
    folds = np.empty(len(sizes), dtype=np.intp)
    folds[order] = np.arange(len(sizes)) % n_folds
    return folds[units]


def assign_folds(study: Study, cv: Any, seed: int) -> Array | None:
    """Turn the ``cv`` parameter into each row's fold; None for no cross-fitting."""
    if cv is None:
        return None
    if isinstance(cv, StudyKFold):
        cv, seed = cv.n_splits, seed if cv.random_state is None else draw_seed(cv.random_state)
    if np.isscalar(cv):
        check_number("cv", cv, 2, integer=True)
        strata = [study.treatment, study.intermediate, study.observed]
        strata += [study.y] if all(len(pd.unique(y)) <= 3 for y in (study.y[:100], study.y)) else []
        strata = [values for values in strata if len(values)]
        return deal_folds(len(study), int(cv), seed, strata, study.cluster)  # type: ignore[arg-type]
    return _folds_of_splitter(study, cv, seed)


def _folds_of_splitter(study: Study, cv: Any, seed: int) -> Array:
    splitter = check_cv(cv)
    if getattr(splitter, "shuffle", False) and splitter.random_state is None:
        splitter = type(splitter)(splitter.n_splits, shuffle=True, random_state=seed)
    # Stored splits refer to the rows as they came, those of weight zero included.
    n_input = len(study.input_index)
    arms, groups = np.zeros((2, n_input), dtype=study.treatment.dtype)
    arms[study.rows] = study.treatment
    extra = {}
    if study.cluster is not None and "Group" in type(splitter).__name__:
        groups[study.rows] = study.cluster
        extra["groups"] = groups
    folds, times = np.zeros((2, n_input), dtype=np.intp)
    for fold, (_, test) in enumerate(splitter.split(arms[:, None], arms, **extra)):
        folds[test] = fold
        times[test] += 1
    if count := int((times != 1).sum()):
        raise InputError(
            f"cv must hold out each row exactly once, but does not for {count:,} rows. "
            "Give a number or a K-fold splitter; for repeats use n_repeats."
        )
    folds = np.unique(folds[study.rows], return_inverse=True)[1]
    if study.cluster is not None:
        spread = pd.Series(folds).groupby(study.cluster).nunique()
        if count := int((spread > 1).sum()):
            raise InputError(f"cv splits {count:,} clusters across folds. Give a number instead.")
    if not study.continuous_treatment:
        counts = pd.crosstab(folds, study.treatment).to_numpy()
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(study)
        uneven = ((counts - expected) ** 2 > 36 * expected).any() and study.cluster is None
        if uneven or (counts == counts.sum(axis=0)).any():
            raise InputError(
                f"cv shares the arms very unevenly among its {len(counts)} folds, as with sorted "
                "rows. Give a number, or a splitter that shuffles."
            )
    return folds


class StudyKFold(BaseCrossValidator):
    """Shuffled K-fold splits that balance the arms and keep clusters and pairs whole.

    The roles are read from the frame that :func:`make_target` returns or, with metadata routing
    on, from the keywords.

    Parameters
    ----------
    n_splits : int, default=5
        Number of folds.
    random_state : int, optional
        Seed of the shuffle.

    Examples
    --------
    >>> from skps import StudyKFold, make_target
    >>> target = make_target(range(8), treatment=[0, 0, 0, 0, 1, 1, 1, 1])
    >>> splits = StudyKFold(2, random_state=0).split(None, target)
    >>> [int(target["treatment"].iloc[test].sum()) for _, test in splits]
    [2, 2]
    """

    __metadata_request__split: ClassVar = dict.fromkeys(
        ("groups", "treatment", "intermediate", "cluster", "pair"), True
    )

    def __init__(self, n_splits: int = 5, *, random_state: Seed = None) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None, **roles: Any) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        *,
        treatment: Any = None,
        intermediate: Any = None,
        cluster: Any = None,
        pair: Any = None,
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the positions of the training and the held-out rows of each fold."""
        check_number("n_splits", self.n_splits, 2, integer=True)
        roles = {"treatment": treatment, "intermediate": intermediate}
        target = gather(y, roles | {"cluster": cluster, "pair": pair})
        units = target.get("cluster", target.get("pair"))
        if units is None and groups is not None:
            units = as_series("groups", groups)
        n_units = len(target) if units is None else units.nunique()
        if n_units < self.n_splits:
            raise InputError(
                f"n_splits={self.n_splits} exceeds the {n_units} independent units. Lower it."
            )
        strata = [target[name] for name in ("treatment", "intermediate", OUTCOME) if name in target]
        folds = deal_folds(len(target), self.n_splits, draw_seed(self.random_state), strata, units)
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
