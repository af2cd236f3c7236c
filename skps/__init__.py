"""Causal estimators for scikit-learn."""

from . import average, datasets, missing, modifiers, plot, principal, rules, selective
from .average import DoublyRobustACE, InverseProbabilityACE, MatchingACE, StandardizationACE
from .inputs import (
    AssumptionWarning,
    ConvergenceWarning,
    InputError,
    MonotonicityWarning,
    NotIdentifiedError,
    OverlapWarning,
    SkpsWarning,
    SmallSampleWarning,
    StudyKFold,
    WeakIdentificationWarning,
    make_target,
)
from .missing import (
    MissingOutcomeACE,
    MissingOutcomeBounds,
    MissingOutcomeComplierEffect,
    compare_missing_outcomes,
)
from .modifiers import RLearner, r_scorer
from .nuisance import BoostingLearner, ForestLearner, LinearLearner
from .principal import (
    AuxiliaryPrincipalEffect,
    BenefitBounds,
    ComplierEffect,
    DecisionBounds,
    DecisionEffect,
    MediationEffect,
    PrincipalScoreWeighting,
    StrataBounds,
    StrataMixture,
    StrataPrior,
    SurrogateEvaluation,
    SurvivorBounds,
    TriplyRobustPrincipalEffect,
    surrogate_effects,
)
from .rules import RuleRanking

__all__ = [
    "AssumptionWarning",
    "AuxiliaryPrincipalEffect",
    "BenefitBounds",
    "BoostingLearner",
    "ComplierEffect",
    "ConvergenceWarning",
    "DecisionBounds",
    "DecisionEffect",
    "DoublyRobustACE",
    "ForestLearner",
    "InputError",
    "InverseProbabilityACE",
    "LinearLearner",
    "MatchingACE",
    "MediationEffect",
    "MissingOutcomeACE",
    "MissingOutcomeBounds",
    "MissingOutcomeComplierEffect",
    "MonotonicityWarning",
    "NotIdentifiedError",
    "OverlapWarning",
    "PrincipalScoreWeighting",
    "RLearner",
    "RuleRanking",
    "SkpsWarning",
    "SmallSampleWarning",
    "StandardizationACE",
    "StrataBounds",
    "StrataMixture",
    "StrataPrior",
    "StudyKFold",
    "SurrogateEvaluation",
    "SurvivorBounds",
    "TriplyRobustPrincipalEffect",
    "WeakIdentificationWarning",
    "average",
    "compare_missing_outcomes",
    "datasets",
    "make_target",
    "missing",
    "modifiers",
    "plot",
    "principal",
    "r_scorer",
    "rules",
    "selective",
    "surrogate_effects",
]

__version__ = "0.1.0"
