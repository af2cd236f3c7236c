"""Cross-fitted models of assignment, response and the respondents' outcome."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from skps.inference import Linearized, Wald, pool_repeats
from skps.inputs import (
    Array,
    NotIdentifiedError,
    OverlapWarning,
    Study,
    check_number,
    spawn_seed,
    warn,
)
from skps.nuisance import CrossFitter, NuisanceScore, rarity


def check_respondents(study: Study, by: tuple[str, ...] = ("treatment",)) -> None:
    """Refuse a cell whose gaps have too few observed outcomes to stand in for them."""
    observed = study.observed == 1
    for codes in product(*(range(len(study.labels(role))) for role in by)):
        cell = list(zip(by, codes, strict=True))
        rows = np.logical_and.reduce([getattr(study, role) == code for role, code in cell])
        seen = rows & observed
        units = seen.sum() if study.cluster is None else len(np.unique(study.cluster[seen]))
        if units < 2 and seen.sum() < rows.sum() and (len(by) == 1 or not units):
            where = " and ".join(f"{role} {study.labels(role)[code]!r}" for role, code in cell)
            raise NotIdentifiedError(
                f"y is observed in {seen.sum():,} of the {rows.sum():,} rows with {where}"
                f"{'' if study.cluster is None else f', in {units} clusters'}, too few to stand "
                "in for the rest. Use skps.MissingOutcomeBounds."
            )


class ResponseModels(NuisanceScore):
    """Base class of the estimators that cross-fit models of response."""

    outcome_model: Any
    response_model: Any
    treatment_model: Any
    cv: Any
    n_repeats: int
    clip: float
    n_jobs: int | None
    verbose: bool

    def _cross_fit(self, study: Study, estimate: Callable[[CrossFitter], Linearized]) -> Wald:
        """Pool an estimate over splits. Without covariates there is nothing to overfit."""
        cv = self.cv
        if not study.X.shape[1]:
            if np.isscalar(cv):
                check_number("cv", cv, 2, integer=True)
            cv = None
        fits = []
        for repeat in range(1 if cv is None else self.n_repeats):
            seed = spawn_seed(self._seed, repeat)
            fitter = CrossFitter(study, cv, seed, n_jobs=self.n_jobs, verbose=self.verbose)
            fits.append(estimate(fitter).wald(study))
        self._nuisances = fitter.fitted
        return pool_repeats(fits)

    def _assignment(self, fitter: CrossFitter) -> tuple[Array, Array]:
        """Return whether each row is in each arm, and its probability of being so."""
        propensity = fitter.propensity(self.treatment_model, self.clip).values
        return fitter.study.treatment[:, None] == np.arange(propensity.shape[1]), propensity

    def _respondents(self, fitter: CrossFitter, by: tuple[str, ...]) -> tuple[Array, Array]:
        """Return P(response | cell, X) and E[Y | response, cell, X]; 0 in an empty cell."""
        response = fitter.regress(
            "response_model", self.response_model, "observed", by, shortfall=False
        ).values
        outcome = fitter.regress("outcome_model", self.outcome_model, "y", by).values
        return np.nan_to_num(response), np.nan_to_num(outcome)

    def _clip_response(self, study: Study, response: Array) -> Array:
        """Raise response probabilities to ``clip``, scaled down where under 10% respond."""
        scale = rarity(response.mean(axis=0))
        count = int((response < 0.01 * scale).reshape(len(study), -1).any(axis=1).sum())
        if count > 0.02 * len(study):
            warn(
                f"{count:,} of {len(study):,} rows had almost no chance of an observed outcome, so "
                "estimates for them lean on outcome_model. Keep the kinds of rows that respond, "
                "or use skps.MissingOutcomeBounds.",
                OverlapWarning,
            )
        return np.maximum(response, np.maximum(self.clip * scale, 1e-12))
