"""Summaries of Markov chains. Draws have the shape (chains, draws, estimands)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from skps.inputs import Array


@dataclass(frozen=True, eq=False)
class Posterior:
    """Posterior means and standard deviations, equal-tailed intervals and their tail areas."""

    draws: Array

    @property
    def estimate(self) -> Array:
        """The posterior means."""
        return self.draws.mean(axis=(0, 1))

    @property
    def std_error(self) -> Array:
        """The posterior standard deviations."""
        return self.draws.std(axis=(0, 1), ddof=1)

    @property
    def p_value(self) -> Array:
        """Twice the posterior probability of the less likely sign."""
        tails = [(sign * self.draws >= 0).mean(axis=(0, 1)) for sign in (1, -1)]
        return np.minimum(2 * np.min(tails, axis=0), 1)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """Return the order statistics that exclude zero exactly when ``p_value`` < ``alpha``."""
        ordered = np.sort(np.concatenate(self.draws), axis=0)
        place = (2 * (np.arange(1, len(ordered)) / len(ordered)) < alpha).sum()
        return ordered[place], ordered[-1 - place]


def _halves(draws: Array) -> Array:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normal_scores(chains: Array) -> Array:
    from scipy.stats import rankdata

    ranks = rankdata(np.concatenate(chains), axis=0)
    return ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(chains.shape)


def _variances(chains: Array) -> tuple[Array, Array]:
    """The variance within chains, and the estimate of the whole that adds that between them."""
    within = np.maximum(chains.var(axis=1, ddof=1).mean(axis=0), 1e-300)
    return within, within * (1 - 1 / chains.shape[1]) + chains.mean(axis=1).var(axis=0, ddof=1)


def r_hat(draws: Array) -> Array:
    """Return the rank-normalised split R-hat of Vehtari et al. (2021), for location and spread."""
    chains = _halves(draws)
    folded = np.abs(chains - np.median(chains, axis=(0, 1)))
    variances = (_variances(_normal_scores(values)) for values in (chains, folded))
    return np.sqrt(np.max([whole / within for within, whole in variances], axis=0))


def effective_size(draws: Array) -> Array:
    """Return the bulk effective sample size, by Geyer's initial monotone sequence."""
    chains = _normal_scores(_halves(draws))
    n_chains, n = chains.shape[:2]
    power = np.abs(np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * n, axis=1)) ** 2
    covariance = np.fft.irfft(power, axis=1)[:, : n - n % 2].mean(axis=0) / n
    within, whole = _variances(chains)
    correlation = 1 - (within - covariance) / whole
    correlation[0] = 1
    pairs = np.minimum.accumulate(np.maximum(correlation[::2] + correlation[1::2], 0))
    return n_chains * n / np.maximum(2 * pairs.sum(axis=0) - 1, 1 / np.log10(n_chains * n))
