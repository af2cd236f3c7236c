"""Simulated studies of whom a treatment helps, and through what."""

import numpy as np
import pandas as pd
from scipy.special import expit

from skps.inputs import Array, Seed, check_number, draw_seed

from ._base import Dataset


def normal_grid(size: int) -> tuple[Array, Array, Array]:
    """Return points and masses that integrate over two standard normal covariates."""
    a, b = np.reshape(np.meshgrid(*[np.linspace(-5, 5, size)] * 2), (2, -1))
    density = np.exp(-(a**2 + b**2) / 2)
    return a, b, density / density.sum()


def _covariates(n_samples: int, random_state: Seed) -> tuple[np.random.Generator, pd.DataFrame]:
    check_number("n_samples", n_samples, 1, integer=True)
    rng = np.random.default_rng(draw_seed(random_state))
    return rng, pd.DataFrame(rng.normal(size=(n_samples, 4)), columns=["x0", "x1", "x2", "x3"])


def _propensity(a: Array, randomized: bool) -> Array:
    return expit(0 * a if randomized else 0.6 * a)


def make_benefit(
    n_samples: int = 2000,
    *,
    effect: float = 0.5,
    heterogeneity: float = 1.5,
    overlap: float = 0.5,
    randomized: bool = True,
    random_state: Seed = None,
) -> Dataset:
    """Simulate a binary outcome that a treatment brings about in some and prevents in others.

    Parameters
    ----------
    n_samples : int, default=2000
        Rows.
    effect, heterogeneity : float, default=0.5 and 1.5
        The treatment's log odds ratio is ``effect + heterogeneity * x1``.
    overlap : float, default=0.5
        How far the two potential outcomes coincide, which no data can show. The truth is at the
        lower bound for 1 and at the upper bound for 0.
    randomized : bool, default=True
        If False, ``x0`` affects the treatment as well as the outcome.
    random_state : int, optional
        Seed.

    Returns
    -------
    Dataset
        ``X``, ``y``, ``treatment``; the estimands of :class:`skps.BenefitBounds` as ``truth``;
        and their sharp ``bounds`` given X.

    Examples
    --------
    >>> from skps.datasets import make_benefit
    >>> float(make_benefit(100, heterogeneity=0, overlap=1).truth["harm"])
    0.0
    """
    check_number("overlap", overlap, 0, 1)
    rng, X = _covariates(n_samples, random_state)

    def chance(a: Array, b: Array, z: Array | int) -> Array:
        return expit(1.5 * a + z * (effect + heterogeneity * b))

    a, b = X.to_numpy().T[:2]
    z = rng.binomial(1, _propensity(a, randomized))
    y = rng.binomial(1, chance(a, b, z))

    a, b, mass = normal_grid(101)
    control, treated, shown = chance(a, b, 0), chance(a, b, 1), _propensity(a, randomized)
    benefit = np.stack([np.maximum(treated - control, 0), np.minimum(treated, 1 - control)])
    bounds = pd.DataFrame(
        {
            "benefit": benefit @ mass,
            "harm": (benefit - (treated - control)) @ mass,
            "necessity": benefit @ (mass * shown) / (treated @ (mass * shown)),
            "sufficiency": benefit @ (mass * (1 - shown)) / ((1 - control) @ (mass * (1 - shown))),
        },
        index=["lower", "upper"],
    ).T
    return Dataset(
        X=X,
        y=pd.Series(y, name="y"),
        treatment=pd.Series(z, name="treatment"),
        truth=overlap * bounds["lower"] + (1 - overlap) * bounds["upper"],
        bounds=bounds,
    )


def make_mediation(
    n_samples: int = 2000, *, randomized: bool = True, random_state: Seed = None
) -> Dataset:
    """Simulate a binary mediator that interacts with the treatment.

    The covariates confound the mediator and the outcome, which is nonlinear in them.

    Parameters
    ----------
    n_samples : int, default=2000
        Rows.
    randomized : bool, default=True
        If False, ``x0`` affects the treatment too.
    random_state : int, optional
        Seed.

    Returns
    -------
    Dataset
        ``X``, ``y``, ``treatment``, ``intermediate``, and the effects of
        :class:`skps.MediationEffect` as ``truth``.

    Examples
    --------
    >>> from skps.datasets import make_mediation
    >>> truth = make_mediation(100).truth
    >>> bool(abs(truth["direct_control"] + truth["indirect_treated"] - truth["total"]) < 1e-12)
    True
    """
    rng, X = _covariates(n_samples, random_state)

    def mediator(a: Array, b: Array, z: Array | int) -> Array:
        return expit(-0.6 + 1.2 * z + 0.5 * a - 0.5 * b)

    def outcome(a: Array, b: Array, z: Array | int, s: Array) -> Array:
        return a + np.sin(1.5 * b) + 0.5 * z + s * (1 + 0.5 * z + 0.3 * a)

    a, b = X.to_numpy().T[:2]
    z = rng.binomial(1, _propensity(a, randomized))
    s = rng.binomial(1, mediator(a, b, z))
    y = rng.normal(outcome(a, b, z, s))

    a, b, mass = normal_grid(41)
    mean = np.array([[outcome(a, b, i, mediator(a, b, j)) @ mass for j in (0, 1)] for i in (0, 1)])
    direct, indirect = mean[1] - mean[0], mean[:, 1] - mean[:, 0]
    truth = {
        "total": mean[1, 1] - mean[0, 0],
        "direct_control": direct[0],
        "indirect_treated": indirect[1],
        "direct_treated": direct[1],
        "indirect_control": indirect[0],
    }
    return Dataset(
        X=X,
        y=pd.Series(y, name="y"),
        treatment=pd.Series(z, name="treatment"),
        intermediate=pd.Series(s, name="mediator"),
        truth=pd.Series(truth),
    )
