"""Doubly robust scores."""

from collections.abc import Sequence

import numpy as np

from skps.inputs import Array

from ._linearized import Linearized


def doubly_robust_means(
    y: Array,
    member: Array,
    probability: Array,
    regression: Array,
    weights: Array,
    *,
    normalize: bool = True,
    tilt: Array | None = None,
    tilt_score: Array | None = None,
    shortfall: Array | float = 0.0,
) -> Linearized:
    """Estimate each cell's mean potential outcome by augmented inverse-probability weighting.

    The mean for a cell is E[h′μ + h·1{in the cell}(Y − μ)/π] / E[h′], where h(X) weights the
    target population and h′ is its own doubly robust score. Both are 1 for everyone's average; for
    the treated, h is the propensity and h′ the treatment.

    Parameters
    ----------
    y : ndarray of shape (n,)
        The outcome. It may be NaN in rows that are in no cell.
    member, probability, regression : ndarray of shape (n, k)
        Whether each row is in each cell, its probability π of being so, and μ = E[Y | cell, X].
    weights : ndarray of shape (n,)
        Sampling weights.
    normalize : bool, default=True
        Rescale each cell's inverse-probability weights to the size of the target population.
    tilt, tilt_score : ndarray of shape (n,), optional
        h and h′.
    shortfall : ndarray of shape (n, k), optional
        What ``regression`` is thought to lack, from which the means get their bias.
    """
    terms = doubly_robust_terms(y, member, probability, regression, tilt, tilt_score)
    return combine_terms(average_terms(terms, weights, shortfall), normalize=normalize)


def doubly_robust_terms(
    y: Array,
    member: Array,
    probability: Array,
    regression: Array,
    tilt: Array | None = None,
    tilt_score: Array | None = None,
) -> list[Array]:
    """Return the four per-row terms whose means make :func:`doubly_robust_means`."""
    tilt = np.ones(len(y)) if tilt is None else tilt
    tilt_score = tilt if tilt_score is None else tilt_score
    member = member.astype(bool)
    inverse = np.divide(tilt[:, None], probability, out=np.zeros(member.shape), where=member)
    residual = np.where(member, y[:, None] - regression, 0)
    return [tilt_score[:, None], tilt_score[:, None] * regression, inverse, inverse * residual]


def average_terms(terms: list[Array], weights: Array, shortfall: Array | float) -> list[Linearized]:
    """Average :func:`doubly_robust_terms`, with the bias that the regression's shortfall gives."""
    size, _, inverse, _ = terms
    means = [Linearized.mean(term, weights) for term in terms]
    if np.any(shortfall):
        means[1] = means[1].allow_for(Linearized.mean(size * shortfall, weights))
        means[3] = means[3].allow_for(Linearized.mean(-inverse * shortfall, weights))
    return means


def combine_terms(means: Sequence[Linearized], *, normalize: bool) -> Linearized:
    """Form the doubly robust means from the means of :func:`doubly_robust_terms`."""
    size, predicted, weight, correction = means
    return predicted / size + correction / (weight if normalize else size)
