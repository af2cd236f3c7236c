"""Models cross-fitted on a sample, which then predict any row of the whole data out of fold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skps.inputs import Array, Study

from ._crossfit import CrossFitter
from ._nuisance import Fitted, Nuisance
from ._problem import Features


@dataclass(frozen=True, eq=False)
class Trained:
    """Nuisances without their training rows, and the fold of each unit that was among those."""

    nuisances: dict[str, Nuisance]
    folds: pd.Series

    @classmethod
    def of(cls, fitter: CrossFitter, units: Array, nuisances: Mapping[str, Nuisance]) -> "Trained":
        """Keep a fitter's models. ``units`` numbers each of its rows' cluster, or the row."""
        folds = pd.Series(0 if fitter.folds is None else fitter.folds, units, dtype=np.int16)
        models = {
            name: replace(n, values=n.values[:0].copy(), shortfall=n.shortfall[:0].copy())
            for name, n in nuisances.items()
        }
        return cls(models, folds[~folds.index.duplicated()].sort_index())

    def predict(self, study: Study, units: Array) -> dict[str, Fitted]:
        """Predict each row from a model that never saw its unit: any, if none of them did."""
        known, n_folds = self.folds.index.to_numpy(), int(self.folds.max()) + 1
        place = np.minimum(np.searchsorted(known, units), len(known) - 1)
        folds = np.where(known[place] == units, self.folds.to_numpy()[place], units % n_folds)
        values, features = {}, None
        for name, nuisance in self.nuisances.items():
            features = features or Features(study.X, nuisance.standardizer, study.raw)
            values[name] = nuisance.models.out_of_fold(features, folds, nuisance.values.shape[1:])
        return values
