"""The triply robust estimator of principal effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inference import Linearized, Wald, pool_repeats
from skps.inputs import Array, Seed, Study, check_option, spawn_seed
from skps.nuisance import CrossFitter

from .._arms import own_inverse
from .._strata import DIRECTIONS, Strata, intermediate_scores, is_truncated
from ._base import PrincipalScoreEstimator
from ._cells import Departure, Part, estimands


@dataclass(frozen=True, eq=False)
class Predictions:
    """Out-of-fold 1/π of the own arm (n,), p_z and ψ_z (2, n), μ_zs and its shortfall (n, 2, 2)."""

    inverse: Array
    chances: Array
    psi: Array
    outcomes: Array
    shortfall: Array


def efficient_scores(
    study: Study, strata: Strata, fit: Predictions, departure: Departure, cap: bool
) -> Array:
    """Return per-row scores for each effect times its stratum's share, then for the shares."""
    numerators, denominators = [], []
    for kind in estimands(strata, departure):
        share = strata.share(kind, fit.psi, departure.defier_ratio)
        sides = []
        for arm in (0, 1):
            part = Part.of(strata, kind, arm, fit.chances, departure, cap)
            mean = fit.outcomes[:, arm, part.level]
            member = (study.treatment == arm) & (study.intermediate == part.level)
            residual = np.where(member, (study.y - mean) * fit.inverse, 0)
            correction = part.tilt_correction(
                strata.share(part.responders, fit.psi, departure.defier_ratio),
                fit.psi[arm] if part.level else 1 - fit.psi[arm],
            )
            sides.append(part.tilt * (part.fraction * residual + mean * (share + correction)))
        numerators.append(sides[1] - sides[0])
        denominators.append(share)
    return np.column_stack(numerators + denominators)


def two_model_estimates(
    study: Study, strata: Strata, fit: Predictions, kind: str, cap: bool
) -> dict[str, float]:
    """Estimate one effect from each pair of the three models."""
    share = study.weights @ strata.share(kind, fit.psi)
    plain = normalized = 0.0
    difference = np.zeros(len(study))
    for arm, sign in ((0, -1), (1, 1)):
        part = Part.of(strata, kind, arm, fit.chances, Departure(), cap)
        member = (study.treatment == arm) & (study.intermediate == part.level)
        weights = (study.weights * fit.inverse * part.fraction)[member]
        plain += sign * weights @ study.y[member] / share
        normalized += sign * weights @ study.y[member] / weights.sum()
        difference += sign * fit.outcomes[:, arm, part.level]
    difference *= study.weights / share
    arms = fit.inverse * (study.treatment == np.c_[0:2])
    if kind == "never_taker":
        weighted = arms[strata.high] * (1 - study.intermediate)
    else:
        weighted = strata.share(kind, arms * study.intermediate)
    return {
        "weighting": plain,
        "weighting_normalised": normalized,
        "propensity_and_outcome": difference @ weighted,
        "principal_score_and_outcome": difference @ strata.share(kind, fit.chances),
    }


class TriplyRobustPrincipalEffect(PrincipalScoreEstimator):
    """Effects within principal strata, from cross-fitted efficient influence functions.

    The estimands and assumptions are those of :class:`PrincipalScoreWeighting`. There are three
    models: the propensity π, the intermediate's p_z = P(S = 1 | Z = z, X), and the outcome's
    μ_zs = E[Y | Z = z, S = s, X]. The estimate is consistent if any two are right. For a stratum
    with score e and doubly robust score ψ, seen in one cell under treatment and another under
    control, it is::

        mean(e·(R₁ − R₀) + ψ·(μ₁ − μ₀)) / mean(ψ),   R = 1{in the cell}(Y − μ) / P(cell | X)

    Limits are Fieller's for that ratio, so they hold for a stratum that is nearly empty. They are
    exact in large samples when all three models are consistent, as flexible learners aim to be.

    Parameters
    ----------
    outcome_model, treatment_model, intermediate_model : str or estimator, default="boosting"
        ``"forest"``, ``"boosting"``, ``"linear"`` or any scikit-learn estimator.
    monotonicity : {"auto", "increasing", "decreasing"}, default="auto"
        The one way that the treatment may move the intermediate; by default, as it does on average.
    cv : int, splitter or None, default=5
        The folds; None for no cross-fitting.
    n_repeats : int, default=1
        The number of splits into folds to average over.
    clip : float, default=0.01
        The least that an estimated propensity may be. Unless it is 0, a stratum's estimated
        fraction of a cell is also kept within [-1, 2].
    control : optional
        The control arm's label.
    n_jobs, random_state, verbose : optional
        Workers, the seed, and whether to show progress.

    Attributes
    ----------
    strata_ : DataFrame
        The strata's shares, with 95% limits.
    profile_ : DataFrame
        The mean of each covariate in each stratum.

    References
    ----------
    Jiang, Yang and Ding (2022), Multiply robust estimation of causal effects under principal
    ignorability.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_principal_strata(2000, randomized=False, random_state=0)
    >>> model = skps.TriplyRobustPrincipalEffect(random_state=0).fit(
    ...     data.X, data.y, treatment=data.treatment, intermediate=data.intermediate
    ... )
    >>> (model.effect() - data.truth).abs().lt(0.25).to_dict()
    {'complier': True, 'never_taker': True, 'always_taker': True}
    """

    def __init__(
        self,
        *,
        outcome_model: Any = "boosting",
        treatment_model: Any = "boosting",
        intermediate_model: Any = "boosting",
        monotonicity: str = "auto",
        cv: Any = 5,
        n_repeats: int = 1,
        clip: float = 0.01,
        control: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.outcome_model = outcome_model
        self.treatment_model = treatment_model
        self.intermediate_model = intermediate_model
        self.monotonicity = monotonicity
        self.cv = cv
        self.n_repeats = n_repeats
        self.clip = clip
        self.control = control
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, study: Study) -> None:
        check_option("monotonicity", self.monotonicity, DIRECTIONS)
        truncated = is_truncated(study)
        self._study, self._cap, self._score_models = study, self.clip > 0, []
        self._fits = [self._cross_fit(spawn_seed(self._seed, k)) for k in range(self.n_repeats)]
        psi = np.mean([fit.psi for fit in self._fits], axis=0)
        rise = study.weights @ (psi[1] - psi[0])
        self._strata = strata = Strata.learn(study, self.monotonicity, rise, truncated)
        shares = [strata.shares(study, Linearized.mean(f.psi.T, study.weights)) for f in self._fits]
        self._report(self._ratios([Departure()])[0], pool_repeats(shares), psi)
        strata.check_scores(study, self._fits[0].chances, self._fits[0].psi, self.cv is not None)

    def _cross_fit(self, seed: int) -> Predictions:
        study = self._study
        cv = self.cv if study.X.shape[1] else None
        fitter = CrossFitter(study, cv, seed, n_jobs=self.n_jobs, verbose=self.verbose)
        inverse = own_inverse(study, fitter.propensity(self.treatment_model, self.clip).values)
        by = ("treatment", "intermediate")
        scores = fitter.regress(
            "intermediate_model", self.intermediate_model, by[1], by[:1], shortfall=False
        )
        outcomes = fitter.regress("outcome_model", self.outcome_model, "y", by)
        self._nuisances = fitter.fitted
        self._score_models.append(scores)
        chances = scores.values.T
        psi = intermediate_scores(study, inverse, chances)
        return Predictions(inverse, chances, psi, outcomes.values, outcomes.shortfall)

    def _ratios(self, departures: Sequence[Departure]) -> list[Wald]:
        study = self._study

        def average(fit: Predictions, departure: Departure) -> Linearized:
            scores = efficient_scores(study, self._strata, fit, departure, self._cap)
            return Linearized.mean(scores, study.weights)

        def summarise(fit: Predictions, departure: Departure) -> Wald:
            means = average(fit, departure)
            if fit.shortfall.any():
                bolder = replace(fit, outcomes=fit.outcomes + fit.shortfall)
                means = means.allow_for(average(bolder, departure) - means)
            return means.wald(study)

        return [pool_repeats([summarise(fit, each) for fit in self._fits]) for each in departures]

    def compare_estimators(self) -> pd.DataFrame:
        """Return the estimates that rest on two of the three models, beside the triply robust one.

        The two weighting columns use the propensity and the principal score. A column far from
        the last points to a wrong model among its two.
        """
        check_is_fitted(self)
        study, strata = self._study, self._strata
        kinds = estimands(strata, Departure())
        tables = [
            pd.DataFrame([two_model_estimates(study, strata, fit, k, self._cap) for k in kinds])
            for fit in self._fits
        ]
        table = pd.concat(tables).groupby(level=0).mean().set_axis(strata.names(kinds))
        return table.assign(triply_robust=self.effect())
