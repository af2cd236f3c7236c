import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import skps
from skps import MissingOutcomeBounds, compare_missing_outcomes
from skps.datasets import make_missing_noncompliance

pytestmark = pytest.mark.filterwarnings("ignore::skps.SkpsWarning")


@pytest.mark.parametrize(
    "name", ["synthetic_exact", "german_election_reconstructed", "seguro_stacked"]
)
def test_matches_r(published, name):
    rows, expected = published(name)
    row, expected = (
        MissingOutcomeBounds().fit(None, **rows).summary().iloc[0],
        expected["ATEbounds"],
    )
    assert_allclose(row[["lower_bound", "upper_bound"]], expected["bounds"])
    margins = 1.96 * row[["lower_std_error", "upper_std_error"]].to_numpy() * [-1, 1]
    assert_allclose(expected["bounds"] + margins, expected["bonferroni_ci"], atol=1e-4)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([1e-9, 1, 1e9]))
def test_bounds_are_the_extreme_completions(seed, scale):
    rng = np.random.default_rng(seed)
    y, weights, arm = scale * rng.uniform(2, 5, 60), rng.uniform(1, 3, 60), np.arange(60) % 3
    gaps = rng.random(60) < 0.3
    model = MissingOutcomeBounds((scale, 7 * scale))
    model.fit(None, np.where(gaps, np.nan, y), treatment=arm, sample_weight=weights)
    least, most = (
        np.bincount(arm, weights * np.where(gaps, end * scale, y)) / np.bincount(arm, weights)
        for end in (1, 7)
    )
    assert_allclose(model.bounds(), np.c_[least[1:] - most[0], most[1:] - least[0]])
    assert ((model.conf_int() - model.bounds()) * [-1, 1] > 0).all(axis=None)


def test_covariates_remove_confounding():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    treatment = rng.random(len(x)) < expit(x)
    y = np.where(rng.random(len(x)) < 0.1, np.nan, rng.random(len(x)) < expit(2 * x))
    models = dict.fromkeys(("outcome_model", "response_model", "treatment_model"), "linear")
    model = MissingOutcomeBounds(random_state=0, **models).fit(x[:, None], y, treatment=treatment)
    assert_allclose(model.bounds().iloc[0], [-0.1, 0.1], atol=0.02)


@pytest.mark.parametrize(
    ("given", "message"),
    [(None, "Give outcome_range"), ((0, 1), "in 18 rows"), (3, "a pair"), ((2, 0), "above 2")],
)
def test_bad_ranges(expand, given, message):
    with pytest.raises(skps.InputError, match=message):
        MissingOutcomeBounds(given).fit(None, **expand([[9, 9, 9, 9]] * 2))


def test_comparison(published):
    table = compare_missing_outcomes(None, **published("german_election_reconstructed")[0])
    assert_allclose(table["estimate"], [np.nan, 0.021, 0.050], atol=5e-4)
    assert_allclose(table["upper_bound"], [0.258, np.nan, np.nan], atol=5e-4)
    assert table["note"].tolist() == ["", "", "on the boundary"]
    table = compare_missing_outcomes(None, **published("seguro_stacked")[0])
    assert table.loc["nonignorable", "note"].item() == "contradicted by the data"


def test_comparison_gives_the_reason_for_a_blank(expand):
    table = compare_missing_outcomes(None, **expand([[9, 9, 9, 9], [9, 9, 20, 9]]))
    assert table["lower"].isna().tolist() == [True, False, True]
    assert "outcome_range" in table.loc["none", "note"].item()
    assert "3 levels" in table.loc["nonignorable", "note"].item()


def test_comparison_under_noncompliance_with_a_packed_target():
    data = make_missing_noncompliance(600, random_state=0)
    roles = {"cluster": np.arange(600) // 6, "sample_weight": 1 + np.arange(600) % 2}
    target = skps.make_target(data.y, treatment=data.treatment, intermediate=data.intermediate)
    table = compare_missing_outcomes(None, target, **roles)
    own = skps.MissingOutcomeComplierEffect("latent_ignorable").fit(None, target, **roles)
    assert_allclose(table.loc["latent_ignorable", ["lower", "upper"]], own.conf_int())
    assert table.index[0] == ("none", "intention_to_treat")
    assert table["lower"].notna().sum() == 7
