"""The one way that folds, resamples and chains are spread over workers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

Output = TypeVar("Output")


def parallel_map(
    function: Callable[[Any], Output],
    items: Sequence[Any],
    *,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> list[Output]:
    """Apply a function to each item through joblib, on threads unless the user chose a backend.

    ``progress`` labels a progress bar. Seeds must travel with the items, so that the result does
    not depend on who did the work.
    """
    if len(items) < 2 or effective_n_jobs(n_jobs) == 1:
        results: Any = map(function, items)
    else:
        pool = Parallel(n_jobs, prefer="threads", return_as="generator" if progress else "list")
        results = pool(delayed(function)(item) for item in items)
    if progress:
        from tqdm.auto import tqdm

        results = tqdm(results, desc=progress, total=len(items))
    return list(results)
