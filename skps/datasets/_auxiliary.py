"""Simulated trials that mix the same strata in different proportions."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from skps.inputs import Seed, check_number, check_option, draw_seed

from ._base import Dataset

__all__ = ["make_multiple_trials", "make_surrogate_paradox"]

# For each stratum: S(0), S(1), its share, and its mean outcome under control and under treatment.
_DESIGNS: dict[str, dict[str, tuple[Any, ...]]] = {
    "monotone": {
        "complier": (0, 1, 0.4, 0.3, 0.6),
        "never_taker": (0, 0, 0.3, 0.15, 0.2),
        "always_taker": (1, 1, 0.3, 0.75, 0.85),
    },
    "one_sided": {"complier": (0, 1, 0.6, 0.4, 0.7), "never_taker": (0, 0, 0.4, 0.2, 0.25)},
    "defiers": {
        "complier": (0, 1, 0.4, 0.4, 0.7),
        "never_taker": (0, 0, 0.2, 0.1, 0.1),
        "always_taker": (1, 1, 0.2, 0.9, 0.9),
        "defier": (1, 0, 0.2, 0.5, 0.4),
    },
    "three_levels": {
        "0 to 0": (0, 0, 0.3, 0.2, 0.2),
        "0 to 1": (0, 1, 0.4, 0.4, 0.55),
        "0 to 2": (0, 2, 0.3, 0.5, 0.8),
    },
}
_PARADOX = {
    "complier": (0, 1, 0.4, 0.45, 0.55),
    "never_taker": (0, 0, 0.2, 0.1, 0.1),
    "always_taker": (1, 1, 0.2, 0.9, 0.9),
    "defier": (1, 0, 0.2, 0.65, 0.35),
}


def make_multiple_trials(
    n_samples: int = 10_000,
    *,
    design: str = "monotone",
    n_trials: int = 5,
    separation: float = 1.5,
    binary: bool = True,
    randomized: bool = True,
    random_state: Seed = None,
) -> Dataset:
    """Simulate trials whose strata have the same mean outcomes but different shares.

    Parameters
    ----------
    n_samples : int, default=10_000
        Rows in all the trials together.
    design : {"monotone", "one_sided", "defiers", "three_levels"}, default="monotone"
        The strata. The last has an intermediate with three levels, all at 0 under control.
    n_trials : int, default=5
        Levels of ``auxiliary``. The share treated differs between them.
    separation : float, default=1.5
        How much the trials' mixtures differ. At 0 the effects are not identified.
    binary : bool, default=True
        Whether the outcome is 0 or 1, or else normal.
    randomized : bool, default=True
        If False, the covariate ``x0``, which affects the outcome, also affects the treatment.
    random_state : int, optional
        Seed.

    Returns
    -------
    Dataset
        ``X``, ``y``, ``treatment``, ``intermediate``, ``auxiliary``; the effects as ``truth``;
        and the strata's ``shares``.

    Examples
    --------
    >>> from skps.datasets import make_multiple_trials
    >>> make_multiple_trials(100, design="one_sided").truth.round(2).to_dict()
    {'complier': 0.3, 'never_taker': 0.05}
    """
    check_option("design", design, _DESIGNS)
    strata = _DESIGNS[design]
    return _simulate(strata, n_samples, n_trials, separation, binary, randomized, random_state)


def make_surrogate_paradox(
    n_samples: int = 50_000, *, n_trials: int = 10, random_state: Seed = None
) -> Dataset:
    """Simulate trials of a treatment that raises a principal surrogate and lowers the outcome.

    Always-takers, compliers, defiers and never-takers have shares 0.2, 0.4, 0.2 and 0.2, and
    effects 0, 0.1, −0.3 and 0, so the surrogate rises by 0.2 and the outcome falls by 0.02. The
    parameters and the result are those of :func:`make_multiple_trials`.

    Examples
    --------
    >>> from skps.datasets import make_surrogate_paradox
    >>> data = make_surrogate_paradox(100)
    >>> round(float(data.shares @ data.truth), 2)
    -0.02
    """
    return _simulate(_PARADOX, n_samples, n_trials, 1.5, True, True, random_state)


def _simulate(
    strata: dict[str, tuple[Any, ...]],
    n_samples: int,
    n_trials: int,
    separation: float,
    binary: bool,
    randomized: bool,
    random_state: Seed,
) -> Dataset:
    check_number("n_samples", n_samples, 1, integer=True)
    check_number("n_trials", n_trials, 1, integer=True)
    rng = np.random.default_rng(draw_seed(random_state))
    table = np.array(list(strata.values()))
    stratum = rng.choice(len(table), n_samples, p=table[:, 2])
    # Trials and strata sit on a circle, and each stratum favours the trials near it.
    angles = np.arange(n_trials) / n_trials - (np.arange(len(table))[:, None] + 0.25) / len(table)
    cumulative = np.exp(separation * np.cos(2 * np.pi * angles)).cumsum(axis=1)
    trial = (rng.random((n_samples, 1)) > (cumulative / cumulative[:, -1:])[stratum]).sum(axis=1)
    X = rng.uniform(-1, 1, (n_samples, 2))
    z = rng.binomial(1, expit(0.4 * (trial % 3 - 1) + (0 if randomized else 1.5) * X[:, 0]))
    mean = table[stratum, 3 + z] + 0.1 * X[:, 0]
    y = 1 * (rng.random(n_samples) < mean) if binary else rng.normal(mean, 0.3)
    return Dataset(
        X=pd.DataFrame(X, columns=["x0", "x1"]),
        y=pd.Series(y, name="y"),
        treatment=pd.Series(z, name="treatment"),
        intermediate=pd.Series(table[stratum, z].astype(int), name="intermediate"),
        auxiliary=pd.Series(trial, name="trial"),
        truth=pd.Series(table[:, 4] - table[:, 3], list(strata)),
        shares=pd.Series(table[:, 2], list(strata)),
    )
