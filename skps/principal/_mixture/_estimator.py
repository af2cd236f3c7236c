"""The estimator that users see."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inference import (
    EffectEstimator,
    Inference,
    Posterior,
    Result,
    Wald,
    effective_size,
    r_hat,
)
from skps.inputs import (
    Array,
    AssumptionWarning,
    ConvergenceWarning,
    InputError,
    Seed,
    Study,
    WeakIdentificationWarning,
    check_alpha,
    check_number,
    check_option,
    has_index,
    parallel_map,
    spawn_seed,
    warn,
)
from skps.nuisance import NuisanceScore

from . import _tables
from ._analysis import Analysis
from ._bounds import NEEDS, strata_bounds
from ._declaration import DeclaredStrata, check_rows, declare
from ._fallback import fall_back
from ._likelihood import Likelihood, normalize
from ._moments import Arms, moment_estimates
from ._prior import StrataPrior

_KEPT_DRAWS = 100


class StrataMixture(EffectEstimator, NuisanceScore):
    """Effects within declared principal strata, from a finite mixture.

    The estimand is E[Y(1) − Y(0) | stratum], for each stratum whose outcome exists in both arms and
    that is not excluded. A row with covariates x, in arm z and at level s, has the likelihood

        Σ π_k(x) f_kz(y | x)   over the strata k that are at level s in arm z,

    where π is a multinomial logit and f a normal or a logistic regression, the same in both arms
    for an excluded stratum. The effect is E[π_k(X)(μ_k1(X) − μ_k0(X))] / E[π_k(X)].
    It assumes that assignment is as good as random given X, that there are no other strata, and
    that these models are right. Where the intermediate leaves the outcome undefined, give NaN.

    A mixture is badly biased when its models are wrong, and its errors mislead when the strata are
    hard to tell apart. So each fit is tested for both, and an effect that fails is reported from
    the moments or the bounds, which need neither. Under 400 continuous outcomes the tests have
    little power, so an effect that the moments identify is always reported from them. The summary's
    ``basis`` says which was used.

    Parameters
    ----------
    strata : dict, optional
        ``{name: (level of the intermediate under control, level under treatment)}``. By default
        ``complier``, ``never_taker`` and ``always_taker``, less any that an empty cell rules out;
        or ``protected``, ``never_survivor`` and ``always_survivor`` if the outcome is truncated.
    exclusion : list, optional
        The strata in which the treatment has no effect on the outcome. By default the noncompliers,
        or none if the outcome is truncated. It must be given with other declared strata.
    method : {"em", "bayes"}, default="em"
        Maximum likelihood, penalised by the prior; or the posterior, by data augmentation. That
        refuses weights, clusters and known propensities that vary.
    shared : tuple of {"slopes", "variance"}, default=()
        What all the outcome regressions have in common. Sharing helps in small samples.
    prior : StrataPrior, optional
    fallback : bool, default=True
        With False the mixture is reported whatever the tests find, and they only warn.
    n_init : int, default=5
        Random starts. The best is then restarted with each pair of strata in a cell exchanged.
    n_bootstrap : int, optional
        For EM, take the errors from this many resamples and not from the observed information.
    n_chains, n_draws, n_warmup : int, default=4, 1000, 200
        For the posterior: the chains, and the draws that each keeps and first discards.
    control, n_jobs, random_state, verbose
        As on every estimator.

    Attributes
    ----------
    strata_ : DataFrame
        The summary of the strata's shares.
    membership_ : DataFrame
        Each row's probability of each stratum, given its covariates, cell and outcome.
    coef_ : DataFrame
        The membership logits against the first stratum, and the outcome regressions.
    residuals_ : DataFrame
        Each row's arm, level and normal quantile residual, which is NaN for a binary outcome.
    log_likelihood_path_ : ndarray
        The penalised log likelihood, up to a constant, after each step of the best start.
    draws_ : dict of ndarray of shape (n_chains, n_draws)
        For the posterior: the effects and shares, to pass to ``arviz.from_dict(posterior=...)``.

    References
    ----------
    Page, Feller, Grindal, Miratrix and Somers (2015). Principal stratification: a tool for
    understanding variation in program effects across endogenous subgroups. American Journal of
    Evaluation 36, 514-531.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_strata(2000, design="vouchers", random_state=0)
    >>> model = skps.StrataMixture(random_state=0)
    >>> model = model.fit(data.X, data.y, treatment=data.treatment, intermediate=data.intermediate)
    >>> model.effect().round().to_dict(), data.truth.round().to_dict()
    ({'complier': 1.0}, {'complier': 1.0})
    """

    def __init__(
        self,
        strata: Mapping[Any, tuple[Any, Any]] | None = None,
        *,
        exclusion: Collection[Any] | None = None,
        method: str = "em",
        shared: str | Collection[str] = (),
        prior: StrataPrior | None = None,
        fallback: bool = True,
        n_init: int = 5,
        n_bootstrap: int | None = None,
        n_chains: int = 4,
        n_draws: int = 1000,
        n_warmup: int = 200,
        control: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.strata = strata
        self.exclusion = exclusion
        self.method = method
        self.shared = shared
        self.prior = prior
        self.fallback = fallback
        self.n_init = n_init
        self.n_bootstrap = n_bootstrap
        self.n_chains = n_chains
        self.n_draws = n_draws
        self.n_warmup = n_warmup
        self.control = control
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    _needs = NEEDS

    def _check_parameters(self, study: Study) -> None:
        check_option("method", self.method, ("em", "bayes"))
        check_option("fallback", self.fallback, (True, False))
        for name, least in (("n_init", 1), ("n_chains", 1), ("n_draws", 8), ("n_warmup", 0)):
            check_number(name, getattr(self, name), least, integer=True)
        for part in self._shared:
            check_option("shared", part, ("slopes", "variance"))
        if not isinstance(self.prior, StrataPrior | None):
            raise InputError(f"prior={self.prior!r} is not a prior. Give skps.StrataPrior(...).")
        unsupported = {
            "sample_weight": study.weighted,
            "cluster": study.cluster is not None,
            "a propensity that varies": study.propensity is not None
            and np.ptp(study.propensity[:, 1]) > 0,
            "n_bootstrap": self.n_bootstrap,
        }
        if self.method == "bayes" and (given := [k for k, found in unsupported.items() if found]):
            raise InputError(
                f"method='bayes' cannot honour {' or '.join(given)}: its posterior takes the "
                f"{len(study):,} rows as independent and equal. Use method='em'."
            )

    @property
    def _shared(self) -> tuple[str, ...]:
        listed = isinstance(self.shared, list | tuple | set)
        return tuple(self.shared) if listed else (self.shared,)  # type: ignore[return-value]

    def _fit(self, study: Study) -> None:
        self._check_parameters(study)
        strata = declare(study, self.strata, self.exclusion)
        for message, category in self._estimate(Arms.fit(study, self._seed), strata):
            warn(message, category)

    def _estimate(self, arms: Arms, strata: DeclaredStrata) -> list[tuple[str, Any]]:
        """Set the fitted state, and return the warnings that are due."""
        prior, k = self.prior or StrataPrior(), len(strata)
        analysis = Analysis.run(arms, strata, prior, self._shared, self.n_init, self.n_jobs)
        self._arms, self._model, self._comparison = arms, analysis.model, analysis.comparison()
        self.log_likelihood_path_ = analysis.modes[0].path
        infer = self._sample if self.method == "bayes" else self._maximise
        inferences, diagnostics, stuck = infer(analysis)
        self.membership_, self.residuals_, self.coef_ = _tables.describe(analysis, self._thetas)

        misfit, weakness = analysis.misfit(), analysis.weakness()
        doubted = (np.array(weakness) != "") | bool(misfit or stuck) | analysis.untested()
        parts, results = (slice(k), slice(k, None)), []
        for names, part, own in zip((slice(None), strata.affected), parts, inferences, strict=True):
            extra = {"basis": "mixture", "mixture_estimate": own.estimate}
            extra |= {name: values[part] for name, values in diagnostics.items()}
            results.append(Result(strata.index(names), own, extra))
        if self.fallback and doubted.any():
            bounds = strata_bounds(arms, strata, analysis.moments)
            results = [fall_back(results[j], bounds[j], doubted[parts[j]]) for j in (0, 1)]
        shares, self._result = results[0].summary(), results[1]
        self.strata_ = shares.assign(
            lower=shares["lower"].clip(0, 1), upper=shares["upper"].clip(0, 1)
        )

        action = "The summary falls back on the moments or the bounds"
        action = action if self.fallback else "Do not trust the summary: see bounds()"
        notes: list[tuple[str, Any]] = [(f"{stuck} {action}.", ConvergenceWarning)] * bool(stuck)
        if misfit:
            advice = "A transformed y, more terms in X or other strata may fit."
            notes.append(
                (f"The mixture does not fit: {misfit}. {action}. {advice}", AssumptionWarning)
            )
        elif weak := [
            f"{name!r} ({reason})"
            for name, reason in zip(self._result.names, weakness[k:], strict=True)
            if reason
        ]:
            message = (
                f"The {len(arms.study):,} rows barely identify the effect for {', '.join(weak)}. "
                f"{action}. Covariates that predict the strata, or shared=('slopes', 'variance'), "
                "may help."
            )
            notes.append((message, WeakIdentificationWarning))
        return notes

    def _maximise(self, analysis: Analysis) -> tuple[list[Inference], dict[str, Array], str | None]:
        mode, k = analysis.modes[0], len(analysis.model.strata)
        self._thetas, wald = mode.theta[None], analysis.wald()
        if self.n_bootstrap:
            seed = spawn_seed(self._seed, 1)
            wald = analysis.bootstrap(
                self.n_bootstrap, seed, n_jobs=self.n_jobs, verbose=self.verbose
            )
        parts: list[Inference] = [
            Wald(wald.center[p], wald.covariance[p, p], np.asarray(wald.df)[p])
            for p in (slice(k), slice(k, None))
        ]
        return (
            parts,
            {},
            None if mode.converged else f"EM did not converge in {len(mode.path)} steps.",
        )

    def _sample(self, analysis: Analysis) -> tuple[list[Inference], dict[str, Array], str | None]:
        strata, k = analysis.model.strata, len(analysis.model.strata)
        chains = parallel_map(
            partial(analysis.sample, self.n_warmup, self.n_draws),
            [(number, spawn_seed(self._seed, 2, number)) for number in range(self.n_chains)],
            n_jobs=self.n_jobs,
            progress="Sampling" if self.verbose else None,
        )
        thetas, draws = (np.array(part) for part in zip(*chains, strict=True))
        self._thetas = np.concatenate(thetas)[:: max(thetas[..., 0].size // _KEPT_DRAWS, 1)].copy()
        names = [f"share[{name}]" for name in strata.names]
        names += [f"effect[{name}]" for name in strata.index(strata.affected)]
        self.draws_ = {name: draws[..., j].copy() for j, name in enumerate(names)}
        diagnostics = {"r_hat": r_hat(draws), "effective_size": effective_size(draws)}
        worst, fewest = diagnostics["r_hat"].max(), diagnostics["effective_size"].min()
        stuck = (
            f"The {self.n_chains} chains have not mixed: R-hat reaches {worst:.3g}, with as few as "
            f"{fewest:.0f} effective draws. Raise n_draws."
        )
        parts: list[Inference] = [Posterior(draws[..., :k]), Posterior(draws[..., k:])]
        return parts, diagnostics, stuck if worst > 1.05 or fewest < 100 else None

    def predict_strata(self, X: Any) -> pd.DataFrame:
        """Return the principal scores: each row's probability of each stratum, given X alone."""
        check_is_fitted(self)
        model = self._model
        design = self._arms.study.standardizer.design(self._schema.encoder.transform(X))
        logits = model.table(self._thetas)[:, : len(model.strata)]
        total = sum(normalize(coef @ design.T)[0] for coef in logits)
        index = X.index if has_index(X) else None
        return pd.DataFrame(np.transpose(total) / len(logits), index, model.strata.index())

    def bounds(self) -> pd.DataFrame:
        """Return the bounds that hold without the mixture, as :class:`StrataBounds` gives them."""
        check_is_fitted(self)
        arms, strata = self._arms, self._model.strata
        return strata_bounds(arms, strata, moment_estimates(arms, strata))[1].bounds()

    def moment_check(self) -> pd.DataFrame:
        """Compare the mixture's mode with the moment estimate of all that the moments identify.

        The columns are ``mixture``, ``moment``, ``moment_std_error`` and the ``p_value`` of their
        difference. The ``overall`` effect is that of assignment on everyone.
        """
        check_is_fitted(self)
        return self._comparison.copy()

    def sensitivity(self, *, alpha: float = 0.05) -> pd.DataFrame:
        """Refit with each exclusion restriction lifted in turn, and stack the summaries.

        ``lifted`` names the stratum set free, whose own effect then has a row: one far from zero is
        evidence against its restriction. Such fits are often weak, so read ``basis``.
        """
        check_is_fitted(self)
        check_alpha(alpha)
        strata, tables = self._model.strata, {}
        if not strata.excluded.any():
            raise InputError(
                "No stratum is under the exclusion restriction, so none can be lifted."
            )
        for j in np.flatnonzero(strata.excluded):
            twin = type(self)(**self.get_params(deep=False))
            twin._seed = self._seed
            excluded = strata.excluded & (np.arange(len(strata)) != j)
            twin._estimate(self._arms, replace(strata, excluded=excluded))
            tables[strata.names[j]] = twin._result.summary(alpha)
        return pd.concat(tables, names=["lifted"]).reset_index()

    def _score(self, study: Study) -> float:
        """The mean log likelihood of the intermediate and the standardized outcome."""
        check_rows(self._model.strata, study)
        likelihood = Likelihood.of(self._model, study, study.weights, self._arms.study.standardizer)
        theta = self._thetas.mean(axis=0)
        return float(likelihood.value(theta) - self._model.log_prior(theta)) / len(study)
