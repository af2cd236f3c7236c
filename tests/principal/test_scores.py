import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skps
from skps import PrincipalScoreWeighting, TriplyRobustPrincipalEffect
from skps.datasets import make_principal_strata

MODELS = ("treatment_model", "intermediate_model", "outcome_model")
PLAIN = dict.fromkeys(MODELS, "linear") | {"cv": None, "clip": 0}
DATA = make_principal_strata(800, randomized=False, random_state=0)
both = pytest.mark.parametrize(
    "model",
    [
        PrincipalScoreWeighting(n_bootstrap=40, random_state=0),
        PrincipalScoreWeighting(scores="joint", adjust=True, n_bootstrap=20, cv=2, random_state=0),
        TriplyRobustPrincipalEffect(**dict.fromkeys(MODELS, "linear"), n_repeats=2, random_state=0),
    ],
    ids=["weighting", "joint", "robust"],
)


def fit(model, data=DATA, **changes):
    given = {name: data[name] for name in ("X", "y", "treatment", "intermediate")}
    return clone(model).fit(**given | changes)


@pytest.fixture
def study(real_data, reference):
    def read(name):
        frame, values = real_data(f"{name}.csv"), reference(f"principal_scores_{name}.json")
        roles = {
            "flu_shot": ("outcome", "assign", "receive"),
            "jobs2": ("job_seek", "treat", "comply"),
            "card": ("lwage", "nearc4", "educ > 12"),
        }[name]
        data = dict(zip(("y", "treatment", "intermediate"), map(frame.eval, roles), strict=True))
        return data | {"X": frame[values["covariates"]]}, values

    return read


@pytest.mark.parametrize("name", ["flu_shot", "card", "jobs2"])
def test_matches_pace(study, name):
    data, values = study(name)
    pace = pd.DataFrame(values.get("pace") or values["pace_one_sided"]).T
    pace = pace.map(lambda x: x["estimate"] if isinstance(x, dict) else x)
    robust = fit(TriplyRobustPrincipalEffect(**PLAIN), data)
    table = robust.compare_estimators()
    assert_allclose(table.iloc[:, 1:], pace.iloc[:, 1:], atol=1e-7)
    normalized = fit(PrincipalScoreWeighting(clip=0, n_bootstrap=2), data).effect()
    assert_allclose(normalized, pace["weighting_normalised"], atol=1e-7)
    plain = fit(PrincipalScoreWeighting(clip=0, n_bootstrap=2, normalize=False), data).effect()
    assert_allclose(plain, table["weighting"], atol=1e-9)

    # In a cell with one stratum, pace divides by the arm's raw proportion and not by the share.
    z, s, y = (np.asarray(data[k], float) for k in ("treatment", "intermediate", "y"))
    X = pd.get_dummies(data["X"], drop_first=True, dtype=float)
    chance = skps.LinearLearner().fit(X, z).predict(X)
    shares = robust.strata_["estimate"]
    total = np.mean(z * (1 - s) * y / chance)
    plain["never_taker"] += total / (1 - s[z == 1].mean()) - total / shares["never_taker"]
    if "always_taker" in plain:
        total = np.mean((1 - z) * s * y / (1 - chance))
        plain["always_taker"] -= total / s[z == 0].mean() - total / shares["always_taker"]
    assert_allclose(plain, pace["weighting"], atol=1e-7)


def test_bootstrap_errors_agree_with_pace(study):
    data, values = study("flu_shot")
    errors = fit(PrincipalScoreWeighting(clip=0, random_state=0), data).summary()["std_error"]
    expected = [row["weighting_normalised"]["bootstrap_se"] for row in values["pace"].values()]
    assert_allclose(errors, expected, rtol=0.15)


def test_the_divisor_of_pace_is_biased_by_confounding_and_ours_is_not():
    data = make_principal_strata(40_000, randomized=False, random_state=5)
    model = fit(PrincipalScoreWeighting(normalize=False, n_bootstrap=2), data)
    assert_allclose(model.effect(), data.truth, atol=0.1)
    z, s, share = data.treatment, data.intermediate, model.strata_["estimate"]["never_taker"]
    total = np.mean(z * (1 - s) * data.y / data.propensity)
    assert total / (1 - s[z == 1].mean()) - total / share > 0.5


def ding_lu(data, adjust, n_bootstrap=2):
    model = PrincipalScoreWeighting(
        scores="joint", normalize=False, adjust=adjust, clip=0, n_bootstrap=n_bootstrap
    ).set_params(random_state=0)
    return fit(model, data, propensity=round(data["treatment"].mean(), 1))


@pytest.mark.parametrize(("name", "keys"), [("flu_shot", "CNA"), ("jobs2", "CN")])
def test_matches_ding_and_lu(study, name, keys):
    data, values = study(name)
    if name == "flu_shot":
        neutral, *tilted = values["ding_lu"]["exact_mle"]["effects"]
        ratios = {"treated_ratio": tilted[0]["ep1"], "control_ratio": tilted[0]["ep0"]}
    else:
        neutral, tilted = values["ding_lu"][0], values["sensitivity_from_formula"]
        ratios = {"control_ratio": [row["ep"] for row in tilted]}
    model = ding_lu(data, adjust=False)
    assert_allclose(model.effect(), [neutral[f"{k}ACE"] for k in keys], atol=1e-6)
    estimates = model.sensitivity(**ratios)["estimate"]
    assert_allclose(estimates, [row[f"{k}ACE"] for row in tilted for k in keys], atol=1e-6)
    adjusted = ding_lu(data, adjust=True).effect()
    assert_allclose(adjusted, [neutral[f"{k}ACE.reg"] for k in keys], atol=1e-6)


def test_joint_scores_match_ding_and_lu(study):
    data, values = study("flu_shot")
    scores = ding_lu(data, adjust=False).predict_strata(data["X"])
    expected = values["ding_lu"]["exact_mle"]
    assert_allclose(scores.mean().iloc[[0, 2, 1]], expected["mean_scores_10_11_00"], atol=1e-6)
    design = np.c_[np.ones(len(scores)), data["X"]]
    for kind, code in (("always_taker", "11"), ("never_taker", "00")):
        log_odds = np.log(scores[kind] / scores["complier"])
        assert_allclose(log_odds, design @ expected[f"coef_{code}_vs_10"], atol=1e-5)


@pytest.mark.parametrize(("adjust", "suffix"), [(False, ""), (True, ".reg")])
def test_bootstrap_errors_agree_with_ding_and_lu(study, adjust, suffix):
    data, values = study("jobs2")
    errors = ding_lu(data, adjust, n_bootstrap=300).summary()["std_error"]
    expected = [values["ding_lu_bootstrap_se"][f"{k}ACE{suffix}"] for k in "CN"]
    assert_allclose(errors, expected, rtol=0.15)


@pytest.mark.parametrize("wrong", [MODELS[:1], MODELS[1:2], MODELS[2:], MODELS[::2]])
@pytest.mark.filterwarnings("ignore:With cv=None")
def test_one_wrong_model_is_harmless_and_two_are_not(wrong):
    data = make_principal_strata(60_000, randomized=False, random_state=1)
    model = TriplyRobustPrincipalEffect(**PLAIN | dict.fromkeys(wrong, DummyRegressor()))
    error = (fit(model, data).effect() - data.truth).abs().max()
    assert error < 0.05 if len(wrong) == 1 else error > 0.15


def departed(n, treated_ratio, control_ratio, defier_ratio):
    """A population with a binary covariate, in which the stated departures are true."""
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=n)
    z = rng.random(n) < 0.4 + 0.2 * x
    compliers, always = 0.3 + 0.15 * x, 0.3 - 0.15 * x
    edges = np.cumsum([compliers, always, defier_ratio * compliers], axis=0)
    names = np.array(["complier", "always_taker", "defier", "never_taker"])
    code = (rng.random(n) > edges).sum(axis=0)
    treated = np.array([4 * treated_ratio, 4, 3, 3])[code] * (1 + x)
    control = np.array([2 * control_ratio, 1, 1, 2])[code] * (1 + 2 * x)
    data = {
        "X": x[:, None],
        "y": np.where(z, treated, control) + rng.normal(size=n),
        "treatment": z,
        "intermediate": np.where(z, code < 2, (code == 1) | (code == 2)),
    }
    return data, pd.Series(treated - control).groupby(names[code]).mean()


@pytest.mark.parametrize(
    "model",
    [
        PrincipalScoreWeighting(n_bootstrap=2),
        PrincipalScoreWeighting(n_bootstrap=2, adjust=True),
        TriplyRobustPrincipalEffect(**PLAIN),
    ],
)
def test_sensitivity_recovers_the_truth_at_the_true_departure(model):
    departure = {"treated_ratio": 1.4, "control_ratio": 0.6, "defier_ratio": 0.2}
    data, truth = departed(100_000, **departure)
    model = fit(model, data)
    estimates = model.sensitivity(**departure).set_index("stratum")["estimate"]
    assert_allclose(estimates[truth.index], truth, atol=0.1)
    assert abs(model.effect()["complier"] - truth["complier"]) > 1


def test_influence_errors_under_a_departure_match_the_bootstrap():
    """With a saturated covariate the two estimators are the same function of the data."""
    departure = {"treated_ratio": 2.0, "control_ratio": 0.4, "defier_ratio": 0.1}
    data, _ = departed(3000, **departure)
    robust = fit(TriplyRobustPrincipalEffect(**PLAIN), data).sensitivity(**departure)
    model = PrincipalScoreWeighting(n_bootstrap=600, random_state=0)
    weighting = fit(model, data).sensitivity(**departure)
    assert_allclose(robust["estimate"], weighting["estimate"], atol=1e-6)
    assert_allclose(robust["std_error"], weighting["std_error"], rtol=0.1)


@both
def test_sensitivity_passes_through_the_fit_and_survives_pickling(model):
    model = fit(model, cluster=np.arange(800) // 4, sample_weight=1 + np.arange(800) % 3)
    table = pickle.loads(pickle.dumps(model)).sensitivity()
    neutral = table.query("treated_ratio == 1 and control_ratio == 1 and defier_ratio == 0")
    assert_allclose(neutral.iloc[:, 4:], model.summary())
    assert table["stratum"].unique().tolist() == [*DATA.truth.index, "defier"]


@pytest.mark.parametrize("cv", [None, 3])
def test_batched_bootstrap_equals_refitting_a_classifier(cv):
    logit = make_pipeline(StandardScaler(), LogisticRegression(C=1e10, solver="newton-cholesky"))
    roles = {"cluster": np.arange(800) // 2, "sample_weight": 1 + np.arange(800) % 2}
    fast = PrincipalScoreWeighting(cv=cv, n_bootstrap=6, random_state=0)
    slow = clone(fast).set_params(intermediate_model=logit, treatment_model=logit, n_jobs=2)
    fast, slow = fit(fast, **roles), fit(slow, **roles)
    assert_allclose(fast.summary(), slow.summary(), atol=2e-3)
    assert_allclose(fast.predict_strata(DATA.X), slow.predict_strata(DATA.X), atol=2e-3)


def test_probabilities_of_zero_do_not_blow_up():
    model = PrincipalScoreWeighting(
        intermediate_model=KNeighborsClassifier(4), n_bootstrap=5, random_state=0
    )
    assert (fit(model).effect() - DATA.truth).abs().max() < 1


@both
def test_recoding_the_treatment_changes_only_the_sign(model):
    original = fit(model)
    with pytest.warns(skps.MonotonicityWarning, match=r"lowers the intermediate.* of \d+ rows"):
        recoded = fit(model, treatment=1 - DATA.treatment)
    assert_allclose(recoded.conf_int(), -original.conf_int().iloc[:, ::-1], atol=1e-4)
    assert_allclose(recoded.strata_, original.strata_, atol=1e-4)


@both
@settings(derandomize=True, deadline=None, max_examples=4)
@given(scale=st.sampled_from([1e-9, 1e9]), shift=st.floats(-100, 100))
def test_equivariant_and_shares_add_up(model, scale, shift):
    original, moved = fit(model), fit(model, y=scale * (DATA.y + shift))
    assert_allclose(moved.conf_int() / scale, original.conf_int(), atol=1e-6)
    assert moved.strata_["estimate"].sum() == pytest.approx(1)
    scores = moved.predict_strata(DATA.X * 5)
    assert scores.min().min() >= 0
    assert_allclose(scores.sum(axis=1), 1)


@both
def test_designs_are_recognised(model):
    one_sided = make_principal_strata(3000, one_sided=True, random_state=2)
    truncated = make_principal_strata(3000, truncated=True, random_state=2)
    mirrored = one_sided | {k: 1 - one_sided[k] for k in ("treatment", "intermediate")}
    for data in (one_sided, truncated):
        fitted = fit(model, data)
        pd.testing.assert_series_equal(fitted.effect(), data.truth, check_names=False, atol=0.15)
        assert_allclose(fitted.strata_["estimate"][data.shares.index], data.shares, atol=0.04)
    assert fit(model, mirrored).effect().index.tolist() == ["complier", "always_taker"]


def test_profile_matches_the_latent_strata():
    data = make_principal_strata(40_000, randomized=False, random_state=3)
    profile = fit(TriplyRobustPrincipalEffect(**PLAIN), data).profile_
    assert_allclose(
        profile.iloc[:, :3].T, data.X.groupby(data.strata, observed=True).mean(), atol=0.03
    )
    assert_allclose(profile["overall"], data.X.mean())


def test_balance_finds_a_model_that_is_too_poor():
    model = PrincipalScoreWeighting(n_bootstrap=50, random_state=0)
    data = make_principal_strata(3000, randomized=False, random_state=4)
    assert fit(model, data).balance()["p_value"].min() > 1e-3
    poor = fit(model.set_params(intermediate_model=DummyRegressor()), data).balance()
    assert poor.loc[("never_taker", "x1"), "p_value"] < 1e-3


@both
@pytest.mark.filterwarnings("ignore::skps.WeakIdentificationWarning")
def test_a_subgroup_that_moves_the_other_way_is_reported(model):
    rng = np.random.default_rng(0)
    chance = expit(DATA.treatment * (1 + 5 * DATA.X["x2"]))
    with pytest.warns(skps.MonotonicityWarning, match=r"other way in \d+ of 800 rows"):
        fit(model, intermediate=rng.random(800) < chance)


@both
@pytest.mark.filterwarnings("ignore::skps.ConvergenceWarning")
def test_no_compliers_gives_a_warning_and_infinite_limits(model):
    model = clone(model).set_params(monotonicity="increasing")
    with pytest.warns(skps.WeakIdentificationWarning, match="complier share"):
        model = fit(model, intermediate=DATA.X["x4"].rank() % 2)
    assert np.isinf(model.conf_int().loc["complier"]).all()


@pytest.mark.parametrize("normalize", [True, False])
def test_a_stratum_seen_in_one_row_gets_infinite_limits(normalize):
    first = (DATA.intermediate * (1 - DATA.treatment)).idxmax()
    intermediate = DATA.intermediate * (DATA.treatment | (DATA.X.index == first))
    model = PrincipalScoreWeighting(normalize=normalize, n_bootstrap=30, random_state=0)
    with pytest.warns(skps.WeakIdentificationWarning, match="always_taker share"):
        limits = fit(model, intermediate=intermediate).conf_int()
    assert np.isinf(limits["upper"]).tolist() == [False, False, True]


def test_a_search_prefers_the_model_that_uses_the_covariates():
    target = skps.make_target(DATA.y, treatment=DATA.treatment, intermediate=DATA.intermediate)
    grid = [{"intermediate_model": [DummyRegressor()]}, {"scores": ["joint"]}]
    search = GridSearchCV(
        PrincipalScoreWeighting(n_bootstrap=2),
        grid,
        cv=skps.StudyKFold(2, random_state=0),
        error_score="raise",
    )
    assert search.fit(DATA.X, target).best_params_ == {"scores": "joint"}


@pytest.mark.parametrize(
    ("settings", "changes", "message"),
    [
        ({}, {"y": DATA.y.where(DATA.X["x4"] < 0.9)}, r"y is missing in \d+ rows where"),
        ({}, {"y": DATA.y.where(DATA.intermediate | (DATA.X["x4"] < 0))}, r"present in \d+ others"),
        ({"scores": "joint", "intermediate_model": "forest"}, {}, "scores='separate'"),
        ({"n_bootstrap": 0}, {}, "n_bootstrap=0"),
        (
            {"monotonicity": "decreasing"},
            {"intermediate": DATA.intermediate * DATA.treatment},
            "rules out monotonicity='decreasing'",
        ),
        (
            {"adjust": True},
            {"intermediate": DATA.intermediate * (DATA.treatment | (DATA.X.index < 20))},
            "adjust=True has 5 coefficients",
        ),
    ],
)
def test_errors_name_the_cause(settings, changes, message):
    with pytest.raises(skps.InputError, match=message):
        fit(PrincipalScoreWeighting(**settings), **changes)


def test_sensitivity_refuses_departures_that_the_design_rules_out():
    model = TriplyRobustPrincipalEffect(**PLAIN)
    with pytest.raises(skps.InputError, match=r"defier_ratio=0\.9 .* at most 0\.\d"):
        fit(model).sensitivity(defier_ratio=0.9)
    one_sided = fit(model, intermediate=DATA.intermediate * DATA.treatment)
    with pytest.raises(skps.InputError, match=r"treated_ratio=2 cannot .* Vary control_ratio"):
        one_sided.sensitivity(treated_ratio=2)
