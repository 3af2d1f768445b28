from datetime import UTC, datetime

import pytest

from shared.connections.resolver import Resolver, Service
from shared.definitions import catalog
from shared.definitions.factory import Factory
from shared.stores import tables
from shared.stores.connect import open_store
from tests.stores import servers


def connect(kind, properties, local=None, factory=None):
    """What a linked service of this type connects to."""
    resolver = Resolver(factory or Factory(), local, datetime.now(UTC))
    service = Service("ls", kind, catalog.connector(kind), properties, "", local, resolver)
    return tables.connect(service) if kind == "AzureTableStorage" else open_store(service)


def blob_endpoint(connection_string):
    return dict(field.split("=", 1) for field in connection_string.split(";") if field)["BlobEndpoint"]


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return servers.certificate(tmp_path_factory.mktemp("certificate"))


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as properties:
        yield properties


@pytest.fixture(scope="session")
def ssh_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("openssh")


@pytest.fixture(scope="session")
def openssh(ssh_folder):
    with servers.openssh(ssh_folder) as properties:
        yield properties


@pytest.fixture(scope="session")
def ftp(tmp_path_factory):
    with servers.ftp(tmp_path_factory.mktemp("ftp")) as properties:
        yield properties


@pytest.fixture(scope="session")
def ftps(tmp_path_factory, certificate):
    with servers.ftp(tmp_path_factory.mktemp("ftps"), certificate) as properties:
        yield properties
