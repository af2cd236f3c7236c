import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

import skps
from skps import MissingOutcomeComplierEffect
from skps.datasets import make_missing_noncompliance
from skps.inference import Linearized
from skps.missing._standardize import standardize_respondents

ASSUMPTIONS = ["mar", "latent_ignorable", "nonignorable"]
LINEAR = {
    f"{name}_model": "linear" for name in ("outcome", "response", "intermediate", "treatment")
}


def fit(assumption, rows, X=None):
    return MissingOutcomeComplierEffect(assumption, random_state=0, **LINEAR).fit(X, **rows)


def simulated(n, assumption, **design):
    data = make_missing_noncompliance(n, assumption=assumption, random_state=0, **design)
    return {name: data[name].to_numpy() for name in ("y", "treatment", "intermediate")}


def test_matches_r(published):
    rows, expected = published("noncompliance_two_sided")
    assert_allclose(fit("mar", rows).effect(), list(expected["MARnocov"].values()))
    model, formula = fit("nonignorable", rows), expected["NInocov"]
    assert_allclose(model.effect(), [formula["itt"], formula["cace"]])
    assert_allclose(model.unconstrained_effect_, model.effect())
    assert_allclose(model.complier_share_, 0.49)


def test_nonignorable_errors_match_a_numerical_delta_method():
    def effects(counts):
        cells = counts.reshape(2, 2, 3) / counts.reshape(2, 6).sum(axis=1)[:, None, None]
        received = cells.sum(axis=2)
        inverse = [np.linalg.solve(cells[:, d, :2], received[:, d])[1] for d in (0, 1)]
        return np.diff(cells[..., 1] @ inverse) / [1, received[1, 1] - received[0, 1]]

    counts = np.array([580, 590, 480, 130, 140, 80, 170, 330, 170, 330, 720, 280])
    slopes = np.array([effects(counts + h) - effects(counts - h) for h in np.eye(12) / 1000]) * 500
    z, d, y = np.unravel_index(np.repeat(np.arange(12), counts), (2, 2, 3))
    rows = {"y": np.where(y < 2, y, np.nan), "treatment": z, "intermediate": d}
    errors = fit("nonignorable", rows).summary()["std_error"]
    assert_allclose(errors, np.sqrt(counts @ slopes**2), rtol=1e-6)


@pytest.mark.parametrize("name", ["noncompliance_two_sided", "noncompliance_one_sided"])
def test_latent_ignorability_matches_r(published, name):
    rows, expected = published(name)
    summary, moments = (
        fit("latent_ignorable", rows).summary(),
        expected["latent_ignorability_moments"],
    )
    assert_allclose(summary["estimate"], [moments["itt"], moments["cace"]])
    assert_allclose(summary["std_error"].iloc[1], expected["NoncompLI"]["CACE"]["sd"], rtol=0.05)


@pytest.mark.parametrize("assumption", ASSUMPTIONS[:2])
def test_recovers_the_truth_when_assignment_is_confounded(assumption):
    rows = simulated(30_000, assumption)
    x = np.arange(30_000) % 2
    # The outcome is reversed where x is 1, so the effects cancel in the whole population.
    rows["y"] = np.where(x, 1 - rows["y"], rows["y"])
    keep = np.random.default_rng(1).random(len(x)) < expit(
        (2 * x - 1) * (2 * rows["treatment"] - 1)
    )
    rows = {name: values[keep] for name, values in rows.items()}
    lower, upper = fit(assumption, rows, x[keep, None]).conf_int().loc["complier"]
    assert lower < 0 < upper < lower + 0.2


def test_nonignorable_response_may_depend_on_covariates():
    rows, rng = simulated(4000, "nonignorable"), np.random.default_rng(1)
    y = make_missing_noncompliance(4000, random_state=0).truth["complete"].to_numpy()
    x = rng.normal(size=4000)
    rows["y"] = np.where(rng.random(4000) < expit(1.5 * y + x), y, np.nan)
    lower, upper = fit("nonignorable", rows, x[:, None]).conf_int().loc["complier"]
    assert lower < 0.2 < upper < lower + 0.3


@pytest.mark.parametrize("assumption", ASSUMPTIONS)
def test_without_gaps_it_is_the_wald_ratio(assumption):
    data = make_missing_noncompliance(800, random_state=0)
    y, z, d = 1e9 * data.truth["complete"], data.treatment, data.intermediate
    itt, share = (v[z == 1].mean() - v[z == 0].mean() for v in (y, d))
    model = fit(assumption, {"y": y, "treatment": z, "intermediate": d})
    assert_allclose(model.effect(), [itt, itt / share], rtol=1e-6)


@pytest.mark.parametrize("assumption", ASSUMPTIONS)
def test_copies_in_a_cluster_add_no_information(assumption):
    rows, copies = simulated(1500, assumption), np.repeat(np.arange(1500), 3)
    tripled = {name: values[copies] for name, values in rows.items()} | {"cluster": copies}
    assert_allclose(
        fit(assumption, tripled).conf_int(), fit(assumption, rows).conf_int(), atol=0.003
    )


def test_latent_limits_match_a_constrained_optimiser():
    rows = simulated(500, "latent_ignorable", compliers=0.3)
    model, z, d = fit("latent_ignorable", rows), rows["treatment"], rows["intermediate"]
    y, seen = np.nan_to_num(rows["y"]), ~np.isnan(rows["y"])
    columns = np.c_[y * (1 - d), y * d, seen * (1 - d), seen * d, d]
    centre = columns[z == 1].mean(axis=0) - columns[z == 0].mean(axis=0)
    root = np.linalg.cholesky(sum(np.cov(columns[z == k].T) / (z == k).sum() for k in (0, 1)))

    def signed(u, side, power):
        moments = centre + root @ u
        return side * np.diff(moments[:2] / moments[2:4]).item() * moments[4] ** power

    ball = {"type": "ineq", "fun": lambda u: 1.97**2 - u @ u}
    limits = [
        [s * minimize(signed, np.zeros(5), (s, power), constraints=ball).fun for s in (1, -1)]
        for power in (1, 0)
    ]
    assert_allclose(model.conf_int(), limits, atol=0.005)
    for name, p_value in model.summary()["p_value"].items():
        lower = [model.conf_int(alpha=p_value * k).loc[name, "lower"] for k in (0.99, 1.01)]
        assert lower[0] <= 0 < lower[1]


@pytest.mark.filterwarnings("ignore::skps.WeakIdentificationWarning")
def test_latent_means_stay_within_the_range_of_the_outcome():
    rows = simulated(600, "latent_ignorable", compliers=0.5)
    rows["y"] = np.where(rows["intermediate"], rows["treatment"], rows["y"])
    row = fit("latent_ignorable", rows).summary().loc["complier"]
    assert row["on_boundary"]
    assert 0 < row["lower"] < row["estimate"] < row["upper"] < 1


@pytest.mark.parametrize("assumption", ["mar", "nonignorable"])
def test_a_weak_instrument_gives_an_unbounded_interval(assumption):
    with pytest.warns(skps.WeakIdentificationWarning, match="barely moves"):
        model = fit(assumption, simulated(600, assumption, compliers=0))
    assert np.isinf(model.conf_int()).all(axis=1).tolist() == [False, True]


def test_warns_of_a_reversed_coding_and_of_impossible_response():
    rows = simulated(4000, "mar")
    with pytest.warns(skps.MonotonicityWarning, match="lowers intermediate"):
        fit("mar", {**rows, "treatment": 1 - rows["treatment"]})
    hidden = (rows["treatment"] * rows["intermediate"] == 1) & (np.arange(4000) % 10 > 0)
    with pytest.warns(skps.AssumptionWarning, match="negative share"):
        fit("latent_ignorable", {**rows, "y": np.where(hidden, np.nan, rows["y"])})


def test_unidentified_cases_are_refused():
    rows = simulated(600, "mar")
    z, d = rows["treatment"], rows["intermediate"]
    cases = [
        ("nonignorable", {"intermediate": z * d}, "one-sided noncompliance"),
        ("nonignorable", {"y": rows["y"] + np.arange(600) % 2}, "3 levels"),
        ("mar", {"y": np.where(z < d, np.nan, rows["y"])}, "treatment 0 and intermediate 1"),
        ("latent_ignorable", {"y": np.where(d, np.nan, rows["y"])}, "no complier's outcome"),
    ]
    for assumption, change, message in cases:
        with pytest.raises(skps.NotIdentifiedError, match=message):
            fit(assumption, rows | change)


def test_a_covariate_that_the_predictions_miss_is_balanced():
    rng, n = np.random.default_rng(0), 20_000
    X = rng.normal(size=(n, 10))
    seen = rng.random(n) < 0.5 + 0.4 * np.tanh(X[:, 0])
    y = 1 + X[:, 0] + rng.normal(size=n)
    effects = Linearized.mean(np.c_[seen * y, seen, np.ones(n)], np.ones(n))
    useless = rng.normal(size=(n, 2))
    total, size = standardize_respondents(effects, useless, X, np.ones(n), np.arange(n) % 5)
    assert y[seen].mean() > 1.4
    assert_allclose((total / size).value, 1, atol=0.05)


def test_latent_ignorability_is_conditional_on_covariates():
    rng, n = np.random.default_rng(0), 60_000
    x, stratum = rng.integers(2, size=n), rng.choice(3, n, p=[0.2, 0.6, 0.2])
    z = 1 * (rng.random(n) < 0.4 + 0.2 * x)
    d = np.choose(stratum, [0, z, 1])
    y = 2 * x + np.choose(stratum, [1, z, -1]) + rng.normal(size=n) / 2
    y[rng.random(n) > np.choose(stratum, [0.6, np.where(x == z, 0.9, 0.4), 0.8])] = np.nan
    model = fit("latent_ignorable", {"y": y, "treatment": z, "intermediate": d}, x[:, None])

    def within(level):
        rows = {"y": y[x == level], "treatment": z[x == level], "intermediate": d[x == level]}
        return fit("latent_ignorable", rows).effect()["intention_to_treat"] * np.mean(x == level)

    assert_allclose(model.effect(), [0.6, 1], atol=0.05)
    assert_allclose(model.effect()["intention_to_treat"], within(0) + within(1), atol=0.003)
