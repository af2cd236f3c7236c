"""The data as the likelihood sees them: rows, or counts of cells where there are no covariates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skps.inference import influence_covariance
from skps.inputs import Array, Standardizer, Study


@dataclass(frozen=True, eq=False)
class Table:
    """Entries that each stand for one row, or for all the rows of a cell.

    A *level* is a value of the outcome, paired with the treatment received under noncompliance.
    Its *group* is the part that is seen even when the outcome is not.

    Attributes
    ----------
    design : ndarray of shape (n, arms + p)
        Indicators of the arms, then the standardized covariates.
    arm, observed : ndarray of shape (n,)
    possible : ndarray of shape (levels, n)
        The levels that each entry could have.
    groups, position : ndarray of shape (levels,)
        Each level's group, and its outcome on a scale from 0 to 1.
    weights, squares : ndarray of shape (n,)
        The sums of the rows' weights and of their squares.
    by_cluster : sparse array of shape (clusters, n), or None
        The weight of each entry in each cluster.
    """

    n_arms: int
    design: Array
    arm: Array
    observed: Array
    possible: Array
    groups: Array
    position: Array
    weights: Array
    squares: Array
    by_cluster: Any

    @classmethod
    def count(cls, study: Study, outcomes: Array, standardizer: Standardizer) -> "Table":
        """Tabulate a study whose observed outcomes take the sorted values ``outcomes``."""
        n_arms, n_outcomes = len(study.labels("treatment")), len(outcomes)
        n_groups = 2 if len(study.intermediate) else 1
        shape = (n_arms, n_groups, n_outcomes + 1)
        # NaN sorts last, so a gap gets the code after the last outcome.
        codes = np.searchsorted(outcomes, study.y)
        cell = np.ravel_multi_index(
            (study.treatment, study.intermediate if n_groups > 1 else 0, codes), shape
        )
        weights = _randomizing_weights(study)
        if study.X.shape[1]:
            entry, covariates = np.arange(len(study)), study.X
        else:
            occupied = np.bincount(cell) > 0
            entry, cell = (np.cumsum(occupied) - 1)[cell], np.flatnonzero(occupied)
            covariates = np.empty((len(cell), 0))
        arm, group, code = np.unravel_index(cell, shape)
        groups, own_code = np.divmod(np.arange(n_groups * n_outcomes), n_outcomes)
        observed = code < n_outcomes
        return cls(
            n_arms=n_arms,
            design=standardizer.design(covariates, leading=np.eye(n_arms)[arm], order="F"),
            arm=arm,
            observed=observed,
            possible=(groups[:, None] == group) & ((own_code[:, None] == code) | ~observed),
            groups=groups,
            position=((outcomes - outcomes[0]) / np.ptp(outcomes))[own_code],
            weights=np.bincount(entry, weights),
            squares=np.bincount(entry, weights**2),
            by_cluster=None
            if study.cluster is None
            else sparse.csr_array((weights, (study.cluster, entry))),
        )

    @property
    def n_covariates(self) -> int:
        """The number of encoded covariates."""
        return self.design.shape[1] - self.n_arms

    @cached_property
    def size(self) -> float:
        """The number of rows."""
        return float(self.weights.sum())

    @cached_property
    def shares(self) -> Array:
        """The weights, scaled to add up to one."""
        return self.weights / self.size

    @cached_property
    def counts(self) -> tuple[Array, Array]:
        """By arm and level: the weight seen there, and the weight of gaps that could be there."""
        by_arm = self.design[:, : self.n_arms].T * self.weights
        return (by_arm * self.observed) @ self.possible.T, (
            by_arm * ~self.observed
        ) @ self.possible.T

    def centre_in_arms(self, values: Array) -> Array:
        """Subtract each arm's mean."""
        means = np.bincount(self.arm, self.weights * values) / np.bincount(self.arm, self.weights)
        return values - means[self.arm]

    def variance(self, influence: Array) -> tuple[float, float]:
        """Return the variance of a weighted mean of centred values, and its degrees of freedom."""
        if self.by_cluster is None:
            return float(self.squares @ influence**2) / self.size**2, np.inf
        sizes = self.by_cluster.sum(axis=1)
        covariance, df = influence_covariance((self.by_cluster @ influence / sizes)[:, None], sizes)
        return float(covariance[0, 0]), float(df[0])

    def design_effect(self, score: Array, extra: Array | float = 0.0) -> tuple[float, float]:
        """Compare the variance of a score, plus ``extra``, with what the likelihood assumes."""
        score = self.centre_in_arms(score)
        variance, df = self.variance(score + extra)
        assumed = float(self.shares @ score**2) / self.size
        return (variance / assumed, df) if min(variance, assumed) > 0 else (1.0, df)


def _randomizing_weights(study: Study) -> Array:
    """Weight by the assignment probabilities, so that the arms come from one population."""
    if study.propensity is None:
        return study.weights
    own = study.propensity[np.arange(len(study)), study.treatment]
    weights = study.weights * study.propensity.mean(axis=0)[study.treatment] / own
    return weights / weights.mean()
