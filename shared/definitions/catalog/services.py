"""Databricks Delta Lake, Salesforce and Cosmos DB for NoSQL. Under --local each table or object is a DuckDB table."""

from typing import TYPE_CHECKING

from shared.definitions.catalog.databases import EXTRA
from shared.definitions.catalog.entries import Connector, DatabaseConnector, DatasetType, Plugin
from shared.definitions.catalog.odata import takes_no_sql
from shared.definitions.cosmos import Account, CosmosSink, CosmosSource
from shared.definitions.databases.objects import ObjectDataset
from shared.definitions.databricks import Cluster, DeltaLakeSink, DeltaLakeSource
from shared.definitions.salesforce import ConnectedApp, SalesforceSink, SalesforceSource, UserLogin
from shared.modules import deferred

if TYPE_CHECKING:
    from activities.endpoints import cosmos, databricks, salesforce
    from shared.databases.databricks import tables
else:
    cosmos, databricks, salesforce = deferred("activities.endpoints", "cosmos", "databricks", "salesforce")
    [tables] = deferred("shared.databases.databricks", "tables")

_SPARK = "Databricks' SQL connector, on a local server over Spark 4 that imitates Delta's commands; not Databricks"

_CONNECTORS: dict[str, Connector] = {
    "AzureDatabricksDeltaLake": DatabaseConnector(
        Cluster,
        tables.connect,
        "databricks",
        install=EXTRA.format("databricks", "databricks-sql-connector"),
        tested_against=_SPARK,
    )
}
_DATASETS = {
    "AzureDatabricksDeltaLakeDataset": DatasetType(
        ObjectDataset,
        databricks.source,
        databricks.sink,
        DeltaLakeSource,
        DeltaLakeSink,
        "database",
        "AzureDatabricksDeltaLake",
        tested_against=_SPARK,
    )
}

_ORG = "a local server that simple-salesforce also accepts; not Salesforce"
for _stem in ("Salesforce", "SalesforceServiceCloud"):
    for _name, _login in ((_stem, UserLogin), (f"{_stem}V2", ConnectedApp)):
        _CONNECTORS[_name] = DatabaseConnector(
            _login, takes_no_sql, "soql", apply_changes=salesforce.apply_changes, tested_against=_ORG
        )
        _DATASETS[f"{_name}Object"] = DatasetType(
            ObjectDataset,
            salesforce.source,
            salesforce.sink,
            SalesforceSource,
            SalesforceSink,
            "database",
            _name,
            tested_against=_ORG,
        )

_ACCOUNT = "`@vercel/cosmosdb-server`; not Cosmos DB"
_CONNECTORS["CosmosDb"] = DatabaseConnector(
    Account,
    takes_no_sql,
    "databricks",
    install=EXTRA.format("cosmos", "azure-cosmos"),
    apply_changes=cosmos.apply_changes,
    tested_against=_ACCOUNT,
)
for _name, _sink in (("CosmosDbSqlApiCollection", cosmos.sink), ("DocumentDbCollection", cosmos.legacy_sink)):
    _DATASETS[_name] = DatasetType(
        ObjectDataset, cosmos.source, _sink, CosmosSource, CosmosSink, "database", "CosmosDb", tested_against=_ACCOUNT
    )

TYPES = Plugin(connectors=_CONNECTORS, datasets=_DATASETS)
