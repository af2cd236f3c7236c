"""Whether every row could have been in every arm, and what is done where it barely could."""

from dataclasses import dataclass

import numpy as np

from skps.inputs import Array, NotIdentifiedError, OverlapWarning, Study, warn


def _concordance(member: Array, chance: Array) -> float:
    """The share of pairs, one in the arm and one not, that the probabilities put in order."""
    others = np.sort(chance[~member])
    return float(np.searchsorted(others, chance[member]).mean() / len(others))


def check_predictability(study: Study, fitted: Array) -> None:
    """Refuse a treatment that the covariates all but determine.

    ``fitted`` has each arm's probability, or is the conditional mean of a dose.
    """
    if study.continuous_treatment:
        explained = 1 - np.mean((study.treatment - fitted) ** 2) / np.var(study.treatment)
        determined = explained > 0.995
    else:
        member = study.treatment[:, None] == np.arange(fitted.shape[1])
        shares = 1 - ((member - fitted) ** 2).mean(axis=0) / member.var(axis=0)
        arm, explained = shares.argmax(), shares.max()
        determined = explained > 0.9 or (
            explained > 0.5 and _concordance(member[:, arm], fitted[:, arm]) > 0.99
        )
    if determined:
        links = np.abs((study.treatment - study.treatment.mean()) @ study.design[:, 1:])
        raise NotIdentifiedError(
            f"X predicts treatment almost perfectly in these {len(study):,} rows (R² "
            f"{explained:.3f}; the closest column is "
            f"{study.schema.encoder.sources[links.argmax()]!r}), so the arms cannot be compared. "
            "Drop columns that define or follow the treatment, or keep rows where both arms occur."
        )


def rarity(share: Array) -> Array:
    """Return the factor that scales a floor on probabilities down, for a share under 10%."""
    return np.minimum(10 * share, 1)


def clip_floors(study: Study, clip: float) -> Array:
    """Return ``clip`` for each arm, scaled down for one with under 10% of the rows."""
    return clip * rarity(np.bincount(study.treatment, study.weights) / len(study))


def warn_of_overlap(study: Study, fitted: Array) -> None:
    """Warn if many rows have almost no chance of some arm."""
    threshold = clip_floors(study, 0.01)
    count = int((fitted < threshold).any(axis=1).sum())
    if count > 0.02 * len(study):
        warn(
            f"Overlap is poor: {count:,} of {len(study):,} rows have a probability below "
            f"{threshold.max():.2g} of being in some arm, so estimates for them lean on the "
            "models. Keep the rows where all the arms occur, or ask about that population.",
            OverlapWarning,
        )


@dataclass(frozen=True, eq=False)
class Propensity:
    """Each arm's probability, of shape (n, arms), after and before clipping."""

    values: Array
    unclipped: Array
    clipped: Array

    @classmethod
    def clip(cls, study: Study, fitted: Array, clip: float) -> "Propensity":
        """Warn if overlap is poor, and raise each probability to its floor."""
        warn_of_overlap(study, fitted)
        floor = clip_floors(study, clip)
        values = np.maximum(fitted, np.maximum(floor, 1e-12))
        values /= values.sum(axis=1, keepdims=True)
        return cls(values, fitted, np.asarray((fitted < floor).any(axis=1)))
