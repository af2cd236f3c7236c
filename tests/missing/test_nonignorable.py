import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, xlogy
from scipy.stats import chi2, norm

import skps
from benchmarks.speed.missing import plain_em
from skps import MissingOutcomeACE
from skps.datasets import make_missing_outcomes
from skps.missing._contrast import Contrast
from skps.missing._profile import cone_p_value
from skps.missing._sensitivity import depart

pytestmark = pytest.mark.filterwarnings("ignore::skps.SkpsWarning")

EXACT = [[280, 216, 304], [200, 540, 260]]
NEAR_ZERO = [[80, 349, 143], [72, 362, 114]]
THREE_ARMS = [[250, 210, 180, 360], [100, 210, 450, 240], [100, 420, 180, 300]]


def fit(rows, X=None, **options):
    return MissingOutcomeACE("nonignorable", **{"random_state": 0, **options}).fit(X, **rows)


def simulated(n=600, **design):
    data = make_missing_outcomes(n, **{"random_state": 0, **design})
    return {"y": data.y, "treatment": data.treatment}, data.X


@pytest.mark.parametrize(
    "name", ["synthetic_exact", "german_election_reconstructed", "seguro_stacked"]
)
def test_matches_r(published, name):
    rows, expected = published(name)
    model, best, formula = fit(rows), expected["constrained_mle"], expected["NInocov"]
    assert_allclose(model.effect(), best["ate"], atol=1e-6)
    assert_allclose(model.unconstrained_effect_, formula["ate"], rtol=1e-8)
    responses = [best["response_if_y0"], best["response_if_y1"]]
    assert_allclose(model.response_probabilities_, responses, atol=1e-5)
    means = [best["mean_control"], best["mean_treated"]]
    assert_allclose(model.outcome_probabilities_[1], means, atol=1e-5)
    assert model.summary()["on_boundary"].item() != formula["inside_parameter_space"]
    assert (model.assumption_p_value_ < 0.01) == (name == "seguro_stacked")
    if formula["inside_parameter_space"]:
        assert_allclose(model.summary()["std_error"], formula["se"], rtol=1e-6)


def test_warns_of_contradiction_and_of_weak_identification(expand):
    with pytest.warns(skps.AssumptionWarning, match="contradict.*1,000 gaps"):
        fit(expand([[100, 100, 800], [400, 400, 200]]))
    with pytest.warns(skps.WeakIdentificationWarning, match="weakly identified"):
        fit(expand(NEAR_ZERO))


def test_identical_arms_are_not_refused(expand):
    row = fit(expand([[100, 200, 90]] * 2)).summary().iloc[0]
    assert_allclose([row["estimate"], row["p_value"]], [0, 1], atol=1e-5)
    assert_allclose(row["lower"], -row["upper"], atol=1e-4)


def brute_profile(counts, effect, theta):
    """The highest log likelihood at an effect: a grid over the other parameters, then a polish."""

    def likelihood(point):
        share, *response = point
        control = max(0, -effect) + share * (1 - abs(effect))
        total = 0
        for row, mean, ratios in zip(
            counts, (control, control + effect), ((1, 1), theta), strict=True
        ):
            r0, r1 = (
                r * t / max(1, top) for r, t, top in zip(response, ratios, theta, strict=True)
            )
            cells = (1 - mean) * r0, mean * r1, 1 - (1 - mean) * r0 - mean * r1
            total += sum(xlogy(n, np.maximum(p, 1e-300)) for n, p in zip(row, cells, strict=True))
        return total

    grid = np.array(np.meshgrid(*[np.linspace(0.01, 0.99, 30)] * 3)).reshape(3, -1)
    starts = grid[:, np.argsort(likelihood(grid))[-4:]].T
    return -min(minimize(lambda p: -likelihood(p), s, bounds=[(0, 1)] * 3).fun for s in starts)


@pytest.mark.parametrize(
    ("counts", "theta"), [(EXACT, (1, 1)), (NEAR_ZERO, (1, 1)), (NEAR_ZERO, (0.62, 1))]
)
def test_interval_ends_where_the_global_profile_is_rejected(expand, counts, theta):
    row = fit(expand(counts)).sensitivity(theta0=theta[0], theta1=theta[1]).iloc[0]
    peak = brute_profile(counts, row["estimate"], theta)

    def root(effect):
        ratio = 2 * (peak - brute_profile(counts, effect, theta))
        return np.copysign(np.sqrt(ratio), row["estimate"] - effect)

    zero = root(0)
    assert_allclose(row["p_value"], chi2.sf(zero**2, 2), rtol=1e-3)
    for end, outward in ((row["lower"], -1), (row["upper"], 1)):
        assert_allclose(cone_p_value(root(end), zero, 2), 0.05, rtol=0.01)
        assert all(cone_p_value(root(end + outward * d), zero, 2) < 0.05 for d in (0.01, 0.05))


@pytest.mark.parametrize("distance", [0, 0.3, 1, 4])
def test_cone_p_value_holds_its_level(distance):
    radius = np.hypot(*np.random.default_rng(0).normal([distance, 0], size=(2000, 2)).T)
    assert np.mean([cone_p_value(r - distance, r, 2) < 0.1 for r in radius]) < 0.115
    assert_allclose(cone_p_value(2, 8, 2), 2 * norm.sf(2))


@pytest.mark.parametrize("gamma", [(1, 1), (2, 0.7)])
def test_matches_plain_em(gamma):
    rows, X = simulated()
    table = fit(rows, X).sensitivity(gamma0=gamma[0], gamma1=gamma[1], alpha=None)
    plain = plain_em(X.to_numpy(), *(np.asarray(v) for v in rows.values()), gamma, 1e-6)
    assert_allclose(table["estimate"], plain[0], atol=1e-4)


@pytest.mark.parametrize("response", ["levels", "linear"])
@pytest.mark.parametrize("kind", ["theta", "gamma"])
def test_derivatives_match_differences(expand, response, kind):
    rng = np.random.default_rng(0)
    main = fit(expand(np.array(THREE_ARMS) // 10), rng.normal(size=(300, 2)), response=response)
    model = depart(main._selection.model, kind, 0.8, 1.3)
    theta = rng.normal(size=(1, model.n_parameters))
    steps = 1e-6 * np.eye(model.n_parameters)
    for expansion in (model.loss, Contrast(model.table, 2, model.table.position).expand):
        _, gradient, hessian = expansion(theta)
        up, down = (expansion(theta + s * steps[: gradient.size]) for s in (1, -1))
        assert_allclose(gradient[0], (up[0] - down[0]) / 2e-6, atol=1e-7)
        hessian = hessian() if callable(hessian) else hessian
        assert_allclose(hessian[0], (up[1] - down[1]) / 2e-6, atol=1e-6)


def test_finds_a_higher_mode_on_the_boundary():
    rows, X = simulated(150, effect=0.02, response=(0.55, 0.75), random_state=60)
    arrays = [np.asarray(values) for values in (X, *rows.values())]
    edge = np.array([[0.3, 1, 0, 0, 0], [12, 0, 0, 0, 0]])
    model = fit(rows, X)
    assert model.on_boundary_
    assert_allclose(model.effect(), plain_em(*arrays, start=edge)[0], atol=1e-3)
    assert (
        np.ptp(Contrast(model._selection.model.table, 1, np.arange(2))(model._selection.modes))
        > 0.02
    )


def test_three_arms_and_three_levels(expand):
    model = fit(expand(THREE_ARMS))
    assert_allclose(model.response_probabilities_, [0.5, 0.7, 0.9], atol=1e-7)
    assert_allclose(model.effect(), [0.6, 0.3], atol=1e-7)
    assert (model.conf_int().diff().iloc[1].abs() > 0.1).all()


def test_linear_response_needs_only_two_arms(expand):
    chances = np.array([[0.4, 0.3, 0.2, 0.1], [0.1, 0.2, 0.3, 0.4]])
    seen = np.round(20_000 * chances * expit(0.6 * np.arange(4))).astype(int)
    model = fit(expand(np.c_[seen, 20_000 - seen.sum(axis=1)]), response="linear")
    assert_allclose(model.effect(), 1, atol=1e-3)
    assert_allclose(model.response_probabilities_, expit(0.6 * np.arange(4)), atol=1e-3)


def test_three_arms_and_four_levels_are_refused(expand):
    rows = expand([[28, 21, 14, 7, 30], [7, 28, 21, 14, 30], [14, 7, 28, 21, 30]])
    with pytest.raises(skps.NotIdentifiedError, match=r"4 levels.*3 arms.*rank at most 3"):
        fit(rows)


def test_theta_matches_the_closed_form_and_the_ranges(expand):
    model = fit(expand(EXACT))
    (a00, a01), (a10, a11) = np.array(EXACT)[:, :2] / [[800], [1000]]
    w1 = (a00 - a10 / 1.1) / (a00 * a11 / 0.95 - a01 * a10 / 1.1)
    table = model.sensitivity(theta0=[1.1, 3], theta1=0.95)
    assert_allclose(table["estimate"][0], (a11 / 0.95 - a01) * w1)
    assert table["feasible"].tolist() == [True, False]
    assert_allclose(model.theta_ranges_, [[200 / 460, 584 / 280], [540 / 800, 520 / 216]])
    assert_allclose(table[["lower_bound", "upper_bound"]], [[-0.11, 0.53]] * 2)


@pytest.mark.parametrize(("n_features", "name"), [(0, "theta"), (2, "gamma")])
def test_sensitivity_holds_the_main_fit_and_stays_within_the_bounds(n_features, name):
    model = fit(*simulated(n_features=n_features))
    table = model.sensitivity(alpha=None)
    assert table["estimate"].between(table["lower_bound"] - 1e-6, table["upper_bound"] + 1e-6).all()
    columns = ["estimate", "std_error", "lower", "upper", "p_value"]
    assert_allclose(model.sensitivity(**{f"{name}0": 1})[columns], model.summary()[columns])


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.sampled_from([0, 1, 5, 40, 300]), min_size=6, max_size=6))
def test_any_table_gives_probabilities_and_an_ordered_interval(expand, cells):
    counts = np.reshape(cells, (2, 3)) + np.array([[5, 0, 0], [0, 5, 0]])[:: 1 - 2 * (cells[0] % 2)]
    model = fit(expand(counts))
    row = model.summary().iloc[0]
    low, high = skps.MissingOutcomeBounds().fit(None, **expand(counts)).bounds().iloc[0]
    assert -1 <= row["lower"] < row["estimate"] + 1e-6
    assert row["estimate"] - 1e-6 < row["upper"] <= 1
    assert low - 1e-6 <= row["estimate"] <= high + 1e-6
    assert model.response_probabilities_.between(0, 1).all()
    assert_allclose(model.outcome_probabilities_.sum(axis=1), 1)


@pytest.mark.parametrize("method", ["ml", "gibbs"])
def test_p_value_agrees_with_the_interval(expand, method):
    model = fit(expand(NEAR_ZERO), method=method, random_state=0)
    p_value = model.summary()["p_value"].item()
    lower = [model.conf_int(alpha=p_value * factor)["lower"].item() for factor in (0.99, 1.01)]
    assert lower[0] <= 0 < lower[1]


@pytest.mark.parametrize("n_features", [0, 2])
@pytest.mark.parametrize(("method", "tolerance"), [("ml", 0.002), ("gibbs", 0.03)])
def test_copies_in_a_cluster_add_no_information(n_features, method, tolerance):
    rows, X = simulated(400, n_features=n_features)
    copies = np.repeat(np.arange(400), 3)
    tripled = {name: values.to_numpy()[copies] for name, values in rows.items()}
    options = {"method": method, "n_draws": 1600, "random_state": 0}
    model = fit({**tripled, "cluster": copies}, X if X is None else X.to_numpy()[copies], **options)
    assert_allclose(model.conf_int(), fit(rows, X, **options).conf_int(), atol=tolerance)


def test_weights_are_sampling_weights(expand):
    rows = expand(25 * np.array([[70, 216, 304], [50, 540, 260]]))
    weights = np.where(rows["y"] == 0, 4.0, 1)
    model = fit({**rows, "sample_weight": weights})
    assert_allclose(model.effect(), 0.3)
    assert_allclose(fit({**rows, "sample_weight": 1e6 * weights}).conf_int(), model.conf_int())
    row = model.summary().iloc[0]
    assert row["std_error"] > 1.3 * fit(expand(25 * np.array(EXACT))).summary()["std_error"].item()
    assert_allclose(row["upper"] - row["lower"], 2 * 1.96 * row["std_error"], rtol=0.01)


def test_known_propensities_undo_unequal_assignment():
    rows, X = simulated(40_000, n_features=1)
    treated = np.where(X["x0"] > 0, 0.8, 0.2)
    keep = np.random.default_rng(1).random(len(X)) < np.where(
        rows["treatment"], treated, 1 - treated
    )
    y = make_missing_outcomes(40_000, n_features=1, random_state=0).truth["complete"]
    y = y.where(np.random.default_rng(2).random(len(X)) < 0.5 + 0.4 * y)
    rows = {"y": y[keep], "treatment": rows["treatment"][keep]}
    assert fit(rows).effect().item() > 0.4
    assert_allclose(fit({**rows, "propensity": treated[keep]}).effect(), 0.3, atol=0.03)


def test_recoding_changes_only_sign_and_scale():
    rows, X = simulated(effect=0.1)
    lower, upper = fit(rows, X).conf_int().iloc[0]
    recoded = {"y": 1e9 * rows["y"] + 5, "treatment": rows["treatment"].map({0: "a", 1: "b"})}
    other = fit(recoded, (1e-6 * X).assign(copy=X["x0"], one=1), control="b")
    assert_allclose(other.conf_int().loc["a vs b"] / 1e9, [-upper, -lower], atol=1e-4)


def test_gibbs_matches_importance_sampling_from_the_prior(expand):
    counts = np.array([[10, 9, 11], [6, 16, 8]])
    control, treated, r0, r1 = np.random.default_rng(0).random((4, 400_000))
    weight = 1.0
    for mean, row in zip((control, treated), counts, strict=True):
        cells = np.array([(1 - mean) * r0, mean * r1, 1 - (1 - mean) * r0 - mean * r1])
        weight *= np.exp(row @ np.log(cells))
    limits = np.quantile(treated - control, [0.025, 0.975], weights=weight, method="inverted_cdf")
    model = fit(expand(counts), method="gibbs", n_draws=16_000, random_state=0)
    assert_allclose(model.effect(), np.average(treated - control, weights=weight), atol=0.01)
    assert_allclose(model.conf_int().iloc[0], limits, atol=0.02)
    assert_allclose(model.response_probabilities_[1], np.average(r1, weights=weight), atol=0.03)


@pytest.mark.parametrize("method", ["ml", "gibbs"])
def test_same_answer_after_pickling_and_on_more_workers(expand, method):
    one, two = (fit(expand(NEAR_ZERO), method=method, random_state=0, n_jobs=n) for n in (1, 2))
    one.conf_int(alpha=0.3)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(one)).summary(), two.summary())
    assert_allclose(two.sensitivity(theta0=[1, 1.2])["lower"][0], one.conf_int()["lower"])


def test_score_is_the_held_out_log_likelihood(expand):
    chances = np.array(EXACT) / [[800], [1000]]
    expected = np.average(np.log(chances), weights=NEAR_ZERO)
    assert_allclose(fit(expand(EXACT)).score(None, **expand(NEAR_ZERO)), expected)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"theta0": 1, "gamma1": 2}, "not both"),
        ({"theta0": 2}, "without covariates"),
        ({"gamma1": [1, -2]}, "gamma1=-2"),
        ({"gamma0": []}, "gamma0"),
        ({"alpha": 0.95}, "error level"),
    ],
)
def test_bad_grids(grid, message):
    with pytest.raises(skps.InputError, match=message):
        fit(*simulated()).sensitivity(**grid)


def test_refusals():
    rows, X = simulated(100)
    with pytest.raises(skps.NotIdentifiedError, match="discrete outcome"):
        fit({**rows, "y": rows["y"] + X["x0"]}, response="linear")
    with pytest.raises(skps.InputError, match="fewer columns"):
        fit(rows, np.random.default_rng(0).normal(size=(100, 20)))
    with pytest.raises(skps.InputError, match="outcome_model='forest' does not apply"):
        fit(rows, X, outcome_model="forest")


@pytest.mark.filterwarnings("ignore::skps.WeakIdentificationWarning")
def test_confounding_that_the_logistic_model_lacks_is_weighted_away():
    rng = np.random.default_rng(0)
    x = rng.integers(-1, 2, size=6000)
    treatment = rng.random(6000) < np.where(x, 0.7, 0.3)
    y = rng.random(6000) < np.where(x, 0.7, 0.3)
    y = np.where(rng.random(6000) < 0.6 + 0.3 * y, y, np.nan)
    model = fit({"y": y, "treatment": treatment}, x[:, None])
    lower, upper = model.conf_int().iloc[0]
    assert model.propensity_weighted_
    assert -0.07 < lower < 0 < upper < 0.07
    assert not fit(*simulated(random_state=1)).propensity_weighted_
