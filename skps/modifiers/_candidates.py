"""The candidate modifiers: encoded columns and, if asked for, their products."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from skps.inputs import Array, Encoder, InputError, Study, check_expansion, listing


def _chosen_labels(modifiers: Any, labels: list[Hashable]) -> list[Hashable]:
    """Read the ``modifiers`` parameter as labels of X, in the order of X."""
    if modifiers is None:
        return labels
    given = list(modifiers) if pd.api.types.is_list_like(modifiers) else [modifiers]
    if given and all(isinstance(item, bool | np.bool_) for item in given):
        if len(given) != len(labels):
            raise InputError(
                f"modifiers is a mask of {len(given)} values, but X has {len(labels)} columns. "
                "Give one value for each, or their names."
            )
        return [label for label, chosen in zip(labels, given, strict=True) if chosen]
    if not any(isinstance(label, Integral) for label in labels):
        places = range(-len(labels), len(labels))
        given = [labels[int(k)] if isinstance(k, Integral) and k in places else k for k in given]
    if unknown := [item for item in given if item not in labels]:
        raise InputError(
            f"modifiers names {listing(unknown)}, not among the {len(labels)} columns of X. "
            f"Choose from {listing(labels)}, or give their positions."
        )
    return [label for label in labels if label in given]


@dataclass(frozen=True, eq=False)
class Candidates:
    """The terms of the effect: a constant, each centred column, and products of those.

    Attributes
    ----------
    center
        The weighted mean of each encoded column.
    factors
        Of shape (terms, 2): the two factors of each term, where 0 is the constant and j the j-th
        encoded column, counting from 1.
    """

    encoder: Encoder
    center: Array
    factors: Array

    @classmethod
    def learn(
        cls, study: Study, modifiers: Any, reference: Any, interactions: bool
    ) -> tuple["Candidates", Array]:
        """Choose the terms, and return them with the study's encoded modifiers."""
        if not (reference is None or isinstance(reference, Mapping)):
            raise InputError(f"reference={reference!r} is not allowed. Give {{column: level}}.")
        encoder, matrix = study.schema.encoder, study.X
        labels = _chosen_labels(modifiers, encoder.labels)
        if reference or labels != encoder.labels:
            encoder, matrix = Encoder.learn(study.frame[labels], reference)
        width = matrix.shape[1]
        factors = np.column_stack([np.arange(width + 1), np.zeros(width + 1, dtype=int)])
        if interactions:
            # Two dummies of one category, or a column and its gaps, have no product of their own.
            source = pd.factorize(pd.Series(encoder.sources, dtype=object))[0]
            check_expansion(
                len(study),
                width + (width**2 - int((np.bincount(source) ** 2).sum())) // 2,
                f"interactions=True on {width:,} candidate modifiers",
                "Name fewer in modifiers=.",
            )
            factors = np.vstack([factors, np.argwhere(np.triu(source[:, None] != source)) + 1])
        return cls(encoder, study.weights @ matrix / study.weights.sum(), factors), matrix

    @property
    def names(self) -> list[str]:
        """The name of each term; a product is written ``a:b``."""
        names = ["weighted_average", *self.encoder.names]
        return [f"{names[i]}:{names[j]}" if j else names[i] for i, j in self.factors]

    def take(self, terms: Array) -> "Candidates":
        """Keep some of the terms."""
        return Candidates(self.encoder, self.center, self.factors[terms])

    def vary(self, label: Hashable, values: pd.Series) -> Array:
        """Return encoded rows in which one column takes some values and the rest their means."""
        labels = self.encoder.labels
        if label not in labels:
            raise InputError(
                f"modifier={label!r} was not a candidate. Choose from {listing(labels)}."
            )
        frame = pd.DataFrame(np.nan, values.index, pd.Index(labels, tupleize_cols=False))
        frame[label] = values
        own = [source == label for source in self.encoder.sources]
        return np.where(own, self.encoder.transform(frame), self.center)

    def evaluate(self, matrix: Array) -> Array:
        """Return the terms at rows of encoded modifiers."""
        columns = np.empty((matrix.shape[1] + 1, len(matrix)))
        columns[0] = 1
        np.subtract(matrix.T, self.center[:, None], out=columns[1:])
        first, second = self.factors.T
        terms = columns[first]
        if second.any():
            terms *= columns[second]
        return terms.T

    def design(self, matrix: Array, treatment: Array, rows: Any) -> Array:
        """Return some rows of the lasso's design: the terms times the treatment's residual."""
        terms = self.evaluate(matrix[rows])
        terms *= treatment[rows, None]
        return terms
