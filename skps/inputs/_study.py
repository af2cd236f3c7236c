"""The validated, encoded data that every estimator works from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from ._collinear import row_blocks
from ._columns import Levels
from ._containers import POSITION, as_frame, as_series, common_index
from ._encoder import Encoder
from ._errors import InputError
from ._types import Array


@dataclass(frozen=True)
class Needs:
    """What an estimator asks of the data.

    Attributes
    ----------
    required, optional
        The roles besides ``treatment`` that must and that may be given. Others are refused.
    treatment
        ``"binary"``; ``"arms"`` for two or more levels; ``"dose"`` for binary or continuous.
    intermediate
        ``"binary"``; ``"ordered"`` for two or more ordered levels; ``"levels"`` for any labels.
    covariates
        Whether ``X=None`` is refused.
    outcome_gaps
        Whether ``y`` may have gaps. The estimator then checks where they are.
    min_arm
        The fewest rows that an arm may have.
    """

    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ("propensity", "cluster", "sample_weight")
    treatment: Literal["binary", "arms", "dose"] = "binary"
    intermediate: Literal["binary", "ordered", "levels"] = "binary"
    covariates: bool = False
    outcome_gaps: bool = False
    min_arm: int = 5


@dataclass(frozen=True)
class Schema:
    """The codings learned in ``fit``. A continuous treatment has no entry in ``levels``."""

    encoder: Encoder
    levels: Mapping[str, Levels]


@dataclass(frozen=True, eq=False)
class Study:
    """One row for each unit of positive weight.

    Attributes
    ----------
    X
        Finite encoded covariates, named by ``schema.encoder.names``; maybe with no columns.
    raw
        The covariates in the container they came in, or None.
    y
        The outcome, with NaN for gaps where the estimator allows them.
    treatment
        Codes into ``labels("treatment")``, the control being 0; or the dose.
    intermediate, auxiliary
        Codes into their ``labels``; empty where the role was not given.
    weights
        Sampling weights with mean one.
    propensity
        Known probabilities, a column for each arm; or the known mean dose.
    cluster, pair
        Codes from 0, in order of appearance.
    input_index, rows
        The labels of all the rows that came in, and the positions among them of those kept.
    """

    schema: Schema
    X: Array
    raw: Any
    y: Array
    treatment: Array
    weights: Array
    input_index: pd.Index
    rows: Array
    intermediate: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    auxiliary: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    propensity: Array | None = None
    cluster: Array | None = None
    pair: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def index(self) -> pd.Index:
        """The user's labels of the rows."""
        index = self.input_index[self.rows]
        return index.rename(None) if index.name == POSITION else index

    @property
    def frame(self) -> pd.DataFrame:
        """The covariates before encoding."""
        return pd.DataFrame(index=self.index) if self.raw is None else as_frame(self.raw)

    @property
    def observed(self) -> Array:
        """1 where the outcome was observed, 0 at its gaps."""
        return (~np.isnan(self.y)).astype(int)

    @property
    def binary_outcome(self) -> bool:
        """Whether every observed outcome is 0 or 1."""
        return bool(((self.y == 0) | (self.y == 1) | np.isnan(self.y)).all())

    @property
    def continuous_treatment(self) -> bool:
        """Whether the treatment is a dose, not a set of arms."""
        return "treatment" not in self.schema.levels

    @property
    def weighted(self) -> bool:
        """Whether the sampling weights differ."""
        return bool(np.ptp(self.weights) > 0)

    @property
    def contrasts(self) -> list[str]:
        """The name of each arm's comparison with the control."""
        control, *others = self.labels("treatment")
        return [f"{level} vs {control}" for level in others]

    def labels(self, role: str) -> tuple[Any, ...]:
        """The user's names for the codes of a discrete role."""
        return (0, 1) if role == "observed" else self.schema.levels[role].labels

    @cached_property
    def standardizer(self) -> "Standardizer":
        """The centring and scaling behind ``design``, to apply to new rows."""
        return Standardizer.learn(self.X)

    @property
    def design(self) -> Array:
        """A new matrix: a column of ones, then the standardized covariates."""
        return self.standardizer.design(self.X)

    def variable(self, name: str, values: Any) -> pd.Series:
        """Read a further variable, given as a column's label in ``X`` or one value a row."""
        if np.ndim(values) == 0:
            if values not in self.frame.columns:
                raise InputError(
                    f"{name}={values!r} is not a column of X. Name one, or give one value a row."
                )
            return self.frame[values].set_axis(self.index)
        series = as_series(name, values)
        common_index({"the data in fit": pd.DataFrame(index=self.input_index), name: series})
        return series.iloc[self.rows].set_axis(self.index)

    def take(self, rows: Array) -> "Study":
        """Keep some rows, given as positions or a mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        parts: dict[str, Any] = {"raw": take_rows(self.raw, rows)}
        for name in ("X", "y", "treatment", "rows", "intermediate", "auxiliary", "propensity"):
            values = getattr(self, name)
            parts[name] = values if values is None or not len(values) else values[rows]
        for name in ("cluster", "pair"):
            codes = getattr(self, name)
            parts[name] = None if codes is None else pd.factorize(codes[rows])[0]
        weights = self.weights[rows]
        return replace(self, weights=weights / weights.mean(), **parts)


@dataclass(frozen=True)
class Standardizer:
    """Centres and scales encoded covariates, so that no fit depends on their units."""

    mean: Array
    scale: Array

    @classmethod
    def learn(cls, X: Array) -> "Standardizer":
        """Take each column's mean and standard deviation."""
        scale = np.array([column.std() for column in X.T])
        return cls(X.mean(axis=0), np.where(scale > 0, scale, 1))

    def design(
        self,
        X: Array,
        rows: Array | None = None,
        *,
        leading: Array | None = None,
        order: Literal["C", "F"] = "C",
    ) -> Array:
        """Return a column of ones, or the ``leading`` columns, then the standardized covariates.

        Given the positions ``rows``, it holds only those, and no other copy of them is made.
        """
        n_rows, start = len(X if rows is None else rows), 1 if leading is None else leading.shape[1]
        design = np.empty((n_rows, start + X.shape[1]), order=order)
        design[:, :start] = 1 if leading is None else leading
        for block in row_blocks(n_rows, design.shape[1], 100_000):
            centred = X[block if rows is None else rows[block]] - self.mean
            design[block, start:] = np.divide(centred, self.scale, out=centred)
        return design

    def combine(self, X: Array, coef: Array) -> Array:
        """Return ``coef @ design.T``, without making the design."""
        slopes = coef[..., 1:] / self.scale
        return slopes @ X.T + (coef[..., 0] - slopes @ self.mean)[..., None]

    def total(self, X: Array, weights: Array) -> Array:
        """Return ``weights @ design``, without making the design."""
        size = weights.sum(axis=-1, keepdims=True)
        return np.concatenate([size, (weights @ X - size * self.mean) / self.scale], axis=-1)


def take_rows(raw: Any, rows: Array) -> Any:
    """Select rows by position without changing the kind of container."""
    if raw is None:
        return None
    return raw.iloc[rows] if isinstance(raw, pd.DataFrame) else raw[rows]
