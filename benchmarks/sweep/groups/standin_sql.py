"""Everyday T-SQL over a whole table of the stand-in: functions, and statements that change rows."""

from collections.abc import Iterator
from functools import partial

from benchmarks.sweep.probes import Probe, Work, run
from tests.harness import Lab, activity

_SET_UP = """SELECT CAST(value AS int) AS id, CAST(value AS bigint) * 48271 % 2147483647 AS n INTO #numbers
FROM GENERATE_SERIES(1, {rows})
SELECT id, n, CAST(n / 100.0 AS decimal(12, 2)) AS amount, CAST(CONCAT('Item ', n, ' of ', id) AS nvarchar(50)) AS name,
    CAST(CONCAT('K-', n) AS varchar(20)) AS code, CAST(n AS varchar(20)) AS digits,
    DATEADD(second, n % 1000000000, CAST('2000-01-01' AS datetime2)) AS moment
INTO source FROM #numbers
ALTER TABLE source ADD iso varchar(30), document nvarchar(100)
GO
UPDATE source SET iso = CONVERT(varchar(30), moment, 120), document = CONCAT('{{"a": ', n, '}}')
CREATE TABLE target (id int PRIMARY KEY, name nvarchar(50), amount decimal(12, 2))
INSERT target SELECT id, name, 0 FROM source WHERE id % 2 = 0"""
_VALUES = (
    *("UPPER(name)", "LTRIM(RTRIM(name))", "LEN(name)", "SUBSTRING(name, 3, 9)", "REPLACE(name, 'of', '-')"),
    *("CHARINDEX('of', name)", "PATINDEX('%[0-9]%', name)", "CONCAT_WS('|', id, name, amount)", "name + code"),
    *("IIF(name LIKE '%1 of%', 1, 0)", "IIF(name > code, 1, 0)", "ISNULL(NULLIF(name, ''), code)", "NEWID()"),
    *("CAST(digits AS int)", "TRY_CAST(digits AS decimal(18, 2))", "CAST(amount AS varchar(20))", "ROUND(amount, 1)"),
    *("CAST(iso AS datetime2)", "CAST(iso AS date)", "CONVERT(varchar(8), moment, 112)", "amount / 3"),
    *("DATEADD(day, 1, moment)", "DATEDIFF(day, '2000-01-01', moment)", "DATENAME(month, moment)", "EOMONTH(moment)"),
    *("FORMAT(moment, 'yyyy-MM-dd')", "FORMAT(amount, 'N2')", "moment AT TIME ZONE 'W. Europe Standard Time'"),
    *("HASHBYTES('SHA2_256', name)", "HASHBYTES('MD5', code)", "HASHBYTES('SHA2_512', name)", "CHECKSUM(id, name)"),
    *("JSON_VALUE(document, '$.a')", "ISNUMERIC(digits)", "ISDATE(iso)", "ROW_NUMBER() OVER (ORDER BY name)"),
)
_STATEMENTS = {
    "SELECT INTO": "SELECT id, name, amount INTO copy FROM source",
    "INSERT": "INSERT target SELECT -id, name, amount FROM source",
    "UPDATE": "UPDATE source SET amount = 1, name = code",
    "UPDATE with a join": "UPDATE t SET amount = s.amount, name = s.code FROM target t JOIN source s ON s.id = t.id",
    "DELETE": "DELETE source WHERE id IN (SELECT id FROM target)",
    "MERGE": """MERGE target t USING source s ON s.id = t.id WHEN MATCHED THEN UPDATE SET amount = s.amount
        WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.name, s.amount);""",
}


def _script(sql: str, lab: Lab, rows: int) -> Work:
    service = lab.service("db", "AzureSqlDatabase")

    def script(text: str) -> list[dict[str, object]]:
        return [activity("SQL", "Script", {"scripts": [{"type": "NonQuery", "text": text}]}, linkedServiceName=service)]

    lab.file("db.sql", _SET_UP.format(rows=rows))
    run(lab, script("SELECT 1"))
    return Work(script(sql))


def probes() -> Iterator[Probe]:
    for value in _VALUES:
        yield Probe(value, partial(_script, f"SELECT {value} AS result INTO #results FROM source"), "values")
    for name, sql in _STATEMENTS.items():
        yield Probe(name, partial(_script, sql), "statements")
