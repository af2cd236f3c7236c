"""The effect of the treatment received, among those who do as they are assigned."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inference import (
    EffectEstimator,
    Fieller,
    Linearized,
    Result,
    Wald,
    doubly_robust_means,
    pool_repeats,
)
from skps.inputs import (
    AssumptionWarning,
    Needs,
    Seed,
    Study,
    check_alpha,
    check_option,
    spawn_seed,
    warn,
)
from skps.nuisance import CrossFitter, NuisanceScore

from ._arms import ArmWeights, own_inverse
from ._instrument import LinearContrast, instrument_inequalities, naive_contrasts
from ._strata import DIRECTIONS, FALSE_ALARM, Strata, intermediate_scores

__all__ = ["ComplierEffect"]

# The arms' means of the outcome, and of the intermediate.
_Means = tuple[Linearized, Linearized]


class ComplierEffect(NuisanceScore, EffectEstimator):
    """The complier average causal effect, with assignment as an instrument for receipt.

    With assignment Z (``treatment``) and receipt S (``intermediate``), the effect of receipt among
    compliers is the ratio of two intention-to-treat effects::

        (E[Y(1)] − E[Y(0)]) / (E[S(1)] − E[S(0)])

    It assumes that Z is as good as random given X, that no one defies it (monotonicity), and that
    it moves Y only through S (the exclusion restriction).

    Limits and p-values invert the Anderson-Rubin test with a robust variance, so they hold however
    weak the instrument is. ``std_error`` is the delta method's, and the limits do not use it.

    Parameters
    ----------
    method : {"doubly_robust", "wald", "2sls", "kappa"}, default="doubly_robust"
        ``"doubly_robust"`` takes cross-fitted augmented weighting estimates of both effects.
        ``"wald"`` takes differences of means and does not adjust for X. ``"2sls"`` is two-stage
        least squares; where the propensity varies, it weights compliers by Var(Z | X).
        ``"kappa"`` is Abadie's weighting, normalised, with a logit for the propensity.
        Without covariates the methods agree, unless a known propensity varies.
    outcome_model, treatment_model, intermediate_model : str or estimator, default="boosting"
        The models of ``"doubly_robust"``, for E[Y | Z, X], P(Z | X) and P(S | Z, X).
    monotonicity : {"auto", "increasing", "decreasing"}, default="auto"
        The way that assignment moves receipt. It orients the shares, and not the effect.
    cv : int, splitter or None, default=5
        The folds of ``"doubly_robust"``; None for no cross-fitting.
    n_repeats : int, default=1
        The number of splits into folds to average over.
    clip : float, default=0.01
        The least that an estimated propensity may be.
    control : optional
        The control arm's label.
    n_jobs, random_state, verbose : optional
        Workers, the seed, and whether to show progress.

    Attributes
    ----------
    strata_ : DataFrame
        The strata's shares, with 95% limits. One-sided noncompliance leaves a stratum out.
    inequalities_ : DataFrame
        For each level of receipt and bin of the outcome, the share of people who are compliers
        and would have such an outcome. None can be negative if the assumptions hold (Balke and
        Pearl 1997). ``p_value`` is one-sided, and ``adjusted_p_value`` is Bonferroni's.

    References
    ----------
    Angrist, Imbens and Rubin (1996); Anderson and Rubin (1949); Abadie (2003); Tan (2006).

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.load_vitamin_a()
    >>> model = skps.ComplierEffect().fit(
    ...     None, data.y, treatment=data.treatment, intermediate=data.intermediate
    ... )
    >>> model.summary()[["estimate", "lower", "upper"]].round(4)
              estimate   lower   upper
    complier    0.0032  0.0009  0.0055
    """

    _needs = Needs(required=("intermediate",))

    def __init__(
        self,
        method: str = "doubly_robust",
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
        self.method = method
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
        check_option("method", self.method, ("doubly_robust", "wald", "2sls", "kappa"))
        check_option("monotonicity", self.monotonicity, DIRECTIONS)
        self._nuisances = {}
        if self.method == "doubly_robust" and study.X.shape[1]:
            arms, strata, fits = self._cross_fit(study)
        else:
            arms = self._plain_contrast(study)
            fits = [(arms.means(study.y), arms.means(study.intermediate))]
            strata = Strata.learn(study, self.monotonicity, np.diff(fits[0][1].value)[0])

        self._parts = pool_repeats(
            [Linearized.stack([y[1] - y[0], s[1] - s[0]]).wald(study) for y, s in fits]
        )
        shares = pool_repeats([strata.shares(study, s) for _, s in fits])
        self._result = Result(["complier"], Fieller(self._parts), _first_stage(self._parts))
        self._naive = naive_contrasts(study, strata)
        self.strata_ = strata.table(shares)
        self.inequalities_ = instrument_inequalities(study, strata, arms.contrast)
        strata.check_direction(study, self.monotonicity, shares)
        strata.check_strength(study, shares, ("complier",))
        _check_inequalities(self.inequalities_)

    def _plain_contrast(self, study: Study) -> Any:
        if self.method == "2sls":
            return LinearContrast(study)
        if self.method != "kappa" and study.propensity is None:
            return ArmWeights(study, np.ones(len(study)))
        fitter = CrossFitter(study, None, self._seed)
        self._nuisances = fitter.fitted
        return ArmWeights.fit(fitter, "linear", self.clip)

    def _cross_fit(self, study: Study) -> tuple[Any, Strata, list[_Means]]:
        member, by = study.treatment[:, None] == [0, 1], ("treatment",)
        fits = []
        for repeat in range(self.n_repeats):
            seed = spawn_seed(self._seed, repeat)
            fitter = CrossFitter(study, self.cv, seed, n_jobs=self.n_jobs, verbose=self.verbose)
            propensity = fitter.propensity(self.treatment_model, self.clip).values
            outcome = fitter.regress("outcome_model", self.outcome_model, "y", by)
            receipt = fitter.regress(
                "intermediate_model", self.intermediate_model, "intermediate", by
            )
            y, s = (
                doubly_robust_means(
                    values, member, propensity, fit.values, study.weights, shortfall=fit.shortfall
                )
                for values, fit in ((study.y, outcome), (study.intermediate, receipt))
            )
            fits.append((y, s))
        self._nuisances = fitter.fitted
        rise = np.mean([np.diff(s.value) for _, s in fits])
        strata = Strata.learn(study, self.monotonicity, float(rise))
        inverse, chances = own_inverse(study, propensity), receipt.values.T
        psi = intermediate_scores(study, inverse, chances)
        strata.check_scores(study, chances, psi, self.cv is not None)
        return ArmWeights(study, inverse), strata, fits

    def confidence_set(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the Anderson-Rubin set, with a row for each piece.

        It is an interval, two rays or the whole line. ``conf_int`` is its hull.
        """
        check_is_fitted(self)
        check_alpha(alpha)
        (pieces,) = Fieller(self._parts).sets(alpha)
        return pd.DataFrame(pieces, ["complier"] * len(pieces), ["lower", "upper"])

    def intention_to_treat(self, alpha: float = 0.05) -> pd.DataFrame:
        """Summarise the effects of assignment on the ``outcome`` and on the ``intermediate``."""
        check_is_fitted(self)
        return Result(["outcome", "intermediate"], self._parts).summary(alpha)

    def naive_contrasts(self, alpha: float = 0.05) -> pd.DataFrame:
        """Summarise the unadjusted as-treated and per-protocol contrasts, for comparison only.

        They compare people who chose differently, so they are biased even in a randomized trial.
        """
        check_is_fitted(self)
        return self._naive.summary(alpha)


def _first_stage(parts: Wald) -> dict[str, float]:
    on_outcome, on_receipt = parts.center
    with np.errstate(divide="ignore", invalid="ignore"):
        strength = on_receipt**2 / parts.covariance[1, 1]
    return {"itt_outcome": on_outcome, "itt_intermediate": on_receipt, "first_stage_f": strength}


def _check_inequalities(table: pd.DataFrame) -> None:
    broken = table["adjusted_p_value"].to_numpy() < FALSE_ALARM
    if broken.any():
        n_rows = table["count"][broken].sum()
        warn(
            f"The data contradict the instrument's model: {broken.sum()} of {len(table)} testable "
            f"inequalities fail, in cells with {n_rows:,} rows. There are defiers, "
            "or assignment is confounded or acts on y directly. See inequalities_.",
            AssumptionWarning,
        )
