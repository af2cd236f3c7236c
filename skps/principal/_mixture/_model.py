"""The mixture's parameters: their layout, their prior and their starting values."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from skps.inputs import Array, InputError, Study
from skps.nuisance import fit_glm

from ._declaration import DeclaredStrata, cell_codes
from ._prior import StrataPrior


@dataclass(frozen=True, eq=False)
class Model:
    """A mixture for the outcome (y − shift)/unit, apart from any rows.

    Its coefficients are a table with a column for each column of the design, and a row for each
    linear predictor: the strata's logits, the components' means, then their log standard
    deviations. ``slots`` gives each entry's place in the vector θ of free parameters, or −1 for an
    entry fixed at zero; entries that share a place are tied.

    The prior is normal (``prior_mean``, ``precision``), except that each variance is scaled inverse
    chi-squared (``variance_df``, ``residual_sd``).
    """

    strata: DeclaredStrata
    binary: bool
    shift: float
    unit: float
    slots: Array
    prior_mean: Array
    precision: Array
    variance_df: float
    residual_sd: float

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return len(self.prior_mean)

    @property
    def n_components(self) -> int:
        """The number of outcome distributions."""
        return (len(self.slots) - len(self.strata)) // 2

    def places(self, part: str) -> Array:
        """Where in θ the ``"logits"``, the ``"means"`` or the ``"spreads"`` are."""
        k, c = len(self.strata), self.n_components
        rows = {"logits": slice(k), "means": slice(k, k + c), "spreads": slice(k + c, None)}[part]
        return np.unique(self.slots[rows][self.slots[rows] >= 0])

    def table(self, theta: Array) -> Array:
        """Spread θ, or a batch of them, into the table of coefficients."""
        return np.concatenate([theta, np.zeros((*theta.shape[:-1], 1))], axis=-1)[..., self.slots]

    def gather(self, table: Array) -> Array:
        """Turn derivatives in the table's entries into derivatives in θ."""
        return np.bincount(self.slots.ravel() + 1, table.ravel(), self.size + 1)[1:]

    def mean(self, predictor: Array) -> Array:
        """Turn the outcome's linear predictor into its mean."""
        return expit(predictor) if self.binary else predictor

    def log_prior(self, theta: Array) -> Array:
        """Return the log density of θ, or of a batch, up to a constant."""
        gap, log_sd = theta - self.prior_mean, theta[..., self._spreads]
        variances = (log_sd + self._variance_ratio(theta) / 2).sum(axis=-1)
        return -((gap @ self.precision) * gap).sum(axis=-1) / 2 - self.variance_df * variances

    def prior_gradient(self, theta: Array) -> Array:
        """Return the gradient of the log prior."""
        gradient = self.precision @ (self.prior_mean - theta)
        gradient[self._spreads] = self.variance_df * (self._variance_ratio(theta) - 1)
        return gradient

    def prior_information(self, theta: Array) -> Array:
        """Return minus the Hessian of the log prior."""
        curvature = np.zeros(self.size)
        curvature[self._spreads] = 2 * self.variance_df * self._variance_ratio(theta)
        return self.precision + np.diag(curvature)

    @property
    def _spreads(self) -> slice:
        return slice(self.slots[: -self.n_components].max() + 1, None)

    def _variance_ratio(self, theta: Array) -> Array:
        return self.residual_sd**2 * np.exp(-2 * theta[..., self._spreads])


def two_valued(study: Study) -> bool:
    """Whether the outcome takes two values only."""
    seen = study.y[study.observed == 1]
    return bool(((seen == seen.min()) | (seen == seen.max())).all())


def specify(
    study: Study, strata: DeclaredStrata, prior: StrataPrior, shared: tuple[str, ...], shares: Array
) -> tuple[Model, Array]:
    """Lay out the model, and return it with a start at which no cell is yet pulled apart."""
    seen = study.observed == 1
    y, weights, cells = study.y[seen], study.weights[seen], cell_codes(study)[seen]
    binary = two_valued(study)
    mean = float(np.average(y, weights=weights))
    center = mean if prior.center is None else prior.center
    k, c, width = len(strata), strata.components.max() + 1, study.X.shape[1] + 1
    start = np.zeros((k + 2 * c, width))
    start[:k, 0] = np.log(shares / shares[0])
    if binary:
        shift, unit = float(y.min()), float(np.ptp(y))
        if not y.min() < center < y.max():
            raise InputError(
                f"prior has center={center!r}, but y is {y.min():g} or {y.max():g}. "
                "Give a mean between them."
            )
        start[k : k + c, 0] = intercept = logit((center - shift) / unit)
        spread, residual_sd = prior.outcome, 1.0
    else:
        _check_variation(study)
        shift, unit = mean, float(np.sqrt(np.average((y - mean) ** 2, weights=weights)))
        intercept, spread = (center - shift) / unit, prior.outcome * (prior.scale or unit) / unit
        dummies = cells[:, None] == np.arange(len(strata.defined))
        design = study.standardizer.design(study.X, np.flatnonzero(seen), leading=dummies)
        target = (y - shift) / unit
        coef = fit_glm(design, target, weights, family="gaussian", penalty=1e-3).coef
        pooled = np.sqrt(np.average((target - design @ coef) ** 2, weights=weights))
        if pooled < 1e-4:
            raise InputError(
                f"X, treatment and intermediate determine y in all {len(y):,} rows, which leaves "
                "no variance to model. Drop columns of X that y is computed from."
            )
        residual_sd = prior.residual_scale / unit if prior.residual_scale else pooled
        exists = strata.components >= 0
        start[k + strata.components[exists], 0] = coef[strata.cells[exists]]
        start[k : k + c, 1:], start[k + c :, 0] = coef[dummies.shape[1] :], np.log(residual_sd)

    slots = _lay_out(k, c, width, binary, shared)
    size = slots.max() + 1
    prior_mean, theta, precision = np.zeros(size), np.zeros(size), np.zeros((size, size))
    prior_mean[slots[k : k + c, 0]] = intercept
    precision[slots[k : k + c], slots[k : k + c]] = spread**-2
    # Independent logits for all the strata, seen as differences from the first.
    free = (k - 1) * width
    precision[:free, :free] = np.kron(np.eye(k - 1) - 1 / k, np.eye(width)) / prior.membership**2
    theta[slots[slots >= 0]] = start[slots >= 0]
    priors = (prior_mean, precision, prior.variance_df, float(residual_sd))
    return Model(strata, binary, shift, unit, slots, *priors), theta


def _lay_out(k: int, c: int, width: int, binary: bool, shared: tuple[str, ...]) -> Array:
    keys = np.arange((k + 2 * c) * width).reshape(-1, width)
    keys[0] = keys[k + c :, 0 if binary else 1 :] = -1
    if "slopes" in shared:
        keys[k : k + c, 1:] = keys[k, 1:]
    if "variance" in shared:
        keys[k + c :] = keys[k + c]
    return np.searchsorted(np.unique(keys), keys) - 1


def _check_variation(study: Study) -> None:
    for code, level in enumerate(study.labels("intermediate")):
        rows = np.flatnonzero(study.intermediate == code)
        if len(rows) > 5 and np.ptp(study.y[rows]) == 0:
            raise InputError(
                f"y is {study.y[rows[0]]:g} in all {len(rows):,} rows with intermediate={level!r}, "
                "which no normal distribution fits. If it is undefined there, set it to NaN."
            )
