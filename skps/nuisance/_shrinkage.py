"""Ridge regression that learns its own penalties: light on clear effects, heavy on the rest."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from skps.inputs import Array


@dataclass(frozen=True, eq=False)
class Shrunk:
    """A solution, with the penalised Hessian's inverse and the deviance that it explains."""

    coef: Array
    prior: Array
    inverse: Array
    dispersion: float
    explained: float
    z2: Array


def _invert(matrix: Array) -> Array:
    factor, _ = lapack.dpotrf(matrix, lower=True)
    root, _ = lapack.dtrtri(factor, lower=True)
    return root.T @ root


def shrink(
    gram: Array,
    moment: Array,
    groups: Array,
    inflation: Array,
    prior: Array,
    total: tuple[float, float] | None,
    dispersion: float,
    n_updates: int,
) -> Shrunk:
    """Solve a weighted least-squares problem under an empirical-Bayes normal prior.

    A coefficient that is clearly not zero gets its own square as its prior variance, so it is
    hardly shrunk: shrinking a strong confounder would bias the effect. The others share their
    group's variance, estimated by moments, which is near zero when they are all noise.

    Parameters
    ----------
    gram, moment
        XᵀWX and XᵀWy.
    groups
        Each column's group; 0 is unpenalised.
    inflation
        The factor by which clustering or weighting inflates each coefficient's variance.
    prior, dispersion
        The prior variances and the noise variance to start from.
    total
        yᵀWy and the number of rows, if the dispersion is to be estimated; otherwise it is 1.
    """
    penalised = groups > 0
    information = np.diag(gram)
    floor = 1e-9 * information.max()
    threshold = 2 + 2 * np.log(max(penalised.sum(), 2))
    for update in range(n_updates + 1):
        penalty = np.where(penalised, dispersion * inflation / prior, 0) + floor
        inverse = _invert(gram + np.diag(penalty))
        coef = inverse @ moment
        if update == n_updates:
            break
        kept = np.clip(1 - np.diag(inverse) * penalty, 1e-9, 1)
        if total is not None:
            rest = total[0] - coef @ moment - penalty @ coef**2
            dispersion = max(rest / max(total[1] - kept.sum(), 1), 1e-12)
        # What each coefficient would be, and its variance, with its own penalty lifted.
        square = (coef / kept) ** 2
        noise = dispersion * inflation * np.diag(inverse) / kept
        clear = square > threshold * noise
        weight = ~clear / (noise + (np.minimum(prior, 10 * noise) if update else 0)) ** 2
        size = np.bincount(groups, weight)
        common = np.bincount(groups, weight * (square - noise)) / np.maximum(size, 1e-300)
        prior = np.maximum(common[groups], 0.02 * dispersion / information.max())
        prior = np.where(clear, np.maximum(4 * square, prior), prior)
    explained = coef[penalised] @ moment[penalised] / (dispersion * inflation.mean())
    return Shrunk(coef, prior, inverse, dispersion, explained, square / noise)
