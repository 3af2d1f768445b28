"""File stores and Table storage."""

from functools import partial
from typing import TYPE_CHECKING

from shared.definitions import stores
from shared.definitions.catalog.entries import DatasetType, DocumentConnector, FileConnector, Plugin
from shared.modules import deferred

if TYPE_CHECKING:
    from activities.endpoints import table
    from shared.stores import connect, ftp, hdfs, s3, sftp
    from shared.stores.azure import connect as blob
    from shared.stores.azure import files
else:
    [table] = deferred("activities.endpoints", "table")
    connect, ftp, hdfs, s3, sftp = deferred("shared.stores", "connect", "ftp", "hdfs", "s3", "sftp")
    blob, files = deferred("shared.stores.azure", "connect", "files")

_AMAZON = partial(s3.connect, default_url="https://s3.amazonaws.com")
_GOOGLE = partial(s3.connect, default_url="https://storage.googleapis.com")
_BLOB = FileConnector(
    stores.BlobStorage,
    blob.connect,
    "container",
    has_blob_events=True,
    not_found_code="UserErrorSourceBlobNotExist",
    tested_against="Azurite",
)

TYPES = Plugin(
    connectors={
        "AzureBlobStorage": _BLOB,
        "AzureStorage": _BLOB,
        "AzureBlobFS": FileConnector(
            stores.BlobStorage,
            partial(blob.connect, has_folders=True),
            "fileSystem",
            has_blob_events=True,
            tested_against="Azurite, which has no hierarchical namespace",
        ),
        "Lakehouse": FileConnector(
            stores.Lakehouse,
            blob.lakehouse,
            connect_local=connect.lakehouse_stand_in,
            has_tables=True,
            tested_against="Azurite in place of OneLake; shortcuts on local folders only",
        ),
        "AzureFileStorage": FileConnector(stores.FileStorage, files.connect, tested_against="a mock server"),
        "FileServer": FileConnector(stores.FileServer, connect.file_server, tested_against="local folders"),
        "AmazonS3": FileConnector(stores.S3, _AMAZON, "bucketName", tested_against="MinIO"),
        "AmazonS3Compatible": FileConnector(stores.S3, s3.connect, "bucketName", tested_against="MinIO"),
        "GoogleCloudStorage": FileConnector(
            stores.S3, _GOOGLE, "bucketName", tested_against="MinIO in place of Google's XML API"
        ),
        "Sftp": FileConnector(stores.Sftp, sftp.connect, tested_against="OpenSSH"),
        "FtpServer": FileConnector(stores.Ftp, ftp.connect, writable=False, tested_against="pyftpdlib"),
        "Hdfs": FileConnector(stores.Hdfs, hdfs.connect, writable=False, tested_against="Hadoop 2.7, without Kerberos"),
        "AzureTableStorage": DocumentConnector(stores.Storage, tested_against="Azurite"),
    },
    datasets={
        "AzureTable": DatasetType(
            stores.TableDataset,
            table.source,
            table.sink,
            stores.TableSource,
            stores.TableSink,
            service="AzureTableStorage",
            keeps_seven_digits=True,
            tested_against="Azurite",
        ),
    },
)
