import numpy as np
import pytest

from skps import InputError
from skps.datasets import load_401k, make_effect_modifiers


def test_the_401k_data_have_the_means_of_the_distributed_extract():
    data = load_401k()
    means = [39.2546, 41.0802, 2.8851, 0.6286, 0.2044]
    np.testing.assert_allclose(data.X.mean(), means, atol=1e-4)
    assert np.sinh(data.y).mean() == pytest.approx(19.0717, abs=1e-4)
    assert data.intermediate.mean() == pytest.approx(0.2762, abs=1e-4)
    assert (data.intermediate <= data.treatment).all()


@pytest.mark.parametrize("confounding", ["linear", "nonlinear", "none"])
def test_the_simulated_truth_is_what_generated_the_data(confounding):
    data = make_effect_modifiers(20_000, confounding=confounding, correlation=0.5, random_state=0)
    truth = data.truth
    np.testing.assert_allclose(truth.effect, 1 + data.X @ truth.slopes)
    noise = data.y - truth.baseline - data.treatment * truth.effect
    assert noise.std() == pytest.approx(1, abs=0.02)
    assert abs(truth.baseline.corr(data.treatment - truth.propensity)) < 0.03
    assert (truth.baseline.corr(data.treatment) > 0.2) == (confounding != "none")
    assert data.X["x3"].corr(data.X["x5"]) == pytest.approx(0.25, abs=0.03)


def test_too_few_covariates_are_refused():
    with pytest.raises(InputError, match=r"n_features=3 .* at least 8"):
        make_effect_modifiers(n_features=3)
