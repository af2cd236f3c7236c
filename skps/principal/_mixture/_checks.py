"""Whether the mixture fits the data, and whether the data determine it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from scipy.special import ndtr

from skps.inference import Linearized, t_p_value
from skps.inputs import Array, Study

from ._declaration import cell_codes, describe_cell
from ._em import Mode, climb
from ._likelihood import Likelihood

_FEWEST_ROWS = 30
_COLUMNS = ["mixture", "moment", "moment_std_error", "p_value"]


def outcome_quantiles(likelihood: Likelihood, theta: Array) -> Array:
    """Place each outcome in its fitted distribution given X and the cell: uniform, if it fits."""
    quantiles = np.full(len(likelihood), np.nan)
    for t in likelihood.terms(theta):
        if len(t.block.spreads):
            chance = t.chance[t.block.strata] + 1e-300
            below = ndtr(t.residual * np.sqrt(t.precision))
            quantiles[t.block.rows] = (chance * below).sum(axis=0) / chance.sum(axis=0)
    return quantiles


def shape_p_values(likelihood: Likelihood, mode: Mode, study: Study) -> dict[str, float]:
    """Test each cell, and all together, for skew and tails that the mixture lacks.

    This is Neyman's smooth test, on the third and fourth Legendre polynomials of the outcome's
    quantiles. The part of each that estimating θ removes is projected out (Newey, 1985). The
    p-values are Bonferroni-adjusted over all the tests.
    """
    quantiles, cells = outcome_quantiles(likelihood, mode.theta), cell_codes(study)
    seen = np.isfinite(quantiles)
    groups = {f"with {describe_cell(study, cell)}": cells == cell for cell in np.unique(cells)}
    groups["of all the cells"] = seen
    tested = {name: rows for name, rows in groups.items() if seen[rows].sum() >= _FEWEST_ROWS}
    if not tested:
        return {}
    polynomials = legvander(2 * np.nan_to_num(quantiles) - 1, 4)[:, 3:].copy()
    moments = np.hstack([polynomials * rows[:, None] for rows in tested.values()])
    pull = likelihood.model.prior_gradient(mode.theta)
    slopes = [likelihood.reweighted(m).value_and_gradient(mode.theta)[1] - pull for m in moments.T]
    directions = np.array(slopes) @ mode.covariance
    moments -= likelihood.directional_scores(mode.theta, directions) / study.weights[:, None]
    p_values = Linearized.mean(moments, study.weights).wald(study).p_value
    adjusted = np.minimum(p_values.reshape(-1, 2).min(axis=1) * len(p_values), 1)
    return {
        f"{tested[name].sum():,} rows {name}": p for name, p in zip(tested, adjusted, strict=True)
    }


def compare_with_moments(
    fitted: Linearized, moments: Mapping[int, Linearized], study: Study
) -> pd.DataFrame:
    """Test each of the mixture's estimates against its moment estimate (Hausman, 1978)."""
    places = list(moments)
    if not places:
        return pd.DataFrame(columns=_COLUMNS, dtype=float)
    model, plain = fitted[places], Linearized.stack(list(moments.values()))
    gap, error = (model - plain).wald(study), plain.wald(study).std_error
    # Where the two are almost the same statistic, the prior's slight pull would look significant.
    gap_error = np.maximum(gap.std_error, error / 3)
    columns = [model.value, plain.value, error, t_p_value(gap.center, gap_error, gap.df)]
    return pd.DataFrame(np.transpose(columns), places, _COLUMNS)


def variances(gradients: Array, covariance: Array) -> Array:
    """Return the variance of each function of θ, by the delta method."""
    return ((gradients @ covariance) * gradients).sum(axis=1)


def prior_share(likelihood: Likelihood, mode: Mode, gradients: Array) -> Array:
    """Return the fraction of the information on each estimand that comes from the prior."""
    prior = likelihood.model.prior_information(mode.theta)
    return variances(gradients @ mode.covariance, prior) / variances(gradients, mode.covariance)


def profile(likelihood: Likelihood, mode: Mode, gradient: Array) -> tuple[Array, Array]:
    """Move an estimand three errors each way and refit the rest; return each θ and its deviance.

    The deviance is 9 if the log likelihood is the parabola that the observed information takes it
    for. A mixture's often has a shoulder, where a second mode has merged with the first.
    """
    held = gradient / np.sqrt(gradient @ mode.covariance @ gradient)
    step = 3 * mode.covariance @ held
    ends = [climb(likelihood, mode.theta + sign * step, 0.05, held) for sign in (-1, 1)]
    return np.array([e.theta for e in ends]), np.array([2 * (mode.value - e.value) for e in ends])


def rivalled(modes: Sequence[Mode], estimates: Array, errors: Array) -> Array:
    """Mark the estimands that another mode, which the data do not reject, puts elsewhere."""
    deviance = 2 * (modes[0].value - np.array([mode.value for mode in modes]))
    distance = ((estimates - estimates[0]) / errors) ** 2
    return ((deviance[:, None] < 10) & (distance > np.maximum(deviance, 1)[:, None])).any(axis=0)
