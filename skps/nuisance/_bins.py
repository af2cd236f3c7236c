"""LightGBM's view of the covariates: binned once, then shared by every fold and target."""

from functools import partial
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
    "data_random_seed": 1,
}


class Bins:
    """Some rows and columns, binned. No outcome is used, so folds can share them without leaks."""

    def __init__(
        self,
        design: Array,
        n_bins: int,
        *,
        rows: Array | slice = slice(None),
        columns: Array | slice = slice(None),
    ) -> None:
        self._design, self._n_bins, self.rows, self.columns = design, n_bins, rows, columns
        self._dataset: Any = None
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # LightGBM's handle cannot travel to another process, which bins again instead.
        return partial(Bins, rows=self.rows, columns=self.columns), (self._design, self._n_bins)

    def build(self) -> None:
        """Do the binning, unless it is done."""
        # Imported here because LightGBM loads Dask and matplotlib where they are installed.
        import lightgbm

        with self._lock:
            if self._dataset is None:
                # Sorting the sample that places the edges is most of the work on small data.
                sizes = {"max_bin": self._n_bins, "bin_construct_sample_cnt": 80 * self._n_bins}
                params = PARAMETERS | sizes
                values = self._design[self.rows][:, self.columns]
                self._dataset = lightgbm.Dataset(values, params=params).construct()

    def subset(self, rows: Array, label: Array, weights: Array, offset: Array | None) -> Any:
        """Return a LightGBM data set of some of the rows, which are numbered as in the design."""
        self.build()
        if not isinstance(self.rows, slice):
            rows = np.searchsorted(self.rows, rows)
        part = self._dataset.subset([0])
        part.used_indices = rows.astype(np.int32)
        part.construct().set_field("label", label)
        if (
            np.ptp(weights) or weights[0] != 1
        ):  # Without weights, least squares takes a faster path.
            part.set_field("weight", weights)
        return part if offset is None else part.set_field("init_score", offset)
