"""Prentice's criterion: no difference between the arms at a given level of the surrogate."""

import numpy as np

from skps.inference import Linearized, Result, binding_p_value
from skps.inputs import Array, Study
from skps.nuisance import weighted_gram

from ._cells import codes_or_zeros, tally


def prentice_contrasts(study: Study, inverse_propensity: Array) -> Result:
    """Regress y on the arm, X and the auxiliary levels, at each level that both arms reach."""
    levels = np.flatnonzero(tally(study).sum(axis=0).min(axis=0) > 1)
    group = codes_or_zeros(study, study.auxiliary)
    leading = np.column_stack([study.treatment, study.y])
    products = np.zeros((2, len(study), len(levels)))
    for j, level in enumerate(levels):
        rows = np.flatnonzero(study.intermediate == level)
        weights, own = (study.weights * inverse_propensity)[rows], group[rows]
        centred = study.standardizer.design(study.X, rows, leading=leading[rows], order="F")
        mass = np.bincount(own, weights)[own]
        for column in centred.T:
            column -= np.bincount(own, weights * column)[own] / mass
        gram = weighted_gram(centred, weights[None])[0, 2:]
        coef = np.linalg.lstsq(gram[:, 2:], gram[:, :2], rcond=None)[0]
        arm, outcome = (centred[:, :2] - centred[:, 2:] @ coef).T
        products[:, rows, j] = inverse_propensity[rows] * arm * np.stack([outcome, arm])
        del centred  # So that two levels' copies of X are never held together.
    numerator, denominator = (Linearized.mean(part, study.weights) for part in products)
    fit = (numerator / denominator).wald(study)
    distance = float(fit.center @ np.linalg.pinv(fit.covariance) @ fit.center)
    joint = binding_p_value(distance, len(levels), float(np.min(fit.df, initial=len(study))))
    names = [study.labels("intermediate")[level] for level in levels]
    return Result(names, fit, {"joint_p_value": joint})
