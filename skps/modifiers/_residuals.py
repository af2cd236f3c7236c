"""Robinson's transformation: the outcome and the treatment, less what the covariates predict."""

from collections.abc import Mapping
from typing import Any

import joblib
import numpy as np
from sklearn.utils.validation import check_memory

from skps.inputs import Array, InputError, Study, spawn_seed
from skps.nuisance import CrossFitter, Fitted, Nuisance, resolve_learner


def fit_models(fitter: CrossFitter, settings: dict[str, Any]) -> tuple[dict[str, Nuisance], float]:
    """Cross-fit the models that :func:`combine_means` needs, and a dose's rough slope.

    E[Y | X] is estimated through the estimated E[T | X]. A regression of Y on X alone would leave
    the treatment model's error in t but not in r, and shrink every effect toward zero by that
    error's share of t². Here it is in both, and cancels.
    """
    study, models, slope = fitter.study, {}, 0.0
    dose, learner = study.continuous_treatment, settings["treatment_model"]
    if study.propensity is None:
        fit = fitter.regress if dose else fitter.classify
        models["treatment"] = fit("treatment_model", learner, "treatment")
    else:
        resolve_learner("treatment_model", learner)
    if dose and models and not study.binary_outcome:
        # A dose has no arms, so a rough constant effect is taken out of Y and put back.
        residual = study.treatment - models["treatment"].values
        residual -= np.average(residual, weights=study.weights)
        lever = study.weights * residual
        slope = lever @ study.y / max(lever @ residual, 1e-12 * len(study) * study.treatment.var())
    rest, by = study.y - slope * study.treatment, () if dose else ("treatment",)
    models["outcome"] = fitter.regress("outcome_model", settings["outcome_model"], rest, by)
    return models, slope


def combine_means(study: Study, fits: Mapping[str, Fitted], slope: float) -> Array:
    """Return E[Y | X], E[T | X] and the first's likely shortfall, as three rows."""
    chances = fits["treatment"].values if study.propensity is None else study.propensity
    treatment, outcome = chances.reshape(len(study), -1)[:, -1], fits["outcome"]
    if study.continuous_treatment:
        return np.stack([outcome.values + slope * treatment, treatment, outcome.shortfall])
    mean, shortfall = (a + treatment * (b - a) for a, b in (outcome.values.T, outcome.shortfall.T))
    return np.stack([mean, treatment, shortfall])


def residuals_of(study: Study, means: Array) -> tuple[Array, float]:
    """Return the outcome's and the treatment's residuals, as two rows, and their imbalance.

    That is the weighted sum of the treatment's residual times the outcome's shortfall.
    """
    residuals = np.stack([study.y, study.treatment]) - means[:2]
    return residuals, float(study.weights @ (residuals[1] * means[2]))


def _cross_fit(
    key: str, study: Study, settings: dict[str, Any], seed: int, options: dict[str, Any]
) -> Array:
    """Return :func:`combine_means` out of fold. A cache knows the call by ``key`` alone."""
    means = np.zeros((3, len(study)))
    for repeat in range(settings["n_repeats"]):
        fitter = CrossFitter(study, settings["cv"], spawn_seed(seed, repeat), **options)
        means += combine_means(study, *fit_models(fitter, settings))
    return means / settings["n_repeats"]


def conditional_means(
    study: Study,
    settings: dict[str, Any],
    seed: int,
    *,
    memory: Any = None,
    any_seed: bool = False,
    **options: Any,
) -> Array:
    """Cross-fit the outcome and the treatment, or recall them from ``memory``.

    ``settings`` has the two models, ``cv`` and ``n_repeats``. With ``any_seed`` the user gave no
    seed, so what an earlier call drew will do. ``options`` go to the cross-fitter.
    """
    if memory is None:
        return _cross_fit("", study, settings, seed, options)
    try:
        cache = check_memory(str(memory) if hasattr(memory, "__fspath__") else memory)
    except ValueError as error:
        raise InputError(
            f"memory={memory!r} is not allowed. Give a folder's path or a joblib.Memory."
        ) from error
    data = [study.X, study.y, study.treatment, study.weights, study.propensity, study.cluster]
    if not all(isinstance(settings[name], str) for name in ("outcome_model", "treatment_model")):
        data.append(study.raw)
    key = joblib.hash([data, study.rows, settings, None if any_seed else seed])
    cached = cache.cache(_cross_fit, ignore=["study", "settings", "seed", "options"])
    return cached(key, study, settings, seed, options)
