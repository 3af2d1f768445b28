import json
import sys

import duckdb

job = json.loads(sys.argv[1])
with duckdb.connect(job["database"]) as connection:
    for statement in job["statements"]:
        connection.execute(statement)
