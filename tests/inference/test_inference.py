import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from skps.inference import (
    Bounds,
    Fieller,
    Linearized,
    Wald,
    bootstrap,
    doubly_robust_means,
    influence_covariance,
    invert_test,
    pool_repeats,
)
from skps.inputs import Needs, read_study

rng = np.random.default_rng(0)
N = 400
Y, Z, CLUSTER = rng.normal(size=N), np.arange(N) % 2, np.arange(N) // 10
ONES = np.ones(N)
quick = settings(derandomize=True, deadline=None, max_examples=60)


def test_variance_of_a_mean_is_the_textbook_one():
    covariance, _ = influence_covariance(Linearized.mean(Y, ONES).influence, ONES)
    assert covariance[0, 0] == pytest.approx(Y.var(ddof=1) / N)


def test_clustered_variance_matches_statsmodels():
    fit = sm.OLS(Y, ONES).fit(cov_type="cluster", cov_kwds={"groups": CLUSTER})
    covariance, df = influence_covariance(Linearized.mean(Y, ONES).influence, ONES, CLUSTER)
    assert covariance[0, 0] == pytest.approx(fit.bse[0] ** 2)
    assert 15 < df[0] <= 39


def test_few_events_give_few_degrees_of_freedom():
    _, df = influence_covariance(Linearized.mean(np.arange(N) < 3, ONES).influence, ONES)
    assert df[0] == pytest.approx(6, abs=0.2)


def test_influence_is_the_derivative_in_a_rows_weight():
    scores = rng.uniform(1, 2, (N, 3))

    def statistic(weights):
        m = Linearized.mean(scores, weights)
        return (1 - m[0] * m[1]) / m[2] + (2 / m[0]).log() - 3 * m[1]

    slope = (statistic(ONES + 1e-6 * (np.arange(N) == 5)).value - statistic(ONES).value) / 1e-6
    assert statistic(ONES).influence[5] == pytest.approx(N * slope, rel=1e-4)


def test_doubly_robust_means_match_the_formula():
    chance, regression = rng.uniform(0.2, 0.8, (N, 2)), rng.normal(size=(N, 2))
    member = np.eye(2)[Z]
    plain = regression + member * (Y[:, None] - regression) / chance
    means = doubly_robust_means(Y, member, chance, regression, ONES, normalize=False)
    np.testing.assert_allclose(means.influence + means.value, plain)


def test_repeats_add_their_spread():
    pooled = pool_repeats([Wald(np.array([c]), np.array([[4.0]])) for c in (0.0, 2.0)])
    assert (pooled.estimate[0], pooled.covariance[0, 0]) == (1, 5)


@quick
@given(st.floats(-5, 5), st.floats(-5, 5), st.floats(-0.9, 0.9))
def test_fieller_set_is_the_set_that_the_test_accepts(a, b, correlation):
    parts = Wald(np.array([a, b]), np.array([[1, correlation], [correlation, 1]]))
    (pieces,) = Fieller(parts).sets(0.05)
    grid = np.tan(np.linspace(-1.55, 1.55, 301))
    z = np.abs(a - grid * b) / np.sqrt(1 - 2 * grid * correlation + grid**2)
    inside = np.any([(low <= grid) & (grid <= high) for low, high in pieces], axis=0)
    np.testing.assert_array_equal(inside, z <= stats.norm.ppf(0.975))


@quick
@given(st.floats(-4, 4), st.floats(0, 4), st.floats(0.3, 2), st.sampled_from([0.01, 0.05, 0.3]))
def test_bounds_interval_contains_them_and_agrees_with_its_p_value(lower, width, error, alpha):
    values = np.array([[lower], [lower + width], [error], [1.0]])
    row = Bounds(["x"], *values).summary(alpha).iloc[0]
    assert row["lower"] < row["lower_bound"] <= row["upper_bound"] < row["upper"]
    assert (row["p_value"] < alpha) == (not row["lower"] <= 0 <= row["upper"])


@pytest.mark.parametrize(("width", "critical"), [(0, 1.959964), (50, 1.644854)])
def test_imbens_manski_runs_from_two_sided_to_one_sided(width, critical):
    limits = Bounds(["x"], *np.array([[0.0], [width], [1], [1]])).conf_int()
    assert limits["lower"].iloc[0] == pytest.approx(-critical)


@pytest.mark.parametrize("df", [1, 7.5, np.inf])
@pytest.mark.parametrize("alpha", [1e-8, 0.05, 0.4])
def test_the_p_value_at_a_limit_of_the_bounds_is_alpha(df, alpha):
    bounds = Bounds(["x"], *np.array([[1.0], [1.2], [1], [2]]), df)
    for (limit,) in bounds.interval(alpha):
        assert bounds.p_value(limit) == pytest.approx(alpha, rel=1e-9)


def test_inversion_finds_roots_or_returns_the_limit():
    assert invert_test(lambda x: x**2 - 9, 1.0, 0.1) == pytest.approx((-3, 3))
    assert invert_test(lambda x: x - 2, 0.0, 1.0) == pytest.approx((-np.inf, 2))


@pytest.mark.parametrize("smooth", [False, True])
def test_bootstrap_resamples_clusters_whatever_the_workers(smooth):
    y = Y + np.repeat(rng.normal(size=40), 10)
    study = read_study(None, y, {"treatment": Z, "cluster": CLUSTER}, Needs())
    one, two = (
        bootstrap(lambda w: w @ y / w.sum(axis=1), study, 2_000, 0, smooth=smooth, n_jobs=jobs)
        for jobs in (1, 2)
    )
    np.testing.assert_array_equal(one, two)
    assert one.std() == pytest.approx(y.reshape(40, 10).mean(axis=1).std() / 40**0.5, rel=0.07)
