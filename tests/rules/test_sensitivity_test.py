import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from skps import InputError, SmallSampleWarning
from skps.rules import sensitivity_test

pytestmark = pytest.mark.filterwarnings("ignore::skps.SmallSampleWarning")


def studentize(scores):
    return scores.mean(axis=-1) / stats.sem(scores, axis=-1)


def every_pattern(sizes, gamma):
    signs = np.array(list(itertools.product([1, -1], repeat=len(sizes))))
    return signs * sizes, np.where(signs > 0, gamma, 1).prod(axis=1) / (1 + gamma) ** len(sizes)


def plain_p_value(differences, gamma, patterns, chances):
    kappa = (gamma - 1) / (gamma + 1)
    observed = studentize(differences - kappa * abs(differences))
    return chances @ (studentize(patterns - kappa * abs(patterns)) >= observed - 1e-9)


@pytest.fixture(scope="module")
def periodontal(real_data):
    rows = real_data("periodontal_pairs.csv").set_index("mset")
    smokers = rows[rows["z"] == 1]
    return smokers["pcteither"] - rows.loc[rows["z"] == 0, "pcteither"], smokers["age"]


@pytest.mark.parametrize("method", ["auto", "resample"])
def test_matches_fogartys_script(periodontal, reference, method):
    differences, age = periodontal
    values = reference("rosenbaum_pairs.json")
    nested = values["periodontal_nested_rules"]
    limits = [0, *nested["age_upper_limits"]]
    for case in [{"i": 0, "j": 5, **values["periodontal"]}, *nested["comparisons"]]:
        part = differences[(age > limits[case["i"]]) & (age <= limits[case["j"]])]
        for row in case["studentized"]:
            result = sensitivity_test(part, gamma=row["gamma"], method=method, random_state=0)
            p = row["p_monte_carlo"]
            error = np.sqrt(p * (1 - p) * (1 / row["nperm"] + 1 / 10_000))
            assert result.statistic == pytest.approx(row["statistic"], abs=1e-6)
            assert result.p_value == pytest.approx(p, abs=3 * error)


@pytest.mark.parametrize("gamma", [1, 2.5])
@pytest.mark.parametrize(
    "differences",
    [np.random.default_rng(0).normal(0.8, 1, 11), np.array([2, 1, 1, 0, -1, 2, 3, 1, -2, 1.0])],
)
def test_enumeration_and_resampling_match_brute_force(differences, gamma):
    expected = plain_p_value(differences, gamma, *every_pattern(abs(differences), gamma))
    options = {"gamma": gamma, "correct_skew": False, "random_state": 0}
    exact = sensitivity_test(differences, **options)
    drawn = sensitivity_test(differences, method="resample", n_draws=200_000, **options)
    assert (exact.method, drawn.method) == ("exact", "resample")
    assert exact.p_value == pytest.approx(expected, rel=1e-9)
    assert drawn.p_value == pytest.approx(expected, abs=3 * np.sqrt(expected / 200_000))


@pytest.mark.parametrize("gamma", [1, 3])
def test_size_is_at_most_alpha_over_every_assignment(gamma):
    patterns, chances = every_pattern(np.random.default_rng(1).lognormal(0, 1.5, 9), gamma)
    p_values = np.array([sensitivity_test(d, gamma=gamma).p_value for d in patterns])
    for alpha in (0.01, 0.05, 0.1, 0.25):
        assert chances @ (p_values < alpha) <= alpha
    assert chances @ (p_values < 0.25) > 0.15


def test_binary_outcomes_give_mcnemars_exact_test():
    differences = np.repeat([1, -1, 0], [700, 300, 2000])
    expected = stats.binom.sf(699, 1000, 2 / 3)
    assert sensitivity_test(differences, gamma=2).p_value == pytest.approx(expected)


@pytest.mark.parametrize(("method", "used"), [("auto", "saddlepoint"), ("resample", "resample")])
def test_large_samples_match_plain_resampling(method, used):
    rng = np.random.default_rng(2)
    differences = rng.normal(0.55, 1, 900)
    patterns = np.where(rng.random((10_000, 900)) < 0.8, 1, -1) * abs(differences)
    expected = plain_p_value(differences, 4, patterns, np.full(10_000, 1e-4))
    result = sensitivity_test(
        differences, gamma=4, method=method, n_draws=50_000, correct_skew=False, random_state=0
    )
    assert result.method == used
    assert result.p_value == pytest.approx(
        expected, abs=3.3 * np.sqrt(expected * (1 - expected) / 1e4)
    )


@pytest.mark.parametrize("gamma", [1, 1.2])
def test_a_negligible_p_value_is_bounded_from_above(gamma):
    result = sensitivity_test(np.linspace(1, 1.2, 60), gamma=gamma)
    assert result.method == "bound"
    assert (gamma / (1 + gamma)) ** 60 <= result.p_value < 1e-9


@pytest.mark.parametrize(("gamma", "n_negative"), [(1, 0), (1, 2), (1.5, 1), (2, 0)])
def test_p_values_too_small_for_plain_draws_match_enumeration(gamma, n_negative):
    differences = np.linspace(0.5, 2, 20) * np.where(np.arange(20) < n_negative, -1, 1)
    drawn, exact = (
        sensitivity_test(differences, gamma=gamma, method=method, random_state=0)
        for method in ("auto", "exact")
    )
    assert drawn.method == "resample"
    assert exact.p_value < 5e-4
    assert drawn.p_value == pytest.approx(exact.p_value, rel=0.06)


def test_the_correction_restores_the_level_under_skewness():
    samples = 1 - np.random.default_rng(3).exponential(size=(1500, 30))
    plain, corrected = (
        np.array(
            [
                sensitivity_test(d, correct_skew=correct, n_draws=499, random_state=k).p_value
                for k, d in enumerate(samples)
            ]
        )
        for correct in (False, True)
    )
    assert (corrected >= plain).all()
    assert (plain < 0.05).mean() > 0.08
    assert (corrected < 0.05).mean() < 0.065


def test_the_correction_spares_a_plain_effect_with_one_low_value():
    differences = np.r_[np.random.default_rng(0).normal(10, 0.3, 29), 5]
    assert sensitivity_test(differences).p_value < 1e-4


@pytest.mark.parametrize("n_pairs", [14, 60, 600])
def test_the_interval_and_the_sensitivity_value_invert_the_test(n_pairs):
    differences = np.random.default_rng(4).normal(1.5, 1, n_pairs)
    result = sensitivity_test(differences, gamma=1.5, null=0.2, random_state=0)
    lower, upper = result.conf_int(alpha=0.1)
    value = result.sensitivity_value()

    def rejects(d, gamma=1.5, null=0.2):
        return sensitivity_test(d, gamma=gamma, null=null, random_state=0).p_value < 0.05

    assert rejects(differences, null=lower - 0.01)
    assert not rejects(differences, null=lower + 0.01)
    assert rejects(-differences, null=-upper - 0.01)
    assert not rejects(-differences, null=-upper + 0.01)
    assert rejects(differences, gamma=0.99 * value)
    assert not rejects(differences, gamma=1.01 * value)


def test_large_sample_limits():
    differences = np.random.default_rng(5).normal(0.5, 1, 100_000)
    result = sensitivity_test(differences)
    mean, size = differences.mean(), abs(differences).mean()
    assert result.sensitivity_value() == pytest.approx((size + mean) / (size - mean), rel=0.02)
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    assert result.conf_int() == pytest.approx(tuple(expected), abs=2e-5)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.integers(-3, 6), min_size=2, max_size=25),
    st.sampled_from([1, 1.5, 4]),
    st.sampled_from([1e-9, 0.1, 1e9]),
)
def test_p_value_agrees_with_the_interval_and_ignores_units_and_order(values, gamma, unit):
    differences = np.array(values, dtype=float)
    result = sensitivity_test(differences, gamma=gamma, random_state=0)
    moved = sensitivity_test(
        (differences[::-1] + 2) * unit, gamma=gamma, null=2 * unit, random_state=0
    )
    lower, upper = result.conf_int(0.1)
    assert moved.p_value == pytest.approx(result.p_value)
    assert (result.p_value < 0.05) == (lower > 0)
    assert lower - 1e-4 <= differences.mean() <= upper + 1e-4


def test_degenerate_differences():
    nothing = sensitivity_test(np.zeros(10))
    assert (nothing.statistic, nothing.p_value, nothing.sensitivity_value()) == (0, 1, 1)
    equal = sensitivity_test(np.full(10, 0.3))
    assert (equal.statistic, equal.p_value) == (np.inf, pytest.approx(2**-10))
    assert equal.conf_int() == pytest.approx((0.3, 0.3))
    assert sensitivity_test([1, 2, 4]).conf_int() == (-np.inf, np.inf)


def test_an_unseeded_result_is_stable_and_pickles():
    result = sensitivity_test(np.random.default_rng(6).normal(1, 1, 25))
    assert result.conf_int() == pickle.loads(pickle.dumps(result)).conf_int()


def test_few_pairs_warn():
    with pytest.warns(SmallSampleWarning, match="With 3 pairs"):
        sensitivity_test([1, 2, 4])


@pytest.mark.parametrize(
    ("differences", "options", "message"),
    [
        ([1, 2], {"gamma": 0.5}, "gamma=0.5.*at least 1"),
        ([1, 2], {"null": np.nan}, "null=nan"),
        ([1, 2], {"method": "normal"}, "method='normal'"),
        ([1, 2], {"n_draws": 5}, "n_draws=5"),
        ([1, np.nan, 2], {}, "differences is missing.* 1 of 3"),
        ([1, np.inf, 2], {}, "differences"),
        ([1], {}, "1 pair"),
        (np.ones((4, 2)), {}, "2 columns"),
        (np.arange(1, 61), {"method": "exact"}, r"2\^60 sign patterns.*use 'auto'"),
    ],
)
def test_bad_input(differences, options, message):
    with pytest.raises(InputError, match=message):
        sensitivity_test(differences, **options)
