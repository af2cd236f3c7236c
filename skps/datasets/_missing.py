"""Simulated experiments in which some outcomes are missing."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit

from skps.inputs import Array, Seed, check_number, check_option, draw_seed

from ._base import Dataset

__all__ = ["make_missing_noncompliance", "make_missing_outcomes"]


def _intercept(mean: float, spread: float) -> float:
    """Solve E[expit(α + spread·Z)] = mean for a standard normal Z."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    return brentq(lambda a: np.average(expit(a + spread * nodes), weights=weights) - mean, -40, 40)


def _draw(rng: np.random.Generator, chance: Array) -> Array:
    return (rng.random(len(chance)) < chance).astype(int)


def make_missing_outcomes(
    n_samples: int = 1000,
    *,
    effect: float = 0.3,
    assumption: str = "nonignorable",
    n_features: int = 3,
    response: tuple[float, float] = (0.5, 0.9),
    random_state: Seed = None,
) -> Dataset:
    """Simulate a randomised experiment whose binary outcome is sometimes missing.

    The outcome and response follow logistic models. The control arm's mean is 0.4.

    Parameters
    ----------
    n_samples : int, default=1000
    effect : float, default=0.3
        The average effect, between −0.4 and 0.6.
    assumption : {"nonignorable", "mar"}, default="nonignorable"
        Whether response depends on the outcome or on the arm. It depends on the covariates too.
    n_features : int, default=3
        The number of standard normal covariates. With 0, ``X`` is None.
    response : (float, float), default=(0.5, 0.9)
        The chance of response at the mean of the covariates, where the outcome (or under ``"mar"``
        the arm) is 0 and where it is 1.
    random_state : int or generator, optional

    Returns
    -------
    Dataset
        ``X``, ``y``, ``treatment``, and in ``truth`` the ``effect`` and the ``complete`` outcome.

    Examples
    --------
    >>> from skps.datasets import make_missing_outcomes
    >>> data = make_missing_outcomes(500, random_state=0)
    >>> data.X.shape, bool(data.y.isna().any()), data.truth["effect"]
    ((500, 3), True, 0.3)
    """
    check_number("n_samples", n_samples, 1, integer=True)
    check_number("effect", effect, -0.4, 0.6, strict=True)
    check_option("assumption", assumption, ("nonignorable", "mar"))
    check_number("n_features", n_features, 0, integer=True)
    for chance in response:
        check_number("response", chance, 0, 1)
    rng = np.random.default_rng(draw_seed(random_state))
    X = rng.normal(size=(n_samples, n_features))
    slopes = 0.8 / np.arange(1, n_features + 1)
    spread = float(np.linalg.norm(slopes))
    intercepts = np.array([_intercept(mean, spread) for mean in (0.4, 0.4 + effect)])
    treatment = rng.integers(2, size=n_samples)
    y = _draw(rng, expit(intercepts[treatment] + X @ slopes))
    cause = treatment if assumption == "mar" else y
    observed = _draw(rng, expit(logit(response)[cause] + X @ slopes[::-1] / 2))
    return Dataset(
        X=pd.DataFrame(X).add_prefix("x") if n_features else None,
        y=pd.Series(np.where(observed, y, np.nan), name="y"),
        treatment=pd.Series(treatment, name="treatment"),
        truth={"effect": effect, "complete": pd.Series(y, name="y")},
    )


def make_missing_noncompliance(
    n_samples: int = 1000,
    *,
    effect: float = 0.2,
    assumption: str = "nonignorable",
    compliers: float = 0.5,
    random_state: Seed = None,
) -> Dataset:
    """Simulate two-sided noncompliance with a binary outcome that is sometimes missing.

    Never-takers and always-takers are equally common, with mean outcomes of 0.15 and 0.9. The
    compliers' mean under control is 0.45. There are no covariates.

    Parameters
    ----------
    n_samples : int, default=1000
    effect : float, default=0.2
        The complier effect, between −0.45 and 0.55.
    assumption : {"nonignorable", "mar", "latent_ignorable"}, default="nonignorable"
        The assumption of :class:`skps.MissingOutcomeComplierEffect` that holds.
    compliers : float, default=0.5
        Their share.
    random_state : int or generator, optional

    Returns
    -------
    Dataset
        ``X`` (None), ``y``, ``treatment``, ``intermediate``, and in ``truth`` the
        ``intention_to_treat`` and ``complier`` effects and the ``complete`` outcome.

    Examples
    --------
    >>> from skps.datasets import make_missing_noncompliance
    >>> make_missing_noncompliance(500, random_state=0).truth["intention_to_treat"]
    0.1
    """
    check_number("n_samples", n_samples, 1, integer=True)
    check_number("effect", effect, -0.45, 0.55)
    check_option("assumption", assumption, ("nonignorable", "mar", "latent_ignorable"))
    check_number("compliers", compliers, 0, 1)
    rng = np.random.default_rng(draw_seed(random_state))
    others = (1 - compliers) / 2
    stratum = rng.choice(3, n_samples, p=[others, compliers, others])
    assigned = rng.integers(2, size=n_samples)
    received = np.choose(stratum, [0, assigned, 1])
    y = _draw(rng, np.choose(stratum, [0.15, 0.45 + effect * assigned, 0.9]))
    chance = {
        "nonignorable": 0.5 + 0.3 * y + 0.1 * received,
        "mar": 0.5 + 0.1 * assigned + 0.3 * received,
        "latent_ignorable": np.choose(stratum, [0.4, 0.75 + 0.15 * assigned, 0.55]),
    }[assumption]
    return Dataset(
        X=None,
        y=pd.Series(np.where(_draw(rng, chance), y, np.nan), name="y"),
        treatment=pd.Series(assigned, name="treatment"),
        intermediate=pd.Series(received, name="intermediate"),
        truth={
            "intention_to_treat": compliers * effect,
            "complier": effect,
            "complete": pd.Series(y, name="y"),
        },
    )
