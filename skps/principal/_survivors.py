"""Bounds on the effect among those who would survive in either arm."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skps.inference import Bounds, BoundsEstimator, Linearized
from skps.inputs import (
    Array,
    AssumptionWarning,
    InputError,
    Needs,
    Seed,
    Study,
    WeakIdentificationWarning,
    check_number,
    check_option,
    warn,
)
from skps.nuisance import CrossFitter, NuisanceScore

from ._arms import ArmWeights, folds_for
from ._strata import (
    DIRECTIONS,
    FALSE_ALARM,
    Strata,
    cell_counts,
    check_survivors,
    describe_counts,
    warn_of_reversal,
)
from ._trimming import Atoms, End, lower_bound

__all__ = ["SurvivorBounds"]

# Trimming a small sample leaves its bounds too narrow, so a group needs this many in each arm.
_LEAST_SURVIVORS = 40


@dataclass(frozen=True, eq=False)
class _DebiasedBounds(Bounds):
    """Limits start from bounds corrected for bias; those shown are the sample's ``sharp`` ones."""

    sharp: Any = None

    @property
    def estimates(self) -> tuple[Array, Array]:
        return self.sharp[:1], self.sharp[1:]


class SurvivorBounds(NuisanceScore, BoundsEstimator):
    """Sharp bounds on the survivor average causal effect, E[Y(1) − Y(0) | S(1) = S(0) = 1].

    ``intermediate`` is survival S, and the outcome is ignored where it is 0. Treatment must be as
    good as random given X. Under monotonicity the survivors of the arm with fewer are all
    always-survivors, and make up a known fraction of the other arm's. That arm's mean for them
    lies between the means of its lowest and of its highest outcomes, taking exactly that fraction
    and splitting ties.

    ``conf_int`` is the interval of Imbens and Manski, with influence-function errors. It covers
    the effect wherever it lies within the bounds. Trimming a sample leaves the bounds too narrow on
    average, most of all for a discrete outcome, so the limits also move out by that bias.

    Parameters
    ----------
    monotonicity : {"auto", "increasing", "decreasing", None}, default="auto"
        The one way that the treatment may move survival; by default, as it does on average. The arm
        that is trimmed is always the one seen to have more survivors, and a stated direction is
        tested. None assumes nothing, and trims both arms.
    dominance : {None, "higher", "lower"}, default=None
        Assume that in each arm the always-survivors' outcomes are stochastically higher, or lower,
        than those of its other survivors.
    method : {"trimming", "range"}, default="trimming"
        ``"range"`` is the bounded-outcome formula, which uses only the survivors' means and
        ``outcome_range``. It is the same for a binary outcome, and otherwise wider.
    outcome_range : (low, high), optional
        The values that the outcome can take; (0, 1) for a binary one. Limits respect it.
    n_groups : int, default=5
        The bounds are tightened by trimming within at most this many groups: the distinct rows of
        X if they are that few, or else quantiles of the outcome predicted from X. Each group has
        at least 40 survivors in each arm. With 1, X serves only the propensity.
    outcome_model : str or estimator, default="linear"
        Predicts the outcome, out of fold. A poor model only leaves the bounds wider.
    treatment_model : str or estimator, default="linear"
        The propensity, which must be right. The errors allow for estimating a logit, and treat any
        other model as known.
    cv : "auto", int, splitter or None, default="auto"
        The folds. By default there are 5, and a logit for the propensity is fitted once.
    clip : float, default=0.01
        The least that an estimated propensity may be.
    control : optional
        The control arm's label.
    n_jobs, random_state, verbose : optional
        Workers, the seed, and whether to show progress.

    Attributes
    ----------
    strata_ : DataFrame or None
        The strata's shares, with 95% limits; None without monotonicity.
    groups_ : Series
        Each row's group.

    References
    ----------
    Zhang and Rubin (2003); Lee (2009); Imbens and Manski (2004).

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.load_ards()
    >>> model = skps.SurvivorBounds().fit(
    ...     None, data.y, treatment=data.treatment, intermediate=data.intermediate
    ... )
    >>> model.bounds().round(3)
                     lower  upper
    always_survivor -0.176 -0.019
    """

    _needs = Needs(required=("intermediate",), outcome_gaps=True)

    def __init__(
        self,
        *,
        monotonicity: str | None = "auto",
        dominance: str | None = None,
        method: str = "trimming",
        outcome_range: tuple[float, float] | None = None,
        n_groups: int = 5,
        outcome_model: Any = "linear",
        treatment_model: Any = "linear",
        cv: Any = "auto",
        clip: float = 0.01,
        control: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.monotonicity = monotonicity
        self.dominance = dominance
        self.method = method
        self.outcome_range = outcome_range
        self.n_groups = n_groups
        self.outcome_model = outcome_model
        self.treatment_model = treatment_model
        self.cv = cv
        self.clip = clip
        self.control = control
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, study: Study) -> None:
        check_option("monotonicity", self.monotonicity, (*DIRECTIONS, None))
        check_option("dominance", self.dominance, (None, "higher", "lower"))
        check_option("method", self.method, ("trimming", "range"))
        check_number("n_groups", self.n_groups, 1, integer=True)
        check_survivors(study)
        study = _hide_the_dead(study)
        low, high = self._range(study)
        atoms = (
            Atoms.extreme(study.y, low, high) if self.method == "range" else Atoms.observed(study.y)
        )

        cv = folds_for(study, "treatment_model", self.treatment_model, self.cv)
        fitter = self._fitter(study, cv)
        arms = ArmWeights.fit(fitter, self.treatment_model, self.clip)
        self._nuisances = fitter.fitted
        del fitter  # It holds a copy of X.
        groups = self._group(study)
        self.groups_ = pd.Series(groups, study.index, name="group")
        survival = arms.means(study.intermediate)
        self.strata_ = None if self.monotonicity is None else self._shares(arms, survival, groups)

        ends = self._ends(atoms, arms, groups)
        span = np.array([low - high, high - low])
        if ends is None:
            values, bias, errors, df = span, np.zeros(2), np.zeros(2), np.inf
        else:
            wald = Linearized.stack([ends[0].estimate, -ends[1].estimate]).wald(study)
            bias = np.array([ends[0].bias, -ends[1].bias])
            values, errors, df = wald.center, wald.std_error, float(np.min(wald.df))
        if self.monotonicity is None and not _some_always_survive(study, survival):
            errors = np.full(2, np.inf if ends else 0)
        lower, upper = (values - bias)[:, None]
        self._result = _DebiasedBounds(
            ["always_survivor"], lower, upper, errors[:1], errors[1:], df, tuple(span), values
        )

    def _fitter(self, study: Study, cv: Any) -> CrossFitter:
        return CrossFitter(study, cv, self._seed, n_jobs=self.n_jobs, verbose=self.verbose)

    def _range(self, study: Study) -> tuple[float, float]:
        if self.outcome_range is None:
            if self.method == "range" and not study.binary_outcome:
                raise InputError("method='range' needs outcome_range=(low, high). Give it.")
            return (0, 1) if study.binary_outcome else (-np.inf, np.inf)
        if np.shape(self.outcome_range) != (2,):
            raise InputError(f"outcome_range={self.outcome_range!r} is not a pair (low, high).")
        low, high = self.outcome_range
        check_number("outcome_range[0]", low)
        check_number("outcome_range[1]", high, low, strict=True)
        if count := int(((study.y < low) | (study.y > high)).sum()):
            raise InputError(
                f"y is outside outcome_range={self.outcome_range!r} in {count:,} rows. Widen it."
            )
        return low, high

    def _group(self, study: Study) -> Array:
        alive = study.intermediate == 1

        def large_enough(groups: Array) -> bool:
            cells = (2 * groups + study.treatment)[alive]
            return np.bincount(cells, minlength=2 * groups.max() + 2).min() >= _LEAST_SURVIVORS

        most = min(self.n_groups, cell_counts(study)[:, 1].min() // _LEAST_SURVIVORS)
        if study.X.shape[1] and most > 1:
            if len(set(map(tuple, study.X[:100].tolist()))) <= most:
                groups = pd.DataFrame(study.X).groupby(list(range(study.X.shape[1]))).ngroup()
                if groups.max() < most and large_enough(groups.to_numpy()):
                    return groups.to_numpy()
            fitter = self._fitter(study, 5 if isinstance(self.cv, str) else self.cv)
            predicted = fitter.regress("outcome_model", self.outcome_model, shortfall=False).values
            self._nuisances |= fitter.fitted
            for count in range(most, 1, -1):
                edges = np.quantile(predicted[alive], np.arange(1, count) / count)
                if large_enough(groups := pd.factorize(np.digitize(predicted, edges), True)[0]):
                    return groups
        return np.zeros(len(study), dtype=int)

    def _shares(self, arms: ArmWeights, survival: Linearized, groups: Array) -> pd.DataFrame:
        study, direction = arms.study, str(self.monotonicity)
        strata = Strata.learn(study, direction, np.diff(survival.value)[0], truncated=True)
        shares = strata.shares(study, survival)
        strata.check_direction(study, direction, shares)
        strata.check_strength(study, shares, ("always_taker",))
        for group in range(groups.max() + 1 if shares.center[0] >= 0 else 0):
            rows = groups == group
            rates = arms.means(study.intermediate * rows) / arms.means(rows)
            rise = strata.share("complier", rates).wald(study)
            if rise.center[0] < 0 and rise.p_value[0] < FALSE_ALARM:
                warn_of_reversal(study, rows, "The bounds assume one direction within each group.")
        return strata.table(shares)

    def _ends(self, atoms: Atoms, arms: ArmWeights, groups: Array) -> list[End] | None:
        """Bound the effect and minus the effect from below, unless no one need always survive."""

        def solve(groups: Array, barred: int) -> list[End] | None:
            ends, monotone = [], self.monotonicity is not None
            for sign in (1, -1):
                trimmed = (-sign != barred, sign != barred)
                end = lower_bound(atoms, arms, groups, (-sign, sign), trimmed, monotone)
                if end is None:
                    return None
                ends.append(end)
            return ends

        tightened = solve(groups, 0)
        if self.dominance is None:
            return tightened
        # Dominance overall need not hold within groups, so the two pairs of bounds are intersected.
        ranked = solve(0 * groups, 1 if self.dominance == "higher" else -1)
        if ranked is None or tightened is None:
            return tightened
        pairs = zip(ranked, tightened, strict=True)
        ends = [max(pair, key=lambda end: end.estimate.value[0]) for pair in pairs]
        overshoot = ends[0].estimate + ends[1].estimate
        if overshoot.value[0] <= 0:
            return ends
        if overshoot.wald(arms.study).p_value[0] < FALSE_ALARM:
            warn(
                f"The data contradict dominance={self.dominance!r}: its bounds miss those from "
                f"{groups.max() + 1} groups of X. They are reported untightened; prefer None.",
                AssumptionWarning,
            )
        return ranked

    def _score(self, study: Study) -> float:
        return super()._score(_hide_the_dead(study))


def _hide_the_dead(study: Study) -> Study:
    return replace(study, y=np.where(study.intermediate == 1, study.y, np.nan))


def _some_always_survive(study: Study, survival: Linearized) -> bool:
    """Test that the survival rates add up to more than one, and warn if they may not."""
    least = (survival[0] + survival[1] - 1).wald(study)
    if least.center[0] > 3 * least.std_error[0]:
        return True
    warn(
        f"Without monotonicity there may be next to no always-survivors: {describe_counts(study)}. "
        "The limits are the whole range of the effect. Assume monotonicity if it is plausible.",
        WeakIdentificationWarning,
    )
    return False
