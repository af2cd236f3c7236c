"""Whether the treatment's effect on a binary surrogate can stand in for that on the outcome."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from skps.inference import (
    EffectEstimator,
    Inference,
    Linearized,
    Result,
    Wald,
    critical_value,
    pool_repeats,
)
from skps.inputs import Array, InputError, Needs, Seed, Study, check_number, listing

from ._auxiliary import AuxiliaryPrincipalEffect
from ._cells import CellEstimator
from ._prentice import prentice_contrasts

__all__ = ["SurrogateEvaluation", "surrogate_effects"]

_MOVED, _UNMOVED = ("complier", "defier"), ("never_taker", "always_taker")
_NAMES = ["effect_on_surrogate", "effect_on_outcome", "complier_plus_defier", "bound_on_outcome"]


def surrogate_effects(shares: Mapping[str, float], effects: Mapping[str, float]) -> pd.Series:
    """Return the rows of :class:`SurrogateEvaluation` for known strata.

    Parameters
    ----------
    shares, effects : dict or Series
        The share of, and the effect on the outcome in, ``complier``, ``defier``, ``never_taker``
        and ``always_taker``. A stratum that is left out of ``shares`` is empty.

    Examples
    --------
    The treatment raises the surrogate, the surrogate raises the outcome, and yet:

    >>> import skps
    >>> shares = {"always_taker": 0.2, "complier": 0.4, "defier": 0.2, "never_taker": 0.2}
    >>> effects = {"always_taker": 0, "complier": 0.1, "defier": -0.3, "never_taker": 0}
    >>> skps.surrogate_effects(shares, effects).round(2).head(2).to_dict()
    {'effect_on_surrogate': 0.2, 'effect_on_outcome': -0.02}
    """
    share, effect = pd.Series(shares, dtype=float), pd.Series(effects, dtype=float)
    _check_strata("shares and effects", share.index, effect.dropna().index)
    if not (share.min() >= 0 and abs(share.sum() - 1) < 0.011):
        raise InputError(f"shares are {listing(share)}. Give proportions that add up to 1.")
    moved = share.reindex(_MOVED, fill_value=0)
    rise = moved["complier"] - moved["defier"]
    movers = effect.reindex(moved.index[moved > 0])
    bound = abs(rise) * movers.get(moved.idxmax(), 0)
    return pd.Series([rise, (share * effect).sum(), movers.sum(), bound], _NAMES, name="estimate")


def _check_strata(what: str, strata: pd.Index, with_effect: pd.Index) -> None:
    if not strata.isin(_MOVED + _UNMOVED).all() or not strata.isin(with_effect).all():
        raise InputError(
            f"{what}: the strata are {listing(strata)}, with effects for {listing(with_effect)}. "
            f"A surrogate is judged by the effect in each of {listing(_MOVED + _UNMOVED)} that "
            "has members, as skps.AuxiliaryPrincipalEffect gives."
        )


@dataclass(frozen=True, eq=False)
class _Rows:
    """Inference on the two direct estimates, the movers' sum, and the bound.

    The bound is a product of two estimates whose correlation is unknown. The product of their
    intervals covers whatever it is, and excludes zero exactly when both do.
    """

    direct: Wald
    movers: Inference
    leading: Inference

    def _join(self, part: str, bound: Any) -> Array:
        return np.r_[getattr(self.direct, part), getattr(self.movers, part), bound]

    @property
    def estimate(self) -> Array:
        return self._join("estimate", abs(self.direct.center[0]) * self.leading.estimate)

    @property
    def std_error(self) -> Array:
        spread = abs(self.direct.center[0]) * self.leading.std_error
        return self._join(
            "std_error", spread + self.direct.std_error[0] * abs(self.leading.estimate)
        )

    @property
    def p_value(self) -> Array:
        return self._join("p_value", np.maximum(self.direct.p_value[0], self.leading.p_value))

    def interval(self, alpha: float) -> tuple[Array, Array]:
        direct, movers = np.array(self.direct.interval(alpha)), self.movers.interval(alpha)
        rise = direct[:, 0] * (-1 if self.direct.center[0] < 0 else 1)
        corners = np.outer(rise, self.leading.interval(alpha))
        return (
            np.r_[direct[0], movers[0], corners.min()],
            np.r_[direct[1], movers[1], corners.max()],
        )


def _sum_of_any(table: pd.DataFrame) -> Wald:
    """Add up rows of a summary, with the largest error that their correlation could give.

    Each error is read from the longer side of its 95% interval, which may be lopsided.
    """
    reach = np.maximum(table["upper"] - table["estimate"], table["estimate"] - table["lower"])
    error = reach.sum() / critical_value(0.05, np.inf)
    return Wald(np.array([table["estimate"].sum()]), np.array([[error**2]]))


class SurrogateEvaluation(CellEstimator, EffectEstimator):
    """Judge a binary surrogate, given as ``intermediate``, by the principal effects.

    A principal surrogate has *causal necessity*, no effect on the outcome where the treatment
    leaves the surrogate alone, and *causal sufficiency*, an effect where it changes it. Even
    then the treatment can raise the surrogate and lower the outcome, if defiers lose more than
    compliers gain. That paradox is ruled out when necessity holds, τ_complier > 0 and
    τ_complier + τ_defier ≥ 0, for then

        effect on the outcome ≥ effect on the surrogate × τ_complier.

    The signs are mirrored for a surrogate that lowers the outcome, and compliers and defiers
    change places if the treatment lowers the surrogate. ``effect()`` has the rows
    ``effect_on_surrogate``, ``effect_on_outcome``, ``complier_plus_defier`` and
    ``bound_on_outcome``, the product above. The first two come straight from the arms. The rest
    are only as good as the assumptions of ``estimator``; one that assumes monotonicity has ruled
    out defiers beforehand.

    Parameters
    ----------
    estimator : estimator, optional
        Any estimator of the effects in every stratum; a copy is fitted to the same data. The
        default is ``AuxiliaryPrincipalEffect(monotonicity=None)``, with the settings below; it
        needs three or more trials, given as ``auxiliary``.
    margin : float, optional
        The largest effect, in the outcome's units, that counts as none. Failing to reject zero
        proves nothing, so necessity is an equivalence test. The default is a tenth of the
        outcome's standard deviation.
    outcome_model, intermediate_model, treatment_model : {"boosting", "forest", "linear"} or model
        Models that adjust the first two rows for X, doubly robustly.
    cv, n_repeats, clip, control, n_jobs, random_state, verbose
        As on every estimator.

    Attributes
    ----------
    estimator_ : estimator
        The fitted copy.
    margin_ : float
        The margin used.

    References
    ----------
    Jiang, Ding and Geng (2016), Principal causal effect identification and surrogate end point
    evaluation by multiple trials.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_surrogate_paradox(100_000, random_state=0)
    >>> roles = {role: data[role] for role in ("treatment", "intermediate", "auxiliary")}
    >>> skps.SurrogateEvaluation(random_state=0).fit(None, data.y, **roles).paradox()
    'present'
    """

    _needs = Needs(
        required=("intermediate",), optional=("auxiliary", "propensity", "cluster", "sample_weight")
    )

    def __init__(
        self,
        estimator: Any = None,
        *,
        margin: float | None = None,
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
        self.estimator = estimator
        self.margin = margin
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

    def _fit_input(self, X: Any, y: Any, roles: dict[str, Any]) -> None:
        if self.margin is not None:
            check_number("margin", self.margin, 0, strict=True)
        estimator = self._copy_estimator()
        self.control = estimator.control
        # The study is read again later, so that its copy of X is not held beside the estimator's.
        if not len(self._learn_study(X, y, roles).auxiliary) and self.estimator is None:
            raise InputError(
                "auxiliary is missing: by default the strata's effects are identified by three or "
                "more trials. Give each row's trial as auxiliary=. For a single trial, choose "
                "assumptions with estimator=, such as skps.TriplyRobustPrincipalEffect() "
                "(monotonicity and principal ignorability given X)."
            )
        self.estimator_ = estimator.fit(X, y, **roles)
        self._fit(self._learn_study(X, y, roles))

    def _copy_estimator(self) -> Any:
        if self.estimator is None:
            shared = {name: getattr(self, name) for name in CellEstimator().get_params()}
            shared |= {"monotonicity": None, "random_state": self._seed}
            return AuxiliaryPrincipalEffect(**shared)
        if not isinstance(self.estimator, EffectEstimator):
            raise InputError(
                f"estimator={self.estimator!r} does not estimate principal effects. Give an "
                "instance such as skps.TriplyRobustPrincipalEffect()."
            )
        estimator = clone(self.estimator)
        if estimator.get_params().get("random_state", 0) is None:
            estimator.set_params(random_state=self._seed)
        return estimator if self.control is None else estimator.set_params(control=self.control)

    def _fit(self, study: Study) -> None:
        strata = getattr(self.estimator_, "strata_", None)
        effects = self.estimator_.effect().dropna().index
        members = pd.Index(["unknown"]) if strata is None else strata.index[strata["estimate"] != 0]
        _check_strata(f"estimator={type(self.estimator_).__name__}", members, effects)
        self._strata = [name for name in _UNMOVED + _MOVED if name in effects]
        fits = []
        for law in self._laws(study):
            chances, totals = law.scores(study)
            arms = np.stack([chances[..., 1], totals.sum(axis=2)], axis=1)
            fits.append(Linearized.mean(arms[..., 1] - arms[..., 0], study.weights).wald(study))
        direct = pool_repeats(fits)
        movers = [name for name in _MOVED if name in effects]
        self._leading = movers[-1] if direct.center[0] < 0 else movers[0]
        self._rows = _Rows(direct, self._sum(movers), self._sum([self._leading]))
        self._result = Result(_NAMES, self._rows)
        self._prentice = prentice_contrasts(study, law.inverse_arm(study).sum(axis=1))
        spread = np.sqrt(np.cov(study.y, aweights=study.weights))
        self.margin_ = float(spread / 10 if self.margin is None else self.margin)

    def _sum(self, strata: list[str]) -> Inference:
        if isinstance(self.estimator_, AuxiliaryPrincipalEffect):
            return self.estimator_._sum_of_effects(dict.fromkeys(strata, 1.0))
        return _sum_of_any(self.estimator_.summary().loc[strata])

    def criteria(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return each criterion's estimate, the limits that judge it, and a ``verdict``.

        A verdict is ``"supported"`` or ``"refuted"`` at the error level ``alpha``, or else
        ``"inconclusive"``; ``"assumed"`` marks what the estimator takes for granted. Necessity
        (two one-sided tests) and the movers' sum use limits at 2·alpha. Sufficiency is refuted
        by an effect that lies within the margin and may be zero.
        """
        check_is_fitted(self)
        check_number("alpha", alpha, 0, 0.25, strict=True)
        effect, margin = self.estimator_.effect(), self.margin_
        narrow, wide = (self.estimator_.conf_int(alpha=a) for a in (2 * alpha, alpha))
        rows: dict[tuple[str, str], tuple[Any, ...]] = {}
        for name in self._strata:
            lower, upper = (narrow if name in _UNMOVED else wide).loc[name]
            small = -margin < lower and upper < margin
            if name in _MOVED:
                key, verdict = "sufficiency", _verdict(lower > 0 or upper < 0, small)
            else:
                key, verdict = "necessity", _verdict(small, lower > margin or upper < -margin)
            rows[key, name] = effect[name], lower, upper, "assumed" if lower == upper else verdict
        movers = self._rows.movers
        ends = np.ravel(movers.interval(2 * alpha))
        least, most = np.sort(ends * np.sign(effect[self._leading]))
        verdict = _verdict(least >= 0, most < 0) if set(_MOVED) <= set(self._strata) else "assumed"
        rows["no_paradox", _NAMES[2]] = movers.estimate[0], *ends, verdict
        index = pd.MultiIndex.from_tuples(rows, names=["criterion", "stratum"])
        return pd.DataFrame(rows.values(), index, ["estimate", "lower", "upper", "verdict"])

    def paradox(self, alpha: float = 0.05) -> str:
        """Say whether the surrogate can mislead about the direction of the effect.

        Returns
        -------
        {"present", "possible", "ruled out", "inconclusive"}
            ``"present"``: the effect on the outcome is significantly opposite to what the
            surrogate predicts. ``"possible"``: necessity or the movers' sum is refuted, so
            another mixture of these strata could show the paradox. ``"ruled out"``: the
            criteria hold, necessity to within the margin.
        """
        verdicts = self.criteria(alpha)["verdict"]
        direct = self._rows.direct
        moves = verdicts["sufficiency", self._leading] == "supported"
        opposite = direct.center[1] * self.estimator_.effect()[self._leading] < 0
        if moves and opposite and (direct.p_value < alpha).all():
            return "present"
        needed = verdicts.drop("sufficiency", level="criterion")
        if (needed == "refuted").any():
            return "possible"
        return "ruled out" if moves and (needed != "inconclusive").all() else "inconclusive"

    def prentice_test(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the arms' difference in mean outcome at each observed level of the surrogate.

        Prentice (1989) asks that both be zero, which ``joint_p_value`` tests. It is shown for
        contrast: the arms are not comparable at a given level, so a principal surrogate can
        fail this test, and one that passes can still mislead.
        """
        check_is_fitted(self)
        return self._prentice.summary(alpha)


def _verdict(supported: bool, refuted: bool) -> str:
    return "supported" if supported else "refuted" if refuted else "inconclusive"
