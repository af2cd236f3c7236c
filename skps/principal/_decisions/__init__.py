"""The effect of an algorithm's advice on decisions, within strata of risk."""

from ._bounds import DecisionBounds
from ._effect import DecisionEffect

__all__ = ["DecisionBounds", "DecisionEffect"]
