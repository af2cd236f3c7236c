"""Time and peak memory of one call, alone in a forked process. It needs Linux."""

import ctypes
import multiprocessing
import resource
import time
import warnings


def _peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1.024e-3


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
    # Otherwise the call would reuse, unseen, the memory that earlier jobs have freed.
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_measure, args=(function, data, theirs))
    process.start()
    process.join()
    if process.exitcode:
        raise RuntimeError(f"{function} failed")
    return ours.recv()
