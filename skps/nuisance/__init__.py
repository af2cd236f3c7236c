"""The learners, the cross-fitter and the GLM solver."""

from ._crossfit import CrossFitter, resolve_learner
from ._glm import (
    Family,
    GLMFit,
    class_probabilities,
    fit_glm,
    fit_multinomial,
    inverse_link,
    newton,
    weighted_gram,
)
from ._learners import BoostingLearner, ForestLearner
from ._linear import LinearLearner
from ._logit import LogitError
from ._nuisance import Fitted, Nuisance
from ._overlap import Propensity, check_predictability, clip_floors, rarity, warn_of_overlap
from ._scoring import NuisanceScore
from ._trained import Trained

__all__ = [
    "BoostingLearner",
    "CrossFitter",
    "Family",
    "Fitted",
    "ForestLearner",
    "GLMFit",
    "LinearLearner",
    "LogitError",
    "Nuisance",
    "NuisanceScore",
    "Propensity",
    "Trained",
    "check_predictability",
    "class_probabilities",
    "clip_floors",
    "fit_glm",
    "fit_multinomial",
    "inverse_link",
    "newton",
    "rarity",
    "resolve_learner",
    "warn_of_overlap",
    "weighted_gram",
]
