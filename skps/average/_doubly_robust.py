"""The cross-fitted doubly robust estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skps.inference import Result
from skps.inputs import Array, Partitions, Seed, Study, check_option, spawn_seed
from skps.nuisance import CrossFitter, Trained, clip_floors

from ._augmentation import Augmentation
from ._base import AverageEffect
from ._checks import warn_if_crowded
from ._estimand import Estimand
from ._partitioned import Plan, estimate_partitions
from ._sensitivity import sensitivity_table


class DoublyRobustACE(AverageEffect):
    """The average causal effect by cross-fitted augmented inverse-probability weighting.

    The estimand is E[Y(a)] − E[Y(control)] for each arm a. It is identified if X holds every
    confounder, every arm can occur at every X, and one unit's treatment does not affect another.
    With μ(X) = E[Y | arm a, X] and π(X) = P(arm a | X), both predicted out of fold,

        E[Y(a)] = E[μ(X) + 1{arm a} (Y − μ(X)) / π(X)].

    The estimate is consistent if either model is right. The interval, from the influence
    function, needs the product of their errors to be small, so both are flexible by default. The
    built-in tree learners also guess how large that product is: see ``bias_``.

    Parameters
    ----------
    estimand : {"ate", "att", "atc", "overlap"}, default="ate"
        The population: everyone; those who got the arm that is compared with the control; the
        controls; or everyone, weighted by π(1 − π), which stays precise where overlap is poor.
    scale : {"difference", "ratio", "odds_ratio"}, default="difference"
        How the arms' means are compared. The odds ratio is marginal.
    outcome_model, treatment_model : str or estimator, default="boosting"
        ``"boosting"``, ``"forest"``, ``"linear"`` or a scikit-learn estimator.
    normalize : bool, default=True
        Rescale each arm's weights to the size of the population.
    cv : int, splitter or None, default=5
        The folds. None fits on all the rows, which is safe only for small linear models.
    n_repeats : int, default=1
        The number of splits to average. The spread between them is added to the variance.
    clip : float, default=0.01
        The least probability that is divided by; less for an arm with under 10% of the rows.
    control : label, optional
        The arm that the others are compared with; by default the lowest.
    n_jobs, random_state, verbose
        Workers for the folds, the seed of every random step, and a progress bar.

    Attributes
    ----------
    scores_ : DataFrame of shape (n, contrasts)
        Each row's doubly robust score. Their weighted mean is the difference of the arms' means.
    bias_ : Series
        For each difference in means, the bias that a tree learner of y is guessed to leave. Half of
        it has been taken off the estimate, and its square added to the variance. It is 0 with other
        models, ``cv=None`` or a known ``propensity``.
    propensity_ : DataFrame of shape (n, arms)
        Each arm's probability, before clipping.
    treatment_, weights_ : Series
        Each row's arm and weight. For ``"att"`` with more than two arms the weights have a column
        for each contrast.
    losses_ : DataFrame
        The held-out loss of each model on each arm's own rows: log loss for two values or for
        the arms, and otherwise squared error over the outcome's variance.
    n_clipped_ : int
        The number of rows with a clipped probability, in any repeat.

    References
    ----------
    Robins, Rotnitzky and Zhao (1994), JASA 89. Chernozhukov et al. (2018), Econometrics Journal
    21. Li and Li (2019), Annals of Applied Statistics 13.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_confounded(500, random_state=0)
    >>> model = skps.DoublyRobustACE(random_state=0).fit(data.X, data.y, treatment=data.treatment)
    >>> lower, upper = model.conf_int().loc["1 vs 0"]
    >>> bool(lower < data.truth["ate"] < upper)
    True
    """

    def __init__(
        self,
        *,
        estimand: str = "ate",
        scale: str = "difference",
        outcome_model: Any = "boosting",
        treatment_model: Any = "boosting",
        normalize: bool = True,
        cv: Any = 5,
        n_repeats: int = 1,
        clip: float = 0.01,
        control: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.estimand = estimand
        self.scale = scale
        self.outcome_model = outcome_model
        self.treatment_model = treatment_model
        self.normalize = normalize
        self.cv = cv
        self.n_repeats = n_repeats
        self.clip = clip
        self.control = control
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _augment(
        self, study: Study, estimand: Estimand, repeat: int
    ) -> tuple[Augmentation, CrossFitter]:
        """Fit the models on one split; return their predictions and their fitter."""
        seed = spawn_seed(self._seed, repeat)
        fitter = CrossFitter(study, self.cv, seed, n_jobs=self.n_jobs, verbose=self.verbose)
        augmentation = Augmentation.fit(
            fitter,
            estimand,
            outcome_model=self.outcome_model,
            treatment_model=self.treatment_model,
            clip=self.clip,
            normalize=self.normalize,
        )
        return augmentation, fitter

    def _read_estimand(self, study: Study) -> Estimand:
        check_option("normalize", self.normalize, (True, False))
        if self.cv is None:
            warn_if_crowded(study, "outcome_model", "Give cv=5.")
        return Estimand.read(self.estimand, self.scale, study)

    def _fit(self, study: Study) -> None:
        estimand = self._read_estimand(study)
        self._augmentations, losses = [], []
        for repeat in range(self.n_repeats):
            fit, fitter = self._augment(study, estimand, repeat)
            self._nuisances = fitter.fitted
            del fitter  # It holds a copy of X.
            self._augmentations.append(fit)
            arms = [study.treatment == arm for arm in range(len(estimand.arms))]
            losses.append([[n.loss(study, arm) for n in self._nuisances.values()] for arm in arms])
        weightings = [fit.weighting for fit in self._augmentations]
        propensity = np.mean([weighting.propensity for weighting in weightings], axis=0)
        fits = self._finish(study, estimand, self._augmentations, propensity)
        self._differences = [replace(estimand, scale="difference").contrast(f.means) for f in fits]
        scores = np.mean([d.value + d.influence for d in self._differences], axis=0)
        self.scores_ = pd.DataFrame(scores, study.index, study.contrasts)
        bias = np.mean([d.biases for d in self._differences], axis=0)
        self.bias_ = pd.Series(bias, study.contrasts, name="bias")
        index = pd.Index(estimand.arms, name="arm")
        self.losses_ = pd.DataFrame(np.mean(losses, axis=0), index, list(self._nuisances))
        self.n_clipped_ = int(np.any([w.clipped for w in weightings], axis=(0, 2)).sum())

    def _train(self, study: Study, units: Array) -> tuple[list[Trained], Any]:
        """On a worker: cross-fit a sample, and say how its models' predictions become scores."""
        estimand, repeats = self._read_estimand(study), []
        for repeat in range(self.n_repeats):
            _, fitter = self._augment(study, estimand, repeat)
            repeats.append(Trained.of(fitter, units, fitter.fitted))
        plan = Plan(estimand, clip_floors(study, self.clip), self.normalize)
        return repeats, (plan, study.contrasts, study.binary_outcome, repeats[-1].nuisances)

    def _fit_partitions(self, partitions: Partitions) -> None:
        repeats, (plan, names, self._binary, self._nuisances) = partitions.train(self._train)
        means, contrasts, self.n_clipped_ = estimate_partitions(partitions, repeats, plan)
        self._result = Result(names, contrasts)
        self._means = Result(pd.Index(plan.estimand.labels, name="arm"), means)

    def sensitivity(
        self,
        cf_y: Any = (0.01, 0.03, 0.1),
        cf_d: Any = (0.01, 0.03, 0.1),
        *,
        rho: float = 1.0,
        null: float = 0.0,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Bound the difference in means when a confounder has been left out of X.

        The bias is at most abs(ρ) √(cf_y cf_d / (1 − cf_d)) σ ν, where σ² is the outcome's residual
        variance and ν² the mean square of the weights (Chernozhukov, Cinelli, Newey, Sharma and
        Syrgkanis, 2022).

        Parameters
        ----------
        cf_y : float or list of float
            The share of the outcome's residual variance that the confounder would explain.
        cf_d : float or list of float
            The share of the mean square of the true weights that is due to it.
        rho : float, default=1
            The correlation of its two effects; 1 is the worst case.
        null : float, default=0
            The effect that the robustness values refer to.
        alpha : float, default=0.05
            The error level.

        Returns
        -------
        DataFrame
            A row for each contrast, ``cf_y`` and ``cf_d``, with ``lower_bound``, ``upper_bound``,
            their standard errors, and the confidence limits ``lower`` and ``upper``.
            ``robustness_value`` is the common value of ``cf_y`` and ``cf_d`` at which the bounds
            reach ``null``, and ``robustness_value_ci`` that at which the confidence limits do.
        """
        self._check_has_rows()
        repeats = self._augmentations, self._differences, np.asarray(self._contrasts.df)
        return sensitivity_table(
            self._study, self._estimand, *repeats, cf_y, cf_d, rho, null, alpha
        )
