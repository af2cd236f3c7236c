"""The weights of the distance, and the search for its minima."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from skps.inference import Wald
from skps.inputs import Array, Study

from .._cells import tally
from ._distance import Distance
from ._model import MomentModel


@dataclass(frozen=True, eq=False)
class SimpleSampling:
    """The covariance that the moments would have in a simple random sample.

    ``rows`` counts each cell's arm in each level. ``spread`` is the outcome's variance in each
    cell, or None for a binary outcome, whose mean fixes it.
    """

    cells: Array
    rows: Array
    low: float
    high: float
    spread: Array | None

    @classmethod
    def of(cls, study: Study, cells: Array, y: Array) -> "SimpleSampling":
        low, high, spread = y.min(), y.max(), None
        if ((y != low) & (y != high)).any():
            mass, first, second = (
                tally(study, study.weights * y**power).sum(axis=0)[tuple(cells.T)]
                for power in range(3)
            )
            spread = (second / mass - (first / mass) ** 2).clip(0)
        return cls(cells, tally(study).sum(axis=2)[:, cells[:, 0]], low, high, spread)

    @property
    def granularity(self) -> Array:
        """The variance of one row: an empty cell has none, yet its chance may be a few in n."""
        return np.tile(self.rows, 2) ** -2.0

    def root(self, moments: Array) -> Array:
        """Return each level's Cholesky factor of the covariance, if these moments were true."""
        chance, total = moments.reshape(len(self.rows), 2, -1).swapaxes(0, 1)
        same_arm = self.cells[:, :1] == self.cells[:, 0]
        chance = chance.clip(1e-9)
        mean = (total / chance).clip(self.low, self.high)
        chance /= chance @ same_arm
        spread = (self.high - mean) * (mean - self.low) if self.spread is None else self.spread
        first = np.hstack([chance, chance * mean])
        second = np.array([[np.ones_like(mean), mean], [mean, mean**2 + spread]]) * chance
        own = np.einsum("ablc,cd->lacbd", second, np.eye(len(self.cells)))
        blocks = own.reshape(*first.shape, -1)
        blocks = blocks - first[:, :, None] * first[:, None] * np.tile(same_arm, (2, 2))
        blocks /= np.tile(self.rows, 2)[..., None]
        blocks += self.granularity[..., None] * np.eye(first.shape[1])
        return np.linalg.cholesky(blocks)


def _log_variance_noise(study: Study, y: Array) -> Array:
    """Return the sampling variance of the logarithm of each level's variance of y."""
    squares = (study.weights * y) ** 2
    units = np.bincount(study.auxiliary)
    if study.cluster is not None:
        units = np.minimum(units, study.cluster.max() + 1)
    return max(squares.var() / squares.mean() ** 2, 2) / units


def _shrunken(variances: Array, noise: Array) -> Array:
    """Keep the part of the variances' differences that exceeds their noise (empirical Bayes)."""
    logs = np.log(variances) - np.log(variances).mean()
    real = max((logs**2 - noise).mean(), 0)
    kept = np.exp(logs * real / (real + noise))
    return kept * (variances / kept).mean()


def pooled_design_effect(
    sampling: SimpleSampling, moments: Wald, noise: Array
) -> tuple[Array, Array]:
    """Return the root of each level's design effect, and the covariance that it leaves.

    A level's own covariance would be a poor weight. With a skewed outcome or uneven weights, a
    level that lacks its large values looks precise, and pulls the fit (Altonji and Segal 1996).
    So the levels share one design effect, but for clear differences in the outcome's variance.
    """
    inverse = np.linalg.inv(sampling.root(moments.center))
    covariance = moments.covariance + np.diag(sampling.granularity.ravel())
    blocks = covariance.reshape(2 * inverse.shape[:2]).swapaxes(1, 2)
    relative = inverse[:, None] @ blocks @ inverse.swapaxes(1, 2)
    own = np.einsum("llab->lab", relative)
    root = np.linalg.cholesky(np.average(own, axis=0, weights=sampling.rows.min(axis=1)))
    shrink, n_cells = np.linalg.inv(root), len(sampling.cells)
    variances = np.einsum("ab,lbc,ac->la", shrink, own, shrink)[:, n_cells:].mean(axis=1)
    roots = np.tile(root, (len(own), 1, 1))
    roots[..., n_cells:] *= np.sqrt(_shrunken(variances, noise))[:, None, None]
    whiten = np.linalg.inv(roots)
    scatter = whiten[:, None] @ relative @ whiten.swapaxes(1, 2)
    return roots, scatter.swapaxes(1, 2).reshape(covariance.shape)


def fit_moments(
    study: Study, model: MomentModel, moments: Wald, y: Array, n_init: int, seed: int
) -> tuple[Distance, list[tuple[Array, float]]]:
    """Return the distance, and the distinct minima that an interval could reach, best first."""
    sampling = SimpleSampling.of(study, model.cells, y)
    design_effect, scatter = pooled_design_effect(sampling, moments, _log_variance_noise(study, y))

    def whitener(at: Array) -> Array:
        return block_diag(*np.linalg.inv(sampling.root(at) @ design_effect))

    # A floor of exactly zero would bias every rare stratum upward, level after level. This one
    # leaves room for sampling error and still shuts out solutions with truly negative shares.
    floor = -np.repeat(2 / np.sqrt(sampling.rows.min(axis=1)), len(model.strata))
    n_means = 2 * len(model.strata)
    low = np.r_[floor, np.full(n_means, sampling.low)]
    high = np.r_[1 - floor, np.full(n_means, sampling.high)]
    distance = Distance(model, moments.center, whitener(moments.center), scatter, low, high)

    # Random means find the lowest basin far more often than random shares do.
    n_guesses = 0 if model.shares_observed else n_init - 1
    guesses = np.random.default_rng(seed).uniform(-1.5, 1.5, (n_guesses, n_means))
    modes = _distinct_minima(
        distance, [model.start(moments.center), *map(distance.complete, guesses)]
    )

    # Weights from the observed moments favour the cells that came out small, which biases a fit
    # to many small levels. So the part of the covariance that follows the moments is moved to
    # the fitted ones, as maximum likelihood would have it.
    best = modes[0][0]
    for _ in range(2):
        distance = replace(distance, whitener=whitener(model.moments(best)))
        best = distance.minimise(best)[0]
    modes = _distinct_minima(distance, [best, *(x for x, _ in modes[1:])])
    return distance, [distance.minimise(modes[0][0], tolerance=1e-10), *modes[1:]]


def _distinct_minima(distance: Distance, starts: list[Array]) -> list[tuple[Array, float]]:
    found = sorted(map(distance.minimise, starts), key=lambda mode: mode[1])
    modes = found[:1]
    for x, value in found[1:]:
        near = value < modes[0][1] + 25 + 2 * distance.model.n_spare
        if near and all(np.abs(x - other).max() > 0.1 for other, _ in modes):
            modes.append((x, value))
    return modes
