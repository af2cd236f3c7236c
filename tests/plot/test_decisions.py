import numpy as np
import pytest

import skps


def fitted(model, n_decisions):
    data = skps.datasets.make_assisted_decisions(n_decisions=n_decisions, random_state=0)
    return model.fit(None, data.y, treatment=data.treatment, intermediate=data.intermediate)


pytestmark = pytest.mark.filterwarnings("ignore::skps.WeakIdentificationWarning")


def test_each_decision_is_drawn_in_each_stratum():
    model = fitted(skps.DecisionEffect(), 3)
    ax = skps.plot.decision_effects(model)
    drawn = np.concatenate([line.get_ydata() for line in ax.lines[1:]])
    np.testing.assert_allclose(drawn, model.by_decision()["estimate"])
    assert ax.get_xticklabels()[1].get_text() == "preventable\nby 1"


def test_bounds_are_drawn_as_bars():
    model = fitted(skps.DecisionBounds(), 2)
    bars = skps.plot.decision_effects(model).collections[1].get_segments()
    np.testing.assert_allclose(np.array(bars)[..., 1], model.bounds())
    with pytest.raises(skps.InputError, match=r"Give a fitted skps\.DecisionEffect"):
        skps.plot.decision_sensitivity(model)


def test_sensitivity_has_a_line_for_each_stratum():
    model = fitted(skps.DecisionEffect(), 2)
    lines = skps.plot.decision_sensitivity(model, [0.3, 0]).lines[1:]
    np.testing.assert_allclose([line.get_ydata()[0] for line in lines], model.effect())
