"""Inference after the lasso: the selection event, and the pivot that conditions on it."""

from ._covariance import ScoreCovariance, estimate_covariance
from ._pivot import Pivot
from ._selection import Selection, check_selection_options, noise_level
from ._sums import Block, Regression, Total, sum_blocks
from ._table import lasso_inference, naive_columns

__all__ = [
    "Block",
    "Pivot",
    "Regression",
    "ScoreCovariance",
    "Selection",
    "Total",
    "check_selection_options",
    "estimate_covariance",
    "lasso_inference",
    "naive_columns",
    "noise_level",
    "sum_blocks",
]
