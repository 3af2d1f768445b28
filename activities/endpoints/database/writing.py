"""A database table, or a stored procedure that takes rows, as a sink."""

from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain

import pyarrow as pa

from activities.call import Call
from activities.endpoints import Batches, Skip, Written
from activities.endpoints.database import loading
from activities.endpoints.database.creating import create_if_missing, despite_races
from activities.endpoints.database.finding import count_like
from activities.endpoints.database.refused_rows import LatestRows
from activities.endpoints.database.session import place_of, session
from activities.endpoints.truncation import allows_truncation
from activities.restored_loads import has_first_row
from shared.connections.resolver import Dataset
from shared.databases.classify import may_run
from shared.databases.columns import schema_for
from shared.databases.database import Database
from shared.databases.model import DatabaseError, Table
from shared.databases.parameters import procedure_parameters
from shared.databases.writing import RefusedRow, Writer
from shared.definitions.databases.tables import TableSink
from shared.definitions.settings import at
from shared.errors import ActivityError
from shared.spool import Spool

_MAY_CREATE_OR_DROP = ("CREATE", "ALTER", "DROP", "RENAME", "INTO", "EXEC", "EXECUTE", "CALL")
_PROCEDURE_ROWS = 10_000


class DatabaseSink:
    def __init__(self, call: Call, dataset: Dataset, settings: TableSink) -> None:
        self._call = call
        self._settings = settings
        self._dataset = dataset
        self._service, self._table = place_of(dataset)
        self._bytes = 0
        if settings.write_behavior == "storedProcedure" and not settings.sql_writer_stored_procedure_name:
            raise ActivityError("A sink whose writeBehavior is storedProcedure needs sqlWriterStoredProcedureName.")

    def columns(self) -> pa.Schema | None:
        settings = self._settings
        with session(self._call, self._service) as database:
            if may_run(settings.pre_copy_script, database.dialect.name, ("DROP TABLE", "ALTER TABLE")):
                return None
            if settings.sql_writer_stored_procedure_name:
                columns = database.type_columns(self._table_type())
            else:
                columns = database.columns(database.locate(self._target())) or []
        return schema_for(columns) if columns else None

    def takes_each_key_once(self) -> bool:
        """Whether the table has a primary key, and still has the rows of earlier loads."""
        if self._table is None or self._settings.pre_copy_script.strip():
            return False
        with session(self._call, self._service) as database:
            table = database.locate(self._table)
            return database.columns(table) is not None and bool(database.primary_key(table))

    def load_id(self) -> str:
        return loading.load_id(self._call, "")

    def has_loaded(self, load_id: str, since: float) -> bool | None:
        return loading.has_loaded(self._call, self._service, load_id, since, self._table)

    def write(self, batches: Batches, skip: Skip = None) -> Written:
        latest = LatestRows()
        watched = batches if skip else latest.watch(batches)
        try:
            rows = loading.load_once(
                self._call,
                self._service,
                "",
                lambda database: self._load(database, watched, skip),
                self._table,
                has_rows=lambda: self._has_first_row(batches),
            )
        except DatabaseError as error:
            if error.bad_row and latest.batches and (row := self._refused_row(latest)):
                error.args = row.args
            raise
        return Written(rows, self._bytes)

    @property
    def checks_watermark(self) -> bool:
        with session(self._call, self._service) as database:
            return database.has_transactions

    def _has_first_row(self, batches: Batches) -> bool:
        return self._table is not None and has_first_row(batches, partial(count_like, self._call, self._dataset))

    def _refused_row(self, latest: LatestRows) -> RefusedRow | None:
        """Searches only where a rollback is sure to undo the search."""
        settings = self._settings
        with suppress(DatabaseError), session(self._call, self._service) as database:
            may_commit = may_run(settings.pre_copy_script, database.dialect.name, ("COMMIT", "EXEC", "EXECUTE", "CALL"))
            if database.dialect.rolls_back_ddl and not (may_commit or settings.sql_writer_stored_procedure_name):
                return latest.refused_row(database, lambda rows: self._load(database, rows, None, is_search=True))
        return None

    def _checked(self, batches: Batches) -> Batches:
        for batch in batches:
            self._call.check()
            yield batch

    def _load(self, database: Database, batches: Batches, skip: Skip, is_search: bool = False) -> int:
        settings = self._settings
        first = next(batches)
        schema, batches = first.schema, self._checked(chain([first], batches))
        with ExitStack() as stack:
            # The source is read to its end first if the script may commit, or if it could wait for this load's locks.
            if (settings.pre_copy_script and not database.dialect.rolls_back_ddl) or self._reads_own_database():
                spool = stack.enter_context(closing(Spool[pa.RecordBatch]()))
                for batch in batches:
                    spool.add(batch)
                if skip is None and schema.names:
                    self._try_out(database, schema, iter(spool))
                batches = iter(spool)
                self._call.confirm()
            if settings.sql_writer_stored_procedure_name:
                self._run_script(database)
                return self._pass_to_procedure(database, schema, batches)
            table = despite_races(database, lambda: self._prepare(database, schema))
            if not schema.names:
                return 0
            writer = Writer(
                database,
                table,
                schema.names,
                skip=skip,
                finds_refused_row=is_search,
                fills_nulls=self._uses_type_defaults(),
                truncates=allows_truncation(self._call),
                batch_rows=settings.write_batch_size,
                batch_timeout=settings.write_batch_timeout,
            )
            if settings.write_behavior == "upsert" or settings.write_method == "Upsert":
                writer.merge("upsert", batches, settings.upsert_settings.keys if settings.upsert_settings else [])
                if writer.keyless.count:
                    self._call.warn(
                        f"{writer.keyless.count:,} row(s) have an empty key, so they could update no row of '{table}'. "
                        "Each was added, unless the table had the very same row."
                    )
            else:
                writer.insert(batches)
        self._bytes = writer.bytes
        return writer.rows

    def _try_out(self, database: Database, schema: pa.Schema, batches: Batches) -> None:
        """Finds a bad row before a TRUNCATE that cannot be rolled back, by loading a temporary table first."""
        settings, dialect = self._settings, database.dialect
        is_insert = settings.write_behavior == "insert" and settings.write_method != "Upsert"
        if (
            dialect.rolls_back_ddl
            or not is_insert
            or may_run(settings.pre_copy_script, dialect.name, _MAY_CREATE_OR_DROP)
        ):
            return
        if may_run(database.undoable(settings.pre_copy_script), dialect.name, ["TRUNCATE"]):
            table = database.locate(self._target())
            if trial := database.trial_table(table):
                truncates = allows_truncation(self._call)
                Writer(database, trial, schema.names, columns=database.columns(table), truncates=truncates).insert(
                    batches
                )
                database.drop_stage(trial)

    def _uses_type_defaults(self) -> bool:
        """PolyBase applies `useTypeDefault` to delimited text, which is also what ADF stages rows as."""
        settings, call = self._settings, self._call
        if not (
            settings.allow_poly_base and settings.poly_base_settings and settings.poly_base_settings.use_type_default
        ):
            return False
        source = call.resolver.dataset(call.inputs[0])
        is_delimited = source.type == "DelimitedText" or at(source.properties, "format", "type") == "TextFormat"
        return is_delimited or str(at(call.properties, "enableStaging")).lower() == "true"

    def _reads_own_database(self) -> bool:
        services = (self._call.resolver.dataset(source).service for source in self._call.inputs)
        return any(each.name == self._service.name or each.properties == self._service.properties for each in services)

    def _prepare(self, database: Database, schema: pa.Schema) -> Table:
        def create() -> None:
            if self._settings.table_option == "autoCreate" and schema.names:
                create_if_missing(database, self._target(), schema)

        script = self._settings.pre_copy_script
        # A script that only empties the table needs it to exist; any other may create or drop it.
        if script and not may_run(script, database.dialect.name, _MAY_CREATE_OR_DROP):
            create()
        self._run_script(database)
        create()
        table = database.locate(self._target())
        if self._settings.sql_writer_use_table_lock:
            database.lock(table)
        return table

    def _run_script(self, database: Database) -> None:
        if self._settings.pre_copy_script.strip():
            database.execute_within(self._settings.pre_copy_script)

    def _pass_to_procedure(self, database: Database, schema: pa.Schema, batches: Batches) -> int:
        settings, table_type = self._settings, self._table_type()
        columns = database.type_columns(table_type)
        size = settings.write_batch_size or _PROCEDURE_ROWS
        truncates = allows_truncation(self._call)
        writer = Writer(database, table_type, schema.names, columns=columns, truncates=truncates, batch_rows=size)
        procedure = Table.parse(settings.sql_writer_stored_procedure_name)
        parameters = procedure_parameters(settings.stored_procedure_parameters)
        # Older definitions name the parameter by the dataset's table.
        name = settings.stored_procedure_table_type_parameter_name or self._target().name
        for batch in writer.fitted(batches):
            arrays = [
                batch[column.name] if column.name in batch.schema.names else pa.nulls(len(batch), column.type)
                for column in columns
            ]
            whole = pa.record_batch(arrays, names=[column.name for column in columns])
            with database.time_limit(settings.write_batch_timeout, "writeBatchTimeout"):
                database.call_with_rows(procedure, parameters, name.removeprefix("@"), table_type, whole)
        self._bytes = writer.bytes
        return writer.rows

    def _target(self) -> Table:
        if self._table is None:
            raise ActivityError(f"Dataset '{self._dataset.name}' names no table to write to.")
        return self._table

    def _table_type(self) -> Table:
        if not self._settings.sql_writer_table_type:
            raise ActivityError("A sink with sqlWriterStoredProcedureName also needs sqlWriterTableType.")
        return Table.parse(self._settings.sql_writer_table_type)
