"""Which rules beat which, at any bound on hidden bias."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from skps.inputs import Array

from ._multiplicity import Claim, bonferroni, closure, fixed_sequence, holm
from ._pairs import Pairs
from ._studentized import StudentizedTest, self_normalised, worst_case_scores

PROCEDURES = {"planning": fixed_sequence, "holm": holm, "bonferroni": bonferroni}


def planning_sample(treats: Array, share: float, seed: int) -> Array:
    """Mark a random share of the pairs, evenly over the patterns of recommendations."""
    rng = np.random.default_rng(seed)
    n_pairs = treats.shape[1]
    by_pattern = np.lexsort([rng.random(n_pairs), *np.packbits(treats, axis=0)])
    planning = np.empty(n_pairs, dtype=bool)
    planning[by_pattern] = np.diff(np.floor(rng.random() + share * np.arange(n_pairs + 1))) > 0
    return planning


@dataclass(frozen=True, eq=False)
class Dominance:
    """The data and settings of a ranking. ``planning`` marks the pairs that only order claims."""

    pairs: Pairs
    planning: Array
    test: StudentizedTest
    procedure: str
    margin: float
    alpha: float

    def decide(self, gamma: float) -> tuple[Array, Array]:
        """Return the matrix of which rule beats which, and the mask of the positive rules."""
        testing = self.pairs.take(~self.planning)
        # With m pairs no p-value is below (Γ/(1 + Γ))^m. Hopeless claims are known from X alone,
        # so they need take no share of alpha, nor stop a sequence.
        possible = (gamma / (1 + gamma)) ** testing.disagreements < self.alpha
        claims = [(int(i), int(j)) for i, j in np.argwhere(possible)]
        if self.procedure == "planning":
            planning = self.pairs.take(self.planning)
            claims.sort(key=lambda claim: -_strength(self._excess(planning, claim), gamma))

        @cache
        def p_value(claim: Claim) -> float:
            excess = self._excess(testing, claim)
            # Requiring a positive statistic also rules out cycles: every claim raises the estimate.
            return self.test.p_value(excess, gamma) if _strength(excess, gamma) > 0 else 1.0

        procedure, n_rules = PROCEDURES[self.procedure], len(possible)
        against_control = [claim for claim in claims if claim[1] == 0]
        beats, positive = (
            closure(procedure(family, p_value, self.alpha), n_rules)
            for family in (claims, against_control)
        )
        return beats, positive[:, 0]

    def sensitivity_value(self, rule: int) -> float:
        """Find the Γ up to which one rule, tested alone on all pairs, beats the control rule."""
        return self.test.sensitivity_value(self._excess(self.pairs, (rule, 0)), self.alpha)

    def _excess(self, pairs: Pairs, claim: Claim) -> Array:
        # The margin is per pair of the whole sample, but only those that disagree can earn it.
        needed = self.margin * len(self.pairs) / max(self.pairs.disagreements[claim], 1)
        return pairs.gains(*claim) - needed


def _strength(excess: Array, gamma: float) -> float:
    return self_normalised(worst_case_scores(excess, gamma))
