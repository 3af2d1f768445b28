"""Databases behind one interface. `open_database` opens a `Database`; close it, or use it in a `with` block."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from shared.connections.resolver import Service
from shared.definitions.catalog.entries import DatabaseConnector
from shared.errors import ActivityError, CannotRunHere

if TYPE_CHECKING:
    from shared.databases.database import Database


def open_database(service: Service) -> "Database":
    """The linked service's type picks the dialect, whatever the type of the dataset."""
    connector = service.entry
    if not isinstance(connector, DatabaseConnector):
        raise ActivityError(f"Linked service '{service.name}' is of type {service.type}, which is not a database.")
    if service.local:
        from shared.standins.sql import connect  # which imports this package

        return connect(service, connector.engine)
    with driver_needed(service):
        return connector.connect(service)


@contextmanager
def driver_needed(service: Service) -> Iterator[None]:
    """A failed import in the block gives the command that installs the linked service's driver."""
    connector = service.entry
    assert isinstance(connector, DatabaseConnector)
    try:
        yield
    except ImportError as error:
        raise CannotRunHere(
            f"Linked service '{service.name}' needs a driver that is missing ({error}). "
            f"Install it with: {connector.install or 'uv tool install --reinstall . (in the clone)'}"
        ) from None
