"""Bounds on the strata of a binary outcome: who is helped, who is harmed, and attribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skps.inference import (
    BoundsEstimator,
    InvertedBounds,
    Linearized,
    Wald,
    inequality_p_value,
    pool_repeats,
)
from skps.inputs import Array, MonotonicityWarning, Seed, Study, check_option, warn

from ._cells import CellEstimator, CellLaw, as_event
from ._strata import FALSE_ALARM

__all__ = ["BenefitBounds"]

_NAMES = ("benefit", "harm", "necessity", "sufficiency")
# The columns of frechet_scores.
_SIZE, _EFFECT, _FLOOR, _EVENT, _NO_EVENT, _CEILING = range(6)


def frechet_scores(scores: Array, chances: Array, size: Array, population: Array) -> Array:
    """Score the Fréchet limits on P{Y(1) = 1, Y(0) = 0}, overall and at each value of X.

    ``scores`` are those of E[Y(0)] and E[Y(1)] in a ``population``, and ``chances`` their
    predictions. These only choose which limit applies to a row, so a poor model loosens the
    bounds but cannot invalidate them.
    """
    event, no_event = scores[:, 1], population - scores[:, 0]
    effect = scores[:, 1] - scores[:, 0]
    floor = effect * (chances[:, 1] > chances[:, 0])
    ceiling = np.where(chances.sum(axis=1) < 1, event, no_event)
    return np.column_stack([size, effect, floor, event, no_event, ceiling])


def _moments(study: Study, law: CellLaw) -> list[Wald]:
    """Estimate the denominator and the limits on the numerator of each estimand."""
    y, chances = as_event(study, study.y), as_event(study, law.mean[:, :, 0])
    residuals = law.inverse_arm(study) * (y[:, None] - chances)
    everyone, arms = np.ones(len(study)), np.eye(2)[study.treatment]
    overall = chances + residuals
    control, treated = (arms[:, [z]] * chances + law.arm[:, [z]] * residuals for z in (0, 1))
    estimands = (
        (overall, chances, everyone, everyone),
        (overall[:, ::-1], chances[:, ::-1], everyone, everyone),
        (treated, chances, arms[:, 1] * y, arms[:, 1]),
        (control, chances, arms[:, 0] * (1 - y), arms[:, 0]),
    )
    return [Linearized.mean(frechet_scores(*e), study.weights).wald(study) for e in estimands]


@dataclass(frozen=True, eq=False)
class _Share:
    """A share θ with each of ``floors`` ≤ θ·size ≤ each of ``ceilings``."""

    moments: Wald
    floors: list[int]
    ceilings: list[int]
    granularity: float

    @classmethod
    def pose(cls, moments: Wald, exact: bool, granularity: float) -> "_Share":
        if exact:
            return cls(moments, [_EFFECT], [_EFFECT], granularity)
        center = moments.center
        # Where every row takes the same branch, the covariates add no inequality.
        floors = [_EFFECT] + [_FLOOR] * (center[_FLOOR] not in (0, center[_EFFECT]))
        ceilings = [_EVENT, _NO_EVENT]
        ceilings += [_CEILING] * (center[_CEILING] not in center[ceilings])
        return cls(moments, floors, ceilings, granularity)

    def bounds(self) -> Array:
        """Return the two bounds, then their standard errors."""
        center = self.moments.center
        if center[_SIZE] == 0:
            return np.array([0.0, 1.0, 0.0, 0.0])
        at = center.__getitem__
        binding = sorted([max(self.floors, key=at), min(self.ceilings, key=at)], key=at)
        values = (center[binding] / center[_SIZE]).clip(0, 1)
        slopes = np.eye(6)[binding] - np.outer(values, np.eye(6)[_SIZE])
        variance = np.diag(slopes @ self.moments.covariance @ slopes.T).clip(0)
        return np.r_[values, np.sqrt(variance) / center[_SIZE]]

    def __call__(self, value: float) -> float:
        """Return the p-value of one value of the share."""
        columns = self.floors + self.ceilings
        signs = np.repeat([-1.0, 1.0], [len(self.floors), len(self.ceilings)])
        slopes = signs[:, None] * (np.eye(6)[columns] - value * np.eye(6)[_SIZE])
        # An arm without events has no sample variance, yet its risk may be a few rows in n.
        covariance = self.moments.covariance + np.diag([0] + [self.granularity**2] * 5)
        # Where two limits tie, each fold's choice between them is noise from the other folds. That
        # makes the folds dependent, and can double the variance of half the limits' difference.
        gap = np.eye(6)[_EVENT] - np.eye(6)[_NO_EVENT]
        covariance[_FLOOR, _FLOOR] += covariance[_EFFECT, _EFFECT] / 4
        covariance[_CEILING, _CEILING] += gap @ covariance @ gap / 4
        df = float(np.median(np.asarray(self.moments.df)[columns]))
        return inequality_p_value(slopes @ self.moments.center, slopes @ covariance @ slopes.T, df)


def _only_zero(value: float) -> float:
    return float(value == 0)


class BenefitBounds(CellEstimator, BoundsEstimator):
    """Bounds on the share whose binary outcome the treatment changes.

    With Y = 1 the event, the rows of ``bounds()`` are

    - ``benefit``, P{Y(1) = 1, Y(0) = 0}: the treatment brings the event about;
    - ``harm``, P{Y(1) = 0, Y(0) = 1}: it prevents the event;
    - ``necessity``, P{Y(0) = 0 | Z = 1, Y = 1}: a treated case was due to the treatment;
    - ``sufficiency``, P{Y(1) = 1 | Z = 0, Y = 0}: treating an untreated non-case would make one.

    The treatment must be unconfounded given X. With μ_z = P(Y = 1 | Z = z, X), the sharp bounds
    on ``benefit`` are E max(0, μ₁ − μ₀) and E min(μ₁, 1 − μ₀); the others average the same limits
    over one arm. They are estimated by cross-fitted doubly robust scores, and are never wider
    than the bounds without covariates. The intervals hold where limits tie, as at no effect.

    Parameters
    ----------
    monotonicity : {None, "increasing", "decreasing"}, default=None
        The one way that the treatment may move the outcome, if any is assumed. Each pair of bounds
        then coincides: ``"increasing"`` makes ``harm`` 0, and ``"decreasing"`` the other three.
    outcome_model, treatment_model : {"boosting", "forest", "linear"} or estimator
        Models of μ_z and of the propensity. Without covariates, means are used.
    cv : int, splitter or None, default=5
        Folds for cross-fitting. With None, noise in the outcome's model narrows the bounds too
        much, unless that model is small.
    n_repeats, clip, control, n_jobs, random_state, verbose
        As on every estimator.

    References
    ----------
    Tian and Pearl (2000), Probabilities of causation: bounds and identification.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_benefit(2000, random_state=0)
    >>> model = skps.BenefitBounds(outcome_model="linear", treatment_model="linear", random_state=0)
    >>> lower, upper = model.fit(data.X, data.y, treatment=data.treatment).conf_int().loc["benefit"]
    >>> bool(lower < data.truth["benefit"] < upper)
    True
    """

    def __init__(
        self,
        *,
        monotonicity: str | None = None,
        outcome_model: Any = "boosting",
        treatment_model: Any = "boosting",
        cv: Any = 5,
        n_repeats: int = 1,
        clip: float = 0.01,
        control: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.monotonicity = monotonicity
        self.outcome_model = outcome_model
        self.treatment_model = treatment_model
        self.cv = cv
        self.n_repeats = n_repeats
        self.clip = clip
        self.control = control
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, study: Study) -> None:
        check_option("monotonicity", self.monotonicity, (None, "increasing", "decreasing"))
        as_event(study, study.y)
        repeats = [_moments(study, law) for law in self._laws(study)]
        moments = [pool_repeats(fits) for fits in zip(*repeats, strict=True)]
        row = 1 / np.bincount(study.treatment).min()
        rows = np.r_[row, row, row * np.bincount(study.treatment, study.weights)[::-1] / len(study)]
        exact = self.monotonicity is not None
        shares = [_Share.pose(m, exact, r) for m, r in zip(moments, rows, strict=True)]
        table = np.array([share.bounds() for share in shares])
        tests: list[Any] = list(shares)
        if self.monotonicity is not None:
            empty = [1] if self.monotonicity == "increasing" else [0, 2, 3]
            _check_empty(_Share.pose(moments[empty[0]], False, row), self.monotonicity, len(study))
            for j in empty:
                table[j], tests[j] = 0, _only_zero
        lower, upper, lower_error, upper_error = table.T
        self._result = InvertedBounds(
            list(_NAMES), lower, upper, lower_error, upper_error, limits=(0.0, 1.0), tests=tests
        )


def _check_empty(share: _Share, direction: str, n_rows: int) -> None:
    if (p_value := share(0.0)) < FALSE_ALARM:
        warn(
            f"monotonicity={direction!r} says that the treatment never "
            f"{'prevents' if direction == 'increasing' else 'causes'} the event, but it does so in "
            f"at least {share.bounds()[0]:.1%} of the {n_rows:,} rows (p = {p_value:.1g}). Check "
            "control= and which value of y is the event, or give monotonicity=None.",
            MonotonicityWarning,
        )
