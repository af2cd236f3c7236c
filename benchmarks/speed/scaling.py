"""How cost grows with rows, columns and cores; the cost of importing; refusals under a memory cap.

Run as ``python -m benchmarks.speed.scaling``.
"""

import resource
import subprocess
import sys
import time
from functools import partial

import lightgbm  # noqa: F401 - loaded first, so that no timing includes it
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import skps

from .timing import measure

MAIN = (skps.RLearner, skps.DoublyRobustACE)


def study(n_rows, n_columns=27):
    data = skps.datasets.make_effect_modifiers(
        n_rows, n_features=n_columns, confounding="nonlinear", random_state=41
    )
    return data.X.to_numpy(), skps.make_target(data.y, treatment=data.treatment)


def fit(cls, data, **parameters):
    return cls(random_state=0, **parameters).fit(*data).conf_int()


def growth():
    print("| estimator | rows | columns | seconds | peak MB | peak over X | speed on 2 cores |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    for shape in ((10_000, 27), (100_000, 27), (400_000, 27), (1_000_000, 27), (50_000, 500)):
        data = study(*shape)
        for cls in MAIN:
            with threadpool_limits(1):
                seconds, memory = measure(partial(fit, cls), data)
                both = measure(partial(fit, cls, n_jobs=2), data)[0]
            print(
                f"| `{cls.__name__}` | {shape[0]:,} | {shape[1]} | {seconds:.3g} | {memory:.0f} | "
                f"{memory * 1e6 / data[0].nbytes:.1f} | {seconds / both:.2f} |",
                flush=True,
            )


def search():
    data, grid = study(40_000), {"penalty": [0.9, 1.1]}
    for n_jobs in (1, 1, 2, 2):  # The second of each has its workers started.
        start = time.perf_counter()
        cv = skps.StudyKFold(3, random_state=0)
        GridSearchCV(skps.RLearner(random_state=0), grid, cv=cv, n_jobs=n_jobs, refit=False).fit(
            *data
        )
        print(f"GridSearchCV(n_jobs={n_jobs}): {time.perf_counter() - start:.2f} s")


def imports():
    for module in ("skps", "sklearn.base, pandas", "doubleml", "econml.dml"):
        command = [sys.executable, "-c", f"import {module}"]
        print(f"import {module}: {measure(subprocess.check_call, command)[0]:.2f} s")


def refusals():
    """Each of these would take far more than the 3 GB that the process is allowed."""
    X, target = study(2_000_000, 8)
    codes = pd.DataFrame({"zip": pd.Categorical(np.arange(len(X)) % 4_000)})
    jobs = {
        "interactions": (skps.RLearner(interactions=True), *study(20_000, 500)),
        "dummies": (skps.DoublyRobustACE(), codes, target),
        "optimal matching": (skps.MatchingACE("optimal"), X, target),
    }
    resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, resource.RLIM_INFINITY))
    for name, (model, *data) in jobs.items():
        start = time.perf_counter()
        try:
            model.fit(*data)
        except skps.InputError as error:
            print(f"{name}, refused in {time.perf_counter() - start:.1f} s: {error}")
        else:
            raise SystemExit(f"{name} was not refused")


if __name__ == "__main__":
    for part in (growth, search, imports, refusals):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
