"""The order of rows, on inputs large enough for DuckDB to work on several parts at once."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.dataflows import flows

_RANDOM = random.Random(1)
_ROWS = [(number, _RANDOM.randrange(1, 40)) for number in _RANDOM.sample(range(10**12), 150_000)]
_KINDS = [(kind, name) for name in "ba" for kind in range(0, 30, 2)]
_FEW = list(range(10, 30))
_STEPS = {
    "a filter": (f"rows filter(in({_FEW}, toInteger(kind))) ~> result", [n for n, kind in _ROWS if kind in _FEW]),
    "a sort, then a filter": (
        f"rows sort(desc(kind, true)) ~> sorted\nsorted filter(in({_FEW}, toInteger(kind))) ~> result",
        [n for n, kind in sorted(_ROWS, key=lambda row: -row[1]) if kind in _FEW],
    ),
    "a join that repeats rows": (
        "rows, kinds join(kind == code, joinType: 'inner') ~> joined\n"
        "joined derive(number = iif(name == 'a', number, 0L)) ~> result",
        [each for n, kind in _ROWS if kind < 30 and kind % 2 == 0 for each in (0, n)],
    ),
    "an outer join of sorted rows": (
        "rows sort(asc(number, true)) ~> sorted\nsorted, kinds join(kind == code, joinType: 'outer') ~> result",
        [*(n for n, kind in sorted(_ROWS) for _ in range(1 + (kind < 30 and kind % 2 == 0))), None, None],
    ),
    "a union with sorted rows": (
        "rows sort(desc(number, true)) ~> sorted\nsorted, rows union(byName: true) ~> result",
        [n for n, _ in [*sorted(_ROWS, reverse=True), *_ROWS]],
    ),
}


@pytest.mark.parametrize("name", _STEPS)
def test_keys_follow_the_order_of_rows_after(lab, name):
    steps, numbers = _STEPS[name]
    table = pa.table(list(zip(*_ROWS, strict=True)), names=["number", "kind"])
    pq.write_table(table, lab.file("lake/data/rows/rows.parquet", b""), row_group_size=10_000)
    steps = f"""source({flows.PARQUET}, folderPath: 'rows') ~> rows
    {steps}
    result keyGenerate(output(key as long), startAt: 1L) ~> out"""
    kinds = [{"code": code, "name": label} for code, label in _KINDS]
    flows.run_flow(lab, flows.around(lab, steps, kinds=kinds)).output("Flow")
    written = pq.read_table(lab.local / "lake/data/sink0")
    assert written["number"].to_pylist() == numbers
    assert written["key"].to_pylist() == list(range(1, len(numbers) + 1))
