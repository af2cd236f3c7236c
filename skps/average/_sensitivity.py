"""Bounds on the bias from an omitted confounder.

Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022), "Long story short: omitted variable
bias in causal machine learning", show that |bias| ≤ |ρ| √(cf_y cf_d / (1 − cf_d)) σ ν, where σ² is
the outcome's residual variance and ν² the mean square of the weights (the Riesz representer).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from skps.inference import Bounds, Linearized, Wald, pool_repeats
from skps.inputs import Array, InputError, Study, check_number

from ._augmentation import Augmentation
from ._estimand import Cell, Estimand


def bias_scale(study: Study, fit: Augmentation, cells: tuple[Cell, Cell]) -> Linearized:
    """Estimate σν for the contrast of two cells."""
    weights = study.weights
    squares, inverses, plain = np.zeros((3, len(study)))
    for cell in cells:
        member, inverse = study.treatment == cell.arm, fit.weighting.inverse(cell)
        squares += member * (study.y - fit.outcome.values[:, cell.arm]) ** 2
        plain += member * inverse**2
        inverses += inverse
    target = fit.weighting.target_score(study, cells[0])
    variance = Linearized.mean(squares, weights)
    square = Linearized.mean(2 * target * inverses - plain, weights)
    if square.value[0] <= 0:
        # The debiased moment falls short by the squared error of the weights, here by too much.
        square = Linearized.mean(plain, weights)
    total = variance * square
    root = np.sqrt(total.value)
    scale = Linearized(root, total.influence / np.where(root > 0, 2 * root, 1))
    return scale / Linearized.mean(target, weights)


@dataclass(frozen=True, eq=False)
class OmittedVariable:
    """The joint distribution of one effect and its σν, with the effect's degrees of freedom."""

    joint: Wald

    def bounds(self, strength: Array) -> Bounds:
        """Bound the effect, for each value of the factor that multiplies σν."""
        effect, scale = self.joint.center
        (variance, covariance), (_, scale_variance) = self.joint.covariance
        even, odd = variance + strength**2 * scale_variance, 2 * strength * covariance
        errors = np.sqrt(np.maximum([even - odd, even + odd], 0))
        lower, upper = effect - strength * scale, effect + strength * scale
        return Bounds(range(len(strength)), lower, upper, errors[0], errors[1], self.joint.df)

    def robustness_values(self, null: float, rho: float, alpha: float) -> tuple[float, float]:
        """Find the common cf_y = cf_d at which the bounds, and their interval, reach the null."""
        effect, scale = self.joint.center
        if rho * scale == 0:
            return 1.0, 1.0

        def excess(strength: float) -> float:
            return self.bounds(np.array([strength])).p_value(null)[0] - alpha

        # Beyond the point at which the bounds reach the null, the p-value is 1.
        point = abs(effect - null) / scale
        interval = 0.0 if excess(0) >= 0 else brentq(excess, 0, 1.01 * point, xtol=1e-9 * point)
        # Solve cf² / (1 − cf) = f² for cf.
        f = np.array([point, interval]) / abs(rho)
        return tuple(2 * f / (f + np.sqrt(f**2 + 4)))


def sensitivity_table(
    study: Study,
    estimand: Estimand,
    fits: Sequence[Augmentation],
    differences: Sequence[Linearized],
    df: Array,
    cf_y: Any,
    cf_d: Any,
    rho: float,
    null: float,
    alpha: float,
) -> pd.DataFrame:
    """Tabulate each contrast's bounds over a grid, given each repeat's fit and differences."""
    if estimand.scale != "difference":
        raise InputError(
            f"sensitivity bounds a difference, but scale={estimand.scale!r}. "
            "Fit with scale='difference'."
        )
    check_number("rho", rho, -1, 1)
    check_number("null", null)
    of_y, of_d = np.array(list(product(_shares("cf_y", cf_y), _shares("cf_d", cf_d)))).T
    strength = abs(rho) * np.sqrt(of_y * of_d / (1 - of_d))
    tables = []
    for k, cells in enumerate(estimand.comparisons):
        repeats = [
            Linearized.stack([difference[k], bias_scale(study, fit, cells)]).wald(study)
            for fit, difference in zip(fits, differences, strict=True)
        ]
        omitted = OmittedVariable(replace(pool_repeats(repeats), df=df[k]))
        bounds = omitted.bounds(strength)
        lower, upper = bounds.interval(alpha)
        point, interval = omitted.robustness_values(null, rho, alpha)
        columns = {
            "contrast": study.contrasts[k],
            "cf_y": of_y,
            "cf_d": of_d,
            "lower_bound": bounds.lower,
            "upper_bound": bounds.upper,
            "lower_std_error": bounds.lower_error,
            "upper_std_error": bounds.upper_error,
            "lower": lower,
            "upper": upper,
            "robustness_value": point,
            "robustness_value_ci": interval,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _shares(name: str, values: Any) -> list[float]:
    shares = np.ravel(values).tolist()
    for share in shares or [values]:
        check_number(name, share, 0, 0.9999)
    return [float(share) for share in shares]
