"""The shape of every data set, and reading the bundled ones."""

from importlib.resources import files
from typing import Any

import pandas as pd
from sklearn.utils import Bunch


class Dataset(Bunch):
    """``X``, ``y``, the roles, and for simulated data the ``truth``, as attributes."""


def read_bundled(name: str, **options: Any) -> pd.DataFrame:
    """Read a compressed CSV file that ships with the package."""
    with files(__package__).joinpath("data", name).open("rb") as file:
        return pd.read_csv(file, compression="gzip", **options)
