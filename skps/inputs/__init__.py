"""Roles, encoding, checks, errors and warnings: from user input to one validated study."""

from ._collinear import independent_columns, informative_columns, row_blocks
from ._columns import Levels, as_numbers, check_complete, kind_of
from ._containers import (
    as_frame,
    as_series,
    check_expansion,
    common_index,
    has_index,
    is_partitioned,
)
from ._encoder import Encoder
from ._errors import (
    AssumptionWarning,
    ConvergenceWarning,
    InputError,
    MonotonicityWarning,
    NotIdentifiedError,
    OverlapWarning,
    SkpsWarning,
    SmallSampleWarning,
    WeakIdentificationWarning,
    listing,
    warn,
)
from ._estimator import StudyEstimator
from ._folds import StudyKFold, assign_folds, deal_folds
from ._parallel import count_threads, parallel_map, thread_map
from ._parameters import check_alpha, check_number, check_option, draw_seed, spawn_seed
from ._partitions import Partitions
from ._read import read_study
from ._study import Needs, Schema, Standardizer, Study, take_rows
from ._sums import Sums, add_sums
from ._target import ROLES, make_target
from ._types import Array, Seed

__all__ = [
    "ROLES",
    "Array",
    "AssumptionWarning",
    "ConvergenceWarning",
    "Encoder",
    "InputError",
    "Levels",
    "MonotonicityWarning",
    "Needs",
    "NotIdentifiedError",
    "OverlapWarning",
    "Partitions",
    "Schema",
    "Seed",
    "SkpsWarning",
    "SmallSampleWarning",
    "Standardizer",
    "Study",
    "StudyEstimator",
    "StudyKFold",
    "Sums",
    "WeakIdentificationWarning",
    "add_sums",
    "as_frame",
    "as_numbers",
    "as_series",
    "assign_folds",
    "check_alpha",
    "check_complete",
    "check_expansion",
    "check_number",
    "check_option",
    "common_index",
    "count_threads",
    "deal_folds",
    "draw_seed",
    "has_index",
    "independent_columns",
    "informative_columns",
    "is_partitioned",
    "kind_of",
    "listing",
    "make_target",
    "parallel_map",
    "read_study",
    "row_blocks",
    "spawn_seed",
    "take_rows",
    "thread_map",
    "warn",
]
