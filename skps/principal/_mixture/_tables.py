"""The fitted mixture as tables in the user's labels and units."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from skps.inputs import Array, Study

from ._analysis import Analysis
from ._checks import outcome_quantiles
from ._model import Model


def describe(analysis: Analysis, thetas: Array) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the rows' membership and residuals, and the coefficients, averaged over draws."""
    study, likelihood, model = analysis.study, analysis.likelihood, analysis.model
    membership = sum(likelihood.membership(theta) for theta in thetas) / len(thetas)
    quantiles = outcome_quantiles(likelihood, analysis.modes[0].theta)
    residuals = {
        role: pd.Categorical.from_codes(getattr(study, role), pd.Index(study.labels(role)))
        for role in ("treatment", "intermediate")
    }
    return (
        pd.DataFrame(membership, study.index, model.strata.index()),
        pd.DataFrame(residuals, study.index).assign(
            residual=ndtri(quantiles.clip(1e-15, 1 - 1e-15))
        ),
        _coefficients(model, model.table(thetas.mean(axis=0)), study),
    )


def _coefficients(model: Model, table: Array, study: Study) -> pd.DataFrame:
    strata, k = model.strata, len(model.strata)
    members, arms = np.nonzero(strata.components >= 0)
    means = k + strata.components[members, arms]
    coef = table[np.r_[:k, means]]
    coef[:, 1:] /= study.standardizer.scale
    coef[:, 0] -= coef[:, 1:] @ study.standardizer.mean
    columns = ["intercept", *study.schema.encoder.names]
    if not model.binary:
        coef[k:] *= model.unit
        coef[k:, 0] += model.shift
        spreads = model.unit * np.exp(table[means + model.n_components, 0])
        coef, columns = np.c_[coef, np.r_[np.full(k, np.nan), spreads]], [*columns, "residual_sd"]
    kinds = ["membership"] * k + [("control_outcome", "treated_outcome")[arm] for arm in arms]
    index = pd.MultiIndex.from_arrays(
        [kinds, strata.index(np.r_[:k, members])], names=["model", "stratum"]
    )
    return pd.DataFrame(coef, index, columns)
