"""From rows to matched pairs on which every rule gives one recommendation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from skps.inputs import Array, InputError, SmallSampleWarning, Study, listing, warn

from ._studentized import FEW_PAIRS


@dataclass(frozen=True, eq=False)
class Pairs:
    """Treated minus control ``differences``, and ``treats``, a boolean matrix of rules by pairs."""

    differences: Array
    treats: Array

    def __len__(self) -> int:
        return len(self.differences)

    def take(self, chosen: Array) -> "Pairs":
        """Keep the pairs of a mask."""
        return Pairs(self.differences[chosen], np.compress(chosen, self.treats, axis=1))

    def gains(self, better: int, worse: int) -> Array:
        """Return what each pair on which two rules disagree says in favour of the first."""
        disagree = np.flatnonzero(self.treats[better] != self.treats[worse])
        return self.differences[disagree] * (2.0 * self.treats[better, disagree] - 1)

    @cached_property
    def disagreements(self) -> Array:
        """The number of pairs on which each two rules disagree."""
        return np.array([np.count_nonzero(self.treats != row, axis=1) for row in self.treats])

    def values(self) -> Array:
        """Estimate each rule's value against treating nobody."""
        return np.array([self.differences[row].sum() for row in self.treats]) / len(self)


def form_pairs(study: Study, treats: Array, names: pd.Index, *, drop: bool) -> Pairs:
    """Pair the rows. With ``drop``, leave out pairs whose members a rule tells apart."""
    treated, control = _members(study)
    pairs = Pairs(study.y[treated] - study.y[control], np.take(treats, treated, axis=1))
    split = pairs.treats != np.take(treats, control, axis=1)
    mismatched = split.any(axis=0)
    if mismatched.any() and (not drop or mismatched.all()):
        other = "" if drop else ", or set mismatched='drop' to rank on the other pairs"
        raise InputError(
            f"The two members of {mismatched.sum():,} of {len(pairs):,} pairs get different "
            f"recommendations from the rules {listing(names[split.any(axis=1)])}. Match exactly on "
            f"skps.rules.recommendations(rules, X){other}."
        )
    return pairs.take(~mismatched)


def _members(study: Study) -> tuple[Array, Array]:
    """Return the positions of the treated and of the control rows, pair by pair."""
    assert study.pair is not None
    size, n_treated = np.bincount(study.pair), np.bincount(study.pair, study.treatment)
    faults = {
        "with one row": size == 1,
        "with both rows in one arm": (size == 2) & (n_treated != 1),
        "with more than two rows": size > 2,
    }
    if found := [f"{bad.sum():,} {fault}" for fault, bad in faults.items() if bad.any()]:
        rows = study.index[((size != 2) | (n_treated != 1))[study.pair]]
        raise InputError(
            f"pair has broken pairs: {', '.join(found)} (rows {listing(rows, 4)}). Give each label "
            "one treated and one control row: match one to one without replacement, and drop the "
            "partner of any row that you drop."
        )
    members = np.empty((2, len(size)), dtype=int)
    members[study.treatment, study.pair] = np.arange(len(study))
    return members[1], members[0]


def check_disagreements(pairs: Pairs, names: pd.Index) -> None:
    """Refuse rules that are all the same, and warn of comparisons on few pairs or none."""
    counts, n_pairs = pairs.disagreements, len(pairs)
    if not counts.any():
        raise InputError(
            f"The rules {listing(names)} agree on all {n_pairs:,} pairs, so there is nothing to "
            "rank. Give rules that differ, or pairs on which they do."
        )
    first, second = np.triu_indices(len(names), 1)
    sizes = counts[first, second]

    def describe(chosen: Array) -> str:
        couples = zip(names[first[chosen]], names[second[chosen]], strict=True)
        return f"{chosen.sum():,} of {len(sizes):,} comparisons of rules ({listing(couples, 3)})"

    if (same := sizes == 0).any():
        warn(
            f"In {describe(same)} the rules agree on all {n_pairs:,} pairs, so neither is ranked "
            "above the other. Drop one of each, or add pairs on which they differ.",
            SmallSampleWarning,
        )
    untied = pairs.take(pairs.differences != 0).disagreements[first, second]
    if (few := ~same & (untied < FEW_PAIRS)).any():
        warn(
            f"In {describe(few)} the rules disagree on fewer than {FEW_PAIRS} pairs whose outcomes "
            f"differ, and on as few as {untied[few].min()}. Guarantees and intervals can fail "
            "if effects vary and are skewed. Drop rules that nearly coincide, or add pairs.",
            SmallSampleWarning,
        )
