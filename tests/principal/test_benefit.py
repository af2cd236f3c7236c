import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.stats import chi2

import skps
from skps.inference import inequality_p_value

LINEAR = {"outcome_model": "linear", "treatment_model": "linear", "random_state": 0}


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10_000))
def test_bounds_match_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    size, shown = rng.dirichlet([5] * 3), rng.uniform(0.2, 0.8, 3)
    risk = rng.uniform(0.05, 0.95, (3, 2))
    x, z, y = np.repeat(np.indices((3, 2, 2)).reshape(3, -1), 5, axis=1)
    weights = (
        size[x] * np.where(z, shown[x], 1 - shown[x]) * np.where(y, risk[x, z], 1 - risk[x, z])
    )
    model = skps.BenefitBounds(**LINEAR, cv=None)
    table = model.fit(np.eye(3)[x], y, treatment=z, sample_weight=weights).summary()

    y0, y1 = np.indices((2, 2)).reshape(2, -1)
    matrix, margins = np.kron(np.eye(3), [y0, y1, np.ones(4)]), np.c_[risk, np.ones(3)].ravel()
    treated, control = size * shown, size * (1 - shown)
    costs = {
        "benefit": np.kron(size, y1 > y0),
        "harm": np.kron(size, y1 < y0),
        "necessity": np.kron(treated, y1 > y0) / (treated @ risk[:, 1]),
        "sufficiency": np.kron(control, y1 > y0) / (control @ (1 - risk[:, 0])),
    }
    for name, cost in costs.items():
        expected = [k * linprog(k * cost, A_eq=matrix, b_eq=margins).fun for k in (1, -1)]
        row = table.loc[name]
        np.testing.assert_allclose(row[["lower_bound", "upper_bound"]], expected, atol=1e-6)
        assert 0 <= row["lower"] <= row["lower_bound"] <= row["upper_bound"] <= row["upper"] <= 1


def test_covariates_tighten_the_bounds():
    data = skps.datasets.make_benefit(20_000, random_state=0)
    loose, tight = (
        skps.BenefitBounds(**LINEAR).fit(X, data.y, treatment=data.treatment).bounds()
        for X in (None, data.X)
    )
    np.testing.assert_allclose(tight, data.bounds, atol=0.02)
    assert (tight["lower"] > loose["lower"] + 0.03).all()
    assert (tight["upper"] < loose["upper"] - 0.1).all()


def test_monotonicity_gives_the_excess_risks():
    data = skps.datasets.make_benefit(3000, heterogeneity=0, random_state=0)
    model = skps.BenefitBounds(monotonicity="increasing").fit(
        None, data.y, treatment=data.treatment
    )
    arms = data.y.groupby(data.treatment)
    control, treated = arms.mean()
    expected = (treated - control) / np.array([1, np.inf, treated, 1 - control])
    np.testing.assert_allclose(model.bounds(), np.c_[expected, expected])
    margin = 1.96 * np.sqrt((arms.sem() ** 2).sum())
    limits = model.conf_int()
    np.testing.assert_allclose(limits.loc["benefit"] - expected[0], [-margin, margin], rtol=0.01)
    assert limits.loc["harm"].tolist() == [0, 0]


def test_decreasing_monotonicity_mirrors_increasing():
    data = skps.datasets.make_benefit(3000, heterogeneity=0, random_state=0)
    up = skps.BenefitBounds(monotonicity="increasing").fit(None, data.y, treatment=data.treatment)
    model = skps.BenefitBounds(monotonicity="decreasing")
    limits = model.fit(None, 1 - data.y, treatment=data.treatment).conf_int()
    np.testing.assert_allclose(limits.loc["harm"], up.conf_int().loc["benefit"])
    assert (limits.drop("harm") == 0).all(axis=None)
    with pytest.warns(skps.MonotonicityWarning, match="never causes the event"):
        model.fit(None, data.y, treatment=data.treatment)


def test_harm_in_a_subgroup_contradicts_monotonicity():
    data = skps.datasets.make_benefit(5000, random_state=0)
    with pytest.warns(skps.MonotonicityWarning, match="never prevents the event"):
        skps.BenefitBounds(monotonicity="increasing", **LINEAR).fit(
            data.X, data.y, treatment=data.treatment
        )


def test_an_arm_without_events_still_leaves_doubt():
    y, z = np.arange(200) < 20, np.arange(200) >= 100
    table = skps.BenefitBounds().fit(None, y, treatment=z).summary()
    assert table.loc["benefit", "upper_bound"] == 0
    assert table.loc["benefit", "upper"] > 0.015
    assert table.loc["necessity", ["lower", "upper"]].tolist() == [0, 1]


def test_the_test_counts_the_inequalities_that_bind():
    one, two = (inequality_p_value(np.array(m), np.eye(2), 1e9) for m in ([-2.0, 3], [-2.0, -1]))
    assert (one, two) == pytest.approx((chi2.sf(4, 1), chi2.sf(5, 2)), rel=1e-4)
