import json
import sys

import polars as pl
from polars_types import TYPES

job = json.loads(sys.argv[1])
name, source, sink = job["name"], job["source"], job["sink"]
schema = {column: TYPES[kind] for column, kind in job["types"].items()}


def text_csv(day: str, clock: str, amount: pl.Expr, **options) -> pl.LazyFrame:
    rows = pl.scan_csv(source, schema=schema | dict.fromkeys(("amount", "due", "ordered"), pl.String), **options)
    return rows.with_columns(
        amount.cast(schema["amount"]), pl.col.due.str.to_date(day), pl.col.ordered.str.to_datetime(f"{day} {clock}")
    )


READERS = {
    "plain-csv": lambda: pl.scan_csv(source, schema=schema),
    "german-csv": lambda: text_csv(
        "%d.%m.%Y", "%H:%M:%S", pl.col.amount.str.replace(",", ".", literal=True), separator=";", decimal_comma=True
    ),
    "american-csv": lambda: text_csv("%m/%d/%Y", "%I:%M:%S %p", pl.col.amount.str.replace_all(",", "", literal=True)),
    "json-array": lambda: pl.read_json(source).lazy(),
    "avro": lambda: pl.read_avro(source).lazy(),
    "excel": lambda: pl.read_excel(source).lazy().cast(schema),
}
if name == "to-json":
    pl.scan_parquet(source).sink_ndjson(sink)
elif name == "to-german-csv":
    formats = {"date_format": "%d.%m.%Y", "datetime_format": "%d.%m.%Y %H:%M:%S"}
    pl.scan_parquet(source).sink_csv(sink, separator=";", decimal_comma=True, **formats)
else:
    READERS[name]().sink_parquet(sink, compression="snappy")
