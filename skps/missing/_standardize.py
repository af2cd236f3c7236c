"""Latent ignorability given covariates: from the compliers who respond to all compliers."""

import numpy as np
from scipy.special import chdtri

from skps.inference import Linearized
from skps.inputs import Array, Standardizer, row_blocks

# The standard errors by which a covariate must show that the learned terms have missed it.
_MISSED_ABOVE = 3


class _Remainder:
    """What an orthonormal basis leaves of the standardized covariates, made a part at a time."""

    def __init__(self, X: Array, basis: Array) -> None:
        self.X, self.basis, self.scaling = X, basis, Standardizer.learn(X)
        self.slopes = self.scaling.total(X, basis.T)[:, 1:] / len(X)

    def at(self, rows: slice, columns: Array | slice) -> Array:
        values = self.X[rows, columns] - self.scaling.mean[columns]
        values /= self.scaling.scale[columns]
        values -= (self.slopes[:, columns].T @ self.basis[rows].T).T
        return values


def standardize_respondents(
    effects: Linearized, learned: Array, X: Array, weights: Array, folds: Array | None
) -> tuple[Linearized, Linearized]:
    """Return a total and a size whose ratio is the mean outcome of all compliers in one arm.

    ``effects`` holds the effects of assignment on the observed outcomes with one treatment, on
    their count, and on the treatment received. Call their rows' scores T, S and C. Means weighted
    by S describe the compliers who respond, and by C all compliers. The total is the mean of
    ωT − g(ωS − ρC) and the size that of ωS, where ρ = E[S]/E[C], ω balances some terms between the
    two groups, and g is the outcome's regression on them, centred among all compliers. The ratio
    is right if ω or g is. Their errors are correlated, which gives a bias that grows with the
    number of terms. So both are learned out of fold, from the ``learned`` predictions and only
    those columns of ``X`` that the predictions miss.
    """
    scores, basis = effects.value + effects.influence, _orthonormal(learned)
    rest = _Remainder(X, basis)
    adjusted = np.empty((len(scores), 2))
    for fold in [None] if folds is None else np.unique(folds):
        test = slice(None) if folds is None else folds == fold
        train = weights if folds is None else weights * (folds != fold)
        train = train / train.sum()
        terms = np.hstack([basis, rest.at(slice(None), _missed(scores, basis, rest, train))])
        balance, regression, rate = _working_models(scores, _orthonormal(terms), train)
        total, size, share = scores.T
        corrected = balance * total - regression * (balance * size - rate * share)
        adjusted[test] = np.column_stack([corrected, balance * size])[test]
    means = Linearized.mean(adjusted, weights)
    return means[0], means[1]


def _missed(scores: Array, basis: Array, rest: _Remainder, weights: Array) -> Array:
    """Mark the columns of ``rest`` that predict what g or ω, fitted on ``basis``, leaves over.

    All are marked if together they do, since what is missed may be spread thinly over them.
    """
    balance, regression, rate = _working_models(scores, basis, weights)
    total, size, share = weights * scores.T
    residual = total - regression * size
    residual -= size * residual.sum() * _damped_inverse(size.sum(), size @ size)
    left = np.array([residual, balance * size - rate * share])
    links, noise = np.zeros((2, len(left), rest.X.shape[1]))
    for rows in row_blocks(len(rest.X), rest.X.shape[1], 100_000):
        block = rest.at(rows, slice(None))
        links += left[:, rows] @ block
        noise += left[:, rows] ** 2 @ block**2
    z2 = links**2 / (noise + 1e-20)
    return (z2 > _MISSED_ABOVE**2).any(axis=0) | (z2.sum(axis=1).max() > chdtri(z2.shape[1], 0.05))


def _orthonormal(terms: Array) -> Array:
    """Return uncorrelated columns of variance 1 with the same span."""
    centred = Standardizer.learn(terms).design(terms)[:, 1:]
    centred -= centred.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = variances > 1e-9
    return centred @ (axes[:, kept] / np.sqrt(variances[kept]))


def _working_models(scores: Array, basis: Array, weights: Array) -> tuple[Array, Array, float]:
    """Return ω and g for every row, and ρ, learned with weights that add up to 1."""
    means = weights @ scores
    noise = weights**2 @ (scores - means) ** 2
    total, size, share = weights * scores.T
    per_size, per_share = _damped_inverse(means[1:], noise[1:])
    responding, everyone = size @ basis * per_size, share @ basis * per_share
    centred = basis - responding
    spreads, axes = np.linalg.eigh(centred.T * size @ centred)
    centred = centred @ axes
    inverse = _damped_inverse(spreads, size**2 @ centred**4 + len(spreads) * noise[1])
    slopes = axes @ (inverse * ((total - means[0] * per_size * size) @ centred))
    balance = 1 + centred @ (means[1] * inverse * ((everyone - responding) @ axes))
    return balance, (basis - everyone) @ slopes, means[1] * per_share


def _damped_inverse(values: Array, variances: Array) -> Array:
    """Invert estimates, going to 0 and not to infinity where they are lost in their noise."""
    return values / (values**2 + variances + 1e-300)
