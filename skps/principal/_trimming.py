"""Sharp bounds on the always-survivors' effect, with influence functions.

Within a group, let a be the always-survivors' share. Their total outcome in an arm is at least
L(a), the sum over the lowest survivors of that much mass. The lower bound minimises
Σ_g P(g)·[L₁(a_g) + L₀⁻(a_g)] / Σ_g P(g)·a_g over the shares allowed, where L⁻ is L for minus the
outcome. Each L is convex and piecewise linear, so the minimum is at knots.

Noise in a, passed through a convex L, makes the estimated bounds too narrow. Near a knot of a
discrete outcome that bias is as large as the standard error, so the limits must allow for it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from skps.inference import Linearized, cluster_sums
from skps.inputs import Array

from ._arms import ArmWeights

# The bias at a lone kink is proportional to the noise. Measured around an estimate, which has that
# noise already, it appears only √2 − 1 times as large. Along a smooth curve it appears in full.
_KINK_FACTOR = 1 / (2**0.5 - 1)


def kink_bias(distance: Array | float, noise: float) -> Array:
    """Return E[(d + e)⁺] − d⁺, for a normal error e whose standard deviation is ``noise``."""
    t = np.abs(distance) / max(noise, 1e-12)
    return noise * (np.exp(-(t**2) / 2) / np.sqrt(2 * np.pi) - t * ndtr(-t))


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
        self.rows, self.tails, self.monotone = rows, tails, monotone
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
        share = self.shares[choice]
        if share == 0:
            return [np.zeros(len(rows)) for rows in self.rows]
        slopes, scores = zip(*(tail.linearize(share) for tail in self.tails), strict=True)
        residuals = []
        for tail, score, moves in zip(self.tails, scores, self._share_scores(choice), strict=True):
            score = score + (sum(slopes) - bound) * moves
            residuals.append(score - tail.weights @ score)
        return residuals

    def narrowing(self, choice: int, bound: float, cluster: Array | None) -> float:
        """Estimate the upward bias of total − bound × share, at the chosen share."""
        share, source, tails = self.shares[choice], self.sources[choice], self.tails
        if share == 0:
            return 0.0

        def noise(scores: list[Array]) -> float:
            terms = [t.weights * (x - t.weights @ x) for t, x in zip(tails, scores, strict=True)]
            units = None if cluster is None else cluster[np.concatenate(self.rows)]
            return float(np.linalg.norm(cluster_sums(np.concatenate(terms), units)))

        bias = 0.0
        for arm, tail in enumerate(tails):
            if arm == source or not tail.trimmed or len(tail.levels) == 1:
                continue
            distances = share - tail.knots[1:-1]
            nearest = np.abs(distances).argmin()
            scores = self._share_scores(choice)
            scores[arm] = scores[arm] - tail.below(tail.knots[nearest + 1])
            spread = noise(scores)
            # A kink stands alone if an atom beside it is wider than the noise.
            atom = np.diff(tail.knots[nearest : nearest + 3]).max()
            factor = 1 + (_KINK_FACTOR - 1) * atom / max(atom, spread)
            bias += factor * float(np.diff(tail.levels) @ kink_bias(distances, spread))
        if self.monotone:
            # Trimming whichever arm has more survivors is a kink too, and widens the bounds.
            jump = sum(tail.linearize(tail.survival)[0] for tail in tails) - bound
            gap = tails[1].survival - tails[0].survival
            bias -= jump * float(kink_bias(gap, noise([-tails[0].alive, tails[1].alive])))
        return bias

    def _share_scores(self, choice: int) -> list[Array]:
        """Return each arm's per-row scores, whose means add up to the share and a constant."""
        share, source = self.shares[choice], self.sources[choice]
        return [
            tail.alive if source == -1 else tail.below(share) * (source == arm)
            for arm, tail in enumerate(self.tails)
        ]


@dataclass(frozen=True, eq=False)
class End:
    """An estimated bound, and how far its confidence limit must move out to undo its bias."""

    estimate: Linearized
    bias: float


def lower_bound(
    atoms: Atoms,
    arms: ArmWeights,
    groups: Array,
    signs: tuple[int, int],
    trimmed: tuple[bool, bool],
    monotone: bool,
) -> End | None:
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
    within, bias = np.zeros(len(study)), 0.0
    for part, choice, size in zip(parts, choices, sizes, strict=True):
        bias += size * part.narrowing(choice, bound, study.cluster)
        for own, residual in zip(part.rows, part.residuals(choice, bound), strict=True):
            within[own] = residual * arms.inverse[own] * size * len(study) / mass[own].sum()
    influence = arms.influence(within[:, None]) + (totals - bound * shares)[groups, None]
    share = shares @ sizes
    return End(Linearized(np.array([bound]), influence / share), max(bias, 0) / share)
