"""Every estimator is a scikit-learn estimator."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

import skps
from skps.inputs import as_frame
from tests.conformance.subjects import SUBJECTS, assert_same, each


class SuppliesRoles:
    """Lets the checks call ``fit(X, y)``: their few rows are repeated to make up a study."""

    def _with_roles(self, X, y):
        data, n_rows = self._subject.data(), len(as_frame(X))
        if y is None or n_rows < 2:
            return X, y, {role: np.zeros(n_rows) for role in data.roles}
        rows = np.random.default_rng(0).integers(n_rows, size=len(data.y))
        if hasattr(X, "iloc"):
            return X.iloc[rows].reset_index(drop=True), data.y, data.roles
        return (X.tocsr() if sparse.issparse(X) else np.asarray(X))[rows], data.y, data.roles

    def fit(self, X, y):
        X, y, roles = self._with_roles(X, y)
        return super().fit(X, y, **roles)


class SuppliesRolesToScore(SuppliesRoles):
    def score(self, X, y):
        X, y, roles = self._with_roles(X, y)
        return super().score(X, y, **roles)


def adapt(subject):
    supplier = SuppliesRolesToScore if hasattr(subject.cls, "score") else SuppliesRoles
    adapted = type(subject.name, (supplier, subject.cls), {"_subject": subject})
    adapted.__module__ = __name__
    globals()[subject.name] = adapted  # so that it pickles
    return adapted(**subject.make().get_params(deep=False))


def expected_failures(estimator):
    failures = {
        "check_estimators_empty_data_messages": "X may have no columns where none are needed",
    }
    return {} if estimator._needs.covariates else failures


@parametrize_with_checks([adapt(s) for s in SUBJECTS], expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@each()
def test_feature_names(subject):
    assert subject.baseline.feature_names_in_.tolist() == ["age", "income", "female", "region"]


def pipeline(subject):
    encoder = make_column_transformer(
        ("passthrough", ["age", "income", "female"]), (OneHotEncoder(), ["region"])
    )
    return make_pipeline(encoder, subject.make())


@each()
def test_pipelines_with_a_target_and_with_routing(subject):
    data = subject.data()
    packed = pipeline(subject).fit(data.X, skps.make_target(data.y, **data.roles))
    assert_same(packed[-1], subject.baseline)
    with config_context(enable_metadata_routing=True):
        assert_same(pipeline(subject).fit(data.X, data.y, **data.roles)[-1], subject.baseline)


@each(lambda s: hasattr(s.cls, "score"))
def test_searches_score_the_same_with_a_target_and_with_routing(subject):
    data, cv = subject.data(1_200), skps.StudyKFold(2, random_state=0)
    roles = data.roles
    search = GridSearchCV(subject.make(), {"control": [None]}, cv=cv, error_score="raise")
    packed = search.fit(data.X, skps.make_target(data.y, **roles)).best_score_
    with config_context(enable_metadata_routing=True):
        routed = cross_val_score(pipeline(subject), data.X, data.y, cv=cv, params=roles)
    assert np.isfinite(packed)
    assert routed.mean() == pytest.approx(packed, abs=1e-3)


@each(lambda s: hasattr(s.cls, "score"))
def test_score_without_roles_shows_the_remedy(subject):
    with pytest.raises(skps.InputError, match=r"skps\.make_target\(y, treatment=treatment"):
        subject.baseline.score(subject.data().X, subject.data().y)
