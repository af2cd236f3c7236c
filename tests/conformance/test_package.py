"""What holds for the package as a whole."""

import re
import subprocess
import sys
from inspect import ismodule
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import skps


def test_import_loads_no_optional_package():
    code = "import sys, skps; print(*sorted({'matplotlib', 'dask', 'lightgbm'} & set(sys.modules)))"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not run.stdout.strip()


def test_a_missing_extra_gives_a_one_line_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(
        ModuleNotFoundError, match=r"^Plots need matplotlib: pip install matplotlib$"
    ):
        skps.plot.forest(None)


def test_the_reference_lists_every_public_name():
    listed = set(
        re.findall(r"\w+", (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8"))
    )
    public = {
        name for package in (skps, skps.datasets, skps.plot, skps.rules) for name in package.__all__
    }
    assert {name for name in public if not ismodule(getattr(skps, name, None))} <= listed


def test_a_plot_keeps_what_the_backend_set_for_its_first_figure(monkeypatch):
    """A notebook's backend turns interactive mode on then, and shows nothing more without it."""
    subplots = plt.subplots
    monkeypatch.setitem(plt.rcParams, "interactive", False)

    def first_figure(**options):
        plt.rcParams["interactive"] = True
        return subplots(**options)

    monkeypatch.setattr(plt, "subplots", first_figure)
    skps.plot.forest(pd.DataFrame({"estimate": [1.0], "lower": 0.0, "upper": 2.0}))
    assert plt.isinteractive()
