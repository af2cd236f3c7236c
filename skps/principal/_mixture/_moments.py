"""What the cells' sizes and mean outcomes say of the strata, with no model of the mixture."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import linprog
from scipy.special import chdtrc

from skps.inference import Linearized, doubly_robust_means, variance_sums
from skps.inputs import Array, NotIdentifiedError, Study, Sums, listing, row_blocks
from skps.nuisance import CrossFitter, weighted_gram
from skps.selective import Block, sum_blocks

from ._declaration import DeclaredStrata, cell_codes

_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Arms:
    """Averages over everyone of what each arm shows, adjusted for the covariates.

    Where assignment is known or looks randomized, linear regressions do: they add precision and
    cannot add bias. Otherwise the propensity and the regressions are cross-fitted by boosting.
    """

    study: Study
    propensity: Array
    flexible: bool
    seed: int

    @classmethod
    def fit(cls, study: Study, seed: int) -> "Arms":
        """Estimate the propensity, unless it is known."""
        flexible = study.propensity is None and _looks_confounded(study)
        fitter = CrossFitter(study, _FOLDS if flexible else None, seed)
        propensity = fitter.propensity("boosting" if flexible else "linear", clip=0.01)
        return cls(study, propensity.values, flexible, seed)

    @property
    def mass(self) -> Array:
        """Each row's share of its arm, when the arm is weighted to stand for everyone."""
        study = self.study
        mass = study.weights / self.propensity[np.arange(len(study)), study.treatment]
        return mass / np.bincount(study.treatment, mass)[study.treatment]

    def total(self, values: Array) -> Linearized:
        """Estimate E[V(0)] + E[V(1)], where V is a function of the arm, the level and y."""
        study = self.study
        member = study.treatment[:, None] == np.arange(2)
        # V has opposite signs in the arms of a contrast; turned round, they can share a model.
        values = values * (2 * study.treatment - 1)
        shortfall: Array | float = 0.0
        if self.flexible:
            fitter = CrossFitter(study, _FOLDS, self.seed)
            fit = fitter.regress("the cells' model", "boosting", values, ("treatment",))
            fitted, shortfall = fit.values, fit.shortfall
        else:
            X = study.design[:, 1:]
            fitted = np.transpose([_left_out_fit(X, values, study.weights * m) for m in member.T])
        means = doubly_robust_means(
            values, member, self.propensity, fitted, study.weights, shortfall=shortfall
        )
        return means[1] - means[0]


def _left_out_fit(X: Array, values: Array, weights: Array) -> Array:
    """Predict each row by weighted least squares, with slopes from the other rows.

    A row's own pull on the slopes would shrink its residual, and with it the standard errors. The
    slight ridge keeps the fit defined where a rare level is missing from an arm. X is centred in
    place.
    """
    mean = weights @ values / weights.sum()
    X -= weights @ X / weights.sum()
    values = values - mean
    inverse = np.linalg.inv(weighted_gram(X, weights[None])[0] + np.eye(X.shape[1]))
    lengths = [np.einsum("ij,ij->i", X[rows] @ inverse, X[rows]) for rows in row_blocks(*X.shape)]
    leverage, slopes = weights * np.concatenate(lengths), inverse @ ((weights * values) @ X)
    return mean + (X @ slopes - leverage * values) / (1 - leverage)


def _looks_confounded(study: Study) -> bool:
    """Test the treatment against the covariates, their squares and products, at about 2%."""
    if not study.X.shape[1]:
        return False
    share = study.weights / study.weights.sum()
    residual = study.treatment - share @ study.treatment

    def terms(rows: Any) -> Array:
        X = study.standardizer.design(study.X[rows])[:, 1:]
        return np.hstack([X, np.minimum(X**2, 9)])

    def first_moments(block: Block) -> Sums:
        return {"moments": np.array([block.weights, block.weights * block.y]) @ block.design}

    def second_moments(block: Block) -> Sums:
        influence = (block.design - mean) * block.y[:, None] - score
        return variance_sums(influence, block.weights, block.cluster)

    total = partial(sum_blocks, terms, residual, share, study.cluster)
    mean, score = total(first_moments)["moments"]
    solution, _, rank, _ = np.linalg.lstsq(total(second_moments)["outer"], score, rcond=1e-10)
    return bool(chdtrc(max(rank, 1), score @ solution) < 0.02) or _follows_a_product(study)


def _follows_a_product(study: Study) -> bool:
    """Test each pair of covariates on its own, since the pairs are too many for one test."""
    X, weights = study.design[:, 1:], study.weights
    residual = weights * (study.treatment - np.average(study.treatment, weights=weights))
    pairs = np.triu_indices(X.shape[1], 1)
    scores = weighted_gram(X, residual[None])[0][pairs]
    X *= X
    variances = np.maximum(weighted_gram(X, residual[None] ** 2)[0][pairs], 1e-12)
    return bool((chdtrc(1, scores**2 / variances) * len(scores) < 1e-4).any())


def cell_shares(arms: Arms, strata: DeclaredStrata) -> Array:
    """Return each cell's share of its arm, made to obey any equalities that the strata imply."""
    seen = np.bincount(cell_codes(arms.study), arms.mass, len(strata.defined))
    return strata.incidence @ np.linalg.pinv(strata.incidence) @ seen


def central_shares(arms: Arms, strata: DeclaredStrata) -> Array:
    """Return shares that fit the cells and are as far from zero as can be, or refuse."""
    k, incidence = len(strata), strata.incidence
    program = linprog(
        np.r_[np.zeros(k), -1],
        A_ub=np.c_[-np.eye(k), np.ones(k)],
        b_ub=np.zeros(k),
        A_eq=np.c_[incidence, np.zeros(len(incidence))],
        b_eq=cell_shares(arms, strata),
        bounds=(None, None),
    )
    if program.x[-1] < 1e-9:
        empty = strata.index(program.ineqlin.marginals < -1e-9)
        raise NotIdentifiedError(
            f"Stratum {listing(empty)} has no one in it: the rates of intermediate in the two arms "
            f"of these {len(arms.study):,} rows leave it a share of at most "
            f"{round(program.x[-1], 9) + 0:.3g}. Remove it from strata, or declare strata that the "
            "treatment moves the other way; each pair is (under control, under treatment)."
        )
    return program.x[:k]


def _recipe(equations: Array, target: Array) -> Array | None:
    """Find the combination of the equations that gives the target, if there is one."""
    recipe = target @ np.linalg.pinv(equations)
    return recipe.round(12) if np.allclose(recipe @ equations, target) else None


def moment_estimates(arms: Arms, strata: DeclaredStrata) -> dict[int, Linearized]:
    """Estimate what the cells identify, keyed by place among shares, effects and overall effect.

    A cell's size is the sum of its strata's shares, and its total outcome the sum of their shares
    times their means. An estimand is identified if these linear equations give it. For compliers
    this is the ratio of Angrist, Imbens and Rubin (1996).
    """
    study, k = arms.study, len(strata)
    cells, components = cell_codes(study), strata.components
    y = np.nan_to_num(study.y - np.nanmean(study.y))
    found = {}
    for stratum, target in enumerate(np.eye(k)):
        if (recipe := _recipe(strata.incidence, target)) is not None:
            found[stratum] = arms.total(recipe[cells])
    exists, basis = components >= 0, np.eye(components.max() + 1)
    equations = np.zeros((len(strata.defined), len(basis)))
    equations[strata.cells[exists], components[exists]] = 1
    for place, stratum in enumerate(strata.affected, k):
        control, treated = components[stratum]
        recipe = _recipe(equations, basis[treated] - basis[control])
        if recipe is not None and stratum in found:
            found[place] = arms.total(recipe[cells] * y) / found[stratum]
    if strata.defined.all():
        found[k + len(strata.affected)] = arms.total((2 * study.treatment - 1) * y)
    return found
