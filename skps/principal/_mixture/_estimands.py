"""From the mixture's parameters to the strata's shares, mean outcomes and effects."""

from functools import partial

import numpy as np

from skps.inference import Linearized
from skps.inputs import Array, Study, row_blocks

from ._em import Mode
from ._likelihood import Likelihood, normalize
from ._model import Model


def shares_and_effects(
    model: Model, theta: Array, study: Study, weights: Array
) -> tuple[Array, Array]:
    """Average P(stratum | X), and the effect given the stratum and X, over the rows.

    ``theta`` is a batch of shape (b, p), and ``weights``, of shape (b, n), are those of the
    study's first n rows.
    """
    strata, table, X = model.strata, model.table(theta), study.X[: weights.shape[1]]
    pairs = len(strata) + strata.components[strata.affected]
    sizes, totals = np.zeros((len(theta), len(strata))), np.zeros((len(theta), len(pairs)))
    for rows in row_blocks(weights.shape[1], len(theta) * len(strata), 100_000):
        combine = partial(study.standardizer.combine, X[rows])
        mass = normalize(combine(table[:, : len(strata)]))[0] * weights[:, None, rows]
        sizes += mass.sum(axis=-1)
        control, treated = table[:, pairs[:, 0]], table[:, pairs[:, 1]]
        if model.binary:
            change = model.mean(combine(treated)) - model.mean(combine(control))
        else:
            change = combine(treated - control)
        totals += np.einsum("bkn,bkn->bk", mass[:, strata.affected], change)
    effects = model.unit * totals / np.maximum(sizes[:, strata.affected], 1e-300)
    return sizes / sizes.sum(axis=1, keepdims=True), effects


def linearize(likelihood: Likelihood, mode: Mode, study: Study) -> tuple[Linearized, Array]:
    """Return the shares, the effects and the effect on everyone, with their gradients in θ.

    A row's influence runs through θ, by the inverse of the observed information, and through the
    distribution of the covariates that the estimands average over.
    """
    model, share, scaling = likelihood.model, study.weights / len(study), study.standardizer
    combine, total = partial(scaling.combine, study.X), partial(scaling.total, study.X)
    strata, table = model.strata, model.table(mode.theta)
    k, affected = len(strata), strata.affected
    chance = normalize(combine(table[:k]))[0]
    pairs = k + strata.components[affected]
    means = model.mean(combine(table[pairs]))
    values = np.concatenate([chance, chance[affected] * (means[:, 1] - means[:, 0])])
    tables = np.zeros((len(values), *table.shape))
    for j, stratum in enumerate([*range(k), *affected]):
        tables[j, :k] = total(((np.arange(k) == stratum)[:, None] - chance) * (values[j] * share))
    slopes = means * (1 - means) if model.binary else 1.0
    outcome = total(slopes * (chance[affected] * share)[:, None])
    tables[k + np.arange(len(affected))[:, None], pairs] = outcome * np.array([[-1], [1]])
    gradients = np.array([model.gather(entry) for entry in tables])

    # The delta method turns the influence of an identity matrix into the Jacobian.
    parts = Linearized(values @ share, np.eye(len(values)))
    totals = parts[k:] * model.unit
    everyone = Linearized(totals.value.sum(keepdims=True), totals.influence.sum(1)[:, None])
    derived = Linearized.stack([parts[:k], totals / parts[affected], everyone])
    influence = likelihood.directional_scores(mode.theta, gradients @ mode.covariance)
    influence /= share[:, None]
    influence += values.T
    influence -= parts.value
    jacobian = derived.influence
    return Linearized(derived.value, influence @ jacobian), jacobian.T @ gradients
