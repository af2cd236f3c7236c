"""Sharp bounds on the always-survivors' effect, with influence functions.

Within a group, let a be the always-survivors' share. Their total outcome in an arm is at least
L(a), the sum over the lowest survivors of that much mass. The lower bound minimises
Σ_g P(g)·[L₁(a_g) + L₀⁻(a_g)] / Σ_g P(g)·a_g over the shares allowed, where L⁻ is L for minus the
outcome. Each L is convex and piecewise linear, so the minimum is at knots.
"""

from dataclasses import dataclass

import numpy as np

from skps.inference import Linearized
from skps.inputs import Array

from ._arms import ArmWeights


@dataclass(frozen=True, eq=False)
class Atoms:
    """Each row's outcome as point masses: ``values`` and ``fractions`` of shape (n, m).

    The fractions add up to 1 for a survivor, and are 0 for the dead.
    """

    values: Array
    fractions: Array

    @classmethod
    def observed(cls, y: Array) -> "Atoms":
        """Take the outcomes as they are."""
        return cls(np.nan_to_num(y)[:, None], 1.0 * ~np.isnan(y)[:, None])

    @classmethod
    def extreme(cls, y: Array, low: float, high: float) -> "Atoms":
        """Move each outcome to the ends of the range, keeping its mean: the worst case for it."""
        place = (y - low) / (high - low)
        values = np.broadcast_to([low, high], (len(y), 2))
        return cls(values, np.nan_to_num(np.column_stack([1 - place, place])))


class Tail:
    """L(a) for one arm of one group, whose rows have ``weights`` that add up to one.

    If not ``trimmed``, the always-survivors are known to be no lower than the other survivors, and
    L(a) is a times the survivors' mean.
    """

    def __init__(self, values: Array, fractions: Array, weights: Array, trimmed: bool) -> None:
        self.values, self.fractions, self.weights = values, fractions, weights
        self.alive, self.trimmed = fractions.sum(axis=1), trimmed
        present = fractions > 0
        self.levels, codes = np.unique(values[present], return_inverse=True)
        mass = np.bincount(codes, (fractions * weights[:, None])[present])
        self.knots, self.sums = np.r_[0, mass.cumsum()], np.r_[0, (mass * self.levels).cumsum()]
        self.survival = self.knots[-1]

    def total(self, shares: Array) -> Array:
        """Return L at some shares."""
        if self.trimmed:
            return np.interp(shares, self.knots, self.sums)
        return shares * self.sums[-1] / self.survival

    def cutoff(self, share: float) -> float:
        """Return the highest value among the lowest survivors of that much mass."""
        return self.levels[np.searchsorted(self.knots[1:-1], share)]

    def below(self, share: float) -> Array:
        """Return the per-row score whose mean is the knot at that share."""
        return (self.fractions * (self.values <= self.cutoff(share))).sum(axis=1)

    def linearize(self, share: float) -> tuple[float, Array]:
        """Return the slope of L at a share, and per-row scores for L at that fixed share."""
        if self.trimmed:
            # L(a) is the maximum over c of c·a − E[(c − Y)⁺ S], so c may be held fixed.
            slope = self.cutoff(share)
            return slope, (self.fractions * np.minimum(self.values - slope, 0)).sum(axis=1)
        slope = self.sums[-1] / self.survival
        return slope, (self.fractions * (self.values - slope)).sum(axis=1) * share / self.survival


class Group:
    """The two arms of one group, and the shares of always-survivors that they allow."""

    def __init__(self, rows: list[Array], tails: list[Tail], monotone: bool) -> None:
        self.rows, self.tails = rows, tails
        most = min(tail.survival for tail in tails)
        least = most if monotone else min(max(sum(t.survival for t in tails) - 1, 0), most)
        inner = [t.knots[(t.knots > least) & (t.knots < most)] for t in tails]
        self.shares = np.concatenate([[most, least], *inner])
        # The arm whose cumulative mass each share is; -1 for the limit that both arms set.
        scarcer = int(tails[1].survival < tails[0].survival)
        self.sources = np.repeat([scarcer, -1, 0, 1], [1, 1, *map(len, inner)])
        self.totals = tails[0].total(self.shares) + tails[1].total(self.shares)

    def residuals(self, choice: int, bound: float) -> list[Array]:
        """Return each arm's centred scores for total − bound × share, at the chosen share."""
        share, source = self.shares[choice], self.sources[choice]
        if share == 0:
            return [np.zeros(len(rows)) for rows in self.rows]
        slopes, scores = zip(*(tail.linearize(share) for tail in self.tails), strict=True)
        residuals = []
        for arm, (tail, score) in enumerate(zip(self.tails, scores, strict=True)):
            moves = tail.alive if source == -1 else tail.below(share) * (source == arm)
            score = score + (sum(slopes) - bound) * moves
            residuals.append(score - tail.weights @ score)
        return residuals


def lower_bound(
    atoms: Atoms,
    arms: ArmWeights,
    groups: Array,
    signs: tuple[int, int],
    trimmed: tuple[bool, bool],
    monotone: bool,
) -> Linearized | None:
    """Minimise the always-survivors' mean of signs[0]·Y(0) + signs[1]·Y(1).

    Returns None if there need be no always-survivors.
    """
    study = arms.study
    sizes, mass = np.bincount(groups, study.weights) / len(study), study.weights * arms.inverse
    parts = []
    for group in range(len(sizes)):
        rows = [np.flatnonzero((groups == group) & (study.treatment == arm)) for arm in (0, 1)]
        tails = [
            Tail(sign * atoms.values[own], atoms.fractions[own], mass[own] / mass[own].sum(), trim)
            for own, sign, trim in zip(rows, signs, trimmed, strict=True)
        ]
        parts.append(Group(rows, tails, monotone))
    if max(part.shares[1] for part in parts) < 1e-12:
        return None

    def evaluate(choices: list[int]) -> Array:
        return np.array([(p.totals[k], p.shares[k]) for p, k in zip(parts, choices, strict=True)]).T

    # Dinkelbach's iteration for a ratio: it falls at each step, and ends as the knots are finite.
    bound, better = np.inf, [0] * len(parts)
    while (ratio := np.divide(*evaluate(better) @ sizes)) < bound:
        bound, choices = ratio, better
        better = [int(np.argmin(part.totals - bound * part.shares)) for part in parts]

    totals, shares = evaluate(choices)
    within = np.zeros(len(study))
    for part, choice, size in zip(parts, choices, sizes, strict=True):
        for own, residual in zip(part.rows, part.residuals(choice, bound), strict=True):
            within[own] = residual * arms.inverse[own] * size * len(study) / mass[own].sum()
    influence = arms.influence(within[:, None]) + (totals - bound * shares)[groups, None]
    return Linearized(np.array([bound]), influence / (shares @ sizes))
