"""Confidence limits from a test."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq


def invert_test(
    excess: Callable[[float], float],
    inside: float,
    step: float,
    limits: tuple[float, float] = (-np.inf, np.inf),
    *,
    tolerance: float = 1e-9,
) -> tuple[float, float]:
    """Find where a test first rejects on either side of a value that it accepts.

    ``excess`` is positive where the test rejects. The search doubles ``step`` until it does, and
    returns the end of ``limits`` where it never does. ``tolerance`` is in steps.
    """

    def search(direction: int, limit: float) -> float:
        near = inside
        for doubling in range(60):
            far = float(np.clip(inside + direction * step * 2**doubling, *limits))
            if excess(far) > 0:
                return float(brentq(excess, near, far, xtol=tolerance * step))
            if far == limit:
                break
            near = far
        return limit

    return search(-1, limits[0]), search(1, limits[1])
