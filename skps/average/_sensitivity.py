"""Bounds on the bias from an omitted confounder.

Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022), "Long story short: omitted variable
bias in causal machine learning", show that |bias| ≤ |ρ| √(cf_y cf_d / (1 − cf_d)) σ ν, where σ² is
the outcome's residual variance and ν² the mean square of the weights (the Riesz representer).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from skps.inference import Bounds, Linearized, Wald, invert_test, pool_repeats
from skps.inputs import Array, InputError, Study, check_number

from ._augmentation import Augmentation
from ._estimand import Cell, Estimand
from ._means import ArmMeans


def bias_scale(study: Study, fit: Augmentation, cells: tuple[Cell, Cell]) -> Linearized:
    """Estimate σν for the contrast of two cells."""
    weights, rows = study.weights, np.arange(len(study))
    member = study.treatment[:, None] == [cell.arm for cell in cells]
    residual = study.y - fit.regression[rows, study.treatment]
    variance = Linearized.mean(member.any(axis=1) * residual**2, weights)
    inverse = np.column_stack([fit.weighting.inverse(cell) for cell in cells])
    target = fit.weighting.target_score(study, cells[0])
    plain = (member * inverse**2).sum(axis=1)
    square = Linearized.mean(2 * target * inverse.sum(axis=1) - plain, weights)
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
        names = pd.RangeIndex(len(strength))
        return Bounds(names, lower, upper, errors[0], errors[1], self.joint.df)

    def robustness_values(self, null: float, rho: float, alpha: float) -> tuple[float, float]:
        """Find the common cf_y = cf_d at which the bounds, and their interval, reach the null."""
        effect, scale = self.joint.center
        if rho * scale == 0:
            return 1.0, 1.0

        def reach(strength: float) -> float:
            lower, upper = self.bounds(np.array([strength])).conf_int(alpha).iloc[0]
            return min(null - lower, upper - null) / scale

        point = abs(effect - null) / scale
        interval = 0.0 if reach(0) >= 0 else invert_test(reach, 0, point, (0, point))[1]
        # Solve cf² / (1 − cf) = f² for cf.
        f = np.array([point, interval]) / abs(rho)
        return tuple(2 * f / (f + np.sqrt(f**2 + 4)))


def sensitivity_table(
    study: Study,
    estimand: Estimand,
    fits: Sequence[Augmentation],
    cf_y: Any,
    cf_d: Any,
    rho: float,
    null: float,
    alpha: float,
) -> pd.DataFrame:
    """Tabulate the bounds of each contrast over a grid."""
    if estimand.scale != "difference":
        raise InputError(
            f"sensitivity bounds a difference, but scale={estimand.scale!r}. "
            "Fit with scale='difference'."
        )
    check_number("rho", rho, -1, 1)
    check_number("null", null)
    shares = product(_shares("cf_y", cf_y), _shares("cf_d", cf_d))
    grid = pd.DataFrame(shares, columns=["cf_y", "cf_d"])
    strength = abs(rho) * np.sqrt(grid["cf_y"] * grid["cf_d"] / (1 - grid["cf_d"])).to_numpy()
    means = [ArmMeans.estimate(study, estimand, fit) for fit in fits]
    tables = []
    for k, cells in enumerate(estimand.comparisons):
        repeats = []
        for fit, mean in zip(fits, means, strict=True):
            parts = [estimand.contrast(mean.means)[k], bias_scale(study, fit, cells)]
            joint = Linearized.stack(parts).wald(study)
            df = np.asarray(mean.contrasts(study).df)[k]
            repeats.append(Wald(joint.center, joint.covariance, df))
        omitted = OmittedVariable(pool_repeats(repeats))
        table = grid.join(omitted.bounds(strength).summary(alpha).drop(columns="p_value"))
        table.insert(0, "contrast", study.contrasts[k])
        point, interval = omitted.robustness_values(null, rho, alpha)
        tables.append(table.assign(robustness_value=point, robustness_value_ci=interval))
    return pd.concat(tables, ignore_index=True)


def _shares(name: str, values: Any) -> list[float]:
    shares = np.ravel(values).tolist()
    for share in shares or [values]:
        check_number(name, share, 0, 0.9999)
    return [float(share) for share in shares]
