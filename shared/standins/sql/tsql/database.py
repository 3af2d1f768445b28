"""The stand-in for SQL Server and its relatives."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache

import pyarrow as pa

from shared.databases import classify
from shared.databases.database import Batches, Values
from shared.databases.dialects import SQLSERVER_PARAMETERS
from shared.databases.model import BIND, Column, DatabaseError, Parameter, Reply, Result, Table, with_binds
from shared.databases.script_state import ScriptState
from shared.standins.sql.base import StandIn, result_of
from shared.standins.sql.tsql import constraints, ddl, inlining, queries, row_changes, select, statements, tables
from shared.standins.sql.tsql.conversions import constant, key
from shared.standins.sql.tsql.scope import Scope, table_source
from shared.standins.sql.tsql.session import Frame, Options, Relation, Return, Session
from shared.standins.sql.tsql.tables import Layout, TableColumn
from shared.standins.sql.tsql.tokens import batches, tokenize
from shared.standins.sql.tsql.types import DATETIME2, NVARCHAR, TIME, declared


class SqlServerStandIn(StandIn):
    schema = "dbo"
    settings = "SET GLOBAL scalar_subquery_error_on_multiple_rows = true"

    @cached_property
    def _session(self) -> Session:
        return Session(self.connection, self.path.stem)

    def set_up(self, script: str) -> None:
        for reader in batches(script):
            try:
                self._run(Frame(self._session), [statements.batch(reader)])
            except DatabaseError as error:
                line = self._session.line if reader.position == len(reader.tokens) else reader.line
                raise DatabaseError(f"Line {line}: {error}") from None

    def execute(self, sql: str, values: Values = ()) -> int:
        self._session.affected = 0
        self._run(*self._prepare(sql, values))
        return self._session.affected

    def read(self, sql: str, values: Values = ()) -> Batches:
        frame, blocks = self._prepare(sql, values)
        steps = [step for block in blocks for _, step in block.steps]
        if len(steps) == 1 and isinstance(steps[0], select.Query) and self._session.options == Options():
            with _nesting_limit():
                relation = queries.query(steps[0].node, Scope(frame))
            yield from self._session.batches(relation)
            return
        # The statements after the result must run too, so it has to wait in memory.
        kept: list[pa.RecordBatch] = []

        def keep(relation: Relation) -> int:
            if kept:
                return self._session.discard(relation)
            kept.extend(self._session.batches(relation))
            return sum(map(len, kept))

        with self._session.receiving(keep):
            self._run(frame, blocks)
        yield from kept or [pa.record_batch([])]

    def _script(self, text: str, parameters: Sequence[Parameter], state: ScriptState) -> Reply:
        session, results = self._session, list[Result]()
        frame, blocks = self._prepare(text, ())
        for parameter in parameters:
            value = constant(parameter.value)
            kind = declared(SQLSERVER_PARAMETERS.get(parameter.type, "nvarchar").removesuffix("(max)"), length=0)
            if parameter.type == "Decimal":
                kind = value.type if parameter.direction == "Input" else declared("decimal", ("38", "10"))
            frame.declare(f"@{parameter.name}", kind)
            frame.set(f"@{parameter.name}", value)

        def keep(relation: Relation) -> int:
            results.append(result_of(session.batches(relation), state))
            return len(results[-1].rows)

        session.affected, session.logs = 0, []
        with session.receiving(keep):
            self._run(frame, blocks)
        items = [(each.name, frame.get(f"@{each.name}")) for each in parameters if each.direction != "Input"]
        outputs = next(session.batches(queries.relation_of(items, ""))).to_pylist()[0] if items else {}
        return Reply(results, session.affected, outputs, session.logs)

    def only_reads(self, sql: str) -> bool:
        def definition_of(name: str) -> str | None:
            procedure = Frame(self._session).routine(Table.parse(name), "PROCEDURE")
            return f"CREATE PROCEDURE {name} {procedure.source}" if procedure else None

        return classify.only_reads(sql, "sqlserver", definition_of)

    def columns(self, table: Table) -> list[Column] | None:
        frame = Frame(self._session)
        if layout := frame.find(table):
            return _described(layout.columns)
        with self._session.only_describing():
            relation = inlining.find_view(frame, table)
        return relation and _described(map(TableColumn, relation.names, relation.types))

    def primary_key(self, table: Table) -> list[str]:
        layout = tables.find(self.connection, table)
        return layout.primary_key if layout else []

    def append(self, table: Table, columns: list[Column], batch: pa.RecordBatch) -> None:
        self.load(table, columns, [batch])

    def load(self, table: Table, columns: list[Column], batches: Iterable[pa.RecordBatch]) -> None:
        frame = Frame(self._session)
        with self.connection.writing():
            layout, count = frame.table(table), 0
            for batch in batches:
                with self._insertion(frame, layout, batch) as change:
                    if not layout.triggers:
                        count += row_changes.insert(change, verified=False)
                        continue
                    row_changes.perform(change)
                layout = frame.table(table)  # a trigger may have used identity values
            if count:
                constraints.verify(frame, layout, among=constraints.written_rows(layout, count))

    def rejected_rows(self, table: Table, columns: list[Column], batch: pa.RecordBatch) -> dict[int, str]:
        frame = Frame(self._session)
        layout = frame.table(table)
        layout.constraints = [each for each in layout.constraints if not each.ignores_duplicates]
        with self._insertion(frame, layout, batch) as change:
            numbered = f'SELECT *, row_number() OVER () - 1 AS "$n" FROM ({row_changes.planned(change)})'
            self.connection.rows(f'CREATE OR REPLACE TEMPORARY TABLE "$candidates" AS {numbered}')
        return constraints.rejected_rows(frame, layout, 'FROM "$candidates"')

    def call_statement(self, procedure: Table, parameters: Sequence[Parameter]) -> tuple[str, Values]:
        if odd := [each.name for each in parameters if len(tokenize(f"@{each.name}")) != 1]:
            raise DatabaseError(f"'{odd[0]}' is not a parameter's name.")
        arguments = ", ".join(f"@{parameter.name} = {BIND}" for parameter in parameters)
        return f"EXEC {self.dialect.table(procedure)} {arguments}", [parameter.value for parameter in parameters]

    def type_columns(self, table_type: Table) -> list[Column]:
        return _described(ddl.table_type(Frame(self._session), table_type).columns)

    def call_with_rows(
        self, procedure: Table, parameters: Sequence[Parameter], name: str, table_type: Table, batch: pa.RecordBatch
    ) -> None:
        sql, values = self.call_statement(procedure, [*parameters, Parameter(name, None)])
        frame, blocks = self._prepare(sql.removesuffix(BIND) + "@rows", values[:-1])
        layout = ddl.declare_table(frame, "@rows", ddl.table_type(frame, table_type))
        generated = [column.name for column in layout.columns if column.identity or column.computed]
        self.append(Table(layout.name), [], batch.drop_columns(generated))
        self._run(frame, blocks)
        self.drop_table(Table(layout.name))

    def create_stage(self, name: str, table: Table, columns: list[Column]) -> Table:
        frame = Frame(self._session)
        layout = frame.table(table)
        shape = [TableColumn(column.name, layout.column(column.name).type) for column in columns]
        ddl.create(frame, Layout("", f"#{name}", shape))
        return Table(f"#{name}")

    def update_from(self, table: Table, stage: Table, names: list[str], keys: list[str]) -> None:
        """The stage has the table's types and each key once, so a plain table needs no copy of the changed rows."""
        frame = Frame(self._session)
        with self.connection.writing():
            layout, staged = frame.table(table), frame.table(stage)
            is_plain = not (layout.triggers or layout.history or any(each.computed for each in layout.columns))
            if not is_plain or self._session.evaluate(f"count(*) FROM {staged.sql}") <= constraints.FEW_ROWS:
                return super().update_from(table, stage, names, keys)
            sides = [Scope(frame, [table_source("", each, alias)]) for each, alias in ((layout, "t"), (staged, "s"))]
            same = " AND ".join(" = ".join(key(side.column(name)) for side in sides) for name in keys)
            settings = ", ".join(f"{column.sql} = s.{column.sql}" for column in map(layout.column, names))
            self.connection.rows(f"UPDATE {layout.sql} t SET {settings} FROM {staged.sql} s WHERE {same}")
            constraints.verify(frame, layout, names)
            return constraints.verify_referrers(frame, layout, names)

    def insert_from(self, table: Table, stage: Table, columns: list[Column], keys: list[str]) -> None:
        self._session.identity_insert = Frame(self._session).table(table).sql
        super().insert_from(table, stage, columns, keys)
        self._session.identity_insert = ""

    def _prepare(self, sql: str, values: Values) -> tuple[Frame, list[statements.Block]]:
        frame = Frame(self._session)
        if values:
            frame.variables.update((f"@__{index}", constant(value)) for index, value in enumerate(values))
            sql = with_binds(sql, map("{} ".format, frame.variables))
        with _nesting_limit():
            return frame, (_compiled_once if values else _compiled)(sql)

    def _run(self, frame: Frame, blocks: list[statements.Block]) -> None:
        session = self._session
        for block in blocks:
            session.pending = None
            try:
                with suppress(Return), _nesting_limit():
                    block(frame)
            except DatabaseError as error:
                if session.pending:
                    raise DatabaseError(f"{session.pending}\n{error}") from session.pending
                raise error from None
            if session.pending:
                raise session.pending

    @contextmanager
    def _insertion(self, frame: Frame, layout: Layout, batch: pa.RecordBatch) -> Iterator[row_changes.Change]:
        """The batch has the columns' Arrow types, which do not bound lengths or digits of a second."""
        kinds = [layout.column(name).type for name in batch.schema.names]
        loose = {"timestamp": DATETIME2, "time": TIME, "guid": NVARCHAR, "offset": NVARCHAR}
        kinds = [kind.sized(0) if kind.family in ("text", "binary") else loose.get(kind.family, kind) for kind in kinds]
        with self.connection.registered(batch) as name:
            names = batch.schema.names
            yield row_changes.insertion(frame, layout, names, Relation(f"FROM {name}", names, kinds))


def _compiled(sql: str) -> list[statements.Block]:
    return [statements.batch(reader) for reader in batches(sql)]


# For SQL with bound values, which comes again with others.
_compiled_once = lru_cache(maxsize=256)(_compiled)


@contextmanager
def _nesting_limit() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise DatabaseError("The SQL is nested too deeply for the --local stand-in.") from None


def _described(columns: Iterable[TableColumn]) -> list[Column]:
    return [
        Column(
            column.name,
            column.type.field("").type,
            str(column.type),
            column.type.size or None if column.type.family in ("text", "binary") else None,
            column.nullable,
            bool(column.identity),
            bool(column.computed),
        )
        for column in columns
    ]
