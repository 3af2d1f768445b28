import json
import sys

import pyarrow as pa
import pyarrow.parquet as pq

TYPES = {
    "BIGINT": pa.int64(),
    "INTEGER": pa.int32(),
    "DOUBLE": pa.float64(),
    "DECIMAL(12,2)": pa.decimal128(12, 2),
    "TIMESTAMP": pa.timestamp("us"),
    "VARCHAR": pa.string(),
}

job = json.loads(sys.argv[1])
if job["name"] == "excel":
    from python_calamine import CalamineWorkbook

    _, *rows = CalamineWorkbook.from_path(job["source"]).get_sheet_by_index(0, load_merged_cells=False).to_python()
else:
    from xml.etree import ElementTree

    rows = []
    for _, element in ElementTree.iterparse(job["source"]):
        if element.tag == "row":
            rows.append([child.text for child in element])
            element.clear()
columns = zip(job["types"].items(), zip(*rows, strict=True), strict=True)
typed = {
    # A time at midnight comes as a date.
    name: pa.array(list(map(str, values)) if kind == "TIMESTAMP" else values).cast(TYPES[kind])
    for (name, kind), values in columns
}
pq.write_table(pa.table(typed), job["sink"])
