"""Behaviour that the four estimators share, and that of the three that do not match."""

import pickle
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from scipy.stats import ttest_ind
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GridSearchCV

import skps
from skps.average._means import ArmMeans
from skps.average._subgroups import heterogeneity
from skps.datasets import make_confounded
from skps.inference import Wald

LINEAR = {"outcome_model": "linear", "treatment_model": "linear", "random_state": 0}
ALL = [
    skps.DoublyRobustACE(**LINEAR),
    skps.InverseProbabilityACE(),
    skps.StandardizationACE(),
    skps.MatchingACE(**LINEAR),
]


@pytest.fixture(params=ALL, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


def three_arms(n, seed=0):
    """Arm k adds k(1 + x0) to the outcome."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x0": rng.normal(size=n), "x1": rng.binomial(1, 0.5, n)})
    chance = softmax(np.outer(X["x0"], [0, 0.6, -0.4]), axis=1)
    arm = (rng.random((n, 1)) > chance.cumsum(axis=1)).sum(axis=1)
    y = 5 + X["x0"] + X["x1"] + arm * (1 + X["x0"]) + rng.normal(size=n)
    return X, y, arm, chance


@pytest.mark.parametrize("estimand", ["ate", "att", "atc", "overlap"])
def test_each_population_with_three_arms(model, estimand):
    X, y, arm, chance = three_arms(6000)
    model.set_params(estimand=estimand, control="none")
    labels = np.array(["none", "a", "b"])[arm]
    if estimand == "overlap" and isinstance(model, skps.MatchingACE):
        with pytest.raises(skps.InputError, match="cannot estimate estimand='overlap'"):
            model.fit(X, y, treatment=labels)
        return
    table = model.fit(X, y, treatment=labels).summary()
    assert list(table.index) == ["a vs none", "b vs none"]
    for k, (_, row) in enumerate(table.iterrows(), 1):
        tilts = {"att": chance[:, k], "atc": chance[:, 0], "overlap": 1 / (1 / chance).sum(axis=1)}
        truth = np.average(k * (1 + X["x0"]), weights=tilts.get(estimand))
        assert abs(row["estimate"] - truth) < 3 * row["std_error"] < 0.3
    assert len(model.arm_means()) == (4 if estimand == "att" else 3)
    assert model.balance().loc[(slice(None), "x0"), "after"].abs().max() < 0.1


@pytest.mark.parametrize("estimand", ["ate", "att", "overlap"])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        skps.InverseProbabilityACE(clip=0),
        skps.InverseProbabilityACE(clip=0, normalize=False),
        skps.StandardizationACE(),
    ],
)
def test_influence_is_the_derivative_in_a_rows_weight(estimator, binary, estimand, monkeypatch):
    for module in ("_standardization", "_weighting"):
        monkeypatch.setattr(f"skps.average.{module}.undo_leverage", lambda *args: args[-1])
        monkeypatch.setattr(f"skps.average.{module}.screen_treatment", lambda study: None)
    X, y, arm, _ = three_arms(300)
    y = 1 * (y + np.random.default_rng(2).normal(0, 3, 300) > 6) if binary else y
    weights = np.random.default_rng(1).uniform(0.5, 2, 300)
    model = clone(estimator).set_params(estimand=estimand)
    step = np.zeros(300)
    step[:6] = 1e-3 * weights[:6]
    up, down = (
        model.fit(X, y, treatment=arm, sample_weight=weights + s).arm_means()["estimate"]
        for s in (step, -step)
    )
    model.fit(X, y, treatment=arm, sample_weight=weights)
    (adjustment,), everyone = model._adjustments, np.full(300, True)
    means = [adjustment.mean(model._study, cell, everyone).mean for cell in model._estimand.cells]
    predicted = [step @ mean.influence[:, 0] / weights.sum() for mean in means]
    assert_allclose((up - down) / 2, predicted, rtol=1e-3, atol=1e-10)


def test_ratios_compare_the_arm_means(model):
    data = skps.datasets.load_nhefs()
    for scale, link in (("ratio", lambda p: p), ("odds_ratio", lambda p: p / (1 - p))):
        model.set_params(scale=scale).fit(data.X, data.death, treatment=data.treatment)
        control, treated = link(model.arm_means()["estimate"])
        row = model.summary().iloc[0]
        assert row["estimate"] == pytest.approx(treated / control)
        assert row["lower"] * row["upper"] == pytest.approx(row["estimate"] ** 2)


def test_impossible_ratios_are_refused(model):
    X, y, arm, _ = three_arms(200)
    with pytest.raises(skps.InputError, match="needs y from 0 to 1"):
        model.set_params(scale="odds_ratio").fit(X, y, treatment=arm)
    with pytest.raises(skps.InputError, match="needs means above 0, but arm 0"):
        model.set_params(scale="ratio").fit(X, -y, treatment=arm)
    with pytest.raises(skps.InputError, match=r"y is 0 in all \d+ rows of arm 0"):
        model.fit(X, (y > 6) & (arm > 0), treatment=arm)


@pytest.mark.parametrize("estimator", ALL, ids=lambda model: type(model).__name__)
@settings(derandomize=True, deadline=None, max_examples=4)
@given(scale=st.sampled_from([1e-9, -3.0, 1e9]), shift=st.floats(-100, 100))
def test_equivariance(estimator, scale, shift):
    X, y, arm, _ = three_arms(200)
    rng = np.random.default_rng(0)
    roles = {"treatment": arm, "cluster": np.arange(200) // 2}
    weights = rng.uniform(1, 2, 200)
    plain = clone(estimator).fit(X, y, sample_weight=weights, **roles).summary()
    moved = clone(estimator).fit(
        X * 1e4 + 7, scale * (y + shift), sample_weight=9 * weights, **roles
    )
    assert_allclose(moved.effect() / scale, plain["estimate"], rtol=1e-6)
    assert_allclose(moved.summary()["std_error"] / abs(scale), plain["std_error"], rtol=1e-6)


def test_recoding_changes_only_the_sign_and_pickles(model):
    data = make_confounded(300, random_state=0)
    first = pickle.loads(pickle.dumps(model.fit(data.X, data.y, treatment=data.treatment)))
    second = model.fit(data.X, data.y, treatment=1 - data.treatment)
    assert_allclose(first.conf_int(), -second.conf_int().iloc[:, ::-1], rtol=1e-6)


def test_copies_within_a_cluster_add_nothing(model):
    data, copies = make_confounded(300, random_state=0), np.repeat(np.arange(300), 5)
    X, y, treatment = (part.to_numpy() for part in (data.X, data.y, data.treatment))
    once = model.fit(X, y, treatment=treatment).summary()["std_error"].item()
    model.fit(X[copies], y[copies], treatment=treatment[copies], cluster=copies)
    assert model.summary()["std_error"].item() == pytest.approx(once, rel=0.02)


@pytest.mark.parametrize(
    "rule",
    [
        lambda X: X[:, 0] + X[:, 1] > 0,
        lambda X: np.abs(X[:, 0]) < 0.7,
        lambda X: X[:, 0] * X[:, 1] > 0,
    ],
    ids=["plane", "band", "quadrants"],
)
def test_a_determined_treatment_is_refused(model, rule):
    X = np.random.default_rng(0).normal(size=(1000, 5))
    y = X[:, 2] + rule(X)
    with pytest.raises(skps.NotIdentifiedError, match="predicts treatment almost perfectly"):
        type(model)().fit(X, y, treatment=rule(X))


def test_known_propensities_are_used(model):
    data = make_confounded(300, random_state=0)
    model.fit(data.X, data.y, treatment=data.treatment, propensity=data.propensity)
    assert_allclose(model.propensity_[1], data.propensity)


@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_known_propensities_protect_standardization_from_a_wrong_model(estimand):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    chance = expit(np.abs(x) - 1)
    treatment = rng.random(4000) < chance
    y = x**2 + treatment + rng.normal(size=4000)
    model = skps.StandardizationACE(estimand=estimand)
    row = model.fit(x[:, None], y, treatment=treatment, propensity=chance).summary().iloc[0]
    assert 0.75 < row["lower"] < 1 < row["upper"] < 1.25
    # Without covariates, each arm's fit is its inverse-probability weighted mean.
    fits = [
        estimator(estimand=estimand).fit(None, y, treatment=treatment, propensity=chance).summary()
        for estimator in (skps.StandardizationACE, skps.InverseProbabilityACE)
    ]
    assert_allclose(*(fit[["estimate", "std_error"]] for fit in fits), rtol=1e-3)


def test_clipping_and_its_warning_follow_the_estimand():
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(2000, 1))
    treatment, y = rng.random(2000) < expit(1 - 3 * X[:, 0]), X[:, 0] + rng.normal(size=2000)
    with pytest.warns(skps.OverlapWarning, match="Overlap is poor"):
        model = skps.InverseProbabilityACE().fit(X, y, treatment=treatment)
    assert model.n_clipped_ == (model.propensity_.iloc[:, 1] < 0.01).sum() > 100
    lower, upper = model.conf_int().iloc[0]
    assert lower < 0 < upper
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for estimand in ("att", "overlap"):
            assert (
                model.set_params(estimand=estimand).fit(X, y, treatment=treatment).n_clipped_ == 0
            )
    assert model.balance()["after"].abs().max() < 1e-8


def test_balance_by_hand():
    data = make_confounded(300, random_state=0)
    model = skps.InverseProbabilityACE().fit(data.X, data.y, treatment=data.treatment)
    chance = model.propensity_[1]
    weights = 1 / chance.where(data.treatment == 1, 1 - chance)
    arms, totals = data.X.groupby(data.treatment), weights.groupby(data.treatment).sum()
    after = data.X.mul(weights, axis=0).groupby(data.treatment).sum().div(totals, axis=0)
    table, spread = model.balance(), arms.var().mean() ** 0.5
    assert_allclose(table["before"], arms.mean().diff().iloc[1] / spread)
    assert_allclose(table["after"], after.diff().iloc[1] / spread)
    assert_allclose(table["ess_treated"], totals[1] ** 2 / (weights**2 @ data.treatment))
    assert_allclose(model.weights_, weights)


def test_subgroups_find_the_modifier(model):
    data = make_confounded(4000, random_state=1)
    if isinstance(model, skps.MatchingACE):
        with pytest.raises(skps.InputError, match="name that column in exact="):
            model.fit(data.X, data.y, treatment=data.treatment).subgroups("x2")
        model.set_params(exact="x2")
    table = model.fit(data.X, data.y, treatment=data.treatment).subgroups("x2")
    assert (np.abs(table["estimate"] - [18.12, 34.59]) < 3 * table["std_error"]).all()
    assert table["p_heterogeneity"].max() < 0.01
    assert table["n_rows"].tolist() == np.bincount(data.X["x2"]).tolist()


def test_simultaneous_subgroups_and_their_errors():
    X, y, arm, _ = three_arms(400)
    model = skps.StandardizationACE().fit(X, y - arm, treatment=arm)
    thirds = pd.qcut(X["x0"], 3)
    plain, joint = model.subgroups(thirds), model.subgroups(thirds, simultaneous=True)
    assert plain.index.names == ["contrast", "x0"]
    assert_allclose(joint["p_value"], 1 - (1 - plain["p_value"]) ** 6, atol=1e-12)
    assert_allclose(joint["lower"], model.subgroups(thirds, alpha=1 - 0.95 ** (1 / 6))["lower"])
    with pytest.raises(skps.InputError, match="by has 400 distinct values"):
        model.subgroups("x0")
    with pytest.raises(skps.InputError, match=r"At level True of by: Arm 0 has \d rows"):
        model.subgroups(np.arange(400) < 4)
    with pytest.raises(skps.InputError, match="by is missing"):
        model.subgroups(X["x1"].where(X["x0"] > 0))


def test_heterogeneity_of_two_groups_is_welchs_test():
    rng = np.random.default_rng(0)
    groups = [rng.normal(size=8), rng.normal(1, 3, size=30)]
    variance = np.diag([g.var(ddof=1) / len(g) for g in groups])
    wald = Wald(np.array([g.mean() for g in groups]), variance, np.array([7, 29]))
    welch = ttest_ind(*groups, equal_var=False).pvalue
    assert heterogeneity(wald, 38) == pytest.approx(welch)
    assert np.isnan(heterogeneity(wald, 1))


def test_flexible_models_need_double_robustness():
    data = make_confounded(100, random_state=0)
    forest = RandomForestRegressor(2)
    for model in (
        skps.InverseProbabilityACE(treatment_model="boosting"),
        skps.StandardizationACE(outcome_model=forest),
    ):
        with pytest.raises(skps.InputError, match=r"Give it to skps\.DoublyRobustACE"):
            model.fit(data.X, data.y, treatment=data.treatment)
    model = skps.DoublyRobustACE(outcome_model=forest, treatment_model="linear", cv=None)
    with pytest.warns(skps.SkpsWarning, match="outcome_model predicts the 100 rows"):
        model.fit(data.X, data.y, treatment=data.treatment)


def test_curved_confounding_is_removed_or_reported():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["a", "b", "c"])
    treatment = rng.random(1500) < expit(np.abs(X["b"]) - 1)
    y = X["b"] ** 2 + treatment + rng.normal(size=1500)
    lower, upper = (
        skps.DoublyRobustACE(random_state=0).fit(X, y, treatment=treatment).conf_int().iloc[0]
    )
    assert 0.75 < lower < 1 < upper < 1.25
    for model in ALL[1:3]:
        with pytest.warns(skps.AssumptionWarning, match="'b' × 'b'"):
            clone(model).fit(X, y, treatment=treatment)
    with warnings.catch_warnings():
        warnings.simplefilter("error", skps.AssumptionWarning)
        skps.StandardizationACE().fit(X.assign(b2=X["b"] ** 2), y, treatment=treatment)


def test_repeats_add_the_spread_between_splits():
    data = skps.datasets.load_nhefs()
    model = skps.DoublyRobustACE(n_repeats=4, **LINEAR).fit(
        data.X, data.y, treatment=data.treatment
    )
    fits = [ArmMeans.estimate(model._study, model._estimand, a) for a in model._augmentations]
    each = [fit.contrasts(model._study) for fit in fits]
    between = np.var([w.estimate for w in each])
    within = np.mean([w.std_error**2 for w in each])
    assert between > 0
    assert model.summary()["std_error"].item() ** 2 == pytest.approx(within + between)
    assert model.scores_.mean().item() == pytest.approx(model.effect().item())
    pd.testing.assert_frame_equal(
        model.summary(),
        clone(model).set_params(n_jobs=2).fit(data.X, data.y, treatment=data.treatment).summary(),
    )


def test_losses_and_a_search():
    data = make_confounded(300, random_state=0)
    target = skps.make_target(data.y, treatment=data.treatment)
    grid = {"outcome_model": [RandomForestRegressor(2), "linear"]}
    search = GridSearchCV(ALL[0], grid, cv=skps.StudyKFold(2, random_state=0), error_score="raise")
    best = search.fit(data.X, target).best_estimator_
    assert best.outcome_model == "linear"
    assert_allclose(best.losses_["outcome_model"] * data.y.var(), 1, atol=0.3)
    treated = -np.log(best.propensity_[1][data.treatment == 1]).mean()
    assert best.losses_.loc[1, "treatment_model"] == pytest.approx(treated)


def test_few_events_for_each_coefficient_are_reported():
    data = make_confounded(400, random_state=0)
    with pytest.warns(skps.SmallSampleWarning, match=r"4 coefficients, and one arm only \d events"):
        skps.StandardizationACE().fit(data.X, np.arange(400) < 10, treatment=data.treatment)


@pytest.mark.parametrize("estimand", ["ate", "att", "overlap"])
@pytest.mark.parametrize("clustered", [False, True])
def test_subgroups_on_their_own_rows_agree_with_masks_of_all_rows(estimand, clustered):
    X, y, arm, _ = three_arms(900)
    rng = np.random.default_rng(0)
    roles = {"sample_weight": rng.uniform(0.5, 2, 900)}
    roles["cluster"] = rng.integers(40, size=900) if clustered else None
    model = skps.DoublyRobustACE(estimand=estimand, scale="ratio", cv=2, random_state=0)
    model.fit(X, y + 30, treatment=arm, **roles)
    by, (fit,) = pd.qcut(X["x0"], 3), model._adjustments
    assert fit.outcome.shortfall.any()
    table = model.subgroups(by)
    model._adjustments = [SimpleNamespace(mean=fit.mean)]
    pd.testing.assert_frame_equal(table, model.subgroups(by), rtol=1e-9, atol=0)
