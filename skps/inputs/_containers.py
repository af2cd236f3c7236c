"""Whatever container the data came in, as pandas."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ._errors import InputError, listing

MAX_CELLS = 250_000_000
MAX_COLUMNS = 5_000

# Names the index of data that came without one, so that it is never compared with the user's.
POSITION = "position"


def check_expansion(n_rows: int, n_columns: int, cause: str, remedy: str) -> None:
    """Refuse to build a dense matrix that is too large, before any of it is allocated."""
    if n_columns > MAX_COLUMNS or n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"{cause} would make {n_columns:,} columns of {n_rows:,} rows. The limit is "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. {remedy}"
        )


def is_partitioned(data: Any) -> bool:
    """Tell whether the data are a lazy Dask collection."""
    return hasattr(data, "__dask_graph__")


def check_in_memory(name: str, data: Any) -> None:
    """Refuse a Dask collection, which would otherwise be loaded whole without a word."""
    if is_partitioned(data):
        raise InputError(
            f"{name} is a Dask collection. RLearner and DoublyRobustACE can be fitted to X, y and "
            "roles that are all columns of a Dask data frame; for anything else call .compute()."
        )


def _from_arrow(table: Any) -> Any:
    """Convert polars or Arrow data, whose unordered categories are in no meaningful order."""
    data = table.to_pandas()
    frame = data.to_frame() if isinstance(data, pd.Series) else data
    for name in frame.select_dtypes("category"):
        if not frame[name].cat.ordered:
            frame[name] = frame[name].cat.reorder_categories(sorted(frame[name].cat.categories))
    return frame.rename_axis(POSITION)


def as_frame(X: Any) -> pd.DataFrame:
    """View covariates as a data frame with distinct column labels."""
    check_in_memory("X", X)
    if isinstance(X, pd.Series):
        return X.to_frame()
    if isinstance(X, pd.DataFrame):
        return _without_repeats(X)
    if hasattr(X, "to_pandas"):
        return _from_arrow(X)
    if sparse.issparse(X):
        check_expansion(X.shape[0], X.shape[1], "The sparse X", "Merge rare levels first.")
        X = X.toarray()
    elif hasattr(X, "__array__"):
        X = np.asanyarray(X)
    rows = isinstance(X, list | tuple) and len(X) > 0 and pd.api.types.is_list_like(X[0])
    if not (rows or isinstance(X, Mapping) or getattr(X, "ndim", 0) == 2):
        raise InputError(
            "X must be a table with one row for each unit. Reshape your data with "
            "X.reshape(-1, 1) if it is one covariate, or X.reshape(1, -1) if it is one row."
        )
    if isinstance(X, np.ndarray):
        return pd.DataFrame(
            X, pd.RangeIndex(len(X), name=POSITION), _unnamed(X.shape[1]), copy=False
        )
    frame = pd.DataFrame(X, copy=False)
    if isinstance(X, Mapping):
        return frame if any(has_index(v) for v in X.values()) else frame.rename_axis(POSITION)
    if isinstance(frame.columns, pd.RangeIndex):
        frame.columns = _unnamed(frame.shape[1])
    return frame.rename_axis(POSITION)


def _unnamed(n_columns: int) -> pd.Index:
    return pd.Index([f"x{j}" for j in range(n_columns)], name=POSITION)


def _without_repeats(frame: pd.DataFrame) -> pd.DataFrame:
    repeated = frame.columns.duplicated()
    if not repeated.any():
        return frame
    first = frame.loc[:, ~repeated]
    for j in np.flatnonzero(repeated):
        if not frame.iloc[:, j].equals(first[frame.columns[j]]):
            raise InputError(f"X has different columns named {frame.columns[j]!r}. Rename them.")
    return first


def as_series(name: str, values: Any) -> pd.Series:
    """View one variable as a series."""
    check_in_memory(name, values)
    if hasattr(values, "to_pandas"):
        values = _from_arrow(values)
    elif type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf":
        return pd.Series(values, pd.RangeIndex(len(values), name=POSITION), name=0, copy=True)
    elif not isinstance(values, pd.Series | pd.DataFrame):
        if not (pd.api.types.is_list_like(values) or hasattr(values, "__array__")):
            raise InputError(
                f"{name}={values!r} is a single value. Give one value for each row: "
                "the column itself, not its name."
            )
        if hasattr(values, "__array__") and not hasattr(values, "dtype"):
            values = np.asarray(values)
        values = pd.DataFrame(values).rename_axis(POSITION)
    if isinstance(values, pd.DataFrame):
        if values.shape[1] != 1:
            raise InputError(
                f"{name} has {values.shape[1]} columns ({listing(values.columns)}). Give one."
            )
        values = values.iloc[:, 0]
    return values.infer_objects() if values.dtype == object else values


def has_index(data: Any) -> bool:
    """Tell whether the data carry the user's own row labels."""
    return isinstance(data, pd.Series | pd.DataFrame) and data.index.name != POSITION


def common_index(parts: Mapping[str, pd.Series | pd.DataFrame]) -> pd.Index:
    """Return the row labels of parts that must describe the same rows in the same order."""
    first, n_rows = next((name, len(part)) for name, part in parts.items())
    for name, part in parts.items():
        if len(part) != n_rows:
            raise InputError(
                f"{name} has {len(part):,} rows but {first} has {n_rows:,}. "
                "Give one value for each row."
            )
    labelled = [(name, part.index) for name, part in parts.items() if has_index(part)]
    if not labelled:
        return pd.RangeIndex(n_rows, name=POSITION)
    first, index = labelled[0]
    for name, other in labelled[1:]:
        if not other.equals(index):
            count = sum(a != b for a, b in zip(index, other, strict=True))
            raise InputError(
                f"The index of {name} differs from that of {first} in {count:,} rows. Align them "
                "with .loc, or pass .to_numpy() if the rows are already in the same order."
            )
    return index
