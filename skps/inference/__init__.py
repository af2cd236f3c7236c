"""Scores, variances, ratios, test inversion, resampling and result tables."""

from ._bootstrap import bootstrap
from ._bounds import Bounds, BoundsEstimator
from ._inequalities import InvertedBounds, binding_p_value, inequality_p_value, nonnegative_fit
from ._inversion import invert_test
from ._linearized import CORRECTION, Linearized
from ._posterior import Posterior, effective_size, r_hat
from ._ratio import Fieller
from ._result import EffectEstimator, Inference, Result
from ._scores import average_terms, combine_terms, doubly_robust_means, doubly_robust_terms
from ._variance import (
    cluster_sums,
    covariance_from_sums,
    grouped_covariance,
    influence_covariance,
    satterthwaite_df,
    variance_sums,
)
from ._wald import Wald, critical_value, pool_repeats, t_p_value

__all__ = [
    "CORRECTION",
    "Bounds",
    "BoundsEstimator",
    "EffectEstimator",
    "Fieller",
    "Inference",
    "InvertedBounds",
    "Linearized",
    "Posterior",
    "Result",
    "Wald",
    "average_terms",
    "binding_p_value",
    "bootstrap",
    "cluster_sums",
    "combine_terms",
    "covariance_from_sums",
    "critical_value",
    "doubly_robust_means",
    "doubly_robust_terms",
    "effective_size",
    "grouped_covariance",
    "inequality_p_value",
    "influence_covariance",
    "invert_test",
    "nonnegative_fit",
    "pool_repeats",
    "r_hat",
    "satterthwaite_df",
    "t_p_value",
    "variance_sums",
]
