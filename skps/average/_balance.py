"""Standardized differences between the arms, and the shape of tables with several contrasts."""

import numpy as np
import pandas as pd

from skps.inputs import Array, Study, row_blocks

from ._estimand import Estimand
from ._means import effective_size


def by_contrast(study: Study, tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Stack a table for each contrast under its name; a lone table needs no name."""
    if len(tables) == 1:
        return tables[0]
    return pd.concat(tables, keys=study.contrasts, names=["contrast"])


def balance_table(study: Study, estimand: Estimand, weights: Array) -> pd.DataFrame:
    """Compare each arm with the control, given the rows' weights in each of the cells."""
    arms = np.array([cell.arm for cell in estimand.cells])
    shares = (study.treatment == arms[:, None]) * study.weights
    shares = np.vstack([shares, weights.T])
    shares /= shares.sum(axis=1, keepdims=True)
    means, squares = np.zeros((2, len(shares), study.X.shape[1]))
    for rows in row_blocks(len(study), study.X.shape[1], cells=40_000):
        block = study.X[rows] - study.standardizer.mean
        means += shares[:, rows] @ block
        squares += shares[:, rows] @ np.square(block, out=block)
    before, after = np.split(means / study.standardizer.scale, 2)
    variance = (squares - means**2)[: len(arms)] / study.standardizer.scale**2
    variance /= 1 - 1 / effective_size(shares[: len(arms)].T)[:, None]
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
