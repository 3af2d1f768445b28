"""A session on a cluster, and the statements that read."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, urlsplit

import databricks.sql
import pyarrow as pa

from shared.connections.databricks import authentication
from shared.connections.resolver import Service
from shared.databases import dialects, login
from shared.databases.columns import rows_per_batch, to_rows
from shared.databases.database import Values
from shared.databases.databricks.literals import literal, statements_of
from shared.databases.dbapi import DbApiDatabase
from shared.databases.model import Column, DatabaseError, Table, with_binds
from shared.definitions.databricks import Cluster
from shared.errors import HeadraceError
from shared.http.addresses import check_target
from shared.http.messages import Request
from shared.stopping import stop_signal

_NO_TABLE = re.compile(r"TABLE_OR_VIEW_NOT_FOUND|SCHEMA_NOT_FOUND|Table or view not found")
# The connector logs each failure that it also raises.
logging.getLogger("databricks.sql").addHandler(logging.NullHandler())


def open_connection(service: Service) -> Any:
    """The connector waits up to 15 minutes for a stopped cluster, which the first request starts."""
    settings = service.settings(Cluster)
    domain = settings.domain.strip()
    if not (domain and settings.cluster_id):
        raise login.failure(service, "it needs a domain and a clusterId.")
    address = urlsplit(domain if "://" in domain else f"https://{domain}")
    workspace = re.search(r"(?:\bo=|adb-)(\d+)", domain)
    path = f"/sql/protocolv1/o/{workspace[1] if workspace else 0}/{quote(settings.cluster_id.strip(), safe='')}"
    request = Request("POST", f"{address.scheme}://{address.netloc}{path}")
    check_target(request.url, None)
    authenticate = authentication(service.resolver, settings)
    try:
        return databricks.sql.connect(
            address.netloc,
            path,
            credentials_provider=lambda: lambda: dict(authenticate(request)),
            http_headers=list(authenticate(request).items()),
            user_agent_entry="Headrace",
            enable_telemetry=False,
            max_download_threads=2,
            _connection_uri=request.url,
            _use_arrow_native_complex_types=False,
        )
    except HeadraceError:
        raise
    except Exception as error:  # it passes on those of urllib3 and Thrift
        raise login.failure(service, _reason(error)) from None


def _reason(error: Exception) -> str:
    status = (getattr(error, "context", None) or {}).get("http-code")
    if status in (401, 403):
        return f"Databricks refused the login (HTTP {status}). {error}"
    if status or not isinstance(error, databricks.sql.Error):
        return f"The cluster gave no usable answer{f' (HTTP {status})' if status else ''}: {error!r}"
    return str(error)


class Connection(DbApiDatabase):
    driver = databricks.sql
    dialect = dialects.DIALECTS["databricks"]._replace(rolls_back_ddl=False, savepoint=("", "", ""))

    @contextmanager
    def _driver_errors(self) -> Iterator[None]:
        try:
            yield
        except HeadraceError:
            raise
        except Exception as error:
            raise DatabaseError(_reason(error)) from None

    def _send(self, cursor: Any, sql: str, values: Values) -> None:
        """A cluster takes one statement at a time. The cursor ends on the last one's result."""
        sql = with_binds(sql, map(literal, values))
        for statement in statements_of(sql):
            stop_signal().check()
            cursor.execute_async(statement)
            pause = 0.02
            try:
                while cursor.is_query_pending():
                    stop_signal().pause(pause := min(pause * 1.3, 2))
            except BaseException:  # a stop may have come before there was a statement to interrupt
                self.interrupt()
                raise
            cursor.get_async_execution_result()

    def next_result(self, cursor: Any) -> bool:
        return False

    def _finish_results(self, cursor: Any) -> int:
        return max(int(cursor.rowcount), 0)

    def _schema(self, cursor: Any) -> pa.Schema:
        return _as_read(cursor.fetchmany_arrow(0).schema)

    def _batches(self, cursor: Any) -> Iterator[pa.RecordBatch]:
        rows = cursor.fetchmany_arrow(256)
        schema = _as_read(rows.schema)
        while True:
            columns = [column.combine_chunks() for column in rows.columns]
            batch = pa.RecordBatch.from_arrays(columns, schema=schema)
            yield batch
            if not (len(rows) and len(rows := cursor.fetchmany_arrow(rows_per_batch(batch)))):
                return

    def locate(self, table: Table) -> Table:
        """A dataset has no setting for the catalog, so its database may be `catalog.schema`."""
        catalog, _, schema = table.schema.replace("`", "").rpartition(".")
        return table._replace(schema=schema, database=catalog or table.database)

    def columns(self, table: Table) -> list[Column] | None:
        empty = f"FROM {self.dialect.table(table)} WHERE 1 = 0"
        try:
            [batch] = self.read(f"SELECT * {empty}")
        except DatabaseError as error:
            if _NO_TABLE.search(str(error)):
                return None
            raise
        types = ", ".join(f"typeof(first({self.dialect.quote(name)}))" for name in batch.schema.names)
        [natives] = self.query(f"SELECT {types} {empty}")
        return [Column(field.name, field.type, native) for field, native in zip(batch.schema, natives, strict=True)]

    def query(self, sql: str, values: Values = ()) -> list[tuple[Any, ...]]:
        """The connector's own rows pass through pandas."""
        return [row for batch in self.read(sql, values) for row in to_rows(batch)]

    def primary_key(self, table: Table) -> list[str]:
        """Databricks enforces none."""
        return []

    def interrupt(self) -> None:
        with self._cancelling, suppress(DatabaseError), self._driver_errors():
            if self._running is not None and self._running.active_command_id:
                self._running.cancel()


def _as_read(schema: pa.Schema) -> pa.Schema:
    """As in ADF, a TIMESTAMP is a DateTime, here in UTC."""
    return pa.schema(
        (each.name, pa.timestamp("us") if pa.types.is_timestamp(each.type) else each.type) for each in schema
    )
