"""Effects under noncompliance when some outcomes are missing."""

from typing import Any

import numpy as np

from skps.inference import (
    EffectEstimator,
    Fieller,
    Linearized,
    Result,
    Wald,
    doubly_robust_means,
)
from skps.inputs import (
    Array,
    AssumptionWarning,
    MonotonicityWarning,
    Needs,
    NotIdentifiedError,
    Seed,
    Study,
    WeakIdentificationWarning,
    warn,
)
from skps.nuisance import CrossFitter

from ._assumption import StatedAssumption
from ._latent import LatentMeans
from ._nonignorable import outcome_levels
from ._nuisances import check_respondents
from ._standardize import standardize_respondents

_NAMES = ["intention_to_treat", "complier"]
_CELLS = ("treatment", "intermediate")


class MissingOutcomeComplierEffect(StatedAssumption, EffectEstimator):
    """The intention-to-treat and complier effects, under a stated assumption about gaps in ``y``.

    ``treatment`` is the assignment Z and ``intermediate`` the treatment received D, which has no
    gaps. R marks an observed outcome. Z must be randomised or unconfounded given ``X``; there are
    no defiers; and Z affects Y only through D. The complier effect is the intention-to-treat
    effect over the share of compliers. The intervals invert tests that hold however small it is.

    ``"mar"``: R ⊥ Y given Z, D and X. The estimate is doubly robust, for any outcome.

    ``"latent_ignorable"``: R ⊥ Y given Z, X and the compliance stratum, and Z does not affect the
    response of never-takers or always-takers. With Δ the effect of Z, the complier effect is
    Δ(YRD)/Δ(RD) − Δ(YR(1 − D))/Δ(R(1 − D)). The two ratios are the compliers' means, and are
    kept within the range of the observed outcomes. With ``X``, each Δ is doubly robust, and the
    compliers who respond are standardized to the covariates of all compliers. That step is right
    if their mean outcome, or their inverse chance of response, is linear in X and in the
    predictions of ``outcome_model`` and ``response_model``.

    ``"nonignorable"``: R ⊥ Z given D, Y and X, for a binary outcome. The model and the intervals
    are those of :class:`MissingOutcomeACE`, with the pair (D, Y) as the outcome. One-sided
    noncompliance does not identify it.

    Parameters
    ----------
    assumption : {"mar", "latent_ignorable", "nonignorable"}
        It must be stated: the data cannot choose.
    outcome_model, response_model, intermediate_model, treatment_model : default="boosting"
        Models of the respondents' outcome, of response, of D and of Z, used if there is ``X``.
        ``"nonignorable"`` has logistic models of its own, and uses only the last.
    cv, n_repeats, clip, control, n_jobs, random_state, verbose
        As on every estimator.

    Attributes
    ----------
    complier_share_ : float
        The effect of Z on D.
    on_boundary_, propensity_weighted_, unconstrained_effect_, assumption_p_value_
        For ``"nonignorable"``, as on :class:`MissingOutcomeACE`.

    References
    ----------
    Yau and Little (2001); Frangakis and Rubin (1999); Imai (2009).

    Examples
    --------
    >>> from skps import MissingOutcomeComplierEffect
    >>> from skps.datasets import make_missing_noncompliance
    >>> data = make_missing_noncompliance(20_000, assumption="latent_ignorable", random_state=0)
    >>> model = MissingOutcomeComplierEffect("latent_ignorable").fit(
    ...     None, data.y, treatment=data.treatment, intermediate=data.intermediate
    ... )
    >>> print(model.effect().round(1)["complier"], data.truth["complier"])
    0.2 0.2
    """

    _needs = Needs(required=("intermediate",), outcome_gaps=True)
    _assumptions = ("mar", "latent_ignorable", "nonignorable")

    def __init__(
        self,
        assumption: str | None = None,
        *,
        outcome_model: Any = "boosting",
        response_model: Any = "boosting",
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
        self.assumption = assumption
        self.outcome_model = outcome_model
        self.response_model = response_model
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
        self._check_assumption()
        check_respondents(study)
        _check_first_stage(study)
        if self.assumption == "mar":
            self._fit_at_random(study)
        elif self.assumption == "latent_ignorable":
            self._fit_latent(study)
        else:
            self._fit_nonignorable(study)

    def _fit_at_random(self, study: Study) -> None:
        check_respondents(study, _CELLS)
        fit = self._cross_fit(study, self._at_random)
        self._report_share(float(fit.estimate[1]), _z_scores(fit)[1])
        # The first ratio's denominator is the constant 1, which makes its interval Wald's.
        pick = np.eye(len(fit.center))[[0, 0, 0, 1]] * [[1], [1], [0], [1]]
        center, covariance = pick @ fit.center + [0, 0, 1, 0], pick @ fit.covariance @ pick.T
        self._result = Result(_NAMES, Fieller(Wald(center, covariance, np.ravel(fit.df)[0])))

    def _models(self, fitter: CrossFitter) -> tuple[Array, Array, Array]:
        """Return P(D), P(response) and the respondents' mean, each by row, Z and D."""
        model = self.intermediate_model
        uptake = fitter.regress(
            "intermediate_model", model, "intermediate", ("treatment",), shortfall=False
        ).values
        return np.stack([1 - uptake, uptake], axis=-1), *self._respondents(fitter, _CELLS)

    def _at_random(self, fitter: CrossFitter) -> Linearized:
        """Estimate the effects of assignment on the outcome and on the treatment received."""
        study, arms = fitter.study, self._assignment(fitter)
        received, response, outcome = self._models(fitter)
        own = (np.arange(len(study)), study.treatment, study.intermediate)
        inverse = study.observed / self._clip_response(study, response[own])

        def effect(y: Array | float, model: Array) -> Linearized:
            completed = model[own] + inverse * (y - model[own])
            return _effect(study, arms, completed, (received * model).sum(axis=-1))

        itt = effect(np.nan_to_num(study.y), outcome)
        if (shortfall := fitter.fitted["outcome_model"].shortfall).any():
            itt = itt.allow_for(effect(0, shortfall))
        return Linearized.stack([itt, _effect(study, arms, study.intermediate, received[..., 1])])

    def _fit_latent(self, study: Study) -> None:
        fit = self._cross_fit(study, self._latent)
        for label, size in zip(study.labels("intermediate"), fit.estimate[2:4], strict=True):
            if abs(size) < 1e-12:
                raise NotIdentifiedError(
                    "The arms have the same share of rows with an observed outcome and "
                    f"intermediate {label!r}, so no complier's outcome is seen there. "
                    "Use skps.MissingOutcomeBounds."
                )
        untreated, treated, strength = _z_scores(fit)[2:]
        self._report_share(float(fit.estimate[4]), strength)
        if strength > 10**0.5:
            _check_responding_compliers(min(-untreated, treated))
        means = LatentMeans(fit, float(np.nanmax(study.y) - np.nanmin(study.y)))
        self._result = Result(_NAMES, means, {"on_boundary": means.on_boundary})

    def _latent(self, fitter: CrossFitter) -> Linearized:
        """Estimate the moments of ``LatentMeans``."""
        study, arms = fitter.study, self._assignment(fitter)
        received, response, outcome = self._models(fitter)
        del fitter.features  # They hold copies of X.
        low, high = np.nanmin(study.y), np.nanmax(study.y)
        y, outcome = (np.nan_to_num((v - low) / (high - low)) for v in (study.y, outcome))
        share = _effect(study, arms, study.intermediate, received[..., 1])
        totals, sizes = [], []
        for d in (0, 1):
            seen = study.observed * (study.intermediate == d)
            chance = (received * response)[..., d]
            total = _effect(study, arms, seen * y, chance * outcome[..., d])
            size = _effect(study, arms, seen, chance)
            if study.X.shape[1]:
                learned = np.c_[outcome[:, d, d], 1 / np.maximum(response[:, d, d], 0.05)]
                effects = Linearized.stack([total, size, share])
                total, size = standardize_respondents(
                    effects, learned, study.X, study.weights, fitter.folds
                )
            totals.append(total)
            sizes.append(size)
        return Linearized.stack([*totals, *sizes, share])

    def _fit_nonignorable(self, study: Study) -> None:
        outcomes = outcome_levels(study, linear=False)
        _check_two_sided(study)
        fit = self._fit_selection(study, outcomes, _NAMES)
        ratio = fit.profiles.tests[1]
        assert ratio.estimand.bottom is not None
        share = float(ratio.estimand.bottom(fit.modes[:1])[0])
        self._report_share(share, ratio.root_of_denominator)
        self._result = Result(_NAMES, fit.profiles, {"on_boundary": fit.on_boundary})

    def _report_share(self, share: float, strength: float) -> None:
        self.complier_share_ = share
        if strength**2 < 10:
            warn(
                f"treatment barely moves intermediate (by {share:.3f}; F = {strength**2:.1f}, "
                "below 10), so the complier effect is weakly identified. Read its interval, not "
                "its estimate.",
                WeakIdentificationWarning,
            )
        elif share < 0:
            warn(
                f"treatment lowers intermediate (by {-share:.3f}), so the effect is for those who "
                "do the opposite of their assignment. Check how the two are coded.",
                MonotonicityWarning,
            )


def _effect(study: Study, arms: tuple[Array, Array], values: Array, model: Array) -> Linearized:
    """The doubly robust effect of assignment on a variable, given its regression in each arm."""
    means = doubly_robust_means(values, *arms, model, study.weights)
    return means[1] - means[0]


def _z_scores(fit: Wald) -> Array:
    return fit.estimate / np.maximum(fit.std_error, 1e-100)


def _check_first_stage(study: Study) -> None:
    if np.ptp(study.intermediate) == 0:
        raise NotIdentifiedError(
            f"intermediate is the same in all {len(study):,} rows, so there are no compliers. "
            "Use skps.MissingOutcomeACE for the effect of assignment."
        )


def _check_two_sided(study: Study) -> None:
    for code, label in enumerate(study.labels("intermediate")):
        rows = study.intermediate == code
        gaps = int(np.isnan(study.y[rows]).sum())
        if gaps and len(np.unique(study.treatment[rows & (study.observed == 1)])) < 2:
            raise NotIdentifiedError(
                f"Outcomes with intermediate {label!r} are not seen in both arms, as under "
                f"one-sided noncompliance, so its {gaps:,} gaps give one equation for two response "
                "probabilities. Use assumption='latent_ignorable' or 'mar'."
            )


def _check_responding_compliers(strength: float) -> None:
    """Warn where the compliers who respond in an arm are too few, or fewer than none."""
    if strength < -3:
        warn(
            "The data contradict assumption='latent_ignorable': they imply a negative share of "
            f"compliers who respond (z = {strength:.1f}). Use skps.MissingOutcomeBounds.",
            AssumptionWarning,
        )
    elif strength < 10**0.5:
        warn(
            f"Few compliers respond in one arm (z = {strength:.1f}), so their mean outcome "
            "is weakly identified. Compare with skps.MissingOutcomeBounds.",
            WeakIdentificationWarning,
        )
