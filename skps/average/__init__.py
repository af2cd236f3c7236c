"""Average causal effects: doubly robust, by weighting, by standardization and by matching."""

from ._doubly_robust import DoublyRobustACE
from ._matching import MatchingACE
from ._standardization import StandardizationACE
from ._weighting import InverseProbabilityACE

__all__ = ["DoublyRobustACE", "InverseProbabilityACE", "MatchingACE", "StandardizationACE"]
