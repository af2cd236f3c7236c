"""The declared strata, and the observed cells that each can produce."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skps.inputs import Array, InputError, NotIdentifiedError, Study, listing


@dataclass(frozen=True, eq=False)
class DeclaredStrata:
    """Principal strata. A cell is an arm and a level, numbered arm × levels + level.

    Attributes
    ----------
    names
    cells
        The cell in which each stratum is seen under control and under treatment, of shape (k, 2).
    excluded
        Whether each stratum obeys the exclusion restriction.
    defined
        Whether the outcome exists in each cell.
    """

    names: tuple[Any, ...]
    cells: Array
    excluded: Array
    defined: Array

    def __len__(self) -> int:
        return len(self.names)

    @property
    def incidence(self) -> Array:
        """1 where a cell (row) holds a stratum (column)."""
        return 1.0 * (self.cells == np.arange(len(self.defined))[:, None, None]).any(axis=2)

    @property
    def components(self) -> Array:
        """The number of each stratum's outcome distribution in each arm; −1 where undefined."""
        keys = 2 * np.arange(len(self))[:, None] + np.outer(~self.excluded, [0, 1])
        exists = self.defined[self.cells]
        return np.where(exists, np.searchsorted(np.unique(keys[exists]), keys), -1)

    @property
    def affected(self) -> Array:
        """The strata whose effect is defined and not assumed to be zero."""
        return np.flatnonzero(self.defined[self.cells].all(axis=1) & ~self.excluded)

    def index(self, which: Any = slice(None)) -> pd.Index:
        """Label a table by some of the strata."""
        return pd.Index(self.names, name="stratum", tupleize_cols=False)[which]


def cell_codes(study: Study) -> Array:
    """Return each row's cell."""
    return study.treatment * len(study.labels("intermediate")) + study.intermediate


def describe_cell(study: Study, cell: int) -> str:
    """Name a cell in the user's labels."""
    levels = study.labels("intermediate")
    arm, level = divmod(cell, len(levels))
    return f"treatment={study.labels('treatment')[arm]!r} and intermediate={levels[level]!r}"


def declare(study: Study, strata: Any, exclusion: Any) -> DeclaredStrata:
    """Read the parameters ``strata`` and ``exclusion``, and hold them against the data."""
    n_levels = len(study.labels("intermediate"))
    counts = np.bincount(cell_codes(study), minlength=2 * n_levels)
    defined = np.bincount(study.intermediate, study.observed) > 0
    pairs = _usual_pairs(study, counts, defined) if strata is None else _read_pairs(study, strata)
    if exclusion is None and not defined.all():
        exclusion = []
    elif exclusion is None and strata is None:
        exclusion = [name for name, (before, after) in pairs.items() if before == after]
    cells = np.array(list(pairs.values())) + np.array([0, n_levels])
    declared = DeclaredStrata(
        tuple(pairs), cells, _read_exclusion(exclusion, pairs), np.tile(defined, 2)
    )
    check_rows(declared, study)
    for name, own, excluded in zip(pairs, cells, declared.excluded, strict=True):
        if empty := [cell for cell in own if not counts[cell]]:
            raise NotIdentifiedError(
                f"Stratum {name!r} has no one in it: it would be seen with "
                f"{describe_cell(study, empty[0])}, which has 0 rows. Remove it from strata."
            )
        if excluded and not declared.defined[own].all():
            raise InputError(
                f"exclusion names {name!r}, whose outcome is undefined in an arm. Leave it out."
            )
    if not len(declared.affected):
        raise InputError(
            f"None of the {len(pairs)} strata has an effect to estimate: each is named in "
            "exclusion or lacks an outcome in one arm. Take a stratum out of exclusion."
        )
    return declared


def check_rows(strata: DeclaredStrata, study: Study) -> None:
    """Refuse rows that no stratum can produce, and gaps that the intermediate does not explain."""
    cells = cell_codes(study)
    orphans = cells[~np.isin(cells, strata.cells)]
    if len(orphans):
        raise InputError(
            f"{(orphans == orphans[0]).sum():,} rows have {describe_cell(study, orphans[0])}, "
            f"which no declared stratum ({listing(strata.names)}) can produce. Add one to strata, "
            "as name: (level under control, level under treatment)."
        )
    if count := int((strata.defined[cells] != study.observed).sum()):
        raise InputError(
            f"y must be missing (NaN) in all or none of the rows at each level of intermediate, "
            f"but {count:,} rows break that. A gap here means an undefined outcome; for lost "
            "outcomes use skps.MissingOutcomeComplierEffect."
        )


def _usual_pairs(study: Study, counts: Array, defined: Array) -> dict[Any, tuple[int, ...]]:
    levels = study.schema.levels["intermediate"]
    if len(levels) != 2 or not levels.ordered:
        raise InputError(
            f"intermediate has the {len(levels)} levels {listing(levels.labels)}, but the default "
            "strata need two in order. Declare strata={name: (level under control, level under "
            "treatment), ...}."
        )
    if not counts[1] and not counts[2]:
        raise InputError(
            f"intermediate follows treatment in all {len(study):,} rows, so all are compliers. "
            "For the average effect use skps.DoublyRobustACE."
        )
    names = ("complier", "never_taker", "always_taker")
    if not defined[0]:
        names = ("protected", "never_survivor", "always_survivor")
    pairs = zip(names, [(0, 1), (0, 0), (1, 1)], [True, counts[2], counts[1]], strict=True)
    return {name: pair for name, pair, seen in pairs if seen}


def _read_pairs(study: Study, strata: Any) -> dict[Any, tuple[int, ...]]:
    if not isinstance(strata, Mapping) or len(strata) < 2:
        raise InputError(
            f"strata={strata!r} is not a dict of two or more strata. Give {{name: (level under "
            "control, level under treatment), ...}."
        )
    levels = study.labels("intermediate")
    pairs: dict[Any, tuple[int, ...]] = {}
    for name, pair in strata.items():
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(
                f"strata[{name!r}]={pair!r} is not a pair. Give (level under control, level under "
                "treatment)."
            )
        if unseen := [level for level in pair if level not in levels]:
            raise NotIdentifiedError(
                f"Stratum {name!r} has no one in it: intermediate is {unseen[0]!r} in 0 rows. Use "
                f"the levels {listing(levels)}, or remove it from strata."
            )
        codes = tuple(levels.index(level) for level in pair)
        if twins := [other for other in pairs if pairs[other] == codes]:
            raise InputError(
                f"strata gives {twins[0]!r} and {name!r} the same levels {pair!r}. Keep one."
            )
        pairs[name] = codes
    return pairs


def _read_exclusion(exclusion: Any, pairs: Mapping[Any, tuple[int, ...]]) -> Array:
    if exclusion is None:
        unchanged = [name for name, (before, after) in pairs.items() if before == after]
        raise InputError(
            "With declared strata, say in which the treatment has no effect on y: "
            f"exclusion={unchanged!r} for those whose intermediate it leaves alone, or "
            "exclusion=[] for none."
        )
    single = isinstance(exclusion, str) or not isinstance(exclusion, Iterable)
    names = [exclusion] if single else list(exclusion)
    if unknown := [name for name in names if name not in list(pairs)]:
        raise InputError(
            f"exclusion names {listing(unknown)}, but the strata are {listing(pairs)}. "
            "Name only those."
        )
    return np.array([name in names for name in pairs])
