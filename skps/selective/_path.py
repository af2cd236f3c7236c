"""The lasso as its score moves along a line: its solution, and where its selection stays.

The lasso minimises ½β′Gβ − β′S + Σλⱼ|βⱼ|. With the gradient g = S − Gβ, each column has either
βⱼ ≠ 0 and gⱼ = ±λⱼ, or βⱼ = 0 and |gⱼ| ≤ λⱼ. So one of the two is pinned, and the other is linear
in S until it reaches a limit and they change places. G has a unit diagonal throughout.
"""

from dataclasses import dataclass

import numpy as np

from skps.inputs import Array

# A column with less than this share of its variance left is in the span of the selected ones.
_SPANNED = 1e-10


@dataclass(eq=False)
class _Paths:
    """Several paths at once, along the last axis: NumPy is slow along a short one.

    ``value`` and ``slope`` are those of each column's free quantity: its coefficient where
    ``signs`` is ±1 and its gradient where 0. ``tableau`` holds their derivatives with respect to
    the pinned quantities.
    """

    penalty: Array
    signs: Array
    value: Array
    slope: Array
    tableau: Array

    def next_knot(self) -> tuple[Array, Array]:
        """Return the distance to each path's next change, and the column that changes."""
        speed = np.abs(self.slope)
        inactive = self.signs == 0
        room = inactive * self.penalty[:, None] - np.sign(self.slope) * self.value
        independent = np.abs(np.einsum("jji->ji", self.tableau)) > _SPANNED
        moving = (inactive & independent) | (self.signs * self.slope < 0)
        moving &= speed > 1e-12 * speed.max(axis=0)
        distance = np.divide(room, speed, out=np.full(speed.shape, np.inf), where=moving)
        return np.maximum(distance.min(axis=0), 0), distance.argmin(axis=0)

    def keep(self, paths: Array) -> None:
        """Drop the paths that have ended."""
        if not paths.all():
            self.signs, self.value, self.slope, self.tableau = (
                part.compress(paths, axis=-1)
                for part in (self.signs, self.value, self.slope, self.tableau)
            )

    def cross(self, distance: Array, column: Array) -> None:
        """Move to the knot, where a column's coefficient and gradient change places."""
        each = np.arange(len(column))
        sign, slope = self.signs[column, each], self.slope[column, each]
        self.value += distance * self.slope
        self.value[column, each] = sign * self.penalty[column]
        self.signs[column, each] = np.where(sign == 0, np.sign(slope), 0)
        pivot, row = self.tableau[column, column, each], self.tableau[column, :, each].T.copy()
        lever = np.divide(self.tableau[:, column, each], pivot, order="C")
        self.slope -= lever * slope
        self.slope[column, each] = -slope / pivot
        self.tableau -= lever[:, None] * row
        self.tableau[:, column, each] = lever
        self.tableau[column, :, each] = (-row / pivot).T
        self.tableau[column, column, each] = 1 / pivot


def solve_lasso(gram: Array, score: Array, penalty: Array) -> Array:
    """Return the lasso's coefficients, exactly, by growing the score from zero."""
    coef = np.zeros(len(score))
    signs = np.zeros(len(score))
    # Only the columns that have broken their bound are followed, and most never do.
    working = np.zeros(len(score), dtype=bool)
    while (broken := ~working & (np.abs(score - gram @ coef) > penalty * (1 + 1e-12))).any():
        working |= broken
        signs[working] = _follow(gram[np.ix_(working, working)], score[working], penalty[working])
        active = signs != 0
        coef[:] = 0
        coef[active] = np.linalg.solve(
            gram[np.ix_(active, active)], (score - penalty * signs)[active]
        )
    return coef


def _follow(gram: Array, score: Array, penalty: Array) -> Array:
    signs, value = np.zeros((2, len(score), 1))
    path = _Paths(penalty, signs, value, score[:, None].copy(), -gram[..., None])
    remaining = 1.0
    while (knot := path.next_knot())[0][0] < remaining:
        remaining -= knot[0][0]
        path.cross(*knot)
    return path.signs[:, 0]


class Event:
    """The scores at which the lasso selects the columns that it selected at ``score``."""

    def __init__(self, gram: Array, score: Array, penalty: Array) -> None:
        coef = solve_lasso(gram, score, penalty)
        self.active = active = coef != 0
        self.coef, self.penalty, self.bound = coef[active], penalty[active], penalty[~active]
        self.inverse = np.linalg.inv(gram[np.ix_(active, active)])
        cross = gram[np.ix_(active, ~active)]
        self.projection = self.inverse @ cross
        self.outside = 1 - (cross * self.projection).sum(axis=0) > _SPANNED
        self.residual = self._unexplained(score)

    def _unexplained(self, score: Array) -> Array:
        """The part of the other columns' scores that the selected columns do not account for."""
        rest = score[..., ~self.active] - score[..., self.active] @ self.projection
        return rest * self.outside

    def along(self, directions: Array, *, any_signs: bool) -> tuple[Array, Array]:
        """Return the intervals of u for which ``score + u * direction`` is in the event.

        The lasso selects a set exactly when, limited to that set, it uses every column, and the
        other columns' gradients are within bounds. So only the small, limited path is followed,
        and the bounds cut its pieces. Without ``any_signs`` there is one piece, the present one.
        """
        slope = directions[:, self.active] @ self.inverse
        drift = self._unexplained(directions).T.copy()
        drift[np.abs(drift) < 1e-12 * np.abs(directions.T, order="C").max(axis=0, initial=0)] = 0
        n_lines = len(directions)
        pieces = self._pieces(np.vstack([slope, -slope]), any_signs)
        paths, start, stop, signs = (np.concatenate(part) for part in zip(*pieces, strict=True))
        lines, forward = paths % n_lines, paths < n_lines
        lower, upper = np.where(forward, start, -stop), np.where(forward, stop, -start)
        # The first piece of each line was met twice, once from each direction.
        lower[:n_lines] = lower[n_lines : 2 * n_lines]
        once = np.r_[:n_lines, 2 * n_lines : len(lines)]
        lines = lines[once]
        least, most = self._within_bounds(drift.take(lines, axis=1), signs[once])
        return _pad(lines, np.maximum(lower[once], least), np.minimum(upper[once], most), n_lines)

    def _pieces(self, slope: Array, any_signs: bool) -> list[tuple[Array, Array, Array, Array]]:
        """List the stretches of each path on which no coefficient is zero, with their signs."""
        rows, position = np.arange(len(slope)), np.zeros(len(slope))
        value = np.repeat(self.coef[:, None], len(slope), axis=1)
        if not len(self.coef):
            return [(rows, position, position + np.inf, value.T)]
        tableau = np.repeat(-self.inverse[..., None], len(slope), axis=2)
        paths = _Paths(self.penalty, np.sign(value), value, slope.T.copy(), tableau)
        pieces = []
        while len(rows):
            distance, column = paths.next_knot()
            full = np.flatnonzero(paths.signs.all(axis=0))
            end = position + distance
            pieces.append((rows[full], position[full], end[full], paths.signs.T[full]))
            going = np.isfinite(distance) & any_signs
            rows, position = rows[going], end[going]
            paths.keep(going)
            paths.cross(distance[going], column[going])
        return pieces

    def _within_bounds(self, drift: Array, signs: Array) -> tuple[Array, Array]:
        """Return the range of u in which no other column enters."""
        gradient = self.residual[:, None] + self.projection.T @ (signs * self.penalty).T
        # A copy of a selected column sits on its bound, give or take rounding.
        bound = (self.bound * np.where(self.outside, 1, 1 + 1e-9))[:, None]
        # A gradient that stands still is given a tiny drift: it then holds always or never.
        reach = 1 / np.where(drift == 0, 1e-200, drift)
        first, second = (bound - gradient) * reach, (-bound - gradient) * reach
        least = np.minimum(first, second).max(axis=0, initial=-np.inf)
        most = np.maximum(first, second).min(axis=0, initial=np.inf)
        least, most = (
            np.where(np.abs(u) > 1e100, np.copysign(np.inf, u), u) for u in (least, most)
        )
        return least, most


def _pad(lines: Array, lower: Array, upper: Array, n_lines: int) -> tuple[Array, Array]:
    """Lay the pieces out with a row for each line, filling short rows with empty ones."""
    order = np.flatnonzero(lower < upper)
    order = order[np.argsort(lines[order], kind="stable")]
    lines = lines[order]
    places = np.arange(len(lines)) - np.searchsorted(lines, lines)
    padded = np.zeros((2, n_lines, places.max(initial=0) + 1))
    padded[:, lines, places] = lower[order], upper[order]
    return padded[0], padded[1]
