"""Data for finding effect modifiers."""

import numpy as np
import pandas as pd
from scipy.special import expit

from skps.inputs import Seed, check_number, check_option, draw_seed

from ._base import Dataset, read_bundled

__all__ = ["load_401k", "make_effect_modifiers"]


def load_401k() -> Dataset:
    """Load 9,275 households' eligibility for a 401(k) plan and their financial assets.

    The data are from the 1991 Survey of Income and Program Participation of the US Census Bureau,
    in the extract of Abadie (2003), as distributed with Wooldridge's *Introductory Econometrics*
    (``401ksubs``). Eligibility was not randomised; it is usually taken as unconfounded given income
    and the other covariates. Only the eligible can participate.

    Returns
    -------
    Dataset
        ``X`` has ``income`` (thousands of dollars a year), ``age``, ``family_size``, ``married``
        and ``male``. ``treatment`` is eligibility and ``intermediate`` participation. ``y`` is the
        inverse hyperbolic sine of net financial assets in thousands of dollars; ``numpy.sinh``
        undoes it.

    References
    ----------
    Abadie (2003). Semiparametric instrumental variable estimation of treatment response models.
    *Journal of Econometrics* 113, 231-263.

    Examples
    --------
    >>> from skps.datasets import load_401k
    >>> data = load_401k()
    >>> data.X.shape, int(data.treatment.sum())
    ((9275, 5), 3637)
    """
    table = read_bundled("401k.csv.gz")
    return Dataset(
        X=table[["income", "age", "family_size", "married", "male"]].copy(),
        y=np.arcsinh(table["net_financial_assets"]).rename("asinh_net_financial_assets"),
        treatment=table["eligible"],
        intermediate=table["participates"],
    )


def make_effect_modifiers(
    n_samples: int = 1000,
    *,
    n_features: int = 27,
    slopes: tuple[float, ...] = (0.5, -0.35, 0.25),
    confounding: str = "linear",
    correlation: float = 0.0,
    random_state: Seed = None,
) -> Dataset:
    """Simulate an observational study in which a few covariates change the effect.

    The covariates are standard normal, and the first eight confound. The outcome is
    η(X) + T·Δ(X) + N(0, 1), with Δ(X) = 1 + slopes[0]·x0 + slopes[1]·x1 + ...

    Parameters
    ----------
    n_samples : int, default=1000
    n_features : int, default=27
        At least 8.
    slopes : tuple of float, default=(0.5, -0.35, 0.25)
        The effect's slopes on the first covariates; empty for a constant effect.
    confounding : {"linear", "nonlinear", "none"}, default="linear"
        How the log odds of treatment and η depend on the confounders. ``"nonlinear"`` has a wave,
        a square, a product, a step and a kink. With ``"none"`` the treatment is a coin toss.
    correlation : float, default=0
        Covariates j and k have this correlation to the power of their distance.
    random_state : int, optional

    Returns
    -------
    Dataset
        ``X``, ``y``, ``treatment``, and a ``truth`` with each row's ``effect`` Δ, ``propensity``
        and ``baseline`` η, and each covariate's ``slopes``.

    Examples
    --------
    >>> from skps.datasets import make_effect_modifiers
    >>> make_effect_modifiers(100, random_state=0).truth.slopes.head(4).tolist()
    [0.5, -0.35, 0.25, 0.0]
    """
    check_number("n_samples", n_samples, 1, integer=True)
    check_number("n_features", n_features, max(8, len(slopes)), integer=True)
    check_option("confounding", confounding, ("linear", "nonlinear", "none"))
    check_number("correlation", correlation, -1, 1, strict=True)
    rng = np.random.default_rng(draw_seed(random_state))
    x = rng.standard_normal((n_features, n_samples))
    for j in range(1, n_features):
        x[j] = correlation * x[j - 1] + np.sqrt(1 - correlation**2) * x[j]
    if confounding == "nonlinear":
        shared = np.sin(2 * x[0]) + (x[1] ** 2 - 1) / 2 + x[2] * x[3] / 2 + (x[4] > 0) - 0.5
        shared += np.abs(x[5]) - 0.8 + (x[6] + x[7]) / 4
        log_odds, baseline = 0.6 * shared, shared
    else:
        baseline = x[:8].sum(axis=0)
        log_odds = (0.35 if confounding == "linear" else 0.0) * baseline
    coef = np.r_[slopes, np.zeros(n_features - len(slopes))]
    effect, propensity = 1 + coef @ x, expit(log_odds)
    treatment = (rng.random(n_samples) < propensity).astype(int)
    names = [f"x{j}" for j in range(n_features)]
    return Dataset(
        X=pd.DataFrame(x.T, columns=names, copy=False),
        y=pd.Series(baseline + treatment * effect + rng.standard_normal(n_samples), name="y"),
        treatment=pd.Series(treatment, name="treatment"),
        truth=Dataset(
            effect=pd.Series(effect, name="effect"),
            propensity=pd.Series(propensity, name="propensity"),
            baseline=pd.Series(baseline, name="baseline"),
            slopes=pd.Series(coef, index=names, name="slope"),
        ),
    )
