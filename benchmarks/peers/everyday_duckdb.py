import json
import sys

import duckdb

job = json.loads(sys.argv[1])
path, types = job["source"], job["types"]
CSV = f"""'{path}', header = true, auto_detect = false, quote = '"'"""
# Each job's query, and the options of its output.
JOBS = {
    "plain-csv": (f"FROM read_csv({CSV}, columns = {types})", "FORMAT parquet"),
    "german-csv": (
        f"""FROM read_csv({CSV}, columns = {types}, delim = ';', decimal_separator = ',', dateformat = '%d.%m.%Y',
        timestampformat = '%d.%m.%Y %H:%M:%S')""",
        "FORMAT parquet",
    ),
    "american-csv": (
        f"""FROM read_csv({CSV}, columns = {types}, thousands = ',', dateformat = '%m/%d/%Y',
        timestampformat = '%m/%d/%Y %I:%M:%S %p')""",
        "FORMAT parquet",
    ),
    "to-german-csv": (
        f"""SELECT * REPLACE (replace(weight::TEXT, '.', ',') AS weight, replace(amount::TEXT, '.', ',') AS amount)
        FROM '{path}'""",
        "DELIMITER ';', DATEFORMAT '%d.%m.%Y', TIMESTAMPFORMAT '%d.%m.%Y %H:%M:%S'",
    ),
    "json-lines": (f"FROM read_json('{path}', format = 'newline_delimited', columns = {types})", "FORMAT parquet"),
    "json-array": (f"FROM read_json('{path}', format = 'array')", "FORMAT parquet"),
    "to-json": (f"FROM '{path}'", "FORMAT json"),
}
query, options = JOBS[job["name"]]
duckdb.execute(f"COPY ({query}) TO '{job['sink']}' ({options})")
