"""The ADF connectors that Headrace cannot reach. Under --local each has a stand-in, so they block no pipeline there.

A plug-in may supply any of these types, and is then used in their place.
"""

from typing import TYPE_CHECKING, NoReturn

from shared.definitions.catalog.entries import (
    Connector,
    DatabaseConnector,
    DatasetType,
    Engine,
    FileConnector,
    Plugin,
)
from shared.definitions.databases.objects import ObjectDataset, ObjectSink, ObjectSource
from shared.definitions.settings import Settings
from shared.errors import CannotRunHere
from shared.modules import deferred

if TYPE_CHECKING:
    from activities.endpoints.database import objects
    from shared.connections.resolver import Service
else:
    [objects] = deferred("activities.endpoints.database", "objects")

# By the SQL that their stand-ins take. "odbc" is standard SQL.
_SERVICES: dict[Engine, str] = {
    "databricks": "Spark Hive Impala",
    "bigquery": "GoogleBigQuery GoogleBigQueryV2",
    "sqlserver": "MicrosoftAccess",
    "postgresql": "Greenplum Vertica",
    "odbc": """
        AmazonMWS AppFigures Asana AzureDataExplorer AzureSearch Cassandra Concur Couchbase
        Dataworld Drill Eloqua GoogleAdWords GoogleSheets HBase Hubspot Informix Jira
        Magento Marketo MongoDb Office365 OracleServiceCloud Paypal Phoenix Presto Quickbase QuickBooks Responsys
        SalesforceMarketingCloud SapBW SapCloudForCustomer SapEcc SapHana SapOdp SapOpenHub SapTable ServiceNow
        ServiceNowV2 Shopify Smartsheet Square TeamDesk Twilio Web Xero Zendesk Zoho
    """,
}
# With what a dataset's location calls the top folder.
_STORES = {"AzureDataLakeStore": "", "OracleCloudStorage": "bucketName"}
# A dataset type's name is that of its linked service type, with one of these endings.
_ENDINGS = {
    "Table": "AzureDataExplorer Cassandra Couchbase Drill Greenplum Informix MicrosoftAccess Office365 SapHana "
    "SapOpenHub Vertica Web",
    "Object": """
        AmazonMWS Concur Eloqua GoogleAdWords GoogleBigQuery GoogleBigQueryV2 HBase Hive Hubspot Impala Jira Magento
        Marketo OracleServiceCloud Paypal Phoenix Presto QuickBooks Responsys SalesforceMarketingCloud
        ServiceNow ServiceNowV2 Shopify Spark Square Xero Zoho
    """,
    "Resource": "SapCloudForCustomer SapEcc SapOdp SapTable",
}
_DATASETS = {service + ending: service for ending, services in _ENDINGS.items() for service in services.split()} | {
    "AzureSearchIndex": "AzureSearch",
    "MongoDbCollection": "MongoDb",
    "SapBwCube": "SapBW",
}


def _refuse(service: "Service") -> NoReturn:
    raise CannotRunHere(
        f"Linked service '{service.name}' has the type '{service.type}', which runs only under --local."
    )


def _dataset(service: str) -> DatasetType:
    models = ObjectDataset, objects.source, objects.sink, ObjectSource, ObjectSink
    return DatasetType(*models, "database", service, writes_json=service == "Office365", local_only=True)


_CONNECTORS: dict[str, Connector] = {
    name: DatabaseConnector(Settings, _refuse, engine, local_only=True)
    for engine, names in _SERVICES.items()
    for name in names.split()
}
_CONNECTORS |= {name: FileConnector(Settings, _refuse, key, local_only=True) for name, key in _STORES.items()}

TYPES = Plugin(connectors=_CONNECTORS, datasets={name: _dataset(service) for name, service in _DATASETS.items()})
