"""From sums over the residuals to the selected modifiers and the inference on them."""

from dataclasses import dataclass

import numpy as np

from skps.inference import CORRECTION, Wald
from skps.inputs import Array
from skps.selective import Pivot, Regression, Selection, Total, estimate_covariance, noise_level

from ._candidates import Candidates


@dataclass(frozen=True, eq=False)
class ModifierFit:
    """The weighted average, which needs no conditioning, and then the selected modifiers.

    Attributes
    ----------
    terms
        The constant and the selected terms.
    naive
        Inference on them all that ignores the selection.
    slopes
        Selective inference on the selected terms.
    dropped
        The names of the candidates that were constant or collinear.
    """

    terms: Candidates
    selection: Selection
    naive: Wald
    slopes: Pivot
    dropped: list[str]

    @property
    def estimate(self) -> Array:
        return self.naive.estimate

    @property
    def std_error(self) -> Array:
        return self.naive.std_error

    @property
    def p_value(self) -> Array:
        return np.r_[self.naive.p_value[0], self.slopes.p_value]

    def interval(self, alpha: float) -> tuple[Array, Array]:
        pairs = zip(self.naive.interval(alpha), self.slopes.interval(alpha), strict=True)
        lower, upper = (np.r_[average[0], slopes] for average, slopes in pairs)
        return lower, upper

    def effects(self, matrix: Array) -> Array:
        """Return the effect at rows of encoded modifiers."""
        effects = np.empty(len(matrix))
        for rows in self.selection.blocks(len(matrix)):
            effects[rows] = self.terms.evaluate(matrix[rows]) @ self.selection.coef
        return effects

    def bands(self, matrix: Array, alpha: float) -> Array:
        """Return the lower and upper limits of those effects, as two columns."""
        limits = np.empty((2, len(matrix)))
        for rows in self.selection.blocks(len(matrix)):
            pivot = self.selection.pivot(self.terms.evaluate(matrix[rows]))
            limits[:, rows] = pivot.interval(alpha)
        return limits.T


def select_modifiers(
    candidates: Candidates,
    total: Total,
    imbalance: float,
    *,
    penalty: float,
    condition: str,
    cov_type: str,
    randomization: float,
    seed: int,
) -> ModifierFit:
    """Run the lasso of the outcome's residual on ``candidates.design``, and infer after it.

    ``total`` runs a pass over the rows, wherever they are; nothing else here sees them.
    ``imbalance``, from ``residuals_of``, gives the bias of the constant.
    """
    regression = Regression.learn(total, 1, drop_collinear=True)
    covariance = estimate_covariance(regression, total, cov_type)
    scale = regression.scale[0]
    bias = imbalance / scale
    # The other columns are orthogonal to the constant, so their selection is untouched.
    regression.score[0] -= CORRECTION * bias
    covariance.matrix[0, 0] += bias**2
    selection = Selection(
        regression,
        covariance.matrix,
        penalty * noise_level(covariance.matrix[1:, 1:]),
        condition=condition,
        randomization=randomization,
        seed=seed,
    )
    slopes = selection.pivot(np.eye(len(selection.coef))[1:])
    free_variance = covariance.free_variance + bias**2
    naive = Wald(
        np.r_[regression.score[0] / scale, slopes.estimate],
        np.diag(np.r_[free_variance / scale**2, slopes.std_error**2]),
        np.r_[covariance.free_df, np.full(len(slopes.estimate), np.inf)],
    )
    unused = np.setdiff1d(np.arange(len(candidates.factors)), regression.columns)
    dropped = candidates.encoder.dropped + candidates.take(unused).names
    return ModifierFit(candidates.take(selection.columns), selection, naive, slopes, dropped)
