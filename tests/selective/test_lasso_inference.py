from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kstest

from skps import InputError
from skps.inputs import add_sums
from skps.selective import Regression, estimate_covariance, lasso_inference, sum_blocks

LIMITS = ["lower", "upper"]


def sample(seed=0, n=120, p=8):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    return X, X[:, :3] @ [0.8, -0.5, 0.3] + rng.normal(size=n)


def check_exact(table, case):
    np.testing.assert_allclose(table["estimate"], case["estimate"], atol=1e-6)
    np.testing.assert_allclose(table["std_error"], case["sd"], atol=1e-6)
    np.testing.assert_allclose(table[LIMITS], case["exact"]["ci"], atol=1e-6, rtol=0)
    np.testing.assert_allclose(table["p_value"], case["exact"]["p_two_sided"], rtol=1e-6)


@pytest.mark.parametrize("name", ["independent", "ar1_correlated", "wide_equicorrelated"])
def test_it_matches_the_exact_reference(reference, name):
    case = reference("fixed_lasso_inf.json")[name]
    options = {key: case[key] for key in ("sigma", "alpha", "fit_intercept")}
    table = lasso_inference(case["X"], case["y"], lam=case["lambda"], condition="signs", **options)
    assert table.index.tolist() == [f"x{j}" for j in case["active"]]
    check_exact(table, case)


@pytest.mark.parametrize("name", ["default_lambda", "smaller_lambda"])
def test_it_matches_the_exact_reference_on_nhanes(reference, real_data, name):
    case, data = reference("rlearner_nhanes.json")[name], real_data("nhanes_crp.csv.gz")
    means = reference("rlearner_nhanes_nuisances.csv")
    X = pd.concat(
        [
            (data["gender"] == "Female").rename("female"),
            data[["age", "income"]],
            pd.get_dummies(data["race"]).drop(columns="Mexican American"),
            pd.get_dummies(data["marital"]).drop(columns=["Married", "Unknown"]),
            data["education"].str.contains("ollege").rename("college"),
            data.loc[:, "vigorous_work":],
        ],
        axis=1,
    ).astype(float)
    lever, y = data["obese"] - means["mu_t"], data["log2_crp"] - means["mu_y"]
    design = ((X - X.mean()) / X.std()).mul(lever, axis=0)
    design -= np.outer(lever, lever @ design / (lever @ lever))
    options = {"sigma": case["sigma"], "fit_intercept": False, "condition": "signs"}
    table = lasso_inference(design, y, lam=case["lambda"], **options)
    assert len(table) == len(case["active"])
    # The reference orders the dummies differently, so rows are paired by the rank of the estimate.
    ranks = np.argsort(np.argsort(case["estimate"]))
    check_exact(table.sort_values("estimate").iloc[ranks], case)


@pytest.mark.parametrize("options", [{}, {"condition": "signs"}, {"randomization": 0.25}])
def test_p_values_of_noise_are_uniform(options):
    X, rng = sample(n=20, p=25)[0], np.random.default_rng(1)
    tables = [
        lasso_inference(X, rng.normal(size=20), lam=4, sigma=1, random_state=seed, **options)
        for seed in range(70)
    ]
    table = pd.concat(tables)
    assert len(table) > 200
    assert kstest(table["p_value"], "uniform").pvalue > 0.01
    assert ((table["p_value"] < 0.05) == (table["lower"] * table["upper"] > 0)).all()


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.integers(0, 99),
    st.sampled_from([-1, 1e9, -1e-9]),
    st.sampled_from([{}, {"cov_type": "homoskedastic"}, {"randomization": 0.25}]),
)
def test_results_follow_the_sign_scale_and_origin_of_y(seed, scale, options):
    X, y = sample(seed)
    base = lasso_inference(X, y, lam=15, random_state=0, **options)
    moved = lasso_inference(
        X + 1e4, scale * (y + 50), lam=15 * abs(scale), random_state=0, **options
    )
    np.testing.assert_allclose(np.sort(moved[LIMITS] / scale), base[LIMITS], rtol=1e-6)
    np.testing.assert_allclose(moved["p_value"], base["p_value"], rtol=1e-5)


def test_an_empty_selection_is_an_empty_table():
    table = lasso_inference(*sample(), lam=1e4)
    assert table.empty
    assert table.columns[:5].tolist() == ["estimate", "std_error", "lower", "upper", "p_value"]


@pytest.mark.parametrize("options", [{"sigma": 1}, {}, {"cov_type": "homoskedastic"}])
def test_a_saturated_selection_has_intervals(options):
    X, y = sample(n=12, p=30)
    table = lasso_inference(X, y, lam=1e-3, **options)
    assert len(table) == 11
    chosen = X[:, [int(name[1:]) for name in table.index]]
    assert np.ptp(y - chosen @ table["estimate"]) < 1e-8
    assert np.isfinite(table).all(axis=None)
    assert (table["lower"] < table["upper"]).all()


def test_constant_and_copied_columns_change_nothing():
    X, y = sample()
    padded = np.column_stack([X, X[:, 0], -X[:, 1], np.full(len(y), 0.1)])
    pd.testing.assert_frame_equal(
        lasso_inference(padded, y, lam=15, sigma=1), lasso_inference(X, y, lam=15, sigma=1)
    )


def test_the_variance_is_the_usual_one_in_large_samples():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    X, cluster = rng.normal(size=(6000, 2)), np.arange(6000) // 3
    X[:, 1] = X[3 * cluster, 1]
    y = X.sum(axis=1) + X[:, 0] * rng.normal(size=6000) + rng.normal(size=2000)[cluster]
    model = sm.OLS(y, sm.add_constant(X))
    for options, fit, tolerance in [
        ({"cov_type": "homoskedastic"}, model.fit(), 1e-9),
        ({}, model.fit(cov_type="HC1"), 0.02),
        ({"cluster": cluster}, model.fit(cov_type="cluster", cov_kwds={"groups": cluster}), 0.02),
    ]:
        table = lasso_inference(X, y, lam=100, **options)
        np.testing.assert_allclose(table["std_error"], fit.bse[1:], rtol=tolerance)


def test_a_strong_signal_does_not_inflate_the_variance():
    X, y = sample(n=400)
    strong = lasso_inference(X, y + X[:, :3] @ [1e3, -1e3, 1e3], lam=100)
    np.testing.assert_allclose(strong["std_error"][:3], 1 / np.sqrt(400), rtol=0.2)


def test_sums_from_partitions_give_the_same_covariance():
    X, y = sample(n=9000, p=30)
    rng = np.random.default_rng(0)
    cluster, weights = rng.integers(40, size=9000), rng.uniform(0.5, 1.5, 9000)

    def over(*partitions):
        parts = [
            partial(sum_blocks, X[r].__getitem__, y[r], weights[r], cluster[r]) for r in partitions
        ]
        return lambda function: add_sums(part(function) for part in parts)

    results = []
    for total in (over(cluster >= 0), over(cluster < 9, cluster > 99, cluster >= 9)):
        regression = Regression.learn(total, 1, drop_collinear=True)
        results.append(estimate_covariance(regression, total, "robust"))
    np.testing.assert_allclose(results[0].matrix, results[1].matrix, atol=1e-10)
    assert results[0].free_df == pytest.approx(results[1].free_df)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lam": 0}, "lam=0 is not allowed"),
        ({"sigma": -1}, "sigma=-1 is not allowed"),
        ({"condition": "set"}, "condition='set' is not an option"),
        ({"alpha": 0.95}, "error level"),
        ({"sigma": 1, "cluster": np.arange(120) % 9}, "Leave out sigma or cluster"),
        ({"cov_type": "homoskedastic", "cluster": np.arange(120) % 9}, "cannot honour cluster"),
        ({"cluster": np.zeros(120)}, "cluster has 1 label"),
        ({"y": np.ones(120)}, "y is constant in all 120 rows"),
        ({"y": np.arange(5)}, "y has 5 rows but X has 120"),
        ({"X": np.full((120, 2), np.nan)}, "'x0' is missing .* 120 of 120"),
        ({"X": pd.DataFrame({"city": ["a", "b"] * 60})}, "'city' must hold numbers"),
    ],
)
def test_errors_name_the_argument(change, message):
    X, y = sample()
    with pytest.raises(InputError, match=message):
        lasso_inference(**{"X": X, "y": y, "lam": 10} | change)
