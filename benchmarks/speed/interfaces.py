"""The main estimators on a frame with text, categories and gaps, and inside a searched pipeline."""

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skps

from .case import Case

SIZES = (500, 10_000, 200_000)
TREES = {"verbose": -1, "n_jobs": 1}


def survey(n):
    data = skps.datasets.make_effect_modifiers(n, n_features=12, random_state=77)
    X, rng = data.X, np.random.default_rng(77)
    X["x7"] = pd.cut(X["x7"], [-9, -1, 0, 1, 9], labels=list("abcd"))
    X["state"] = rng.choice([f"state {k}" for k in range(15)], n)
    X["x9"] = X["x9"].mask(rng.random(n) < 0.1)
    return data


def by_hand(data):
    return pd.get_dummies(data.X, drop_first=True).astype(float).fillna(0).to_numpy()


def doubleml(data):
    from doubleml import DoubleMLData, DoubleMLIRM
    from lightgbm import LGBMClassifier, LGBMRegressor

    arrays = DoubleMLData.from_arrays(by_hand(data), data.y.to_numpy(), data.treatment.to_numpy())
    return DoubleMLIRM(arrays, LGBMRegressor(**TREES), LGBMClassifier(**TREES)).fit().confint()


def econml(data):
    from econml.dml import SparseLinearDML
    from lightgbm import LGBMClassifier, LGBMRegressor

    models = {"model_y": LGBMRegressor(**TREES), "model_t": LGBMClassifier(**TREES)}
    model = SparseLinearDML(**models, discrete_treatment=True, n_jobs=1)
    return model.fit(data.y, data.treatment, X=by_hand(data)).coef__interval()


def fitting(cls):
    return lambda data: cls(random_state=0).fit(data.X, data.y, treatment=data.treatment).conf_int()


def search(data):
    pipeline = make_pipeline(SimpleImputer(), skps.DoublyRobustACE(random_state=0))
    grid = {"doublyrobustace__outcome_model": ["linear", "boosting"]}
    target, cv = (
        skps.make_target(data.y, treatment=data.treatment),
        skps.StudyKFold(3, random_state=0),
    )
    return GridSearchCV(pipeline, grid, cv=cv, error_score="raise").fit(by_hand(data), target)


CASES = [
    Case(
        "DoublyRobustACE, frame with text and gaps",
        SIZES,
        survey,
        fitting(skps.DoublyRobustACE),
        {"DoubleML, LightGBM": doubleml},
        SIZES[2],
    ),
    Case(
        "RLearner, frame with text and gaps",
        SIZES,
        survey,
        fitting(skps.RLearner),
        {"EconML, LightGBM": econml},
    ),
    Case("DoublyRobustACE in a pipeline, search of 7 fits", SIZES, survey, search),
]
