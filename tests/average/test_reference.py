"""Agreement with R, statsmodels and DoubleML."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.stats import ttest_ind

import skps
from skps.average._means import ArmMeans
from skps.average._sensitivity import bias_scale
from skps.inference import Linearized

LINEAR = {"outcome_model": "linear", "treatment_model": "linear", "cv": None, "clip": 0}


@pytest.fixture(scope="module")
def fit():
    """Fit to the model of Hernán and Robins."""
    data = skps.datasets.load_nhefs()
    squares = data.X[["age", "smokeintensity", "smokeyrs", "wt71"]].pow(2).add_suffix("^2")
    return lambda model: model.fit(data.X.join(squares), data.y, treatment=data.treatment)


@pytest.mark.parametrize(
    ("key", "model"),
    [
        ("aipw", skps.DoublyRobustACE(normalize=False, **LINEAR)),
        ("aipw_hajek", skps.DoublyRobustACE(**LINEAR)),
        ("ipw_hajek", skps.InverseProbabilityACE(clip=0)),
        ("ipw_horvitz_thompson", skps.InverseProbabilityACE(normalize=False, clip=0)),
        ("regression_per_arm", skps.StandardizationACE()),
    ],
)
def test_nhefs_estimates(fit, reference, key, model):
    assert fit(model).effect().item() == pytest.approx(reference("ace_nhefs.json")[key], abs=1e-6)


def test_nhefs_influence_error(fit, reference):
    model = fit(skps.DoublyRobustACE(normalize=False, **LINEAR))
    expected = reference("ace_nhefs.json")["aipw_se_influence"]
    assert model.summary()["std_error"].item() == pytest.approx(expected, abs=1e-6)
    assert model.scores_.sem().item() == pytest.approx(expected, abs=1e-6)


def test_nhefs_stacked_errors(fit, reference, monkeypatch):
    expected = reference("ace_nhefs.json")["se_stacked_estimating_equations"]
    model = fit(skps.InverseProbabilityACE(clip=0))
    study, (weights,) = model._study, model._adjustments
    everyone = np.full(len(study), True)
    means = [weights.stacked_mean(study, c, everyone, study.y) for c in model._estimand.cells]
    influence = model._estimand.contrast(Linearized.stack(means)).influence
    assert influence.std() / len(study) ** 0.5 == pytest.approx(expected["ipw_hajek"], abs=1e-6)
    assert 1 < model.summary()["std_error"].item() / expected["ipw_hajek"] < 1.06

    monkeypatch.setattr("skps.average._standardization.undo_leverage", lambda *args: args[-1])
    error = fit(skps.StandardizationACE()).summary()["std_error"].item() * (1565 / 1566) ** 0.5
    assert error == pytest.approx(expected["regression_per_arm"], abs=1e-6)


@pytest.mark.parametrize("estimator", [skps.InverseProbabilityACE, skps.StandardizationACE])
def test_without_covariates_the_error_is_neymans(estimator):
    data = skps.datasets.make_confounded(60, random_state=0)
    row = estimator().fit(None, data.y, treatment=data.treatment).summary().iloc[0]
    welch = ttest_ind(*(data.y[data.treatment == k] for k in (1, 0)), equal_var=False)
    assert row["estimate"] / row["std_error"] == pytest.approx(welch.statistic, rel=1e-6)


def test_clustered_error_is_cr2():
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(12), rng.integers(3, 9, 12))
    treatment, y = cluster % 2, rng.normal(size=12)[cluster] + rng.normal(size=len(cluster))
    design = sm.add_constant(treatment)
    lever, residual = np.linalg.pinv(design), sm.OLS(y, design).fit().resid
    variance = 0
    for rows in cluster == np.arange(12)[:, None]:
        values, vectors = np.linalg.eigh(np.eye(rows.sum()) - design[rows] @ lever[:, rows])
        variance += (lever[1, rows] @ (vectors / values**0.5) @ vectors.T @ residual[rows]) ** 2
    model = skps.StandardizationACE().fit(None, y, treatment=treatment, cluster=cluster)
    assert model.summary()["std_error"].item() == pytest.approx(variance**0.5)


@pytest.mark.parametrize(("estimand", "score"), [("ate", "ATE"), ("att", "ATTE")])
def test_sensitivity_agrees_with_doubleml(fit, estimand, score):
    doubleml = pytest.importorskip("doubleml")
    from doubleml.utils import DMLDummyClassifier, DMLDummyRegressor

    options = LINEAR | {"cv": 5, "random_state": 0}
    model = fit(skps.DoublyRobustACE(estimand=estimand, normalize=False, **options))
    study, outcome = model._study, model._augmentations[0].outcome.values
    data = doubleml.DoubleMLData.from_arrays(study.X, study.y, study.treatment)
    peer = doubleml.DoubleMLIRM(data, DMLDummyRegressor(), DMLDummyClassifier(), score=score)
    given = {
        "ml_g0": outcome[:, :1],
        "ml_g1": outcome[:, 1:],
        "ml_m": model.propensity_[[1]].values,
    }
    peer.fit(external_predictions={"d": given})
    theirs = peer.sensitivity_analysis(cf_y=0.05, cf_d=0.08, rho=0.8).sensitivity_params
    ours = model.sensitivity(0.05, 0.08, rho=0.8).iloc[0]
    for side, other in (("lower", "upper"), ("upper", "lower")):
        assert ours[f"{side}_bound"] == pytest.approx(theirs["theta"][side][0], abs=1e-8)
        # DoubleML's score is minus the influence function, so its two errors are exchanged. For
        # the treated it also takes their share as known. The next test checks ours directly.
        if estimand == "ate":
            assert ours[f"{side}_std_error"] == pytest.approx(theirs["se"][other][0], rel=0.001)
    assert ours["robustness_value"] == pytest.approx(theirs["rv"][0], abs=1e-4)


@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_errors_of_the_bounds_are_the_jackknifes(estimand):
    data = skps.datasets.load_nhefs()
    X, y, treatment = data.X[["age", "wt71"]][:120], data.y[:120], data.treatment[:120]
    model = skps.DoublyRobustACE(estimand=estimand, **LINEAR).fit(X, y, treatment=treatment)
    (fit,), target, nudged = model._augmentations, model._estimand, []
    for step in 1e-6 * np.eye(120):
        study = replace(model._study, weights=1 + step)
        effect = target.contrast(ArmMeans.estimate(study, target, fit).means).value
        bias = 0.5**0.5 * bias_scale(study, fit, target.comparisons[0]).value
        nudged.append(np.r_[effect - bias, effect + bias])
    errors = model.sensitivity(0.5, 0.5)[["lower_std_error", "upper_std_error"]].iloc[0]
    assert_allclose(errors, np.std(nudged, axis=0, ddof=1) * 120**0.5 / 1e-6, rtol=1e-4)


def test_robustness_values_reach_the_null(fit):
    model = fit(skps.DoublyRobustACE(**LINEAR))
    start = model.sensitivity(0, 0, null=1).iloc[0]
    assert_allclose(pd.to_numeric(start[["lower", "upper"]]), model.conf_int().iloc[0])
    for value, end in (("robustness_value", "lower_bound"), ("robustness_value_ci", "lower")):
        assert model.sensitivity(start[value], start[value])[end].item() == pytest.approx(1)
    assert model.sensitivity(0, 0, null=3)["robustness_value_ci"].item() == 0
    with pytest.raises(skps.InputError, match="cf_d=1 is not allowed"):
        model.sensitivity(cf_d=1)
    with pytest.raises(skps.InputError, match="Fit with scale='difference'"):
        fit(model.set_params(scale="ratio")).sensitivity()
