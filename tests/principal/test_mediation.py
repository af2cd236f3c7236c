import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

import skps

LINEAR = dict.fromkeys(("outcome_model", "intermediate_model", "treatment_model"), "linear")


def fit(data, X=None, intermediate=None, **settings):
    mediator = data.intermediate if intermediate is None else intermediate
    model = skps.MediationEffect(**LINEAR | settings, random_state=0)
    return model.fit(X, data.y, treatment=data.treatment, intermediate=mediator)


@pytest.fixture(scope="module")
def data():
    return skps.datasets.make_mediation(30_000, randomized=False, random_state=0)


def test_without_covariates_it_is_the_mediation_formula(data):
    means = data.y.groupby([data.treatment, data.intermediate]).mean().unstack().to_numpy()
    chance = data.intermediate.groupby(data.treatment).mean().to_numpy()
    nested = means @ [1 - chance, chance]
    model = fit(data)
    effect = model.effect()
    np.testing.assert_allclose(effect[["direct_control", "direct_treated"]], nested[1] - nested[0])
    assert effect["indirect_treated"] == pytest.approx(nested[1, 1] - nested[1, 0])
    assert effect["direct_treated"] + effect["indirect_control"] == pytest.approx(effect["total"])
    proportion = model.proportion_mediated()["estimate"]
    np.testing.assert_allclose(proportion, effect[proportion.index] / effect["total"])


@pytest.mark.parametrize("wrong", LINEAR)
def test_any_one_model_may_be_wrong(data, wrong):
    X = data.X.assign(curve=np.sin(1.5 * data.X["x1"]))
    model = fit(data, X, **{wrong: DummyRegressor()})
    np.testing.assert_allclose(model.effect(), data.truth, atol=0.06)


def test_a_mediator_absent_under_control_leaves_one_split(data):
    with pytest.warns(skps.OverlapWarning, match="arm 0 has 0 rows with intermediate 1"):
        model = fit(data, intermediate=data.intermediate * data.treatment)
    assert list(model.effect().index) == ["total", "direct_control", "indirect_treated"]
    with pytest.raises(skps.NotIdentifiedError, match="all but fixes the mediator"):
        fit(data, intermediate=data.treatment)
