"""Teradata, Netezza, Db2 and Sybase. No such server can be had, so PostgreSQL's ODBC driver answers in their place.

This checks the connection strings against the makers' documented keywords, and the reading and dividing of rows.
"""

import pytest

from tests.copy.builders import copy, csv, lines, tree
from tests.databases.conftest import _odbc
from tests.harness import activity, cli

ROWS = 100
DRIVERS = ["Teradata ODBC 9.10", "Teradata ODBC 20.00", "NetezzaSQL", "IBM DB2 ODBC DRIVER", "SQL Anywhere 17"]
SECRET = {"type": "SecureString", "value": "pa;ss}1"}
PWD = "PWD={pa;ss}}1}"
# What the partition options use of Teradata and Netezza.
SET_UP = f"""
CREATE SCHEMA makers; CREATE SCHEMA dbc;
CREATE TABLE makers.t AS SELECT n AS id, n AS "ID", n % 22 AS datasliceid, nullif(n % 5, 0) AS kind
    FROM generate_series(1, {ROWS}) n;
CREATE VIEW dbc.indicesv (databasename, tablename, indextype, columnname, columnposition)
    AS VALUES ('makers', 't', 'P', 'id  ', 1);
CREATE FUNCTION hashrow(int) RETURNS int RETURN coalesce($1, 0);
CREATE FUNCTION hashbucket(int) RETURNS int RETURN $1;
"""
TABLE = {"schema": "makers", "table": "t"}
RANGE = "?AdfRangePartitionColumnName BETWEEN ?AdfRangePartitionLowbound AND ?AdfRangePartitionUpbound"
BOUNDS = {"partitionColumnName": "id", "partitionLowerBound": "1", "partitionUpperBound": "40"}
SLICE = "mod(datasliceid, ?AdfPartitionCount) = ?AdfDataSliceCondition"


@pytest.fixture(scope="module")
def server(request):
    *_, login, run = _odbc(request)
    run(SET_UP)
    yield f"{login['connectionString']};UID=postgres;PWD={{{login['password'].replace('}', '}}')}}}"
    run("DROP SCHEMA makers, dbc CASCADE; DROP FUNCTION hashrow, hashbucket")


@pytest.fixture
def logins(server, monkeypatch):
    """The connection strings that were used."""
    import pyodbc

    seen, connect = [], pyodbc.connect
    monkeypatch.setattr(pyodbc, "drivers", lambda: DRIVERS)
    monkeypatch.setattr(pyodbc, "connect", lambda text, **rest: seen.append(text) or connect(server, **rest))
    return seen


def table(lab, kind, login=None, real=True):
    service = lab.service("far", kind, login or {"server": "h"}, real=real)
    names = {"database": "makers", "table": "t"} if kind == "Teradata" else TABLE
    return lab.dataset("d", f"{kind}Table", service, {"tableName": "t"} if kind == "Sybase" else names)


def copied_ids(lab, source, reading):
    run = lab.run([copy(source, csv(lab, "out/a.csv"), reading=reading)])
    assert run["status"] == "Succeeded", run["message"]
    return sorted(int(line.split(",")[0]) for line in lines(tree(lab, "out")["a.csv"])[1:])


@pytest.mark.parametrize(
    ("kind", "login", "expected"),
    [
        (
            "Teradata",
            {"server": "h", "username": "u", "password": SECRET, "httpsPortNumber": 444},
            f"Driver={{Teradata ODBC 20.00}};DBCName=h;UID=u;{PWD};SSLMode=Verify-Full;HTTPS_PORT=444;"
            "CharacterSet=UTF8",
        ),
        (
            "Teradata",
            {"connectionString": "DSN=td;MechanismName=LDAP;Uid=u;", "password": SECRET},
            f"{PWD};CharacterSet=UTF8;DSN=td;MechanismName=LDAP;Uid=u",
        ),
        (
            "Netezza",
            {"server": "h", "port": 5480, "database": "d", "uid": "u", "pwd": SECRET, "securityLevel": "OnlyUnSecured"},
            f"Driver={{NetezzaSQL}};Server=h;Port=5480;Database=d;UID=u;{PWD};SecurityLevel=onlyUnSecured",
        ),
        (
            "Db2",
            {"connectionString": "server=h:446;database=d;username=u;certificateCommonName=h", "password": SECRET},
            f"Driver={{IBM DB2 ODBC DRIVER}};Protocol=TCPIP;Hostname=h;Port=446;Database=d;UID=u;{PWD};"
            "LongDataCompat=1;MapDecimalFloatDescribe=1;Security=SSL;SSLClientHostnameValidation=Basic",
        ),
        (
            "Sybase",
            {"server": "h", "database": "d;x", "schema": "makers", "username": "u", "password": SECRET},
            f"Driver={{SQL Anywhere 17}};Host=h;DatabaseName={{d;x}};UID=u;{PWD}",
        ),
    ],
    ids=["Teradata", "Teradata by DSN", "Netezza", "Db2", "Sybase"],
)
def test_signs_in_and_copies_a_table(lab, logins, kind, login, expected):
    assert copied_ids(lab, table(lab, kind, login), {}) == list(range(1, ROWS + 1))
    assert set(logins) == {expected}


@pytest.mark.parametrize(
    ("kind", "option", "settings", "where", "rows", "is_divided"),
    [
        ("Teradata", "Hash", {}, "", ROWS, True),
        ("Teradata", "Hash", {"partitionColumnName": "kind"}, "?AdfHashPartitionCondition AND id < 51", 50, True),
        ("Teradata", "Hash", {}, "?AdfHashPartitionCondition", ROWS, False),
        ("Teradata", "Hash", {"partitionColumnName": "id"}, "id < 51", 50, False),
        ("Teradata", "DynamicRange", {}, "", ROWS, True),
        ("Netezza", "DataSlice", {}, "", ROWS, True),
        ("Netezza", "DataSlice", {}, SLICE, ROWS, True),
        ("Netezza", "DynamicRange", BOUNDS, RANGE, 40, False),
    ],
)
def test_partitions_give_each_row_once(lab, logins, kind, option, settings, where, rows, is_divided):
    query = where and f"SELECT * FROM makers.t WHERE {where}"
    reading = {"query": query, "partitionOption": option, "partitionSettings": settings}
    assert copied_ids(lab, table(lab, kind), reading) == list(range(1, rows + 1))
    assert (len(logins) >= 8) == is_divided


@pytest.mark.parametrize(
    ("kind", "option", "where"),
    [
        ("Teradata", "Hash", "?AdfHashPartitionCondition"),
        ("Netezza", "DataSlice", SLICE),
        ("Netezza", "DynamicRange", RANGE),
    ],
)
def test_a_stand_in_takes_the_hooks(lab, kind, option, where):
    lab.file("far.sql", "CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2)")
    reading = {"query": f"SELECT * FROM t WHERE {where}", "partitionOption": option, "partitionSettings": BOUNDS}
    assert copied_ids(lab, table(lab, kind, real=False), reading) == [1, 2]


def test_a_missing_driver_is_named(lab):
    run = lab.run([activity("L", "Lookup", {"source": {}, "dataset": table(lab, "Netezza")})])
    assert run.last("L")["error"]["errorCode"] == "HeadraceCannotRun"
    assert "registered under a name that holds 'Netezza'" in run.error("L")


def test_it_is_a_sink_only_under_local(lab):
    lab.pipeline("main", [copy(csv(lab, "in/a.csv"), table(lab, "Teradata"))])
    assert "is a sink only under --local" in cli("validate", lab.factory).out
