"""Principal stratification by a finite mixture, with the bounds that go before it."""

from ._bounds import StrataBounds
from ._estimator import StrataMixture
from ._prior import StrataPrior

__all__ = ["StrataBounds", "StrataMixture", "StrataPrior"]
