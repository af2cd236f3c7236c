"""RLearner against EconML's SparseLinearDML, and selective inference against plain baselines.

``python -m benchmarks.speed.modifiers`` prints the error of each one's effects, and its CPU time.
"""

import tempfile
import time
import warnings
from functools import partial

import numpy as np
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV

import skps

from .case import Case

simulate = partial(skps.datasets.make_effect_modifiers, random_state=0)


def fit(data, **options):
    return skps.RLearner(random_state=0, **options).fit(data.X, data.y, treatment=data.treatment)


def ours(data, **options):
    model = fit(data, **options)
    model.conf_int()
    return model


def econml(nuisances, data):
    from econml.dml import SparseLinearDML
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    forest = {"n_estimators": 100, "min_samples_leaf": 5, "random_state": 0}
    trees = {"n_jobs": 1, "verbose": -1}
    model_y, model_t = {
        "defaults": ("auto", "auto"),
        "forests": (RandomForestRegressor(**forest), RandomForestClassifier(**forest)),
        "LightGBM": (LGBMRegressor(**trees), LGBMClassifier(**trees)),
    }[nuisances]
    model = SparseLinearDML(
        model_y=model_y, model_t=model_t, discrete_treatment=True, random_state=0
    )
    model.fit(data.y, data.treatment, X=data.X).coef__interval()
    return model


ECONML = {f"EconML, {name}": partial(econml, name) for name in ("defaults", "forests", "LightGBM")}


def fitted(n):
    return fit(simulate(min(n, 10_000))), simulate(n).X


def row_by_row(job):
    model, X = job
    return [model.conf_int(X[i : i + 1]) for i in range(len(X))]


def search(data, memory=None, penalties=(0.7, 0.9, 1.1, 1.3, 1.5)):
    model = skps.RLearner(memory=memory, random_state=0)
    grid = GridSearchCV(model, {"penalty": penalties}, cv=skps.StudyKFold(3, random_state=0))
    return grid.fit(data.X, skps.make_target(data.y, treatment=data.treatment))


def cached_search(data):
    with tempfile.TemporaryDirectory() as folder:
        return search(data, folder)


def regression(p, n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return (
        X,
        X[:, :3] @ [7, -5, 4] / np.sqrt(n) + rng.normal(size=n),
        1.1 * np.sqrt(2 * n * np.log(p)),
    )


def selective(job):
    return skps.selective.lasso_inference(job[0], job[1], lam=job[2])


def naive(job):
    import statsmodels.api as sm

    X, y, lam = job
    chosen = Lasso(lam / len(y)).fit(X, y).coef_ != 0
    return sm.OLS(y, sm.add_constant(X[:, chosen])).fit(cov_type="HC1").summary()


NAIVE = {"scikit-learn's lasso, then naive statsmodels": naive}
CASES = [
    Case("RLearner fit + conf_int", (1_000, 10_000, 1_000_000), simulate, ours, ECONML, 10_000),
    Case(
        "RLearner, 378 candidates",
        (1_000, 10_000, 100_000),
        simulate,
        partial(ours, interactions=True),
        {"RLearner, 27 candidates": ours},
    ),
    Case(
        "RLearner.conf_int(X)",
        (100, 10_000, 1_000_000),
        fitted,
        lambda job: job[0].conf_int(job[1]),
        {"a call for each row": row_by_row},
        100,
    ),
    Case(
        "RLearner search over 5 penalties",
        (1_000, 5_000, 50_000),
        simulate,
        cached_search,
        {"without memory": search, "one penalty": partial(search, penalties=[1.1])},
    ),
    Case(
        "lasso_inference, p = 27",
        (1_000, 10_000, 1_000_000),
        partial(regression, 27),
        selective,
        NAIVE,
    ),
    Case(
        "lasso_inference, p = 365",
        (1_000, 10_000, 100_000),
        partial(regression, 365),
        selective,
        NAIVE,
    ),
]


def main():
    import econml.dml  # noqa: F401 (so that the import is not timed)

    warnings.simplefilter("ignore")
    new = simulate(10_000, random_state=1)
    for seed in (0, *range(2, 11)):
        data = simulate(10_000, random_state=seed)
        # The two slow peers run once.
        peers = {name: run for name, run in ECONML.items() if seed == 0 or "LightGBM" in name}
        for name, run in {"skps": ours, **peers}.items():
            start = time.process_time()
            model = run(data)
            seconds = time.process_time() - start
            error = np.sqrt(np.mean((model.effect(new.X) - new.truth.effect) ** 2))
            print(f"data {seed}  {name:18} {seconds:6.2f} s   RMSE {error:.3f}", flush=True)


if __name__ == "__main__":
    main()
