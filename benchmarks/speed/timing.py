"""Time and peak memory of one call, alone in a forked process (so on Linux or macOS)."""

import multiprocessing
import resource
import sys
import time
import warnings


def _peak_megabytes():
    unit = 1e-6 if sys.platform == "darwin" else 1.024e-3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _measure(function, data, pipe):
    warnings.simplefilter("ignore")
    before, times = _peak_megabytes(), []
    while sum(times) < 0.6 and len(times) < 7:
        start = time.perf_counter()
        function(data)
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            memory = _peak_megabytes() - before
    pipe.send((min(times), memory))


def measure(function, data):
    """Return the best time in seconds, and the megabytes that the first call added at its peak."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_measure, args=(function, data, theirs))
    process.start()
    process.join()
    if process.exitcode:
        raise RuntimeError(f"{function} failed")
    return ours.recv()
