"""Power Query flows, through the command line."""

from datetime import date
from decimal import Decimal

import pytest

from tests.dataflows.flows import files, put, rows
from tests.harness import activity, cli, reference

# Nothing listens at this address, and nothing may try it.
OPENING = (
    'AdfDoc = AzureStorage.DataLakeContents("https://127.0.0.1:9/data/x.csv?sig=hidden"), '
    'Csv = Csv.Document(AdfDoc, [Delimiter = ",", Encoding = TextEncoding.Utf8])'
)
PROMOTED = f"let {OPENING}, Promoted = Table.PromoteHeaders(Csv, [PromoteAllScalars = true]) in Promoted"
BOATS = "name,hull,metres,port\nAda,wood,7.5,1\nBea,steel,12,2\nCid,,9,1\nDot,steel,long,\n"
PORTS = "id,town\n1,Leith\n2,Oban\n3,Wick\n"
BY_TOWN = """let
    Typed = Table.TransformColumnTypes(Boats, {{"metres", type number}}),
    #"Not wood" = Table.SelectRows(Typed, each [hull] <> "wood" and [metres] > 8),
    Joined = Table.NestedJoin(#"Not wood", {"port"}, Ports, {"id"}, "Ports"),
    Expanded = Table.ExpandTableColumn(Joined, "Ports", {"town"}, {"Ports.town"}),
    Grouped = Table.Group(Expanded, {"Ports.town"}, {{"total metres", each List.Sum([metres]), type nullable text}})
in Table.Sort(Grouped, {{"Ports.town", Order.Descending}})"""
TOWNS = [{"Ports.town": "Oban", "total metres": 12.0}, {"Ports.town": "Leith", "total metres": 9.0}]


def dataset(lab, name, kind="Parquet", **properties):
    lake = lab.service("lake", "AzureBlobFS", {"url": "https://example.dfs.core.windows.net"})
    location = {"type": "AzureBlobFSLocation", "fileSystem": "data", "folderPath": name}
    return lab.dataset(name, kind, lake, {"location": location, **properties})


def sink(lab, name="Out", script=""):
    return {"name": name, "dataset": dataset(lab, name), "script": script}


def add_flow(lab, query, more="", opening=PROMOTED, header=True, **properties):
    """A flow over the delimited files Boats and Ports."""
    sources = [
        {"name": name, "dataset": dataset(lab, name, "DelimitedText", firstRowAsHeader=header), "script": script}
        for name, script in (("Boats", "source(allowSchemaDrift: true) ~>  Boats"), ("Ports", ""))
    ]
    script = f"section Section1;\r\nshared Boats = {opening};\r\nshared Ports = {opening};\r\n"
    script += f"shared UserQuery = {query};\r\n{more}"
    properties = {"sources": sources, "script": script, **properties}
    lab.add("dataflow", "flow", {"type": "WranglingDataFlow", "typeProperties": properties})


def add_pipeline(lab, **settings):
    settings = {"dataflow": reference("DataFlow", "flow"), **settings}
    lab.pipeline("main", [activity("Flow", "ExecuteWranglingDataflow", settings)])


def run(lab, query, **options):
    add_flow(lab, query, **options)
    add_pipeline(lab, sinks={"UserQuery": sink(lab)})
    return lab.start("main")


@pytest.fixture
def boats(lab):
    lab.file("lake/data/Boats/a.csv", BOATS)
    lab.file("lake/data/Ports/a.csv", PORTS)
    return lab


@pytest.mark.parametrize("place", ["queries", "sinks", "flow"])
def test_a_flow_runs_wherever_its_sink_is_kept(boats, place):
    out = sink(boats, script="sink(allowSchemaDrift: true,\n\tformat: 'parquet') ~> Out")
    add_flow(boats, BY_TOWN, **({"sinks": [out]} if place == "flow" else {}))
    listed = {"queries": [{"queryName": "UserQuery", "dataflowSinks": [out]}]}
    add_pipeline(boats, **{"queries": listed, "sinks": {"sinks": {"UserQuery": out}}, "flow": {"queries": []}}[place])
    result = boats.start("main")
    assert result.output("Flow")["runStatus"]["metrics"]["Out"]["rowsWritten"] == 2
    assert rows(boats, "Out") == TOWNS
    (warning,) = result["warnings"]
    assert "'metres'" in warning["message"] and "'long'" in warning["message"]
    edges = cli("lineage", boats.factory, "--json").json["edges"]
    assert sorted((edge["from"], edge["to"]) for edge in edges) == [("Boats", "Out"), ("Ports", "Out")]


def test_each_query_has_its_own_sinks(boats):
    more = 'shared #"First boat" = Table.FirstN(UserQuery, 1); shared Unused = Table.Transpose(Boats);'
    add_flow(boats, 'Table.SelectColumns(Boats, "name")', more)
    ends = {"UserQuery": ["A", "B"], "First boat": ["C"], "Ports": ["D"]}
    queries = [{"queryName": key, "dataflowSinks": [sink(boats, one) for one in names]} for key, names in ends.items()]
    add_pipeline(boats, queries=queries)
    boats.start("main").output("Flow")
    assert [len(rows(boats, name)) for name in "ABCD"] == [4, 4, 1, 3]


def test_preview_shows_the_result_or_a_step(boats):
    add_flow(boats, BY_TOWN)
    assert boats.cli("preview", boats.factory, "flow", "--json").json["rows"] == TOWNS
    step = boats.cli("preview", boats.factory, "flow", "--at", "UserQuery.Not wood", "--json").json
    assert [row["name"] for row in step["rows"]] == ["Bea", "Cid"]


def test_try_makes_up_the_columns_that_the_queries_read(lab):
    add_flow(lab, BY_TOWN)
    add_pipeline(lab, sinks={"UserQuery": sink(lab)})
    (tried,) = cli("try", lab.factory, "--json").json["pipelines"]
    assert (tried["outcome"], tried["warnings"]) == ("clean", [])
    assert tried["rowsWritten"] > 0


def test_validate_points_at_each_unsupported_token(boats):
    query = """let
    A = Table.AddColumn(Boats, "a", each Text.Split([name], " ")),
    B = Table.Transpose(A),
    C = Table.Pivot(B, List.Distinct(B[hull]), "hull", "metres"),
    D = Table.TransformColumnTypes(C, {{"a", type time}}),
    E = Table.AddColumn(D, "e", each try 1 otherwise 2)
in Table.Join(E, "a", Web.Contents("https://127.0.0.1:9/?sig=hidden"), "a")"""
    add_flow(boats, query)
    add_pipeline(boats, sinks={"UserQuery": sink(boats)})
    places = ["5, column 42, at `Text.Split`", "6, column 9, at `Table.Transpose`", "7, column 24, at `List.Distinct`"]
    places += ["8, column 51, at `time`", "9, column 38, at `try`", "10, column 23, at `Web.Contents`"]
    problems = boats.problems()
    assert sorted(problem.split(": ")[1] for problem in problems) == sorted(f"line {place}" for place in places)
    assert "hidden" not in str(problems)
    assert boats.cli("run", boats.factory, "main").code == 2


def doubled(first, step):
    steps = ", ".join(f"A{n + 1} = {step.replace('X', f'A{n}')}" for n in range(50))
    return f"let A0 = {first}, {steps} in Table.SelectColumns(Boats, A50)"


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("let A = Boats in", "Expected an expression"),
        ('Table.SelectRows(Boats, each [a] = "open)', "Expected an expression"),
        ("let A = B, B = A in A", "refers to itself"),
        ("let F = (x) => @F(x) in F(Boats)", "calls itself"),
        ("(" * 5000 + "Boats" + ")" * 5000, "nests too deeply"),
        ("Baots", "Did you mean 'Boats'"),
        ("1 + 1", "is not a table"),
        ('Table.NestedJoin(Boats, "port", Ports, "id", "P")', "followed at once by Table.ExpandTableColumn"),
        ("Table.PromoteHeaders(Boats)", "firstRowAsHeader"),
        (doubled('"text"', "X & X"), "too large"),
        (doubled('"text"', "Text.Combine({X, X})"), "too large"),
        (doubled("{1}", "X & X"), "too large"),
        (doubled("{1}", "{X, X}"), "too large"),
    ],
    ids=range(13),
)
def test_a_broken_script_is_refused(lab, query, message):
    add_flow(lab, query)
    add_pipeline(lab, sinks={"UserQuery": sink(lab)})
    assert message in " ".join(lab.problems())


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ('Table.RemoveColumns(Boats, "Name")', "There is no column 'Name'. Did you mean 'name'?"),
        ("Table.SelectRows(Boats, each [metres] > 8)", "at `>`: These values must have one type"),
        ('Table.Join(Boats, "port", Boats, "port", JoinKind.LeftOuter)', "Two columns would be named"),
        ('Table.DuplicateColumn(Boats, "hull", "Name")', "differ only in case"),
        ('Table.Pivot(Table.SelectColumns(Boats, {"hull", "name"}), {"steel"}, "hull", "name")', "several values"),
    ],
    ids=range(5),
)
def test_a_query_that_does_not_fit_its_data_writes_nothing(boats, query, message):
    assert message in run(boats, query)["message"]
    assert not files(boats, "Out")


def test_text_that_depends_on_another_culture_is_not_guessed_at(boats):
    query = 'Table.TransformColumnTypes(Boats, {"metres", type number})'
    assert "'7.5' depends on the culture" in run(boats, query, documentLocale="de-DE")["message"]


def test_columns_without_a_header_are_numbered(boats):
    query = 'Table.Range(Table.SelectColumns(Ports, "Column2"), 1, 1)'
    run(boats, query, opening=f"let {OPENING} in Csv", header=False).output("Flow")
    assert rows(boats, "Out") == [{"Column2": "Leith"}]


def test_it_reads_and_writes_tables(lab):
    lab.file("db.sql", "CREATE TABLE dbo.fees (id int, fee decimal(9,2)); INSERT dbo.fees VALUES (1, 0.1), (1, 0.2);")
    service = lab.service("db", "AzureSqlDatabase", {"connectionString": "Server=none"})
    fees, sums = (
        lab.dataset(one, "AzureSqlTable", service, {"schema": "dbo", "table": one}) for one in ("fees", "sums")
    )
    script = """section Section1;
    shared fees = let AdfDoc = Sql.Database("127.0.0.1,9", "db"), T = AdfDoc{[Schema="dbo",Item="x"]}[Data] in T;
    shared UserQuery = Table.Group(fees, {"id"}, {{"fee", each Text.From(List.Sum([fee]))}});"""
    properties = {"sources": [{"name": "fees", "dataset": fees}], "script": script}
    lab.add("dataflow", "flow", {"type": "WranglingDataFlow", "typeProperties": properties})
    add_pipeline(lab, sinks={"UserQuery": {"name": "sums", "dataset": sums}})
    lab.start("main").output("Flow")
    found = cli("sql", lab.factory, "db", "SELECT * FROM dbo.sums", "--local", lab.local, "--json").json
    assert found == [{"id": 1, "fee": "0.3"}]


def computed(lab, table, queries):
    """Each query's rows, as tuples, from one run over the Parquet source T."""
    put(lab, "T/rows.parquet", table)
    script = "section S;" + "".join(f"shared Q{index} = {query};\n" for index, query in enumerate(queries))
    properties = {"sources": [{"name": "T", "dataset": dataset(lab, "T")}], "script": script}
    lab.add("dataflow", "flow", {"type": "WranglingDataFlow", "typeProperties": properties})
    add_pipeline(lab, sinks={f"Q{index}": sink(lab, f"Out{index}") for index in range(len(queries))})
    lab.start("main").output("Flow")
    return {query: [tuple(row.values()) for row in rows(lab, f"Out{index}")] for index, query in enumerate(queries)}


# Over t = "a|b'ß" and null, n = 2.5 and null, i = -7 and null, and d = 31 January 2024 and null.
VALUES = {
    '[t] <> "x"': (True, True),
    "[t] = null": (False, True),
    "[n] < 3": (True, None),
    "[n] < 3 or true": (True, True),
    '[t] & "!"': ("a|b'ß!", None),
    '[t] ?? "{0}#(tab)"""': ("a|b'ß", '{0}\t"'),
    '[i] = "-7"': (False, False),
    'if [n] > 1 then "big" else "other"': ("big", "other"),
    "[i] / 2": (-3.5, None),
    "[n] / 0": (float("inf"), None),
    "Number.Mod([i], 2)": (-1, None),
    "Number.IntegerDivide([i], 2)": (-3, None),
    "Number.Round([n])": (2, None),
    "Number.Round([n] + 1)": (4, None),
    "Number.Round(-[n], 0, RoundingMode.Up)": (-2, None),
    "Number.RoundUp([n] - 1.4, 2)": (1.1, None),
    "Number.Round([i] * 5, -1)": (-40, None),
    "Int64.From([n])": (2, None),
    'Int64.From("9007199254740993")': (2**53 + 1,) * 2,
    'Int64.From("9,007,199,254,740,993.0")': (2**53 + 1,) * 2,
    'Int64.From("-2.5") * 10 + Int64.From("3.5")': (-16, -16),
    'Currency.From("123456789012345.67885")': (Decimal("123456789012345.6788"),) * 2,
    'Int64.From("9007199254740993.00")': (2**53 + 1,) * 2,
    'Number.From("$1,234.5")': (1234.5,) * 2,
    "Text.From([n] * 2)": ("5", None),
    "Text.From([d])": ("1/31/2024", None),
    'Text.PositionOf([t], "b")': (2, None),
    'Text.PositionOf([t] & "a", "a", Occurrence.Last)': (5, None),
    'Text.PositionOf([t], "z")': (-1, None),
    "Text.Middle([t], 3, 9)": ("'ß", None),
    "Text.Upper([t])": ("A|B'ß", None),
    'Text.PadStart([t], 7, "0")': ("00a|b'ß", None),
    'Text.Remove([t], {"a".."z"})': ("|'ß", None),
    'Text.ReplaceRange([t], 1, 1, "--")': ("a--b'ß", None),
    "if Text.Length([t]) > 9 then Text.RemoveRange([t], 9) else [t]": ("a|b'ß", None),
    'Text.Contains([t], "B", Comparer.OrdinalIgnoreCase)': (True, None),
    "Date.AddMonths([d], 1)": (date(2024, 2, 29), None),
    "Date.DayOfWeek([d])": (3, None),
    "Date.DayOfWeek([d], Day.Monday)": (2, None),
    "Date.WeekOfYear([d])": (5, None),
    "Date.MonthName([d])": ("January", None),
    "Date.IsInPreviousNYears([d], 500)": (True, None),
    "Duration.Days([d] - #date(2023, 12, 31))": (31, None),
    "[d] + #duration(1, 2, 0, 0)": (date(2024, 2, 1), None),
    'Date.From("3/4/21")': (date(2021, 3, 4),) * 2,
    'Date.FromText("4 Okt 2021", [Format = "d MMM yyyy", Culture = "de-DE"])': (date(2021, 10, 4),) * 2,
    'Time.Hour(DateTime.From("3/4/2021 5:06 PM"))': (17, 17),
}


def test_values_follow_the_rules_of_m(lab):
    query = "T"
    for index, expression in enumerate(VALUES):
        query = f'Table.AddColumn({query}, "v{index}", each {expression})'
    table = {"t": ["a|b'ß", None], "n": [2.5, None], "i": [-7, None], "d": [date(2024, 1, 31), None]}
    found = list(zip(*computed(lab, table, [query])[query], strict=True))[len(table) :]
    assert dict(zip(VALUES, found, strict=True)) == VALUES


OTHER = '#table(type table [j = nullable text, w = number], {{"a", 10}, {null, 20}, {"z", 30}})'
TABLES = {
    'Table.Sort(T, {"k", {"v", Order.Descending}})': [(None, 4), ("a", 3), ("a", 1), ("b", None)],
    'Table.MaxN(T, "v", 2)': [(None, 4), ("a", 3)],
    "Table.Skip(T, 3)": [(None, 4)],
    'Table.Distinct(T, "k")': [("a", 1), ("b", None), (None, 4)],
    'Table.Group(T, "k", {{"s", each List.Sum([v])}, {"c", each List.Count([v])}, {"l", each List.Last([v])}})': [
        ("a", 4, 2, 3),
        ("b", None, 1, None),
        (None, 4, 1, 4),
    ],
    'Table.Group(T, {}, {"m", each List.Sum([v]) / Table.RowCount(_)})': [(2,)],
    'Table.Pivot(T, {"a", "b", "c"}, "k", "v", List.Sum)': [(4, None, None)],
    f'Table.Join(T, "k", {OTHER}, "j")': [("a", 1, "a", 10), ("a", 3, "a", 10), (None, 4, None, 20)],
    f'Table.Join(T, "k", {OTHER}, "j", JoinKind.RightAnti, null, {{Value.NullableEquals}})': [
        (None, None, None, 20),
        (None, None, "z", 30),
    ],
    f'Table.Skip(Table.Combine({{T, {OTHER}}}, {{"v", "w"}}), 5)': [(None, 20), (None, 30)],
    'Table.FirstN(Table.ReplaceValue(T, null, 0, Replacer.ReplaceValue, {"v"}), 2)': [("a", 1), ("b", 0)],
    'Table.FirstN(Table.ReorderColumns(Table.RenameColumns(T, {{"k", "v"}, {"v", "k"}}), {"k", "v"}), 1)': [(1, "a")],
}


def test_tables_follow_the_rules_of_m(lab):
    assert computed(lab, {"k": ["a", "b", "a", None], "v": [1, None, 3, 4]}, list(TABLES)) == TABLES
