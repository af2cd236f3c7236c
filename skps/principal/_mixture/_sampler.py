"""Markov chains for the mixture's posterior.

Data augmentation (Imbens and Rubin, 1997) draws the strata given the parameters and the parameters
given the strata. Alone it crawls, as the two hold each other in place, so it alternates with two
moves that integrate the strata out: a Hamiltonian trajectory, and independence Metropolis steps
from the Laplace approximation, which can also jump between modes. Each leaves the posterior exact.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import logsumexp, softmax

from skps.inputs import Array

from ._em import Mode
from ._likelihood import Likelihood

_Target = Callable[[Array], tuple[float, Array]]

_JUMPS = 2
_PILOT = 100
# Where the Laplace approximation is close, the costly local moves are needed only for its tails.
_RARELY = 50


class Laplace:
    """A mixture of Student's t distributions, one at each mode, weighted by its mass."""

    def __init__(self, modes: Sequence[Mode]) -> None:
        self.centers = np.array([mode.theta for mode in modes])
        self.roots = np.linalg.cholesky([mode.covariance for mode in modes])
        self.values = np.array([mode.value for mode in modes])
        self.chances = softmax(self.values + np.log(np.einsum("mii->mi", self.roots)).sum(axis=1))
        self.df = 4 * self.centers.shape[1]

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return a batch of parameters."""
        which = rng.choice(len(self.centers), size, p=self.chances)
        draws = rng.normal(size=(size, self.centers.shape[1]))
        draws *= np.sqrt(self.df / rng.chisquare(self.df, (size, 1)))
        for j, (center, root) in enumerate(zip(self.centers, self.roots, strict=True)):
            draws[which == j] = center + draws[which == j] @ root.T
        return draws

    def log_density(self, theta: Array) -> Array:
        """Return the log density of a batch, up to a constant."""
        distances = [
            (solve_triangular(root, (theta - center).T, lower=True) ** 2).sum(axis=0)
            for center, root in zip(self.centers, self.roots, strict=True)
        ]
        # Each mode's weight cancels the determinant in its density.
        kernels = -(self.df + theta.shape[1]) / 2 * np.log1p(np.array(distances) / self.df)
        return logsumexp(self.values[:, None] + kernels, axis=0)


class Hamiltonian:
    """Hamiltonian moves along the columns of ``root``, a root of the target's rough covariance."""

    def __init__(self, root: Array) -> None:
        self.root, self.step, self.n_tuned = root, root.shape[1] ** -0.25, 0

    def move(self, target: _Target, theta: Array, rng: np.random.Generator, tune: bool) -> Array:
        """Follow one trajectory, and accept or reject its end. ``tune`` adapts the step."""
        step = self.step * rng.uniform(0.5, 1.2)
        momentum: Array = rng.standard_normal(self.root.shape[1:])
        value, gradient = target(theta)
        energy, end = momentum @ momentum / 2 - value, theta
        with np.errstate(all="ignore"):
            for _ in range(min(int(2 / self.step) + 1, 24)):
                momentum += step / 2 * gradient @ self.root
                end = end + step * self.root @ momentum
                value, gradient = target(end)
                momentum += step / 2 * gradient @ self.root
            gain = energy + value - momentum @ momentum / 2
        chance = np.exp(min(gain, 0)) if np.isfinite(gain) else 0.0
        if tune:
            self.n_tuned += 1
            self.step *= np.exp((chance - 0.8) / np.sqrt(self.n_tuned))
        return end if rng.random() < chance else theta


def draw_strata(likelihood: Likelihood, theta: Array, rng: np.random.Generator) -> list[Array]:
    """Draw each row's stratum given the parameters."""
    labels = []
    for t in likelihood.terms(theta):
        drawn = (t.posterior[:-1].cumsum(axis=0) < rng.random(len(t.block.y))).sum(axis=0)
        labels.append(1.0 * (drawn == np.arange(len(t.posterior))[:, None]))
    return labels


def draw_regressions(
    likelihood: Likelihood, theta: Array, labels: Sequence[Array], rng: np.random.Generator
) -> Array:
    """Draw the normal regressions' coefficients and then their variances, given the strata."""
    model, theta = likelihood.model, theta.copy()
    means, spreads = model.places("means"), model.places("spreads")
    precision, pull = model.precision.copy(), model.precision @ model.prior_mean
    groups = [
        (model.slots[mean], model.slots[spread, 0], block.design[:, own > 0], block.y[own > 0])
        for block, label in zip(likelihood.blocks, labels, strict=True)
        for mean, spread, own in zip(block.means, block.spreads, label, strict=False)
    ]
    for places, spread, design, y in groups:
        precision[np.ix_(places, places)] += design @ design.T * np.exp(-2 * theta[spread])
        pull[places] += design @ y * np.exp(-2 * theta[spread])
    root = np.linalg.cholesky(precision[np.ix_(means, means)])
    theta[means] = cho_solve((root, True), pull[means] + root @ rng.normal(size=len(means)))
    df = np.full(model.size, float(model.variance_df))
    squares = df * model.residual_sd**2
    for places, spread, design, y in groups:
        df[spread] += len(y)
        squares[spread] += ((y - theta[places] @ design) ** 2).sum()
    theta[spreads] = np.log(squares[spreads] / rng.chisquare(df[spreads])) / 2
    return theta


class Chain:
    """One chain, started at a draw from about the mode that its number picks."""

    def __init__(self, likelihood: Likelihood, modes: Sequence[Mode], number: int, seed: int):
        self.likelihood, self.laplace = likelihood, Laplace(modes)
        self.rng = np.random.default_rng(seed)
        model, mode = likelihood.model, modes[number % len(modes)]
        self.start = Laplace([mode]).draw(1, self.rng)[0]
        self.marginal = Hamiltonian(self.laplace.roots[0])
        # Given the strata, the logistic parts stand alone, but have no conjugate draw.
        logistic = np.arange(model.size) if model.binary else model.places("logits")
        self.conditional = Hamiltonian(np.linalg.cholesky(mode.complete_covariance)[:, logistic])

    def augment(self, theta: Array, tune: bool) -> Array:
        """Make one sweep of data augmentation."""
        labels = draw_strata(self.likelihood, theta, self.rng)
        if not self.likelihood.model.binary:
            theta = draw_regressions(self.likelihood, theta, labels, self.rng)
        target = partial(self.likelihood.value_and_gradient, labels=labels)
        return self.conditional.move(target, theta, self.rng, tune)

    def _log_ratio(self, thetas: Array) -> Array:
        """The posterior over the proposal. Proposals ignore the state, so they come in batches."""
        size = max(40_000 // max(len(block.y) for block in self.likelihood.blocks) // 3, 1)
        with np.errstate(all="ignore"):
            values = [
                self.likelihood.value(thetas[j : j + size]) for j in range(0, len(thetas), size)
            ]
            ratio = np.concatenate(values) - self.laplace.log_density(thetas)
        return np.where(np.isnan(ratio), -np.inf, ratio)

    def run(self, n_warmup: int, n_draws: int) -> Array:
        """Return the draws that follow the warm-up."""
        rng, n_steps = self.rng, n_warmup + n_draws
        importance = softmax(self._log_ratio(self.laplace.draw(_PILOT, rng)))
        efficiency = 1 / (_PILOT * importance @ importance)
        stride = _RARELY if efficiency > 0.4 else 5 if efficiency > 0.2 else 1
        proposals = self.laplace.draw(n_steps * _JUMPS, rng)
        ratios, slack = self._log_ratio(proposals), rng.exponential(size=len(proposals))
        theta, draws = self.start, np.empty((n_steps, len(self.start)))
        for step in range(n_steps):
            if step % stride == 0:
                theta = self.augment(theta, step < n_warmup)
                theta = self.marginal.move(
                    self.likelihood.value_and_gradient, theta, rng, step < n_warmup
                )
                current = self._log_ratio(theta[None])[0]
            for j in range(step * _JUMPS, (step + 1) * _JUMPS):
                if ratios[j] + slack[j] > current:
                    theta, current = proposals[j], ratios[j]
            draws[step] = theta
        return draws[n_warmup:]
