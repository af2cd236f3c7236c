"""A fit under nonignorable response: whether it is identified, and what the data say against it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import fdtrc

from skps.inputs import (
    Array,
    AssumptionWarning,
    ConvergenceWarning,
    NotIdentifiedError,
    Study,
    warn,
)

from ._contrast import Contrast, Estimand
from ._maximize import closed_form_odds, completed_counts, maximize, off_boundary, starting_points
from ._profile import Profiles, ProfileTest
from ._selection import SelectionModel
from ._table import Table

CONTRADICTED_BELOW = 0.01
_MOST_LEVELS = 12


def outcome_levels(study: Study, linear: bool) -> Array:
    """Return the values of the outcome, refusing more than the arms can identify."""
    outcomes = np.unique(study.y[study.observed == 1])
    n_levels, n_arms = len(outcomes), len(study.labels("treatment"))
    if n_levels > _MOST_LEVELS:
        raise NotIdentifiedError(
            f"assumption='nonignorable' needs a discrete outcome, but y has {n_levels:,} values. "
            f"Group them into at most {_MOST_LEVELS} levels, or use assumption='mar' or "
            "skps.MissingOutcomeBounds."
        )
    if n_levels > n_arms and not linear:
        remedy = "" if len(study.intermediate) else "Give response='linear', merge levels, or "
        raise NotIdentifiedError(
            f"y has {n_levels} levels but treatment has {n_arms} arms. Each arm gives one equation "
            f"for the {n_levels} response probabilities, so the table of arms by levels has rank "
            f"at most {n_arms} and different effects fit the data equally well. "
            f"{remedy or 'Merge levels, or '}use skps.MissingOutcomeBounds."
        )
    return outcomes


@dataclass(frozen=True, eq=False)
class NonignorableFit:
    """The modes of a selection model, the highest first, and the range of the outcome."""

    model: SelectionModel
    modes: Array
    scale: float

    @classmethod
    def of_study(cls, study: Study, outcomes: Array, linear: bool = False) -> "NonignorableFit":
        """Fit the model in which the arm has no direct effect on response."""
        table = Table.count(study, outcomes, study.standardizer)
        model = SelectionModel(table, linear and len(outcomes) > 2)
        respondents = int(study.observed.sum())
        if study.X.shape[1] and respondents < 5 * model.n_parameters:
            raise NotIdentifiedError(
                f"assumption='nonignorable' has {model.n_parameters:,} coefficients here but "
                f"{respondents:,} observed outcomes. It needs 5 for each: give fewer columns in X."
            )
        return cls.of_model(model, float(np.ptp(outcomes)))

    @classmethod
    def of_model(cls, model: SelectionModel, scale: float) -> "NonignorableFit":
        """Maximise a likelihood."""
        fit = maximize(model)
        if not fit.converged[0]:
            warn(
                f"The likelihood of {model.n_parameters} coefficients did not reach its maximum. "
                "Give fewer columns in X, or merge rare levels of y.",
                ConvergenceWarning,
            )
        return cls(model, fit.coef, scale)

    @cached_property
    def profiles(self) -> Profiles:
        """Each arm's effect against the control; then, under noncompliance, the compliers'."""
        table = self.model.table
        estimands = [Estimand(Contrast(table, j, table.position)) for j in range(1, table.n_arms)]
        dimension = self.model.basis.shape[1]
        if table.groups.any():
            estimands.append(Estimand(estimands[0].top, Contrast(table, 1, 1.0 * table.groups)))
            # The treatment received tells the arms apart, so zero effect is no vertex.
            dimension = 1
        tests = [ProfileTest(self.model, self.modes, each, dimension) for each in estimands]
        return Profiles(tests, self.scale)

    @property
    def on_boundary(self) -> bool:
        """Whether a level that could have gaps is fitted as always responding."""
        could = self.model.table.counts[1].any(axis=0)
        return bool((self.model.gap_rates(self.modes[0])[could] < 1e-6).any())

    @property
    def unconstrained_effects(self) -> Array:
        """The closed form with no regard for [0, 1]; NaN where there is no closed form."""
        tests, odds = self.profiles.tests, closed_form_odds(self.model)
        if odds is None:
            return np.full(len(tests), np.nan)
        counts, table = completed_counts(self.model, odds), self.model.table
        chances = counts / counts.sum(axis=1, keepdims=True)
        differences = chances[1:] - chances[0]
        effects = self.scale * differences @ table.position
        if table.groups.any():
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.r_[effects, effects / (differences @ table.groups)]
        return effects

    def check_assumption(self) -> float:
        """Test against direct effects of the arms on response; warn if the data show some.

        Without covariates that alternative is saturated. The degrees of freedom are the number of
        direct effects, which is conservative unless the response probabilities are unidentified.
        """
        model, table = self.model, self.model.table
        wider = replace(model, free_arms=True)
        added = wider.n_parameters - model.n_parameters
        own = np.r_[off_boundary(model, self.modes[0]), np.zeros(added)]
        rival = maximize(wider, np.array([own, starting_points(wider)[0]])).coef[:1]
        score = (wider.log_likelihood(rival) - model.log_likelihood(self.modes[:1]))[0]
        inflation, df = table.design_effect(score)
        deviance = max(2 * table.weights @ score, 0) / inflation
        p_value = float(fdtrc(added, min(df, 1e7), deviance / added))
        if p_value < CONTRADICTED_BELOW:
            remedy = "Add squares or products to X, or use" if table.n_covariates else "Use"
            warn(
                "The data contradict assumption='nonignorable': no response probabilities shared "
                f"by the arms explain their {table.weights @ ~table.observed:,.0f} gaps "
                f"(deviance {deviance:,.1f} on {added} df, p = {p_value:.2g}). The estimate is not "
                f"to be trusted. {remedy} skps.MissingOutcomeBounds.",
                AssumptionWarning,
            )
        return p_value
