"""Simulated decisions with and without an algorithm's advice."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from skps.inputs import Array, Seed, check_number, draw_seed

from ._base import Dataset
from ._mechanisms import make_benefit, make_mediation, normal_grid

__all__ = ["make_assisted_decisions", "make_benefit", "make_mediation"]


def _risk(a: Array, b: Array, nonlinear: bool) -> Array:
    return 0.7 * a + (0.8 * np.abs(b) - 0.6 if nonlinear else 0.3 * b)


def _severity(a: Array, b: Array, z: Array | int, nonlinear: bool) -> Array:
    """Advice moves the decision from a poor cue toward the risk."""
    return 0.15 * a + 0.3 * (1 - z) * b + z * (0.1 + 0.9 * _risk(a, b, nonlinear))


def _cuts(n_decisions: int) -> tuple[Array, Array]:
    """Return the thresholds of the decisions and of the strata."""
    return np.linspace(-1, 1.4, n_decisions + 1)[1:-1], np.linspace(-0.3, 1.1, n_decisions)


@cache
def _truth(n_decisions: int, rho: float, nonlinear: bool) -> tuple[Array, Array]:
    """Integrate over the covariates and, within each stratum, over the hidden part of the risk."""
    a, b, mass = normal_grid(81)
    decisions, strata = _cuts(n_decisions)
    edges = np.r_[-np.inf, strata, np.inf][:, None] - _risk(a, b, nonlinear)
    edges = edges.clip(-7, 7)[..., None]
    nodes, weights = np.polynomial.legendre.leggauss(32)
    half = np.diff(edges, axis=0) / 2
    hidden = edges[:-1] + half * (nodes + 1)
    density = mass[:, None] * half * weights * np.exp(-(hidden**2) / 2) / np.sqrt(2 * np.pi)
    cut = decisions[np.arange(n_decisions + 1).clip(1, n_decisions - 1) - 1][:, None, None]
    control, treated = (
        ndtr((_severity(a, b, z, nonlinear)[:, None] + rho * hidden - cut) / np.sqrt(1 - rho**2))
        for z in (0, 1)
    )
    shares = density.sum(axis=(1, 2))
    return (density * (treated - control)).sum(axis=(1, 2)) / shares, shares


def make_assisted_decisions(
    n_samples: int = 2000,
    *,
    n_decisions: int = 2,
    rho: float = 0.0,
    nonlinear: bool = False,
    randomized: bool = True,
    random_state: Seed = None,
) -> Dataset:
    """Simulate an experiment in which advice makes decisions follow the risk more closely.

    Parameters
    ----------
    n_samples : int, default=2000
        Cases.
    n_decisions : int, default=2
        Levels of the decision, from mild to harsh.
    rho : float, default=0
        The correlation of the hidden parts of the decision and the risk. At 0 the decision is
        unconfounded.
    nonlinear : bool, default=False
        Make the risk V-shaped in ``x1``, so that a probit is wrong.
    randomized : bool, default=True
        If False, the advice is shown more often where ``x0`` is high.
    random_state : int, optional
        Seed.

    Returns
    -------
    Dataset
        ``X``, ``y`` (the bad event), ``treatment`` (advice shown), ``intermediate`` (the
        decision); the effects of :class:`skps.DecisionEffect` as ``truth``; and ``shares``.

    Examples
    --------
    >>> from skps.datasets import make_assisted_decisions
    >>> list(make_assisted_decisions(100, n_decisions=3).truth.index)
    ['safe', 'preventable_by_1', 'preventable_by_2', 'risky']
    """
    check_number("n_samples", n_samples, 1, integer=True)
    check_number("n_decisions", n_decisions, 2, integer=True)
    check_number("rho", rho, -1, 1, strict=True)
    rng = np.random.default_rng(draw_seed(random_state))
    a, b, noise, hidden, whim = rng.normal(size=(5, n_samples))
    z = rng.binomial(1, expit(0 * a if randomized else 0.7 * a))
    decisions, strata = _cuts(n_decisions)
    severity = _severity(a, b, z, nonlinear) + rho * hidden + np.sqrt(1 - rho**2) * whim
    decision = np.searchsorted(decisions, severity)
    stratum = np.searchsorted(strata, _risk(a, b, nonlinear) + hidden)
    middle = [f"preventable_by_{d}" for d in range(1, n_decisions)]
    names = ["safe", *(middle if n_decisions > 2 else ["preventable"]), "risky"]
    effects, shares = _truth(n_decisions, rho, nonlinear)
    return Dataset(
        X=pd.DataFrame({"x0": a, "x1": b, "x2": noise, "female": rng.integers(2, size=n_samples)}),
        y=pd.Series(1 * (decision < stratum), name="event"),
        treatment=pd.Series(z, name="advice"),
        intermediate=pd.Series(decision, name="decision"),
        truth=pd.Series(effects, names, copy=True),
        shares=pd.Series(shares, names, copy=True),
    )
