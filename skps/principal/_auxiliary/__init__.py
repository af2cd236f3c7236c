"""Principal effects identified by an auxiliary variable or by several trials."""

from ._estimator import AuxiliaryPrincipalEffect

__all__ = ["AuxiliaryPrincipalEffect"]
