"""The posterior of the selection model, by Metropolis-within-Gibbs sampling."""

from functools import partial

import numpy as np
from scipy.special import log_expit

from skps.inference import Posterior, r_hat
from skps.inputs import Array, ConvergenceWarning, parallel_map, spawn_seed, warn

from ._maximize import off_boundary
from ._profile import ProfileTest
from ._selection import SelectionModel

_BATCHES, _CHAINS = 2, 8
_WARM_UP = (20, 30, 40, 60)
_SLOPE_SD = 2.5


def _log_posterior(model: SelectionModel, power: float, state: Array) -> Array:
    """The density in coordinates that hold the odds of a gap themselves.

    The likelihood's ridge is the solution of A w = 1, which is straight in these. The priors are
    uniform on the probabilities at the mean of the covariates, and normal on the slopes.
    """
    table, odds = model.table, state[:, model.odds]
    log_odds = np.log(np.maximum(odds, 1e-300))
    coef = state[:, model.outcome].reshape(len(state), -1, table.design.shape[1])
    intercepts, slopes = coef[..., : table.n_arms], coef[..., table.n_arms :]
    normalizer = np.logaddexp.reduce(intercepts, axis=1, initial=0)
    squares = (slopes**2).sum(axis=(1, 2)) + (state[:, model.odds.stop :] ** 2).sum(axis=1)
    prior = (
        (intercepts.sum(axis=1) - len(table.groups) * normalizer).sum(axis=1)
        + 2 * log_expit(-log_odds).sum(axis=1)
        - squares / (2 * _SLOPE_SD**2)
    )
    likelihood = model.log_likelihood(model.with_log_odds(state, log_odds)) @ table.weights
    return np.where((odds > 0).all(axis=1), prior + power * likelihood, -np.inf)


def _run_chains(model: SelectionModel, power: float, mode: Array, sweeps: int, seed: int) -> Array:
    """Update one principal axis at a time; the axes are learned in the warm-up and then fixed."""
    rng = np.random.default_rng(seed)
    state = np.tile(np.clip(off_boundary(model, mode), -12, 12), (_CHAINS, 1))
    state[:, model.odds] = np.exp(model.log_odds(state))
    density = _log_posterior(model, power, state)
    axes = 2 * np.eye(len(mode)) / np.sqrt(power * model.table.size)
    for length in (*_WARM_UP, sweeps):
        draws = np.empty((length, *state.shape))
        for sweep in range(length):
            for axis in axes:
                # Heavy tails let a step recover from an axis whose scale was underestimated.
                trial = state + 2 * rng.standard_t(3, (_CHAINS, 1)) * axis
                trial_density = _log_posterior(model, power, trial)
                moves = trial_density - density > -rng.exponential(size=_CHAINS)
                state[moves], density[moves] = trial[moves], trial_density[moves]
            draws[sweep] = state
        variances, vectors = np.linalg.eigh(np.cov(draws.reshape(-1, len(mode)).T))
        axes = (vectors * np.sqrt(np.maximum(variances, 1e-16))).T
    return model.with_log_odds(draws, np.log(draws[..., model.odds]))


def sample_posterior(
    tests: list[ProfileTest], scale: float, n_draws: int, seed: int, n_jobs: int | None
) -> tuple[Posterior, Array]:
    """Return the posterior of the estimands, and about 200 draws of the model's parameters.

    The likelihood is tempered by the largest design effect on the estimands.
    """
    model, mode = tests[0].model, tests[0].modes[0]
    table = model.table
    gradients = np.array([test.estimand.linearize(mode)[0] for test in tests])
    inflation, df = max(table.design_effect(row) for row in model.influence(mode, gradients))
    # With few clusters the design effect is itself uncertain, as in Student's t.
    inflation *= 1 + 2.5 / df
    sweeps = -(-n_draws // (_BATCHES * _CHAINS))
    run = partial(_run_chains, model, 1 / inflation, mode, sweeps)
    seeds = [spawn_seed(seed, batch) for batch in range(_BATCHES)]
    draws = np.concatenate(parallel_map(run, seeds, n_jobs=n_jobs), axis=1)
    effects = np.array([[test.estimand(batch) for batch in draws] for test in tests]).T
    if (worst := r_hat(effects).max()) > 1.1:
        warn(
            f"The chains disagree (split R-hat {worst:.2f} on {n_draws:,} draws). "
            "Raise n_draws, or use method='ml'.",
            ConvergenceWarning,
        )
    parameters = draws.reshape(-1, len(mode))
    # The estimands average over the law of the covariates, which is estimated too.
    centre = parameters.mean(axis=0)
    spreads = [table.variance(test.estimand.linearize(centre)[1])[0] for test in tests]
    noise = np.random.default_rng(seed).normal(size=(*effects.shape[:2], 1)) * np.sqrt(spreads)
    return Posterior(scale * (effects + noise)), parameters[:: len(parameters) // 200]
