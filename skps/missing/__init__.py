"""Effects when outcomes are missing."""

from ._ace import MissingOutcomeACE
from ._bounds import MissingOutcomeBounds
from ._compare import compare_missing_outcomes
from ._compliers import MissingOutcomeComplierEffect

__all__ = [
    "MissingOutcomeACE",
    "MissingOutcomeBounds",
    "MissingOutcomeComplierEffect",
    "compare_missing_outcomes",
]
