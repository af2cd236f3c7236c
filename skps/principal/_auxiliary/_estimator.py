"""The estimator of principal effects from an auxiliary variable."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from skps.inference import EffectEstimator, Inference, Linearized, Result, pool_repeats
from skps.inputs import (
    Array,
    AssumptionWarning,
    Needs,
    Seed,
    Study,
    WeakIdentificationWarning,
    check_number,
    check_option,
    listing,
    warn,
)

from .._cells import CellEstimator, tally
from .._strata import DIRECTIONS, FALSE_ALARM
from ._moments import (
    BINARY_NAMES,
    check_monotonicity,
    choose_direction,
    choose_model,
    level_moments,
)
from ._profile import Optimum, Profile
from ._search import fit_moments


class AuxiliaryPrincipalEffect(CellEstimator, EffectEstimator):
    """Principal effects from a discrete auxiliary variable, or from several trials.

    The estimands are E[Y(1) − Y(0) | U] in the strata U = (S(0), S(1)) of a discrete
    intermediate. Neither the exclusion restriction nor principal ignorability is assumed. Instead,
    the variable W given as ``auxiliary`` changes the mixture of strata but not their mean
    outcomes, and the treatment is unconfounded given W and X. With π_ul the share of stratum u
    at W = l and δ_zu its mean in arm z,

        P(S = s | z, l) = Σ π_ul   and   E[Y·1{S = s} | z, l] = Σ π_ul δ_zu,

    over the strata with S(z) = s. These are solved by weighted minimum distance, with means
    within the outcome's range and shares nonnegative up to sampling error. The mixtures must
    differ enough between the levels (the rank condition). A binary intermediate needs two levels
    with monotonicity and three without; one that is constant under control needs as many as it
    has values. Intervals come from the profile of the distance, and widen as identification
    weakens.

    Strata of a binary intermediate are ``complier``, ``never_taker``, ``always_taker`` and
    ``defier``; others are named as in ``"low to high"``. Those that would fall in an empty cell
    are left out.

    Parameters
    ----------
    monotonicity : {"auto", "increasing", "decreasing", None}, default="auto"
        The one way that the treatment may move the intermediate; by default, as it does on
        average. The compliers are those it moves. None allows both ways; then the compliers are
        those whose intermediate it raises.
    n_init : int, default=20
        Starting points, where the intermediate alone does not fix the shares.
    outcome_model, intermediate_model, treatment_model : {"boosting", "forest", "linear"} or model
        Models that adjust each level's moments for X, doubly robustly. X may be None in trials.
    cv, n_repeats, clip, control, n_jobs, random_state, verbose
        As on every estimator.

    Attributes
    ----------
    strata_ : DataFrame
        The strata's overall shares, in the shape of ``summary``.
    shares_, means_ : DataFrame
        The shares within each auxiliary level, and each stratum's mean outcome in each arm.
    fit_test_ : Series
        The ``statistic``, ``df`` and ``p_value`` of the test that one set of means fits every
        level. Without spare moments there is nothing to test, and ``p_value`` is NaN.

    Notes
    -----
    The ``strength`` column of ``summary`` checks the rank condition for each effect. Like a
    first-stage F statistic, it is near 1 when the mixtures differ only by chance.

    References
    ----------
    Jiang, Ding and Geng (2016), Principal causal effect identification and surrogate end point
    evaluation by multiple trials.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_multiple_trials(20_000, random_state=0)
    >>> roles = {role: data[role] for role in ("treatment", "intermediate", "auxiliary")}
    >>> model = skps.AuxiliaryPrincipalEffect().fit(None, data.y, **roles)
    >>> bool((model.effect() - data.truth).abs().max() < 0.1)
    True
    """

    _needs = Needs(required=("intermediate", "auxiliary"), intermediate="ordered")

    def __init__(
        self,
        *,
        monotonicity: str | None = "auto",
        n_init: int = 20,
        outcome_model: Any = "boosting",
        intermediate_model: Any = "boosting",
        treatment_model: Any = "boosting",
        cv: Any = 5,
        n_repeats: int = 1,
        clip: float = 0.01,
        control: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.monotonicity = monotonicity
        self.n_init = n_init
        self.outcome_model = outcome_model
        self.intermediate_model = intermediate_model
        self.treatment_model = treatment_model
        self.cv = cv
        self.n_repeats = n_repeats
        self.clip = clip
        self.control = control
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, study: Study) -> None:
        check_option("monotonicity", self.monotonicity, (*DIRECTIONS, None))
        check_number("n_init", self.n_init, 1, integer=True)
        cells = np.argwhere(tally(study).any(axis=0))
        center = float(np.average(study.y, weights=study.weights))
        unit = float(np.average((study.y - center) ** 2, weights=study.weights)) ** 0.5
        moments = pool_repeats(
            [level_moments(study, law, cells, center, unit) for law in self._laws(study)]
        )
        direction = choose_direction(study, cells, moments, self.monotonicity)
        model = choose_model(study, cells, direction)
        if direction:
            check_monotonicity(study, model, moments, direction)
        y = (study.y - center) / unit
        distance, modes = fit_moments(study, model, moments, y, self.n_init, self._seed)
        self._optimum = Optimum(distance, modes, float(moments.df))
        self._unit, self._names = unit, _stratum_names(study, model.strata, direction)

        profile = self._profile(np.eye(len(self._names)))
        self._result = Result(self._names, profile, {"strength": profile.strength})
        shares, means = model.split(self._optimum.modes[0][0])
        self.strata_ = Result(self._names, _share_profile(study, self._optimum, shares)).summary()
        shares = shares / shares.sum(axis=1, keepdims=True)
        self.shares_ = pd.DataFrame(shares, list(study.labels("auxiliary")), self._names)
        self.means_ = pd.DataFrame(center + unit * means.T, self._names, self.treatment_levels_)
        self.fit_test_ = _test_fit(self._optimum)
        if weak := [n for n, f in zip(self._names, profile.strength, strict=True) if f < 5]:
            warn(
                f"The rank condition is weak for {listing(weak)} (strength "
                f"{profile.strength.min():.1f}): such a stratum is rare, or its share barely "
                f"varies over the {model.n_levels} levels of auxiliary. Rely on the intervals, not "
                "the estimates; levels that differ more would narrow them.",
                WeakIdentificationWarning,
            )

    def _profile(self, weights: Array) -> Profile:
        """Profile sums of the effects, with a row of ``weights`` for each."""
        distance = self._optimum.distance
        rows = np.hstack([np.zeros((len(weights), distance.model.n_shares)), -weights, weights])
        reach = float(np.abs(weights).sum(axis=1).max() * (distance.high - distance.low)[-1])
        return Profile(self._optimum, rows, np.zeros(len(rows)), (-reach, reach), self._unit)

    def _sum_of_effects(self, weights: Mapping[str, float]) -> Inference:
        return self._profile(np.array([[weights.get(name, 0.0) for name in self._names]]))


def _stratum_names(study: Study, strata: Array, direction: int) -> list[str]:
    labels = study.labels("intermediate")
    if len(labels) == 2:
        return [BINARY_NAMES[tuple(pair)] for pair in strata[:, :: direction or 1]]
    return [f"{labels[control]} to {labels[treated]}" for control, treated in strata]


def _share_profile(study: Study, optimum: Optimum, shares: Array) -> Profile:
    """Average the shares over the levels, whose sizes are estimates too."""
    sizes = np.bincount(study.auxiliary, study.weights) / len(study)
    rows = np.kron(np.r_[sizes, 0, 0], np.eye(shares.shape[1]))
    slack = Linearized.mean(shares[study.auxiliary], study.weights).wald(study).std_error
    return Profile(optimum, rows / (sizes @ shares).sum(), slack, (0.0, 1.0))


def _test_fit(optimum: Optimum) -> pd.Series:
    distance = optimum.distance
    statistic, df = distance.misfit(*optimum.modes[0])
    p_value = float(fdtrc(df, optimum.df, statistic / df)) if df else np.nan
    if p_value < FALSE_ALARM:
        warn(
            f"One set of stratum means does not fit all {distance.model.n_levels} levels of "
            f"auxiliary (χ² = {statistic:.1f} on {df} degrees of freedom, p = {p_value:.1g}). The "
            "levels may affect y directly, or monotonicity may fail. Keep the comparable levels.",
            AssumptionWarning,
        )
    return pd.Series({"statistic": statistic, "df": df, "p_value": p_value})
