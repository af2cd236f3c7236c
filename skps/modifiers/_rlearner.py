"""The R-learner with a lasso and selective inference."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inference import EffectEstimator, Result
from skps.inputs import (
    Array,
    NotIdentifiedError,
    Partitions,
    Seed,
    Study,
    as_frame,
    as_series,
    check_alpha,
    check_number,
    check_option,
    has_index,
    is_partitioned,
    spawn_seed,
)
from skps.nuisance import (
    CrossFitter,
    NuisanceScore,
    Trained,
    check_predictability,
    warn_of_overlap,
)
from skps.selective import Total, check_selection_options, naive_columns, sum_blocks

from ._candidates import Candidates
from ._fit import select_modifiers
from ._partitioned import partition_totals
from ._residuals import combine_means, conditional_means, fit_models, residuals_of
from ._score import NEEDS, r_score


class RLearner(EffectEstimator, NuisanceScore):
    """Find the covariates that change the effect, with intervals that allow for the search.

    The model is E[Y(t) | X] = η(X) + t·Δ(X), for a binary treatment or a dose. It assumes that X
    holds every confounder and that the treatment varies at every X. With the out-of-fold residuals
    r = Y − E[Y | X] and t = T − E[T | X], a lasso selects a set M of modifiers from

        minimise ½ Σ (r − t·(a + X′β))² + Σ λⱼ|βⱼ|.

    The estimands are the coefficients of the best linear approximation to Δ on that set,

        β* = argmin Σ t²·(Δ(X) − a − X_M′β)²,

    estimated by least squares, with intervals that hold given that M was selected. The first row of
    each table, ``weighted_average``, is the mean of Δ weighted by Var(T | X). It is the average
    treatment effect only if that variance or Δ is constant: see :class:`skps.DoublyRobustACE`.
    With a 0/1 outcome, effects are risk differences.

    ``fit`` takes ``treatment``, and optionally ``propensity`` (for a dose, its known mean),
    ``cluster`` and ``sample_weight``. ``score`` is the held-out R-score of :func:`skps.r_scorer`.

    Parameters
    ----------
    penalty : float, default=1.1
        λⱼ in units of the expected largest score of pure noise, each column's score being measured
        in its own standard deviations. The intervals assume that it is not tuned on the same rows.
    modifiers : list of labels or positions, or a mask, optional
        The candidate columns of X; by default all. All of X de-confounds in any case.
    interactions : bool, default=False
        Add the products of pairs of centred candidates, named ``a:b``.
    reference : dict, optional
        The level of a text or category column that its dummies are compared with, as
        ``{column: level}``. By default the first.
    condition : {"model", "signs"}, default="model"
        Condition on the selected set, or also on its signs, which gives longer intervals.
    cov_type : {"robust", "homoskedastic"}, default="robust"
        Whether the outcome's variance may differ between rows. Clusters need ``"robust"``.
    randomization : float, default=0
        γ. Noise of γ times the scores' variance is added before selecting, and no modifier's
        interval is longer than √(1 + 1/γ) naive ones. 0.25 resembles an 80/20 split.
    outcome_model, treatment_model : {"forest", "boosting", "linear"} or estimator, default="forest"
        The models of the outcome and of E[T | X]. With two arms the outcome is modelled in each,
        and E[Y | X] is their mixture.
    cv : int, splitter or None, default=5
        The folds for cross-fitting.
    n_repeats : int, default=1
        The number of splits into folds over which the two models' predictions are averaged.
    control : label, optional
        The control arm, needed if the treatment is text.
    memory : str or joblib.Memory, optional
        A cache of the two models' predictions, which a search over the other parameters reuses.
    n_jobs : int, optional
        Folds fitted at once.
    random_state : int, optional
        Seed of the folds, the models and the noise.
    verbose : bool, default=False
        Show progress.

    Attributes
    ----------
    selected_ : list of str
        The selected modifiers: ``age``, ``race=White``, ``age (missing)``, ``age:race=White``.
    reference_levels_ : dict
        The reference level of each text or category column among the candidates.
    dropped_modifiers_ : list of str
        The candidates left out as constant, or collinear with earlier ones.

    References
    ----------
    Zhao, Small and Ertefaie (2022). Selective inference for effect modification via the lasso.
    *Journal of the Royal Statistical Society B* 84.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_effect_modifiers(3000, n_features=8, random_state=0)
    >>> model = skps.RLearner(random_state=0).fit(data.X, data.y, treatment=data.treatment)
    >>> table = model.summary()
    >>> table.index[table["p_value"] < 0.01].tolist()
    ['weighted_average', 'x0', 'x1', 'x2']
    >>> model.conf_int(data.X).shape
    (3000, 2)
    """

    _needs = NEEDS

    def __init__(
        self,
        penalty: float = 1.1,
        *,
        modifiers: Any = None,
        interactions: bool = False,
        reference: Mapping[Any, Any] | None = None,
        condition: str = "model",
        cov_type: str = "robust",
        randomization: float = 0.0,
        outcome_model: Any = "forest",
        treatment_model: Any = "forest",
        cv: Any = 5,
        n_repeats: int = 1,
        control: Any = None,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.penalty = penalty
        self.modifiers = modifiers
        self.interactions = interactions
        self.reference = reference
        self.condition = condition
        self.cov_type = cov_type
        self.randomization = randomization
        self.outcome_model = outcome_model
        self.treatment_model = treatment_model
        self.cv = cv
        self.n_repeats = n_repeats
        self.control = control
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, study: Study) -> None:
        candidates, matrix = self._learn_candidates(study)
        means = conditional_means(
            study,
            self._settings(),
            self._seed,
            memory=self.memory,
            any_seed=self.random_state is None,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        _check_overlap(study, means[1])
        (outcome, treatment), imbalance = residuals_of(study, means)
        design = partial(candidates.design, matrix, treatment)
        total = partial(
            sum_blocks, design, outcome, study.weights, study.cluster, n_jobs=self.n_jobs
        )
        self._select(candidates, total, imbalance)

    def _settings(self) -> dict[str, Any]:
        names = ("outcome_model", "treatment_model", "cv", "n_repeats")
        return {name: getattr(self, name) for name in names}

    def _train(self, study: Study, units: Array) -> tuple[list[tuple[Trained, float]], Candidates]:
        """On a worker: choose the terms and cross-fit the models on a sample."""
        candidates, repeats = self._learn_candidates(study)[0], []
        for repeat in range(self.n_repeats):
            fitter = CrossFitter(study, self.cv, spawn_seed(self._seed, repeat), n_jobs=self.n_jobs)
            models, slope = fit_models(fitter, self._settings())
            repeats.append((Trained.of(fitter, units, models), slope))
        _check_overlap(study, combine_means(study, models, slope)[1])
        return repeats, candidates

    def _fit_partitions(self, partitions: Partitions) -> None:
        self._select(*partition_totals(partitions, *partitions.train(self._train)))

    def _learn_candidates(self, study: Study) -> tuple[Candidates, Array]:
        """Check the options and choose the terms, before any model is paid for."""
        check_number("penalty", self.penalty, 0, strict=True)
        check_option("interactions", self.interactions, (False, True))
        check_selection_options(
            self.condition, self.cov_type, self.randomization, clustered=study.cluster is not None
        )
        return Candidates.learn(study, self.modifiers, self.reference, self.interactions)

    def _select(self, candidates: Candidates, total: Total, imbalance: float) -> None:
        """Do everything that follows the nuisances, from sums over the rows."""
        self._model = select_modifiers(
            candidates,
            total,
            imbalance,
            penalty=self.penalty,
            condition=self.condition,
            cov_type=self.cov_type,
            randomization=self.randomization,
            seed=spawn_seed(self._seed, 0, 0),
        )
        names = self._model.terms.names
        self._result = Result(names, self._model)
        self.selected_ = names[1:]
        self.reference_levels_ = candidates.encoder.reference_levels
        self.dropped_modifiers_ = self._model.dropped

    def _encode(self, X: Any, *, unseen_as_gap: bool = False) -> Array:
        check_is_fitted(self)
        encoder, frame = self._model.terms.encoder, as_frame(X)
        if not (encoder.by_name and list(frame.columns) == encoder.labels):
            frame = self._schema.encoder.align(frame)[encoder.labels]
        return encoder.transform(frame, unseen_as_gap=unseen_as_gap)

    def effect(self, X: Any = None) -> Any:
        """Return the weighted average and the selected modifiers' coefficients, as a Series.

        Given ``X``, with the columns of ``fit`` or just those of ``modifiers``, return an array of
        the selected model's effect at each row.
        """
        return super().effect() if X is None else self.predict(X)

    def predict(self, X: Any) -> Any:
        """Return the selected model's effect at each row; for a Dask data frame, a lazy Series."""
        if is_partitioned(X):
            check_is_fitted(self)
            return X.map_partitions(self._effect_series, meta=("effect", float))
        matrix = self._encode(X)
        return self._model.effects(matrix)

    def _effect_series(self, X: pd.DataFrame) -> pd.Series:
        return pd.Series(self.predict(X), X.index, name="effect")

    def conf_int(self, X: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Return the selective confidence limits of ``effect(X)``.

        Given ``X`` they are pointwise, and cover the selected model's approximation to the effect
        at each row, not the effect itself.
        """
        if X is None:
            return super().conf_int(alpha=alpha)
        check_alpha(alpha)
        if is_partitioned(X):
            check_is_fitted(self)
            return X.map_partitions(
                self.conf_int, alpha=alpha, meta={"lower": float, "upper": float}
            )
        matrix = self._encode(X)
        index = X.index if has_index(X) else None
        return pd.DataFrame(self._model.bands(matrix, alpha), index, ["lower", "upper"])

    def effect_along(self, modifier: Any, values: Any, *, alpha: float = 0.05) -> pd.DataFrame:
        """Return the effect and its limits at values of one column, the others at their means."""
        check_is_fitted(self)
        check_alpha(alpha)
        values = as_series("values", values)
        matrix = self._model.terms.vary(modifier, values)
        table = np.column_stack([self._model.effects(matrix), self._model.bands(matrix, alpha)])
        return pd.DataFrame(table, pd.Index(values, name=modifier), ["estimate", "lower", "upper"])

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the estimates with selective limits and p-values, then the naive ones.

        The naive columns ignore the selection, and are there only to show what it costs.
        """
        return super().summary(alpha).assign(**naive_columns(self._model.naive, alpha))

    def _score(self, study: Study) -> float:
        effect = self._model.effects(self._encode(study.raw, unseen_as_gap=True))
        return r_score(study, effect, self.memory)


def _check_overlap(study: Study, treatment_mean: Array) -> None:
    if study.propensity is not None:
        if np.allclose(study.treatment, treatment_mean, rtol=0, atol=1e-6 * study.treatment.std()):
            raise NotIdentifiedError(
                f"propensity equals treatment in all {len(study):,} rows, so nothing is "
                "identified. Give the dose's mean under the design, not the dose."
            )
    elif study.continuous_treatment:
        check_predictability(study, treatment_mean)
    else:
        chances = np.column_stack([1 - treatment_mean, treatment_mean])
        check_predictability(study, chances)
        warn_of_overlap(study, chances)
