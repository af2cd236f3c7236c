"""Doubly robust means over the partitions of a Dask data frame, in two passes of sums."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skps.inference import (
    Linearized,
    Wald,
    average_terms,
    cluster_sums,
    combine_terms,
    covariance_from_sums,
    pool_repeats,
    variance_sums,
)
from skps.inputs import Array, Partitions, Study, Sums
from skps.nuisance import Fitted, Trained

from ._augmentation import Augmentation
from ._estimand import Estimand
from ._means import design_df
from ._propensity import Weighting

Predictions = list[dict[str, Fitted]]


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
                chances = values["treatment_model"].values
                weighting = Weighting.fitted(self.estimand, chances, self.floor)
            else:
                weighting = Weighting.known(self.estimand, study.propensity)
            yield Augmentation(weighting, values["outcome_model"], self.normalize)

    def terms(self, study: Study, augmentation: Augmentation) -> list[Linearized]:
        """Average the doubly robust terms over a partition, each with a column for each cell."""
        cells = self.estimand.cells
        terms = zip(*(augmentation.terms(study, cell) for cell in cells), strict=True)
        shortfall = augmentation.outcome.shortfall[:, [cell.arm for cell in cells]]
        return average_terms([np.hstack(t) for t in terms], study.weights, shortfall)

    def estimates(self, terms: list[Linearized]) -> Linearized:
        """Return the cells' means and then the contrasts, given the means of the terms."""
        cells = combine_terms(terms, normalize=self.normalize)
        return Linearized.stack([cells, self.estimand.contrast(cells)])


def _predict(study: Study, units: Array, repeats: list[Trained]) -> Predictions:
    return [trained.predict(study, units) for trained in repeats]


def _totals(study: Study, units: Array, plan: Plan, predictions: Predictions) -> Sums:
    weight = study.weights.sum()
    terms, biases, squares, clipped = [], [], [], np.zeros(len(study), dtype=bool)
    for augmentation in plan.augmentations(study, predictions):
        means = plan.terms(study, augmentation)
        terms.append([weight * mean.value for mean in means])
        biases.append([weight * mean.biases for mean in means])
        inverse = (means[2].value + means[2].influence) * study.weights[:, None]
        squares.append((cluster_sums(inverse, study.cluster) ** 2).sum(axis=0))
        clipped |= augmentation.weighting.clipped.any(axis=1)
    sums = {"terms": terms, "biases": biases, "squares": squares, "clipped": clipped.sum()}
    return {name: np.array(value) for name, value in sums.items()}


def _spread(
    study: Study, units: Array, plan: Plan, means: Array, n_rows: int, predictions: Predictions
) -> Sums:
    repeats = []
    for own, augmentation in zip(means, plan.augmentations(study, predictions), strict=True):
        pairs = zip(own, plan.terms(study, augmentation), strict=True)
        terms = [Linearized(mean, t.influence + (t.value - mean)) for mean, t in pairs]
        influence = plan.estimates(terms).influence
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
        pairs = zip(own, totals["biases"][repeat] / partitions.n_rows, strict=True)
        fit = plan.estimates([Linearized(mean, np.empty((0, k)), bias) for mean, bias in pairs])
        covariance, df = covariance_from_sums({name: s[repeat] for name, s in spread.items()})
        value, covariance = fit.value, covariance + fit.squared_bias
        effective = totals["terms"][repeat, 2] ** 2 / totals["squares"][repeat]
        df = np.minimum(df, np.concatenate(design_df(plan.estimand, effective)))
        cells.append(Wald(value[:k], covariance[:k, :k], df[:k]))
        contrasts.append(Wald(value[k:], covariance[k:, k:], df[k:], log=ratio))
    return pool_repeats(cells), pool_repeats(contrasts), int(totals["clipped"])
