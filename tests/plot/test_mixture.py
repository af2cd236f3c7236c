import numpy as np
import pytest

import skps

pytestmark = pytest.mark.filterwarnings("ignore::skps.SkpsWarning")


def fit(n=800, design="vouchers", outcome="normal", **options):
    data = skps.datasets.make_strata(n, design=design, outcome=outcome, random_state=0)
    model = skps.StrataMixture(data.strata, exclusion=data.exclusion, random_state=0, **options)
    return model.fit(
        data.X[["x0"]], data.y, treatment=data.treatment, intermediate=data.intermediate
    )


def test_effects_lie_over_their_bounds():
    model = fit(design="head_start")
    ax = skps.plot.mixture_effects(model)
    np.testing.assert_allclose(ax.lines[0].get_xdata(), model.effect())
    np.testing.assert_allclose([bar.get_x() for bar in ax.patches], model.bounds()["lower"])


def test_an_infinite_interval_spans_the_axes():
    ax = skps.plot.mixture_effects(fit(400, "career_academies", "skewed", n_init=1))
    np.testing.assert_allclose(ax.collections[0].get_segments()[3][:, 0], ax.get_xlim())
    assert "from bounds" in ax.get_yticklabels()[3].get_text()


def test_residuals_of_a_right_model_follow_the_diagonal():
    ax = skps.plot.mixture_residuals(fit())
    assert len(ax.get_legend().get_texts()) == 4
    for line in ax.lines[:4]:
        assert np.abs(line.get_xdata() - line.get_ydata()).mean() < 0.2
    with pytest.raises(skps.InputError, match="binary outcome has no quantile residuals"):
        skps.plot.mixture_residuals(fit(outcome="binary"))


def test_trace_shows_each_chain():
    model = fit(method="bayes", n_chains=2, n_draws=20, n_warmup=0)
    lines = skps.plot.mixture_trace(model).lines
    np.testing.assert_array_equal([k.get_ydata() for k in lines], model.draws_["effect[complier]"])
    with pytest.raises(skps.InputError, match="Fit it with method='bayes'"):
        skps.plot.mixture_trace(fit())
