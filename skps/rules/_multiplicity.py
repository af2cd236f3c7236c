"""Familywise error control over claims that one rule beats another."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from skps.inputs import Array

# The positions of the better rule and of the worse.
Claim: TypeAlias = tuple[int, int]
PValue: TypeAlias = Callable[[Claim], float]


def bonferroni(claims: Sequence[Claim], p_value: PValue, alpha: float) -> list[Claim]:
    """Keep the claims whose p-value is below an equal share of ``alpha``."""
    return [claim for claim in claims if p_value(claim) < alpha / len(claims)]


def holm(claims: Sequence[Claim], p_value: PValue, alpha: float) -> list[Claim]:
    """Step down from the smallest p-value, sharing ``alpha`` among the claims that remain."""
    ranked = sorted(claims, key=p_value)
    for done, claim in enumerate(ranked):
        if p_value(claim) >= alpha / (len(ranked) - done):
            return ranked[:done]
    return ranked


def fixed_sequence(claims: Sequence[Claim], p_value: PValue, alpha: float) -> list[Claim]:
    """Test the claims in turn at the full ``alpha``, and stop at the first that fails.

    A claim that those before it imply or contradict is passed over: it can only be wrongly
    decided if one of them was.
    """
    n_rules = 1 + max((max(claim) for claim in claims), default=0)
    beats, shown = closure([], n_rules), []
    for claim in claims:
        if beats[claim] or beats[claim[::-1]]:
            continue
        if p_value(claim) >= alpha:
            break
        shown.append(claim)
        _add(beats, claim)
    return shown


def closure(claims: Iterable[Claim], n_rules: int) -> Array:
    """Return the matrix whose entry (i, j) says that i beats j, directly or by transitivity."""
    beats = np.zeros((n_rules, n_rules), dtype=bool)
    for claim in claims:
        _add(beats, claim)
    return beats


def _add(beats: Array, claim: Claim) -> None:
    above, below = beats[:, claim[0]].copy(), beats[claim[1]].copy()
    above[claim[0]] = below[claim[1]] = True
    beats |= np.outer(above, below)
