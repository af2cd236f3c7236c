"""The errors and warnings that skps raises."""

import sys
import warnings
from collections.abc import Iterable
from traceback import walk_stack


class InputError(ValueError):
    """The data or a parameter cannot be used as given."""


class NotIdentifiedError(InputError):
    """The data, with the stated assumptions, do not determine the estimand."""


class SkpsWarning(UserWarning):
    """Base class of every warning from skps."""


class OverlapWarning(SkpsWarning):
    """Some rows had almost no chance of being in one of the arms."""


class WeakIdentificationWarning(SkpsWarning):
    """The data barely determine the estimand, as with a weak instrument."""


class AssumptionWarning(SkpsWarning):
    """The data contradict an assumption of the estimator."""


class MonotonicityWarning(AssumptionWarning):
    """The data suggest that the treatment moves the intermediate in both directions."""


class ConvergenceWarning(SkpsWarning):
    """An iterative fit stopped before it converged."""


class SmallSampleWarning(SkpsWarning):
    """There are too few rows, pairs or clusters for an approximation to be trusted."""


def warn(message: str, category: type[SkpsWarning]) -> None:
    """Issue one of the package's warnings, pointing at the line that called into the package."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe())]
    outermost = max(k for k, module in enumerate(modules) if module.partition(".")[0] == "skps")
    warnings.warn(message, category, stacklevel=outermost + 2)


def listing(values: Iterable[object], limit: int = 10) -> str:
    """Quote the first few values for a message."""
    items = [repr(str(value)) if isinstance(value, str) else str(value) for value in values]
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
