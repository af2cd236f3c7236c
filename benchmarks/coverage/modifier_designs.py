"""The simulated studies behind the effect-modifier tables. Each maps a seed to a ``Sample``."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from skps.datasets import make_effect_modifiers


@dataclass(frozen=True)
class Sample:
    """Data with each row's true effect, E[T | X] and E[Y(0) | X]; further roles and options."""

    X: pd.DataFrame
    y: np.ndarray
    treatment: np.ndarray
    effect: np.ndarray
    propensity: np.ndarray
    baseline: np.ndarray
    roles: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)

    def with_noise(self, noise):
        return replace(self, y=self.baseline + self.treatment * self.effect + noise)

    @property
    def outcome_mean(self):
        return self.baseline + self.propensity * self.effect


def plain(seed, n=1000, **settings):
    data = make_effect_modifiers(n, random_state=seed, **settings)
    truth = data.truth
    parts = (data.y, data.treatment, truth.effect, truth.propensity, truth.baseline)
    return Sample(data.X, *(part.to_numpy() for part in parts))


def _noise(seed):
    return np.random.default_rng([seed, 1])


def _build(x, rng, effect, *, treatment=None, propensity=None):
    """Eight linear confounders and unit noise, unless the treatment is given."""
    baseline = x[:, :8].sum(axis=1) / 2
    if treatment is None:
        propensity = expit(0.5 * baseline)
        treatment = 1.0 * (rng.random(len(x)) < propensity)
    X = pd.DataFrame(x).add_prefix("x")
    sample = Sample(X, None, treatment, effect, propensity, baseline)
    return sample.with_noise(rng.normal(size=len(x)))


def _slopes(x):
    return 1 + x[:, :3] @ [0.5, -0.35, 0.25]


def unequal_variances(seed):
    sample = plain(seed)
    spread = np.exp(0.4 * sample.X["x0"] + 0.4 * sample.X["x9"]).to_numpy() * (
        0.5 + sample.treatment / 2
    )
    return sample.with_noise(spread * _noise(seed).normal(size=len(spread)))


def binary_outcome(seed, intercept=-0.5):
    sample, rng = plain(seed), _noise(seed)
    log_odds = intercept + 0.25 * sample.baseline
    control, treated = expit(log_odds), expit(log_odds + 2 * sample.effect - 1.5)
    y = 1.0 * (rng.random(len(control)) < np.where(sample.treatment == 1, treated, control))
    return replace(sample, y=y, baseline=control, effect=treated - control)


def rare_dummies(seed, interactions=False):
    """Three normal covariates and 24 dummies (9 with interactions), each in 1% of the rows."""
    rng = _noise(seed)
    x = np.hstack(
        [rng.normal(size=(1000, 3)), rng.random((1000, 9 if interactions else 24)) < 0.01]
    )
    effect = 1 + x[:, [0, 3, 4, 5, 6]] @ [0.4, 4, -3, 3, 2]
    if interactions:
        effect += 3 * x[:, 0] * x[:, 7]
    return replace(_build(x, rng, effect), options={"interactions": interactions})


def rare_events(seed):
    """A trial that treats a fifth, with a 5% risk and eight dummies in a fifth of the rows."""
    rng = _noise(seed)
    X = pd.DataFrame(1.0 * (rng.random((1000, 8)) < 0.2)).add_prefix("x")
    chance, risk, effect = np.full(1000, 0.2), np.full(1000, 0.05), 0.12 * X["x0"].to_numpy()
    treatment = 1.0 * (rng.random(1000) < chance)
    y = 1.0 * (rng.random(1000) < risk + treatment * effect)
    return Sample(X, y, treatment, effect, chance, risk, roles={"propensity": chance})


def clustered(seed, n_clusters, by_cluster=False):
    """Every third covariate belongs to the cluster, which has its own level and effect."""
    rng = _noise(seed)
    cluster = np.arange(1000) % n_clusters
    x = rng.normal(size=(1000, 27))
    x[:, 2::3] = rng.normal(size=(n_clusters, 9))[cluster]
    effect, assigned = _slopes(x) + 0.5 * x[:, 2], {}
    if by_cluster:
        arms = 1.0 * (rng.permutation(n_clusters) % 2)
        assigned = {"treatment": arms[cluster], "propensity": np.full(1000, 0.5)}
    sample = _build(x, rng, effect, **assigned)
    level, slope = rng.normal(size=(2, n_clusters))[:, cluster] * [[0.5], [0.3]]
    return replace(
        sample, y=sample.y + level + slope * sample.treatment, roles={"cluster": cluster}
    )


def heavy_tails(seed):
    """Log-normal covariates, and errors from Student's t on 4 degrees of freedom."""
    rng = _noise(seed)
    x = (rng.lognormal(size=(1000, 27)) - 1.65) / 2.16
    sample = _build(x, rng, 2 * _slopes(x) - 1)
    return sample.with_noise(rng.standard_t(4, 1000) / np.sqrt(2))


def weighted_dose(seed):
    """A continuous treatment, and log-normal sampling weights."""
    rng = _noise(seed)
    x = rng.normal(size=(1000, 27))
    mean = x[:, :8].sum(axis=1) / 4
    dose = mean + rng.normal(size=1000)
    sample = _build(x, rng, _slopes(x) / 2, treatment=dose, propensity=mean)
    return replace(sample, roles={"sample_weight": rng.lognormal(0, 0.7, 1000)})


# At n = 5,000 the slopes shrink with the standard errors, so that selection stays in doubt.
large = partial(plain, n=5000, slopes=(0.22, -0.16, 0.11))

# Each design with its number of runs. The first twelve aim to pool 1,000 selected coefficients.
DESIGNS = {
    "linear": (plain, 350),
    "nonlinear": (partial(plain, confounding="nonlinear"), 350),
    "linear-5000": (large, 340),
    "nonlinear-5000": (partial(large, confounding="nonlinear"), 340),
    "unequal-variances": (unequal_variances, 370),
    "binary-outcome": (binary_outcome, 390),
    "correlated": (partial(plain, correlation=0.7, slopes=(0.5, 0, 0, -0.4, 0, 0, 0.35)), 360),
    "rare-dummies": (rare_dummies, 480),
    "rare-interactions": (partial(rare_dummies, interactions=True), 670),
    "20-clusters": (partial(clustered, n_clusters=20), 500),
    "200-clusters": (partial(clustered, n_clusters=200), 320),
    "no-modifiers": (partial(plain, slopes=()), 680),
    "20-clusters-assigned": (partial(clustered, n_clusters=20, by_cluster=True), 200),
    "rare-outcome": (partial(binary_outcome, intercept=-3.7), 200),
    "rare-events": (rare_events, 400),
    "heavy-tails": (heavy_tails, 200),
    "weighted-dose": (weighted_dose, 200),
}


def projection(sample, names):
    """Return the weighted average effect, β* for the named terms, and its fitted effects."""
    weights = sample.roles.get("sample_weight", np.ones(len(sample.y)))
    centred = sample.X.to_numpy() - np.average(sample.X, axis=0, weights=weights)
    columns = [centred[:, [int(x[1:]) for x in name.split(":")]].prod(axis=1) for name in names]
    terms = np.column_stack([np.ones(len(centred)), *columns])
    root = np.sqrt(weights) * np.abs(sample.treatment - sample.propensity)
    coef = np.linalg.lstsq(terms * root[:, None], sample.effect * root)[0]
    return np.average(sample.effect, weights=root**2), coef[1:], terms @ coef
