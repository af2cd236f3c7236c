"""The matching estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skps.inference import Linearized
from skps.inputs import (
    Array,
    InputError,
    Needs,
    OverlapWarning,
    Seed,
    Study,
    check_number,
    check_option,
    listing,
    warn,
)
from skps.nuisance import CrossFitter, LinearLearner, resolve_learner

from ._base import AverageEffect
from ._checks import screen_treatment
from ._estimand import Estimand
from ._matched import MatchedSample, Matching, in_population
from ._neighbors import Links, Space, distinct_rows, nearest, whiten
from ._pairs import check_optimal_size, greedy_sets, optimal
from ._propensity import Weighting


class MatchingACE(AverageEffect):
    """The average causal effect by exact, nearest-neighbour or optimal matching.

    The estimand is E[Y(a)] − E[Y(control)] in the rows of the target population that find a
    match. It is identified if X holds every confounder. Matches are made without the outcome.
    Since they are rarely perfect, a row i with matches j has its outcome under their arm imputed as

        Ŷᵢ = μ(Xᵢ) + mean of (Yⱼ − μ(Xⱼ)),

    where μ is a cross-fitted regression; what imbalance remains in the propensity score is then
    regressed out too. With replacement, the variance is Abadie and Imbens's, which counts the
    reuse of rows, in the form of Otsu and Rai. Without it, the variance is that of the pairs or
    sets. Given clusters, it is that of the clusters.

    Parameters
    ----------
    method : {"nearest", "optimal", "exact"}, default="nearest"
        ``"optimal"`` minimises the total distance without replacement, for up to 25 million
        distances in a stratum. ``"exact"`` uses all the rows that agree on the columns ``exact``,
        which by default are all of them.
    estimand : {"ate", "att", "atc"}, optional
        By default ``"ate"`` with replacement and ``"att"`` without, where ``"ate"`` is refused.
    scale, control, cv, n_jobs, verbose
        As in :class:`DoublyRobustACE`.
    n_neighbors : int, default=1
        Matches for each row. With replacement, all that tie with the last are kept.
    replace : bool, optional
        Whether a row may serve as a match more than once; by default yes, unless ``"optimal"``.
        Without replacement there must be two arms, and ``"nearest"`` makes the closest pairs first.
    distance : {"propensity", "mahalanobis"}, default="propensity"
        The logit of the propensity in standard deviations, or the Mahalanobis distance in X.
        With more than about eight columns, the time of the latter grows with the square of n.
    caliper : float, optional
        The largest ``distance`` allowed; 0.2 is usual for the propensity. In the total that
        ``"optimal"`` minimises, a row with no match counts as this distance.
    exact : column label or list of them, optional
        Columns of X on which matches must agree.
    outcome_model, treatment_model : str or estimator, default="boosting"
        The models of the bias correction and of the propensity. A ``"linear"`` propensity is
        fitted to all the rows, and any other out of fold.
    random_state : int, optional
        The seed of the folds, the models and the breaking of ties.

    Attributes
    ----------
    estimand_ : str
        The estimand that was used.
    pairs_ : Series
        After one-to-one matching without replacement, each row's pair, with a gap for the rows
        in none. It serves as ``pair=`` for :class:`RuleRanking`.
    unmatched_ : Index
        The rows of the target population that found no match.
    weights_ : Series
        Each row's weight in the matched sample, 0 if it was left out.
    propensity_, treatment_
        As in :class:`DoublyRobustACE`.

    Notes
    -----
    ``summary`` adds ``uncorrected``, the plain contrast in the matched sample, and ``n_unmatched``.
    ``subgroups`` needs a variable that was matched exactly. Sampling weights multiply the matching
    weights, except that exact matching with replacement applies them within each stratum.

    References
    ----------
    Abadie and Imbens (2011), Journal of Business and Economic Statistics 29. Otsu and Rai (2017),
    JASA 112. Rosenbaum (1989), JASA 84.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.load_nhefs()
    >>> model = skps.MatchingACE("optimal", exact="sex", random_state=0)
    >>> model.fit(data.X, data.y, treatment=data.treatment).pairs_.nunique()
    403
    """

    _needs = Needs(treatment="arms", covariates=True)

    def __init__(
        self,
        method: str = "nearest",
        *,
        estimand: str | None = None,
        scale: str = "difference",
        n_neighbors: int = 1,
        replace: bool | None = None,
        distance: str = "propensity",
        caliper: float | None = None,
        exact: Any = None,
        outcome_model: Any = "boosting",
        treatment_model: Any = "boosting",
        cv: Any = 5,
        control: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.estimand = estimand
        self.scale = scale
        self.n_neighbors = n_neighbors
        self.replace = replace
        self.distance = distance
        self.caliper = caliper
        self.exact = exact
        self.outcome_model = outcome_model
        self.treatment_model = treatment_model
        self.cv = cv
        self.control = control
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def _reuses(self) -> bool:
        return self.method != "optimal" if self.replace is None else self.replace

    def _read_parameters(self, study: Study) -> Estimand:
        check_option("method", self.method, ("nearest", "optimal", "exact"))
        check_option("distance", self.distance, ("propensity", "mahalanobis"))
        check_option("replace", self.replace, (None, False) + (True,) * (self.method != "optimal"))
        check_number("n_neighbors", self.n_neighbors, 1, integer=True)
        if self.caliper is not None:
            check_number("caliper", self.caliper, 0)
            if self.method == "exact":
                raise InputError("method='exact' has no distance. Leave caliper out.")
        allowed = ("ate", "att", "atc") if self._reuses else ("att", "atc")
        name = allowed[0] if self.estimand is None else self.estimand
        estimand = Estimand.read(name, self.scale, study)
        if name not in allowed:
            raise InputError(
                f"Matching {'with' if self._reuses else 'without'} replacement cannot estimate "
                f"estimand={name!r}. Choose from {listing(allowed)}, or use skps.DoublyRobustACE."
            )
        if not self._reuses and len(estimand.arms) > 2:
            raise InputError(
                f"Matching without replacement needs 2 arms, but treatment has "
                f"{len(estimand.arms)}. Keep two, or use method='nearest' with replace=True."
            )
        return estimand

    def _strata(self, study: Study) -> Array:
        frame = study.frame
        if self.exact is None:
            return distinct_rows(frame if self.method == "exact" else frame[[]])
        names = list(self.exact) if pd.api.types.is_list_like(self.exact) else [self.exact]
        if unknown := [name for name in names if name not in frame.columns]:
            raise InputError(
                f"exact names {listing(unknown)}, but X has {listing(frame.columns)}. "
                "Name only columns of X."
            )
        return distinct_rows(frame[names])

    def _fit(self, study: Study) -> None:
        estimand, strata = self._read_parameters(study), self._strata(study)
        # Shuffling keeps the order of the rows from breaking ties.
        order = np.random.default_rng(self._seed).permutation(len(study))
        searches = {}
        for cell in estimand.cells:
            donor = study.treatment[order] == cell.arm
            if cell.arm != cell.focal:
                searches[cell] = order[in_population(study, cell)[order] & ~donor], order[donor]
                if self.method == "optimal":
                    check_optimal_size(strata, *searches[cell], self.n_neighbors)
        fitter = CrossFitter(study, self.cv, self._seed, n_jobs=self.n_jobs, verbose=self.verbose)
        propensity = self._propensity(fitter, estimand)
        logits = np.log(np.maximum(propensity, 1e-6))
        scores = whiten(logits[:, 1:] - logits[:, :1])
        space = Space.build(self._points(study, scores), strata, self.caliper)
        links = {cell: self._link(space, *rows) for cell, rows in searches.items()}
        stratified = self.method == "exact" and self._reuses
        mass = study.weights if stratified else np.ones(len(study))
        sample = MatchedSample.gather(study, estimand, links, mass)
        outcome = fitter.regress("outcome_model", self.outcome_model, by=("treatment",))
        exact = stratified and self._determine(strata, study.X)
        matching = Matching(sample, strata, outcome, scores, exact)
        self._pairs = None
        if not self._reuses:
            study = self._keep_sets(study, *links.values())
        self._finish(study, estimand, [matching], propensity)
        self._nuisances = fitter.fitted
        self._report(study, estimand, matching)
        if not self._reuses:
            self._warn_if_unbalanced()

    @staticmethod
    def _determine(strata: Array, X: Array) -> bool:
        """Tell whether the rows of each stratum have the same covariates."""
        example = np.unique(strata, return_index=True)[1][strata]
        return all((column == column[example]).all() for column in X.T)

    def _propensity(self, fitter: CrossFitter, estimand: Estimand) -> Array:
        own = fitter
        if isinstance(resolve_learner("treatment_model", self.treatment_model), LinearLearner):
            own = CrossFitter(fitter.study, None, self._seed)
            screen_treatment(fitter.study)
        propensity = Weighting.fit(own, self.treatment_model, estimand, 0).propensity
        fitter.fitted |= own.fitted
        return propensity

    def _points(self, study: Study, scores: Array) -> Array:
        if self.method == "exact":
            return np.zeros((len(study), 1))
        return scores if self.distance == "propensity" else whiten(study.design[:, 1:])

    def _link(self, space: Space, targets: Array, donors: Array) -> Links:
        if self._reuses:
            return nearest(space, targets, donors, self.n_neighbors)
        places = np.tile(targets, self.n_neighbors)
        if self.method == "optimal":
            chosen = optimal(space, places, donors)
        else:
            chosen = greedy_sets(space, targets, donors, self.n_neighbors)
        sites = np.arange(np.count_nonzero(chosen >= 0))
        return Links(places[chosen >= 0], sites, chosen[chosen >= 0], sites)

    def _keep_sets(self, study: Study, links: Links) -> Study:
        """Label the pairs, and make the matched sets the independent units if no others are."""
        sets = np.arange(len(study))
        sets[links.donors] = links.target
        if self.n_neighbors == 1:
            paired = np.isin(sets, links.target)
            labels = np.searchsorted(np.sort(links.target), sets)
            self._pairs = pd.Series(labels, study.index, "Int64", "pair").where(paired)
        return replace(study, cluster=pd.factorize(sets)[0]) if study.cluster is None else study

    def _report(self, study: Study, estimand: Estimand, matching: Matching) -> None:
        everyone = np.ones(len(study), dtype=bool)
        plain = np.array([matching.plain_mean(study, cell, everyone) for cell in estimand.cells])
        valid = estimand.scale == "difference" or (plain > 0).all()
        means = Linearized(plain if valid else plain * np.nan, np.zeros((1, len(plain))))
        contrast = estimand.contrast(means).value
        left_out = np.array(
            [in_population(study, c) & ~matching.sample.kept[c] for c, _ in estimand.comparisons]
        )
        extra = {
            "uncorrected": contrast if estimand.scale == "difference" else np.exp(contrast),
            "n_unmatched": left_out.sum(axis=1),
        }
        self._result = replace(self._result, extra=extra)
        self.estimand_, self.unmatched_ = estimand.name, study.index[left_out.any(axis=0)]
        if len(self.unmatched_):
            warn(
                f"{len(self.unmatched_):,} rows of the population of estimand={estimand.name!r} "
                "found no match, so the effect is that in the others. See unmatched_.",
                OverlapWarning,
            )

    def _warn_if_unbalanced(self) -> None:
        """Without replacement the good matches run out, and later analyses of pairs suffer."""
        table = self.balance()
        gaps = table["after"].abs()
        if count := int((gaps > np.maximum(0.25, 5 / np.sqrt(table["ess_treated"]))).sum()):
            warn(
                f"The matches are poor: {count} covariates still differ between the arms, "
                f"{gaps.idxmax()!r} by {gaps.max():.2f} standard deviations, so the estimate leans "
                "on outcome_model. Give a caliper, or match with replacement.",
                OverlapWarning,
            )

    @property
    def pairs_(self) -> pd.Series:
        """Each row's pair, with a gap for the rows in none."""
        check_is_fitted(self)
        if self._pairs is None:
            raise AttributeError(
                "pairs_ needs replace=False or method='optimal', and n_neighbors=1."
            )
        return self._pairs.copy()
