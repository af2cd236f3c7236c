"""How each cell of arm by intermediate divides between the strata in it.

A cell holds one stratum that responds to assignment (compliers or defiers) and one that does not.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skps.inputs import Array

from .._strata import Strata


class Departure(NamedTuple):
    """A departure from principal ignorability and monotonicity; by default, none."""

    treated_ratio: float = 1.0
    control_ratio: float = 1.0
    defier_ratio: float = 0.0


def estimands(strata: Strata, departure: Departure) -> tuple[str, ...]:
    """Return the strata in which an effect is defined."""
    if strata.truncated:
        return ("always_taker",)
    return (*strata.kinds, "defier") if departure.defier_ratio else strata.kinds


@dataclass(frozen=True, eq=False)
class Part:
    """One stratum's part of its cell in one arm.

    Attributes
    ----------
    level
        The cell's value of the intermediate.
    responders
        The stratum of the cell that responds to assignment.
    mix
        Their fraction of the cell, given X.
    ratio
        Their mean outcome over that of the cell's other stratum.
    responds
        Whether this part is theirs.
    """

    level: int
    responders: str
    mix: Array
    ratio: float
    responds: bool

    @classmethod
    def of(
        cls, strata: Strata, kind: str, arm: int, chances: Array, departure: Departure, cap: bool
    ) -> "Part":
        """Divide the cell, given each arm's P(S = 1 | X) on the first axis of ``chances``.

        Separate models of the arms can put a fraction outside [0, 1]. Small excursions cancel, but
        a cell probability near zero makes huge ones, so ``cap`` keeps it within [-1, 2].
        """
        level = strata.level(kind, arm)
        size = np.maximum(chances[arm] if level else 1 - chances[arm], 1e-12)
        if level == strata.level("complier", arm):
            others = "always_taker" if level else "never_taker"
            responders, ratio = "complier", departure[1 - arm]
            mix = 1 - strata.share(others, chances, departure.defier_ratio) / size
        else:
            responders, ratio = "defier", 1.0
            mix = strata.share("defier", chances, departure.defier_ratio) / size
        return cls(level, responders, mix.clip(-1, 2) if cap else mix, ratio, kind == responders)

    @property
    def fraction(self) -> Array:
        """P(stratum | cell, X)."""
        return self.mix if self.responds else 1 - self.mix

    @property
    def _cell_mean(self) -> Array:
        return 1 + (self.ratio - 1) * self.mix.clip(0, 1)

    @property
    def tilt(self) -> Array | float:
        """E[Y | stratum, cell, X] / E[Y | cell, X], which principal ignorability makes 1."""
        if self.ratio == 1:
            return 1.0
        return (self.ratio if self.responds else 1) / self._cell_mean

    def tilt_correction(self, responder_score: Array, cell_score: Array) -> Array:
        """Return the first-order change in log(tilt) × P(stratum | X) from an error in ``mix``."""
        mix = self.mix.clip(0, 1)
        slope = (1 - self.ratio) / self._cell_mean
        return (mix if self.responds else 1 - mix) * slope * (responder_score - mix * cell_score)
