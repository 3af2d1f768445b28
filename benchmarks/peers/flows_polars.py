import json
import sys

import polars as pl

job = json.loads(sys.argv[1])
orders = pl.scan_parquet(f"{job['orders']}/*.parquet")
if job["flow"] == "keys":
    customers = pl.scan_parquet(f"{job['customers']}/*.parquet")
    rows = orders.join(customers, left_on="customer", right_on="number", coalesce=False, maintain_order="left")
    rows = rows.with_row_index("key", 1).select(pl.exclude("key"), pl.col("key").cast(pl.Int64))
elif job["flow"] == "aggregate":
    rows = orders.filter("paid").group_by("customer", "city")
    rows = rows.agg(
        orders=pl.len().cast(pl.Int64),
        units=pl.col("quantity").sum(),
        total=pl.col("amount").sum(),
        latest=pl.col("ordered").max(),
    )
else:
    rows = orders.select(
        "id",
        place=pl.col("city").str.strip_chars().str.to_uppercase(),
        code=pl.col("reference").str.slice(6, 8) + "/" + pl.col("customer").cast(pl.String),
        label=pl.col("reference").str.replace_all("order-", "", literal=True).str.to_lowercase(),
        day=pl.col("ordered").dt.strftime("%Y%m%d"),
        due_year=pl.col("due").dt.year(),
        reminder=pl.col("due") + pl.duration(days=30),
    )
rows.sink_parquet(f"{job['sink']}/rows.parquet", compression="snappy")
