"""The strata of risk. Stratum r is the mildest decision that prevents the event, if any does."""

import numpy as np

from skps.inputs import Array, Study


def stratum_names(study: Study) -> list[str]:
    """Name the k + 1 strata of k decisions."""
    harsher = study.labels("intermediate")[1:]
    middle = ["preventable"] if len(harsher) == 1 else [f"preventable_by_{d}" for d in harsher]
    return ["safe", *middle, "risky"]


def is_harsh(n_decisions: int) -> Array:
    """Mark, with a row for each decision, those that count as harsh in each stratum.

    They are the ones that prevent the event; for the safe, any but the mildest; and for the
    risky, the harshest.
    """
    threshold = np.arange(n_decisions + 1).clip(1, n_decisions - 1)
    return 1.0 * (np.arange(n_decisions)[:, None] >= threshold)


def estimands(changes: Array, shares: Array) -> Array:
    """Join the headline effects, the changes (..., decision, stratum) and the shares."""
    headline = (changes * is_harsh(changes.shape[-2])).sum(axis=-2)
    return np.concatenate([headline, changes.reshape(*changes.shape[:-2], -1), shares], axis=-1)
