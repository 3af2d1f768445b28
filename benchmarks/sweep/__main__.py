"""`python -m benchmarks.sweep`."""

import argparse
import pkgutil
import sys
from importlib import import_module

from benchmarks.sweep import groups
from benchmarks.sweep.probes import measure, ranking


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(groups.__path__)]
    parser = argparse.ArgumentParser(
        "python -m benchmarks.sweep",
        description="Rank features by how much slower they are than a peer, or than the fastest feature like them.",
        epilog=f"groups: {' '.join(known)}",
    )
    parser.add_argument("names", nargs="*", metavar="GROUP|TEXT", help="a group, or text in a probe's name")
    parser.add_argument("--rows", type=int, default=50_000, metavar="N", help="a quick probe gets ten times as many")
    parser.add_argument("--list", action="store_true", help="run nothing; name the probes")
    options = parser.parse_args()
    texts = [name for name in options.names if name not in known]
    chosen = [
        (group, probe)
        for group in [name for name in known if name in options.names] or known
        for probe in import_module(f"{groups.__name__}.{group}").probes()
        if not texts or any(text in probe.name for text in texts)
    ]
    if not chosen:
        parser.error("no probe has such a name. --list names them.")
    if options.list:
        print("\n".join(f"{group}: {probe.name}" for group, probe in chosen))
        return 0
    measures = []
    for group, probe in chosen:
        measures.append(found := measure(group, probe, options.rows))
        print(f"{group}: {probe.name}: {found.error or f'{found.rate:,.0f}'}", file=sys.stderr)
    print(ranking(measures))
    return int(any(each.error for each in measures))


if __name__ == "__main__":
    sys.exit(main())
