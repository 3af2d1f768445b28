"""A connection remembers definitions, and must notice each change to them."""

import pytest

from shared.databases.model import DatabaseError
from tests.standin.conftest import stand_in


def test_changes_by_another_connection_are_seen(tmp_path, database):
    database.execute("CREATE TABLE t (id int IDENTITY, a int) INSERT t VALUES (1) EXEC('CREATE PROC p AS SELECT 1')")
    assert database.query("EXEC p") == [(1,)]
    with stand_in(tmp_path) as other:
        other.execute("INSERT t VALUES (2) EXEC('ALTER PROC p AS SELECT 2')")
        database.execute("INSERT t VALUES (3)")
        other.execute("INSERT t VALUES (4) ALTER TABLE t ADD b int")
    assert database.query("EXEC p") == [(2,)]
    assert database.query("SELECT * FROM t ORDER BY a") == [(n, n, None) for n in (1, 2, 3, 4)]


def test_what_a_snapshot_showed_ends_with_it(tmp_path, database):
    database.execute("CREATE TABLE t (a int) INSERT t VALUES (1)")
    database.begin_read_only()
    assert database.query("SELECT * FROM t") == [(1,)]
    with stand_in(tmp_path) as other:
        other.execute("CREATE TABLE u (a int)")
    assert database.query("SELECT * FROM t") == [(1,)]
    database.end(commit=True)
    assert database.query("SELECT * FROM u") == []


def test_a_rollback_takes_definitions_back(database):
    database.execute("BEGIN TRAN CREATE TABLE t (a int) CREATE TABLE #t (a int) SELECT * FROM t, #t ROLLBACK")
    for name in ("t", "#t"):
        with pytest.raises(DatabaseError, match="Invalid object name"):
            database.query(f"SELECT * FROM {name}")


def test_a_view_is_described_anew_after_a_column_of_an_empty_table_is_altered(database):
    asked = "SELECT DATA_TYPE, CHARACTER_MAXIMUM_LENGTH FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_NAME = 'v'"
    database.execute("CREATE TABLE t (a varchar(5)) EXEC('CREATE VIEW v AS SELECT a FROM t')")
    assert database.query(asked) == [("varchar", 5)]
    database.execute("ALTER TABLE t ALTER COLUMN a nvarchar(50) EXEC sp_refreshview 'v'")
    assert database.query(asked) == [("nvarchar", 50)]
