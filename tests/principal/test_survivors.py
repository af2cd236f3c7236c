import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import skps
from skps import SurvivorBounds
from skps.datasets import load_ards, make_truncation

DATA = make_truncation(1500, randomized=False, random_state=0)


def fit(data=DATA, roles=None, **parameters):
    given = {name: data[name] for name in ("X", "y", "treatment", "intermediate")}
    return SurvivorBounds(random_state=0, **parameters).fit(**given | (roles or {}))


def ends(*arguments, **parameters):
    return fit(*arguments, **parameters).bounds().to_numpy()[0]


def test_ards(reference):
    expected = reference("truncation_bounds.json")["ards"]
    for method in ("trimming", "range"):
        model = fit(load_ards(), method=method)
        assert_allclose(model.bounds().iloc[0], expected["bounds_sace"])
    shares = [expected[f"pi_{stratum}"] for stratum in ("10", "00", "11")]
    assert_allclose(model.strata_["estimate"], shares)


@pytest.mark.parametrize("name", ["earny4", "log_earny4", "earnq4"])
def test_job_corps(name, reference, real_data):
    frame = real_data("job_corps.csv.gz")
    earnings = frame[name.removeprefix("log_")]
    y = np.log(earnings.where(earnings > 0)) if "log" in name else earnings
    model = fit({"X": None, "y": y, "treatment": frame["assignment"], "intermediate": earnings > 0})
    expected = reference("truncation_bounds.json")[f"job_corps_{name}"]
    assert_allclose(model.bounds().iloc[0], expected["fractional_trimming_bounds"])
    assert model.strata_.index[0] == ("protected" if expected["trimmed_arm"] else "harmed")


def linear_program(masses, sizes, values, monotone, dominance):
    """Bound the effect over every table of group, stratum and both potential outcomes.

    ``masses[g, z]`` are the chances of death and then of each value. The unknowns are scaled so
    that the always-survivors add up to one, and the last is that scale.
    """
    width = len(values) + 1
    group, control, treated = np.indices((len(sizes), width, width)).reshape(3, -1)
    always = (control > 0) & (treated > 0)
    equal = [
        [*((group == g) & (arm == k)), -sizes[g] * masses[g, z, k]]
        for g in range(len(sizes))
        for z, arm in enumerate((control, treated))
        for k in range(width)
    ]
    if monotone:
        equal.append([*((control > 0) & (treated == 0)), 0])
    # The always-survivors dominate the other survivors if and only if they dominate them all.
    overall = np.tensordot(sizes, masses, 1)[:, 1:].cumsum(axis=1)
    sign = {"higher": 1, "lower": -1, None: 0}[dominance]
    below = [
        [*(sign * always * ((arm <= k + 1) - overall[z, k] / overall[z, -1])), 0]
        for z, arm in enumerate((control, treated))
        for k in range(len(values) - 1)
    ]
    effect = np.r_[always * (values[treated - 1] - values[control - 1]), 0]
    constraints = (below, np.zeros(len(below)), [*equal, [*always, 0]], np.eye(len(equal) + 1)[-1])
    return [side * linprog(side * effect, *constraints).fun for side in (1, -1)]


@pytest.mark.filterwarnings("ignore::skps.WeakIdentificationWarning")
@pytest.mark.parametrize("monotonicity", ["auto", None])
@pytest.mark.parametrize(
    ("n_groups", "dominance"), [(1, None), (3, None), (1, "higher"), (1, "lower")]
)
@settings(derandomize=True, deadline=None, max_examples=15)
@given(seed=st.integers(0, 10_000))
def test_bounds_are_those_of_a_linear_program(monotonicity, n_groups, dominance, seed):
    rng = np.random.default_rng(seed)
    values, sizes = np.sort(rng.normal(size=4)), rng.dirichlet(np.full(n_groups, 3))
    survival = rng.uniform(0.3, 0.95, (n_groups, 2))
    survival[0] = rng.uniform(0.55, 0.95, 2)
    survival = (np.sort(survival) if monotonicity else survival)[..., None]
    masses = np.dstack([1 - survival, survival * rng.dirichlet(np.ones(4), (n_groups, 2))])
    group, arm, level = np.indices(masses.shape).reshape(3, -1).repeat(10, axis=1)
    data = {
        "X": np.eye(n_groups)[group],
        "y": np.r_[np.nan, values][level],
        "treatment": arm,
        "intermediate": level > 0,
    }
    weights = sizes[group] * masses[group, arm, level] * (0.3 + 0.4 * arm)
    found = ends(data, {"sample_weight": weights}, monotonicity=monotonicity, dominance=dominance)
    assert_allclose(
        found, linear_program(masses, sizes, values, monotonicity, dominance), atol=1e-7
    )


def test_range_method_is_the_bounded_outcome_formula():
    y, z, s = DATA.y, DATA.treatment, DATA.intermediate
    fraction, treated = s[z == 0].mean() / s[z == 1].mean(), y[z == 1].mean()
    expected = (treated - (1 - fraction) * np.array([12, -3])) / fraction - y[z == 0].mean()
    assert_allclose(ends(DATA, {"X": None}, method="range", outcome_range=(-3, 12)), expected)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"monotonicity": None}, {"dominance": "higher", "n_groups": 1}, {"method": "range"}],
)
def test_errors_are_the_derivatives_in_the_weights(parameters):
    """The influence of a cluster is the change in the bounds as its weight is nudged."""
    rng = np.random.default_rng(0)
    x, cluster = rng.integers(3, size=(900, 1)), np.arange(900) % 30
    z = rng.random(900) < 0.35 + 0.15 * x[:, 0]
    alive = rng.random(900) < 0.62 + 0.15 * z + 0.05 * x[:, 0]
    data = {"X": x, "y": rng.integers(5, size=900) + x[:, 0], "treatment": z, "intermediate": alive}
    weights, parameters = rng.uniform(0.5, 2, 900), parameters | {"outcome_range": (0, 6)}
    table = fit(data, {"cluster": cluster, "sample_weight": weights}, **parameters).summary()
    nudged = [
        ends(data, {"sample_weight": weights * (1 + 1e-4 * (cluster == k))}, **parameters)
        for k in range(30)
    ]
    influence = (nudged - table.to_numpy()[:, :2]) / 1e-4
    expected = np.sqrt((influence**2).sum(axis=0) * 30 / 29)
    assert_allclose(table.to_numpy()[0, 2:4], expected, rtol=0.02)


def test_limits_cover_at_a_kink_in_every_group():
    """Only the saved have the event under treatment, so each group is trimmed exactly at a knot."""
    covered = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        z, frailty = rng.random(1000) < 0.5, rng.random(1000)
        y = np.where(z, frailty > 0.6, rng.random(1000) < 0.1)
        X, alive = rng.integers(4, size=(1000, 1)), frailty < 0.6 + 0.3 * z
        table = fit({"X": X, "y": y, "treatment": z, "intermediate": alive}).summary()
        covered.append(table["lower"].item() <= -0.1)
        assert (table["p_value"].item() < 0.05) == (table["lower"] * table["upper"] > 0).item()
    assert np.mean(covered) >= 0.92


@settings(derandomize=True, deadline=None, max_examples=6)
@given(seed=st.integers(0, 1000), effect=st.sampled_from([-0.1, 0.0, 0.2]))
def test_stronger_assumptions_give_nested_bounds(seed, effect):
    data = make_truncation(1200, survival_effect=effect, random_state=seed) | {"X": None}
    naive = np.diff(data["y"].groupby(data["treatment"]).mean())[0]
    nested = [
        ends(data, monotonicity=None, method="range", outcome_range=(-9, 19)),
        ends(data, monotonicity=None),
        ends(data),
        ends(data, dominance="higher"),
        [naive, naive],
    ]
    assert (np.diff(nested, axis=0) * [1, -1] > -1e-12).all()


def test_covariates_tighten_the_bounds_and_remove_confounding():
    data = make_truncation(20_000, randomized=False, random_state=1)
    data.y += 2 * data.X["x1"]
    tight, loose, confounded = ends(data), ends(data, n_groups=1), ends(data, {"X": None})
    assert loose[0] < tight[0] < data.truth.item() < tight[1] < loose[1]
    assert np.ptp(tight) < 0.7 * np.ptp(loose)
    assert confounded.mean() - loose.mean() > 0.5


def test_recoding_and_rescaling():
    recoded = fit(DATA, {"treatment": 1 - DATA.treatment, "y": 1e9 * (DATA.y.fillna(0) - 3)})
    assert_allclose(recoded.conf_int().iloc[:, ::-1] / -1e9, fit().conf_int())


def test_without_monotonicity_there_may_be_no_always_survivors():
    alive = DATA.intermediate * (DATA.X["x4"] > 0)
    with pytest.warns(skps.WeakIdentificationWarning, match="next to no always-survivors"):
        model = fit(DATA, {"intermediate": alive}, monotonicity=None)
    assert model.conf_int().iloc[0].tolist() == [-np.inf, np.inf]
    with pytest.warns(skps.WeakIdentificationWarning):
        model = fit(DATA, {"intermediate": alive, "y": DATA.y > 5}, monotonicity=None)
    assert model.summary().iloc[0].tolist() == [-1, 1, 0, 0, -1, 1, 1]


def test_data_against_monotonicity():
    with pytest.warns(skps.MonotonicityWarning, match="'decreasing'.* 277 of 429 rows"):
        fit(load_ards(), monotonicity="decreasing")
    x, z = DATA.X[["x3"]], DATA.treatment
    alive = DATA.X["x4"] < 0.2 + 0.6 * (z == x["x3"])
    with pytest.warns(skps.MonotonicityWarning, match=r"other way in \d+ of 1,500 rows"):
        fit(DATA, {"X": x, "intermediate": alive, "y": DATA.X["x1"]})


def test_score_ignores_the_dead():
    model, roles = fit(), {"treatment": DATA.treatment, "intermediate": DATA.intermediate}
    assert model.score(DATA.X, DATA.y, **roles) == model.score(DATA.X, DATA.y.fillna(99), **roles)


@pytest.mark.parametrize(
    ("roles", "parameters", "message"),
    [
        ({}, {"method": "range"}, "needs outcome_range"),
        ({}, {"outcome_range": (0, 6)}, r"outside outcome_range=\(0, 6\) in \d+ rows"),
        ({}, {"outcome_range": 3}, "not a pair"),
        ({}, {"dominance": True}, "'higher', 'lower'"),
        ({"intermediate": 1 - DATA.intermediate}, {}, "code survival as the upper level"),
        ({"intermediate": DATA.intermediate * DATA.treatment}, {}, "no survivors to compare"),
    ],
)
def test_errors_name_the_cause(roles, parameters, message):
    with pytest.raises(skps.InputError, match=message):
        fit(DATA, roles, **parameters)
