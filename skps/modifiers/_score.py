"""The held-out R-score."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from skps.inputs import Array, InputError, Needs, Study, read_study

from ._residuals import conditional_means

NEEDS = Needs(treatment="dose", covariates=True)

# Every candidate is judged against the same residuals, so nothing here is the candidate's.
_JUDGE = {"outcome_model": "forest", "treatment_model": "forest", "cv": 3, "n_repeats": 1}


def r_score(study: Study, effect: Array, memory: Any = None) -> float:
    """Return the share of the R-loss of the best constant effect that these effects remove."""
    if np.ptp(study.treatment) == 0 or (study.cluster is not None and study.cluster.max() == 0):
        raise InputError(
            f"The {len(study):,} rows to be scored have one treatment or one cluster only. "
            "Split with skps.StudyKFold, in fewer folds."
        )
    outcome_mean, treatment_mean, _ = conditional_means(study, _JUDGE, 0, memory=memory)
    root = np.sqrt(study.weights)
    outcome, treatment = root * (study.y - outcome_mean), root * (study.treatment - treatment_mean)
    constant = treatment @ outcome / (treatment @ treatment)
    loss, baseline = (np.sum((outcome - treatment * tau) ** 2) for tau in (effect, constant))
    return float(1 - loss / baseline) if baseline > 0 else 0.0


def r_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score conditional effects on held-out rows, de-confounding with all of ``X``.

    Pass it as ``scoring=`` when a pipeline's steps drop or transform columns: the last step's own
    ``score`` would see different confounders for each candidate.

    Parameters
    ----------
    estimator : estimator
        Fitted, with a ``predict`` that returns an effect for each row.
    X : table of shape (n, p)
    y : DataFrame
        The outcome and the roles, from :func:`skps.make_target`.

    Returns
    -------
    float
        1 − Σ(r − t·τ̂)² / Σ(r − t·c)², where r and t are the residuals of the outcome and of the
        treatment and c is the best constant effect. Higher is better, and 0 is no better than c.

    Examples
    --------
    >>> import skps
    >>> data = skps.datasets.make_effect_modifiers(1500, n_features=8, random_state=0)
    >>> target = skps.make_target(data.y, treatment=data.treatment)
    >>> model = skps.RLearner(random_state=0).fit(data.X[:1000], target[:1000])
    >>> skps.r_scorer(model, data.X[1000:], target[1000:]) > 0
    True
    """
    last = getattr(estimator, "best_estimator_", estimator)
    while isinstance(last, Pipeline):
        last = last[-1]
    study = read_study(X, y, {}, NEEDS, owner="r_scorer", control=getattr(last, "control", None))
    effect = np.ravel(estimator.predict(X))[study.rows]
    return r_score(study, effect, getattr(last, "memory", None))
