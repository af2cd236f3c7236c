"""Trials with noncompliance or deaths: published count tables, and simulators with known strata."""

from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from skps.inputs import Array, Seed, check_number, draw_seed

from ._base import Dataset

__all__ = [
    "load_ards",
    "load_vitamin_a",
    "make_noncompliance",
    "make_principal_strata",
    "make_truncation",
]

_TAKERS = ("complier", "never_taker", "always_taker")


def _from_counts(names: list[str], counts: dict[tuple[int, int, float], int]) -> Dataset:
    cells = pd.DataFrame(list(counts), columns=names)
    rows = cells.loc[cells.index.repeat(list(counts.values()))].reset_index(drop=True)
    treatment, intermediate, y = (rows[name] for name in names)
    return Dataset(X=None, y=y, treatment=treatment, intermediate=intermediate)


def load_vitamin_a() -> Dataset:
    """Load the trial of vitamin A supplements in Sumatra, with one-sided noncompliance.

    The counts are those of Sommer and Zeger (1991). Villages were randomized, but the table does
    not record them, so errors computed from these 23,682 children ignore the clustering.

    Returns
    -------
    Dataset
        ``treatment`` (assigned the supplement), ``intermediate`` (received it) and ``y``
        (survived). ``X`` is None.

    Examples
    --------
    >>> from skps.datasets import load_vitamin_a
    >>> data = load_vitamin_a()
    >>> data.intermediate.groupby(data.treatment).mean().round(2).tolist()
    [0.0, 0.8]
    """
    control = {(0, 0, 0.0): 74, (0, 0, 1.0): 11_514}
    treated = {(1, 0, 0.0): 34, (1, 0, 1.0): 2_385, (1, 1, 0.0): 12, (1, 1, 1.0): 9_663}
    return _from_counts(["assigned", "received", "survived"], control | treated)


def load_ards() -> Dataset:
    """Load the trial of ventilation for acute respiratory distress, with truncation by death.

    The counts, of 860 patients, are from Yang and Small (2016) as tabulated by Jiang (2023).

    Returns
    -------
    Dataset
        ``treatment`` (lower tidal volumes), ``intermediate`` (survived) and ``y`` (not able to
        breathe unassisted by day 28; missing for those who died). ``X`` is None.

    Examples
    --------
    >>> from skps.datasets import load_ards
    >>> data = load_ards()
    >>> len(data.y), int(data.y.isna().sum())
    (860, 261)
    """
    control = {(0, 0, np.nan): 152, (0, 1, 0.0): 218, (0, 1, 1.0): 59}
    treated = {(1, 0, np.nan): 109, (1, 1, 0.0): 268, (1, 1, 1.0): 54}
    return _from_counts(["low_volume", "survived", "assisted_breathing"], control | treated)


def _quadrature() -> tuple[Array, Array]:
    """Nodes and weights that average a smooth function of x1, x2 and x3 over the population."""
    line = list(zip(*np.polynomial.legendre.leggauss(16), strict=True))
    grid = np.array(list(product(line, line, [(0, 1), (1, 1)])))
    return grid[..., 0].T, grid[..., 1].prod(axis=1) / 8


def _simulate(
    n_samples: int,
    randomized: bool,
    random_state: Seed,
    chances: Callable[[Array], tuple[Array, Array]],
    effects: Callable[[Array], list[Array]],
    baselines: tuple[float, float, float],
) -> Dataset:
    """Draw the strata from P(S = 1 | X) in each arm; give each its own effect and baseline."""
    check_number("n_samples", n_samples, 1, integer=True)
    rng = np.random.default_rng(draw_seed(random_state))
    x = rng.uniform(-1, 1, (4, n_samples))
    x[2] = x[2] > 0
    propensity = expit((0.8 * x[0] - 0.5 * x[1] + 0.6 * x[2] - 0.3) * (not randomized))
    treatment = rng.random(n_samples) < propensity
    control, treated = rng.random(n_samples) < np.array(chances(x))
    stratum = np.where(control != treated, 0, 1 + control)
    y = 5 + x[0] + 0.5 * x[1] + 0.5 * x[2] + np.take(baselines, stratum)
    y += treatment * np.choose(stratum, effects(x)) + rng.normal(size=n_samples)

    nodes, mass = _quadrature()
    low, high = np.sort(chances(nodes), axis=0)
    scores = np.array([high - low, 1 - high, low]) * mass
    shares = pd.Series(scores.sum(axis=1), _TAKERS, name="share")
    present = shares > 0
    totals = pd.Series((scores * effects(nodes)).sum(axis=1), _TAKERS)
    return Dataset(
        X=pd.DataFrame(x.T, columns=["x1", "x2", "x3", "x4"]),
        y=pd.Series(y, name="y"),
        treatment=pd.Series(treatment.astype(int), name="treatment"),
        intermediate=pd.Series(np.where(treatment, treated, control) * 1, name="intermediate"),
        propensity=pd.Series(propensity, name="propensity"),
        strata=pd.Series(pd.Categorical.from_codes(stratum, _TAKERS), name="stratum"),
        shares=shares[present],
        truth=(totals[present] / shares[present]).rename("truth"),
    )


def _truncate(data: Dataset, responders: str) -> Dataset:
    """Read the intermediate as survival, and hide the outcomes of the dead."""
    names = dict(zip(_TAKERS, (responders, "never_survivor", "always_survivor"), strict=True))
    data.update(
        y=data.y.where(data.intermediate == 1),
        strata=data.strata.cat.rename_categories(names),
        shares=data.shares.rename(names),
        truth=data.truth.rename(names)[["always_survivor"]],
    )
    return data


def make_noncompliance(
    n_samples: int = 1000,
    *,
    complier_share: float = 0.4,
    one_sided: bool = False,
    randomized: bool = True,
    random_state: Seed = None,
) -> Dataset:
    """Simulate an instrument: assignment moves the outcome only through the treatment received.

    The strata differ in ways that the covariates do not show, so as-treated and per-protocol
    contrasts are biased and principal ignorability fails.

    Parameters
    ----------
    n_samples : int, default=1000
    complier_share : float, default=0.4
        At most 0.6. A small share makes the instrument weak.
    one_sided : bool, default=False
        Whether controls have no access to the treatment.
    randomized : bool, default=True
        Whether assignment is a coin flip; if not, it is logistic in the covariates.
    random_state : int, optional

    Returns
    -------
    Dataset
        ``X``, ``y``, ``treatment`` and ``intermediate``; the true ``propensity``, each row's latent
        stratum in ``strata``, and the population's ``shares`` and effect (``truth``).

    Examples
    --------
    >>> from skps.datasets import make_noncompliance
    >>> make_noncompliance(random_state=0).truth.round(3).to_dict()
    {'complier': 1.05}
    """
    check_number("complier_share", complier_share, 1e-6, 0.6)

    def chances(x: Array) -> tuple[Array, Array]:
        always = (0.15 + 0.05 * x[1]) * (not one_sided)
        return always, always + complier_share * (1 + 0.3 * x[0])

    def effects(x: Array) -> list[Array]:
        return [1 + 0.5 * x[0], 0 * x[0], 0 * x[0]]

    data = _simulate(n_samples, randomized, random_state, chances, effects, (0, -1, 2))
    data.truth = data.truth[["complier"]]
    return data


def make_principal_strata(
    n_samples: int = 1000,
    *,
    one_sided: bool = False,
    truncated: bool = False,
    randomized: bool = True,
    random_state: Seed = None,
) -> Dataset:
    """Simulate principal ignorability: given the covariates, strata that share a cell are alike.

    Assignment affects every stratum, so the exclusion restriction fails. The intermediate is
    logistic in the covariates in each arm, and the outcome is linear in each cell.

    Parameters
    ----------
    n_samples : int, default=1000
    one_sided : bool, default=False
        Whether the intermediate is 0 in every control. It has no meaning with ``truncated``.
    truncated : bool, default=False
        Whether the outcome is missing where the intermediate is 0.
    randomized, random_state
        As in :func:`make_noncompliance`.

    Returns
    -------
    Dataset
        As from :func:`make_noncompliance`, with an effect for each stratum in ``truth``.

    Examples
    --------
    >>> from skps.datasets import make_principal_strata
    >>> make_principal_strata(one_sided=True, random_state=0).truth.index.tolist()
    ['complier', 'never_taker']
    """

    def chances(x: Array) -> tuple[Array, Array]:
        control = expit(-1.2 + 0.6 * x[0] + 0.6 * x[1]) * (truncated or not one_sided)
        return control, expit(0.7 + 1.4 * x[0] + 0.2 * x[1] + 0.4 * x[2])

    def effects(x: Array) -> list[Array]:
        # Always-takers start 0.6 higher, and so meet the compliers under treatment.
        return [1 + x[0], 0.2 + 0.5 * x[0], 0.4 + x[0]]

    data = _simulate(n_samples, randomized, random_state, chances, effects, (0, 0, 0.6))
    return _truncate(data, "protected") if truncated else data


def make_truncation(
    n_samples: int = 1000,
    *,
    survival_effect: float = 0.1,
    randomized: bool = True,
    random_state: Seed = None,
) -> Dataset:
    """Simulate truncation by death, where those whose survival depends on the arm are frailer.

    The covariates do not show the frailty, so comparing the survivors is biased.

    Parameters
    ----------
    n_samples : int, default=1000
    survival_effect : float, default=0.1
        The share whom the treatment saves or, if negative, kills; from -0.25 to 0.25.
    randomized, random_state
        As in :func:`make_noncompliance`.

    Returns
    -------
    Dataset
        As from :func:`make_noncompliance`; ``y`` is missing for the dead.

    Examples
    --------
    >>> from skps.datasets import make_truncation
    >>> make_truncation(random_state=0).shares.round(2).to_dict()
    {'protected': 0.1, 'never_survivor': 0.25, 'always_survivor': 0.65}
    """
    check_number("survival_effect", survival_effect, -0.25, 0.25)

    def chances(x: Array) -> tuple[Array, Array]:
        control = 0.65 + 0.1 * x[0]
        return control, control + survival_effect

    def effects(x: Array) -> list[Array]:
        return [0.5 + 0.3 * x[1]] * 3

    data = _simulate(n_samples, randomized, random_state, chances, effects, (-2, -2, 0))
    return _truncate(data, "protected" if survival_effect >= 0 else "harmed")
