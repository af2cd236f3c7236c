"""Checks that a linear model, fitted to all the rows, can be trusted."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from skps.inference import cluster_sums
from skps.inputs import Array, AssumptionWarning, InputError, SmallSampleWarning, Study, warn
from skps.nuisance import (
    BoostingLearner,
    CrossFitter,
    LinearLearner,
    check_predictability,
    resolve_learner,
)

from ._sandwich import inverse_root

_SCREENED_ROWS = 1_000
_TESTED_ROWS = 5_000
_MAX_CROSSED = 20


def check_linear(name: str, model: Any) -> None:
    """Refuse a model whose bias and variance the sandwich formula does not describe."""
    if not isinstance(resolve_learner(name, model), LinearLearner):
        raise InputError(
            f"{name}={model!r} cannot be used alone: the bias of a flexible or penalised model "
            f"would go straight into the effect. Give it to skps.DoublyRobustACE, or keep "
            f"{name}='linear' (least squares or a logit) and add curves or products to X."
        )


def warn_if_crowded(study: Study, name: str, remedy: str) -> None:
    """Warn where an arm has under five rows, or two events, for each coefficient of a model."""
    sizes, width = np.bincount(study.treatment), study.X.shape[1] + 1
    count, unit, least = sizes.min(), "rows", 5 * width
    if count >= least and name == "outcome_model" and study.binary_outcome:
        events = np.bincount(study.treatment, study.y)
        count, unit, least = np.minimum(events, sizes - events).min(), "events", 2 * width
    if count < least:
        warn(
            f"{name} has {width} coefficients, and one arm only {count:,.0f} {unit}, so the "
            f"intervals may be too short. {remedy}",
            SmallSampleWarning,
        )


def screen_treatment(study: Study) -> None:
    """Refuse a treatment set by a rule that a logit cannot see, such as a band of ages."""
    if study.propensity is not None or not study.X.shape[1]:
        return
    rng = np.random.default_rng(0)
    counts = np.bincount(study.treatment)
    # A rare arm keeps more than its share, so that there is something to learn from.
    sizes = np.maximum(counts * _SCREENED_ROWS // len(study), 100)
    rows = [rng.permutation(np.flatnonzero(study.treatment == k))[:m] for k, m in enumerate(sizes)]
    sample = study.take(np.sort(np.concatenate(rows)))
    learner = BoostingLearner(15, learning_rate=0.6, max_leaf_nodes=6, min_samples_leaf=5)
    fitted = CrossFitter(sample, 2, 0).classify("treatment_model", learner, "treatment")
    check_predictability(sample, fitted.values)


def warn_if_curved(study: Study, propensity: Array) -> None:
    """Warn about a square or product of covariates that predicts both treatment and outcome.

    Such a term is a confounder that the linear models leave out.
    """
    width = study.X.shape[1]
    if study.propensity is not None or not width:
        return
    if len(study) > _TESTED_ROWS:
        rows = np.random.default_rng(0).choice(len(study), _TESTED_ROWS, replace=False)
        study, propensity = study.take(rows), propensity[rows]
    design, root = study.design, np.sqrt(study.weights)[:, None]
    member = study.treatment[:, None] == np.arange(propensity.shape[1])
    first, second = np.triu_indices(width) if width <= _MAX_CROSSED else np.diag_indices(width)
    terms = _residuals(design * root, design[:, 1 + first] * design[:, 1 + second] * root)
    outcome = _residuals(np.hstack([design, member]) * root, study.y[:, None] * root)

    def strength(residual: Array) -> Array:
        """Each term's robust score statistic; 0 if the design already holds the term."""
        parts = cluster_sums(terms * residual[:, None] / (residual.std() or 1), study.cluster)
        return np.abs(parts.sum(axis=0)) / np.sqrt(np.einsum("ij,ij->j", parts, parts) + 1e-6)

    on_treatment = np.max([strength(r) for r in ((member - propensity) * root).T[1:]], axis=0)
    both = np.minimum(on_treatment, strength(outcome[:, 0]))
    if count := int((both > -ndtri(0.01 / len(both))).sum()):
        names, worst = study.schema.encoder.names, both.argmax()
        warn(
            f"{count} squares or products of covariates predict both treatment and y, above all "
            f"{names[first[worst]]!r} × {names[second[worst]]!r}, so a linear model is biased. "
            "Add them to X, or use skps.DoublyRobustACE.",
            AssumptionWarning,
        )


def _residuals(design: Array, values: Array) -> Array:
    basis = design @ inverse_root(design.T @ design)
    return values - basis @ (basis.T @ values)
