import json
import sys

import polars as pl
from polars_types import TYPES

job = json.loads(sys.argv[1])
files, schema = f"{job['source']}/*.{job['reads']}", {name: TYPES[kind] for name, kind in job["types"].items()}
if job["reads"] == "parquet":
    rows = pl.scan_parquet(files)
elif job["reads"] == "avro":
    rows = pl.read_avro(f"{job['source']}/0.avro").lazy()
elif job["reads"] == "jsonl":  # its reader does not make a decimal of a number
    floats = {name: pl.Float64 for name, kind in schema.items() if kind == pl.Decimal}
    rows = pl.scan_ndjson(files, schema=schema | floats).cast(schema)
elif job["encoding"] == "utf-8":
    rows = pl.scan_csv(files, schema=schema)
else:  # only the eager reader decodes
    rows = pl.read_csv(f"{job['source']}/0.csv", schema=schema, encoding=job["encoding"]).lazy()
if job["writes"] == "parquet":
    rows.sink_parquet(f"{job['sink']}/rows.parquet", compression="snappy")
elif job["writes"] == "avro":
    rows.collect().write_avro(f"{job['sink']}/rows.avro", name="row")
else:
    rows.sink_csv(f"{job['sink']}/rows.csv")
