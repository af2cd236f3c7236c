"""Principal effects under principal ignorability."""

from ._robust import TriplyRobustPrincipalEffect
from ._weighting import PrincipalScoreWeighting

__all__ = ["PrincipalScoreWeighting", "TriplyRobustPrincipalEffect"]
