"""Which covariates change the effect, with intervals that allow for the search."""

from ._rlearner import RLearner
from ._score import r_scorer

__all__ = ["RLearner", "r_scorer"]
