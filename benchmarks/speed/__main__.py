"""Time every public estimator and method beside its peers, and print a Markdown table.

Each timing runs alone in a forked process (so Linux or macOS), with the same threads on both sides.
"""

import argparse
import importlib
import multiprocessing
import pkgutil
import resource
import sys
import time
import warnings

from threadpoolctl import threadpool_limits

import benchmarks.speed

SIZES = ("small", "usual", "large")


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


def cases():
    for module in pkgutil.iter_modules(benchmarks.speed.__path__):
        if module.name != "__main__":
            found = importlib.import_module(f"benchmarks.speed.{module.name}")
            yield from ((module.name, case) for case in getattr(found, "CASES", ()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the jobs whose name or module has this text")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    # Loaded first, so that no timing includes an import.
    for name in ["lightgbm"] + ["doubleml", "econml.dml", "statsmodels.api"] * (not args.no_peers):
        importlib.import_module(name)
    print("| job | rows | seconds | peak MB | peer's seconds (times ours) |")
    print("| --- | --: | --: | --: | --- |")
    for module, case in cases():
        if args.only and not any(text in f"{module} {case.name}" for text in args.only):
            continue
        for size, n_rows in zip(SIZES, case.sizes, strict=True):
            if size not in args.sizes:
                continue
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                data = case.prepare(n_rows)
                seconds, memory = measure(case.ours, data)
                peers = {} if args.no_peers or n_rows > case.peer_limit else case.peers
                times = {name: measure(peer, data)[0] for name, peer in peers.items()}
            text = "; ".join(f"{name} {t:.3g} (**{t / seconds:.1f}**)" for name, t in times.items())
            print(
                f"| {case.name} | {n_rows:,} | {seconds:.3g} | {memory:.0f} | {text} |", flush=True
            )


if __name__ == "__main__":
    main()
