"""Effects within latent strata."""

from ._auxiliary import AuxiliaryPrincipalEffect
from ._benefit import BenefitBounds
from ._compliers import ComplierEffect
from ._decisions import DecisionBounds, DecisionEffect
from ._mediation import MediationEffect
from ._mixture import StrataBounds, StrataMixture, StrataPrior
from ._scores import PrincipalScoreWeighting, TriplyRobustPrincipalEffect
from ._surrogates import SurrogateEvaluation, surrogate_effects
from ._survivors import SurvivorBounds

__all__ = [
    "AuxiliaryPrincipalEffect",
    "BenefitBounds",
    "ComplierEffect",
    "DecisionBounds",
    "DecisionEffect",
    "MediationEffect",
    "PrincipalScoreWeighting",
    "StrataBounds",
    "StrataMixture",
    "StrataPrior",
    "SurrogateEvaluation",
    "SurvivorBounds",
    "TriplyRobustPrincipalEffect",
    "surrogate_effects",
]
