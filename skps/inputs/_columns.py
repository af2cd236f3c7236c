"""Reading one column as numbers, dates or labels."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ._errors import InputError, listing
from ._types import Array

Kind = Literal["number", "date", "label"]

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
_MOMENTS = {"datetime64", "datetime", "date", "period"}
_DURATIONS = {"timedelta64", "timedelta"}


def kind_of(values: pd.Series) -> Kind:
    """Decide from its type how a column is read."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "label"
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported: column {values.name!r}. Give real numbers.")
    if values.dtype.kind in "biuf":
        return "number"
    inferred = pd.api.types.infer_dtype(values.dropna())
    if inferred in _NUMBERS:
        return "number"
    return "date" if inferred in _MOMENTS | _DURATIONS else "label"


def as_numbers(what: str, values: pd.Series) -> Array:
    """Read a column as floats, with NaN for gaps and dates as days."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    kind = kind_of(values)
    if kind == "label":
        raise InputError(
            f"{what} must hold numbers but has text: {listing(values.dropna().unique(), 5)}. "
            "Recode it as numbers (0 and 1 for a binary variable)."
        )
    if kind == "date":
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.to_timestamp()
        if pd.api.types.infer_dtype(values.dropna()) in _MOMENTS:
            values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")
        values = pd.to_timedelta(values) / pd.Timedelta(days=1)
    numbers = values.to_numpy(dtype=float, na_value=np.nan)
    if count := int(np.isinf(numbers).sum()):
        raise InputError(f"{what} is infinite in {count:,} rows. Correct or drop those rows.")
    return numbers


def check_complete(what: str, values: pd.Series, remedy: str = "") -> None:
    """Refuse a variable with gaps."""
    if count := np.count_nonzero(pd.isna(values.array)):
        raise InputError(
            f"{what} is missing (NaN) in {count:,} of {len(values):,} rows. "
            + (remedy or "Fill them in or drop those rows.")
        )


def _tidy(label: Any) -> Any:
    """Make labels that a reader takes for the same compare and print the same."""
    if isinstance(label, np.number | np.bool_ | np.str_):
        label = label.item()
    if isinstance(label, str):
        return label.strip()
    return int(label) if isinstance(label, float) and label.is_integer() else label


@dataclass(frozen=True)
class Levels:
    """The distinct values of a discrete variable; a value's code is its place in ``labels``.

    ``ordered`` says whether the order means something: numbers, booleans and ordered categories.
    """

    labels: tuple[Any, ...]
    ordered: bool

    @classmethod
    def learn(cls, values: pd.Series) -> "Levels":
        """Collect the observed levels, in the category's order or else sorted."""
        categorical = isinstance(values.dtype, pd.CategoricalDtype)
        seen = values.cat.remove_unused_categories().cat.categories if categorical else None
        distinct = values.unique() if seen is None else seen
        distinct = distinct[~pd.isna(distinct)]
        labels = list(dict.fromkeys(_tidy(label) for label in distinct))
        if categorical and values.cat.ordered:
            return cls(tuple(labels), True)
        numeric = all(isinstance(label, int | float) for label in labels)
        if numeric or not categorical:
            labels.sort(key=None if numeric else str)
        return cls(tuple(labels), numeric)

    def __len__(self) -> int:
        return len(self.labels)

    def starting_with(self, what: str, first: Any) -> "Levels":
        """Move one level to the front, as the control or the reference."""
        if _tidy(first) not in self.labels:
            raise InputError(
                f"{what}={first!r} is not among the levels. Choose from {listing(self.labels)}."
            )
        j = self.labels.index(_tidy(first))
        return Levels((self.labels[j], *self.labels[:j], *self.labels[j + 1 :]), True)

    def encode(self, what: str, values: pd.Series, *, unseen_as_gap: bool = False) -> Array:
        """Return each value's code, with -1 for a gap."""
        codes, distinct = pd.factorize(values)
        place = {label: j for j, label in enumerate(self.labels)}
        lookup = np.array([place.get(_tidy(label), -1) for label in distinct] + [-1])
        unseen = np.flatnonzero(lookup[:-1] < 0)
        if len(unseen) and not unseen_as_gap:
            raise InputError(
                f"{what} has levels that fit did not see, in {np.isin(codes, unseen).sum():,} "
                f"rows: {listing(distinct[unseen])}. Recode them as one of {listing(self.labels)}."
            )
        return lookup[codes]
