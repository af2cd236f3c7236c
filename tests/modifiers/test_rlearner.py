import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression

import skps
from benchmarks.coverage import modifier_designs as designs
from skps.datasets import make_effect_modifiers

DATA = make_effect_modifiers(1500, n_features=8, slopes=(0.6, -0.5), random_state=0)


def fit(X=DATA.X, y=DATA.y, treatment=DATA.treatment, roles=None, **options):
    options = {"outcome_model": "linear", "treatment_model": "linear", "random_state": 0} | options
    return skps.RLearner(**options).fit(X, y, treatment=treatment, **roles or {})


def fit_known(sample, **options):
    """Fit with the true nuisances."""
    roles = {"propensity": sample.propensity, **sample.roles}
    nothing = DummyRegressor(strategy="constant", constant=0)
    y = sample.y - sample.outcome_mean
    return fit(sample.X, y, sample.treatment, roles, outcome_model=nothing, cv=2, **options)


def test_the_estimates_are_weighted_least_squares_on_the_residuals():
    sample = designs.weighted_dose(0)
    model = fit_known(sample, cov_type="homoskedastic")
    weights, lever = sample.roles["sample_weight"], sample.treatment - sample.propensity
    chosen = sample.X[model.selected_]
    terms = np.column_stack([np.ones(1000), chosen - np.average(chosen, 0, weights * lever**2)])
    design = terms * lever[:, None]
    solver = np.linalg.solve(design.T * weights @ design, design.T * weights)
    coef = solver @ (sample.y - sample.outcome_mean)
    assert model.effect().index.tolist() == ["weighted_average", *model.selected_]
    np.testing.assert_allclose(model.effect(), coef)
    np.testing.assert_allclose(model.effect(sample.X), terms @ coef)
    np.testing.assert_allclose(model.summary()["std_error"], np.linalg.norm(solver, axis=1), 0.08)


def fit_nhanes(data, **options):
    model = skps.RLearner(**options)
    return model.fit(data.loc[:, "gender":], data["log2_crp"], treatment=data["obese"])


def test_the_defaults_replicate_the_nhanes_analysis(real_data):
    # Stroke and gout sit at the threshold of selection, so any one seed may put them on its edge.
    data, agreed = real_data("nhanes_crp.csv.gz"), 0
    for seed in range(5):
        table = fit_nhanes(data, random_state=seed).summary()
        found = set(table.index[table["p_value"] < 0.05])
        agreed += found & {"gender=Male", "age", "stroke", "gout"} == {"gender=Male", "age"}
        assert -0.7 < table.loc["gender=Male", "estimate"] < -0.45
    assert agreed >= 4


def test_nhanes_runs_with_all_interactions(real_data):
    data = real_data("nhanes_crp.csv.gz")
    model = fit_nhanes(data, interactions=True, reference={"gender": "Male"}, random_state=0)
    assert {"gender=Female", "age"} <= set(model.selected_)
    assert np.isfinite(model.summary()).all(axis=None)
    assert "gender=Female:estrogen" in model.dropped_modifiers_


@pytest.mark.parametrize("name", ["unequal-variances", "rare-dummies", "20-clusters"])
def test_intervals_cover_the_projection(name):
    covered = []
    for seed in range(50):
        sample = designs.DESIGNS[name][0](seed)
        model = fit_known(sample)
        lower, upper = model.conf_int().to_numpy()[1:].T
        truth = designs.projection(sample, model.selected_)[1]
        covered += list((lower <= truth) & (truth <= upper))
    assert len(covered) > 90
    assert np.mean(covered) > 0.88


def test_an_error_in_the_propensity_does_not_shrink_a_strong_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    treatment = rng.random(4000) < expit(1.5 * X[:, 0])
    y = X[:, 0] + 10 * treatment + rng.normal(size=4000)
    model = fit(X, y, treatment, treatment_model=LogisticRegression(C=1e-3))
    assert model.effect()["weighted_average"] == pytest.approx(10, abs=0.12)


def test_a_subgroup_without_events_does_not_look_precise():
    rows = np.arange(1000)
    treatment, group = rows % 5 == 0, rows < 200
    # A 5% risk, but none of the subgroup's 40 treated has an event: a 13% chance.
    y = (rows % 100 < 5) & ~(group & treatment)
    roles = {"propensity": np.full(1000, 0.2)}
    model = fit(pd.DataFrame({"group": group}), y, treatment, roles, penalty=0.1)
    binomial = np.sqrt(0.05 * 0.95 * (1 / 40 + 1 / 160 + 1 / 160 + 1 / 640))
    assert model.summary().loc["group", "std_error"] == pytest.approx(binomial, rel=0.1)


def test_a_single_row_cannot_make_a_modifier():
    X = DATA.X.assign(rare=np.arange(1500) == 7)
    assert "rare" not in fit(X, DATA.y + 12 * X["rare"]).selected_


@pytest.mark.parametrize("options", [{}, {"condition": "signs"}, {"randomization": 0.25}])
def test_recoding_and_rescaling_change_only_the_sign_and_scale(options):
    roles = {"cluster": np.arange(1500) % 60, "sample_weight": 1 + np.arange(1500) % 3}
    base = fit(roles=roles, **options)
    X = DATA.X.assign(x0=1e6 + 100 * DATA.X["x0"])
    other = fit(X, 1e9 * DATA.y, 1 - DATA.treatment, roles, **options)
    units = np.where(base.effect().index == "x0", -1e7, -1e9)[:, None]
    np.testing.assert_allclose(np.sort(other.conf_int() / units), base.conf_int(), rtol=1e-5)
    rows = np.sort(other.conf_int(X[:20]) / -1e9)
    np.testing.assert_allclose(rows, base.conf_int(DATA.X[:20]), atol=1e-5)


def test_a_p_value_is_the_level_at_which_a_limit_is_zero():
    model = fit(penalty=0.3)
    table = model.summary().query("1e-6 < p_value < 0.5")
    assert len(table)
    for name, row in table.iterrows():
        assert model.conf_int(alpha=row["p_value"]).loc[name].abs().min() < 1e-8


def test_limits_for_rows_are_labelled_and_independent_of_the_other_rows():
    model = pickle.loads(pickle.dumps(fit(penalty=0.3)))
    X = pd.concat([DATA.X] * 4).iloc[:, ::-1]
    limits = model.conf_int(X)
    pd.testing.assert_frame_equal(limits.iloc[-3:], model.conf_int(DATA.X.iloc[-3:]))
    far = model.conf_int(DATA.X.mean().to_frame().T.assign(x0=1e7)) / 1e7
    np.testing.assert_allclose(far.iloc[0], model.conf_int().loc["x0"], rtol=1e-4)
    assert model.conf_int(DATA.X[:0]).empty


@pytest.mark.parametrize("options", [{"penalty": 50}, {"modifiers": []}])
def test_with_nothing_selected_the_effect_is_constant(options):
    model = fit(y=DATA.y - DATA.treatment * (DATA.truth.effect - 1), **options)
    assert model.selected_ == []
    np.testing.assert_allclose(model.effect(DATA.X), model.effect()["weighted_average"])
    np.testing.assert_allclose(model.conf_int(DATA.X[:1]), model.conf_int(), rtol=0.01)


@pytest.mark.parametrize("modifiers", [["x5", "x1"], [1, -3], np.isin(np.arange(8), [1, 5])])
def test_modifiers_limit_the_candidates_and_not_the_confounders(modifiers):
    model = fit(modifiers=modifiers)
    assert "x1" in model.selected_
    assert set(model.selected_) <= {"x1", "x5"}
    assert model.effect().iloc[0] == pytest.approx(fit().effect().iloc[0])
    np.testing.assert_array_equal(model.effect(DATA.X[["x1", "x5"]]), model.effect(DATA.X))


def test_interactions_are_products_of_centred_columns():
    y = DATA.y + DATA.treatment * DATA.X["x2"] * DATA.X["x3"]
    effect = fit(DATA.X + 10, y, interactions=True).effect()
    assert effect["x2:x3"] == pytest.approx(1, abs=0.2)
    assert not {"x2", "x3"} & set(effect.index)


def test_categories_gaps_and_dropped_columns_are_named():
    site = np.array(["a", "b", "c"])[np.arange(1500) % 3]
    gaps = np.arange(1500) % 5 == 0
    X = DATA.X.assign(site=site, x7=DATA.X["x7"].mask(gaps), twice=2 * DATA.X["x0"], one=1)
    y = DATA.y + DATA.treatment * (2 * (site == "a") + 2 * gaps)
    model = fit(X, y, reference={"site": "c"})
    assert model.reference_levels_ == {"site": "c"}
    assert model.dropped_modifiers_ == ["twice", "one"]
    np.testing.assert_allclose(model.effect()[["site=a", "x7 (missing)"]], 2, atol=0.4)
    assert np.isfinite(model.conf_int(X[:10].assign(x0=np.nan))).all(axis=None)
    along = model.effect_along("site", ["a", "c"])["estimate"]
    assert along["a"] - along["c"] == pytest.approx(model.effect()["site=a"])
    with pytest.raises(skps.InputError, match="levels that fit did not see"):
        model.effect(X.assign(site="d"))


def test_a_dose_is_deconfounded():
    sample = designs.weighted_dose(1)
    effect = fit(sample.X, sample.y, sample.treatment, n_repeats=2).effect()
    np.testing.assert_allclose(effect[["weighted_average", "x0"]], [0.5, 0.25], atol=0.1)


def test_more_candidates_than_rows():
    sample = designs.plain(0, n=150, n_features=20, slopes=(3,))
    model = fit_known(sample, interactions=True)
    assert model.summary().loc["x0", "p_value"] < 0.01
    assert model.dropped_modifiers_ == []


def test_the_steps_after_the_nuisances_build_no_large_matrix():
    data = make_effect_modifiers(60_000, n_features=12, random_state=0)
    peaks = []

    class Traced(skps.RLearner):
        def _select(self, *arguments):
            tracemalloc.start()
            super()._select(*arguments)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()

    model = Traced(interactions=True, outcome_model="linear", cv=2, random_state=0)
    model.fit(data.X, data.y, treatment=data.treatment, propensity=data.truth.propensity)
    assert peaks[0] < 0.3 * 60_000 * 78 * 8


def test_poor_overlap_warns():
    treatment = np.random.default_rng(0).random(1500) < expit(3 * DATA.X["x0"])
    with pytest.warns(skps.OverlapWarning):
        fit(treatment=treatment)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"penalty": 0}, "penalty=0 is not allowed"),
        ({"randomization": -1}, "randomization=-1 is not allowed"),
        ({"interactions": "all"}, "interactions='all' is not an option"),
        ({"modifiers": ["age"]}, "modifiers names 'age', not among the 8 columns"),
        ({"modifiers": [True, False]}, "mask of 2 values, but X has 8"),
        ({"reference": "a"}, r"Give \{column: level\}"),
        ({"reference": {"x0": 1}}, "reference names 'x0'"),
        ({"memory": 3}, "memory=3 is not allowed"),
        ({"X": None}, "needs covariates"),
        ({"roles": {"pair": np.arange(1500) // 2}}, "cannot honour 'pair'"),
        (
            {"cov_type": "homoskedastic", "roles": {"cluster": np.arange(1500) % 30}},
            "cannot honour cluster",
        ),
        (
            {"X": np.random.default_rng(0).normal(size=(1500, 101)), "interactions": True},
            "would make 5,151 columns.*modifiers=",
        ),
        (
            {"treatment": np.arange(1500.0), "roles": {"propensity": np.arange(1500.0)}},
            "nothing is identified",
        ),
    ],
)
def test_errors_name_the_argument(arguments, message):
    with pytest.raises(skps.InputError, match=message):
        fit(**arguments)
