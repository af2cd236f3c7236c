import pytest
from numpy.testing import assert_allclose

import skps
from skps.datasets import make_missing_outcomes
from skps.plot import missing_outcome_comparison, missing_outcome_sensitivity


def fitted(n_features):
    data = make_missing_outcomes(500, n_features=n_features, random_state=0)
    return skps.MissingOutcomeACE("nonignorable").fit(data.X, data.y, treatment=data.treatment)


@pytest.mark.parametrize(
    ("n_features", "grid", "symbol"),
    [(0, {"theta0": [0.7, 1, 1.4], "theta1": [0.8, 1, 1.2]}, "θ₀"), (1, {}, "Γ₀")],
)
def test_contours_show_the_bounds(n_features, grid, symbol):
    model = fitted(n_features)
    ax = missing_outcome_sensitivity(model, **grid)
    bounds = model.sensitivity(gamma0=1, alpha=None)[["lower_bound", "upper_bound"]].iloc[0]
    assert_allclose([line.get_ydata()[0] for line in ax.figure.axes[1].lines], bounds)
    assert ax.get_xlabel().startswith(symbol)


def test_comparison_shows_each_estimate():
    data = make_missing_outcomes(500, n_features=0, random_state=0)
    table = skps.compare_missing_outcomes(None, data.y, treatment=data.treatment)
    dots = [line for line in missing_outcome_comparison(table).lines if line.get_marker() == "o"]
    assert_allclose([dot.get_xdata()[0] for dot in dots], table["estimate"])


def test_refusals():
    with pytest.raises(skps.InputError, match="at least two values"):
        missing_outcome_sensitivity(fitted(0), theta0=[1, 2])
    with pytest.raises(skps.InputError, match="estimand='other'"):
        missing_outcome_sensitivity(fitted(0), estimand="other", theta0=1)
    with pytest.raises(skps.InputError, match="compare_missing_outcomes"):
        missing_outcome_comparison(fitted(0))
