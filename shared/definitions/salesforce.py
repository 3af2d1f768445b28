"""Models of the Salesforce connectors. Service Cloud's have the same settings."""

from typing import Literal

from shared.definitions.databases.objects import ObjectSink, ObjectSource
from shared.definitions.settings import Settings


class Org(Settings, kw_only=True):
    accepted = ("encryptedCredential",)
    environment_url: str = ""
    api_version: str = ""


class ConnectedApp(Org, kw_only=True):
    authentication_type: Literal["OAuth2ClientCredential", "OAuth2ClientCredentials"] = "OAuth2ClientCredential"
    client_id: str = ""
    client_secret: str = ""


class UserLogin(Org, kw_only=True):
    accepted = ("extendedProperties",)
    environment_url: str = "https://login.salesforce.com"
    username: str = ""
    password: str = ""
    security_token: str = ""


class SalesforceSource(ObjectSource):
    include_deleted_objects: bool = False
    read_behavior: Literal["query", "queryAll"] = "query"
    page_size: int = 300_000


class SalesforceSink(ObjectSink):
    write_behavior: Literal["insert", "upsert"] = "insert"
    ignore_null_values: bool = False  # type: ignore[assignment]
