import pickle

import numpy as np
import pandas as pd
import pytest

from skps import InputError
from skps.datasets import make_matched_pairs
from skps.rules import recommendations


def differences(data):
    return (data.y * (2 * data.treatment - 1)).groupby(data.pair).sum().to_numpy()


def test_pairs_are_exact_and_rules_treat_nested_fifths():
    data = pickle.loads(pickle.dumps(make_matched_pairs(random_state=0)))
    assert data.treatment.groupby(data.pair).sum().tolist() == [1] * 1560
    assert (data.X.groupby(data.pair).nunique() == 1).all(axis=None)
    treats = recommendations(data.rules, data.X).to_numpy(dtype=int)
    assert (np.diff(treats) >= 0).all()
    assert treats.mean(axis=0) == pytest.approx(np.arange(6) / 5, abs=0.03)
    pd.testing.assert_series_equal(data.y, make_matched_pairs(random_state=0).y)


def test_the_truth_is_the_value_without_hidden_bias():
    data = make_matched_pairs(200_000, random_state=0)
    values = differences(data) @ recommendations(data.rules, data.X).to_numpy()[::2, 1:] / 100_000
    assert values == pytest.approx(data.truth.to_numpy(), abs=0.01)
    assert values == pytest.approx(data.sample_truth.to_numpy(), abs=0.01)


def test_hidden_bias_has_the_stated_odds():
    data = make_matched_pairs(40_000, effects=(0,) * 5, gamma=3, heterogeneity=0, random_state=0)
    assert (differences(data) > 0).mean() == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    "options", [{"n_samples": 101}, {"effects": (1, 2)}, {"gamma": 0}, {"heterogeneity": -1}]
)
def test_bad_options(options):
    with pytest.raises(InputError, match=next(iter(options))):
        make_matched_pairs(**options)
