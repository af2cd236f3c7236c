"""Putting a target on a standard scale, so that no fit depends on its units."""

from dataclasses import dataclass

import numpy as np

from skps.inputs import Array


@dataclass(frozen=True)
class Scaling:
    """Maps a target with two values to 0 and 1, and any other to mean 0 and variance 1."""

    shift: float
    scale: float
    binary: bool

    @classmethod
    def learn(cls, values: Array) -> "Scaling":
        low, high = float(values.min()), float(values.max())
        if low < high and ((values == low) | (values == high)).all():
            return cls(low, high - low, True)
        return cls(float(values.mean()), float(values.std()) or 1.0, False)

    def forward(self, values: Array) -> Array:
        return (values - self.shift) / self.scale

    def backward(self, values: Array) -> Array:
        return values * self.scale + self.shift

    def loss(self, values: Array, predictions: Array, weights: Array) -> float:
        """Log loss for two values; otherwise squared error over the training variance."""
        y, fitted = self.forward(values), self.forward(predictions)
        if self.binary:
            chance = np.clip(fitted, 1e-12, 1 - 1e-12)
            losses = -(y * np.log(chance) + (1 - y) * np.log1p(-chance))
        else:
            losses = (y - fitted) ** 2
        return float(np.average(losses, weights=weights))
