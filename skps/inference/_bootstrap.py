"""The one bootstrap. A resample is a row of weights, so that a batch can be fitted at once."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from skps.inputs import Array, Study, parallel_map

_BATCH_CELLS = 150_000


def bootstrap(
    statistic: Callable[[Array], Array],
    study: Study,
    n_bootstrap: int,
    seed: int,
    *,
    smooth: bool = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Array:
    """Evaluate a statistic on resamples of the rows, or of the clusters where there are some.

    Parameters
    ----------
    statistic : callable
        Maps weights of shape (b, n), sampling weights included, to an array with b rows.
        The batches' arrays are joined end to end.
    study, n_bootstrap, seed, n_jobs, verbose
        The same seed gives the same resamples, whatever ``n_jobs`` is.
    smooth : bool, default=False
        Draw exponential weights (the Bayesian bootstrap), so that no cell is ever empty.
    """
    size = max(_BATCH_CELLS // len(study), 1)
    batches = [(start, min(size, n_bootstrap - start)) for start in range(0, n_bootstrap, size)]
    units = None if study.cluster is None else pd.factorize(study.cluster)[0]
    run = partial(_run_batch, statistic, units, study.weights, seed, smooth)
    progress = "Resampling" if verbose else None
    return np.concatenate(parallel_map(run, batches, n_jobs=n_jobs, progress=progress))


def _run_batch(
    statistic: Callable[[Array], Array],
    units: Array | None,
    weights: Array,
    seed: int,
    smooth: bool,
    batch: tuple[int, int],
) -> Array:
    start, size = batch
    rng = np.random.default_rng([seed, start])
    n_units = len(weights) if units is None else units.max() + 1
    counts: Array
    if smooth:
        counts = rng.exponential(size=(size, n_units))
    else:
        picks = rng.integers(n_units, size=(size, n_units))
        picks[1:] += n_units * np.arange(1, size)[:, None]
        counts = np.bincount(picks.ravel(), minlength=size * n_units).reshape(size, n_units)
    return statistic((counts if units is None else counts.take(units, axis=1)) * weights)
