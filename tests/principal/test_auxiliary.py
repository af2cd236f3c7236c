import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear, minimize

import skps
from skps.datasets import make_multiple_trials, make_surrogate_paradox
from skps.principal._auxiliary._distance import box_step

LEVELS = np.array([[0, 0, 1, 1], [1, 0, 1, 0]])
MONOTONICITY = {"defiers": None}
LINEAR = dict.fromkeys(("outcome_model", "intermediate_model", "treatment_model"), "linear")


def fit(model, data, X=None, **changes):
    roles = {role: data[role] for role in ("y", "treatment", "intermediate", "auxiliary")} | changes
    return model.set_params(random_state=0).fit(X, **roles)


def estimate(data, **changes):
    return fit(skps.AuxiliaryPrincipalEffect(), data, **changes)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("design", ["monotone", "one_sided", "defiers", "three_levels"])
def test_recovers_the_truth(design, binary):
    data = make_multiple_trials(60_000, design=design, binary=binary, random_state=0)
    model = fit(skps.AuxiliaryPrincipalEffect(monotonicity=MONOTONICITY.get(design, "auto")), data)
    pd.testing.assert_series_equal(model.effect(), data.truth, atol=0.04, check_names=False)
    np.testing.assert_allclose(model.strata_["estimate"], data.shares, atol=0.02)
    assert model.strata_["estimate"].sum() == pytest.approx(1)
    np.testing.assert_allclose(model.means_[1] - model.means_[0], model.effect())


@pytest.mark.parametrize("design", ["monotone", "one_sided"])
def test_a_treatment_that_lowers_the_intermediate(design):
    data = make_multiple_trials(5000, design=design, random_state=0)
    swap = {"never_taker": "always_taker", "always_taker": "never_taker"}
    expected = estimate(data).summary().rename(swap)
    lowered = estimate(data, intermediate=1 - data.intermediate).summary()
    pd.testing.assert_frame_equal(lowered, expected, check_like=True, rtol=0.01, atol=1e-3)


def test_covariates_remove_confounding():
    data = make_multiple_trials(30_000, n_trials=3, binary=False, randomized=False, random_state=0)
    assert (estimate(data).effect() - data.truth).mean() > 0.03
    adjusted = fit(skps.AuxiliaryPrincipalEffect(**LINEAR), data, data.X)
    np.testing.assert_allclose(adjusted.effect(), data.truth, atol=0.025)


def test_many_small_trials_with_a_skewed_outcome_give_unbiased_means():
    data = make_multiple_trials(6000, n_trials=30, binary=False, random_state=0)
    y = np.random.default_rng(0).lognormal(-0.5, 1, 6000)
    model = estimate(data, y=y)
    mean = model.strata_["estimate"] @ model.means_.mean(axis=1)
    assert mean == pytest.approx(y.mean(), abs=0.02)


def test_a_noisy_trial_gets_little_weight():
    data = make_multiple_trials(5000, binary=False, random_state=0)
    noise = (data.auxiliary == 0) * np.random.default_rng(1).normal(size=5000)
    errors = [estimate(data, y=y).summary()["std_error"] for y in (data.y, data.y + noise)]
    assert (errors[1] < 1.4 * errors[0]).all()


def test_one_sided_binary_case_solves_two_equations():
    data = make_multiple_trials(4000, design="one_sided", n_trials=2, binary=False, random_state=0)
    treated, s, y, w = data.treatment == 1, data.intermediate, data.y, data.auxiliary
    # Equal means in the treated cells leave the spare moments nothing to correct.
    data.y = y = y.mask(treated, y - y.groupby([treated, s, w]).transform("mean") + 0.5)
    theta = pd.crosstab(w[treated], s[treated], normalize="index")
    control = np.linalg.solve(theta, y[~treated].groupby(w).mean())
    np.testing.assert_allclose(estimate(data).means_[0], control[::-1], atol=1e-5)


def test_agrees_with_maximum_likelihood():
    data = make_multiple_trials(3000, n_trials=4, random_state=0)
    codes = 8 * data.auxiliary + 4 * data.treatment + 2 * data.intermediate + data.y
    counts, member = np.bincount(codes, minlength=32), np.eye(2)[LEVELS[:, :3]]

    def loss(x):
        shares = np.exp(np.c_[x[6:].reshape(4, 2), np.zeros(4)])
        means = np.stack([1 - x[:6], x[:6]], axis=-1).reshape(2, 3, 2)
        cells = np.einsum("lu,zus,zuy->lzsy", shares / shares.sum(axis=1)[:, None], member, means)
        return -counts @ np.log(cells.ravel())

    limits = [(0.01, 0.99)] * 6 + [(-6, 6)] * 8
    best = minimize(loss, np.full(14, 0.5), bounds=limits, tol=1e-13).x
    np.testing.assert_allclose(estimate(data).means_.T, best[:6].reshape(2, 3), atol=2e-3)


@pytest.mark.filterwarnings("ignore::skps.WeakIdentificationWarning")
@pytest.mark.parametrize("seed", range(5))
def test_three_trials_identify_a_random_population_with_defiers(seed):
    rng = np.random.default_rng(seed)
    shares, means = rng.dirichlet([2] * 4, 3), rng.uniform(0.05, 0.95, (2, 4))
    w, z, u, y = np.repeat(np.indices((3, 2, 4, 2)).reshape(4, -1), 200, axis=1)
    weights = shares[w, u] * np.where(y, means[z, u], 1 - means[z, u])
    model = skps.AuxiliaryPrincipalEffect(monotonicity=None, random_state=0)
    model.fit(None, y, treatment=z, intermediate=LEVELS[z, u], auxiliary=w, sample_weight=weights)
    np.testing.assert_allclose(model.effect(), means[1] - means[0], atol=1e-3)
    assert model.fit_test_["df"] == 1


@pytest.mark.parametrize("seed", range(10))
def test_box_step_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(12, 8)), rng.normal(size=12)
    low, high = -0.3 * rng.integers(2, size=8), rng.uniform(0.01, 0.5, 8)
    expected = lsq_linear(A, b, (low, high), method="bvls").x
    np.testing.assert_allclose(box_step(A.T @ A, -b @ A, low, high), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("design", "n_trials", "least"), [("monotone", 1, 2), ("defiers", 2, 3), ("three_levels", 2, 3)]
)
def test_too_few_levels(design, n_trials, least):
    data = make_multiple_trials(1000, design=design, n_trials=n_trials, random_state=0)
    with pytest.raises(skps.NotIdentifiedError, match=f"too few levels.*at least {least}"):
        fit(skps.AuxiliaryPrincipalEffect(monotonicity=MONOTONICITY.get(design, "auto")), data)


def test_refusals():
    data = make_multiple_trials(1000, design="one_sided", random_state=0)
    with pytest.raises(skps.NotIdentifiedError, match=r"No stratum .* can produce the \d+ rows"):
        fit(skps.AuxiliaryPrincipalEffect(monotonicity="decreasing"), data)
    with pytest.raises(skps.NotIdentifiedError, match="fewer than 5 rows in one arm: 9"):
        estimate(data, auxiliary=data.auxiliary.mask(data.y.index < 6, 9))
    with pytest.raises(skps.InputError, match="1,000 levels"):
        estimate(data, auxiliary=data.X["x1"])
    with pytest.raises(skps.InputError, match="the trials themselves"):
        estimate(data, cluster=data.auxiliary)


def test_the_default_surrogate_evaluation_says_what_a_single_trial_needs():
    with pytest.raises(skps.InputError, match=r"single trial.*TriplyRobustPrincipalEffect"):
        fit(skps.SurrogateEvaluation(), make_multiple_trials(500, random_state=0), auxiliary=None)


def test_identical_mixtures_fail_the_rank_condition():
    data = make_multiple_trials(5000, separation=0, random_state=0)
    with pytest.warns(skps.WeakIdentificationWarning, match="rank condition is weak"):
        limits = estimate(data).conf_int()
    assert (limits["upper"] - limits["lower"] > 0.4).all()


def test_trials_that_affect_the_outcome_fail_the_test_of_fit():
    data = make_multiple_trials(5000, binary=False, random_state=0)
    assert estimate(data).fit_test_["df"] == 14
    with pytest.warns(skps.AssumptionWarning, match="does not fit all 5 levels"):
        estimate(data, y=data.y + 0.2 * (data.auxiliary == 2))


def test_defiers_contradict_monotonicity(recwarn):
    estimate(make_multiple_trials(5000, design="defiers", random_state=0))
    assert "lowers intermediate in" in str(recwarn.pop(skps.MonotonicityWarning).message)


def test_the_paradox_example():
    data = make_surrogate_paradox(10)
    expected = [0.2, -0.02, -0.2, 0.02]
    np.testing.assert_allclose(skps.surrogate_effects(data.shares, data.truth), expected)
    with pytest.raises(skps.InputError, match="add up to 1"):
        skps.surrogate_effects(100 * data.shares, data.truth)


@pytest.mark.parametrize("flip", [None, "y", "intermediate", "treatment"])
def test_the_paradox_is_flagged_from_rows_however_they_are_coded(flip):
    data = make_surrogate_paradox(100_000, random_state=0)
    model = fit(skps.SurrogateEvaluation(), data, **({flip: 1 - data[flip]} if flip else {}))
    assert model.paradox() == "present"
    assert model.criteria()["verdict"].tolist() == ["supported"] * 4 + ["refuted"]
    np.testing.assert_allclose(model.effect().abs(), [0.2, 0.02, 0.2, 0.02], rtol=0.3)


def test_a_sound_surrogate_passes_unless_the_margin_is_too_fine_to_show_it():
    data = make_multiple_trials(100_000, design="defiers", random_state=0)
    assert fit(skps.SurrogateEvaluation(), data).paradox() == "ruled out"
    model = fit(skps.SurrogateEvaluation(margin=0.005), data)
    assert set(model.criteria().loc["necessity", "verdict"]) == {"inconclusive"}
    assert model.paradox() == "inconclusive"


def test_any_estimator_of_all_the_strata_serves():
    data = make_multiple_trials(20_000, random_state=0)
    inner = skps.TriplyRobustPrincipalEffect(**LINEAR)
    model = fit(
        skps.SurrogateEvaluation(inner, margin=0.01, **LINEAR), data, data.X, auxiliary=None
    )
    verdicts = model.criteria()["verdict"]
    assert verdicts["no_paradox"].item() == "assumed"
    assert verdicts["necessity", "never_taker"] == "refuted"
    assert model.paradox() == "possible"
    assert model.effect()["complier_plus_defier"] == model.estimator_.effect()["complier"]
    assert not hasattr(inner, "strata_")
    with pytest.raises(skps.InputError, match="with effects for 'complier'"):
        fit(skps.SurrogateEvaluation(skps.ComplierEffect()), data, auxiliary=None)


def test_prentice_contrasts_match_statsmodels():
    from statsmodels.formula.api import ols

    data = make_multiple_trials(3000, random_state=0)
    model = skps.SurrogateEvaluation(skps.AuxiliaryPrincipalEffect(**LINEAR), **LINEAR)
    table = fit(model, data, data.X, propensity=0.5).prentice_test()
    frame = data.X.assign(y=data.y, z=data.treatment, w=data.auxiliary)
    for level, rows in frame.groupby(data.intermediate):
        expected = ols("y ~ z + x0 + x1 + C(w)", rows).fit(cov_type="HC0")
        assert table.loc[level, "estimate"] == pytest.approx(expected.params["z"])
        assert table.loc[level, "std_error"] == pytest.approx(expected.bse["z"], rel=1e-3)
