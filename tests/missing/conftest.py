import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def expand():
    """Turn counts by arm, of each level 0, 1, ... and then of gaps, into rows."""

    def rows(counts):
        counts = np.asarray(counts)
        values = np.r_[np.arange(counts.shape[1] - 1), np.nan]
        y = np.repeat(np.tile(values, len(counts)), counts.ravel())
        return {"y": y, "treatment": np.repeat(np.arange(len(counts)), counts.sum(axis=1))}

    return rows


@pytest.fixture(scope="session")
def published(reference, expand):
    """Return the rows of a reference table, and the values that R gives for it."""

    def read(name):
        entry = reference("missing_outcomes.json")[name]
        if isinstance(entry["counts"], dict):
            arms = [entry["counts"][arm] for arm in ("control", "treated")]
            return expand([[arm["y0"], arm["y1"], arm["missing"]] for arm in arms]), entry
        cells = pd.DataFrame(entry["counts"])
        rows = cells.loc[cells.index.repeat(cells["count"])].reset_index()
        return {"y": rows["Y"], "treatment": rows["Z"], "intermediate": rows["D"]}, entry

    return read
