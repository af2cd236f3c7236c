import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import log_ndtr

from skps.selective import Pivot

quick = settings(derandomize=True, deadline=None, max_examples=40)
UNION = [(-np.inf, -2.5), (-0.3, 0.8), (4.0, np.inf)]


def pivot(pieces, gamma=0.0, estimate=0.0):
    lower, upper = np.array(pieces, dtype=float).T
    return Pivot(np.array([estimate]), np.ones(1), lower[None], upper[None], gamma)


def exact_log_tails(pieces, mean):
    def mass(a, b):
        a, b = mpmath.mpf(a) - mean, mpmath.mpf(b) - mean
        if a >= b:
            return 0
        return mpmath.ncdf(-a) - mpmath.ncdf(-b) if a > 0 else mpmath.ncdf(b) - mpmath.ncdf(a)

    with mpmath.workdps(60):
        below = sum(mass(a, min(b, 0)) for a, b in pieces)
        above = sum(mass(max(a, 0), b) for a, b in pieces)
        return [float(mpmath.log(part / (below + above))) for part in (below, above)]


@pytest.mark.parametrize("pieces", [UNION, [(-1e-6, np.inf)], [(-1e-3, 2e-3)], [(-40, 0.1)]])
@pytest.mark.parametrize("mean", [0, 0.5, -7, 30, -300, -4e6])
def test_tails_match_arbitrary_precision(pieces, mean):
    tails = np.ravel(pivot(pieces).log_tails(mean))
    np.testing.assert_allclose(tails, exact_log_tails(pieces, mean), rtol=1e-8, atol=1e-12)


def test_an_estimate_at_the_edge_has_a_long_interval_that_is_not_cut_off():
    # That far out the overshoot is exponential, with the distance to the mean as its rate.
    limits = np.ravel(pivot([(-1e-8, np.inf)]).interval(0.05))
    np.testing.assert_allclose(limits, np.log([0.025, 0.975]) / 1e-8, rtol=1e-7)
    assert pivot([(0, np.inf)]).interval(0.05)[0] == -np.inf


def test_without_truncation_it_is_the_normal_interval():
    for gamma in (0, 0.25):
        limits = np.ravel(pivot([(-np.inf, np.inf)], gamma, 3.0).interval(0.05))
        np.testing.assert_allclose(limits, [3 - 1.959963985, 3 + 1.959963985], atol=1e-7)


@pytest.mark.parametrize("pieces", [UNION, [(-0.1, np.inf)], [(0.9, 1.2)]])
@pytest.mark.parametrize(("gamma", "mean"), [(0.25, 0.4), (0.25, -14), (0.01, -3), (4, 2.5)])
def test_the_randomized_pivot_matches_direct_integration(pieces, gamma, mean):
    def log_density(t):
        parts = []
        for a, b in (np.array(pieces) - t) / np.sqrt(gamma):
            a, b = (-b, -a) if a > 0 else (a, b)
            parts.append(log_ndtr(b) + np.log1p(-np.exp(log_ndtr(a) - log_ndtr(b))))
        return np.logaddexp.reduce(parts) - (t - mean) ** 2 / 2

    below, above = (
        quad(lambda t: np.exp(log_density(t) - log_density(0)), *ends, epsabs=0, limit=200)[0]
        for ends in ((-25, 0), (0, 25))
    )
    tails = np.ravel(pivot(pieces, gamma).log_tails(mean))
    np.testing.assert_allclose(tails, np.log(np.array([below, above]) / (below + above)), atol=1e-6)


@quick
@given(st.floats(-7, 2), st.floats(-7, 2), st.floats(-3, 3), st.sampled_from([0, 0.05, 0.25]))
def test_the_pivot_is_monotone_finite_and_inverted(left, right, gap, gamma):
    pieces = [(-(10**left), 10**right), (10**right + 10**gap, np.inf)]
    model = pivot(pieces, gamma)
    means = np.sinh(np.linspace(-9, 9, 19))
    below, above = np.array([model.log_tails(mean) for mean in means])[:, :, 0].T
    assert np.isfinite(below - above).all()
    assert (np.diff(above - below) > 0).all()
    lower, upper = model.interval(0.1)
    np.testing.assert_allclose([model.cdf(lower), model.cdf(upper)], [[0.95], [0.05]], atol=1e-6)
    if gamma:
        assert upper - lower <= 2 * 1.6449 * np.sqrt(1 + 1 / gamma)
