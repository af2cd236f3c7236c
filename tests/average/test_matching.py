"""Matching, against brute force."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.dummy import DummyRegressor

import skps
from skps.average._neighbors import Space, nearest, whiten
from skps.average._pairs import greedy, optimal
from skps.datasets import make_confounded

LINEAR = {"outcome_model": "linear", "treatment_model": "linear", "random_state": 0}
quick = settings(derandomize=True, deadline=None, max_examples=40)
seeds, calipers = st.integers(0, 10**6), st.sampled_from([None, 1.0, 4.0])


def distances(points, strata, targets, donors, caliper):
    matrix = cdist(points[targets], points[donors])
    apart = (strata[targets, None] != strata[donors]) | (matrix > (caliper or np.inf) + 1e-6)
    return np.where(apart, np.inf, matrix)


@quick
@given(seeds, st.sampled_from([1, 2, 10]), st.integers(1, 4), st.integers(1, 3), calipers)
def test_nearest_keeps_ties(seed, width, n_neighbors, n_strata, caliper):
    rng = np.random.default_rng(seed)
    points, strata = rng.integers(4, size=(60, width)) * 1.0, rng.integers(n_strata, size=60)
    targets, donors = np.arange(25), np.arange(25, 60)
    matrix = distances(points, strata, targets, donors, caliper)
    used = np.isfinite(matrix) & (matrix <= np.sort(matrix)[:, [n_neighbors - 1]] + 1e-9)
    expected = (used / np.maximum(used.sum(axis=1, keepdims=True), 1)).sum(axis=0)
    links = nearest(Space.build(points, strata, caliper), targets, donors, n_neighbors)
    assert_allclose(links.weights(np.ones(60), np.ones(60))[donors], expected)


@quick
@given(seeds, st.integers(1, 3), st.integers(10, 70), calipers)
def test_greedy(seed, width, n_targets, caliper):
    rng = np.random.default_rng(seed)
    points, strata = rng.normal(size=(80, width)), rng.integers(2, size=80)
    targets, donors = np.arange(n_targets), np.arange(n_targets, 80)
    matrix, expected = distances(points, strata, targets, donors, caliper), np.full(n_targets, -1)
    while np.isfinite(matrix.min()):
        row, column = np.unravel_index(matrix.argmin(), matrix.shape)
        expected[row] = donors[column]
        matrix[row], matrix[:, column] = np.inf, np.inf
    assert_array_equal(greedy(Space.build(points, strata, caliper), targets, donors), expected)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("n_targets", [20, 60, 80])
def test_greedy_pairs_all_the_ties_that_it_can(width, n_targets):
    strata = np.random.default_rng(0).integers(3, size=80)
    targets, donors = np.arange(n_targets), np.arange(n_targets, 80)
    chosen = greedy(Space.build(np.zeros((80, width)), strata, None), targets, donors)
    counts = [np.bincount(strata[rows], minlength=3) for rows in (targets, donors)]
    assert len(set(chosen) - {-1}) == (chosen >= 0).sum() == np.minimum(*counts).sum()
    assert_array_equal(strata[chosen[chosen >= 0]], strata[targets[chosen >= 0]])


@pytest.mark.parametrize("method", ["nearest", "optimal"])
def test_pairs_are_balanced_where_the_treated_outnumber_the_controls(method):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    treatment = rng.logistic(size=1500) < x
    model = skps.MatchingACE(method, replace=False, caliper=0.2, **LINEAR)
    with pytest.warns(skps.OverlapWarning, match="found no match"):
        model.fit(x[:, None], x + rng.normal(0, 0.05, 1500), treatment=treatment)
    assert abs(model.summary()["uncorrected"].item()) < 0.015
    assert model.pairs_.nunique() > 400


@quick
@given(seeds, calipers)
def test_optimal_has_the_least_distance(seed, caliper):
    rng = np.random.default_rng(seed)
    points, strata = rng.normal(size=(9, 2)), rng.integers(2, size=9)
    targets, donors = np.arange(4), np.arange(4, 9)
    penalty = caliper or 1000
    cost = np.minimum(distances(points, strata, targets, donors, caliper), penalty)
    best = min(cost[targets, list(order)].sum() for order in permutations(range(5), 4))
    chosen = optimal(Space.build(points, strata, caliper), targets, donors)
    assert np.where(chosen < 0, penalty, cost[targets, chosen - 4]).sum() == pytest.approx(best)


@quick
@given(seeds, calipers)
def test_optimal_on_a_line_agrees_with_the_general_solver(seed, caliper):
    rng = np.random.default_rng(seed)
    line, strata = rng.normal(size=(60, 1)).round(rng.choice([1, 9])), rng.integers(2, size=60)
    targets, donors = np.split(np.arange(60), [rng.integers(5, 55)])
    totals = []
    for points in (line, np.c_[line, 0 * line]):
        space = Space.build(points, strata, caliper)
        chosen = optimal(space, targets, donors)
        assert np.bincount(chosen + 1, minlength=2)[1:].max() <= 1
        gaps = np.abs(space.points[targets, 0] - space.points[chosen, 0])
        totals.append(np.where(chosen < 0, space.reach, gaps).sum())
    assert totals[0] == pytest.approx(totals[1])


def test_whitening_gives_mahalanobis_distances():
    X = make_confounded(30, random_state=0).X.to_numpy()
    expected = cdist(X, X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T)))
    assert_allclose(cdist(whiten(X), whiten(X)), expected, atol=1e-9)


def test_exact_matching_is_stratification():
    data = skps.datasets.load_nhefs()
    X, weights = data.X[["sex", "exercise"]], data.X["age"]
    keys = [X["sex"], X["exercise"], data.treatment]
    total, mass = (
        v.groupby(keys, observed=True).sum().unstack() for v in (data.y * weights, weights)
    )
    expected = np.average((total / mass).diff(axis=1)[1], weights=mass.sum(axis=1))
    model = skps.MatchingACE("exact", random_state=0)
    model.fit(X, data.y, treatment=data.treatment, sample_weight=weights)
    assert model.effect().item() == pytest.approx(expected)
    assert model.balance()["after"].abs().max() < 1e-9


def test_error_is_abadie_and_imbens():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=3000)
    treatment = rng.random(3000) < 0.3 + 0.4 * x
    y = x + treatment + rng.normal(size=3000)
    model = skps.MatchingACE(distance="mahalanobis", **LINEAR).fit(
        x[:, None], y, treatment=treatment
    )
    # With unit noise and a constant effect, their variance is the sum of (1 + uses)² over n².
    expected = np.sqrt((model.weights_**2).sum()) / 3000
    assert model.summary()["std_error"].item() == pytest.approx(expected, rel=0.05)


def test_error_with_few_clusters_is_welchs():
    rng = np.random.default_rng(0)
    cluster = np.arange(120) // 10
    means = rng.normal(size=12)
    y, treatment = means[cluster] + 1e-6 * rng.normal(size=120), cluster < 3
    model = skps.MatchingACE("exact", outcome_model=DummyRegressor(strategy="constant", constant=0))
    model.set_params(treatment_model="linear", cv=3, random_state=0)
    model.fit(np.arange(120)[:, None] % 2, y, treatment=treatment, cluster=cluster)
    expected = np.sqrt(means[:3].var(ddof=1) / 3 + means[3:].var(ddof=1) / 9)
    assert model.summary()["std_error"].item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("method", ["nearest", "optimal"])
def test_pairs(method):
    data = skps.datasets.load_nhefs()
    X, y, treatment = (p.set_axis(p.index * 2 + 7) for p in (data.X, data.y, data.treatment))
    model = skps.MatchingACE(method, replace=False, exact=["sex", "race"], caliper=0.05, **LINEAR)
    with pytest.warns(skps.OverlapWarning, match=r"\d+ rows of the population .* no match"):
        model.fit(X, y, treatment=treatment)
    pairs, row = model.pairs_, model.summary().iloc[0]
    assert pairs.index.equals(X.index)
    assert model.unmatched_.equals(X.index[pairs.isna() & (treatment == 1)])
    assert row["n_unmatched"] == len(model.unmatched_) > 0
    assert (X[["sex", "race"]].groupby(pairs).nunique() == 1).all(axis=None)
    assert (treatment.groupby(pairs).agg(["size", "sum"]) == [2, 1]).all(axis=None)
    differences = (y * (2 * treatment - 1)).groupby(pairs).sum()
    assert row["uncorrected"] == pytest.approx(differences.mean())
    assert row["std_error"] == pytest.approx(differences.sem(), rel=0.07)
    assert_allclose(model.weights_, pairs.notna())


def test_sets_of_two_use_no_row_twice():
    data = skps.datasets.load_nhefs()
    model = skps.MatchingACE(n_neighbors=2, replace=False, **LINEAR)
    weights = model.fit(data.X, data.y, treatment=data.treatment).weights_
    assert weights[data.treatment == 0].value_counts()[0.5] == 2 * 403
    with pytest.raises(AttributeError, match="n_neighbors=1"):
        _ = model.pairs_


def test_poor_pairs_are_reported_and_corrected():
    data = make_confounded(2000, random_state=0)
    # With barely more controls than treated, the pairs must use nearly all of them.
    rows = (data.treatment == 1) | ((1 - data.treatment).cumsum() < data.treatment.sum() + 20)
    model = skps.MatchingACE(replace=False, **LINEAR)
    with pytest.warns(skps.OverlapWarning, match="matches are poor.*'x1'"):
        model.fit(data.X[rows], data.y[rows], treatment=data.treatment[rows])
    row = model.summary().iloc[0]
    assert row["lower"] < data.truth["att"] < row["upper"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "exact"}, "Too few matches: 0 rows"),
        ({"exact": "x9"}, "exact names 'x9'"),
        ({"method": "optimal", "estimand": "ate"}, "without replacement cannot estimate"),
        ({"method": "optimal", "replace": True}, "replace=True is not an option"),
        ({"method": "exact", "caliper": 1}, "Leave caliper out"),
        ({"n_neighbors": 0}, "n_neighbors=0"),
    ],
)
def test_errors(options, message):
    data = make_confounded(100, random_state=0)
    with pytest.raises(skps.InputError, match=message):
        skps.MatchingACE(**options, **LINEAR).fit(data.X, data.y, treatment=data.treatment)


def test_size_limit_is_only_for_optimal_matching():
    data = make_confounded(40_000, random_state=0)
    with pytest.raises(skps.InputError, match="limit is 25,000,000 distances"):
        skps.MatchingACE("optimal").fit(data.X, data.y, treatment=data.treatment)
    model = skps.MatchingACE(**LINEAR).fit(data.X, data.y, treatment=data.treatment)
    assert model.effect().item() == pytest.approx(data.truth["ate"], abs=1.2)
    assert isinstance(model.weights_, pd.Series)
