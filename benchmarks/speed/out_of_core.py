"""Fit to Parquet data that is larger than all of a local Dask cluster's memory.

Run as ``python -m benchmarks.speed.out_of_core [rows]``. It writes 3.5 GB of temporary files.
"""

import argparse
import resource
import tempfile
import time

import dask
import dask.dataframe as dd
from distributed import Client, LocalCluster

import skps

PARTITION, COLUMNS, SLOPES, LIMIT = 200_000, 20, (0.5, -0.35, 0.01), 1_500


def write(folder, n_rows):
    """Write the partitions, and return the true value of ``weighted_average``."""
    effects = weights = 0
    for k in range(n_rows // PARTITION):
        data = skps.datasets.make_effect_modifiers(
            PARTITION, n_features=COLUMNS, slopes=SLOPES, confounding="nonlinear", random_state=k
        )
        data.X.assign(y=data.y, z=data.treatment).sort_values("z").to_parquet(
            f"{folder}/{k:04}.parquet", index=False
        )
        variance = data.truth.propensity * (1 - data.truth.propensity)
        effects, weights = effects + variance @ data.truth.effect, weights + variance.sum()
    return effects / weights


def peak_megabytes():
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1.024e-3)


def main(n_rows):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with tempfile.TemporaryDirectory() as folder:
        weighted = write(folder, n_rows)
        print(f"{n_rows * (COLUMNS + 2) * 8e-6:,.0f} MB of data; two workers of {LIMIT:,} MB")
        print(f"True: average 1, weighted average {weighted:.5f}, slopes of x0 to x2 {SLOPES}")
        table = dd.read_parquet(folder)
        for model in (skps.RLearner(random_state=0), skps.DoublyRobustACE(random_state=0)):
            with (
                LocalCluster(
                    n_workers=2, memory_limit=f"{LIMIT}MB", silence_logs=40, **options
                ) as cluster,
                Client(cluster) as client,
            ):
                start = time.perf_counter()
                model.fit(table.drop(columns=["y", "z"]), table["y"], treatment=table["z"])
                seconds, peaks = time.perf_counter() - start, client.run(peak_megabytes)
            print(f"{model}: {seconds:.0f} s; workers' peaks {list(peaks.values())} MB")
            print(model.summary().iloc[:, :5].round(5))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=20_000_000)
    parser.add_argument("--reuse-memory", action="store_true", help="workers keep freed blocks")
    args = parser.parse_args()
    if args.reuse_memory:
        key = "distributed.nanny.pre-spawn-environ"
        sizes = {"MALLOC_TRIM_THRESHOLD_": 100_000_000, "MALLOC_MMAP_THRESHOLD_": 30_000_000}
        dask.config.set({key: dask.config.get(key) | sizes})
    main(args.rows)
