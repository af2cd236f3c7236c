"""Doubly robust means over the partitions of a Dask data frame, in two passes of sums."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skps.inference import (
    Linearized,
    Wald,
    cluster_sums,
    combine_terms,
    covariance_from_sums,
    pool_repeats,
    variance_sums,
)
from skps.inputs import Array, Partitions, Study, Sums
from skps.nuisance import Trained

from ._augmentation import Augmentation
from ._estimand import Estimand
from ._means import design_df
from ._propensity import Weighting

Predictions = list[dict[str, Array]]


@dataclass(frozen=True, eq=False)
class Plan:
    """What turns a partition's predictions into scores: all but the models themselves."""

    estimand: Estimand
    floor: Array
    normalize: bool

    def augmentations(self, study: Study, predictions: Predictions) -> Iterator[Augmentation]:
        """Yield each repeat's adjustment of a partition."""
        for values in predictions:
            if study.propensity is None:
                weighting = Weighting.fitted(self.estimand, values["treatment_model"], self.floor)
            else:
                weighting = Weighting.known(self.estimand, study.propensity)
            yield Augmentation(weighting, values["outcome_model"], self.normalize)

    def terms(self, study: Study, augmentation: Augmentation) -> list[Array]:
        """Return the doubly robust terms, each with a column for each cell."""
        cells = [augmentation.terms(study, cell) for cell in self.estimand.cells]
        return [np.hstack(term) for term in zip(*cells, strict=True)]

    def estimates(self, means: Array, deviations: list[Array]) -> Linearized:
        """Return the cells' means and then the contrasts, given the means of the terms."""
        parts = [Linearized(*part) for part in zip(means, deviations, strict=True)]
        cells = combine_terms(parts, normalize=self.normalize)
        return Linearized.stack([cells, self.estimand.contrast(cells)])


def _predict(study: Study, units: Array, repeats: list[Trained]) -> Predictions:
    return [trained.predict(study, units) for trained in repeats]


def _totals(study: Study, units: Array, plan: Plan, predictions: Predictions) -> Sums:
    terms, squares, clipped = [], [], np.zeros(len(study), dtype=bool)
    for augmentation in plan.augmentations(study, predictions):
        own = plan.terms(study, augmentation)
        terms.append([study.weights @ term for term in own])
        squares.append((cluster_sums(own[2] * study.weights[:, None], study.cluster) ** 2).sum(0))
        clipped |= augmentation.weighting.clipped.any(axis=1)
    return {"terms": np.array(terms), "squares": np.array(squares), "clipped": clipped.sum()}


def _spread(
    study: Study, units: Array, plan: Plan, means: Array, n_rows: int, predictions: Predictions
) -> Sums:
    repeats = []
    for own, augmentation in zip(means, plan.augmentations(study, predictions), strict=True):
        terms = plan.terms(study, augmentation)
        influence = plan.estimates(own, [t - m for t, m in zip(terms, own, strict=True)]).influence
        repeats.append(variance_sums(influence, study.weights / n_rows, study.cluster))
    return {name: np.array([sums[name] for sums in repeats]) for name in repeats[0]}


def estimate_partitions(
    partitions: Partitions, repeats: object, plan: Plan
) -> tuple[Wald, Wald, int]:
    """Return inference on the cells' means and on the contrasts, and the count of clipped rows.

    ``repeats`` stands for each repeat's trained models, which are on the workers.
    """
    predictions = partitions.keep(_predict, repeats)
    totals = partitions.total(_totals, plan, each=predictions)
    means = totals["terms"] / partitions.n_rows
    spread = partitions.total(_spread, plan, means, partitions.n_rows, each=predictions)
    k, ratio = len(plan.estimand.cells), plan.estimand.scale != "difference"
    cells, contrasts = [], []
    for repeat, own in enumerate(means):
        value = plan.estimates(own, [np.empty((0, k))] * len(own)).value
        covariance, df = covariance_from_sums({name: s[repeat] for name, s in spread.items()})
        effective = totals["terms"][repeat, 2] ** 2 / totals["squares"][repeat]
        df = np.minimum(df, np.concatenate(design_df(plan.estimand, effective)))
        cells.append(Wald(value[:k], covariance[:k, :k], df[:k]))
        contrasts.append(Wald(value[k:], covariance[k:, k:], df[k:], log=ratio))
    return pool_repeats(cells), pool_repeats(contrasts), int(totals["clipped"])
