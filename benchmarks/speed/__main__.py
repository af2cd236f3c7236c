"""Time every public estimator and method beside its peers, and print a Markdown table.

Both sides get one thread.
"""

import argparse
import importlib
import pkgutil
import warnings

from threadpoolctl import threadpool_limits

import benchmarks.speed

from .timing import measure

SIZES = ("small", "usual", "large")


def cases():
    for module in pkgutil.iter_modules(benchmarks.speed.__path__):
        if module.name not in ("__main__", "memory", "scaling", "out_of_core"):
            found = importlib.import_module(f"benchmarks.speed.{module.name}")
            yield from ((module.name, case) for case in getattr(found, "CASES", ()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run only these modules or jobs")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    # Loaded first, so that no timing includes an import.
    for name in ["lightgbm"] + ["doubleml", "econml.dml", "statsmodels.api"] * (not args.no_peers):
        importlib.import_module(name)
    print("| job | rows | seconds | peak MB | peer's seconds (times ours) |")
    print("| --- | --: | --: | --: | --- |")
    for module, case in cases():
        if args.only and not any(text in (module, case.name.split(",")[0]) for text in args.only):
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
