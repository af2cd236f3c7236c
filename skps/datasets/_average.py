"""Data for average causal effects."""

import numpy as np
import pandas as pd
from scipy.special import expit, roots_genlaguerre, roots_hermitenorm

from skps.inputs import Array, Seed, check_number, check_option, draw_seed

from ._base import Dataset, read_bundled

__all__ = ["load_nhefs", "make_confounded"]

_NHEFS_LEVELS = {
    "sex": ["male", "female"],
    "race": ["white", "black or other"],
    "education": [
        "8th grade or less",
        "high school dropout",
        "high school",
        "college dropout",
        "college or more",
    ],
    "exercise": ["much", "moderate", "little or none"],
    "active": ["very", "moderately", "inactive"],
}

# The intercept, then the coefficients of x1, x2 and x3.
_TREATED = np.array([99, 66.6, 18.8, -52.1])
_CONTROL = np.array([19.9, 6.6, 2.33, 8.88])
_ASSIGNMENT = np.array([0.1, 0.6, 0.07, -0.4])


def load_nhefs(*, complete: bool = True) -> Dataset:
    """Load the NHEFS study of quitting smoking and gaining weight.

    The NHANES I Epidemiologic Follow-up Study is a survey of the US National Center for Health
    Statistics, in the public domain. This is the extract of Hernán and Robins (2020), *Causal
    Inference: What If*, from the package ``causaldata`` by Nick Huntington-Klein (MIT licence).

    Parameters
    ----------
    complete : bool, default=True
        Keep the 1,566 smokers who were weighed in 1982. Otherwise keep all 1,629, with gaps in y.

    Returns
    -------
    Dataset
        ``treatment`` is 1 for those who quit between 1971 and 1982, ``y`` the weight gained over
        that time in kilograms, and ``death`` 1 for death by 1992. ``X`` is from 1971: the
        categories ``sex``, ``race``, ``education``, ``exercise`` and ``active``; ``age``;
        ``smokeintensity`` (cigarettes a day); ``smokeyrs``; and ``wt71`` (kilograms).

    Examples
    --------
    >>> from skps.datasets import load_nhefs
    >>> load_nhefs().X.shape
    (1566, 9)
    """
    check_option("complete", complete, (True, False))
    table = read_bundled("nhefs.csv.gz")
    if complete:
        table = table.dropna().reset_index(drop=True)
    for name, labels in _NHEFS_LEVELS.items():
        table[name] = pd.Categorical.from_codes(table[name] - table[name].min(), labels)
    roles = {"y": "wt82_71", "treatment": "qsmk", "death": "death"}
    X = table.drop(columns=list(roles.values()))
    return Dataset(X=X, **{role: table[name] for role, name in roles.items()})


def make_confounded(n_samples: int = 1000, *, random_state: Seed = None) -> Dataset:
    """Simulate the confounded study of Feng, Chang and Chen (2023), after Kang and Schafer (2007).

    The covariates are x1 ~ N(0, 1), x2 ~ Bernoulli(0.7) and x3 ~ Gamma(shape 2, rate 2), and

        Y(1) = 99 + 66.6 x1 + 18.8 x2 − 52.1 x3 + N(0, 1),
        Y(0) = 19.9 + 6.6 x1 + 2.33 x2 + 8.88 x3 + N(0, 1),
        P(treated) = expit(0.1 + 0.6 x1 + 0.07 x2 − 0.4 x3).

    Parameters
    ----------
    n_samples : int, default=1000
    random_state : int, optional

    Returns
    -------
    Dataset
        ``X``, ``y``, ``treatment`` and the true ``propensity``. ``truth`` holds the population's
        ``ate`` (29.649), ``att``, ``atc`` and ``overlap`` effects.

    Examples
    --------
    >>> from skps.datasets import make_confounded
    >>> float(make_confounded(random_state=0).truth["ate"].round(3))
    29.649
    """
    check_number("n_samples", n_samples, 1, integer=True)
    rng = np.random.default_rng(draw_seed(random_state))
    X = pd.DataFrame(
        {
            "x1": rng.normal(size=n_samples),
            "x2": rng.binomial(1, 0.7, n_samples),
            "x3": rng.gamma(2, 1 / 2, n_samples),
        }
    )
    design = np.column_stack([np.ones(n_samples), X])
    propensity = expit(design @ _ASSIGNMENT)
    treatment = rng.binomial(1, propensity)
    y = np.where(treatment, design @ _TREATED, design @ _CONTROL) + rng.normal(size=n_samples)
    return Dataset(
        X=X,
        y=pd.Series(y, name="y"),
        treatment=pd.Series(treatment, name="treatment"),
        propensity=pd.Series(propensity, name="propensity"),
        truth=_true_effects(),
    )


def _true_effects() -> pd.Series:
    """Average the effect over each target population, by Gaussian quadrature."""
    (x1, w1), (x3, w3) = roots_hermitenorm(24), roots_genlaguerre(24, 1)
    design = np.stack(np.meshgrid([1], x1, [0, 1], x3 / 2, indexing="ij"), -1).reshape(-1, 4)
    mass: Array = np.einsum("i,j,k->ijk", w1, [0.3, 0.7], w3).ravel()
    chance, effect = expit(design @ _ASSIGNMENT), design @ (_TREATED - _CONTROL)
    tilts = {"ate": 1, "att": chance, "atc": 1 - chance, "overlap": chance * (1 - chance)}
    return pd.Series({name: np.average(effect, weights=mass * h) for name, h in tilts.items()})
