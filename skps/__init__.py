"""Causal estimators for scikit-learn."""

from . import average, datasets, missing, modifiers, plot, principal, rules, selective  # noqa: F401
from .average import *  # noqa: F403
from .inputs import (  # noqa: F401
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
from .missing import *  # noqa: F403
from .modifiers import *  # noqa: F403
from .nuisance import BoostingLearner, ForestLearner, LinearLearner  # noqa: F401
from .principal import *  # noqa: F403
from .rules import *  # noqa: F403
