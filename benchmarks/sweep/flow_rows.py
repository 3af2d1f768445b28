"""The rows that the probes of data flows read."""

from functools import lru_cache

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.sweep.probes import Work
from tests.dataflows import flows
from tests.harness import Lab

# In SQL, `i` is the row's number and `n` a random one.
_MOMENT = "(TIMESTAMP '1990-01-01' + to_seconds(n % 1500000000))"
_WORDS = "'Item ' || hex(n) || ' of ' || n % 1000"
_COLUMNS = {
    "id": "i",
    "kind": "(n % 12)::INTEGER",
    "buyer": "n % (count(*) OVER () // 4)",
    "whole": "n % 2000000000",
    "real": "n % 1000000000 / 1000",
    "money": "(n % 1000000000 / 100)::DECIMAL(12, 2)",
    "flag": "n % 2 = 0",
    "moment": _MOMENT,
    "text": _WORDS,
    "other": "lower(hex(n // 7))",
    "accented": f"'Café ' || {_WORDS}",
    "digits": "(n % 2000000000)::VARCHAR",
    "amount": "format('{:,.2f}', n % 1000000000 / 100)",
    "iso": f"{_MOMENT}::VARCHAR",
    "british": f"strftime({_MOMENT}, '%d/%m/%Y %H:%M:%S')",
    "base64": f"to_base64(encode({_WORDS}))",
    "list": "[n % 10, n % 100, n % 1000]::INTEGER[]",
    "json": "{'a': n % 1000000, 'b': hex(n)}::JSON::VARCHAR",
    "line": "n % 1000000 || ',' || hex(n)",
    "xml": "'<r><a>' || n % 1000000 || '</a></r>'",
}


@lru_cache(maxsize=4)
def _parquet(rows: int) -> bytes:
    columns = ", ".join(f'{sql} AS "{name}"' for name, sql in _COLUMNS.items())
    numbers = f"SELECT i, (hash(i) >> 1)::BIGINT AS n FROM range({rows}) numbers(i)"
    pq.write_table(duckdb.sql(f"SELECT {columns} FROM ({numbers})").to_arrow_table(), file := pa.BufferOutputStream())
    return file.getvalue().to_pybytes()


def flow_over(lab: Lab, rows: int, steps: str, sink: str = "") -> Work:
    """A flow whose steps lead from the source `rows` to the stream `out`. `sink` has more options for its sink."""
    lab.file("lake/data/rows/rows.parquet", _parquet(rows))
    source = f"source({flows.PARQUET}, folderPath: 'rows') ~> rows"
    flows.add_flow(lab, f"{source}\n{steps}\nout sink({flows.PARQUET}, folderPath: 'out'{sink}) ~> sink")
    return Work([flows.execute()])
