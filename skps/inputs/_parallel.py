"""How work is spread: folds, resamples and chains over workers, blocks of rows over threads."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from joblib import cpu_count, effective_n_jobs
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


def count_threads(n_jobs: int | None, n_values: int) -> int:
    """Return the threads to use on an array: one, if it is too small to gain from more."""
    return min(effective_n_jobs(n_jobs), cpu_count()) if n_values > 500_000 else 1


def thread_map(
    function: Callable[[Any], Output], items: Iterable[Any], n_threads: int
) -> list[Output]:
    """Apply a function on this process's threads, whatever the backend.

    This is for short steps that read or fill large arrays, which are not worth sending anywhere.
    """
    if n_threads == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))
