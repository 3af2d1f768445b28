"""MySQL and MariaDB."""

import math
import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pymysql
from pymysql.constants import CLIENT, FIELD_TYPE, FLAG

from shared.connections.resolver import Service
from shared.databases import dialects, login
from shared.databases.columns import decimal_type, time_unit
from shared.databases.database import Values
from shared.databases.dbapi import DbApiDatabase, Description
from shared.databases.model import BIND, Column, DatabaseError, Parameter, Reply, Table, closest
from shared.databases.script_state import ScriptState
from shared.definitions.databases.services import MySqlLogin
from shared.retrying import RetryPolicy, Transient

_KEYS = "server port database username password sslmode sslcert sslkey sslca connecttimeout treattinyasboolean charset"
_SSL_MODES = ("disable", "prefer", "require", "verifyca", "verifyidentity")
_BINARY = 63
_UNTIL_RENEWED = RetryPolicy(4, 0.15, jitter=0.25)
_NAME = r"(?:`[^`]+`|[\w$]+)"
_TRUNCATE = re.compile(rf"\s*TRUNCATE\s+(?:TABLE\s+)?({_NAME}(?:\.{_NAME})?)\s*", re.IGNORECASE)
_CONVERSIONS: dict[Any, Any] = pymysql.converters.conversions | {FIELD_TYPE.BIT: int.from_bytes}
# Duplicate key, NULL, foreign key, out of range, truncated, wrong value, too long, and the two CHECK errors.
_BAD_ROW = {1062, 1048, 1452, 1264, 1265, 1292, 1366, 1406, 3819, 4025}
_TYPES = {
    FIELD_TYPE.TINY: pa.int16(),
    FIELD_TYPE.SHORT: pa.int16(),
    FIELD_TYPE.YEAR: pa.int32(),
    FIELD_TYPE.INT24: pa.int32(),
    FIELD_TYPE.LONG: pa.int32(),
    FIELD_TYPE.LONGLONG: pa.int64(),
    FIELD_TYPE.BIT: pa.uint64(),
    FIELD_TYPE.FLOAT: pa.float32(),
    FIELD_TYPE.DOUBLE: pa.float64(),
    FIELD_TYPE.DATE: pa.date32(),
    FIELD_TYPE.TIME: pa.duration("us"),
    FIELD_TYPE.DATETIME: pa.timestamp("us"),
    FIELD_TYPE.TIMESTAMP: pa.timestamp("us"),
    FIELD_TYPE.JSON: pa.string(),
    FIELD_TYPE.NULL: pa.string(),
}
_UNSIGNED = {FIELD_TYPE.SHORT: pa.int32(), FIELD_TYPE.LONG: pa.int64(), FIELD_TYPE.LONGLONG: pa.decimal128(20, 0)}


def connect(service: Service) -> "MySql":
    options = login.options(service, service.settings(MySqlLogin), _KEYS.split())
    try:
        arguments = {
            "host": options.get("server", ""),
            "port": int(options.get("port", 3306)),
            "user": options.get("username"),
            "password": options.get("password", "").encode(),
            "database": options.get("database"),
            "connect_timeout": int(options.get("connecttimeout", 15)) or 15,
            **_tls(login.choice(service, "sslMode", options.get("sslmode", "1"), _SSL_MODES), options),
        }
        return MySql(arguments, login.is_true(options.get("treattinyasboolean", "true")))
    except (pymysql.Error, ValueError, OSError) as error:
        raise login.failure(service, error.args[-1]) from None


def _tls(mode: int, options: dict[str, str]) -> dict[str, Any]:
    if mode == 0:
        return {"ssl_disabled": True}
    if mode == 1 and "sslcert" not in options:
        return {}
    context = ssl.create_default_context(cafile=options.get("sslca"))
    context.check_hostname = mode == 4
    context.verify_mode = ssl.CERT_REQUIRED if mode >= 3 else ssl.CERT_NONE
    if "sslcert" in options:
        context.load_cert_chain(options["sslcert"], options.get("sslkey"))
    return {"ssl": context}


def _is_stale(answer: list[tuple[Any, ...]] | Exception) -> Transient | None:
    return None if isinstance(answer, Exception) or answer[0][0] else Transient()


class MySql(DbApiDatabase):
    driver = pymysql
    dialect = dialects.MYSQL

    def __init__(self, arguments: dict[str, Any], tiny_is_boolean: bool) -> None:
        super().__init__(
            pymysql.connect(
                **arguments,
                autocommit=True,
                client_flag=CLIENT.MULTI_STATEMENTS,
                cursorclass=pymysql.cursors.SSCursor,
                conv=_CONVERSIONS,
                # A read waits for its sink, perhaps for long.
                init_command="SET SESSION net_write_timeout = 7200",
            )
        )
        self._arguments = arguments
        self._tiny_is_boolean = tiny_is_boolean

    def oldest_transaction(self) -> float | None:
        """InnoDB renews its list of transactions only when nobody has read it for 0.1 s. It is new if it has ours."""
        is_ours = "trx_mysql_thread_id = CONNECTION_ID()"
        query = (
            f"SELECT MAX({is_ours}), MAX(IF({is_ours}, NULL, TIMESTAMPDIFF(SECOND, trx_started, NOW()))) + 1 "
            "FROM information_schema.innodb_trx"
        )
        with suppress(DatabaseError):
            self.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")
            try:
                [(is_new, age)] = _UNTIL_RENEWED.run(lambda: self.query(query), _is_stale)
            finally:
                self.execute("ROLLBACK")
            return math.inf if not is_new else None if age is None else max(0, float(age))
        return None

    def with_placeholders(self, sql: str) -> str:
        return sql.replace("%", "%%").replace(BIND, "%s")

    def _send(self, cursor: Any, sql: str, values: Values) -> None:
        cursor.execute(self.with_placeholders(sql) if values else sql, list(values) or None)

    def next_result(self, cursor: Any) -> bool:
        while cursor.description and cursor.fetchmany(1000):
            pass
        return bool(cursor.nextset())

    def _failure(self, error: Exception) -> DatabaseError:
        return DatabaseError(
            f"{error.args[-1] or 'The connection is closed'} (error {error.args[0]})", error.args[0] in _BAD_ROW
        )

    def set_autocommit(self, on: bool) -> None:
        self._connection.autocommit(on)

    def _schema(self, cursor: Any) -> pa.Schema:
        # `description` leaves out what tells text from bytes and signed from unsigned.
        return pa.schema((field.name, self._type(field)) for field in cursor._result.fields)

    def _type(self, field: Any) -> pa.DataType:
        code, unsigned = field.type_code, bool(field.flags & FLAG.UNSIGNED)
        if field.length == 1 and (code == FIELD_TYPE.BIT or (code == FIELD_TYPE.TINY and self._tiny_is_boolean)):
            return pa.bool_()
        if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
            return decimal_type(field.length - bool(field.scale) - (not unsigned), field.scale)
        if unsigned and code in _UNSIGNED:
            return _UNSIGNED[code]
        return _TYPES.get(code, pa.binary() if field.charsetnr == _BINARY else pa.string())

    def _column(self, field: pa.Field, column: Description) -> Column:
        if pa.types.is_timestamp(field.type):
            return Column(field.name, pa.timestamp(time_unit(column[5])))
        if pa.types.is_duration(field.type):
            return Column(field.name, pa.duration(time_unit(column[5])))
        return Column(field.name, field.type)

    def tables_like(self, table: Table) -> list[Table]:
        rows = self.query(
            "SELECT table_name, table_schema FROM information_schema.tables "
            f"WHERE table_schema = COALESCE({BIND}, DATABASE()) AND LOWER(table_name) = LOWER({BIND})",
            [table.schema or None, table.name],
        )
        return [Table(*row) for row in rows]

    def primary_key(self, table: Table) -> list[str]:
        return [row[4] for row in self.query(f"SHOW KEYS FROM {self.dialect.table(table)} WHERE Key_name = 'PRIMARY'")]

    def partitions(self, table: Table) -> list[str]:
        rows = self.query(
            "SELECT DISTINCT partition_name FROM information_schema.partitions "
            f"WHERE table_schema = COALESCE({BIND}, DATABASE()) AND table_name = {BIND} AND partition_name IS NOT NULL",
            [table.schema or None, table.name],
        )
        return [f"{self.dialect.table(table)} PARTITION ({self.dialect.quote(name)})" for (name,) in rows]

    def _script(self, text: str, parameters: Sequence[Parameter], state: ScriptState) -> Reply:
        """A parameter is the session variable of its name."""
        for parameter in parameters:
            self.execute(f"SET @{self.dialect.quote(parameter.name)} = {BIND}", [parameter.value])
        reply = self._reply(text, (), state)
        for parameter in parameters:
            if parameter.direction != "Input":
                reply.outputs[parameter.name] = self.query(f"SELECT @{self.dialect.quote(parameter.name)}")[0][0]
        return reply

    def call_statement(self, procedure: Table, parameters: Sequence[Parameter]) -> tuple[str, Values]:
        """CALL takes arguments by position only, so they are put in the procedure's order."""
        if procedure.schema.lower() == "dbo":
            procedure = procedure._replace(schema="")
        declared = self.query(
            "SELECT parameter_name FROM information_schema.parameters WHERE routine_type = 'PROCEDURE' AND "
            f"specific_schema = COALESCE({BIND}, DATABASE()) AND specific_name = {BIND} ORDER BY ordinal_position",
            [procedure.schema or None, procedure.name],
        )
        names = [name for (name,) in declared]
        given = {closest(parameter.name, names): parameter.value for parameter in parameters}
        if set(given) != set(names):
            raise DatabaseError(f"Procedure '{procedure}' is missing or takes other parameters: ({', '.join(names)}).")
        return f"CALL {self.dialect.table(procedure)}({', '.join(BIND * len(names))})", [given[name] for name in names]

    def undoable(self, script: str) -> str:
        """TRUNCATE commits at once, so a script of nothing else uses DELETE, where that has the same effect."""
        found = [_TRUNCATE.fullmatch(statement) for statement in script.split(";") if statement.strip()]
        names = [match[1] for match in found if match]
        if len(names) < len(found) or not all(map(self._may_delete_instead, names)):
            return script
        return "; ".join(f"DELETE FROM {name}" for name in names)

    def _may_delete_instead(self, name: str) -> bool:
        """Unlike TRUNCATE, DELETE keeps the next generated id, fires triggers and cascades."""
        table = Table.parse(name)
        is_here = f"= COALESCE({BIND}, DATABASE())"
        try:
            self.execute(f"DELETE FROM {name} WHERE 1 = 0")
            return not self.query(
                f"SELECT 1 FROM information_schema.columns WHERE table_schema {is_here} AND table_name = {BIND} "
                "AND extra = 'auto_increment' UNION ALL SELECT 1 FROM information_schema.triggers "
                f"WHERE event_object_schema {is_here} AND event_object_table = {BIND} "
                "AND event_manipulation = 'DELETE' UNION ALL SELECT 1 FROM information_schema.referential_constraints "
                f"WHERE unique_constraint_schema {is_here} AND referenced_table_name = {BIND}",
                [table.schema or None, table.name] * 3,
            )
        except DatabaseError:
            return False

    def trial_table(self, table: Table) -> Table | None:
        trial = Table("headrace_trial")
        try:
            self.execute(f"CREATE TEMPORARY TABLE {self.dialect.table(trial)} LIKE {self.dialect.table(table)}")
        except DatabaseError:  # the table is missing or has partitions, or the login may not
            return None
        return trial

    def begin(self) -> None:
        # Otherwise the server cuts a value that does not fit, with only a warning.
        self.execute("SET SESSION sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES')")
        super().begin()

    def append(self, table: Table, columns: list[Column], batch: pa.RecordBatch) -> None:
        from shared.databases.mysql_rows import value_lists  # loads pyarrow.compute

        names = self.dialect.names([column.name for column in columns])
        with self._cursor() as cursor:
            for rows in value_lists(batch, self._connection.escape):
                cursor.execute(f"INSERT INTO {self.dialect.table(table)} ({names}) VALUES {rows}")

    def drop_stage(self, stage: Table) -> None:
        self.execute(f"DROP TEMPORARY TABLE {self.dialect.table(stage)}")

    def update_from(self, table: Table, stage: Table, names: list[str], keys: list[str]) -> None:
        changes = ", ".join(f"t.{name} = s.{name}" for name in map(self.dialect.quote, names))
        target, source = self.dialect.table(table), self.dialect.table(stage)
        self.execute(f"UPDATE {target} t JOIN {source} s ON {self._match('t', keys)} SET {changes}")

    def delete_from(self, table: Table, stage: Table, keys: list[str]) -> None:
        """With EXISTS, the server would read the whole stage for each row of the table."""
        target, source = self.dialect.table(table), self.dialect.table(stage)
        self.execute(f"DELETE {target} FROM {target} JOIN {source} s ON {self._match(target, keys)}")

    def interrupt(self) -> None:
        if self._running is not None:
            with suppress(pymysql.Error, OSError), pymysql.connect(**self._arguments) as other:
                other.query(f"KILL QUERY {self._connection.thread_id():d}")
