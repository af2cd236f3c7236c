"""The strata of a binary intermediate under monotonicity, and what the data say against them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri

from skps.inference import Linearized, Result, Wald
from skps.inputs import (
    Array,
    InputError,
    MonotonicityWarning,
    NotIdentifiedError,
    Study,
    WeakIdentificationWarning,
    warn,
)

DIRECTIONS = ("auto", "increasing", "decreasing")

# The chance that data which obey an assumption are said to contradict it.
FALSE_ALARM = 0.002


def cell_counts(study: Study, rows: Array | slice = slice(None)) -> Array:
    """Count the rows by arm and then by level of the intermediate."""
    return np.bincount((2 * study.treatment + study.intermediate)[rows], minlength=4).reshape(2, 2)


def describe_counts(study: Study, rows: Array | slice = slice(None)) -> str:
    """Say how often the intermediate is at its upper level in each arm."""
    arms = zip(study.labels("treatment"), cell_counts(study, rows), strict=True)
    parts = [f"{count[1]:,} of {count.sum():,} rows of arm {label!r}" for label, count in arms]
    return f"intermediate is {study.labels('intermediate')[1]!r} in {' and '.join(parts)}"


def check_survivors(study: Study) -> None:
    """Refuse survivors without an outcome, and an arm with next to no survivors."""
    if count := int((np.isnan(study.y) & (study.intermediate == 1)).sum()):
        raise InputError(
            f"y is missing in {count:,} rows where intermediate is "
            f"{study.labels('intermediate')[1]!r}. Only truncation is allowed here: code survival "
            "as the upper level, or use skps.MissingOutcomeComplierEffect for nonresponse."
        )
    if cell_counts(study)[:, 1].min() < 2:
        raise NotIdentifiedError(
            f"{describe_counts(study)}, so there are no survivors to compare. "
            "Give at least 2 in each arm."
        )


def is_truncated(study: Study) -> bool:
    """Tell whether the outcome exists only for survivors, and refuse any other gaps."""
    gaps = np.isnan(study.y)
    if not gaps.any():
        return False
    check_survivors(study)
    if count := int((~gaps & (study.intermediate == 0)).sum()):
        raise InputError(
            f"y is missing in {gaps.sum():,} rows where intermediate is "
            f"{study.labels('intermediate')[0]!r} but present in {count:,} others. For truncation "
            "by death leave it missing in all; for nonresponse use "
            "skps.MissingOutcomeComplierEffect."
        )
    return True


def intermediate_scores(study: Study, inverse: Array, chances: Array) -> Array:
    """Return ψ_z = p_z + 1{Z = z}(S − p_z)/π_z, whose mean is P(S(z) = 1).

    ``inverse`` is 1/π of each row's own arm, of shape (..., n); ``chances`` is (2, ..., n).
    """
    residuals = [(study.treatment == z) * (study.intermediate - chances[z]) for z in (0, 1)]
    return chances + inverse * np.array(residuals)


@dataclass(frozen=True)
class Strata:
    """Which strata exist, and in which cells they are seen.

    Attributes
    ----------
    high
        The arm that raises the intermediate.
    kinds
        Those of ``complier``, ``never_taker`` and ``always_taker`` that the data allow.
    truncated
        Whether the intermediate is survival, without which there is no outcome.
    """

    high: int
    kinds: tuple[str, ...]
    truncated: bool

    @classmethod
    def learn(cls, study: Study, direction: str, rise: float, truncated: bool = False) -> "Strata":
        """Read the design off the empty cells; failing that, ``rise`` gives the direction."""
        counts = cell_counts(study)
        possible = [arm for arm in (0, 1) if counts[arm, 1] and counts[1 - arm, 0]]
        high = int(direction == "increasing")
        if direction == "auto":
            high = int(rise >= 0) if len(possible) == 2 else possible[0]
        if high not in possible:
            raise NotIdentifiedError(
                f"{describe_counts(study)}, which rules out monotonicity={direction!r}. "
                "Check control=, or give monotonicity='auto'."
            )
        sizes = {"never_taker": counts[high, 0], "always_taker": counts[1 - high, 1]}
        return cls(high, ("complier", *(kind for kind in sizes if sizes[kind])), truncated)

    def names(self, kinds: tuple[str, ...]) -> list[str]:
        """Return the labels that users see."""
        if not self.truncated:
            return list(kinds)
        labels = {"never_taker": "never_survivor", "always_taker": "always_survivor"}
        return [labels.get(kind, "protected" if self.high else "harmed") for kind in kinds]

    def level(self, kind: str, arm: int) -> int:
        """Return the intermediate that a stratum has in an arm."""
        encouraged = arm == self.high
        levels = {"complier": encouraged, "defier": not encouraged}
        return int(levels.get(kind, kind == "always_taker"))

    def share(self, kind: str, chances: Any, defier_ratio: float = 0.0) -> Any:
        """Turn the arms' P(S = 1), or anything linear in them, into a stratum's probability."""
        low, high = chances[1 - self.high], chances[self.high]
        if kind in ("complier", "defier"):
            return (high - low) * ((1 if kind == "complier" else defier_ratio) / (1 - defier_ratio))
        stayers = low if kind == "always_taker" else 1 - high
        return stayers - self.share("defier", chances, defier_ratio) if defier_ratio else stayers

    def shares(self, study: Study, chances: Linearized) -> Wald:
        """Estimate every stratum's share from the arms' P(S = 1)."""
        return Linearized.stack([self.share(kind, chances) for kind in self.kinds]).wald(study)

    def table(self, shares: Wald) -> pd.DataFrame:
        """Summarise the shares, with 95% limits."""
        table = Result(self.names(self.kinds), shares).summary()
        for end in ("lower", "upper"):
            table[end] = table[end].to_numpy().clip(0, 1)
        return table

    def check_direction(self, study: Study, direction: str, shares: Wald) -> None:
        """Warn if the intermediate moves against the direction stated, or against the usual one."""
        if shares.p_value[0] < FALSE_ALARM and shares.center[0] < 0:
            warn(
                f"The data contradict monotonicity={direction!r}: {describe_counts(study)}. "
                "Check control=, or give monotonicity='auto'.",
                MonotonicityWarning,
            )
        elif direction == "auto" and not (self.high or self.truncated) and shares.p_value[0] < 0.05:
            warn(
                f"The treatment lowers the intermediate: {describe_counts(study)}. The compliers "
                "are taken to be those whom it lowers. Check control=; if that is meant, give "
                "monotonicity='decreasing'.",
                MonotonicityWarning,
            )

    def check_scores(self, study: Study, chances: Array, psi: Array, cross_fitted: bool) -> None:
        """Warn if, where the fitted complier score is negative, the data agree that it is."""
        rows = self.share("complier", chances) < 0
        rise = Linearized.mean(self.share("complier", psi) * rows, study.weights).wald(study)
        # Scores fitted to these same rows have searched every direction of X: Scheffé's level.
        searched = 1 if cross_fitted else study.X.shape[1] + 1
        level = chdtrc(1, chdtri(searched, FALSE_ALARM))
        if not rows.all() and rise.center[0] < 0 and rise.p_value[0] < level:
            warn_of_reversal(study, rows, "Estimates that assume one direction are biased.")

    def check_strength(self, study: Study, shares: Wald, kinds: tuple[str, ...]) -> None:
        """Warn of strata whose share has a squared t statistic under 10."""
        rows = zip(self.kinds, shares.center, shares.std_error, strict=True)
        for kind, share, error in rows:
            if kind in kinds and share**2 < 10 * error**2:
                warn(
                    f"The {self.names((kind,))[0]} share is {share:.3g} with standard error "
                    f"{error:.2g} ({describe_counts(study)}), so its effect is weakly identified. "
                    "Rely on the confidence limits, which may be infinite, not on the estimate.",
                    WeakIdentificationWarning,
                )


def warn_of_reversal(study: Study, rows: Array, consequence: str) -> None:
    """Warn of a subgroup in which the intermediate moves the other way."""
    warn(
        f"The data contradict monotonicity: the treatment moves the intermediate the other way in "
        f"{rows.sum():,} of {len(study):,} rows that X picks out, where "
        f"{describe_counts(study, rows)}. {consequence}",
        MonotonicityWarning,
    )
