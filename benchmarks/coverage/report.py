"""Shared steps of the simulations: the command line, the runs and the table."""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

import skps


def options(description, runs):
    """Parse ``--runs``, ``--jobs`` and the names of the designs to run (all, if none)."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("only", nargs="*", help="run only these designs")
    parser.add_argument("--runs", type=int, default=runs)
    parser.add_argument("--jobs", type=int, default=1)
    return parser.parse_args()


def _quietly(run, seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", skps.SkpsWarning)
        return run(seed)


def repeat(run, runs, jobs=1):
    """Call ``run(seed)``, which returns a list of dicts, for seeds 0, 1, ...; stack the rows."""
    with threadpool_limits(1):
        results = Parallel(jobs)(delayed(_quietly)(run, seed) for seed in range(runs))
    return pd.DataFrame([{"seed": s, **row} for s, rows in enumerate(results) for row in rows])


def coverage(rows, by):
    """Summarise rows with ``lower``, ``upper`` and ``truth``. Errors allow for shared runs."""

    def summarise(part):
        covered = (part["lower"] <= part["truth"]) & (part["truth"] <= part["upper"])
        by_run = (covered - covered.mean()).groupby(part["seed"]).sum()
        length = part["upper"] - part["lower"]
        figures = {
            "intervals": len(part),
            "coverage %": 100 * covered.mean(),
            "± %": 100 * np.sqrt((by_run**2).sum()) / len(part),
            "median length": np.quantile(length, 0.5, method="nearest"),
            "95th pct length": np.quantile(length, 0.95, method="nearest"),
        }
        if "estimate" in part:
            figures["bias"] = (part["estimate"] - part["truth"]).mean()
        return pd.Series(figures)

    return rows.groupby(by, sort=False).apply(summarise, include_groups=False).round(3)
