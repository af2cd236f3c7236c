"""Principal-score weighted means, for a batch of resamples at once."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from skps.inputs import Array, Study
from skps.nuisance import fit_glm

from .._strata import Strata
from ._cells import Departure, Part, estimands


def _divide(numerator: Array, denominator: Array) -> Array:
    """Divide, with NaN for a resample that has emptied the cell."""
    return numerator / np.where(denominator == 0, np.nan, denominator)


class Cell(NamedTuple):
    """Some rows with their design and target, gathered once for all the resamples."""

    rows: Array
    design: Array
    target: Array


class SortedDesign:
    """The design sorted by arm and then by intermediate, so that each cell or arm is a view.

    It is held by column: products with a narrow design are then faster.
    """

    def __init__(self, study: Study) -> None:
        codes = 2 * study.treatment + study.intermediate
        self._order = np.argsort(codes, kind="stable")
        self._edges = np.r_[0, np.bincount(codes, minlength=4).cumsum()]
        self._design = study.standardizer.design(study.X, self._order, order="F")

    def split(self, target: Array, n_parts: int) -> list[Cell]:
        """Return all the rows as 1 part, the 2 arms, or the 4 cells of arm by intermediate."""
        parts = starmap(slice, pairwise(self._edges[:: 4 // n_parts]))
        return [Cell(self._order[p], self._design[p], target[self._order[p]]) for p in parts]


@dataclass(frozen=True)
class Weighting:
    """The choices that define the estimator."""

    normalize: bool
    adjust: bool
    cap: bool


@dataclass(frozen=True, eq=False)
class Resamples:
    """Weightings of a study, of shape (b, n), with the models fitted to each.

    ``inverse`` is 1/π of each row's own arm, and ``chances``, of shape (2, b, n), are p₀ and p₁.
    """

    study: Study
    cells: list[Cell]
    strata: Strata
    options: Weighting
    weights: Array
    inverse: Array
    chances: Array

    @cached_property
    def _arm_weights(self) -> Array:
        return self.weights * self.inverse

    @cached_property
    def _arm_sizes(self) -> Array:
        """What an arm's unnormalised totals are divided by, of shape (2, b).

        With a known propensity it is the arm's own weight, as for Ding and Lu; otherwise chance in
        the arms' sizes would add to the error. An estimated propensity absorbs that chance.
        """
        if self.study.propensity is None:
            return np.tile(self.weights.sum(axis=1), (2, 1))
        return (self.study.treatment == np.c_[0:2]) @ self._arm_weights.T

    @cached_property
    def uptake(self) -> Array:
        """P(S(z) = 1), of shape (2, b)."""
        study, means = self.study, []
        for arm, chance in enumerate(self.chances):
            own = self._arm_weights * (study.treatment == arm)
            total = own @ study.intermediate.astype(float)
            if study.propensity is not None and not self.options.normalize:
                # Ding and Lu's estimator for trials divides by the arms' plain proportions.
                means.append(_divide(total, self._arm_sizes[arm]))
            else:
                total += np.einsum("bn,bn->b", self.weights - own, chance)
                means.append(_divide(total, self.weights.sum(axis=1) * own.any(axis=1)))
        return np.array(means)

    def side(self, kind: str, arm: int, departure: Departure) -> tuple[Cell, Array, Array]:
        """Return a stratum's cell in an arm, its weights as shares, and its tilted outcomes."""
        cell = self.cells[2 * arm + self.strata.level(kind, arm)]
        chances = self.chances.take(cell.rows, axis=-1)
        part = Part.of(self.strata, kind, arm, chances, departure, self.options.cap)
        weights = self._arm_weights.take(cell.rows, axis=-1) * part.fraction
        total = weights.sum(axis=1)
        if not self.options.normalize:
            share = self.strata.share(kind, self.uptake, departure.defier_ratio)
            total = share * self._arm_sizes[arm]
        # The tilt goes on the outcome: normalising or regressing would undo it in the weights.
        return cell, _divide(weights, total[:, None]), cell.target * part.tilt

    def _effect(self, kind: str, departure: Departure) -> Array:
        sides = [self.side(kind, arm, departure) for arm in (0, 1)]
        control, treated = (np.vecdot(weights, y) for _, weights, y in sides)
        if not self.options.adjust:
            return treated - control
        slopes, profiles, sizes = [], [], []
        for cell, weights, y in sides:
            # Any coefficients keep the estimate consistent, so negative weights may be reflected.
            size, center = np.fmax(np.abs(weights), 0), cell.target.mean()
            coef = fit_glm(cell.design, y - center, size, family="gaussian").coef
            coef[:, 0] += center
            slopes.append(coef)
            profiles.append(weights @ cell.design)
            sizes.append(self.weights.take(cell.rows, axis=1).sum(axis=1, keepdims=True))
        pooled = _divide(sizes[0] * profiles[0] + sizes[1] * profiles[1], sizes[0] + sizes[1])
        shifts = [((pooled - x) * b).sum(axis=1) for x, b in zip(profiles, slopes, strict=True)]
        return treated + shifts[1] - control - shifts[0]

    def shares(self, kinds: tuple[str, ...], defier_ratio: float = 0.0) -> Array:
        """Return the strata's shares, of shape (b, k)."""
        return np.column_stack([self.strata.share(k, self.uptake, defier_ratio) for k in kinds])

    def ratios(self, departure: Departure) -> Array:
        """Return each effect times its stratum's share, then the shares, of shape (b, 2k)."""
        kinds = estimands(self.strata, departure)
        effects = np.column_stack([self._effect(kind, departure) for kind in kinds])
        shares = self.shares(kinds, departure.defier_ratio)
        # A resample without the stratum counts as zero in both: dropping it would hide its rarity.
        return np.hstack([np.nan_to_num(effects) * shares, shares])

    def covariate_means(self, arm: int) -> Array:
        """Return each stratum's weighted means of X in an arm, side by side."""
        sides = [self.side(kind, arm, Departure()) for kind in estimands(self.strata, Departure())]
        totals, scaling = [w @ cell.design for cell, w, _ in sides], self.study.standardizer
        return np.hstack(
            [scaling.mean + scaling.scale * _divide(t[:, 1:], t[:, :1]) for t in totals]
        )

    def rough_influence(self, departure: Departure) -> Array:
        """Return the first weighting's influence on each effect, were the models known."""
        kinds = estimands(self.strata, departure)
        influence = np.zeros((len(self.study), len(kinds)))
        for column, kind in enumerate(kinds):
            for arm, sign in ((0, -1), (1, 1)):
                cell, weights, y = self.side(kind, arm, departure)
                residual = y - _divide((weights * y).sum(), weights.sum())
                own = weights * residual / self.weights[:, cell.rows]
                influence[cell.rows, column] = sign * own[0]
        return np.nan_to_num(influence)
