import pytest
from numpy.testing import assert_allclose

import skps
from skps.datasets import make_missing_noncompliance, make_missing_outcomes


@pytest.mark.parametrize("n_features", [0, 3])
def test_the_complete_outcomes_show_the_effect(n_features):
    data = make_missing_outcomes(100_000, effect=0.1, n_features=n_features, random_state=0)
    assert_allclose(data.truth["complete"].groupby(data.treatment).mean(), [0.4, 0.5], atol=0.007)


@pytest.mark.parametrize("assumption", ["nonignorable", "mar"])
def test_response_follows_the_assumption(assumption):
    data = make_missing_outcomes(100_000, assumption=assumption, n_features=0, random_state=0)
    rates = data.y.notna().groupby([data.treatment, data.truth["complete"]]).mean().unstack()
    assert_allclose(rates.T if assumption == "mar" else rates, [[0.5, 0.9]] * 2, atol=0.015)


@pytest.mark.parametrize("assumption", ["nonignorable", "mar", "latent_ignorable"])
def test_noncompliance_has_its_stated_effects(assumption):
    data = make_missing_noncompliance(200_000, assumption=assumption, random_state=0)
    model = skps.MissingOutcomeComplierEffect(assumption)
    model.fit(None, data.y, treatment=data.treatment, intermediate=data.intermediate)
    assert_allclose(model.effect(), [0.1, 0.2], atol=0.02)
    assert_allclose(model.complier_share_, 0.5, atol=0.01)


def test_an_impossible_effect_is_refused():
    with pytest.raises(skps.InputError, match=r"below 0\.6"):
        make_missing_outcomes(effect=0.7)
