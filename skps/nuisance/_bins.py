"""LightGBM's view of the covariates: binned once, then shared by every fold and target."""

from threading import Lock
from typing import Any

import numpy as np

from skps.inputs import Array

# Each model runs on one thread and joblib spreads the folds, so results do not depend on threads.
PARAMETERS = {
    "verbosity": -1,
    "num_threads": 1,
    "deterministic": True,
    "force_row_wise": True,
    "feature_pre_filter": False,
    "bin_construct_sample_cnt": 20_000,
    "data_random_seed": 1,
}


class Bins:
    """A binned data set. It uses no outcome, so sharing it between folds leaks nothing."""

    def __init__(self, design: Array, columns: Array | slice = slice(None)) -> None:
        self._design, self.columns = design, columns
        self._dataset: Any = None
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # LightGBM's handle cannot travel to another process, which bins again instead.
        return Bins, (self._design, self.columns)

    def subset(self, rows: Array, label: Array, weights: Array, offset: Array | None) -> Any:
        """Return a LightGBM data set of some rows."""
        # Imported here because LightGBM loads Dask and matplotlib where they are installed.
        import lightgbm

        with self._lock:
            if self._dataset is None:
                n_bins = (
                    63 if isinstance(self.columns, slice) and len(self._design) < 50_000 else 255
                )
                params = PARAMETERS | {"max_bin": n_bins}
                self._dataset = lightgbm.Dataset(
                    self._design[:, self.columns], params=params
                ).construct()
        part = self._dataset.subset([0])
        part.used_indices = rows.astype(np.int32)
        part.construct().set_field("label", label).set_field("weight", weights)
        return part if offset is None else part.set_field("init_score", offset)
