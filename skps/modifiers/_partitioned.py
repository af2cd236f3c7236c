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
    return np.stack([study.y, study.treatment]) - np.mean(means, axis=0)


def _modifiers(study: Study, candidates: Candidates) -> Array:
    encoder = candidates.encoder
    if encoder.names == study.schema.encoder.names:
        return study.X
    return encoder.transform(study.frame[encoder.labels])


def _column_totals(study: Study, units: Array, candidates: Candidates) -> Sums:
    return {"totals": study.weights @ _modifiers(study, candidates)}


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
) -> tuple[Candidates, Total]:
    """Centre the candidates on all the rows, and return them with what runs a pass over those.

    ``repeats`` stands for each repeat's trained models, which are on the workers.
    """
    residuals = partitions.keep(_residuals, repeats)
    center = partitions.total(_column_totals, candidates)["totals"] / partitions.n_rows
    candidates = replace(candidates, center=center)
    return candidates, partial(partitions.total, _run_pass, candidates, each=residuals)
