import numpy as np
import pytest
from numpy.testing import assert_allclose

import skps
from skps import datasets, plot


def fit(model, data):
    return model.fit(data.X, data.y, treatment=data.treatment, intermediate=data.intermediate)


@pytest.fixture(scope="module")
def weighting():
    data = datasets.make_principal_strata(500, one_sided=True, random_state=0)
    return fit(skps.PrincipalScoreWeighting(n_bootstrap=20, random_state=0), data)


def test_effects_show_the_bounds_inside_the_limits():
    model = fit(skps.SurvivorBounds(), datasets.load_ards())
    limits, bounds = plot.principal_effects(model, alpha=0.1).lines[:2]
    assert_allclose(limits.get_xdata(), model.conf_int(alpha=0.1).iloc[0])
    assert_allclose(bounds.get_xdata(), model.bounds().iloc[0])


def test_infinite_limits_become_arrows():
    data = datasets.make_noncompliance(300, complier_share=0.001, random_state=0)
    with pytest.warns(skps.WeakIdentificationWarning):
        model = fit(skps.ComplierEffect("wald", monotonicity="increasing"), data)
    ax = plot.principal_effects(model)
    assert {"<", ">"} <= {line.get_marker() for line in ax.lines}
    assert np.isfinite(ax.get_xlim()).all()
    assert ax.get_yticklabels()[-1].get_text() == "per_protocol (biased)"


def test_sensitivity_draws_a_parameter_that_applies(weighting):
    line = plot.principal_sensitivity(weighting).lines[0]
    table = weighting.sensitivity(control_ratio=line.get_xdata())
    assert_allclose(line.get_ydata(), table.query("stratum == 'complier'")["estimate"])
    line = plot.principal_sensitivity(weighting, "control_ratio", [2, 0.5]).lines[0]
    assert_allclose(line.get_xdata(), [0.5, 2])
    with pytest.raises(skps.InputError, match="defier_ratio does not vary"):
        plot.principal_sensitivity(weighting, "defier_ratio")


def test_balance_has_a_point_for_each_covariate(weighting):
    line = plot.principal_balance(weighting).lines[1]
    assert_allclose(line.get_xdata(), weighting.balance().loc["never_taker", "estimate"])
