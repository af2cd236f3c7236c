"""The R-learner's residuals and sums over the partitions of a Dask data frame."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from skps.inputs import Array, Partitions, Study, Sums
from skps.nuisance import Trained
from skps.selective import Block, Total, sum_blocks

from ._candidates import Candidates
from ._residuals import combine_means, residuals_of

Residuals = tuple[Array, float]


def _residuals(study: Study, units: Array, repeats: list[tuple[Trained, float]]) -> Residuals:
    means = [combine_means(study, fit.predict(study, units), slope) for fit, slope in repeats]
    return residuals_of(study, np.mean(means, axis=0))


def _modifiers(study: Study, candidates: Candidates) -> Array:
    encoder = candidates.encoder
    if encoder.names == study.schema.encoder.names:
        return study.X
    return encoder.transform(study.frame[encoder.labels])


def _column_totals(study: Study, units: Array, candidates: Candidates, kept: Residuals) -> Sums:
    return {
        "totals": study.weights @ _modifiers(study, candidates),
        "imbalance": kept[1],
    }


def _run_pass(
    study: Study,
    units: Array,
    candidates: Candidates,
    function: Callable[[Block], Sums],
    kept: Residuals,
) -> Sums:
    outcome, treatment = kept[0]
    design = partial(candidates.design, _modifiers(study, candidates), treatment)
    return sum_blocks(design, outcome, study.weights, study.cluster, function)


def partition_totals(
    partitions: Partitions, repeats: object, candidates: Candidates
) -> tuple[Candidates, Total, float]:
    """Centre the candidates on all the rows, and return them with a pass and the imbalance.

    ``repeats`` stands for each repeat's trained models, which are on the workers.
    """
    residuals = partitions.keep(_residuals, repeats)
    sums = partitions.total(_column_totals, candidates, each=residuals)
    candidates = replace(candidates, center=sums["totals"] / partitions.n_rows)
    total = partial(partitions.total, _run_pass, candidates, each=residuals)
    return candidates, total, sums["imbalance"]
