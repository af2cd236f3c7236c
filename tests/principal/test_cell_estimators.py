"""What the estimators built on models of the cells have in common."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import skps
from skps import datasets

TRIALS = datasets.make_multiple_trials(1500, n_trials=3, separation=1, random_state=0)
DECISIONS = datasets.make_assisted_decisions(1500, random_state=0)
CASES = {
    "auxiliary": (skps.AuxiliaryPrincipalEffect(), TRIALS),
    "surrogate": (skps.SurrogateEvaluation(skps.AuxiliaryPrincipalEffect(cv=2)), TRIALS),
    "decision": (skps.DecisionEffect(), DECISIONS),
    "probit": (skps.DecisionEffect(outcome_model="probit", n_bootstrap=100), DECISIONS),
    "bounds": (skps.DecisionBounds(), DECISIONS),
    "benefit": (skps.BenefitBounds(), datasets.make_benefit(1500, random_state=0)),
    "mediation": (skps.MediationEffect(), datasets.make_mediation(1500, random_state=0)),
}


@pytest.fixture(params=CASES)
def case(request):
    model, data = CASES[request.param]
    linear = {k: "linear" for k, v in model.get_params().items() if v == "boosting"}
    roles = [role for role in ("y", "treatment", "intermediate", "auxiliary") if role in data]
    frame = pd.DataFrame({role: data[role] for role in roles})
    return clone(model).set_params(**linear, cv=2, random_state=0), data.X, frame


def test_options_combine_and_repeat(case):
    model, X, frame = case
    rng = np.random.default_rng(0)
    frame = frame.assign(sample_weight=rng.uniform(0.5, 2, 1500), cluster=np.arange(1500) % 100)
    table = model.set_params(n_repeats=2).fit(X, **frame).summary()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).summary(), table)
    again = clone(model).set_params(n_jobs=2).fit(X, **frame)
    pd.testing.assert_frame_equal(again.summary(), table)
    assert ((table["p_value"] < 0.05) == ((table["lower"] > 0) | (table["upper"] < 0))).all()
    assert model.score(X, **frame) < 0


@pytest.mark.parametrize("unit", [1e9, 1e-9])
def test_units_of_the_outcome(case, unit):
    model, X, frame = case
    before = model.fit(X, **frame).summary()
    after = model.fit(X, **frame.assign(y=unit * frame["y"])).summary()
    np.testing.assert_allclose(after["p_value"], before["p_value"], atol=1e-5)
    ratio = (after["upper"] / before["upper"]).iloc[-1]
    in_units = skps.AuxiliaryPrincipalEffect, skps.SurrogateEvaluation, skps.MediationEffect
    assert ratio / (unit if isinstance(model, in_units) else 1) == pytest.approx(1, rel=1e-3)


def test_copies_in_one_cluster_add_no_information(case):
    model, _, frame = case
    before = model.fit(None, **frame).conf_int()
    thrice = frame.loc[frame.index.repeat(3)]
    after = model.fit(None, **thrice, cluster=thrice.index.to_numpy()).conf_int()
    np.testing.assert_allclose(after, before, atol=0.01)


@pytest.mark.filterwarnings("ignore::skps.WeakIdentificationWarning")
def test_score_without_covariates_prefers_the_law_that_was_fitted(case):
    model, _, frame = case
    fitted = model.fit(None, **frame).score(None, **frame)
    shuffled = frame.assign(y=frame["y"].sample(frac=1, random_state=0).to_numpy())
    assert model.fit(None, **shuffled).score(None, **frame) < fitted < 0


@pytest.mark.parametrize("value", [True, False])
@pytest.mark.parametrize("name", ["auxiliary", "benefit"])
def test_monotonicity_is_a_direction(name, value):
    model, data = CASES[name]
    roles = {
        role: data[role] for role in ("treatment", "intermediate", "auxiliary") if role in data
    }
    with pytest.raises(skps.InputError, match="'increasing', 'decreasing'"):
        clone(model).set_params(monotonicity=value).fit(None, data.y, **roles)
