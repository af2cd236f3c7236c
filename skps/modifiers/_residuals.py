"""Robinson's transformation: the outcome and the treatment, less what the covariates predict."""

from typing import Any

import joblib
import numpy as np
from sklearn.utils.validation import check_memory

from skps.inputs import Array, InputError, Study, spawn_seed
from skps.nuisance import CrossFitter, resolve_learner


def _treatment_mean(fitter: CrossFitter, model: Any) -> Array:
    study = fitter.study
    if study.propensity is not None:
        resolve_learner("treatment_model", model)
        return study.propensity.reshape(len(study), -1)[:, -1]
    if study.continuous_treatment:
        return fitter.regress("treatment_model", model, "treatment").values
    return fitter.classify("treatment_model", model, "treatment").values[:, 1]


def _outcome_mean(fitter: CrossFitter, model: Any, treatment_mean: Array) -> Array:
    """Estimate E[Y | X] through the estimated E[T | X].

    A regression of Y on X alone would leave the treatment model's error in t but not in r, and
    shrink every effect toward zero by that error's share of t². Here it is in both, and cancels.
    """
    study = fitter.study
    if not study.continuous_treatment:
        control, treated = fitter.regress("outcome_model", model, by=("treatment",)).values.T
        return control + treatment_mean * (treated - control)
    if study.binary_outcome or study.propensity is not None:
        return fitter.regress("outcome_model", model).values
    # A dose has no arms, so a rough constant effect is taken out of Y and put back.
    residual = study.treatment - treatment_mean
    residual -= np.average(residual, weights=study.weights)
    lever = study.weights * residual
    slope = lever @ study.y / max(lever @ residual, 1e-12 * len(study) * study.treatment.var())
    rest = fitter.regress("outcome_model", model, study.y - slope * study.treatment).values
    return rest + slope * treatment_mean


def _cross_fit(
    key: str, study: Study, settings: dict[str, Any], seed: int, options: dict[str, Any]
) -> tuple[Array, Array]:
    """Return E[Y | X] and E[T | X] out of fold. A cache knows the call by ``key`` alone."""
    outcome, treatment = np.zeros((2, len(study)))
    n_repeats = settings["n_repeats"]
    for repeat in range(n_repeats):
        fitter = CrossFitter(study, settings["cv"], spawn_seed(seed, repeat), **options)
        treatment_mean = _treatment_mean(fitter, settings["treatment_model"])
        outcome += _outcome_mean(fitter, settings["outcome_model"], treatment_mean)
        treatment += treatment_mean
    return outcome / n_repeats, treatment / n_repeats


def conditional_means(
    study: Study,
    settings: dict[str, Any],
    seed: int,
    *,
    memory: Any = None,
    any_seed: bool = False,
    **options: Any,
) -> tuple[Array, Array]:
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
