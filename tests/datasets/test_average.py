import numpy as np
import pytest
from numpy.testing import assert_allclose

from skps.datasets import load_nhefs, make_confounded


def test_nhefs_is_the_books_extract(real_data):
    data, table = load_nhefs(complete=False), real_data("nhefs.csv")
    assert_allclose(data.y, table["wt82_71"], atol=1e-7)
    assert_allclose(data.treatment, table["qsmk"])
    for name, column in data.X.items():
        codes = column.cat.codes + table[name].min() if column.dtype == "category" else column
        assert_allclose(codes, table[name])


def test_nhefs_complete_cases():
    data = load_nhefs()
    assert data.treatment.value_counts().tolist() == [1163, 403]
    assert data.y.groupby(data.treatment).mean().diff()[1] == pytest.approx(2.54, abs=0.005)
    assert data.X.select_dtypes("category").shape[1] == 5


def test_simulated_truth():
    data = make_confounded(400_000, random_state=0)
    effect, chance = 79.1 + data.X @ [60, 16.47, -60.98], data.propensity
    tilts = [1 + 0 * chance, data.treatment, 1 - data.treatment, chance * (1 - chance)]
    assert_allclose(data.truth, [np.average(effect, weights=tilt) for tilt in tilts], atol=0.5)
    assert data.truth["ate"] == pytest.approx(29.649)
