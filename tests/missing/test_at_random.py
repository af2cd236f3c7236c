import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV

import skps
from skps import MissingOutcomeACE

MODELS = ("outcome_model", "response_model", "treatment_model")
LINEAR = dict.fromkeys(MODELS, "linear")


def confounded(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    treatment = rng.random(n) < expit(0.6 * X[:, 0])
    complete = treatment * (1 + 2 * X[:, 1]) + X.sum(axis=1) + rng.normal(size=n)
    y = np.where(rng.random(n) < expit(0.7 + 0.8 * X[:, 1]), complete, np.nan)
    return X, y, treatment, complete


@pytest.mark.parametrize("name", ["synthetic_exact", "german_election_reconstructed"])
def test_without_covariates_it_compares_respondents(published, name):
    rows, expected = published(name)
    summary = MissingOutcomeACE("mar").fit(None, **rows).summary()
    assert_allclose(summary["estimate"], expected["complete_case_difference"])
    arms = [rows["y"][(rows["treatment"] == z) & ~np.isnan(rows["y"])] for z in (0, 1)]
    assert_allclose(summary["std_error"], sum(y.var() / len(y) for y in arms) ** 0.5, rtol=1e-3)


@pytest.mark.parametrize(
    ("wrong", "right"), [((), True), (MODELS[:1], True), (MODELS[1:], True), (MODELS[:2], False)]
)
def test_doubly_robust(wrong, right):
    X, y, treatment, _ = confounded(20_000)
    models = LINEAR | dict.fromkeys(wrong, DummyRegressor())
    model = MissingOutcomeACE("mar", random_state=0, **models).fit(X, y, treatment=treatment)
    assert (abs(model.effect().item() - 1) < 0.1) == right


@pytest.mark.parametrize("options", [{}, {"outcome_model": "linear", "n_repeats": 2}])
def test_without_gaps_it_is_the_doubly_robust_estimator(options):
    X, _, treatment, y = confounded(400)
    roles = {"cluster": np.arange(400) // 4, "sample_weight": 1 + np.arange(400) % 3}
    ours, theirs = (
        model.set_params(random_state=0, **options)
        .fit(X, y, treatment=treatment, **roles)
        .summary()
        for model in (MissingOutcomeACE("mar"), skps.DoublyRobustACE())
    )
    assert_allclose(ours[["estimate", "std_error"]], theirs[["estimate", "std_error"]])


def test_a_search_tunes_the_models():
    X, y, treatment, _ = confounded(600)
    search = GridSearchCV(
        MissingOutcomeACE("mar", random_state=0, **LINEAR),
        {"response_model": [DummyRegressor(), "linear"]},
        cv=skps.StudyKFold(2, random_state=0),
        error_score="raise",
    )
    assert search.fit(X, skps.make_target(y, treatment=treatment)).best_index_ == 1


def test_warns_where_some_rows_never_respond():
    X, _, treatment, y = confounded(2000)
    y[np.random.default_rng(1).random(2000) > expit(3 + 5 * X[:, 0])] = np.nan
    with pytest.warns(skps.OverlapWarning, match="almost no chance of an observed outcome"):
        MissingOutcomeACE("mar", random_state=0, **LINEAR).fit(X, y, treatment=treatment)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "State why outcomes are missing"),
        ({"assumption": "mcar"}, "not an option"),
        ({"assumption": "mar", "method": "gibbs"}, "method='gibbs' does not apply"),
        ({"assumption": "mar", "cv": 1}, "cv=1"),
    ],
)
def test_bad_parameters(expand, options, message):
    with pytest.raises(skps.InputError, match=message):
        MissingOutcomeACE(**options).fit(None, **expand([[9, 9, 9]] * 2))


def test_refusals(expand):
    with pytest.raises(skps.NotIdentifiedError, match="0 of the 9 rows with treatment 1"):
        MissingOutcomeACE("mar").fit(None, **expand([[9, 9, 9], [0, 0, 9]]))
    with pytest.raises(skps.InputError, match="the fit assumed 'mar'"):
        MissingOutcomeACE("mar").fit(None, **expand([[9, 9, 9]] * 2)).sensitivity()
