"""Simulated matched pairs for ranking treatment rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skps.inputs import InputError, Seed, check_number, draw_seed

from ._base import Dataset

__all__ = ["make_matched_pairs"]

_AGE_LIMITS = np.array([0, 7, 20, 31, 42, 70])


@dataclass(frozen=True)
class YoungerThan:
    """The rule that treats everyone below an age. Unlike a lambda, it can be pickled."""

    age: int

    def __call__(self, X: Any) -> Any:
        return X["age"] < self.age


def make_matched_pairs(
    n_samples: int = 3120,
    *,
    effects: Sequence[float] = (1.5, 0.6, 0.25, 0.05, 0.0),
    heterogeneity: float = 0.5,
    gamma: float = 1.0,
    random_state: Seed = None,
) -> Dataset:
    """Simulate matched pairs, with six nested rules that treat ever older people.

    The shape is that of the malaria study in Zhang, Weiss, Small and Zhao (2021): 1,560 pairs
    matched on age and sex, and rules ``r0`` to ``r5``, of which ``ri`` treats the youngest i
    fifths. **All values are simulated**; none is from that study.

    Parameters
    ----------
    n_samples : int, default=3120
        The number of rows, which is twice the number of pairs.
    effects : sequence of 5 floats
        The mean effect in each fifth of age, youngest first. Within a pair, untreated outcomes
        differ with a standard deviation of 1.
    heterogeneity : float, default=0.5
        The standard deviation of people's effects about those means; 0 makes them constant.
    gamma : float, default=1
        Hidden bias at its worst: with these odds, the treated member of a pair is the one who
        makes the treatment look better.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    Dataset
        ``X`` (``age``, ``sex``), ``y``, ``treatment``, ``pair`` and ``rules``. ``truth`` is each
        rule's value minus that of ``r0`` in the population, and ``sample_truth`` in these rows.

    Examples
    --------
    >>> from skps.datasets import make_matched_pairs
    >>> data = make_matched_pairs(random_state=0)
    >>> data.pair.nunique(), list(data.rules)
    (1560, ['r0', 'r1', 'r2', 'r3', 'r4', 'r5'])
    """
    check_number("n_samples", n_samples, 4, integer=True)
    if n_samples % 2:
        raise InputError(f"n_samples={n_samples} is odd. Give two rows for each pair.")
    if np.shape(effects) != (5,):
        raise InputError(f"effects={effects!r} is not allowed. Give 5 numbers, youngest first.")
    check_number("heterogeneity", heterogeneity, 0)
    check_number("gamma", gamma, 1)
    rng = np.random.default_rng(draw_seed(random_state))
    n_pairs = n_samples // 2

    fifth = rng.integers(5, size=n_pairs)
    age = rng.integers(_AGE_LIMITS[fifth], _AGE_LIMITS[fifth + 1])
    sex = rng.choice(["female", "male"], n_pairs)
    untreated = (age / 50 + rng.normal(size=n_pairs))[:, None]
    untreated = untreated + rng.normal(0, np.sqrt(0.5), (n_pairs, 2))
    effect = np.asarray(effects)[fifth, None] + heterogeneity * rng.normal(size=(n_pairs, 2))
    flattering = (2 * untreated + effect).argmax(axis=1)
    chosen = np.where(rng.random(n_pairs) < gamma / (1 + gamma), flattering, 1 - flattering)
    treated = chosen[:, None] == np.arange(2)

    X = pd.DataFrame({"age": age.repeat(2), "sex": sex.repeat(2)})
    rules = {f"r{i}": YoungerThan(int(limit)) for i, limit in enumerate(_AGE_LIMITS)}
    names = list(rules)[1:]
    in_sample = np.bincount(fifth, effect.mean(axis=1), minlength=5) / n_pairs
    return Dataset(
        X=X,
        y=pd.Series((untreated + treated * effect).ravel(), name="improvement"),
        treatment=pd.Series(treated.ravel().astype(int), name="treatment"),
        pair=pd.Series(np.arange(n_pairs).repeat(2), name="pair"),
        rules=rules,
        truth=pd.Series(np.cumsum(effects) / 5, index=names),
        sample_truth=pd.Series(in_sample.cumsum(), index=names),
    )
