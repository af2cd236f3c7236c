import json
import os
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

matplotlib.use("Agg")


def _shared(*parts):
    folder = os.environ.get("SKPS_EVALUATION_DATA")
    if not folder:
        pytest.skip("SKPS_EVALUATION_DATA does not name the folder of evaluation data")
    return Path(folder, *parts)


@pytest.fixture(scope="session")
def real_data():
    """Read a file of the evaluation data."""
    return lambda name: pd.read_csv(_shared("data", name))


@pytest.fixture(scope="session")
def reference():
    """Read a file of values computed by independent packages."""

    def read(name):
        path = _shared("reference", name)
        return json.loads(path.read_text()) if path.suffix == ".json" else pd.read_csv(path)

    return read


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
