"""Fits on a real cluster of worker processes, on the loopback interface."""

import os

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.linear_model import LinearRegression

import skps


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, silence_logs=50, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def data():
    return skps.datasets.make_effect_modifiers(20_000, n_features=8, random_state=0)


def test_folds_and_resamples_run_on_the_cluster(client):
    study = skps.datasets.make_principal_strata(1_000, random_state=0)
    roles = {"treatment": study.treatment, "intermediate": study.intermediate}
    for model in (
        skps.TriplyRobustPrincipalEffect(cv=2, random_state=0),
        skps.PrincipalScoreWeighting(random_state=0),
    ):
        here = model.fit(study.X, study.y, **roles).summary()
        before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        with joblib.parallel_config(backend="dask"):
            pd.testing.assert_frame_equal(model.fit(study.X, study.y, **roles).summary(), here)
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before


def test_parquet_agrees_with_memory_and_survives_a_lost_worker(client, data, tmp_path):
    rows = data.X.assign(y=data.y, z=data.treatment).sort_values("z")
    dd.from_pandas(rows, npartitions=6, sort=False).to_parquet(tmp_path / "rows")
    table = dd.read_parquet(tmp_path / "rows")

    class StopsItsWorker(LinearRegression):
        """Ends the worker's process in the midst of predicting the partitions, once."""

        def predict(self, X):
            flag = tmp_path / "armed"
            if len(X) > 500 and flag.exists():
                flag.unlink()
                os._exit(1)
            return super().predict(X)

    def fit(frame):
        model = skps.RLearner(treatment_model=StopsItsWorker(), random_state=0)
        return model.fit(frame[list(data.X)], frame["y"], treatment=frame["z"]).summary()

    memory = fit(rows)
    with dask.config.set({"skps.training-rows": 2_000}):
        whole = fit(table)
        workers = set(client.run(os.getpid).values())
        (tmp_path / "armed").touch()
        pd.testing.assert_frame_equal(fit(table), whole)
    assert not (tmp_path / "armed").exists()
    assert set(client.run(os.getpid).values()) != workers
    shared = ["weighted_average", "x0", "x1", "x2"]
    gap = abs(whole.loc[shared, "estimate"] - memory.loc[shared, "estimate"])
    assert (gap < memory.loc[shared, "std_error"]).all()


def test_split_clusters_and_categories_are_shuffled_between_workers(client, data, tmp_path):
    rng = np.random.default_rng(0)
    rows = data.X.assign(
        region=pd.Categorical(rng.choice(["north", "south", "west"], len(data.y))),
        y=data.y,
        z=np.where(data.treatment, "drug", "placebo"),
        site=rng.integers(30, size=len(data.y)),
    ).sort_values(["z", "region"], ignore_index=True)
    dd.from_pandas(rows, npartitions=5).to_parquet(tmp_path, write_index=False)
    linear = {"outcome_model": "linear", "treatment_model": "linear", "cv": None}
    model = skps.DoublyRobustACE(control="placebo", **linear)
    memory, parquet = (
        model.fit(t[[*data.X, "region"]], t["y"], treatment=t["z"], cluster=t["site"]).summary()
        for t in (rows, dd.read_parquet(tmp_path))
    )
    pd.testing.assert_frame_equal(parquet, memory, rtol=1e-6)
