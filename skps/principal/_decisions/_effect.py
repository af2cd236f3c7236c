"""Principal-score estimates of the effect of advice on decisions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inference import EffectEstimator, Fieller, Linearized, Result, Wald, pool_repeats
from skps.inputs import (
    Array,
    InputError,
    Levels,
    MonotonicityWarning,
    Needs,
    OverlapWarning,
    Seed,
    Study,
    WeakIdentificationWarning,
    check_complete,
    check_number,
    listing,
    row_blocks,
    warn,
)

from .._cells import CellEstimator, CellLaw, as_event, rarity_floor, tally
from .._strata import FALSE_ALARM
from ._copula import joint_scores
from ._probit import ProbitWeighting
from ._risk import estimands, stratum_names


@dataclass(frozen=True, eq=False)
class _ChanceRatio(Fieller):
    """Fieller's inference on ratios that lie between −1 and 1."""

    @property
    def estimate(self) -> Array:
        return super().estimate.clip(-1, 1)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        kept = [[part for part in s if part[0] <= 1 and part[1] >= -1] for s in self.sets(alpha)]
        ends = np.clip([(s[0][0], s[-1][1]) if s else (-1, 1) for s in kept], -1.0, 1.0)
        return ends[:, 0], ends[:, 1]


def _select(fit: Wald, columns: Array) -> Wald:
    df = np.broadcast_to(fit.df, len(fit.center))[columns]
    return Wald(fit.center[columns], fit.covariance[np.ix_(columns, columns)], df)


class DecisionEffect(CellEstimator, EffectEstimator):
    """The effect of providing an algorithm's advice on decisions, within strata of risk.

    ``treatment`` is whether the advice was shown, ``intermediate`` the decision S, ordered from
    mild to harsh, and ``y`` the bad event. A case is ``safe`` if the event would follow no
    decision, ``risky`` if it would follow all, and otherwise ``preventable`` (by the mildest
    decision r that prevents it, when there are more than two). The effect in a stratum is
    P{S(1) ≥ r} − P{S(0) ≥ r}, where r is the second decision for the safe and the last for the
    risky. Good advice has a negative effect for the safe and a positive one for the preventable.

    The advice must be unconfounded given X and act on the event only through the decision; a
    harsher decision must never cause the event; and X must hold all that the decision maker knows
    about the risk. Then, with m_s = P(Y = 1 | S = s, X), the principal score of stratum r is
    m_(r−1) − m_r, and the effect is the score-weighted mean of the change in decisions.
    :class:`DecisionBounds` drops the last assumption, and :meth:`sensitivity` relaxes it.

    Parameters
    ----------
    outcome_model : {"boosting", "forest", "linear", "probit"} or classifier, default="boosting"
        The model of m_s. It is cross-fitted and corrected by the efficient score, with Fieller's
        intervals, which hold however small a stratum is. ``"probit"`` is instead the published
        estimator: one probit on X and the decision, a logit for the propensity unless that is
        given, and bootstrap errors. It is far more precise in a small stratum, if it is right.
    intermediate_model, treatment_model : {"boosting", "forest", "linear"} or classifier
        Models of the decision and of the advice. With ``"probit"`` they serve only
        :meth:`sensitivity`.
    n_bootstrap : int, default=200
        Resamples, with ``"probit"``.
    clip : float, default=0.01
        The least probability of an arm or a decision that is divided by.
    cv, n_repeats, control, n_jobs, random_state, verbose
        As on every estimator.

    Attributes
    ----------
    strata_ : DataFrame
        The strata's shares, in the shape of ``summary``.
    monotonicity_ : DataFrame
        For each preventable stratum, the ``rows`` whose principal score is negative, the
        ``estimate`` of the stratum's share among them (as a part of everyone), and a one-sided
        ``p_value``. A negative share means that a harsher decision goes with more events.

    References
    ----------
    Imai, Jiang, Greiner, Halen and Shin (2023), Experimental evaluation of algorithm-assisted
    human decision-making.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_assisted_decisions(3000, random_state=0)
    >>> model = skps.DecisionEffect(random_state=0)
    >>> _ = model.fit(data.X, data.y, treatment=data.treatment, intermediate=data.intermediate)
    >>> (model.effect() > 0).to_dict()
    {'safe': False, 'preventable': True, 'risky': True}
    """

    _needs = Needs(required=("intermediate",), intermediate="ordered")

    def __init__(
        self,
        *,
        outcome_model: Any = "boosting",
        intermediate_model: Any = "boosting",
        treatment_model: Any = "boosting",
        n_bootstrap: int = 200,
        cv: Any = 5,
        n_repeats: int = 1,
        clip: float = 0.01,
        control: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.outcome_model = outcome_model
        self.intermediate_model = intermediate_model
        self.treatment_model = treatment_model
        self.n_bootstrap = n_bootstrap
        self.cv = cv
        self.n_repeats = n_repeats
        self.clip = clip
        self.control = control
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, study: Study) -> None:
        event = as_event(study, study.y)
        _check_decisions(study)
        self._study, self._names = study, stratum_names(study)
        self._probit, self._fitted_laws = None, []
        if isinstance(self.outcome_model, str) and self.outcome_model == "probit":
            check_number("n_bootstrap", self.n_bootstrap, 2, integer=True)
            self._probit = ProbitWeighting.fit(study, event, self.clip)
            chances = self._probit.chances(study).T
        else:
            self._fitted_laws = list(self._laws(study, pool_arms=True))
            chances = self._fitted_laws[0].mean[:, 0]
            _check_overlap(study, self._fitted_laws[0])
        (self._estimates,) = self._estimate([np.ones(len(study), dtype=bool)])
        self._result = self._headline(self._estimates, self._probit is None)
        k = len(self._names)
        self.strata_ = Result(self._names, _select(self._estimates, np.arange(-k, 0))).summary()
        self.monotonicity_ = self._check_monotonicity(np.diff(chances, axis=1) > 0)
        small = self.strata_.index[~(self.strata_["lower"] > 0)]
        if len(small) and self._probit is None:
            warn(
                f"These {len(study):,} rows cannot show that anyone is {listing(small)}, so the "
                "effect there may be anything. Merge decisions or, if a probit of y is "
                "credible, give outcome_model='probit'.",
                WeakIdentificationWarning,
            )

    def _scores(self, law: CellLaw, rho: float) -> Array:
        """Score each effect times its stratum's share, and the shares."""
        study = self._study
        floor = rarity_floor(self.clip, np.bincount(study.intermediate) / len(study))
        models = law.arm, law.level, as_event(study, law.mean[:, 0])
        data = study.treatment, study.intermediate, as_event(study, study.y)
        blocks = []
        for rows in row_blocks(len(study), 2 * len(self._names) ** 2, 100_000):
            arm, level, event = (values[rows] for values in models)
            joint = joint_scores(arm, level, event, tuple(v[rows] for v in data), rho, floor)
            blocks.append(estimands(joint[:, 1] - joint[:, 0], joint[:, 0].sum(axis=1)))
        return np.concatenate(blocks)

    def _robust(self, laws: list[CellLaw], groups: list[Array], rho: float = 0.0) -> list[Wald]:
        parts = [self._study if rows.all() else self._study.take(rows) for rows in groups]

        def average(law: CellLaw) -> list[Linearized]:
            scores = self._scores(law, rho)
            return [
                Linearized.mean(scores[r], p.weights) for r, p in zip(groups, parts, strict=True)
            ]

        def summarise(law: CellLaw) -> list[Wald]:
            means = average(law)
            if np.any(law.shortfall):
                bolder = np.clip(law.mean + law.shortfall, self._study.y.min(), self._study.y.max())
                pairs = zip(means, average(replace(law, mean=bolder)), strict=True)
                means = [mean.allow_for(other - mean) for mean, other in pairs]
            return [mean.wald(part) for mean, part in zip(means, parts, strict=True)]

        return [pool_repeats(fits) for fits in zip(*map(summarise, laws), strict=True)]

    def _estimate(self, groups: list[Array]) -> list[Wald]:
        if self._probit is None:
            return self._robust(self._fitted_laws, groups)
        return self._probit.estimate(
            groups, self.n_bootstrap, self._seed, self.n_jobs, self.verbose
        )

    def _effects(self, fit: Wald, columns: Array, ratios: bool) -> Wald | Fieller:
        k = len(self._names)
        if ratios:
            return _ChanceRatio(_select(fit, np.r_[columns, columns % k - k]))
        return _select(fit, columns)

    def _headline(self, fit: Wald, ratios: bool) -> Result:
        k = len(self._names)
        inference = self._effects(fit, np.arange(k), ratios)
        return Result(self._names, inference, {"share": fit.center[-k:]})

    def _check_monotonicity(self, negative: Array) -> pd.DataFrame:
        study, columns = self._study, np.arange(1 - len(self._names), -1)
        if self._probit is None:
            scores = self._scores(self._fitted_laws[0], 0.0)[:, columns] * negative
            fit = Linearized.mean(scores, study.weights).wald(study)
        else:
            # A probit's score has one sign in every row.
            fit = _select(self._estimates, columns)
            fit = replace(fit, center=np.minimum(fit.center, 0))
        table = pd.DataFrame(
            {
                "rows": negative.sum(axis=0),
                "estimate": fit.center,
                "p_value": np.where(fit.center < 0, fit.p_value / 2, 1.0),
            },
            index=self._names[1:-1],
        )
        for name, row in table[table["p_value"] < FALSE_ALARM].iterrows():
            warn(
                f"A harsher decision goes with more events in {row['rows']:,.0f} of "
                f"{len(study):,} rows (the score of {name!r} is negative, p = "
                f"{row['p_value']:.1g}). Check that intermediate runs from mild to harsh and that "
                "y = 1 is the bad event; if so, see sensitivity() or use skps.DecisionBounds.",
                MonotonicityWarning,
            )
        return table

    def by_decision(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the change in the chance of each decision, indexed by decision and stratum."""
        check_is_fitted(self)
        index = pd.MultiIndex.from_product(
            [self._study.labels("intermediate"), self._names], names=["decision", "stratum"]
        )
        columns = len(self._names) + np.arange(len(index))
        inference = self._effects(self._estimates, columns, self._probit is None)
        return Result(index, inference).summary(alpha)

    def subgroups(self, by: Any, *, alpha: float = 0.05) -> pd.DataFrame:
        """Return ``summary`` within groups, from the models of the whole sample.

        ``by`` is the label of a column of X, or one value for each row. It should be a function
        of X, as the principal scores must hold within each group.
        """
        check_is_fitted(self)
        groups = _read_groups(self._study, by)
        fits = self._estimate(list(groups.values()))
        tables = [self._headline(fit, self._probit is None).summary(alpha) for fit in fits]
        return pd.concat(tables, keys=list(groups), names=["group", "stratum"])

    def sensitivity(
        self, rho: float | Sequence[float] = (-0.2, 0.0, 0.2, 0.4, 0.6), *, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Return the effects if the decision maker knows more about the risk than X holds.

        ``rho`` is the correlation, given X, between normal variables that order the decision and
        the risk. It is positive if harsher decisions go to riskier cases. There is a row for each
        ``rho`` and ``stratum``; a negative ``share`` shows that the data contradict that ``rho``.
        The estimates use the efficient score even with ``"probit"``, whose row for zero therefore
        differs from ``summary``.
        """
        check_is_fitted(self)
        study, laws = self._study, self._fitted_laws
        grid = np.atleast_1d(rho).tolist()
        for value in grid or [rho]:
            check_number("rho", value, -0.95, 0.95)
        if self._probit is not None:
            mean = study.y.min() + np.ptp(study.y) * self._probit.chances(study).T[:, None]
            laws = [CellLaw(*self._assignment(fitter), mean) for fitter in self._fitters(study)]
        everyone = [np.ones(len(study), dtype=bool)]
        tables = [self._headline(self._robust(laws, everyone, r)[0], True) for r in grid]
        summaries = [table.summary(alpha) for table in tables]
        return pd.concat(summaries, keys=grid, names=["rho", "stratum"]).reset_index()

    def _score(self, study: Study) -> float:
        if self._probit is None:
            return super()._score(study)
        chance = self._probit.chances(study)[study.intermediate, np.arange(len(study))]
        own = np.where(as_event(self._study, study.y) == 1, chance, 1 - chance)
        return float(np.average(np.log(own.clip(1e-12)), weights=study.weights))


def _check_decisions(study: Study) -> None:
    for label, count in zip(study.labels("intermediate"), tally(study)[0].sum(axis=0), strict=True):
        if count < 10:
            raise InputError(
                f"intermediate is {label!r} in only {count} rows, too few to learn the risk under "
                "that decision. Merge it with a neighbouring level."
            )


def _check_overlap(study: Study, law: CellLaw) -> None:
    chances = np.einsum("nz,nzs->ns", law.arm, law.level)
    count = int((chances < rarity_floor(0.01, chances.mean(axis=0))).any(axis=1).sum())
    if count > 0.05 * len(study):
        warn(
            f"Overlap is poor: {count:,} of {len(study):,} rows almost never get one of the "
            "decisions, so their risk under it leans on outcome_model. Merge levels of "
            "intermediate, or use skps.DecisionBounds.",
            OverlapWarning,
        )


def _read_groups(study: Study, by: Any) -> dict[Any, Array]:
    values = study.variable("by", by)
    check_complete("by", values)
    levels = Levels.learn(values)
    codes = levels.encode("by", values)
    groups = {}
    for code, label in enumerate(levels.labels):
        groups[label] = member = codes == code
        least = np.bincount(study.treatment[member], minlength=2).min()
        if least < 10 or (study.cluster is not None and np.ptp(study.cluster[member]) == 0):
            raise InputError(
                f"by has {len(levels):,} groups, and {label!r} has {least} rows in one arm or lies "
                "in one cluster. Merge groups, so each has 10 rows an arm and several clusters."
            )
    return groups
