"""Simulated trials with latent strata."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from skps.inputs import Array, Seed, check_number, check_option, draw_seed

from ._base import Dataset

__all__ = ["make_strata"]


@dataclass(frozen=True)
class _Stratum:
    """Levels and mean outcomes under control and treatment; the logit's intercept and slopes."""

    levels: tuple[Any, Any]
    means: tuple[float, float]
    logit: tuple[float, float, float]


_DESIGNS = {
    "vouchers": {
        "complier": _Stratum((0, 1), (0, 1), (0, 0, 0)),
        "never_taker": _Stratum((0, 0), (-1, -1), (-0.6, 0.8, 0)),
        "always_taker": _Stratum((1, 1), (2, 2), (-0.9, 0, 0.8)),
    },
    "head_start": {
        "center_complier": _Stratum(("center", "head_start"), (1, 1.2), (0, 1, 0)),
        "home_complier": _Stratum(("home", "head_start"), (-2, -1), (0.6, -0.5, 0)),
        "always_head_start": _Stratum(("head_start", "head_start"), (3, 3), (-0.4, 0, 0.8)),
        "always_center": _Stratum(("center", "center"), (2.5, 2.5), (-0.4, 0, -0.8)),
        "always_home": _Stratum(("home", "home"), (-0.5, -0.5), (-0.4, 0, 0)),
    },
    "wages": {
        "always_employed": _Stratum((1, 1), (2, 2.5), (0.8, 0, 0)),
        "employed_if_treated": _Stratum((0, 1), (np.nan, -0.5), (0, 1, 0)),
        "employed_if_control": _Stratum((1, 0), (-1, np.nan), (-0.5, 0, 1)),
        "never_employed": _Stratum((0, 0), (np.nan, np.nan), (-0.2, -0.8, -0.5)),
    },
    "career_academies": {
        "always_low": _Stratum(("low", "low"), (-3, -3), (0, -1, 0)),
        "low_to_moderate": _Stratum(("low", "moderate"), (0, 0.5), (0, 0, 1)),
        "low_to_high": _Stratum(("low", "high"), (3, 4.5), (0, 1, 0)),
        "always_moderate": _Stratum(("moderate", "moderate"), (-2.5, -2.5), (0, 0, -1)),
        "moderate_to_high": _Stratum(("moderate", "high"), (0.5, 1.2), (0, -0.7, 0.7)),
        "always_high": _Stratum(("high", "high"), (-2, -2), (0, 0.7, -0.7)),
    },
}
_EXCLUSIONS = {
    "vouchers": ["never_taker", "always_taker"],
    "head_start": ["always_head_start", "always_center", "always_home"],
}


def make_strata(
    n_samples: int = 2000,
    *,
    design: str = "vouchers",
    outcome: str = "normal",
    separation: float = 1.0,
    confounding: float = 0.0,
    random_state: Seed = None,
) -> Dataset:
    """Simulate one of the four designs that Page et al. (2015) describe; the numbers are made up.

    There are five normal covariates. Membership is a multinomial logit in ``x0`` and ``x1``, the
    outcome is linear in ``x0``, ``x2`` and ``x3``, and the effect varies with ``x0``.

    Parameters
    ----------
    n_samples : int, default=2000
    design : {"vouchers", "head_start", "wages", "career_academies"}, default="vouchers"
        With three, five, four and six strata. Wages are NaN for the unemployed.
    outcome : {"normal", "skewed", "binary"}, default="normal"
        Normal or exponential errors of variance one, or a logit.
    separation : float, default=1
        Multiplies the strata's mean outcomes. Near zero the strata are hard to tell apart.
    confounding : float, default=0
        The log odds of treatment are this times ``x0 + x2``.
    random_state : int, optional

    Returns
    -------
    Dataset
        ``X``, ``y``, ``treatment`` and ``intermediate``; ``strata`` and ``exclusion``, to pass to
        :class:`skps.StrataMixture`; the population's effects as ``truth`` and its ``shares``; and
        each row's latent ``stratum``.

    Examples
    --------
    >>> from skps.datasets import make_strata
    >>> make_strata(100, design="wages", random_state=0).truth.index.tolist()
    ['always_employed']
    """
    check_number("n_samples", n_samples, 1, integer=True)
    check_option("design", design, _DESIGNS)
    check_option("outcome", outcome, ("normal", "skewed", "binary"))
    check_number("separation", separation, 0)
    check_number("confounding", confounding)
    rng, strata = np.random.default_rng(draw_seed(random_state)), _DESIGNS[design]
    X = rng.normal(size=(n_samples, 5))
    chance, means = _population(design, X, outcome == "binary", separation)
    stratum = (chance.cumsum(axis=1)[:, :-1] < rng.random((n_samples, 1))).sum(axis=1)
    arm = (rng.random(n_samples) < expit(confounding * (X[:, 0] + X[:, 2]))).astype(int)
    y = means[np.arange(n_samples), stratum, arm]
    if outcome == "binary":
        y = np.where(np.isnan(y), np.nan, rng.random(n_samples) < y)
    else:
        y += (
            rng.normal(size=n_samples)
            if outcome == "normal"
            else rng.exponential(size=n_samples) - 1
        )
    levels = np.array([s.levels for s in strata.values()])
    shares, effects = _truth(design, outcome == "binary", separation)
    exclusion = list(_EXCLUSIONS.get(design, []))
    return Dataset(
        X=pd.DataFrame(X, columns=[f"x{j}" for j in range(5)]),
        y=pd.Series(y, name="y"),
        treatment=pd.Series(arm, name="treatment"),
        intermediate=pd.Series(levels[stratum, arm], name="intermediate"),
        strata={name: s.levels for name, s in strata.items()},
        exclusion=exclusion,
        truth=pd.Series(effects, list(strata), name="truth").drop(exclusion).dropna(),
        shares=pd.Series(shares, list(strata), name="share", copy=True),
        stratum=pd.Series(pd.Categorical.from_codes(stratum, list(strata)), name="stratum"),
    )


def _population(design: str, X: Array, binary: bool, separation: float) -> tuple[Array, Array]:
    """Return P(stratum | X), of shape (n, k), and E[Y(arm) | stratum, X], of shape (n, k, 2)."""
    strata = _DESIGNS[design].values()
    logits, means = np.array([s.logit for s in strata]), np.array([s.means for s in strata])
    chance = softmax(logits[:, 0] + X[:, :2] @ logits[:, 1:].T, axis=1)
    moved = np.outer(means[:, 0] != means[:, 1], [0, 0.3])
    common = 0.5 * X[:, 0] + 0.5 * X[:, 2] - 0.3 * X[:, 3]
    predictor = separation * means + moved * X[:, :1, None] + common[:, None, None]
    return chance, expit(predictor) if binary else predictor


@cache
def _truth(design: str, binary: bool, separation: float) -> tuple[Array, Array]:
    """Integrate over the four covariates that matter, by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    grid = np.indices((len(nodes),) * 4).reshape(4, -1).T
    chance, means = _population(design, nodes[grid], binary, separation)
    mass = chance * (weights / weights.sum())[grid].prod(axis=1, keepdims=True)
    shares = mass.sum(axis=0)
    return shares, (mass * (means[..., 1] - means[..., 0])).sum(axis=0) / shares
