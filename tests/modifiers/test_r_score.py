import numpy as np
import pytest
import sklearn
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import skps
from skps.modifiers import _residuals

DATA = skps.datasets.make_effect_modifiers(1200, n_features=8, slopes=(1.0,), random_state=0)
TARGET = skps.make_target(DATA.y, treatment=DATA.treatment)
FOLDS = skps.StudyKFold(2, random_state=0)


def learner(**options):
    options = {"outcome_model": "linear", "treatment_model": "linear", "random_state": 0} | options
    return skps.RLearner(**options)


class Fixed:
    def __init__(self, effect):
        self.effect = effect

    def predict(self, X):
        return self.effect + np.zeros(len(X))


def test_the_best_constant_scores_zero_and_the_truth_more():
    constants = [0.0, 1.0, 2.0]
    scores = [skps.r_scorer(Fixed(c), DATA.X, TARGET) for c in constants]
    a, b, c = np.polyfit(constants, scores, 2)
    assert c - b**2 / (4 * a) == pytest.approx(0, abs=1e-10)
    assert skps.r_scorer(Fixed(DATA.truth.effect), DATA.X, TARGET) > 0.1


@pytest.mark.parametrize("options", [{}, {"outcome_model": "forest", "cv": 2, "random_state": 5}])
def test_the_score_depends_on_the_candidate_only_through_its_effects(options):
    model = learner(**options).fit(DATA.X[:700], TARGET[:700])
    X, target = DATA.X[700:], TARGET[700:]
    expected = skps.r_scorer(Fixed(model.predict(X)), X, target)
    assert model.score(X, target) == pytest.approx(expected)


def test_the_scorer_deconfounds_with_the_columns_that_a_pipeline_drops():
    kept = ColumnTransformer([("kept", "passthrough", ["x0"])])
    pipeline = make_pipeline(kept, learner()).fit(DATA.X, TARGET)
    assert pipeline.score(DATA.X, TARGET) > 0
    assert skps.r_scorer(pipeline, DATA.X, TARGET) < 0


def test_keywords_are_routed_like_a_target():
    pipeline = make_pipeline(SimpleImputer(), learner())
    packed = cross_val_score(pipeline, DATA.X, TARGET, cv=FOLDS, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=True):
        roles = {"treatment": DATA.treatment}
        routed = cross_val_score(pipeline, DATA.X, DATA.y, cv=FOLDS, params=roles)
    np.testing.assert_allclose(routed, packed)


def test_a_search_over_the_penalty_reuses_the_nuisances(tmp_path, monkeypatch):
    sizes = []

    class Counting(_residuals.CrossFitter):
        def __init__(self, study, *arguments, **options):
            sizes.append(len(study))
            super().__init__(study, *arguments, **options)

    monkeypatch.setattr(_residuals, "CrossFitter", Counting)
    search = GridSearchCV(learner(memory=tmp_path), {"penalty": [50, 1.1, 30]}, cv=FOLDS)
    search.fit(DATA.X, TARGET)
    assert search.best_params_ == {"penalty": 1.1}
    # One fit and one scoring for each fold, and the refit.
    assert sizes == [600] * 4 + [1200]
    assert search.best_estimator_.summary().equals(learner().fit(DATA.X, TARGET).summary())


def test_the_cache_tells_data_models_and_seeds_apart(tmp_path):
    cases = [
        ({}, TARGET),
        ({"random_state": 1}, TARGET),
        ({"cv": 3}, TARGET),
        ({}, TARGET.assign(outcome=DATA.y**2)),
        ({}, TARGET.assign(sample_weight=1 + np.arange(1200) % 2)),
    ]
    for options, target in cases:
        cached = learner(memory=tmp_path, **options).fit(DATA.X, target)
        assert cached.effect().equals(learner(**options).fit(DATA.X, target).effect())


def test_rows_of_one_arm_cannot_be_scored():
    treated = DATA.treatment == 1
    with pytest.raises(skps.InputError, match="one treatment or one cluster"):
        learner().fit(DATA.X, TARGET).score(DATA.X[treated], TARGET[treated])
