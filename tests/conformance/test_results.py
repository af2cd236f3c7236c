"""Results have one shape everywhere, and the faults reported of other libraries are absent."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

import skps
from tests.conformance.subjects import CLASSES, assert_close, assert_same, each, numbers


def models_of(subject):
    return [name for name in subject.parameters() if name.endswith("_model")]


def takes_any_model(subject):
    return subject.has("cv") and subject.has("treatment_model")


def test_discovery_finds_the_estimators_of_every_package():
    packages = (skps.average, skps.missing, skps.modifiers, skps.principal, skps.rules)
    exported = {getattr(package, name) for package in packages for name in package.__all__}
    assert {member for member in exported if hasattr(member, "fit")} == set(CLASSES)


@each()
def test_shapes(subject):
    model = subject.baseline
    limits, table = model.conf_int(), model.summary()
    assert list(limits) == ["lower", "upper"]
    assert table.index.is_unique
    pd.testing.assert_frame_equal(table[["lower", "upper"]], limits)
    if hasattr(model, "effect"):
        assert list(table)[:5] == ["estimate", "std_error", "lower", "upper", "p_value"]
        pd.testing.assert_series_equal(model.effect(), table["estimate"])
    else:
        assert list(model.bounds()) == ["lower", "upper"]
        assert model.bounds().index.equals(limits.index)
        assert "estimate" not in table
    middle = numbers(model)[:, :-2]
    assert (limits["lower"] <= middle[:, 0] + 1e-12).all()
    assert (np.diff(middle) >= 0).all()
    assert (middle[:, -1] <= limits["upper"] + 1e-12).all()


@each()
def test_the_p_value_is_where_the_interval_reaches_zero(subject):
    data = subject.data()
    shuffled = data.but(y=np.random.default_rng(1).permutation(data.y))
    for model in (subject.baseline, subject.fit(shuffled)):
        near = model.summary()["p_value"].to_numpy()[:, None] * [0.97, 1.03]
        for alpha in (0.01, 0.05, 0.3, *near[(near > 1e-6) & (near < 0.5)]):
            table = model.summary(alpha)
            excluded = (table["lower"] > 0) | (table["upper"] < 0)
            # The hull of two rays holds zero even when the set does not.
            interval = np.isfinite(table["lower"]) | np.isfinite(table["upper"])
            assert ((table["p_value"] < alpha) == excluded)[interval].all(), (alpha, table)


@each()
def test_a_confidence_level_is_not_taken_for_alpha(subject):
    with pytest.raises(skps.InputError, match="error level"):
        subject.baseline.conf_int(alpha=0.95)


@each()
def test_results_repeat_and_cannot_be_edited(subject):
    model = subject.fit(**{"random_state": None} if subject.has("random_state") else {})
    first = model.summary()
    kept = first.copy()
    first.iloc[:, :5] = 0.0
    pd.testing.assert_frame_equal(model.summary(), kept)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).summary(), kept)


@each(lambda s: s.has("random_state"))
def test_one_seed_governs_everything_whatever_the_workers(subject):
    forests = dict.fromkeys(models_of(subject)[:1], ExtraTreesRegressor(3, min_samples_leaf=30))
    for settings in ({}, forests) if takes_any_model(subject) else ({},):
        before = np.random.get_state()[1].copy()  # noqa: NPY002
        settings = settings | ({"n_bootstrap": 6} if subject.has("n_bootstrap") else {})
        one = subject.fit(quick=False, **settings)
        two = subject.fit(quick=False, **settings, **{"n_jobs": 2} if subject.has("n_jobs") else {})
        pd.testing.assert_frame_equal(one.summary(), two.summary())
        np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@each()
def test_fit_leaves_its_inputs_alone_and_keeps_no_view_of_them(subject):
    data = copy.deepcopy(subject.data())
    model = subject.fit(data)
    pd.testing.assert_frame_equal(data.X, subject.data().X)
    for ours, original in zip(
        [data.y, *data.roles.values()],
        [subject.data().y, *subject.data().roles.values()],
        strict=True,
    ):
        np.testing.assert_array_equal(ours, original)
        ours[:] = 0
    assert_same(model, subject.baseline)


@each()
def test_a_failed_fit_leaves_no_state(subject):
    model, data = subject.fit(), subject.data()
    with pytest.raises(skps.InputError):
        model.fit(data.X, data.y[:-1], **data.roles)
    assert vars(model).keys() == vars(clone(model)).keys()
    with pytest.raises(NotFittedError):
        model.summary()


@each(lambda s: not s.needs.required and s.name != "BenefitBounds")
def test_swapping_the_arms_changes_only_the_sign(subject):
    data = subject.data()
    settings = {"estimand": "ate"} if subject.has("estimand") else {}
    ours = numbers(subject.fit(quick=False, **settings))
    swapped = data.but(treatment=1 - data.roles["treatment"])
    for model in (
        subject.fit(swapped, False, **settings),
        subject.fit(data, False, control=1, **settings),
    ):
        mirrored = np.c_[-numbers(model)[:, :-2][:, ::-1], -numbers(model)[:, :-3:-1]]
        np.testing.assert_allclose(mirrored, ours, atol=1e-4)


@each(takes_any_model)
def test_gaps_reach_the_users_own_imputer(subject):
    data = subject.data()
    X = data.X[["age", "income"]].mask(np.arange(1_200).reshape(600, 2) % 23 == 0)
    imputing = make_pipeline(SimpleImputer(strategy="constant", fill_value=50), LinearRegression())
    # Modifiers are encoded by skps, whatever the models are.
    other = {"modifiers": []} if subject.has("modifiers") else {}
    ours = subject.fit(data.but(X=X), **dict.fromkeys(models_of(subject), imputing) | other)
    plain = dict.fromkeys(models_of(subject), LinearRegression()) | other
    assert_same(ours, subject.fit(data.but(X=X.fillna(50)), **plain))


@each(lambda s: takes_any_model(s) and s.has("outcome_model"))
def test_a_classifier_gives_probabilities_of_rare_events(subject):
    data = subject.data(4_000)
    chance = np.where(data.X["age"] > 55, 0.12, 0.02)
    y = np.where(np.isnan(data.y), np.nan, np.random.default_rng(0).random(4_000) < chance)
    logit = LogisticRegression(solver="newton-cholesky")
    ours, built_in = (subject.fit(data.but(y=y), outcome_model=m, cv=3) for m in (logit, "linear"))
    assert_close(ours, built_in)


@each(lambda s: "cluster" in s.needs.optional)
def test_treatment_given_to_a_few_whole_clusters(subject):
    data = subject.data()
    # Several trials need more clusters than they have moments.
    cluster = (
        2 * (np.arange(600) % (10 if "auxiliary" in data.roles else 4)) + data.roles["treatment"]
    )
    for seed in range(3):
        seeded = {"random_state": seed} if subject.has("random_state") else {}
        model = subject.fit(data.but(cluster=cluster), **seeded)
        assert not np.isnan(numbers(model)).any()


@each(lambda s: "cluster" in s.needs.optional)
def test_copies_of_a_row_in_one_cluster_add_no_precision(subject):
    rows = np.repeat(np.arange(600), 4)
    assert_close(subject.fit(subject.data().take(rows).but(cluster=rows)), subject.baseline)


@each(lambda s: s.needs.treatment == "arms")
def test_each_arm_has_its_own_interval(subject):
    data = subject.data()
    arms = data.roles["treatment"] * np.where(np.arange(600) % 5, 1, 2)
    limits = subject.fit(data.but(treatment=arms)).conf_int()
    assert limits.index.tolist() == ["1 vs 0", "2 vs 0"]
    large, small = limits["upper"] - limits["lower"]
    assert small > large
