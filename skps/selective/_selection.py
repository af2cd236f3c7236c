"""A lasso's selection, and inference on the least-squares fit to what it selected."""

from typing import Any

import numpy as np

from skps.inputs import Array, InputError, check_number, check_option, row_blocks

from ._path import Event
from ._pivot import Pivot
from ._sums import Regression


def check_selection_options(
    condition: Any, cov_type: Any, randomization: Any, *, clustered: bool
) -> None:
    """Refuse options that are unknown or that contradict each other."""
    check_option("condition", condition, ("model", "signs"))
    check_option("cov_type", cov_type, ("robust", "homoskedastic"))
    check_number("randomization", randomization, 0)
    if clustered and cov_type == "homoskedastic":
        raise InputError(
            "A constant variance (cov_type='homoskedastic') takes the rows as independent, so it "
            "cannot honour cluster. Use cov_type='robust', or leave cluster out."
        )


def _standard_draws(covariance: Array, size: int, seed: int) -> Array:
    """Draw normal scores, each in its own standard deviations."""
    spread = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(spread, spread)
    root = np.linalg.cholesky(correlation + 1e-10 * np.eye(len(spread)))
    return np.random.default_rng(seed).standard_normal((size, len(spread))) @ root.T


def noise_level(covariance: Array) -> Array:
    """Return each score's standard deviation times E max|Z|, over the standardized scores Z.

    The draws only evaluate an integral, so they are the same whatever the user's seed.
    """
    if not len(covariance):
        return np.zeros(0)
    size = int(np.clip(200_000 // len(covariance), 1_000, 10_000))
    largest = np.abs(_standard_draws(covariance, size, 0)).max(axis=1).mean()
    return largest * np.sqrt(np.diag(covariance))


class Selection:
    """The columns that a lasso selects, with inference that conditions on that.

    Parameters
    ----------
    regression : Regression
    covariance : ndarray
        The covariance of its scores.
    penalty : ndarray
        λ for each penalised column, in the standard form.
    condition : {"model", "signs"}
    randomization : float
        The variance of the noise added to the scores before selection, over their own.
    seed : int

    Attributes
    ----------
    columns : ndarray
        The positions in the design of the free column and the selected ones.
    coef : ndarray
        Their least-squares coefficients, in the design's units.
    """

    def __init__(
        self,
        regression: Regression,
        covariance: Array,
        penalty: Array,
        *,
        condition: str,
        randomization: float,
        seed: int,
    ) -> None:
        free, score = regression.n_free, regression.score
        self.any_signs, self.randomization = condition == "model", float(randomization)
        noise = np.zeros(len(score))
        if randomization and len(score):
            spread = np.sqrt(randomization * np.diag(covariance))
            # The noise is symmetric, so it may take a score's sign; negating y then mirrors all.
            noise = np.copysign(spread, score[-1]) * _standard_draws(covariance, 1, seed)[0]
        self.event = Event(regression.gram[free:, free:], (score + noise)[free:], penalty)
        kept = np.r_[np.ones(free, dtype=bool), self.event.active]
        self.columns = regression.columns[kept]
        # Maps the scores to coefficients of the columns as they came: not centred, not scaled.
        solver = np.linalg.inv(regression.gram[np.ix_(kept, kept)]) / regression.scale[kept, None]
        solver[:free] -= regression.center[kept] @ solver
        self.coef, self.noise = solver @ score[kept], solver @ noise[kept]
        self.covariance = solver @ covariance[np.ix_(kept, kept)] @ solver.T
        self.score_covariance = solver @ covariance[kept, free:]

    def pivot(self, contrasts: Array) -> Pivot:
        """Return the inference on combinations of ``coef``, one for each row of ``contrasts``."""
        estimate = contrasts @ self.coef
        error = np.sqrt(np.einsum("ij,ij->i", contrasts @ self.covariance, contrasts))
        # How the scores move with each estimate, when all that is independent of it is held fixed.
        directions = contrasts @ self.score_covariance / error[:, None]
        steps = self.event.along(directions, any_signs=self.any_signs)
        origin = (estimate + contrasts @ self.noise)[:, None]
        lower, upper = (origin + error[:, None] * step for step in steps)
        return Pivot(estimate, error, lower, upper, self.randomization)

    def blocks(self, n_contrasts: int) -> list[slice]:
        """Cut many contrasts into blocks whose paths can be followed together."""
        width = 2 * len(self.coef) ** 2 + 4 * self.score_covariance.shape[1]
        return list(row_blocks(n_contrasts, width, 400_000))
