"""Runs `headrace try` on a corpus of real factories: `python -m benchmarks.corpus_tries CORPUS`.

The corpus, and which of its pipelines count, are as in `benchmarks.corpus`. Each repository weighs the same.
"""

import argparse
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from statistics import mean
from tempfile import TemporaryDirectory

import msgspec

import headrace
from benchmarks.corpus import errors_by_pipeline, factories, resolves
from headrace.trying.report import Trial

Results = dict[str, list[Trial]]


def tries(corpus: Path, only: str = "", most: int | None = None) -> Iterator[tuple[str, Path, Trial]]:
    """`only` is a pattern for repositories' names. Of each, at most `most` pipelines are drawn, always the same."""
    pipelines = defaultdict(list)
    for repository, path in factories(corpus):
        if re.search(only, repository):
            pipelines[repository] += [(path, name) for name, errors in errors_by_pipeline(path) if resolves(errors)]
    for repository, found in pipelines.items():
        chosen = Random(0).sample(found, len(found))[:most]
        for path in sorted({path for path, _ in chosen}):
            factory = headrace.Factory(path)
            with TemporaryDirectory() as empty:  # or `try` would look for SQL in the other repositories
                factory.environment = factory.environment._replace(local=Path(empty), overrides=None)
                for trial in factory.each_try(*(name for owner, name in chosen if owner == path)):
                    yield repository, path, trial


def report(results: Results, cpu_seconds: float) -> str:
    top = {name: found for name, trials in results.items() if (found := [each for each in trials if each.top_level])}
    lines = [_summary(title, found) for title, found in (("All", results), ("Top-level", top)) if found]
    lines += [f"CPU seconds for a pipeline, with loading: {cpu_seconds / sum(map(len, results.values())):.2f}"]
    lines += ["", "Points Cause"]
    points: dict[str, float] = defaultdict(float)
    for trials in results.values():
        for trial in (each for each in trials if each.outcome != "clean"):
            cause = re.sub(r"'[^']*'|\s+", lambda found: "..." if found[0].strip() else " ", trial.message)[:150]
            points[f"{trial.outcome} ({trial.blame}): {cause}"] += 100 / len(trials) / len(results)
    return "\n".join(lines + [f"{points[each]:6.1f} {each}" for each in sorted(points, key=lambda key: -points[key])])


def _summary(title: str, results: Results) -> str:
    def share(test: Callable[[Trial], bool]) -> str:
        passed = [list(map(test, trials)) for trials in results.values()]
        return f"{mean(map(mean, passed)):.1%} ({sum(map(sum, passed))} of {sum(map(len, passed))})"

    clean = share(lambda trial: trial.outcome == "clean")
    wrote = share(lambda trial: trial.outcome == "clean" and bool(trial.rows_written or trial.files_written))
    unfaked = share(lambda trial: trial.outcome == "clean" and not (trial.mocked or trial.stubbed))
    return f"{title}, in {len(results)} repositories: {clean} clean; {wrote} also wrote data; {unfaked} faked nothing"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.corpus_tries", description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", default="", metavar="PATTERN", help="only the repositories whose names match")
    parser.add_argument("--most", type=int, metavar="N", help="a fixed sample of N pipelines from each repository")
    parser.add_argument("--each", type=argparse.FileType("wb", 0), metavar="FILE", help="write each result as JSON")
    options, results = parser.parse_args(), defaultdict(list)
    for repository, path, trial in tries(options.corpus, options.only, options.most):
        results[repository].append(trial)
        if options.each:
            options.each.write(
                msgspec.json.encode({"repository": repository, "factory": str(path), **trial.json()}) + b"\n"
            )
    if not results:
        raise SystemExit(f"{options.corpus} holds no pipeline whose references resolve.")
    print(report(results, time.process_time()))
