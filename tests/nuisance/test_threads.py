"""Fits that are large enough to go by blocks of rows on threads."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import skps


@pytest.mark.parametrize(
    ("cls", "clustered"),
    [(skps.RLearner, False), (skps.RLearner, True), (skps.DoublyRobustACE, False)],
)
def test_two_threads_give_the_same_bits(cls, clustered):
    n = 70_000  # More than a forest samples.
    data = skps.datasets.make_effect_modifiers(
        n, n_features=8, confounding="nonlinear", random_state=3
    )
    roles = {"treatment": data.treatment, "cluster": np.arange(n) % 999 if clustered else None}
    one, two = (
        cls(n_jobs=n_jobs, random_state=0).fit(data.X, data.y, **roles).summary(alpha=0.001)
        for n_jobs in (1, 2)
    )
    assert_frame_equal(one, two, check_exact=True)
    chance = data.truth.propensity
    weights = chance * (1 - chance) if cls is skps.RLearner else None
    assert (
        one["lower"].iloc[0] < np.average(data.truth.effect, weights=weights) < one["upper"].iloc[0]
    )
