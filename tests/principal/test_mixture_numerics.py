"""The mixture's likelihood, optimiser and sampler, against slow and plain computations."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.signal import lfilter
from scipy.special import expit, softmax
from scipy.stats import norm

from skps import StrataPrior
from skps.datasets import make_strata
from skps.inference import Posterior, effective_size, r_hat
from skps.inputs import read_study
from skps.principal._mixture._analysis import Analysis
from skps.principal._mixture._bounds import NEEDS
from skps.principal._mixture._declaration import declare
from skps.principal._mixture._em import climb
from skps.principal._mixture._moments import Arms
from skps.principal._mixture._sampler import Chain

MODELS = [
    ("vouchers", "normal", ()),
    ("vouchers", "binary", ("slopes",)),
    ("head_start", "normal", ("slopes", "variance")),
    ("wages", "normal", ()),
]


def analyse(design, outcome, shared=(), n=400, width=1, weighted=True):
    data = make_strata(n, design=design, outcome=outcome, random_state=0)
    roles = {"treatment": data.treatment, "intermediate": data.intermediate}
    if weighted:
        roles["sample_weight"] = np.random.default_rng(0).uniform(0.5, 2, n)
    study = read_study(data.X.iloc[:, :width] if width else None, data.y, roles, NEEDS)
    strata = declare(study, data.strata, data.exclusion)
    return data, Analysis.run(Arms.fit(study, 0), strata, StrataPrior(), shared, 2, None)


@pytest.fixture(scope="module", params=MODELS, ids=str)
def case(request):
    return analyse(*request.param)


def derivative(function, theta):
    steps = 1e-5 * np.eye(len(theta))
    return np.array([function(theta + h) - function(theta - h) for h in steps]) / 2e-5


def test_likelihood_is_the_sum_over_strata_row_by_row(case):
    data, analysis = case
    study, model, theta = analysis.study, analysis.model, analysis.modes[0].theta
    table, k, total = model.table(theta), len(data.strata), 0
    rows = zip(study.design, data.y, data.treatment, data.intermediate, study.weights, strict=True)
    for x, y, arm, level, weight in rows:
        terms = softmax(table[:k] @ x) * [pair[arm] == level for pair in data.strata.values()]
        for j in np.flatnonzero(terms * ~np.isnan(y)):
            row = k + model.strata.components[j, arm]
            if model.binary:
                terms[j] *= expit((2 * y - 1) * (table[row] @ x))
            else:
                spread = np.exp(table[row + model.n_components, 0])
                density = norm.pdf((y - model.shift) / model.unit, table[row] @ x, spread)
                terms[j] *= density * np.sqrt(2 * np.pi)
        total += weight * np.log(terms.sum())
    assert analysis.likelihood.value(theta) - model.log_prior(theta) == pytest.approx(total)


def test_derivatives_match_finite_differences(case):
    analysis = case[1]
    likelihood, mode = analysis.likelihood, analysis.modes[0].theta
    theta = mode + np.random.default_rng(0).normal(0, 0.2, len(mode))
    gradient = likelihood.value_and_gradient(theta)[1]
    np.testing.assert_allclose(gradient, derivative(likelihood.value, theta), atol=1e-5)
    hessian = derivative(lambda t: likelihood.value_and_gradient(t)[1], theta)
    np.testing.assert_allclose(likelihood.information(theta)[0], -hessian, atol=1e-4)
    slopes = derivative(lambda t: analysis.estimands(t[None])[0], mode)
    np.testing.assert_allclose(analysis.gradients[:-1], slopes.T, atol=1e-7)


def test_likelihood_never_falls_from_wild_starts(case):
    likelihood, rng = case[1].likelihood, np.random.default_rng(0)
    for _ in range(3):
        start = rng.normal(size=likelihood.model.size)
        mode = climb(likelihood, start)
        assert mode.converged
        assert (np.diff(mode.path) >= 0).all()
        assert mode.path[[0, -1]] == pytest.approx(likelihood.value(np.array([start, mode.theta])))
        assert mode.value <= case[1].modes[0].value + 1e-6


def test_a_general_optimiser_finds_the_same_mode(case):
    likelihood, mode = case[1].likelihood, case[1].modes[0]
    result = minimize(lambda t: -likelihood.value(t), mode.theta + 0.02)
    np.testing.assert_allclose(result.x, mode.theta, atol=1e-3)


@pytest.mark.parametrize("outcome", ["normal", "binary"])
def test_each_move_samples_the_posterior_that_importance_sampling_finds(outcome):
    analysis = analyse("vouchers", outcome, ("variance",), n=120, width=0, weighted=False)[1]
    likelihood, mode = analysis.likelihood, analysis.modes[0]
    rng, df = np.random.default_rng(0), 5
    noise = rng.standard_t(df, (40_000, len(mode.theta)))
    points = mode.theta + noise @ np.linalg.cholesky(mode.covariance).T * 1.2
    weights = softmax(likelihood.value(points) + (df + 1) / 2 * np.log1p(noise**2 / df).sum(axis=1))
    mean = weights @ points
    spread = np.sqrt(weights @ (points - mean) ** 2)

    chain = Chain(likelihood, analysis.modes, 0, 0)
    moves = [
        lambda theta: chain.augment(theta, False),
        lambda theta: chain.marginal.move(likelihood.value_and_gradient, theta, rng, False),
    ]
    samples = [chain.run(50, 600)]
    for move in moves:
        draws = [mode.theta]
        for _ in range(600):
            draws.append(move(draws[-1]))
        samples.append(np.array(draws))
    for draws in samples:
        error = spread / np.sqrt(effective_size(draws[None]))
        assert (np.abs(draws.mean(axis=0) - mean) < 4 * error).all()
        assert np.mean(draws.std(axis=0) / spread) == pytest.approx(1, abs=0.1)


def test_effective_size_of_an_autoregression():
    draws = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(4, 5000, 1)), axis=1)
    assert effective_size(draws)[0] == pytest.approx(20_000 * 0.2 / 1.8, rel=0.15)


def test_r_hat_sees_a_shifted_a_wider_and_a_drifting_chain():
    draws = np.random.default_rng(0).normal(size=(4, 1000, 4))
    draws[0, :, 1] += 1
    draws[0, :, 2] *= 3
    draws[:, :, 3] += np.linspace(0, 2, 1000)
    assert r_hat(draws)[0] < 1.01
    assert (r_hat(draws)[1:] > 1.05).all()


@pytest.mark.parametrize("alpha", [0.01, 0.05, 0.1, 0.5])
def test_posterior_p_value_agrees_with_its_interval(alpha):
    draws = np.random.default_rng(0).normal(np.linspace(-4, 4, 2000), size=(2, 100, 2000))
    lower, upper = Posterior(draws).interval(alpha)
    assert ((Posterior(draws).p_value < alpha) == ((lower > 0) | (upper < 0))).all()
