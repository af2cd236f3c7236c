"""The allowance for what the tree learners leave unfitted."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.model_selection import KFold

import skps
from skps.datasets import make_effect_modifiers
from skps.inference import Linearized

pytestmark = pytest.mark.filterwarnings("ignore::skps.SkpsWarning")


def crowded(seed, n=200):
    """Too few rows to learn the confounding. The effect is 1 in every row."""
    return make_effect_modifiers(n, confounding="nonlinear", slopes=(), random_state=seed)


def fit(model, data, y=None, **roles):
    return model.fit(data.X, data.y if y is None else y, treatment=data.treatment, **roles)


@pytest.mark.parametrize("cls", [skps.DoublyRobustACE, skps.RLearner, skps.MatchingACE])
def test_intervals_cover_where_the_confounding_cannot_be_learned(cls):
    # Without the allowance about two in three cover, with a bias near 0.3.
    rows = [fit(cls(random_state=seed), crowded(seed)).summary().iloc[0] for seed in range(30)]
    estimate, _, lower, upper = np.array(rows)[:, :4].T
    assert ((lower < 1) & (upper > 1)).sum() >= 27
    assert abs(estimate.mean() - 1) < 0.2
    assert np.median(upper - lower) < 2.5


def test_it_is_the_plain_estimator_with_a_bolder_regression():
    data = crowded(0)
    model = fit(skps.DoublyRobustACE(clip=0, random_state=0), data)
    outcome, y = model._augmentations[0].outcome, data.y.to_numpy()[:, None]
    weights = np.eye(2)[data.treatment] / model.propensity_.to_numpy()
    weights /= weights.mean(axis=0)

    def scores(share):
        regression = outcome.values + share * outcome.shortfall
        residuals = y - regression
        shift = (weights * residuals).mean(axis=0)
        return (regression + shift + weights * (residuals - shift)) @ [-1, 1]

    bias = scores(0).mean() - scores(1).mean()
    assert bias > 0.1
    assert_allclose(model.bias_, bias)
    assert_allclose(model.scores_["1 vs 0"], scores(0.5))
    assert_allclose(model.summary()["std_error"] ** 2, scores(0.5).var(ddof=1) / 200 + bias**2)


def test_there_is_none_with_known_probabilities_or_other_models():
    data = crowded(0)
    known = fit(skps.DoublyRobustACE(random_state=0), data, propensity=data.truth.propensity)
    linear = fit(skps.DoublyRobustACE(outcome_model="linear", random_state=0), data)
    assert known.bias_.item() == linear.bias_.item() == 0


def test_an_instrument_gets_the_same_allowance():
    data = crowded(1, 400)
    received = data.treatment * (np.arange(400) % 4 > 0)
    options = {"cv": KFold(5), "clip": 0, "random_state": 0}
    average = fit(skps.DoublyRobustACE(**options), data)
    complier = fit(skps.ComplierEffect(**options), data, intermediate=received)
    assert average.bias_.item() > 0.05
    assert_allclose(
        complier.intention_to_treat().loc["outcome"].iloc[:2], average.summary().iloc[0, :2]
    )


def test_bias_passes_through_arithmetic_as_a_small_change_does():
    value, bias = np.array([2.0, 5.0]), np.array([3e-7, -1e-7])

    def formula(x):
        return (x[0] * x[1] - 1) / (x[1] + x[0]) + x[0].log()

    moved, plain = (formula(Linearized(v, np.zeros((1, 2)))).value for v in (value + bias, value))
    assert_allclose(formula(Linearized(value, np.zeros((1, 2)), bias)).bias, moved - plain, 1e-5)


def test_a_trial_seldom_pays_for_it():
    biases = []
    for seed in range(20):
        data = crowded(seed)
        y, arm = data.y - data.treatment, np.random.default_rng(seed).permutation(200) % 2
        model = skps.DoublyRobustACE(random_state=seed).fit(data.X, y + arm, treatment=arm)
        biases.append(model.bias_.item() / model.summary()["std_error"].item())
    assert np.median(np.abs(biases)) == 0
    assert np.mean(np.square(biases)) < 0.15


def test_confounding_too_thinly_spread_for_any_term_is_still_allowed_for():
    # A count of conditions and a ratio confound. Without the quadratic, two in three cover.
    rows = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        labs, flags = rng.lognormal(0, 0.6, (8000, 4)), rng.random((8000, 6)) < 0.25
        frail = 1.0 * (flags.sum(axis=1) >= 3) + (labs[:, 0] > 2 * labs[:, 1])
        treatment, y = rng.random((2, 8000)) < expit(frail - 0.8)
        model = skps.DoublyRobustACE(random_state=seed)
        rows.append(model.fit(np.hstack([labs, flags]), y, treatment=treatment).summary().iloc[0])
    _, _, lower, upper = np.array(rows)[:, :4].T
    assert ((lower < 0) & (upper > 0)).sum() >= 11
    assert np.median(upper - lower) < 0.1
