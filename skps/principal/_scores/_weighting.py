"""The principal-score weighting estimator."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inference import Result, Wald, bootstrap
from skps.inputs import Array, InputError, Seed, Study, check_number, check_option
from skps.nuisance import CrossFitter, Nuisance

from .._arms import folds_for, is_linear, own_inverse
from .._strata import DIRECTIONS, Strata, cell_counts, intermediate_scores, is_truncated
from ._base import PrincipalScoreEstimator
from ._cells import Departure, estimands
from ._refit import BatchRefit, Bootstrap, LearnerRefit, Logits, fit_each, fit_joint
from ._weights import Resamples, SortedDesign, Weighting


class PrincipalScoreWeighting(PrincipalScoreEstimator):
    """Effects within principal strata, by weighting with the principal score.

    The estimands are the effects of assignment Z among compliers, never-takers and always-takers
    of a binary intermediate S. If the outcome is missing wherever S is 0, the one estimand is the
    effect among those who would survive in either arm.

    It assumes that Z is as good as random given X; monotonicity; and principal ignorability: given
    X, two strata that share a cell of Z by S have the same mean outcome there. It needs no
    exclusion restriction. A stratum's mean in an arm weights the rows of its cell by::

        P(stratum | X) / (P(S = s | Z = z, X) · P(Z = z | X))

    Both models must be right. Limits are Fieller's, from the bootstrap covariance of each effect's
    numerator and its stratum's share. The bootstrap cannot see a flexible learner's bias, so with
    such learners prefer :class:`TriplyRobustPrincipalEffect`.

    Parameters
    ----------
    intermediate_model, treatment_model : str or estimator, default="linear"
        ``"linear"``, ``"forest"``, ``"boosting"`` or any scikit-learn classifier. They are refitted
        in each resample.
    scores : {"separate", "joint"}, default="separate"
        A model of the intermediate in each arm; or one multinomial logit for the strata, whose
        scores cannot be negative.
    normalize : bool, default=True
        Whether each cell's weights are rescaled to add up to one. If not, the estimate changes
        when a constant is added to the outcome. False, with ``scores="joint"`` and a constant known
        ``propensity``, is the estimator of Ding and Lu.
    adjust : bool, default=False
        Whether to remove chance imbalance by a weighted linear regression in each cell.
    monotonicity : {"auto", "increasing", "decreasing"}, default="auto"
        The one way that the treatment may move the intermediate; by default, as it does on average.
    n_bootstrap : int, default=200
        Resamples of the rows or clusters. The limits allow for their number.
    cv : "auto", int, splitter or None, default="auto"
        The folds. By default a linear model is fitted once and any other is cross-fitted in 5.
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
    Ding and Lu (2017), Principal stratification analysis using principal scores; Jiang, Yang and
    Ding (2022).

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_principal_strata(2000, random_state=0)
    >>> model = skps.PrincipalScoreWeighting(random_state=0).fit(
    ...     data.X, data.y, treatment=data.treatment, intermediate=data.intermediate
    ... )
    >>> (model.effect() - data.truth).abs().lt(0.25).to_dict()
    {'complier': True, 'never_taker': True, 'always_taker': True}
    """

    def __init__(
        self,
        *,
        intermediate_model: Any = "linear",
        treatment_model: Any = "linear",
        scores: str = "separate",
        normalize: bool = True,
        adjust: bool = False,
        monotonicity: str = "auto",
        n_bootstrap: int = 200,
        cv: Any = "auto",
        clip: float = 0.01,
        control: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.intermediate_model = intermediate_model
        self.treatment_model = treatment_model
        self.scores = scores
        self.normalize = normalize
        self.adjust = adjust
        self.monotonicity = monotonicity
        self.n_bootstrap = n_bootstrap
        self.cv = cv
        self.clip = clip
        self.control = control
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, study: Study) -> None:
        self._check_parameters(study)
        truncated, self._study = is_truncated(study), study
        propensity, arm_folds = self._fit_propensity()
        inverse, (scores, folds) = own_inverse(study, propensity), self._fit_scores()
        psi = intermediate_scores(study, inverse, scores.values.T)
        rise = study.weights @ (psi[1] - psi[0])
        self._strata = strata = Strata.learn(study, self.monotonicity, rise, truncated)
        strata.check_scores(study, scores.values.T, psi, folds is not None)
        design = SortedDesign(study)

        # With two strata the joint model is the logit in the one arm that shows them.
        if self.scores == "joint" and len(strata.kinds) == 3:
            scores, joint = fit_joint(study, strata, scores, folds)
            psi = intermediate_scores(study, inverse, scores.values.T)
            refits: list[Any] = [joint]
        else:
            refits = [self._refit(design, folds, "intermediate", ("treatment",))]
        if study.propensity is None:
            refits.append(self._refit(design, arm_folds, "treatment", ()))
        self._nuisances["intermediate_model"] = scores
        self._score_models = [scores]

        options = Weighting(self.normalize, self.adjust, self.clip > 0)
        cells, chances = design.split(study.y, 4), scores.values.T[:, None]
        sample = Resamples(
            study, cells, strata, options, study.weights[None], inverse[None], chances
        )
        settings: dict[str, Any] = {"n_jobs": self.n_jobs, "verbose": self.verbose}
        fits = bootstrap(partial(fit_each, refits), study, self.n_bootstrap, self._seed, **settings)
        states = [np.concatenate(list(batches)) for batches in fits.T]
        self._bootstrap = Bootstrap(sample, refits, states, self._seed, self.clip)
        parts, shares = self._bootstrap.summarise(
            [lambda s: s.ratios(Departure()), lambda s: s.shares(strata.kinds)],
            [
                np.tile(sample.rough_influence(Departure()), 2),
                np.column_stack([(x := strata.share(k, psi)) - x.mean() for k in strata.kinds]),
            ],
        )
        self._report(parts, shares, psi)

    def _check_parameters(self, study: Study) -> None:
        check_option("scores", self.scores, ("separate", "joint"))
        check_option("monotonicity", self.monotonicity, DIRECTIONS)
        check_option("normalize", self.normalize, (True, False))
        check_option("adjust", self.adjust, (True, False))
        check_number("n_bootstrap", self.n_bootstrap, 2, integer=True)
        if self.scores == "joint" and not is_linear("intermediate_model", self.intermediate_model):
            raise InputError(
                "scores='joint' is a multinomial logit, so it needs intermediate_model='linear'. "
                "For another model give scores='separate'."
            )
        counts = cell_counts(study, study.observed == 1)
        if self.adjust and (least := counts[counts > 0].min()) <= study.X.shape[1] + 1:
            raise InputError(
                f"adjust=True has {study.X.shape[1] + 1} coefficients but {least} rows in one cell "
                "of treatment by intermediate. Use fewer covariates, or adjust=False."
            )

    def _fitter(self, name: str) -> CrossFitter:
        cv = folds_for(self._study, name, getattr(self, name), self.cv)
        return CrossFitter(self._study, cv, self._seed, n_jobs=self.n_jobs)

    # Each fitter holds copies of X, so none outlives its one model.
    def _fit_propensity(self) -> tuple[Array, Array | None]:
        fitter = self._fitter("treatment_model")
        self._nuisances = fitter.fitted
        return fitter.propensity(self.treatment_model, self.clip).values, fitter.folds

    def _fit_scores(self) -> tuple[Nuisance, Array | None]:
        fitter, model = self._fitter("intermediate_model"), self.intermediate_model
        scores = fitter.regress(
            "intermediate_model", model, "intermediate", ("treatment",), shortfall=False
        )
        return scores, fitter.folds

    def _refit(
        self, design: SortedDesign, folds: Array | None, role: str, by: tuple[str, ...]
    ) -> Any:
        study, name = self._study, f"{role}_model"
        model = getattr(self, name)
        if study.X.shape[1] and not is_linear(name, model):
            return LearnerRefit(study, folds, self._seed, name, model, role, by)
        logits = Logits(study, design.split(getattr(study, role).astype(float), 2 if by else 1))
        return BatchRefit(logits, study.weights, folds)

    def _ratios(self, departures: Sequence[Departure]) -> list[Wald]:
        sample = self._bootstrap.sample
        return self._bootstrap.summarise(
            [partial(Resamples.ratios, departure=departure) for departure in departures],
            (np.tile(sample.rough_influence(departure), 2) for departure in departures),
        )

    def balance(self, alpha: float = 0.05) -> pd.DataFrame:
        """Check the scores: right ones give a stratum the same covariate means in both arms.

        Returns
        -------
        DataFrame
            For each stratum and covariate, the columns of ``summary`` for the difference of
            weighted means, in standard deviations of the covariate; then the ``treated`` and
            ``control`` means. A small p-value calls for a richer model of that covariate.
        """
        check_is_fitted(self)
        study, sample = self._study, self._bootstrap.sample
        if not study.X.shape[1]:
            raise InputError("balance needs covariates, but X had none that vary. Fit with some.")
        strata = self._strata.names(estimands(self._strata, Departure()))
        scale = np.tile(study.standardizer.scale, len(strata))
        (differences,) = self._bootstrap.summarise(
            [lambda s: (s.covariate_means(1) - s.covariate_means(0)) / scale],
            [np.zeros((len(study), 1))],
        )
        index = pd.MultiIndex.from_product(
            [strata, study.schema.encoder.names], names=["stratum", "covariate"]
        )
        means = {"treated": sample.covariate_means(1)[0], "control": sample.covariate_means(0)[0]}
        return Result(index, differences, means).summary(alpha)
