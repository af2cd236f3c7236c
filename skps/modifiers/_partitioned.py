"""The R-learner's residuals and sums over the partitions of a Dask data frame."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from skps.inputs import Array, Partitions, Study, Sums
from skps.nuisance import Trained
from skps.selective import Block, Total, sum_blocks

from ._candidates import Candidates
from ._residuals import combine_means


def _residuals(study: Study, units: Array, repeats: list[tuple[Trained, float]]) -> Array:
    means = [combine_means(study, fit.predict(study, units), slope) for fit, slope in repeats]
    outcome, treatment, shortfall = np.mean(means, axis=0)
    return np.stack([study.y - outcome, study.treatment - treatment, shortfall])


def _modifiers(study: Study, candidates: Candidates) -> Array:
    encoder = candidates.encoder
    if encoder.names == study.schema.encoder.names:
        return study.X
    return encoder.transform(study.frame[encoder.labels])


def _column_totals(study: Study, units: Array, candidates: Candidates, residuals: Array) -> Sums:
    return {
        "totals": study.weights @ _modifiers(study, candidates),
        "imbalance": study.weights @ (residuals[1] * residuals[2]),
    }


def _run_pass(
    study: Study,
    units: Array,
    candidates: Candidates,
    function: Callable[[Block], Sums],
    residuals: Array,
) -> Sums:
    design = partial(candidates.design, _modifiers(study, candidates), residuals[1])
    return sum_blocks(design, residuals[0], study.weights, study.cluster, function)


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
