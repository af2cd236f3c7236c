"""Standardized differences between the arms, and the shape of tables with several contrasts."""

import numpy as np
import pandas as pd

from skps.inputs import Array, Study

from ._estimand import Estimand
from ._means import effective_size


def by_contrast(study: Study, tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Stack a table for each contrast under its name; a lone table needs no name."""
    if len(tables) == 1:
        return tables[0]
    return pd.concat(tables, keys=study.contrasts, names=["contrast"])


def balance_table(study: Study, estimand: Estimand, weights: Array) -> pd.DataFrame:
    """Compare each arm with the control, given the rows' weights in each of the cells."""
    X = study.design[:, 1:]
    arms = [cell.arm for cell in estimand.cells]
    shares = (study.treatment[:, None] == arms) * study.weights[:, None]
    shares /= shares.sum(axis=0)
    before, after = shares.T @ X, (weights / weights.sum(axis=0)).T @ X
    variance = (shares.T @ X**2 - before**2) / (1 - 1 / effective_size(shares))[:, None]
    size = effective_size(weights)
    names = pd.Index(study.schema.encoder.names, name="covariate")
    tables = []
    for control, treated in estimand.positions.T:
        spread = np.sqrt(np.maximum((variance[control] + variance[treated]) / 2, 1e-12))
        columns = {
            "before": (before[treated] - before[control]) / spread,
            "after": (after[treated] - after[control]) / spread,
            "ess_treated": size[treated],
            "ess_control": size[control],
        }
        tables.append(pd.DataFrame(columns, index=names))
    return by_contrast(study, tables)
