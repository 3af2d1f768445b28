"""Delta tables on a Databricks cluster, through Databricks' SQL connector."""
