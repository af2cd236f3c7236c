import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

from skps import InputError, RuleRanking, SmallSampleWarning, make_target
from skps.datasets import make_matched_pairs
from skps.rules import recommendations, sensitivity_test

METHODS = ["holm", "planning", "bonferroni"]


@pytest.fixture
def data():
    return make_matched_pairs(random_state=0)


def rank(data, rules=None, rows=slice(None), **settings):
    ranking = RuleRanking(data.rules if rules is None else rules, random_state=0, **settings)
    roles = {"treatment": data.treatment[rows], "pair": data.pair[rows]}
    return ranking.fit(data.X[rows], data.y[rows], **roles)


def claims(order):
    return set(zip(order["better"], order["worse"], strict=True))


def differences(data):
    return (data.y * (2 * data.treatment - 1)).groupby(data.pair).sum().to_numpy()


@pytest.mark.parametrize("method", METHODS)
def test_the_most_valuable_rule_is_not_the_most_robust(method):
    data = make_matched_pairs(effects=(1.5, 0.35, 0, 0, 0), random_state=0)
    ranking = rank(data, {name: data.rules[name] for name in ("r0", "r1", "r2")}, method=method)
    assert claims(ranking.order_) == {("r2", "r1"), ("r1", "r0"), ("r2", "r0")}
    assert (ranking.maximal_, ranking.positive_) == (["r2"], ["r1", "r2"])
    assert claims(ranking.order_at(8)) == {("r1", "r0")}
    assert ranking.sensitivity(8).loc[0].tolist() == [8, ["r1", "r2"], ["r1"], 1]
    table = ranking.summary()
    assert table["estimate"].idxmax() == "r2"
    assert table["sensitivity_value"].idxmax() == "r1"


@pytest.mark.filterwarnings("ignore::skps.SmallSampleWarning")
def test_periodontal_rules_follow_from_the_reference_values(real_data, reference):
    rows = real_data("periodontal_pairs.csv")
    values = reference("rosenbaum_pairs.json")["periodontal_nested_rules"]
    age = rows["mset"].map(rows[rows["z"] == 1].set_index("mset")["age"]).to_frame("age")
    limits = [0, *values["age_upper_limits"]]
    rules = {k: lambda X, limit=limit: X["age"] <= limit for k, limit in enumerate(limits)}
    ranking = RuleRanking(rules, method="bonferroni", random_state=0)
    ranking.fit(age, rows["pcteither"], treatment=rows["z"], pair=rows["mset"])
    order = ranking.order_.set_index(["worse", "better"])
    for case in values["comparisons"]:
        key = case["i"], case["j"]
        assert (key in order.index) == (case["studentized"][0]["p_monte_carlo"] < 0.05 / 30)
        if key in order.index:
            assert order.loc[key, "n_disagree"] == case["n_pairs"]
            gain = case["mean_difference"] * case["n_pairs"] / 441
            assert order.loc[key, "gain"] == pytest.approx(gain)


def test_summary_of_rules_that_are_not_nested(data):
    rules = {"young": data.rules["r2"], "women": lambda X: X["sex"] == "female"}
    table = rank(data, rules).summary().loc["women"]
    treats = recommendations(rules, data.X).to_numpy(dtype=int)[::2]
    sign = treats[:, 1] - treats[:, 0]
    gains = sign * differences(data)
    error = gains.std(ddof=1) / np.sqrt(1560)
    assert table[["estimate", "std_error"]].tolist() == pytest.approx([gains.mean(), error])
    limits = gains.mean() + np.array([-1.96, 1.96]) * error
    assert table[["lower", "upper"]].tolist() == pytest.approx(limits, abs=0.1 * error)
    assert table["p_value"] == pytest.approx(2 * sensitivity_test(-gains[sign != 0]).p_value)
    assert table[["n_disagree", "sensitivity_value"]].tolist() == [np.count_nonzero(sign), 1]


@pytest.mark.filterwarnings("ignore::skps.SmallSampleWarning")
@pytest.mark.parametrize("binary", [False, True])
def test_p_values_agree_with_intervals(binary):
    data = make_matched_pairs(100, effects=(0.5,) * 5, random_state=1)
    data.y = data.y > 1 if binary else data.y
    ranking = rank(data, {name: data.rules[name] for name in ("r0", "r3")})
    p_value = ranking.summary()["p_value"].item()
    assert ranking.conf_int(alpha=1.001 * p_value)["lower"].item() > 0
    assert ranking.conf_int(alpha=0.999 * p_value)["lower"].item() <= 0


def test_the_margin_is_on_the_scale_of_the_value(data):
    rules = {name: data.rules[name] for name in ("r0", "r1")}
    young = differences(data)[data.X["age"][::2] < 7]
    limit = sensitivity_test(young, gamma=2).conf_int(0.1)[0] * len(young) / 1560
    assert rank(data, rules, gamma=2, margin=0.99 * limit).positive_ == ["r1"]
    assert rank(data, rules, gamma=2, margin=1.01 * limit).positive_ == []
    value = rank(data, rules, margin=limit).summary()["sensitivity_value"].item()
    assert value == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_sensitivity_equals_refitting(data, method):
    ranking, other = rank(data, method=method), rank(data, method=method, gamma=3.5)
    row = ranking.sensitivity([1, 3.5]).iloc[1]
    assert row.tolist() == [3.5, other.maximal_, other.positive_, len(other.order_)]
    pd.testing.assert_frame_equal(ranking.order_at(3.5), other.order_)


@pytest.mark.parametrize("method", ["holm", "planning"])
@pytest.mark.filterwarnings("ignore::skps.SmallSampleWarning")
def test_familywise_error_under_the_worst_bias(method):
    errors = []
    for seed in range(100):
        data = make_matched_pairs(1200, effects=(0,) * 5, gamma=2, random_state=seed)
        errors.append(rank(data, method=method).sensitivity([1, 2])["n_ordered"] > 0)
    ignoring_bias, allowing_for_it = np.mean(errors, axis=0)
    assert ignoring_bias > 0.9
    assert allowing_for_it <= 0.1


@pytest.mark.filterwarnings("ignore::skps.SmallSampleWarning")
def test_levels_below_the_resolution_of_the_draws_can_be_reached():
    gains = np.linspace(1, 2, 18)
    ranking = RuleRanking({"none": False, "all": True}, alpha=5e-5, random_state=0)
    ranking.fit(None, np.r_[gains, 0 * gains], treatment=[1] * 18 + [0] * 18, pair=[*range(18)] * 2)
    assert ranking.positive_ == ["all"]


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_labels_and_row_order_do_not_matter(data, unit):
    expected = rank(data, gamma=2, margin=0.05)
    rows = np.random.default_rng(0).permutation(3120)
    target = make_target(
        data.y * unit,
        treatment=data.treatment.map({0: "usual", 1: "spray"}),
        pair="p" + data.pair.astype(str),
    )
    found = RuleRanking(data.rules, gamma=2, margin=0.05 * unit, control="usual", random_state=0)
    found.fit(data.X.iloc[rows], target.iloc[rows])
    assert claims(found.order_) == claims(expected.order_)
    pd.testing.assert_frame_equal(found.conf_int() / unit, expected.conf_int())


def test_frozen_estimators_survive_clone_and_pickle(data):
    ages = pd.DataFrame({"age": np.arange(70)})
    data.X = data.X[["age"]]
    rules = {
        "nobody": False,
        "effect": FrozenEstimator(LinearRegression().fit(ages, 19.5 - ages["age"])),
        "label": FrozenEstimator(DecisionTreeClassifier().fit(ages, ages["age"] < 7)),
    }
    ranking = clone(RuleRanking(rules))
    ranking.fit(data.X, data.y, treatment=data.treatment, pair=data.pair)
    effect = pickle.loads(pickle.dumps(ranking)).effect()
    assert effect.tolist() == pytest.approx(rank(data).effect()[["r2", "r1"]].tolist())


def test_rules_get_x_as_it_came(data):
    expected = rank(data).effect()["r2"]
    data.X = data.X[["age"]].to_numpy()
    rules = {("a", 0): lambda X: 0, ("a", 1): lambda X: (X[:, 0] < 20).astype(int)}
    ranking = rank(data, rules)
    assert (ranking.effect().item(), ranking.positive_) == (expected, [("a", 1)])
    assert recommendations(rules, data.X).sum().tolist() == [0, (data.X < 20).sum()]


def test_rules_that_never_disagree(data):
    with pytest.warns(SmallSampleWarning, match=r"1 of 3 comparisons.*'twin'.*agree on all 1,560"):
        ranking = rank(data, {"r0": False, "twin": False, "all": True})
    assert claims(ranking.order_) == {("all", "r0"), ("all", "twin")}
    assert ranking.summary().loc["twin"].tolist() == [0, 0, 0, 0, 1, 0, 1]
    with pytest.raises(InputError, match="agree on all 1,560 pairs"):
        rank(data, {"r0": False, "twin": False})


def test_few_disagreeing_pairs_warn(data):
    with pytest.warns(SmallSampleWarning, match="fewer than 100 pairs.*as few as 3"):
        ranking = rank(data, {"r0": False, "three": lambda X: X.index < 6})
    assert ranking.conf_int().loc["three"].tolist() == [-np.inf, np.inf]
    assert (ranking.maximal_, ranking.positive_, len(ranking.order_)) == (["r0", "three"], [], 0)


def test_tied_outcomes_do_not_count_as_evidence(data):
    data.y = (data.treatment == 1) & (data.pair < 20)
    with pytest.warns(SmallSampleWarning, match="whose outcomes differ, and on as few as 20"):
        rank(data, {"none": False, "all": True})


def test_mismatched_pairs(data):
    data.X.loc[:5, "age"] = [3, 10] * 3
    with pytest.raises(InputError, match=r"3 of 1,560 pairs.*rules 'r1'\. Match exactly.*'drop'"):
        rank(data)
    ranking = rank(data, mismatched="drop")
    assert (ranking.n_pairs_, ranking.n_dropped_) == (1557, 3)
    pd.testing.assert_series_equal(ranking.effect(), rank(data, rows=slice(6, None)).effect())


def test_broken_pairs(data):
    data.pair[2] = 0
    data.treatment[[4, 5]] = 1
    message = "1 with one row, 1 with both rows in one arm, 1 with more than two rows.*one to one"
    with pytest.raises(InputError, match=message):
        rank(data)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (LinearRegression(), "not fitted.*FrozenEstimator"),
        ("age < 7", "is a str"),
        (lambda X: X["age"], r"neither True nor False in [\d,]+ rows"),
        (lambda X: X["sex"], "neither True nor False in 3,120 rows"),
        (lambda X: [True, False], "has 2 rows but X has 3,120"),
        (lambda X: (X["age"] < 7).iloc[::-1], "index"),
        (lambda X: (X["age"] < 7).where(X.index > 1), "missing.* 2 of 3,120"),
    ],
)
def test_bad_rules(data, rule, message):
    with pytest.raises(InputError, match=rf"(?=.*rules\['bad'\]).*{message}"):
        rank(data, {"r0": False, "bad": rule})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": 0.9}, "gamma=0.9"),
        ({"margin": -1}, "margin=-1"),
        ({"alpha": 0.95}, "error level"),
        ({"method": "fdr"}, "method='fdr'"),
        ({"planning_size": 1}, "planning_size=1"),
        ({"mismatched": "keep"}, "mismatched='keep'"),
        ({"rules": {"one": True}}, "rules has 1"),
        ({"rules": [True, False]}, "rules is not a dict"),
        ({"rules": {"a": False, "b": lambda X: 1}, "control": 1}, "1 is the label of the control"),
    ],
)
def test_bad_settings(data, settings, message):
    with pytest.raises(InputError, match=message):
        rank(data, **settings)


def test_roles_and_fitted_state(data):
    ranking, roles = RuleRanking(data.rules), {"treatment": data.treatment, "pair": data.pair}
    with pytest.raises(InputError, match="needs pair"):
        ranking.fit(data.X, data.y, treatment=data.treatment)
    with pytest.raises(InputError, match="cannot honour 'cluster'"):
        ranking.fit(data.X, data.y, cluster=data.pair // 10, **roles)
    with pytest.raises(InputError, match="X is None"):
        ranking.fit(None, data.y, **roles)
    with pytest.raises(NotFittedError):
        ranking.sensitivity()
    with pytest.raises(InputError, match="gamma is empty"):
        rank(data).sensitivity([])


@pytest.mark.filterwarnings("ignore::skps.SmallSampleWarning")
def test_memory_does_not_grow_with_the_square_of_the_rules():
    data = make_matched_pairs(20_000, random_state=0)
    rules = {age: lambda X, age=age: X["age"] < age for age in range(30)}
    tracemalloc.start()
    rank(data, rules, gamma=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 30 * 20_000
