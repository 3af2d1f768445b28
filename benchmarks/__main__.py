"""`python -m benchmarks`."""

import argparse
import os
import sys
import time
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from benchmarks import environment, report
from benchmarks.cases import CASES, ON_REQUEST
from benchmarks.results import HEADRACE, Result, Timing
from benchmarks.timing import Bench, Case

_CACHE = Path(os.environ.get("HEADRACE_BENCHMARK_CACHE", Path.home() / ".cache" / "headrace-benchmarks")).resolve()


def main() -> int:
    options = _options()
    path = environment.ROOT / ".cache" / f"benchmarks-{options.scale:g}.json"
    entries = report.load(path)
    asked = [case for case in CASES if {case.name, case.group} & set(options.names)]
    usual = [case for case in CASES if case.group != ON_REQUEST]
    chosen = asked if options.names else usual
    if not options.report:
        _CACHE.mkdir(parents=True, exist_ok=True)
        environment.prepare()
        machine = environment.describe(_CACHE)
        for case in chosen:
            if result := _run(case, options):
                entries = report.load(path) | {case.name: report.Entry(result, machine)}
                report.save(path, entries)
    known = {case.name: entries[case.name] for case in CASES if case.name in entries}
    shown = {case.name: known[case.name] for case in asked or CASES if case.name in known}
    print(report.markdown(shown))
    if options.write and (absent := [case.name for case in usual if case.name not in known]):
        sys.exit(f"The page is unchanged, since these cases have no result yet: {' '.join(absent)}")
    if options.write:
        report.write(environment.ROOT / "docs" / "performance.md", known)
    return int(any(timing.error for entry in shown.values() for timing in entry.result.timings.values()))


def _options() -> argparse.Namespace:
    groups = {case.group: [each.name for each in CASES if each.group == case.group] for case in CASES}
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description="Time Headrace beside its peers, and check every output.",
        epilog="groups and cases:\n" + "\n".join(f"  {group}: {' '.join(names)}" for group, names in groups.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="GROUP|CASE", help=f"default: every group but {ON_REQUEST}")
    parser.add_argument("--scale", type=float, default=1, metavar="N", help="multiply the size of every input")
    parser.add_argument("--repeat", type=int, metavar="N", help="timed runs after the warm-up, slow ones too")
    parser.add_argument("--report", action="store_true", help="run nothing; show the results kept so far")
    parser.add_argument(
        "--write", action="store_true", help="put the results in docs/performance.md, once each usual case has one"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - {*groups, *(case.name for case in CASES)}:
        parser.error(f"no such group or case: {', '.join(sorted(unknown))}. --help lists them.")
    if options.scale <= 0 or (options.repeat is not None and options.repeat < 1):
        parser.error("--scale and --repeat must be above 0.")
    if options.write and options.scale != 1:
        parser.error("--write takes only results at scale 1.")
    return options


def _run(case: Case, options: argparse.Namespace) -> Result | None:
    start = time.perf_counter()
    # Beside the inputs, so that they can be hard-linked.
    with TemporaryDirectory(prefix="case-", dir=_CACHE) as folder:
        try:
            result = case.run(Bench(Path(folder), _CACHE, options.scale, options.repeat))
        except pytest.skip.Exception as absent:  # how the tests' helpers say that a program or the corpus is absent
            print(f"{case.name} is skipped: {absent}", file=sys.stderr)
            return None
        except Exception as error:
            result = Result("", {HEADRACE: Timing(error=f"{type(error).__name__}: {traceback.format_exc()}")})
    print(f"[{time.perf_counter() - start:.0f} s] {report.row(case.name, result)}", file=sys.stderr)
    for name, timing in result.timings.items():
        if timing.error:
            print(f"{name}: {timing.error}", file=sys.stderr)
    return result


if __name__ == "__main__":
    sys.exit(main())
