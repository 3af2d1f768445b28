"""Models of the connector to Cosmos DB for NoSQL."""

from typing import Literal

from shared.definitions.databases.objects import ObjectSink, ObjectSource
from shared.definitions.identity import Identity


class Account(Identity, kw_only=True):
    accepted = ("connectionMode",)  # every request goes through the gateway
    connection_string: str = ""
    account_endpoint: str = ""
    account_key: str = ""
    database: str = ""


class CosmosSource(ObjectSource):
    page_size: int = -1
    preferred_regions: list[str] = []
    system_columns: bool = True  # a data flow has this setting
    nesting_separator: str = ""


class CosmosSink(ObjectSink):
    write_behavior: Literal["insert", "upsert"] = "insert"
    nesting_separator: str = ""
