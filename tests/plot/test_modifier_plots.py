import runpy
from pathlib import Path

import numpy as np
import pytest

import skps

DATA = skps.datasets.make_effect_modifiers(1000, n_features=8, random_state=0)
X = DATA.X.assign(site=np.array(["$a", "b$", "c"])[np.arange(1000) % 3])


def fit(**options):
    model = skps.RLearner(outcome_model="linear", treatment_model="linear", random_state=0)
    return model.set_params(**options).fit(X, DATA.y, treatment=DATA.treatment)


def test_intervals_are_drawn_in_standard_errors():
    model = fit()
    table = model.summary(0.1).iloc[1:]
    ax = skps.plot.selective_intervals(model, alpha=0.1)
    for lines, prefix in zip(ax.collections, ("", "naive_"), strict=True):
        limits = table[[f"{prefix}lower", f"{prefix}upper"]].div(table["std_error"], axis=0)
        np.testing.assert_allclose(np.array(lines.get_segments())[:, :, 0], limits)


def test_an_empty_selection_is_said_so():
    assert "No modifier" in skps.plot.selective_intervals(fit(penalty=50)).texts[0].get_text()


def test_the_curve_has_the_modifiers_slope():
    model = fit()
    points = skps.plot.modifier_curve(model, X, "x0").lines[0].get_xydata()
    assert np.polyfit(*points.T, 1)[0] == pytest.approx(model.effect()["x0"])
    ax = skps.plot.modifier_curve(model, X, "site")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["$a", "b$", "c"]


def test_errors_name_the_choices():
    with pytest.raises(skps.InputError, match="'x1' was not a candidate"):
        skps.plot.modifier_curve(fit(modifiers=["x0"]), X, "x1")
    with pytest.raises(skps.InputError, match="'age' is not a column"):
        skps.plot.modifier_curve(fit(), X, "age")
    with pytest.raises(skps.InputError, match="needs an RLearner"):
        skps.plot.selective_intervals(skps.LinearLearner())


def test_the_example_prints_the_table_and_saves_the_plot(tmp_path, monkeypatch, capsys):
    script = Path(__file__).parents[2] / "docs" / "examples" / "effect_modifiers.py"
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script))
    assert "weighted_average" in capsys.readouterr().out
    assert (tmp_path / "effect_modifiers.png").read_bytes().startswith(b"\x89PNG")
