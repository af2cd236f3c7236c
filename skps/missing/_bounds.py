"""Bounds that assume nothing about why outcomes are missing."""

from functools import partial
from typing import Any

import numpy as np

from skps.inference import Bounds, BoundsEstimator, Linearized, doubly_robust_means
from skps.inputs import InputError, Needs, NotIdentifiedError, Seed, Study, check_number
from skps.nuisance import CrossFitter

from ._nuisances import ResponseModels


class MissingOutcomeBounds(ResponseModels, BoundsEstimator):
    """Bounds on the average effect that hold whatever the missing outcomes are.

    A gap in ``y`` marks a missing outcome. For an outcome in [l, u], an arm's mean lies between
    E[RY + (1 − R)l] and E[RY + (1 − R)u], where R marks response. The effect's lower bound takes
    the first in the treated arm and the second in the control; the upper bound, the reverse.

    Treatment must be randomised, or unconfounded given ``X``, in which case each mean is doubly
    robust. ``conf_int`` covers the effect itself, wherever it lies within the bounds.

    Parameters
    ----------
    outcome_range : (float, float), optional
        The least and greatest values that the outcome could take. Needed unless it is 0 or 1.
    outcome_model, response_model, treatment_model : str or estimator, default="boosting"
        Models of the respondents' outcome, of response and of assignment, used if there is ``X``.
    cv, n_repeats, clip, control, n_jobs, random_state, verbose
        As on every estimator.

    References
    ----------
    Horowitz and Manski (2000), Nonparametric analysis of randomized experiments with missing
    covariate and outcome data. Imbens and Manski (2004), Confidence intervals for partially
    identified parameters.

    Examples
    --------
    >>> import numpy as np
    >>> from skps import MissingOutcomeBounds
    >>> y = np.repeat([1, 0, np.nan, 1, 0, np.nan], [60, 30, 10, 30, 50, 20])
    >>> MissingOutcomeBounds().fit(None, y, treatment=np.repeat([1, 0], 100)).bounds()
            lower  upper
    1 vs 0    0.1    0.4
    """

    _needs = Needs(treatment="arms", outcome_gaps=True)

    def __init__(
        self,
        outcome_range: tuple[float, float] | None = None,
        *,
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
        self.outcome_range = outcome_range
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
        low, high = _read_range(self.outcome_range, study)
        fit = self._cross_fit(study, partial(self._estimate, low, high))
        limits = (low - high, high - low)
        # Sorting matters only where gaps are so few that noise in the adjustment outweighs them.
        lower, upper = np.sort(fit.estimate.reshape(2, -1), axis=0).clip(*limits)
        lower_error, upper_error = fit.std_error.reshape(2, -1)
        df = np.reshape(fit.df, (2, -1)).min(axis=0)
        self._result = Bounds(study.contrasts, lower, upper, lower_error, upper_error, df, limits)

    def _estimate(self, low: float, high: float, fitter: CrossFitter) -> Linearized:
        study = fitter.study
        member, propensity = self._assignment(fitter)
        response, outcome = self._respondents(fitter, ("treatment",))
        least, most = (
            doubly_robust_means(
                np.nan_to_num(study.y, nan=filler),
                member,
                propensity,
                response * outcome + (1 - response) * filler,
                study.weights,
            )
            for filler in (low, high)
        )
        return Linearized.stack([least[1:] - most[0], most[1:] - least[0]])


def _read_range(given: Any, study: Study) -> tuple[float, float]:
    least, most = np.nanmin(study.y), np.nanmax(study.y)
    if given is None:
        if study.binary_outcome:
            return 0.0, 1.0
        raise NotIdentifiedError(
            f"Bounds need the values that y could take, and those seen ({least:g} to {most:g}) "
            "do not limit those that are missing. Give outcome_range=(low, high)."
        )
    if np.shape(given) != (2,):
        raise InputError(f"outcome_range={given!r} is not allowed. Give a pair (low, high).")
    low, high = given
    check_number("outcome_range[0]", low)
    check_number("outcome_range[1]", high, low, strict=True)
    if count := int(((study.y < low) | (study.y > high)).sum()):
        raise InputError(
            f"y is outside outcome_range={given!r} in {count:,} rows. "
            f"Give a range that holds {least:g} to {most:g}."
        )
    return float(low), float(high)
