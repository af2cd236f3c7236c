"""The average causal effect when some outcomes are missing."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inference import EffectEstimator, Inference, Linearized, Result, doubly_robust_means
from skps.inputs import (
    Array,
    InputError,
    Needs,
    Seed,
    Study,
    WeakIdentificationWarning,
    check_alpha,
    check_number,
    check_option,
    parallel_map,
    warn,
)
from skps.nuisance import CrossFitter

from ._assumption import StatedAssumption
from ._contrast import level_probabilities
from ._gibbs import sample_posterior
from ._nonignorable import NonignorableFit, outcome_levels
from ._nuisances import check_respondents
from ._sensitivity import depart, ratio_ranges, read_grid, worst_cases


class MissingOutcomeACE(StatedAssumption, EffectEstimator):
    """The average effect E[Y(j) − Y(control)], under a stated assumption about the gaps in ``y``.

    Treatment must be randomised, or unconfounded given ``X``. R marks an observed outcome.

    ``"mar"``, missing at random: R ⊥ Y given the arm and X. An arm's mean is that of
    μ(X) + 1{in the arm}·R·(Y − μ(X)) / (e(X)·r(X)), which is right if either the outcome model μ
    or both the propensity e and the response model r are.

    ``"nonignorable"``: R ⊥ arm given Y and X, for a discrete outcome. With
    a_jk = P(Y = k, R = 1 | arm j), the inverse response probabilities solve A w = 1 and
    P(Y(j) = k) = a_jk·w_k. If that would put a probability outside [0, 1], the estimate is the
    maximum of the likelihood on the boundary. With covariates, logistic models of the outcome and
    of response, with slopes that the arms share, are fitted together, with inverse-propensity
    weights if X predicts assignment. Intervals invert a likelihood-ratio test that holds on the
    boundary and near zero effect, where the response probabilities are weakly identified;
    ``std_error`` is the delta method's and does not.

    Parameters
    ----------
    assumption : {"mar", "nonignorable"}
        It must be stated: the data cannot choose.
    response : {"levels", "linear"}, default="levels"
        For ``"nonignorable"``. Each level of the outcome has its own log odds of response, which
        needs as many arms as levels; or they are α + βy + γ′x, which needs two arms.
    method : {"ml", "gibbs"}, default="ml"
        For ``"nonignorable"``. Maximum likelihood (the fixed point of EM, reached by Newton's
        method from several starts); or posterior means and credible intervals, under uniform
        priors on the probabilities and N(0, 2.5²) on standardized slopes.
    n_draws : int, default=4000
        The number of posterior draws kept by ``"gibbs"``.
    outcome_model, response_model, treatment_model : str or estimator, default="boosting"
        The models μ, r and e of ``"mar"``. ``"nonignorable"`` uses only e.
    cv, n_repeats, clip, control, n_jobs, random_state, verbose
        As on every estimator. ``n_repeats`` applies only to ``"mar"``.

    Attributes
    ----------
    outcome_probabilities_ : DataFrame
        The distribution of the outcome in each arm. This and the rest are for ``"nonignorable"``.
    response_probabilities_ : Series
        The chance of response at each level of the outcome, averaged over the covariates.
    on_boundary_ : bool
        Whether the likelihood is highest where some level always responds.
    propensity_weighted_ : bool
        Whether the rows were weighted by known or estimated propensities.
    unconstrained_effect_ : Series
        A diagnostic: the closed form with no regard for [0, 1], or NaN where there is none.
    assumption_p_value_ : float
        Small where no response probabilities shared by the arms fit the data.
    theta_ranges_ : DataFrame
        Without covariates, the values that each θ of :meth:`sensitivity` could take.

    References
    ----------
    Imai (2009), Statistical analysis of randomized experiments with non-ignorable missing binary
    outcomes.

    Examples
    --------
    >>> import numpy as np
    >>> from skps import MissingOutcomeACE
    >>> y = np.repeat([1, 0, np.nan, 1, 0, np.nan], [540, 200, 260, 216, 280, 304])
    >>> model = MissingOutcomeACE("nonignorable").fit(None, y, treatment=[1] * 1000 + [0] * 800)
    >>> model.effect().round(3).tolist(), model.response_probabilities_.round(3).tolist()
    ([0.3], [0.5, 0.9])
    """

    _needs = Needs(treatment="arms", outcome_gaps=True)
    _assumptions = ("mar", "nonignorable")

    def __init__(
        self,
        assumption: str | None = None,
        *,
        response: str = "levels",
        method: str = "ml",
        n_draws: int = 4000,
        outcome_model: Any = "boosting",
        response_model: Any = "boosting",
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
        self.response = response
        self.method = method
        self.n_draws = n_draws
        self.outcome_model = outcome_model
        self.response_model = response_model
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
        check_option("response", self.response, ("levels", "linear"))
        check_option("method", self.method, ("ml", "gibbs"))
        check_number("n_draws", self.n_draws, 200, integer=True)
        check_respondents(study)
        if self.assumption == "nonignorable":
            self._fit_nonignorable(study)
            return
        self._refuse_changed(("response", "method", "n_draws"))
        self._result = Result(study.contrasts, self._cross_fit(study, self._at_random))

    def _at_random(self, fitter: CrossFitter) -> Linearized:
        study = fitter.study
        propensity = fitter.propensity(self.treatment_model, self.clip)
        response, outcome = self._respondents(fitter, ("treatment",))
        response = self._clip_response(study, response)
        member = study.treatment[:, None] == np.arange(outcome.shape[1])
        member &= study.observed[:, None] == 1
        means = doubly_robust_means(
            study.y,
            member,
            propensity.values * response,
            outcome,
            study.weights,
            shortfall=fitter.fitted["outcome_model"].shortfall,
        )
        return means[1:] - means[0]

    def _fit_nonignorable(self, study: Study) -> None:
        linear = self.response == "linear"
        outcomes = outcome_levels(study, linear)
        fit = self._fit_selection(study, outcomes, study.contrasts, linear)
        model, (inference, draws) = fit.model, self._infer(fit)
        self._result = Result(study.contrasts, inference, {"on_boundary": fit.on_boundary})
        levels = pd.Index(outcomes, name="outcome")
        chances = np.mean([level_probabilities(model.table, theta) for theta in draws], axis=0)
        self.outcome_probabilities_ = pd.DataFrame(chances, self.treatment_levels_, levels)
        gaps = np.mean([model.gap_rates(theta) for theta in draws], axis=0)
        self.response_probabilities_ = pd.Series(1 - gaps, levels).clip(0, 1)
        if not model.table.n_covariates:
            ranges = ratio_ranges(model.table)
            self.theta_ranges_ = pd.DataFrame(ranges, ["theta0", "theta1"], ["lower", "upper"])
        roots = np.sort([abs(test.root_at_zero) for test in fit.profiles.tests])
        # m response probabilities need m − 1 arms that differ from the control.
        if (evidence := roots[1 - model.basis.shape[1]] ** 2) < 10 and not study.observed.all():
            warn(
                f"The arms' outcomes differ little (likelihood ratio {evidence:.1f}, below 10), so "
                "the response probabilities and the arms' means are weakly identified. The "
                "interval and the p-value allow for that; std_error does not.",
                WeakIdentificationWarning,
            )

    def _infer(self, fit: NonignorableFit) -> tuple[Inference, Array]:
        """Return the inference, and the parameter vectors that fitted values average over."""
        if self.method == "ml":
            return fit.profiles, fit.modes[:1]
        tests = fit.profiles.tests
        return sample_posterior(tests, fit.scale, self.n_draws, self._seed, self.n_jobs)

    def sensitivity(
        self,
        *,
        theta0: Any = None,
        theta1: Any = None,
        gamma0: Any = None,
        gamma1: Any = None,
        alpha: float | None = 0.05,
    ) -> pd.DataFrame:
        """Let treatment change response directly, and estimate the effect again.

        The suffix 0 is for the lowest outcome and 1 for the highest, with log-linear values
        between. 1 is the assumption of the fit, and the value of a parameter whose partner alone
        is given. The default grid spans ``theta_ranges_``, or with covariates Γ = 1/3, 1 and 3.

        Parameters
        ----------
        theta0, theta1 : float or sequence, optional
            Ratios of response probabilities, treated over control. Only without covariates.
        gamma0, gamma1 : float or sequence, optional
            Ratios of the odds of response, treated over control.
        alpha : float or None, default=0.05
            The error level. None gives the estimates alone, which is faster.

        Returns
        -------
        DataFrame
            A row for each pair of values and each ``estimand``, with the columns of ``summary``
            and the worst-case ``lower_bound`` and ``upper_bound``. Where ``feasible`` is False, the
            pair needs a probability above 1 to fit the sample, and the estimate is on the boundary.
        """
        check_is_fitted(self)
        if not hasattr(self, "_selection"):
            raise InputError(
                "sensitivity varies assumption='nonignorable', but the fit assumed 'mar'. Fit "
                "with that, or use skps.MissingOutcomeBounds, which assumes neither."
            )
        if alpha is not None:
            check_alpha(alpha)
        main, names = self._selection, self._result.names
        given = {"theta0": theta0, "theta1": theta1, "gamma0": gamma0, "gamma1": gamma1}
        kind, grid = read_grid(main.model.table, given)
        lower, upper = main.scale * np.array(worst_cases(main.model.table))

        def rows(pair: tuple[float, float]) -> pd.DataFrame:
            fit = NonignorableFit.of_model(depart(main.model, kind, *pair), main.scale)
            inference = self._infer(fit)[0]
            columns = {f"{kind}0": pair[0], f"{kind}1": pair[1], "estimand": names}
            if alpha is None:
                columns["estimate"] = inference.estimate
            else:
                summary = Result(names, inference).summary(alpha)
                columns |= {str(name): values.to_numpy() for name, values in summary.items()}
            bounds = {"lower_bound": lower, "upper_bound": upper}
            return pd.DataFrame({**columns, "feasible": not fit.on_boundary, **bounds})

        progress = "Sensitivity" if self.verbose else None
        parts = parallel_map(rows, list(product(*grid)), n_jobs=self.n_jobs, progress=progress)
        return pd.concat(parts, ignore_index=True)
