"""Short commands, beside the least that any Python program would need for them."""

import json
import sys

from benchmarks.cases.files import CSV_TO_PARQUET, Job
from benchmarks.results import HEADRACE, Result, Timing
from benchmarks.timing import Bench, Case, expect
from tests.harness import corpus

_PARSE = """import json, pathlib, sys
paths = [path for path in pathlib.Path(sys.argv[1]).rglob("*.json") if json.loads(path.read_bytes()) is not None]
print(sum(path.parent.name == "pipeline" for path in paths))"""


def two_rows(bench: Bench) -> Result:
    job = Job(bench, CSV_TO_PARQUET._replace(rows=0))  # scaling gives at least two

    def imports() -> Timing:
        return bench.run(sys.executable, "-c", "import pyarrow.csv, pyarrow.parquet").timing

    timings = bench.compare({HEADRACE: job.headrace, "importing pyarrow": imports})
    return Result("Two rows of CSV to typed Parquet", timings, has_peers=False).time_within(3, "importing pyarrow")


def validate(bench: Bench) -> Result:
    factory = corpus("Planning-Inspectorate__ODW-Service/odw-synapse")
    count = len(list((factory / "pipeline").glob("*.json")))

    def headrace() -> Timing:
        process = bench.headrace("validate", factory, "--json", codes=(0, 1, 2))  # this factory has problems
        expect("pipelines reported", len(json.loads(process.out).get("pipelines", ())), count)
        return process.timing

    def parse() -> Timing:
        process = bench.run(sys.executable, "-c", _PARSE, factory)
        expect("pipelines parsed", int(process.out), count)
        return process.timing

    timings = bench.compare({HEADRACE: headrace, "parsing its JSON": parse})
    title = f"`validate` on the Planning Inspectorate's ODW-Service, {count} pipelines"
    return Result(title, timings, has_peers=False).time_within(20, "parsing its JSON")


CASES = [Case("two-rows", "startup", two_rows), Case("validate", "startup", validate)]
