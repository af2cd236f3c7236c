"""Covariates of any type as one finite matrix with named columns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ._collinear import informative_columns, row_blocks
from ._columns import Kind, Levels, as_numbers, kind_of
from ._containers import POSITION, as_frame, check_expansion
from ._errors import InputError, listing
from ._parallel import count_threads, thread_map
from ._types import Array

_MANY_LEVELS = 20


@dataclass(frozen=True)
class Column:
    """How one of the user's columns is encoded. ``fill`` stands in for a gap."""

    label: Hashable
    kind: Kind
    levels: Levels | None
    fill: Array
    has_gaps: bool

    @classmethod
    def learn(cls, label: Hashable, values: pd.Series, reference: Any = None) -> "Column":
        kind = kind_of(values)
        what = f"X column {label!r}"
        if kind != "label":
            numbers = as_numbers(what, values)
            gaps = np.isnan(numbers)
            seen = numbers[~gaps] if gaps.any() else numbers
            fill = np.array([seen.mean() if len(seen) else 0.0])
            return cls(label, kind, None, fill, bool(gaps.any()))
        levels = Levels.learn(values)
        _check_is_category(what, values, levels)
        if reference is not None:
            levels = levels.starting_with(f"reference[{label!r}]", reference)
        counts = np.bincount(levels.encode(what, values) + 1, minlength=len(levels) + 1)
        return cls(label, kind, levels, counts[2:] / max(counts[1:].sum(), 1), bool(counts[0]))

    @property
    def names(self) -> list[str]:
        """The names of the encoded columns."""
        names = [str(self.label)]
        if self.levels is not None:
            names = [f"{self.label}={level}" for level in self.levels.labels[1:]]
        return names + [f"{self.label} (missing)"] * self.has_gaps

    def write(self, values: pd.Series, out: Array, unseen_as_gap: bool) -> None:
        """Encode the values into their columns of the matrix."""
        what = f"X column {self.label!r}"
        width = len(self.fill)
        if self.levels is not None:
            codes = self.levels.encode(what, values, unseen_as_gap=unseen_as_gap)
            gaps = codes < 0
            out[:, :width] = codes[:, None] == np.arange(1, width + 1)
        else:
            out[:, 0] = as_numbers(what, values)
            gaps = np.isnan(out[:, 0])
            if (kind_of(values) == "date") != (self.kind == "date") and not gaps.all():
                raise InputError(f"{what} held {self.kind}s in fit. Give it the same type here.")
        if gaps.any():
            out[gaps, :width] = self.fill
        if self.has_gaps:
            out[:, width] = gaps


def _check_is_category(what: str, values: pd.Series, levels: Levels) -> None:
    count = int(values.count())
    if len(levels) > _MANY_LEVELS and not isinstance(values.dtype, pd.CategoricalDtype):
        labels = pd.Series(levels.labels, dtype=object).astype(str)
        parsed = pd.to_numeric(labels.str.replace(r"[,$€£%]", "", regex=True), errors="coerce")
        if parsed.notna().mean() > 0.8:
            others = labels[parsed.isna()]
            raise InputError(
                f"{what} is text, but {parsed.count():,} of its {len(levels):,} values look like "
                f"numbers{f' (not {listing(others, 3)})' if len(others) else ''}. Convert it with "
                "pandas.to_numeric, or with .astype('category') if they are codes; "
                "drop it if it is an identifier."
            )
    if len(levels) > max(count / 2, _MANY_LEVELS) or len(levels) == count >= 10:
        raise InputError(
            f"{what} has {len(levels):,} different labels in {count:,} rows, like an identifier. "
            "Drop it, pass it as cluster=, or convert it if it holds dates or numbers."
        )


def _as_they_are(frame: pd.DataFrame, n_jobs: int | None = None) -> Array | None:
    """Copy a frame of plain, finite numbers, which need no encoding; for any other, return None."""
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes):
        return None
    values, matrix = frame.to_numpy(float), np.empty(frame.shape, order="F")

    def copy(rows: slice) -> bool:
        matrix[rows] = values[rows]
        return bool(np.isfinite(values[rows]).all())

    # Turning rows into columns is several times faster in blocks that fit in the cache.
    blocks = row_blocks(len(values), values.shape[1], 200_000)
    return matrix if all(thread_map(copy, blocks, count_threads(n_jobs, values.size))) else None


@dataclass(frozen=True)
class Encoder:
    """The encoding learned in ``fit``, which new rows then go through.

    Labels become dummies against a reference level. A gap takes the column's mean and, if there
    were gaps in ``fit``, sets an indicator. Constant and collinear columns are dropped.
    """

    columns: tuple[Column, ...]
    keep: Array
    by_name: bool
    owner: str = "the estimator"

    @classmethod
    def learn(
        cls,
        frame: pd.DataFrame,
        reference: Mapping[Any, Any] | None = None,
        n_jobs: int | None = None,
    ) -> tuple["Encoder", Array]:
        """Learn the encoding of a frame, and return it with the encoded frame."""
        reference = reference or {}
        if (matrix := _as_they_are(frame, n_jobs)) is None:
            columns = tuple(Column.learn(k, v, reference.get(k)) for k, v in frame.items())
        else:
            means = zip(frame.columns, matrix.mean(axis=0)[:, None], strict=True)
            columns = tuple(Column(label, "number", None, mean, False) for label, mean in means)
        categories = {c.label: len(c.levels) for c in columns if c.levels is not None}
        if unknown := [label for label in reference if label not in categories]:
            raise InputError(
                f"reference names {listing(unknown)}, but the text and category columns are: "
                f"{listing(categories) or 'none'}. Name only those."
            )
        if categories:
            widest = max(categories, key=categories.__getitem__)
            check_expansion(
                len(frame),
                sum(categories.values()),
                f"Dummies for X (column {widest!r} has {categories[widest]:,} levels)",
                "Merge rare levels, or pass the column as cluster=.",
            )
        width = sum(len(column.names) for column in columns)
        by_name = frame.columns.name != POSITION
        if matrix is None:
            matrix = cls(columns, np.ones(width, dtype=bool), by_name).transform(frame)
        keep = informative_columns(matrix) if width else np.zeros(0, dtype=bool)
        return cls(columns, keep, by_name), matrix if keep.all() else matrix[:, keep]

    @property
    def labels(self) -> list[Hashable]:
        """The user's column labels."""
        return [column.label for column in self.columns]

    @property
    def names(self) -> list[str]:
        """The names of the matrix's columns: ``age``, ``race=White``, ``age (missing)``."""
        names = [name for column in self.columns for name in column.names]
        return [name for name, kept in zip(names, self.keep, strict=True) if kept]

    @property
    def sources(self) -> list[Hashable]:
        """For each of the matrix's columns, the user's column that it came from."""
        sources = [column.label for column in self.columns for _ in column.names]
        return [source for source, kept in zip(sources, self.keep, strict=True) if kept]

    @property
    def dropped(self) -> list[str]:
        """The constant and collinear columns that were left out."""
        kept = set(self.names)
        every = (name for column in self.columns for name in column.names or [str(column.label)])
        return [name for name in every if name not in kept]

    @property
    def reference_levels(self) -> dict[Hashable, Any]:
        """The level of each category that its dummies are compared with."""
        return {c.label: c.levels.labels[0] for c in self.columns if c.levels}

    def align(self, X: Any) -> pd.DataFrame:
        """Return new covariates as a frame with the columns of ``fit``, in their order."""
        frame, labels = as_frame(X), self.labels
        if self.by_name and frame.columns.name != POSITION:
            if list(frame.columns) == labels:
                return frame
            absent = [label for label in labels if label not in frame.columns]
            extra = frame.columns.difference(labels, sort=False)
            if absent or len(extra):
                raise InputError(
                    f"X lacks the columns that fit saw. Missing: {listing(absent) or 'none'}"
                    f". New: {listing(extra) or 'none'}. Select or rename them to match."
                )
            return frame[labels]
        if frame.shape[1] != len(labels):
            raise InputError(
                f"X has {frame.shape[1]} features, but {self.owner} is expecting {len(labels)} "
                "features as input. Give the columns that fit saw."
            )
        return frame.set_axis(labels, axis=1)

    def transform(self, X: Any, *, unseen_as_gap: bool = False) -> Array:
        """Encode new covariates."""
        frame = self.align(X)
        plain = all(column.kind == "number" and not column.has_gaps for column in self.columns)
        if not plain or (matrix := _as_they_are(frame)) is None:
            matrix, start = np.empty((len(frame), len(self.keep)), order="F"), 0
            for column, (_, values) in zip(self.columns, frame.items(), strict=True):
                stop = start + len(column.names)
                column.write(values, matrix[:, start:stop], unseen_as_gap)
                start = stop
        return matrix if self.keep.all() else matrix[:, self.keep]
