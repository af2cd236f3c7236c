"""Every public estimator, found by discovery, with a small study that it can be fitted to."""

import inspect
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator

import skps

LEARNERS = {skps.LinearLearner, skps.ForestLearner, skps.BoostingLearner}
CLASSES = [
    member
    for _, member in inspect.getmembers(skps, inspect.isclass)
    if issubclass(member, BaseEstimator) and member not in LEARNERS
]


# The parameters that have no default. An estimator that needs one and is not here fails.
REQUIRED = {
    "MissingOutcomeACE": {"assumption": "mar"},
    "MissingOutcomeComplierEffect": {"assumption": "mar"},
    "RuleRanking": {"rules": {"none": False, "all": True}},
}
BINARY_OUTCOME = ("Auxiliary", "Benefit", "Decision", "Missing", "Surrogate")


@dataclass(frozen=True)
class Data:
    X: object
    y: object
    roles: dict = field(default_factory=dict)

    def but(self, **changes):
        own = {name: changes.pop(name) for name in ("X", "y") if name in changes}
        return replace(self, **own, roles=self.roles | changes)

    def take(self, rows):
        roles = {role: values[rows] for role, values in self.roles.items()}
        return Data(self.X.iloc[rows].reset_index(drop=True), self.y[rows], roles)


@cache
def _study(name, roles, n_rows):
    rng = np.random.default_rng(7)
    X = pd.DataFrame(
        {
            "age": rng.normal(50, 10, n_rows),
            "income": rng.normal(size=n_rows),
            "female": rng.integers(2, size=n_rows),
            "region": rng.choice(["east", "north", "west"], n_rows),
        }
    )
    age = (X["age"].to_numpy() - 50) / 10
    z = 1 * (rng.random(n_rows) < expit(0.4 * age))
    z = np.arange(n_rows) % 2 if "pair" in roles else z
    trial = rng.integers(2, size=n_rows)
    taste = rng.logistic(size=n_rows) + 0.3 * age + (1.2 * trial - 0.6) * ("auxiliary" in roles)
    s = 1 * (taste > 0.9 - 1.8 * z)
    y = 0.5 * age + 0.3 * (X["region"] == "west").to_numpy() + rng.normal(size=n_rows)
    if name.startswith("Decision"):
        y -= 1.5 * s - 0.7
    else:
        y += s * (1 + 1.5 * X["income"].to_numpy() * (name == "RLearner")) - 0.5
    if name.startswith(BINARY_OUTCOME):
        y = 1.0 * (y > 0)
    if name.startswith("Missing"):
        y[rng.random(n_rows) < 0.15] = np.nan
    known = {"intermediate": s, "auxiliary": trial, "pair": np.arange(n_rows) // 2}
    return Data(X, y, {"treatment": z} | {role: known[role] for role in roles})


@dataclass(frozen=True)
class Subject:
    cls: type

    @property
    def name(self):
        return self.cls.__name__

    def has(self, parameter):
        return parameter in inspect.signature(self.cls).parameters

    def parameters(self, quick=True):
        """Seeded settings; if quick, deterministic learners and few resamples."""
        wanted = {"random_state": 0}
        if quick:
            names = inspect.signature(self.cls).parameters
            wanted |= {name: "linear" for name in names if name.endswith("_model")}
            counts = {"n_bootstrap": 30, "n_init": 2}
            wanted |= {k: v for k, v in counts.items() if k in names and names[k].default}
        return REQUIRED.get(self.name, {}) | {k: v for k, v in wanted.items() if self.has(k)}

    def make(self, quick=True, **parameters):
        parameters = self.parameters(quick) | parameters
        if self.has("estimator") and "estimator" not in parameters:
            # The default needs several trials, which this study does not have.
            inner = skps.TriplyRobustPrincipalEffect()
            shared = {name: value for name, value in parameters.items() if name.endswith("_model")}
            parameters["estimator"] = inner.set_params(**shared)
        return self.cls(**parameters)

    @property
    def needs(self):
        return self.make()._needs

    def data(self, n_rows=600):
        return _study(self.name, self.needs.required, n_rows)

    def fit(self, data=None, quick=True, **parameters):
        data = data or self.data()
        return self.make(quick, **parameters).fit(data.X, data.y, **data.roles)

    @property
    def baseline(self):
        return _baseline(self)


@cache
def _baseline(subject):
    return subject.fit()


SUBJECTS = [Subject(cls) for cls in CLASSES]


def each(keep=lambda subject: True):
    """Run a test on every estimator, or on those that a feature applies to."""
    return pytest.mark.parametrize("subject", list(filter(keep, SUBJECTS)), ids=lambda s: s.name)


def numbers(model):
    """The estimates or bounds, and the confidence limits."""
    middle = model.effect() if hasattr(model, "effect") else model.bounds()
    return np.column_stack([middle, model.conf_int()])


def assert_same(model, other, scale=1.0):
    np.testing.assert_allclose(numbers(model) / scale, numbers(other), rtol=1e-5, atol=1e-6)


def assert_close(model, other, share=0.25):
    """Within the spread between seeds: a small part of the interval's length."""
    ours, theirs = numbers(model), numbers(other)
    length = (theirs[:, -1] - theirs[:, -2])[:, None]
    with np.errstate(invalid="ignore"):
        assert ((ours == theirs) | (np.abs(ours - theirs) <= share * length)).all(), (ours, theirs)
