"""File sources and sinks."""

import gzip
import json
import os
import subprocess
import sys
import threading
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from activities.dataflow.execution import Execution
from shared.stores.local import LocalStore
from tests.dataflows.flows import PARQUET, add_flow, around, execute, files, put, rows, run_flow
from tests.harness import expression, reference

CSV = "format: 'delimited', fileSystem: 'data', columnNamesAsHeader: true, allowSchemaDrift: true"


def one_file(stream, name="out.csv", more=""):
    return f"{stream} sink({CSV}, folderPath: 'out', partitionFileNames: ['{name}'], partitionBy('hash', 1){more}) ~> o"


def test_datasets_with_parameters_and_declared_types(any_lab):
    lab = any_lab
    lake = lab.service("lake", "AzureBlobFS", {"url": "https://example.dfs.core.windows.net"})
    location = {"fileSystem": "data", "folderPath": expression("@dataset().folder")}
    properties = {"location": location, "firstRowAsHeader": True, "columnDelimiter": ";"}
    csv = lab.dataset("csv", "DelimitedText", lake, properties, parameters={"folder": {"type": "string"}})
    lab.file("lake/data/in/a.csv", "id;day;price;extra\n1;31/01/2024;$1,200.5;x\nbad;;$20000000;y\n")
    lab.file("lake/data/in/_SUCCESS", "")
    script = """source(output(id as short, day as date 'dd/MM/yyyy', price as double '$#,###.#', absent as string),
            allowSchemaDrift: false) ~> src
        src sink(partitionFileNames: ['all.csv'], partitionBy('hash', 1), dateFormat: ['d MMM yyyy']) ~> dst"""
    add_flow(lab, script, src={"dataset": csv}, dst={"dataset": csv})
    step = execute()
    lab.pipeline("main", [step])
    assert "datasetParameters gives no value to 'folder'" in lab.problems()[0]
    step["typeProperties"]["dataflow"]["datasetParameters"] = {
        "src": {"folder": "in"},
        "dst": {"folder": expression("@concat('o', 'ut')")},
    }
    assert lab.run([step]).output("Flow")["runStatus"]["metrics"]["dst"]["rowsWritten"] == 2
    assert files(lab, "out") == {"all.csv": b"id;day;price;absent\n1;31 Jan 2024;1200.5;\n;;2.0E7;\n"}


def test_wildcards_drift_file_names_and_moving(lab):
    lab.file("lake/data/in/y=2023/a.csv", "id,zip\n1,007\n")
    lab.file("lake/data/in/y=2024/deep/b.csv", "flag,ID\ntrue,40000\n")
    lab.file("lake/data/in/y=2024/c.txt", "id\n3\n")
    script = f"""source({CSV}, wildcardPaths: ['in/**/*.{{csv,tsv}}'], rowUrlColumn: 'file', partitionRootPath: 'in',
            inferDriftedColumnTypes: true, moveFiles: ['in', 'done']) ~> src
        src sink({PARQUET}, folderPath: 'out') ~> dst"""
    run_flow(lab, script).output("Flow")
    assert rows(lab, "out") == [
        {"id": 1, "zip": "007", "flag": None, "file": "/in/y=2023/a.csv", "y": 2023},
        {"id": 40000, "zip": None, "flag": True, "file": "/in/y=2024/deep/b.csv", "y": 2024},
    ]
    assert [list(files(lab, folder)) for folder in ("in", "done")] == [
        ["y=2024/c.txt"],
        ["y=2023/a.csv", "y=2024/deep/b.csv"],
    ]
    assert "No file was found at 'data/in/**/*.{csv,tsv}'" in lab.start("main").error("Flow")
    run_flow(lab, script.replace("infer", "ignoreNoFilesFound: true, infer")).output("Flow")


def test_a_failed_flow_purges_and_clears_nothing(lab):
    lab.file("lake/data/in/a.csv", "n\n2147483647\n")
    lab.file("lake/data/out/old.csv", "kept")
    before = files(lab)
    script = f"""source(output(n as integer), {CSV}, folderPath: 'in', purgeFiles: true) ~> src
        src derive(n = n + 1) ~> next
        {one_file("next", more=", truncate: true")}"""
    assert "Overflow" in run_flow(lab, script).error("Flow")
    assert files(lab) == before
    run_flow(lab, script.replace("n + 1", "n - 1")).output("Flow")
    assert files(lab) == {"out/out.csv": b"n\n2147483646\n"}


def test_headerless_text_validate_schema_and_limit(lab):
    lab.file("lake/data/in/a.csv", "skipped\n1,x\n2,y\n3,z\n")
    source = "source(output(n as integer), format: 'delimited', fileSystem: 'data', folderPath: 'in', skipLines: 1"
    run_flow(lab, f"{source}, limit: 2, allowSchemaDrift: true) ~> s\n{one_file('s', more=', quoteAll: true')}")
    assert files(lab, "out")["out.csv"].splitlines()[1:] == [b'"1","x"', b'"2","y"']
    failed = run_flow(lab, f"{source}, columnNamesAsHeader: true, validateSchema: true) ~> s\n{one_file('s')}")
    assert "source 's': validateSchema is on, and the data has no column 'n'." in failed.error("Flow")


def test_json_in_and_out(lab):
    lab.file("lake/data/in/a.json", '[{"id": "1", "tags": [{"k": "a"}], "more": {"x": 1.5}}, {"id": 2, "late": true}]')
    script = """source(output(id as integer, tags as (k as string)[]), format: 'json', fileSystem: 'data',
            folderPath: 'in', documentForm: 'arrayOfDocuments', allowSchemaDrift: true) ~> src
        src derive(first = tags[1].k) ~> derived
        derived sink(format: 'json', fileSystem: 'data', folderPath: 'out', compressionType: 'gzip') ~> dst"""
    run_flow(lab, script).output("Flow")
    written = files(lab, "out")
    assert [name[:11] + name[47:] for name in written] == ["_SUCCESS", "part-00000--c000.json.gz"]
    documents = [json.loads(line) for line in gzip.decompress(list(written.values())[1]).splitlines()]
    assert [{key: value for key, value in one.items() if value is not None} for one in documents] == [
        {"id": 1, "tags": [{"k": "a"}], "more": {"x": 1.5}, "first": "a"},
        {"id": 2, "late": True},
    ]


def test_an_xml_element_that_occurs_once_is_an_array_too(lab):
    lab.file("lake/data/in/a.xml", '<r><i id="1"><v>a</v></i><i id="2"><v>b</v><v>c</v></i></r>')
    lab.file("lake/data/in/b.xml", '<r><i id="3"/></r>')
    script = f"""source(output(r as (i as ({{@id}} as integer, v as string[])[])), format: 'xml', fileSystem: 'data',
            folderPath: 'in') ~> src
        src foldDown(unroll(r.i), mapColumn(id = r.i.{{@id}}, v = r.i.v)) ~> items
        items sink({PARQUET}, folderPath: 'out') ~> dst"""
    run_flow(lab, script).output("Flow")
    assert rows(lab, "out") == [{"id": 1, "v": ["a"]}, {"id": 2, "v": ["b", "c"]}, {"id": 3, "v": None}]


def test_a_sink_without_schema_drift_leaves_drifted_columns_out(lab):
    lab.file("lake/data/in/a.csv", "a,b\n1,2\n")
    sink = "s sink(format: 'parquet', fileSystem: 'data', folderPath: 'out', allowSchemaDrift: false) ~> o"
    run_flow(lab, f"source(output(a as long), {CSV}, folderPath: 'in') ~> s\n{sink}").output("Flow")
    assert rows(lab, "out") == [{"a": 1}]
    assert "allowSchemaDrift is off" in run_flow(lab, f"source({CSV}, folderPath: 'in') ~> s\n{sink}").error("Flow")


def test_file_lists_and_modification_times(lab):
    for name, modified in (("a", 1000), ("b", 2000), ("c", 3000)):
        os.utime(lab.file(f"lake/data/in/{name}.csv", f"n\n{name}\n"), (modified, modified))
    lab.file("lake/data/list.txt", "in/c.csv\r\nin/a.csv\r\n")
    for options, expected in (
        ("fileName: 'list.txt', fileList: true", b"n\nc\na\n"),
        (
            "folderPath: 'in', modifiedAfter: (toTimestamp(2000000L)), modifiedBefore: (toTimestamp(3000000L))",
            b"n\nb\n",
        ),
    ):
        run_flow(lab, f"source({CSV}, {options}) ~> s\n{one_file('s')}").output("Flow")
        assert files(lab, "out") == {"out.csv": expected}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("partitionBy('roundRobin', 2), filePattern: 'p[n].csv'", {"p1.csv": "k,n a/b,1 ,3", "p2.csv": "k,n c,2"}),
        (
            "partitionBy('range', 2, n > 9, n <= 9), partitionFileNames: ['x.csv', 'y.csv']",
            {"x.csv": "k,n", "y.csv": "k,n a/b,1 c,2 ,3"},
        ),
        (
            "partitionBy('key', 0, k), filePattern: 'f.csv'",
            {"k=a%2Fb/f.csv": "n 1", "k=c/f.csv": "n 2", "k=__HIVE_DEFAULT_PARTITION__/f.csv": "n 3"},
        ),
    ],
)
def test_partitioned_output(lab, options, expected):
    steps = f"src sink({CSV}, folderPath: 'out', {options}) ~> dst"
    run_flow(lab, around(lab, steps, [], src={"k": ["a/b", "c", None], "n": [1, 2, 3]})).output("Flow")
    assert {name: " ".join(data.decode().split()) for name, data in files(lab, "out").items()} == expected


def test_files_named_by_a_column_stay_in_the_store(lab):
    steps = f"src sink({CSV}, rowUrlColumn: 'path') ~> dst"
    run_flow(lab, around(lab, steps, [], src={"path": ["out/a", "out/b", "out/a"], "n": [1, 2, 3]})).output("Flow")
    assert files(lab, "out") == {"a": b"n\n1\n3\n", "b": b"n\n2\n"}
    error = run_flow(lab, around(lab, steps, [], src={"path": ["out/0", "x/../../../a"], "n": [1, 2]})).error("Flow")
    assert "may not contain '..'" in error
    assert list(files(lab, "out")) == ["a", "b"]


OVERWRITE = f"""source({PARQUET}, folderPath: 'both') ~> src
    src derive(n = n + 1) ~> next
    next sink({PARQUET}, folderPath: 'both', truncate: true) ~> again
    src sink({PARQUET}, folderPath: 'copy') ~> copy"""


def test_a_repeated_task_overwrites_its_source_once(lab, monkeypatch):
    """The first delivery dies between its two commits, and a third comes after all is done."""
    put(lab, "both/old/rows.parquet", {"n": [1]})
    commit, run, commits = LocalStore.commit, Execution.run, []

    def dying(store, token):
        commits.append(token)
        if len(commits) == 3:  # the first sink's file and its _SUCCESS are in place
            raise SystemExit
        commit(store, token)

    def thrice(execution):
        with pytest.raises(SystemExit):
            run(execution)
        run(Execution(execution._call))
        return run(Execution(execution._call))

    monkeypatch.setattr(LocalStore, "commit", dying)
    monkeypatch.setattr(Execution, "run", thrice)
    metrics = run_flow(lab, OVERWRITE).output("Flow")["runStatus"]["metrics"]
    assert [one["rowsWritten"] for one in metrics.values()] == [1, 1]
    assert (rows(lab, "both"), rows(lab, "copy")) == ([{"n": 2}], [{"n": 1}])
    assert len(files(lab)) == 4


def test_a_later_sink_reads_what_an_earlier_one_wrote(lab):
    steps = f"""source({PARQUET}, folderPath: 'mid') ~> mid
        mid sink({PARQUET}, folderPath: 'end', saveOrder: 2) ~> second
        src sink({PARQUET}, folderPath: 'mid', saveOrder: 1) ~> first"""
    run_flow(lab, around(lab, steps, [], src={"n": [1]})).output("Flow")
    assert rows(lab, "end") == [{"n": 1}]


def test_continue_on_error(lab):
    steps = f"src sink({CSV}, folderPath: '', rowUrlColumn: 'path') ~> bad"
    failed = run_flow(
        lab, around(lab, steps, ["src"], src={"path": [".."], "n": [1]}), settings={"continueOnError": True}
    )
    assert "sink 'bad'" in failed.error("Flow")
    assert rows(lab, "sink0") == [{"path": "..", "n": 1}]


def test_a_damaged_file_is_named(lab):
    lab.file("lake/data/in/a.csv", "a,b\n" + "1,2\n" * 600_000 + "1,2,3\n")
    error = run_flow(lab, f"source({CSV}, folderPath: 'in') ~> s\n{one_file('s')}").error("Flow")
    assert "data/in/a.csv" in error
    assert list(files(lab)) == ["in/a.csv"]


@pytest.mark.parametrize(("more", "batches"), [("", [None]), (", rowUrlColumn: 'file'", [None, ["n", "at"]])])
def test_large_parquet_is_read_by_duckdb_or_by_column(lab, monkeypatch, more, batches):
    """Arrow reads only the small file, unless it must add a column."""
    asked, read = [], pq.ParquetFile.iter_batches
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", lambda *a, **k: asked.append(a[3]) or read(*a, **k))
    at = pa.array([1_000_001_000, None], pa.timestamp("ns", "Asia/Tokyo"))
    put(lab, "it's/a.parquet", {"n": [5, 4], "wide": [os.urandom(1 << 20), b""], "at": at})
    put(lab, "it's/b.parquet", {"n": [3, 2], "wide": [b"", b""], "at": at})
    script = f"""source({PARQUET}, folderPath: ('it\\'' + lower('S')){more}) ~> src
        src aggregate(all = collect(n), at = toString(first(at))) ~> out
        out sink({PARQUET}, folderPath: 'out') ~> dst"""
    metrics = run_flow(lab, script).output("Flow")["runStatus"]["metrics"]
    assert (asked, metrics["dst"]["sources"]) == (batches, {"src": {"rowsRead": 4}})
    assert rows(lab, "out") == [{"all": [5, 4, 3, 2], "at": "1970-01-01 00:00:01.000001"}]


def test_numbers_in_large_text_convert_alike_in_every_batch(lab):
    lab.file("lake/data/in/a.csv", "n,x,d\n" + "1,0.5,1\n" * 900_000 + "2.9,bad,1.005\n,1e1,1000\n")
    script = f"""source(output(n as short, x as double, d as decimal(5,2)), {CSV}, folderPath: 'in') ~> src
        src aggregate(n = sum(n), x = sum(x), d = toString(sum(d)), known = count(n, x)) ~> out
        out sink({PARQUET}, folderPath: 'out') ~> dst"""
    run_flow(lab, script).output("Flow")
    assert rows(lab, "out") == [{"n": 900_002, "x": 450_010, "d": "900001.01", "known": 900_000}]


def test_a_flow_larger_than_its_memory_spills(lab, monkeypatch):
    monkeypatch.setenv("HEADRACE_DATAFLOW_MEMORY", "100MB")
    count = 1_000_000
    steps = """src derive(text = lpad(toString(n * 7919 % 1000003), 200, 'x')) ~> wide
        wide aggregate(groupBy(text), n = sum(n)) ~> grouped
        grouped aggregate(groups = count(), total = sum(n), letters = sum(length(text))) ~> out"""
    run_flow(lab, around(lab, steps, src={"n": pa.arange(0, count)})).output("Flow")
    assert rows(lab, "sink0") == [{"groups": count, "total": count * (count - 1) // 2, "letters": 200 * count}]
    monkeypatch.setenv("HEADRACE_DATAFLOW_MEMORY", "lots")
    assert "HEADRACE_DATAFLOW_MEMORY must be a size" in lab.start("main").error("Flow")


def test_a_timeout_interrupts_a_query(lab, monkeypatch):
    """The join would run for hours."""
    finished = threading.Event()

    def watched(execution, run=Execution.run):
        try:
            return run(execution)
        finally:
            finished.set()

    monkeypatch.setattr(Execution, "run", watched)
    steps = """a, b join(md5(toString(x * y)) == 'never', joinType: 'cross') ~> joined
        joined aggregate(n = count()) ~> out"""
    add_flow(lab, around(lab, steps, a={"x": pa.arange(0, 100_000)}, b={"y": pa.arange(0, 100_000)}))
    assert lab.run([execute(policy={"timeout": "00:00:01"})]).statuses["Flow"] == "TimedOut"
    assert finished.wait(60)
    assert not files(lab, "sink0")


def test_blob_storage(lab, azurite):
    from azure.storage.blob import BlobServiceClient

    name = f"flow{time.time_ns()}"
    container = BlobServiceClient.from_connection_string(azurite).create_container(name)
    container.upload_blob("in/a.csv", "n\n1\n2\n")
    container.upload_blob("out/old.csv", "n\n0\n")
    blob = {"linkedService": lab.service("blob", "AzureBlobStorage", {"connectionString": azurite}, real=True)}
    text = f"format: 'delimited', container: '{name}', columnNamesAsHeader: true"
    script = f"""source(output(n as integer), {text}, wildcardPaths: ['in/*.csv'], moveFiles: ['in', 'done']) ~> src
        src sink({text}, folderPath: 'out', filePattern: 'new.csv', truncate: true) ~> dst
        src sink(format: 'delta', container: '{name}', folderPath: 'table') ~> delta
        source(format: 'delta', container: '{name}', folderPath: 'table') ~> back
        back sink({PARQUET}, folderPath: 'out', saveOrder: 2) ~> local"""
    run_flow(lab, script, src=blob, dst=blob, delta=blob, back=blob).output("Flow")
    assert [one for one in container.list_blob_names() if not one.startswith("table/")] == ["done/a.csv", "out/new.csv"]
    assert container.download_blob("out/new.csv").readall() == b"n\n1\n2\n"
    assert rows(lab, "out") == [{"n": 1}, {"n": 2}]


def test_validate_names_what_is_not_supported(lab):
    script = f"""source({CSV}, enableCdc: true, shuffle: 1) ~> a
        source(format: 'cdm', entity: 'x') ~> b
        a, b join(fuzzyCompare(x, y, 60), matchType: 'fuzzy') ~> j
        j call(output(body as string)) ~> c
        c derive(d = toDate(x, 'yyyy-QQ'), h = md5(byName('x')), e = left(x)) ~> d
        d sink({CSV}, preCommands: ['rm /x'], errorHandlingOption: 'allErrors') ~> s"""
    add_flow(lab, script)
    lab.add("dataflow", "query", {"type": "WranglingDataFlow", "typeProperties": {"script": "section Section1;"}})
    query = {**execute(), "name": "Query", "typeProperties": {"dataflow": reference("DataFlow", "query")}}
    lab.pipeline("main", [execute(), query])
    problems = lab.problems()
    expected = [
        "enableCdc",
        "shuffle",
        "'cdm'",
        "fuzzyCompare()",
        "matchType",
        "call 'c'",
        "letter 'Q'",
        "left() takes",
    ]
    expected += ["preCommands", "errorHandlingOption", "has no sink"]
    assert [sum(part in problem for problem in problems) for part in expected] == [1] * len(problems)
    assert "may not give the digest that ADF gives" in lab.cli("validate", lab.factory, "--json").out
    assert lab.cli("run", lab.factory, "main").code == 2


def test_validate_loads_neither_duckdb_nor_arrow(lab):
    add_flow(lab, OVERWRITE)
    lab.pipeline("main", [execute()])
    code = "import sys; from headrace.main import main; "
    code += "sys.exit(main(sys.argv[1:]) or bool({'duckdb', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code, "validate", lab.factory], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("nope filter(true()) ~> out", "reads 'nope', which does not exist"),
        ("out filter(true()) ~> out", "form a cycle"),
        ("src filter(n) ~> out", "filter 'out': A condition must be true or false"),
        ("src aggregate(groupBy(k), m = n) ~> out", "'m' uses a column that is not grouped by"),
        ("src, src join(true(), joinType: 'cross') ~> out", "Several columns are named 'k'"),
    ],
)
def test_a_wrong_flow_is_explained(lab, steps, message):
    add_flow(lab, around(lab, steps, src={"k": [1], "n": [1]}))
    lab.pipeline("main", [execute()])
    assert message in (" ".join(lab.problems()) or lab.start("main").error("Flow"))


def test_an_empty_string_is_not_written_as_a_null(lab):
    put(lab, "in/rows.parquet", {"id": [1, 2, 3], "text": ["", None, "x"]})
    run_flow(lab, f"source({PARQUET}, folderPath: 'in') ~> src\n{one_file('src')}").output("Flow")
    assert files(lab, "out") == {"out.csv": b'id,text\n1,""\n2,\n3,x\n'}
