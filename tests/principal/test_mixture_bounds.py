from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq, linprog

import skps
from skps.datasets import make_strata


def fit(data, X=None, **roles):
    model = skps.StrataBounds(data.strata, exclusion=data.exclusion, random_state=0)
    return model.fit(X, data.y, treatment=data.treatment, intermediate=data.intermediate, **roles)


def bounds_over_response_types(pairs, excluded, types, chances, target):
    """Search for the ratio at which the extreme of Σ P(type)(effect − ratio) is zero."""
    stratum, y = types[:, 0], types[:, 1:]
    levels = np.array(pairs)[stratum]
    equations = [
        (levels[:, z] == s) & (y[:, z] == v) for z, s, v in product((0, 1), range(3), range(3))
    ]
    equations += [(stratum == j) * (y[:, 1] - y[:, 0]) for j in excluded]
    equations = np.array(equations, dtype=float)

    def extreme(ratio, sign):
        cost = sign * (stratum == target) * (y[:, 1] - y[:, 0] - ratio)
        return linprog(cost, A_eq=equations, b_eq=equations @ chances).fun + 1e-10

    return [brentq(extreme, -2.01, 2.01, (sign,), xtol=1e-8) for sign in (1, -1)]


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.integers(3, 6))
def test_bounds_match_a_program_over_response_types_on_random_populations(seed, k):
    rng = np.random.default_rng(seed)
    pairs = [divmod(int(j), 3) for j in rng.choice(9, k, replace=False)]
    excluded = [j for j in range(1, k) if rng.random() < 0.5]
    types = np.array(
        [t for t in product(range(k), range(3), range(3)) if t[0] not in excluded or t[1] == t[2]]
    )
    chances = rng.dirichlet(np.full(len(types), 0.5)) + 1e-3
    chances[types[:, 0] == 0] *= 3
    rows = np.tile(types, (2, 1))
    arm = np.repeat([0, 1], len(types))
    model = skps.StrataBounds(dict(enumerate(pairs)), exclusion=excluded).fit(
        None,
        rows[np.arange(len(rows)), 1 + arm],
        treatment=arm,
        intermediate=np.array(pairs)[rows[:, 0], arm],
        sample_weight=np.tile(chances, 2),
    )
    every = np.array(list(product(range(k), range(3), range(3))))
    population = np.zeros(len(every))
    population[types @ [9, 3, 1]] = chances / chances.sum()
    expected = bounds_over_response_types(pairs, excluded, every, population, 0)
    np.testing.assert_allclose(model.bounds().loc[0], expected, atol=1e-5)
    shares = np.bincount(every[:, 0], population)
    assert (model.strata_["lower_bound"] <= shares + 1e-7).all()
    assert (model.strata_["upper_bound"] >= shares - 1e-7).all()


def test_ards_trial_gives_the_published_bounds():
    data = skps.datasets.load_ards()
    roles = {"treatment": data.treatment, "intermediate": data.intermediate}
    bounds = skps.StrataBounds().fit(None, data.y, **roles).bounds()
    np.testing.assert_allclose(bounds.loc["always_survivor"], [-0.176, -0.019], atol=5e-4)


def test_a_continuous_outcome_gives_the_trimming_bounds_and_their_errors():
    data = skps.datasets.make_truncation(4000, random_state=0)
    roles = {"treatment": data.treatment, "intermediate": data.intermediate}
    ours = skps.StrataBounds().fit(None, data.y, **roles).summary()
    trimmed = skps.SurvivorBounds(random_state=0).fit(None, data.y, **roles).summary()
    ends, errors = ["lower_bound", "upper_bound"], ["lower_std_error", "upper_std_error"]
    np.testing.assert_allclose(ours[ends], trimmed[ends], atol=0.005)
    np.testing.assert_allclose(ours[errors], trimmed[errors], rtol=0.05)


def test_an_identified_effect_is_the_ratio_of_differences():
    data = make_strata(1000, random_state=0)
    means = pd.DataFrame({"y": data.y, "s": data.intermediate}).groupby(data.treatment).mean()
    ratio = means["y"].diff()[1] / means["s"].diff()[1]
    np.testing.assert_allclose(fit(data).bounds(), [[ratio, ratio]])


def test_a_stratum_that_may_be_empty_gets_the_whole_range():
    table = fit(make_strata(600, design="career_academies", random_state=0)).summary()
    assert table.loc["always_moderate", ["lower", "upper", "p_value"]].tolist() == [
        -np.inf,
        np.inf,
        1,
    ]


def test_repeating_rows_within_clusters_changes_nothing():
    data = make_strata(1500, design="head_start", random_state=0)
    twice = data.copy() | {k: np.tile(data[k], 2) for k in ("y", "treatment", "intermediate")}
    doubled = fit(type(data)(**twice), cluster=np.tile(np.arange(1500), 2)).summary()
    pd.testing.assert_frame_equal(doubled, fit(data).summary(), rtol=0.01)


def test_an_exclusion_that_no_population_fits_is_dropped_with_a_warning():
    data = make_strata(2000, design="head_start", random_state=0)
    data.y += 50 * ((data.treatment == 1) & (data.intermediate == "home"))
    with pytest.warns(skps.AssumptionWarning, match="bounds do without the restriction"):
        bounds = fit(data).bounds()
    assert (bounds["lower"] < data.truth).all()
    assert (bounds["upper"] > data.truth).all()


def test_confounding_by_a_product_of_covariates_is_adjusted_for():
    """Neither covariate predicts the treatment alone. Linear adjustment gives 2 for a true 1."""
    rng = np.random.default_rng(0)
    X, kind = rng.uniform(-1, 1, (3000, 2)), rng.choice(3, 3000, p=[0.6, 0.2, 0.2])
    z = rng.logistic(size=3000) < 3 * X.prod(axis=1)
    s = np.where(kind == 0, z, kind == 2)
    y = s + 2 * X.prod(axis=1) + rng.normal(size=3000)
    model = skps.StrataBounds(random_state=0).fit(X, y, treatment=z, intermediate=s)
    assert model.bounds().to_numpy() == pytest.approx(1, abs=0.3)
