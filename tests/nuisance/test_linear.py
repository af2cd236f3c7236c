"""The folds of a linear model, batched or started from a sample, are each their own plain fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skps.inputs import Needs, read_study
from skps.nuisance import CrossFitter, fit_glm


@pytest.mark.parametrize("n_rows", [400, 60_000])
def test_each_fold_is_a_plain_logit_of_its_training_rows(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    X[:, 2] = np.arange(n_rows) < 30
    treatment = rng.binomial(1, expit(X[:, 0] - X[:, 1]))
    roles = {"treatment": treatment, "sample_weight": rng.uniform(0.5, 2, n_rows)}
    study = read_study(X, rng.normal(size=n_rows), roles, Needs())
    fitter, design = CrossFitter(study, 5, 0), study.design
    values = fitter.regress("treatment_model", "linear", "treatment").values
    for fold in range(5):
        train = fitter.folds != fold
        coef = fit_glm(design[train], treatment[train], study.weights[train]).coef
        assert_allclose(values[~train], expit(design[~train] @ coef), rtol=1e-7)
