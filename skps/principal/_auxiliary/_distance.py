"""Minimum distance between observed and implied moments, within a box."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from skps.inputs import Array

from ._model import MomentModel


def box_step(hessian: Array, gradient: Array, low: Array, high: Array) -> Array:
    """Minimise ½ sᵀHs + gᵀs over low ≤ s ≤ high by the active-set method, starting at zero."""
    step = np.zeros(len(gradient))
    held = ((low >= 0) & (gradient > 0)) | ((high <= 0) & (gradient < 0))
    slope = gradient
    for _ in range(3 * len(step)):
        free = np.flatnonzero(~held)
        move = -dposv(hessian[free][:, free], slope[free])[1] if len(free) else step[free]
        room = np.where(move < 0, low[free], high[free]) - step[free]
        blocked = np.flatnonzero(np.abs(move) > np.abs(room))
        if len(blocked):
            fractions = room[blocked] / move[blocked]
            step[free] += fractions.min() * move
            held[free[blocked[fractions <= fractions.min() + 1e-12]]] = True
            slope = gradient + hessian @ step
            continue
        step[free] += move
        if not held.any():
            break
        slope = gradient + hessian @ step
        inward = np.where(step - low < high - step, -slope, slope) * held
        pull = inward / np.sqrt(hessian.diagonal())
        if pull.max() < 1e-5:
            break
        held[pull.argmax()] = False
    return step


@dataclass(frozen=True, eq=False)
class Distance:
    """The squared distance ‖whitener·(moments − observed)‖², over shares and means in a box.

    ``scatter`` is the covariance of the whitened moments: the identity, if the weights are ideal.
    """

    model: MomentModel
    observed: Array
    whitener: Array
    scatter: Array
    low: Array
    high: Array

    def jacobian(self, x: Array) -> Array:
        """Return the whitened Jacobian."""
        return self.whitener @ self.model.jacobian(x)

    def information(self, jacobian: Array) -> Array:
        """Return JᵀJ, with a trace of the box's own information so that it can be inverted."""
        return jacobian.T @ jacobian + np.diag(1e-3 / (self.high - self.low) ** 2)

    def complete(self, means: Array) -> Array:
        """Add the shares that fit best with given means; the moments are linear in them."""
        n_shares = self.model.n_shares
        design = self.jacobian(np.r_[np.zeros(n_shares), means])[:, :n_shares]
        return np.r_[np.linalg.lstsq(design, self.whitener @ self.observed, rcond=None)[0], means]

    def minimise(
        self, start: Array, tie: tuple[Array, float] | None = None, tolerance: float = 1e-4
    ) -> tuple[Array, float]:
        """Descend by damped Gauss-Newton steps. A ``tie`` (a, b) adds the residual aᵀx − b."""
        row, target = tie or (np.zeros(len(start)), 0.0)

        def residuals(x: Array) -> Array:
            gap = self.whitener @ (self.model.moments(x) - self.observed)
            return np.append(gap, row @ x - target)

        x = start.clip(self.low, self.high)
        residual = residuals(x)
        value, damping = residual @ residual, 1e-3
        scale = 1 / (self.high - self.low) ** 2
        for _ in range(200):
            jacobian = np.vstack([self.jacobian(x), row])
            hessian, gradient = jacobian.T @ jacobian, residual @ jacobian
            ridge = 1e-13 * hessian.diagonal()
            for _ in range(30):
                damped = hessian + np.diag(damping * scale + ridge)
                step = box_step(damped, gradient, self.low - x, self.high - x)
                promised = -step @ (2 * gradient + hessian @ step)
                moved = (x + step).clip(self.low, self.high)
                trial = residuals(moved)
                gain = value - trial @ trial
                if gain > 0.1 * promised or promised < tolerance:
                    break
                damping = max(10 * damping, promised / (step**2 @ scale))
            if gain > 0:
                x, residual, value = moved, trial, trial @ trial
            if promised < tolerance or gain <= 0:
                break
            damping = max(damping / (10 if gain > 0.6 * promised else 1), 1e-3)
        return x, float(value)

    def misfit(self, x: Array, value: float) -> tuple[float, int]:
        """Rescale and shift a minimum to the mean and variance of χ², and return it with its df."""
        model = self.model
        # A parameter held at the edge of its range frees a moment.
        free = (x > self.low + 1e-9) & (x < self.high - 1e-9)
        balance = np.r_[2 * model.cells[:, 0] - 1, np.zeros(len(model.cells))]
        constant = np.linalg.solve(self.whitener.T, np.kron(np.eye(model.n_levels), balance).T)
        fitted = np.hstack([self.jacobian(x)[:, free], constant])
        spare = np.linalg.qr(fitted, mode="complete")[0][:, fitted.shape[1] :]
        df = spare.shape[1]
        if df == 0:
            return value, 0
        scatter = spare.T @ self.scatter @ spare
        return max(df + (value - scatter.trace()) * (df / (scatter**2).sum()) ** 0.5, 0.0), df

    def noise(self, x: Array) -> Array:
        """Return the information on the means that sampling error in the shares would mimic."""
        n_shares = self.model.n_shares
        jacobian = self.model.jacobian(x)
        basis, triangle = np.linalg.qr(self.whitener @ jacobian[:, :n_shares])
        root = np.linalg.pinv(triangle)
        shifts = []
        for unit in np.eye(len(x))[n_shares:]:
            mixed = (self.model.jacobian(x + unit) - jacobian)[:, :n_shares]
            shift = self.whitener @ mixed @ root
            shifts.append((shift - basis @ (basis.T @ shift)).ravel())
        return np.inner(shifts, shifts)
