"""Models of the observed cells (arm by level of the intermediate), and their robust scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skps.inputs import Array, InputError, NotIdentifiedError, Seed, Study, listing, spawn_seed
from skps.nuisance import (
    CrossFitter,
    NuisanceScore,
    Propensity,
    check_predictability,
    rarity,
    resolve_learner,
)


@dataclass(frozen=True, eq=False)
class CellLaw:
    """The law of the observed data given each row's covariates.

    Attributes
    ----------
    arm : ndarray of shape (n, 2)
        P(Z = z | X).
    level : ndarray of shape (n, 2, k)
        P(S = s | Z = z, X). Without an intermediate, k is 1.
    mean : ndarray of shape (n, 2, k)
        E[Y | Z = z, S = s, X]; the overall mean for an empty cell.
    shortfall : ndarray or float
        What ``mean`` is thought to lack.
    """

    arm: Array
    level: Array
    mean: Array
    shortfall: Array | float = 0.0

    def inverse_arm(self, study: Study) -> Array:
        """Return 1{Z = z}/P(Z = z | X), of shape (n, 2)."""
        return np.eye(2)[study.treatment] / self.arm

    def scores(self, study: Study) -> tuple[Array, Array]:
        """Return doubly robust scores (n, 2, k) of P{S(z) = s} and of E[Y(z)·1{S(z) = s}]."""
        inverse = self.inverse_arm(study)[:, :, None]
        member = np.eye(self.level.shape[2])[study.intermediate][:, None]
        total = self.level * self.mean
        return (
            self.level + inverse * (member - self.level),
            total + inverse * (member * study.y[:, None, None] - total),
        )


@dataclass(frozen=True, eq=False)
class _Tables:
    """Without covariates, the law is a table of weighted means for each auxiliary level."""

    by_level: CellLaw
    variance: float

    @classmethod
    def learn(cls, study: Study, pool_arms: bool) -> "_Tables":
        weights = study.weights
        sizes = tally(study, weights).sum(axis=2)
        if study.propensity is not None:
            weights = weights / study.propensity[np.arange(len(study)), study.treatment]
        mass, total = tally(study, weights), tally(study, weights * study.y)
        level = mass / mass.sum(axis=2, keepdims=True)
        if pool_arms:
            mass, total = mass + mass[:, ::-1], total + total[:, ::-1]
        mean = np.divide(total, mass, out=np.full(mass.shape, study.y.mean()), where=mass > 0)
        law = CellLaw(sizes / sizes.sum(axis=1, keepdims=True), level, mean)
        return cls(law, float(study.y.var()))

    def law(self, study: Study) -> CellLaw:
        table, group = self.by_level, codes_or_zeros(study, study.auxiliary)
        arm = table.arm[group] if study.propensity is None else study.propensity
        return CellLaw(arm, table.level[group], table.mean[group])

    def loss(self, study: Study) -> float:
        """Add the log loss of the cells to the outcome's relative squared error."""
        law, arm = self.law(study), (np.arange(len(study)), study.treatment)
        cell = (*arm, codes_or_zeros(study, study.intermediate))
        chance = law.level[cell] * (law.arm[arm] if study.propensity is None else 1)
        losses = (study.y - law.mean[cell]) ** 2 / self.variance - np.log(chance.clip(1e-12))
        return float(np.average(losses, weights=study.weights))


class CellEstimator(NuisanceScore):
    """Base class of the estimators that start from cross-fitted models of the cells."""

    _tables: _Tables | None

    def __init__(
        self,
        *,
        outcome_model: Any = "boosting",
        intermediate_model: Any = "boosting",
        treatment_model: Any = "boosting",
        cv: Any = 5,
        n_repeats: int = 1,
        clip: float = 0.01,
        control: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.outcome_model = outcome_model
        self.intermediate_model = intermediate_model
        self.treatment_model = treatment_model
        self.cv = cv
        self.n_repeats = n_repeats
        self.clip = clip
        self.control = control
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fitters(self, study: Study) -> Iterator[CrossFitter]:
        for repeat in range(self.n_repeats):
            seed = spawn_seed(self._seed, repeat)
            yield CrossFitter(study, self.cv, seed, n_jobs=self.n_jobs, verbose=self.verbose)

    def _laws(self, study: Study, *, pool_arms: bool = False) -> Iterator[CellLaw]:
        """Fit the models on each split, within the levels of any auxiliary variable.

        With ``pool_arms``, both arms share the outcome's model.
        """
        _check_both_arms(study)
        self._tables = None
        if study.X.shape[1] == 0:
            for name, model in self.get_params(deep=False).items():
                if name.endswith("_model"):
                    resolve_learner(name, model)
            self._tables = _Tables.learn(study, pool_arms)
            yield self._tables.law(study)
            return
        within = _within(study)
        by = ("treatment",)[pool_arms:] + ("intermediate",)[: len(study.intermediate)]
        for fitter in self._fitters(study):
            arm, level = self._assignment(fitter)
            fitter.regress(
                "outcome_model", self.outcome_model, "y", within + by, shortfall=not within
            )
            means, shortfall = (
                values.reshape(len(study), -1, level.shape[2])
                for values in _take_own(fitter, "outcome_model")
            )
            self._nuisances = fitter.fitted
            del fitter.features  # They hold copies of X.
            means = np.nan_to_num(means, nan=study.y.mean())
            yield CellLaw(arm, level, np.broadcast_to(means, level.shape), shortfall)

    def _assignment(self, fitter: CrossFitter) -> tuple[Array, Array]:
        """Fit the chances of each arm, and of each level of the intermediate in each arm."""
        study = fitter.study
        if study.propensity is None and (within := _within(study)):
            fitter.classify("treatment_model", self.treatment_model, "treatment", within)
            check_predictability(study, chances := _take_own(fitter, "treatment_model")[0])
            arm = Propensity.clip(study, chances, self.clip).values
        else:
            arm = fitter.propensity(self.treatment_model, self.clip).values
        if not len(study.intermediate):
            return arm, np.ones((len(study), 2, 1))
        by = (*_within(study), "treatment")
        fitter.classify("intermediate_model", self.intermediate_model, "intermediate", by)
        return arm, _take_own(fitter, "intermediate_model")[0]

    def _score(self, study: Study) -> float:
        return super()._score(study) if self._tables is None else -self._tables.loss(study)


def codes_or_zeros(study: Study, codes: Array) -> Array:
    """Return a discrete role's codes; without that role, every row has the same one."""
    return codes if len(codes) else np.zeros(len(study), dtype=int)


def _within(study: Study) -> tuple[str, ...]:
    return ("auxiliary",) if len(study.auxiliary) else ()


def _take_own(fitter: CrossFitter, name: str) -> tuple[Array, Array]:
    """Return a model's predictions and shortfall at each row's own level of the auxiliary variable.

    The fitter is left with the model alone, since the predictions at all levels can outweigh X.
    """
    study, fit = fitter.study, fitter.fitted[name]
    no_rows = fit.values[:0].copy()
    fitter.fitted[name] = replace(fit, values=no_rows, shortfall=no_rows)
    own: Any = (np.arange(len(study)), study.auxiliary) if len(study.auxiliary) else slice(None)
    return fit.values[own], fit.shortfall[own]


def tally(study: Study, weights: Array | None = None) -> Array:
    """Add up weights, or count rows, by auxiliary level, arm and level of the intermediate."""
    index, shape = 0, []
    for role in ("auxiliary", "treatment", "intermediate"):
        shape.append(len(study.labels(role)) if role in study.schema.levels else 1)
        index = index * shape[-1] + (getattr(study, role) if shape[-1] > 1 else 0)
    return np.bincount(index, weights, int(np.prod(shape))).reshape(shape)


def _check_both_arms(study: Study) -> None:
    if len(study.auxiliary) and (thin := tally(study).sum(axis=2).min(axis=1) < 5).any():
        labels = np.array(study.labels("auxiliary"), dtype=object)[thin]
        raise NotIdentifiedError(
            f"auxiliary has {len(labels):,} levels with fewer than 5 rows in one arm: "
            f"{listing(labels)}. Merge or drop them; cut a continuous variable into a few groups."
        )


def as_event(study: Study, values: Array) -> Array:
    """Put values on the scale where the outcome's two values are 0 and 1."""
    low, high = study.y.min(), study.y.max()
    if ((study.y != low) & (study.y != high)).any():
        raise InputError(
            f"y has {len(np.unique(study.y)):,} different values, but the strata are defined by "
            "a binary outcome. Give 1 for the event and 0 otherwise, as in y > threshold."
        )
    return (values - low) / (high - low)


def rarity_floor(clip: float, share: Array) -> Array:
    """Return the least probability to divide by: ``clip``, scaled down for a share under 10%."""
    return np.maximum(clip * rarity(share), 1e-9)
