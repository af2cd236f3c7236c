"""Checks of parameters, and the one source of randomness."""

import copy
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from ._errors import InputError, listing
from ._types import Seed


def check_option(name: str, value: object, options: Collection[object]) -> None:
    """Refuse a value that is not one of the options."""
    if not any(np.ndim(value) == 0 and value == option for option in options):  # type: ignore[arg-type]
        raise InputError(f"{name}={value!r} is not an option. Choose from {listing(options)}.")


def check_number(
    name: str,
    value: Any,
    low: float = -np.inf,
    high: float = np.inf,
    *,
    integer: bool = False,
    strict: bool = False,
) -> None:
    """Refuse anything but a finite number from low to high, or strictly between them."""
    if isinstance(value, Integral if integer else Real) and not isinstance(value, bool):
        number = float(value)
        if np.isfinite(number) and (low < number < high if strict else low <= number <= high):
            return
    words = ("above", "below") if strict else ("at least", "at most")
    limits = [f" {w} {x:g}" for w, x in zip(words, (low, high), strict=True) if np.isfinite(x)]
    kind = "an integer" if integer else "a finite number"
    raise InputError(f"{name}={value!r} is not allowed. Give {kind}{' and'.join(limits)}.")


def check_alpha(alpha: float) -> None:
    """Refuse an error level outside (0, 0.5]; a larger one is a confidence level by mistake."""
    check_number("alpha", alpha, 0, 1, strict=True)
    if alpha > 0.5:
        raise InputError(
            f"alpha={alpha!r} is the error level, not the confidence level. "
            f"For a {alpha:.0%} interval give alpha={1 - alpha:.3g}."
        )


def draw_seed(random_state: Seed) -> int:
    """Turn a ``random_state`` into an integer, leaving it and NumPy's global state untouched."""
    state: Any = copy.deepcopy(random_state)
    if isinstance(state, np.random.RandomState):
        return int(state.randint(2**31 - 1))
    if state is not None and not isinstance(state, np.random.Generator):
        check_number("random_state", state, 0, integer=True)
    return int(np.random.default_rng(state).integers(2**31 - 1))


def spawn_seed(seed: int, *keys: int) -> int:
    """Derive an independent seed for the step that the keys identify."""
    return int(np.random.SeedSequence(seed, spawn_key=keys).generate_state(1)[0] >> 1)
