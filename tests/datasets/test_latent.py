import numpy as np
import pandas as pd
import pytest

from skps import datasets


@pytest.mark.parametrize(
    "make",
    [
        datasets.make_multiple_trials,
        datasets.make_surrogate_paradox,
        datasets.make_assisted_decisions,
        datasets.make_benefit,
        datasets.make_mediation,
    ],
)
def test_the_seed_fixes_the_rows(make):
    first, second, other = (make(200, random_state=seed) for seed in (0, 0, 1))
    pd.testing.assert_series_equal(first.y, second.y)
    assert not first.y.equals(other.y)
    assert len(first.X) == 200


def arm_difference(data, values):
    return np.diff(values.groupby(data.treatment).mean()).item()


def test_the_truths_add_up_to_what_the_arms_show():
    data = datasets.make_assisted_decisions(200_000, rho=0.4, nonlinear=True, random_state=0)
    parts = data.truth * data.shares
    assert arm_difference(data, data.intermediate) == pytest.approx(parts.sum(), abs=0.006)
    assert arm_difference(data, data.y) == pytest.approx(-parts["preventable"], abs=0.006)

    data = datasets.make_benefit(200_000, random_state=0)
    net = data.truth["benefit"] - data.truth["harm"]
    assert arm_difference(data, data.y) == pytest.approx(net, abs=0.006)

    data = datasets.make_mediation(200_000, random_state=0)
    assert arm_difference(data, data.y) == pytest.approx(data.truth["total"], abs=0.02)
