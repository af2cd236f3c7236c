import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from skps import (
    BoostingLearner,
    ForestLearner,
    InputError,
    LinearLearner,
    OverlapWarning,
    SmallSampleWarning,
)
from skps.inputs import Needs, read_study
from skps.nuisance import CrossFitter

rng = np.random.default_rng(0)
N = 2_000
X = rng.normal(size=(N, 8))
CHANCE = expit(np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] * X[:, 2])
Z = 1 * (rng.random(N) < CHANCE)
MEAN = 2 * np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 2 * (X[:, 3] > 0.5) + X[:, 4] ** 2
Y = MEAN + Z * X[:, 5] + rng.normal(size=N)
NEEDS = Needs(optional=("intermediate", "sample_weight", "cluster"), treatment="arms")


def fitter(X=X, y=Y, cv=5, **roles):
    return CrossFitter(read_study(X, y, {"treatment": Z} | roles, NEEDS), cv, 0)


@pytest.mark.parametrize("model", ["linear", LinearRegression()])
def test_predictions_are_scikit_learns_out_of_fold_ones(model):
    cv, weights = PredefinedSplit(np.arange(N) % 4), rng.uniform(0.5, 2, N)
    plain = cross_val_predict(LinearRegression(), X, Y, cv=cv, params={"sample_weight": weights})
    ours = fitter(cv=cv, sample_weight=weights).regress("outcome_model", model)
    np.testing.assert_allclose(ours.values, plain, atol=1e-8)


@pytest.mark.parametrize("model", ["forest", "boosting"])
def test_tree_learners_recover_curves_steps_and_products(model):
    fit = fitter()
    assert np.mean((fit.propensity(model).values[:, 1] - CHANCE) ** 2) < 0.2 * CHANCE.var()
    arms = fit.regress("outcome_model", model, by=("treatment",)).values
    assert np.mean((arms - np.c_[MEAN, MEAN + X[:, 5]]) ** 2) < 0.03 * MEAN.var()


@pytest.mark.parametrize("model", ["forest", "boosting"])
def test_tree_learners_do_not_see_the_rows_that_they_predict(model):
    noise = rng.normal(size=N)
    values = fitter(y=noise).regress("outcome_model", model).values
    assert np.mean((noise - values) ** 2) > 0.995 * noise.var()
    assert values.var() < 0.02


@pytest.mark.parametrize("model", ["linear", "boosting", LogisticRegression()])
def test_three_arms_get_probabilities(model):
    truth = np.exp(X[:, :3] / 2) / np.exp(X[:, :3] / 2).sum(axis=1, keepdims=True)
    arms = (rng.random((N, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    values = fitter(treatment=arms).propensity(model).values
    np.testing.assert_allclose(values.sum(axis=1), 1)
    assert np.mean((values - truth) ** 2) < 0.2 * truth.var()


def test_constant_and_empty_cells():
    fit = fitter(intermediate=Z * (X[:, 0] > rng.normal(size=N)))
    assert not fit.regress("m", "boosting", "intermediate", ("treatment",)).values[:, 0].any()
    cells = fit.regress("m", "linear", by=("treatment", "intermediate")).values
    np.testing.assert_array_equal(np.isnan(cells).all(axis=0), [[False, True], [False, False]])


def test_a_pipeline_gets_the_frame_as_it_came():
    frame = pd.DataFrame({"group": rng.choice(list("uvw"), N), "x": X[:, 0]})
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["group"])), LinearRegression())
    values = fitter(frame, cv=None).regress("outcome_model", model).values
    np.testing.assert_allclose(values, pd.Series(Y).groupby(frame["group"]).transform("mean"), 1e-5)


def test_poor_overlap_is_counted_and_clipped():
    steep = 1 * (rng.random(N) < expit(3 * X[:, 0]))
    with pytest.warns(OverlapWarning, match=r"\d+ of 2,000 rows"):
        propensity = fitter(treatment=steep).propensity("linear", clip=0.05)
    assert propensity.values.min() > 0.047
    assert propensity.clipped.sum() == (propensity.unclipped < 0.05).sum()


def test_models_that_cannot_serve_are_refused():
    with pytest.raises(InputError, match="no probabilities"):
        fitter().propensity(LinearSVC())
    with pytest.raises(InputError, match="is a classifier"):
        fitter().regress("outcome_model", LogisticRegression())
    with pytest.raises(InputError, match="cannot honour sample_weight"):
        fitter(sample_weight=1 + Z).regress("outcome_model", KNeighborsRegressor())


def expected_failures(learner):
    reason = "weights are sampling weights, not counts, and the check has more columns than rows"
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [LinearLearner(), ForestLearner(), BoostingLearner()], expected_failed_checks=expected_failures
)
def test_learners_are_scikit_learn_estimators(estimator, check):
    check(estimator)


def test_a_small_wide_sample_with_curves_is_warned_of():
    wide = np.c_[X[:250], np.random.default_rng(1).normal(size=(250, 19))]
    with pytest.warns(SmallSampleWarning, match="250 rows for 27 columns"):
        fitter(wide, MEAN[:250], treatment=Z[:250]).regress("outcome_model", "boosting")
