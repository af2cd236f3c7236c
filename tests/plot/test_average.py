import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skps
from skps import plot


@pytest.fixture(scope="module")
def model():
    data = skps.datasets.load_nhefs()
    return skps.InverseProbabilityACE(scale="ratio").fit(
        data.X, data.death, treatment=data.treatment
    )


def spans(collection):
    return [segment[:, 0] for segment in collection.get_segments()]


def test_forest_of_an_estimator_and_of_a_table(model):
    ax = plot.forest(model, alpha=0.1)
    assert_allclose(spans(ax.collections[0]), model.conf_int(alpha=0.1))
    ax = plot.forest(model.subgroups("sex"))
    ax.figure.canvas.draw()
    assert ax.get_xscale() == "log"
    assert [label.get_text() for label in ax.get_yticklabels()] == ["male", "female"]
    assert "1" in [label.get_text() for label in ax.get_xticklabels()]


def test_forest_of_bounds_with_an_open_end():
    table = pd.DataFrame({"lower_bound": [1], "upper_bound": [2], "lower": [-1], "upper": [np.inf]})
    ax = plot.forest(table)
    assert_allclose(spans(ax.collections[0]), [[1, 2]])
    assert_allclose(spans(ax.collections[1]), [[-1, ax.get_xlim()[1]]])


def test_love_shows_the_largest_differences(model):
    ax = plot.love(model, max_covariates=2)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["age", "smokeintensity"]
    assert_allclose(ax.lines[-1].get_xdata(), model.balance()["after"][["age", "smokeintensity"]])


def test_overlap_shows_every_row(model):
    ax = plot.overlap(model)
    assert_allclose([patch.get_data().values.sum() for patch in ax.patches], 1)
    assert ax.get_legend().get_texts()[1].get_text() == "1 (403 rows)"


def test_errors(model):
    with pytest.raises(skps.InputError, match="needs rows with 'lower' and 'upper'"):
        plot.forest(model.balance())
    with pytest.raises(skps.InputError, match="alpha cannot change"):
        plot.forest(model.summary(), alpha=0.1)
    with pytest.raises(skps.InputError, match="needs a fitted estimator"):
        plot.overlap(skps.DoublyRobustACE())
    with pytest.raises(skps.InputError, match="arm=2 is not an arm"):
        plot.overlap(model, arm=2)
