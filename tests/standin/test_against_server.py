"""The same cases on a real T-SQL server, which shows that they expect what T-SQL means."""

import os
import re

import pytest

from shared.databases import open_database
from shared.databases.model import DatabaseError
from shared.databases.sqlserver import seven_digits
from tests.databases.logins import service
from tests.standin.cases import CASES, SETUP, shown

_OBJECTS = "VIEW v,FUNCTION f,TABLE u,TABLE t,TABLE stg.t,SCHEMA stg,SEQUENCE s,TYPE y,"
_OBJECTS += "VIEW priced,FUNCTION twice,FUNCTION above,PROC adds,PROC counts,TABLE items"
_DROP = "; ".join(f"DROP {each.replace(' ', ' IF EXISTS ')}" for each in _OBJECTS.split(","))
# Parts of the cases that Babelfish 4.3 refuses, or where it keeps PostgreSQL's meaning.
_NOT_BABELFISH = (
    *(
        "select i+1 from n) ",
        "hashbytes",
        "passphrase",
        "format(at",
        ".123Z'",
        "with ties",
        "default 5, c int",
        "b as RowId",
        "name += ",
        "price *= ",
    ),
    *("merge ", "for xml", "for json", "with d as", "1.0/3", "decimal(10,2))/3", "round(2.5", "datalength"),
    *("isnull(cast", "2.5 as money", "datediff(week", "'a','a','"),
    *("@1st", "@n = n = ", "nocheck", "rowguidcol", "rename", "identity(int", "result sets", "pivot", "grouping sets"),
    *("with rollup", "percent", "json_modify", "declare @x xml", ".nodes(", "formatmessage", "format(price"),
    *("timefromparts", "passphrase", "extendedproperty", "TableHasIdentity", "sys.parameters", "system_time"),
    *("create user", "x += 10", "update c set", "delete x from", "ignore_dup_key", "switch to", "dateformat dmy;"),
    *("set language", "ansi_warnings", "noexec", "true int", "@a += id", "crypt_gen_random", "ignore nulls"),
    *("id = 3 - id", "spt_values", "1 = 0 group by", "59.9999999", "sp_addmessage", " using '", "@@own"),
    *("deleted.id into t", "character_set_name"),
)

pytestmark = pytest.mark.skipif(not os.environ.get("HEADRACE_TEST_SQLSERVER"), reason="needs HEADRACE_TEST_SQLSERVER")


@pytest.fixture(scope="module")
def server():
    server = service("SqlServer", {"connectionString": os.environ["HEADRACE_TEST_SQLSERVER"]})
    reset(server, *SETUP.split("\nGO\n"))
    with open_database(server) as database:
        is_babelfish = "Babelfish" in database.query("SELECT @@VERSION")[0][0]
    yield server, is_babelfish
    reset(server)


def reset(server, *batches):
    with open_database(server) as database:
        for batch in (_DROP, *batches):
            database.execute(batch)


def bare_times(text):
    """The connector gives a time with seven digits as ISO text."""
    return re.sub(r"'(\d{4}-\d\d-\d\d)T([\d:.]+)Z'|'(\d\d:\d\d:[\d.]+)'", lambda m: m[3] or f"{m[1]} {m[2]}", text)


@pytest.mark.parametrize(("sql", "expected"), CASES, ids=[sql[:60] for sql, _ in CASES])
def test_meaning(server, sql, expected, monkeypatch):
    server, is_babelfish = server
    if is_babelfish and any(part in sql for part in _NOT_BABELFISH):
        pytest.skip("Babelfish differs from SQL Server here")
    if is_babelfish:  # it can crash when it describes a batch that sets a variable
        monkeypatch.setattr(seven_digits, "casts_for", lambda *_, **__: seven_digits.UNCHANGED)
    try:
        with open_database(server) as database:
            if expected.startswith("error: "):
                with pytest.raises(DatabaseError):
                    database.script(sql)
            else:
                assert bare_times(shown(database.script(sql).results[0].rows)) == bare_times(expected)
    finally:
        if re.search(r"\b(create|update|delete|merge|into)\b", sql):
            reset(server, *SETUP.split("\nGO\n"))
