import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.model_selection import GridSearchCV

import skps
from skps import InputError, NotIdentifiedError, StrataMixture, StrataPrior
from skps.datasets import make_strata

quiet = pytest.mark.filterwarnings("ignore::skps.SkpsWarning")
BAYES = {"method": "bayes", "n_chains": 2, "n_draws": 300, "n_warmup": 30}


def fit(data, change=None, **options):
    parts = {role: data[role] for role in ("X", "y", "treatment", "intermediate")} | (change or {})
    declared = {"strata": data.get("strata"), "exclusion": data.get("exclusion"), "random_state": 0}
    return StrataMixture(**declared | options).fit(parts.pop("X"), parts.pop("y"), **parts)


def assert_near(table, truth):
    assert list(table.index) == list(truth.index)
    assert ((table["estimate"] - truth).abs() < 3.5 * table["std_error"]).all()


@pytest.fixture(scope="module")
def data():
    return make_strata(1500, random_state=0)


@pytest.fixture(scope="module")
def model(data):
    return fit(data)


@pytest.fixture(scope="module")
def posterior(data):
    return fit(data, **BAYES)


@pytest.mark.parametrize(
    ("design", "options"),
    [
        ("vouchers", {"outcome": "binary"}),
        ("vouchers", {"confounding": 0.5}),
        ("head_start", {}),
        ("wages", {}),
        ("career_academies", {}),
    ],
)
def test_recovers_the_truth(design, options):
    data = make_strata(4000, design=design, random_state=0, **options)
    model = fit(data, n_init=2)
    assert (model.summary()["basis"] == "mixture").all()
    assert_near(model.summary(), data.truth)
    assert_near(model.strata_, data.shares)


def test_a_large_sample_is_searched_in_part_and_fitted_whole():
    data = make_strata(40_000, random_state=0)
    model = fit(data, n_init=1)
    assert_near(model.summary(), data.truth)
    assert model.summary()["std_error"].iloc[0] < 0.03
    outcome = model.coef_.loc[("treated_outcome", "complier")]
    np.testing.assert_allclose(outcome, [1, 0.8, 0, 0.5, -0.3, 0, 1], atol=0.05)
    logit = model.coef_.loc[("membership", "never_taker")].dropna()
    np.testing.assert_allclose(logit, [-0.6, 0.8, 0, 0, 0, 0], atol=0.06)
    membership, truth = model.membership_.to_numpy(), pd.get_dummies(data.stratum).to_numpy()
    likely = (membership > 0.6) & (membership < 1)
    assert truth[likely].mean() == pytest.approx(membership[likely].mean(), abs=0.015)


@quiet
def test_default_strata(data, model):
    pd.testing.assert_frame_equal(fit(data, strata=None, exclusion=None).summary(), model.summary())
    usual = {"strata": None, "exclusion": None}
    one_sided = fit(data, {"intermediate": data.intermediate * data.treatment}, **usual)
    assert list(one_sided.strata_.index) == ["complier", "never_taker"]
    truncated = fit(data, {"y": data.y.where(data.intermediate == 1)}, **usual)
    assert list(truncated.effect().index) == ["always_survivor"]


def test_membership_respects_the_cells_and_scores_average_to_the_shares(data, model):
    assert (model.membership_.loc[data.intermediate == 1, "never_taker"] == 0).all()
    scores = model.predict_strata(data.X.iloc[::-1, ::-1])
    assert scores.index.equals(data.X.index[::-1])
    np.testing.assert_allclose(scores.mean(), model.strata_["estimate"])


def test_posterior_agrees_with_em_in_a_large_sample(model, posterior):
    table, em = posterior.summary().iloc[0], model.summary().iloc[0]
    assert table["estimate"] == pytest.approx(em["estimate"], abs=em["std_error"] / 2)
    assert table["std_error"] == pytest.approx(em["std_error"], rel=0.2)
    assert table["r_hat"] < 1.03
    assert posterior.draws_["effect[complier]"].shape == (2, 300)
    assert posterior.draws_["effect[complier]"].mean() == pytest.approx(table["estimate"])


@quiet
def test_a_tight_prior_pulls_the_posterior(data):
    prior = StrataPrior(outcome=0.001, center=7.0)
    coef = fit(data, prior=prior, **BAYES | {"n_draws": 20}).coef_
    np.testing.assert_allclose(coef.loc["treated_outcome", "intercept"], 7, atol=0.02)


def test_chains_that_are_too_short_say_so(data):
    with pytest.warns(skps.ConvergenceWarning, match="2 chains have not mixed"):
        model = fit(data, **BAYES | {"n_draws": 10})
    assert model.summary()["basis"].tolist() == ["moments"]


def test_results_survive_pickling_and_ignore_n_jobs(data, posterior):
    again = pickle.loads(pickle.dumps(fit(data, n_jobs=2, **BAYES)))
    pd.testing.assert_frame_equal(again.summary(), posterior.summary())
    pd.testing.assert_frame_equal(again.predict_strata(data.X), posterior.predict_strata(data.X))


@quiet
@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.sampled_from([1e-9, -3, 1e9]), st.sampled_from(["normal", "binary"]))
def test_equivariant_to_units_and_to_the_order_of_strata(seed, factor, outcome):
    data = make_strata(600, outcome=outcome, random_state=seed)
    plain = fit(data, n_init=1)
    change = {"y": factor * (data.y + 5), "X": data.X * 1e4 + 7}
    other = fit(data, change, n_init=1, strata=dict(reversed(data.strata.items())))
    np.testing.assert_allclose(other.effect(), factor * plain.effect(), rtol=1e-3)
    np.testing.assert_allclose(other.summary()["p_value"], plain.summary()["p_value"], atol=1e-3)
    assert plain.strata_["mixture_estimate"].sum() == pytest.approx(1)
    np.testing.assert_allclose(other.membership_.iloc[:, ::-1], plain.membership_, atol=1e-3)


@quiet
@pytest.mark.parametrize("n_bootstrap", [None, 60])
def test_weights_and_clusters_undo_repeated_rows(data, model, n_bootstrap):
    rows = np.repeat(np.arange(1500), np.where(data.y > 1, 4, 2))
    change = {k: data[k].iloc[rows].to_numpy() for k in ("X", "y", "treatment", "intermediate")}
    change |= {"cluster": rows, "sample_weight": 7 / np.bincount(rows)[rows]}
    table, plain = fit(data, change, n_bootstrap=n_bootstrap).summary(), model.summary()
    np.testing.assert_allclose(table["estimate"], plain["estimate"], atol=0.01)
    np.testing.assert_allclose(table["std_error"], plain["std_error"], rtol=0.25)


@quiet
def test_known_propensities_undo_confounding_by_what_is_not_in_x():
    data = make_strata(6000, confounding=0.7, random_state=0)
    known = {"X": None, "propensity": expit(0.7 * (data.X["x0"] + data.X["x2"]))}
    assert_near(fit(data, known, fallback=False).summary(), data.truth)
    assert fit(data, {"X": None}).conf_int()["lower"].iloc[0] > data.truth.iloc[0]


def test_a_skewed_outcome_falls_back_on_the_moments():
    data = make_strata(5000, outcome="skewed", separation=0.5, random_state=0)
    with pytest.warns(skps.AssumptionWarning, match="wrong skew or tails in the [0-9,]+ rows"):
        model = fit(data)
    assert model.summary()["basis"].tolist() == ["moments"]
    assert_near(model.summary(), data.truth)
    assert_near(model.strata_, data.shares)
    with pytest.warns(skps.AssumptionWarning, match="Do not trust"):
        unguarded = fit(data, fallback=False)
    assert unguarded.effect().iloc[0] == model.summary()["mixture_estimate"].iloc[0]


def test_confounding_that_is_not_linear_falls_back_on_the_moments():
    data = make_strata(8000, random_state=0)
    curve = np.minimum(data.X["x4"] ** 2, 3)
    keep = np.random.default_rng(0).random(8000) < expit((2 * data.treatment - 1) * (curve - 1))
    change = {k: data[k][keep] for k in ("X", "treatment", "intermediate")}
    with pytest.warns(skps.AssumptionWarning, match="the moments of the"):
        table = fit(data, change | {"y": (data.y + 0.4 * curve)[keep]}).summary()
    assert_near(table, data.truth)
    assert (table["mixture_estimate"] > table["upper"]).all()


def test_tied_outcomes_do_not_collapse_a_variance_to_zero(data):
    received = data.intermediate * data.treatment
    tied = data.y.where(received == 0, 1.0) + 1e-6 * data.X["x4"] ** 2
    with pytest.warns(skps.AssumptionWarning, match="collapsed onto"):
        model = fit(data, {"y": tied, "intermediate": received}, strata=None, exclusion=None)
    assert model.coef_["residual_sd"].min() > 0.01
    assert model.summary()["basis"].tolist() == ["moments"]


def test_a_barely_identified_model_says_so_and_gives_the_bounds():
    data = make_strata(1500, design="wages", outcome="binary", random_state=0)
    with pytest.warns(skps.WeakIdentificationWarning, match="barely identify.*always_employed"):
        model = fit(data, {"X": None})
    table, bounds = model.summary(), model.bounds()
    assert table["basis"].tolist() == ["bounds"]
    assert (table["lower"] <= bounds["lower"]).all()
    assert (table["upper"] >= bounds["upper"]).all()


def test_a_weak_instrument_gives_the_whole_line():
    data = make_strata(500, random_state=1)
    received = np.random.default_rng(1).random(500) < 0.5 + 0.06 * data.treatment
    with pytest.warns(skps.WeakIdentificationWarning, match="its share is"):
        model = fit(data, {"intermediate": received}, n_init=1)
    assert model.conf_int().iloc[0].tolist() == [-np.inf, np.inf]


def test_lifting_an_exclusion_finds_its_violation():
    data = make_strata(4000, separation=3, random_state=0)
    y = data.y + 0.7 * data.treatment * (data.stratum == "always_taker")
    with pytest.warns(skps.AssumptionWarning):
        table = fit(data, {"y": y}).sensitivity().set_index(["lifted", "stratum"])
    truth = pd.Series({"complier": data.truth["complier"], "always_taker": 0.7})
    assert_near(table.loc["always_taker"], truth)
    assert table.loc[("always_taker", "always_taker"), "p_value"] < 0.001


@quiet
def test_a_search_prefers_the_model_that_is_right():
    data = make_strata(1500, random_state=0)
    y = data.y + 2 * data.X["x4"] * (data.stratum == "always_taker")
    target = skps.make_target(y, treatment=data.treatment, intermediate=data.intermediate)
    grid, folds = {"shared": ["slopes", ()]}, skps.StudyKFold(2, random_state=0)
    search = GridSearchCV(StrataMixture(n_init=1), grid, cv=folds, refit=False, error_score="raise")
    assert search.fit(data.X, target).best_params_ == {"shared": ()}


def test_vitamin_a_agrees_with_the_moment_estimate():
    table = fit(skps.datasets.load_vitamin_a()).summary().loc["complier"]
    ratio = (12_048 / 12_094 - 11_514 / 11_588) / (9_675 / 12_094)
    assert table["basis"] == "mixture"
    assert table["estimate"] == pytest.approx(ratio, abs=table["std_error"] / 20)


@quiet
@pytest.mark.parametrize("covariates", [[], ["econ_hard", "depress1", "sex", "age", "nonwhite"]])
def test_jobs_ii_agrees_with_the_moment_estimate(real_data, covariates):
    jobs = real_data("jobs2.csv")
    data = {"X": jobs[covariates], "y": jobs["job_seek"]}
    data |= {"treatment": jobs["treat"], "intermediate": jobs["comply"]}
    assert fit(data).effect().iloc[0] == pytest.approx(0.109, abs=0.02)
    mixture = fit(data, shared="variance", fallback=False).effect().iloc[0]
    assert mixture == pytest.approx(0.109, abs=0.02)


USUAL = {"complier": (0, 1), "never_taker": (0, 0), "always_taker": (1, 1)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"strata": {"a": (0, 1), "b": (0, 0)}, "exclusion": ["b"]},
            r"\d+ rows have treatment=0 and intermediate=1, which no declared stratum",
        ),
        ({"strata": USUAL | {"x": (0, 2)}}, "'x' has no one in it: intermediate is 2 in 0 rows"),
        ({"strata": USUAL | {"complier": (1, 0)}}, "'complier' has no one in it.*at most -0.4"),
        ({"strata": USUAL | {"x": (0, 1)}}, "'complier' and 'x' the same levels"),
        ({"strata": USUAL | {"x": 1}}, r"strata\['x'\]=1 is not a pair"),
        ({"strata": ["complier"]}, "not a dict"),
        ({"exclusion": None}, r"exclusion=\['never_taker', 'always_taker'\]"),
        ({"exclusion": "defier"}, "exclusion names 'defier', but"),
        ({"exclusion": list(USUAL)}, "None of the 3 strata has an effect"),
        ({"method": "nuts"}, "method='nuts' is not an option"),
        ({"shared": ["means"]}, "shared='means' is not an option"),
        ({"prior": {"outcome": 1}}, "is not a prior"),
        ({"n_init": 0}, "n_init=0"),
        ({"method": "bayes", "n_bootstrap": 9}, "cannot honour n_bootstrap"),
    ],
)
def test_bad_parameters(data, options, message):
    with pytest.raises(InputError, match=message):
        fit(data, **options)


def test_bad_data(data):
    with pytest.raises(NotIdentifiedError, match=r"'always_taker' has no one in it.*has 0 rows"):
        fit(data, {"intermediate": data.intermediate * data.treatment})
    with pytest.raises(InputError, match="but 3 rows break that"):
        fit(data, {"y": data.y.mask(data.y.index < 3)})
    with pytest.raises(InputError, match="If it is undefined there, set it to NaN"):
        fit(data, {"y": data.y * data.intermediate})
    with pytest.raises(InputError, match="'never_taker', whose outcome is undefined"):
        fit(data, {"y": data.y.where(data.intermediate == 1)})
    with pytest.raises(InputError, match="the default strata need two in order"):
        fit(data, {"intermediate": np.where(data.intermediate, "yes", "no")}, strata=None)
    with pytest.raises(InputError, match="all are compliers"):
        fit(data, {"intermediate": data.treatment}, strata=None)
    with pytest.raises(InputError, match="determine y in all 1,500 rows"):
        fit(data, {"y": data.X["x0"] + data.X["x1"] + data.intermediate})
    with pytest.raises(InputError, match="outcome=0 is not allowed"):
        StrataPrior(outcome=0)


@pytest.mark.parametrize("role", ["sample_weight", "cluster", "propensity"])
def test_the_sampler_refuses_unequal_or_dependent_rows(data, role):
    with pytest.raises(InputError, match=f"method='bayes' cannot honour.*{role}"):
        fit(data, {role: 0.45 + np.arange(1500) % 50 / 500}, method="bayes")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n", "basis"), [(399, "moments"), (400, "mixture")])
def test_a_shape_that_too_few_rows_can_check_is_not_relied_on(n, basis):
    data = make_strata(n, random_state=1)
    model = skps.StrataMixture(random_state=0).fit(
        data.X, data.y, treatment=data.treatment, intermediate=data.intermediate
    )
    assert model.summary().loc["complier", "basis"] == basis
