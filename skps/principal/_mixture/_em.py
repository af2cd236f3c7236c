"""Finding the modes of the penalised likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from scipy.linalg import eigh

from skps.inputs import Array, parallel_map

from ._likelihood import Likelihood
from ._model import Model

_MAX_ITER = 300
# A mode this far below the best, in log likelihood, carries no weight in any inference.
_NEGLIGIBLE = 10.0


@dataclass(frozen=True, eq=False)
class Mode:
    """Where a climb ended, and the penalised log likelihood after each of its steps.

    ``covariance`` is the inverse of the observed information, and ``complete_covariance`` what it
    would be if the strata were known. ``collapsed`` says that a component has shrunk onto a few or
    tied outcomes, so that the penalty alone keeps its variance from zero.
    """

    theta: Array
    path: Array
    covariance: Array
    complete_covariance: Array
    converged: bool
    collapsed: bool

    @property
    def value(self) -> float:
        """The penalised log likelihood."""
        return float(self.path[-1])


def climb(
    likelihood: Likelihood, theta: Array, damping: float = 1.0, held: Array | None = None
) -> Mode:
    """Run the EM gradient algorithm (Lange, 1995), which turns into Newton's method as it can.

    Along each direction the observed information is a fraction of the complete-data information.
    EM takes that fraction for 1, which is safe and slow; Newton takes it as it is. Here it is
    floored at ``damping``, which falls after a step that raises the likelihood. A step that would
    lower it is not taken, and is tried again shorter.

    With ``held``, the climb keeps held·θ as it is, which profiles the likelihood.
    """
    stiffness, tolerance = (0.0, 1e-8) if held is None else (1e6 * np.outer(held, held), 1e-2)
    value, gradient = likelihood.value_and_gradient(theta)
    path = [value]
    while True:
        observed, complete = likelihood.information(theta)
        fractions, axes = eigh(observed + stiffness, complete + stiffness, check_finite=False)
        fractions, slopes = np.maximum(np.abs(fractions), 1e-10), gradient @ axes
        converged = bool(slopes**2 @ (1 / fractions) < tolerance + 1e-13 * abs(value))
        if converged or len(path) > _MAX_ITER:
            break
        while damping < 1e12:
            trial = theta + axes @ (slopes / np.maximum(fractions, damping))
            with np.errstate(all="ignore"):
                new_value, new_gradient = likelihood.value_and_gradient(trial)
            if new_value >= value:
                break
            damping = 4 * max(damping, fractions.min())
        else:
            break
        theta, value, gradient, damping = trial, new_value, new_gradient, damping / 2
        path.append(value)
    covariances = (axes / fractions) @ axes.T, axes @ axes.T
    return Mode(theta, np.array(path), *covariances, converged, _collapsed(likelihood, theta))


def _collapsed(likelihood: Likelihood, theta: Array) -> bool:
    model = likelihood.model
    if model.binary:
        return False
    squares = np.zeros(model.slots.shape)
    for t in likelihood.terms(theta):
        if len(t.block.spreads):
            squares[t.block.spreads, 0] += (t.posterior * t.residual**2) @ t.block.weights
    return bool(model.gather(squares)[model.places("spreads")].min() < model.residual_sd**2)


def find_modes(
    likelihood: Likelihood, start: Array, n_init: int, seed: int, n_jobs: int | None
) -> list[Mode]:
    """Climb from scattered starts, and then from the best mode with two strata exchanged.

    A mixture's rival modes mostly differ in which stratum of a cell gets which of its outcome
    distributions, so the exchanges find those that random starts miss.
    """
    model, rng = likelihood.model, np.random.default_rng(seed)
    intercepts = model.slots[len(model.strata) :][: model.n_components, 0]
    starts = np.tile(start, (n_init, 1))
    scatter = np.where(np.arange(n_init) == 0, 0.01, 0.7) * model.residual_sd
    starts[:, intercepts] += scatter[:, None] * rng.normal(size=(n_init, len(intercepts)))
    run = partial(climb, likelihood)
    modes = rank_modes(parallel_map(run, list(starts), n_jobs=n_jobs))
    for _ in range(len(model.strata)):
        best = modes[0]
        modes = rank_modes(modes + parallel_map(run, _exchanges(model, best.theta), n_jobs=n_jobs))
        if modes[0].value < best.value + 1e-3:
            break
    return modes


def _exchanges(model: Model, theta: Array) -> list[Array]:
    strata, starts = model.strata, []
    for cell in np.flatnonzero(strata.defined):
        for pair in combinations(strata.components[strata.cells == cell], 2):
            rows = len(strata) + np.array(pair) + np.array([[0], [model.n_components]])
            places, others = model.slots[rows], model.slots[rows[:, ::-1]]
            starts.append(theta.copy())
            starts[-1][places[places >= 0]] = theta[others[others >= 0]]
    return starts


def rank_modes(modes: Sequence[Mode]) -> list[Mode]:
    """Keep the distinct modes near the best, best first; collapsed ones only if all are."""
    sound = [mode for mode in modes if not mode.collapsed] or modes
    best = max(mode.value for mode in sound)
    kept: list[Mode] = []
    for mode in sound:
        fresh = all(np.abs(mode.theta - other.theta).max() > 1e-2 for other in kept)
        if fresh and mode.value > best - _NEGLIGIBLE:
            kept.append(mode)
    return sorted(kept, key=lambda mode: -mode.value)
