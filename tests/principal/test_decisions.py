import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.stats import multivariate_normal, norm
from sklearn.linear_model import LogisticRegression

import skps
from skps.principal._decisions._copula import gaussian_copula, joint_scores

LINEAR = dict.fromkeys(("outcome_model", "intermediate_model", "treatment_model"), "linear")


def fit(model, data, adjust=True, **changes):
    roles = {"treatment": data.treatment, "intermediate": data.intermediate} | changes
    model.set_params(random_state=0)
    return model.fit(data.X if adjust else None, roles.pop("y", data.y), **roles)


def fit_table(model, chances):
    """Fit to a table with axes (arm, decision, event), by weighting a few rows in each cell."""
    z, s, y = np.repeat(np.indices(chances.shape).reshape(3, -1), 5, axis=1)
    return model.fit(None, y, treatment=z, intermediate=s, sample_weight=chances[z, s, y])


def random_population(seed, k):
    """Return the chances of (S(0), S(1), R), and the cells that they produce."""
    types = np.random.default_rng(seed).dirichlet(np.full(k * k * (k + 1), 0.15)) + 1e-4
    types /= types.sum()
    s0, s1, r = np.indices((k, k, k + 1)).reshape(3, -1)
    cells = np.vstack([np.eye(2 * k)[:, 2 * s + (s < r)] for s in (s0, s1)])
    threshold = r.clip(1, k - 1)
    return types, cells, r, 1.0 * (s1 >= threshold) - (s0 >= threshold)


@pytest.fixture(scope="module")
def data():
    return skps.datasets.make_assisted_decisions(3000, n_decisions=3, random_state=0)


@pytest.mark.parametrize("outcome", ["FTA", "NCA", "NVCA"])
def test_probit_matches_aihuman(real_data, reference, outcome):
    frame, stored = real_data("dane_psa.csv"), reference("apce_dane_psa.json")
    model = skps.DecisionEffect(outcome_model="probit", random_state=0)
    X = frame[stored["covariates"]]
    model.fit(X, frame[outcome], treatment=frame["Z"], intermediate=frame["D"], propensity=0.5)
    expected, table = stored[outcome], model.by_decision()
    np.testing.assert_allclose(table["estimate"], np.ravel(expected["APCE"]), atol=1e-5)
    np.testing.assert_allclose(model.effect().iloc[1:3], expected["ACEP_r_1_2"], atol=1e-5)
    np.testing.assert_allclose(model.strata_["estimate"], expected["strata_proportions"], atol=1e-5)
    ratio = table["std_error"] / np.ravel(expected["APCE_bootstrap_sd"])
    assert ratio.median() == pytest.approx(1, abs=0.15)
    assert model.monotonicity_["rows"].any() == expected["any_negative_principal_score"]


@pytest.mark.parametrize("outcome_model", ["linear", "probit", LogisticRegression()])
def test_effects_recover_the_truth_when_the_advice_is_confounded(outcome_model):
    data = skps.datasets.make_assisted_decisions(20_000, randomized=False, random_state=1)
    settings = LINEAR | {"outcome_model": outcome_model, "n_bootstrap": 20}
    model = fit(skps.DecisionEffect(**settings), data)
    np.testing.assert_allclose(model.effect(), data.truth, atol=0.025)
    np.testing.assert_allclose(model.strata_["estimate"], data.shares, atol=0.02)
    assert model.strata_["estimate"].sum() == pytest.approx(1)


def test_sensitivity_at_the_true_correlation_removes_the_bias():
    data = skps.datasets.make_assisted_decisions(20_000, rho=0.5, random_state=0)
    model = fit(skps.DecisionEffect(**LINEAR), data)
    table = model.sensitivity([0, 0.5]).set_index(["rho", "stratum"])
    pd.testing.assert_frame_equal(table.loc[0], model.summary(), check_names=False)
    assert (table.loc[0, "share"] - data.shares).abs().max() > 0.1
    np.testing.assert_allclose(table.loc[0.5, "share"], data.shares, atol=0.02)
    np.testing.assert_allclose(table.loc[0.5, "estimate"], data.truth, atol=0.03)


@pytest.mark.parametrize("rho", [-0.8, 0.3])
def test_copula_matches_scipy(rho):
    a, b = np.array([[0.5, 0.5, 0.1, 0.99, 0.0, 1.0], [0.5, 0.2, 0.7, 0.98, 0.4, 0.4]])
    expected = multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(norm.ppf([a, b]).T.clip(-9, 9))
    np.testing.assert_allclose(gaussian_copula(a, b, rho)[0], expected, atol=1e-5)


@pytest.mark.parametrize("rho", [0, 0.5])
def test_errors_in_the_models_have_no_first_order_effect(rho):
    arm, event = np.array([0.4, 0.6]), np.array([0.6, 0.45, 0.3])
    level = np.array([[0.5, 0.3, 0.2], [0.2, 0.4, 0.4]])
    z, s, y = np.indices((2, 3, 2)).reshape(3, -1)
    chance = arm[z] * level[z, s] * np.where(y, event[s], 1 - event[s])

    def expectation(error):
        wrong = arm + error * np.array([1, -1]), level + error * np.array([1, -2, 1]), event + error
        models = [np.repeat(part[None], len(z), axis=0) for part in wrong]
        return np.tensordot(chance, joint_scores(*models, (z, s, y), rho, np.zeros(3)), 1)

    assert np.abs(expectation(1e-3) - expectation(0)).max() < 3e-5


@pytest.mark.parametrize("outcome_model", ["linear", "probit"])
def test_subgroups_split_the_whole(data, outcome_model):
    model = fit(skps.DecisionEffect(**LINEAR | {"outcome_model": outcome_model}), data)
    whole = model.subgroups(np.zeros(len(data.y))).loc[0]
    pd.testing.assert_frame_equal(whole, model.summary(), check_names=False)
    shares = model.subgroups("female")["share"].unstack()
    sizes = data.X["female"].value_counts(normalize=True)
    np.testing.assert_allclose((sizes @ shares)[whole.index], whole["share"])
    assert model.by_decision()["estimate"].groupby("stratum").sum().abs().max() < 1e-6
    with pytest.raises(skps.InputError, match="by has 3,000 groups"):
        model.subgroups("x0")
    with pytest.raises(skps.InputError, match="rho=1 is not allowed"):
        model.sensitivity(1)
    assert model.sensitivity(0.2)["estimate"].between(-0.3, 0.3).all()


@pytest.mark.parametrize("outcome_model", ["linear", "probit"])
def test_a_reversed_decision_fails_the_monotonicity_check(data, outcome_model, recwarn):
    model = skps.DecisionEffect(**LINEAR | {"outcome_model": outcome_model, "n_bootstrap": 20})
    assert (fit(model, data).monotonicity_["p_value"] > 0.05).all()
    assert not recwarn
    fit(model, data, intermediate=2 - data.intermediate)
    assert "harsher decision goes with more" in str(recwarn.pop(skps.MonotonicityWarning).message)


def test_an_empty_stratum_gets_a_warning_and_the_whole_range(data):
    y = np.random.default_rng(0).integers(2, size=len(data.y))
    with pytest.warns(skps.WeakIdentificationWarning, match="anyone is 'preventable'"):
        model = fit(skps.DecisionEffect(), data, False, y=y, intermediate=data.intermediate > 0)
    assert model.conf_int().loc["preventable"].tolist() == [-1, 1]


def test_refusals(data):
    with pytest.raises(skps.InputError, match="y has 3,000 different values"):
        fit(skps.DecisionBounds(), data, False, y=data.X["x2"])
    with pytest.raises(skps.InputError, match="intermediate is 7 in only 3 rows"):
        fit(skps.DecisionEffect(), data, intermediate=data.intermediate.mask(data.y.index < 3, 7))


@pytest.mark.parametrize("seed", range(20))
def test_binary_bounds_match_the_closed_form(seed):
    types, cells, *_ = random_population(seed, 2)
    p = (cells @ types).reshape(2, 2, 2)
    event = p[..., 1].sum(axis=1)
    released = np.array([event.max(), 1 - p[:, 0, 0].max()])
    detained = np.array([p[:, 1, 1].max(), event.min()])
    numerators = np.array([p[0, 0, 0] - p[1, 0, 0], event[0] - event[1], p[1, 1, 1] - p[0, 1, 1]])
    shares = np.sort([1 - released, released - detained[::-1], detained])
    model = fit_table(skps.DecisionBounds(), p)
    np.testing.assert_allclose(model.bounds(), np.sort(numerators[:, None] / shares), atol=1e-6)
    np.testing.assert_allclose(model.share_bounds_, shares, atol=1e-9)
    np.testing.assert_allclose(model.signs()["estimate"], numerators, atol=1e-9)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.integers(2, 4))
def test_bounds_are_the_extremes_over_all_populations(seed, k):
    types, cells, risk, change = random_population(seed, k)
    table = fit_table(skps.DecisionBounds(), (cells @ types).reshape(2, k, 2)).summary()
    for stratum, (_, row) in enumerate(table.iterrows()):
        member = risk == stratum
        truth = types[member] @ change[member] / types[member].sum()
        assert row["lower"] <= row["lower_bound"] <= truth + 1e-9
        assert row["upper"] >= row["upper_bound"] >= truth - 1e-9
        assert (row["p_value"] < 0.05) == (row["lower"] > 0 or row["upper"] < 0)
        for sign, bound in ((1, row["lower_bound"]), (-1, row["upper_bound"])):
            # No population lies beyond the bound, and some lies beyond a value just inside it.
            beyond, inside = (
                linprog(sign * member * (change - value), A_eq=cells, b_eq=cells @ types).fun
                for value in (bound, bound + sign * 1e-3)
            )
            assert beyond > -1e-7
            assert inside < -1e-9


def test_bounds_test_zero_as_the_sign_does():
    data = skps.datasets.make_assisted_decisions(1500, rho=0.4, random_state=3)
    model = fit(skps.DecisionBounds(), data, False)
    p_values = model.summary()["p_value"]
    np.testing.assert_allclose(norm.isf(p_values), norm.isf(model.signs()["p_value"]), atol=0.15)
    alpha = p_values["risky"]
    assert model.conf_int(alpha=alpha * 0.99).loc["risky", "lower"] <= 0
    assert model.conf_int(alpha=alpha * 1.01).loc["risky", "lower"] > 0


def test_bounds_warn_when_the_advice_acts_on_the_event_itself(data):
    y = np.where(np.arange(len(data.y)) % 10, data.treatment, data.y)
    with pytest.warns(skps.AssumptionWarning, match="No population"):
        table = fit(skps.DecisionBounds(), data, False, y=y).summary()
    assert (table["lower"] <= table["upper"]).all()


def test_a_decision_that_always_prevents_the_event_leaves_the_risky_unknown(data):
    detained = data.intermediate > 0
    model = fit(skps.DecisionBounds(), data, False, y=data.y * ~detained, intermediate=detained)
    assert model.bounds().loc["risky"].tolist() == [0, 0]
    assert model.conf_int().loc["risky"].tolist() == [-1, 1]
