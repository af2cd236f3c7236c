import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from skps.nuisance import class_probabilities, fit_glm, fit_multinomial

rng = np.random.default_rng(0)
DESIGN = sm.add_constant(rng.normal(size=(300, 3)))
CHANCE = expit(DESIGN @ [0.3, 1, -1, 0])
Y = 1.0 * (rng.random(300) < CHANCE)
WEIGHTS = rng.exponential(size=(6, 300))
FAMILIES = {
    "gaussian": sm.families.Gaussian(),
    "logit": sm.families.Binomial(),
    "probit": sm.families.Binomial(sm.families.links.Probit()),
}


@pytest.mark.parametrize("y", [Y, (Y + CHANCE) / 2], ids=["binary", "fractional"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_matches_statsmodels_one_by_one(family, y):
    batch = fit_glm(DESIGN, y, WEIGHTS, family=family)
    assert batch.converged.all()
    for coef, weights in zip(batch.coef, WEIGHTS, strict=True):
        plain = sm.GLM(y, DESIGN, FAMILIES[family], var_weights=weights).fit(tol=1e-13)
        np.testing.assert_allclose(coef, plain.params, atol=1e-6)


def test_penalty_matches_scikit_learn():
    plain = LogisticRegression(C=0.2, tol=1e-10).fit(DESIGN[:, 1:], Y)
    fit = fit_glm(DESIGN, Y, penalty=np.array([0, 5, 5, 5]))
    np.testing.assert_allclose(fit.coef[1:], plain.coef_[0], atol=1e-6)


def test_multinomial_matches_statsmodels():
    classes = (Y + (rng.random(300) < CHANCE)).astype(int)
    fit = fit_multinomial(DESIGN, np.eye(3)[classes])
    plain = sm.MNLogit(classes, DESIGN).fit(disp=0)
    np.testing.assert_allclose(class_probabilities(DESIGN, fit.coef), plain.predict(), atol=1e-8)


def test_separation_and_collinearity_give_the_limiting_probabilities():
    design, y = np.c_[DESIGN, DESIGN[:, 1]], 1.0 * (DESIGN[:, 1] > 0)
    np.testing.assert_allclose(expit(design @ fit_glm(design, y).coef), y, atol=1e-4)
