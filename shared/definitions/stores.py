"""The linked services of file stores and Table storage, and the AzureTable dataset."""

from typing import ClassVar, Literal

from shared.definitions.endpoints import SinkSettings, SourceSettings
from shared.definitions.identity import Identity
from shared.definitions.settings import Settings


class Storage(Identity, kw_only=True):
    """An Azure Storage account, by connection string, key, SAS or Entra identity."""

    # The way to sign in follows from the credentials that are given.
    accepted: ClassVar[tuple[str, ...]] = ("accountKind", "authenticationType")
    connection_string: str | None = None
    account_key: str | None = None
    sas_uri: str | None = None
    sas_token: str | None = None
    service_endpoint: str | None = None
    url: str | None = None


class BlobStorage(Storage, kw_only=True):
    container_uri: str | None = None  # read anonymously


class FileStorage(Storage, kw_only=True):
    file_share: str | None = None
    snapshot: str | None = None
    # The legacy form: \\account.file.core.windows.net\share, with the account's key as the password.
    host: str | None = None
    user_id: str | None = None
    password: str | None = None


class Lakehouse(Identity, kw_only=True):
    accepted = ("authenticationType",)
    workspace_id: str = ""
    artifact_id: str = ""
    root_folder: Literal["Files", "Tables"] = "Files"


class FileServer(Settings):
    # The operator mounts the share, and so chooses the account.
    accepted = ("encryptedCredential", "userId", "password")
    host: str = ""


class S3(Settings):
    accepted = ("encryptedCredential", "authenticationType")
    access_key_id: str = ""
    secret_access_key: str = ""
    session_token: str = ""
    service_url: str = ""
    force_path_style: bool = False


class Sftp(Settings):
    accepted = ("encryptedCredential",)
    host: str = ""
    port: int = 22
    authentication_type: Literal["Basic", "SshPublicKey", "MultiFactor"] = "Basic"
    user_name: str = ""
    password: str = ""
    private_key_path: str = ""
    private_key_content: str = ""
    pass_phrase: str = ""
    skip_host_key_validation: bool = False
    host_key_fingerprint: str = ""


class Ftp(Settings):
    accepted = ("encryptedCredential",)
    host: str = ""
    port: int = 21
    authentication_type: Literal["Basic", "Anonymous"] = "Basic"
    user_name: str = ""
    password: str = ""
    enable_ssl: bool = True
    enable_server_certificate_validation: bool = True


class Hdfs(Settings):
    accepted = ("encryptedCredential",)
    url: str = ""
    authentication_type: Literal["Anonymous"] = "Anonymous"
    user_name: str = ""


class TableDataset(Settings):
    table_name: str


class TableSource(SourceSettings, kw_only=True):
    azure_table_source_query: str = ""
    azure_table_source_ignore_table_not_found: bool = False


class TableSink(SinkSettings, kw_only=True):
    accepted = ("writeBatchSize", "writeBatchTimeout")
    azure_table_default_partition_key_value: str | None = None
    azure_table_partition_key_name: str = ""
    azure_table_row_key_name: str = ""
    azure_table_insert_type: Literal["merge", "replace"] = "merge"
