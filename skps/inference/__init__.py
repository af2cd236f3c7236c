"""Scores, variances, ratios, test inversion, resampling and result tables."""

from ._bootstrap import bootstrap
from ._bounds import Bounds, BoundsEstimator
from ._inversion import invert_test
from ._linearized import Linearized
from ._ratio import Fieller
from ._result import EffectEstimator, Inference, Result
from ._scores import doubly_robust_means
from ._variance import cluster_sums, influence_covariance
from ._wald import Wald, critical_value, pool_repeats, t_p_value

__all__ = [
    "Bounds",
    "BoundsEstimator",
    "EffectEstimator",
    "Fieller",
    "Inference",
    "Linearized",
    "Result",
    "Wald",
    "bootstrap",
    "cluster_sums",
    "critical_value",
    "doubly_robust_means",
    "influence_covariance",
    "invert_test",
    "pool_repeats",
    "t_p_value",
]
