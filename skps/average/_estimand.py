"""Which arms are compared, in whom, and on what scale."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skps.inference import Linearized
from skps.inputs import Array, InputError, Study, check_option


class Cell(NamedTuple):
    """The mean outcome under one ``arm``, among those who got the arm ``focal`` if one is named."""

    arm: int
    focal: int | None


@dataclass(frozen=True)
class Estimand:
    """A target population, a scale and the labels of the arms, with the control first."""

    name: str
    scale: str
    arms: tuple[object, ...]

    @classmethod
    def read(cls, name: str, scale: str, study: Study) -> "Estimand":
        """Validate the ``estimand`` and ``scale`` parameters."""
        check_option("estimand", name, ("ate", "att", "atc", "overlap"))
        check_option("scale", scale, ("difference", "ratio", "odds_ratio"))
        if scale == "odds_ratio" and (count := int(((study.y < 0) | (study.y > 1)).sum())):
            raise InputError(
                f"scale='odds_ratio' needs y from 0 to 1, but {count:,} rows are outside. "
                "Recode y as 0 and 1, or use scale='difference'."
            )
        return cls(name, scale, study.labels("treatment"))

    @property
    def comparisons(self) -> list[tuple[Cell, Cell]]:
        """The control's and the treated arm's cell in each contrast."""
        focals = {k: {"att": k, "atc": 0}.get(self.name) for k in range(1, len(self.arms))}
        return [(Cell(0, focal), Cell(arm, focal)) for arm, focal in focals.items()]

    @property
    def cells(self) -> list[Cell]:
        """The means that the contrasts need, each once."""
        return list(dict.fromkeys(cell for both in self.comparisons for cell in both))

    @property
    def positions(self) -> Array:
        """The places in ``cells`` of the controls, then of the treated: shape (2, contrasts)."""
        cells = self.cells
        return np.array([[cells.index(cell) for cell in both] for both in self.comparisons]).T

    @property
    def labels(self) -> list[object]:
        """A name for each cell: its arm, and its population where there are several."""
        if len(self.cells) == len(self.arms):
            return list(self.arms)
        return [f"{self.arms[arm]} among {self.arms[focal or 0]}" for arm, focal in self.cells]

    @property
    def divisors(self) -> Array:
        """Mark the arms whose small probabilities make large weights."""
        unbounded = [arm for arm, focal in self.cells if arm != focal and self.name != "overlap"]
        return np.isin(np.arange(len(self.arms)), unbounded)

    def tilt(self, cell: Cell, propensity: Array) -> tuple[Array, Array]:
        """Return the population's weight h(X), and ∂ log h / ∂ log π for each arm's π.

        For the overlap population h = 1 / Σ 1/π, which is π(1 − π) with two arms.
        """
        if self.name == "overlap":
            tilt = 1 / (1 / propensity).sum(axis=1)
            return tilt, tilt[:, None] / propensity
        elasticity = np.zeros(propensity.shape)
        if cell.focal is None:
            return np.ones(len(propensity)), elasticity
        elasticity[:, cell.focal] = 1
        return propensity[:, cell.focal], elasticity

    def contrast(self, means: Linearized) -> Linearized:
        """Compare the cells' means with the control's. Ratios are given as logarithms."""
        if self.scale != "difference":
            odds = self.scale == "odds_ratio"
            outside = (means.value <= 0) | (odds & (means.value >= 1))
            if outside.any():
                cell = int(outside.argmax())
                raise InputError(
                    f"scale={self.scale!r} needs means above 0{' and below 1' * odds}, but arm "
                    f"{self.labels[cell]!r} has {means.value[cell]:.3g}. Use scale='difference'."
                )
            means = means.log() - (1 - means).log() if odds else means.log()
        control, treated = self.positions
        return means[treated] - means[control]
