"""Between any source and any sink, an awkward value arrives equal or the Copy fails.

Sources are filled and sinks are read by other libraries than Headrace. Each pair gets one kind of value, or with
HEADRACE_TEST_SEED set, all kinds.
"""

import csv as csv_module
import io
import json
import os
import random
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import NamedTuple
from uuid import uuid4

import fastavro
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from lxml import etree
from pyarrow import orc

from tests.copy.builders import copy, files
from tests.databases import conftest as databases
from tests.databases.conftest import mariadb_port  # noqa: F401
from tests.databases.engines import Engine
from tests.mongodb.conftest import Mongo, mongod  # noqa: F401

SEED = os.environ.get("HEADRACE_TEST_SEED", "")
NULL = "NULL"  # as the nullValue of text, so that empty text can be told from it
# What a Copy may say instead of delivering a value.
REFUSALS = re.compile("allowDataTruncation|out of range|before the year 1601|8-byte ints")
EPOCH = datetime(1970, 1, 1)


class Column(NamedTuple):
    """The values are text, as a person would write them, or None."""

    interim: dict
    arrow: pa.DataType
    sql: str
    values: list

    @property
    def kind(self):
        return {"String": "text", "DateTime": "time", "DateTimeOffset": "time"}.get(self.interim["type"], "number")


def columns(chance):
    def digits(count):
        return "".join(chance.choices("123456789", k=count))

    def moment(places):
        day = datetime(1900, 1, 1) + timedelta(seconds=chance.randrange(6 * 10**9))
        return f"{day.isoformat()}.{digits(places)}"

    def decimal(scale, *values):
        interim = {"type": "Decimal", "precision": 38, "scale": scale}
        return Column(interim, pa.decimal128(38, scale), f"decimal(38,{scale})", list(values))

    time, first, last = {"type": "DateTime"}, "0001-01-01T00:00:00", "9999-12-31T23:59:59.999999"
    offset = chance.choice(["+05:30", "-08:00", "+14:00"])
    made = {
        "wide": decimal(18, f"{digits(20)}.{digits(18)}", f"-0.{'0' * 17}1", "1.10"),
        "fraction": decimal(18, f"{digits(3)}.{digits(18)}", f"{digits(14)}.{digits(6)}", "0"),
        "whole": decimal(0, digits(38), "-" + "9" * 38, str(2**63)),
        "long": Column({"type": "Int64"}, pa.int64(), "{int64}", [str(2**63 - 1), str(-(2**63)), digits(17)]),
        "real": Column({"type": "Double"}, pa.float64(), "{double}", [repr(chance.random()), "1.5e-300", "123456.789"]),
        "words": Column(
            {"type": "String"}, pa.string(), "{text}", ["", " 007 ", chance.choice(['"\\', "é😀,", "1.10"])]
        ),
        "micros": Column(time, pa.timestamp("us"), "{timestamp}", [moment(6), moment(3), "1969-12-31T23:59:59.999999"]),
        "years": Column(time, pa.timestamp("us"), "{timestamp}", [first, last, moment(6)]),
        "seventh": Column(time, pa.timestamp("ns"), "", [moment(7), moment(7), "1969-12-31T23:59:59.9999999"]),
        "last": Column(time, pa.string(), "", [first, last + "9", moment(7)]),
        "offsets": Column(
            {"type": "DateTimeOffset"},
            pa.timestamp("us", "UTC"),
            "{instant}",
            [moment(6) + offset, moment(1) + "-03:30", moment(3) + "+00:00"],
        ),
    }
    return {name: one._replace(values=chance.sample([*one.values, None], 4)) for name, one in made.items()}


def nanoseconds(value):
    """Since 1970 in UTC, of text or of a datetime."""
    if isinstance(value, int):
        return value
    found = re.fullmatch(r"(.{10})[T ](.{8})(?:\.(\d+))? ?(Z|[-+]\d\d(?::\d\d)?)?", str(value))
    moment = datetime.fromisoformat(f"{found[1]}T{found[2]}{found[4] or 'Z'}")
    return (moment - EPOCH.replace(tzinfo=UTC)) // timedelta(seconds=1) * 10**9 + int((found[3] or "").ljust(9, "0"))


def meaning(column, value):
    if isinstance(value, dict):  # an XML element with attributes, in a JSON sink
        value = value.get("_value_")
    if value is None or column.kind == "text":
        return value
    return nanoseconds(value) if column.kind == "time" else Decimal(str(value))


def as_table(column):
    if pa.types.is_timestamp(column.arrow):
        scale = 1 if column.arrow.unit == "ns" else 1000
        values = pa.array([value and nanoseconds(value) // scale for value in column.values], column.arrow)
    else:
        parse = {pa.int64(): int, pa.float64(): float, pa.string(): str}.get(column.arrow, Decimal)
        values = pa.array([None if value is None else parse(value) for value in column.values], column.arrow)
    return pa.table({"id": range(len(values)), "v": values})


def from_table(table):
    values = table.sort_by("id")["v"]
    if not pa.types.is_timestamp(values.type):
        return values.to_pylist()
    scale = {"ms": 10**6, "us": 1000, "ns": 1}[values.type.unit]
    return [count and count * scale for count in values.cast(pa.int64()).to_pylist()]


def write_text(path, column):
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = ((index, NULL if value is None else value) for index, value in enumerate(column.values))
        csv_module.writer(file).writerows([("id", "v"), *rows])


def read_text(path):
    rows = csv_module.DictReader(io.StringIO(path.read_text("utf-8-sig")))
    return [None if row["v"] == NULL else row["v"] for row in sorted(rows, key=lambda row: row["id"])]


def write_json(path, column):
    texts = (value if value and column.kind == "number" else json.dumps(value) for value in column.values)
    path.write_text("".join(f'{{"id":{index},"v":{text}}}\n' for index, text in enumerate(texts)))


def read_json(path):
    rows = [json.loads(line, parse_float=Decimal) for line in path.read_text("utf-8-sig").splitlines()]
    return [row.get("v") for row in sorted(rows, key=lambda row: row["id"])]


def write_xml(path, column):
    root = etree.Element("r")
    for index, value in enumerate(column.values):
        item = etree.SubElement(root, "i")
        etree.SubElement(item, "id").text = str(index)
        nil = {"{http://www.w3.org/2001/XMLSchema-instance}nil": "true"}
        etree.SubElement(item, "v", nil if value is None else {"unit": "x"} if index % 2 else {}).text = value
    path.write_bytes(etree.tostring(root))


def write_excel(path, column):
    book = openpyxl.Workbook()
    for row in [("id", "v"), *enumerate(NULL if value is None else value for value in column.values)]:
        book.active.append(row)
    book.save(path)


def write_avro(path, column):
    kind = {pa.int64(): "long", pa.float64(): "double", pa.string(): "string"}.get(column.arrow)
    values = as_table(column)["v"]
    if pa.types.is_decimal(column.arrow):
        kind = {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": column.arrow.scale}
    elif not kind:
        unit = "nanos" if column.arrow.unit == "ns" else "micros"
        kind = {"type": "long", "logicalType": f"{'' if column.arrow.tz else 'local-'}timestamp-{unit}"}
        values = values.cast(pa.int64())
    fields = [{"name": "id", "type": "long"}, {"name": "v", "type": ["null", kind]}]
    rows = [{"id": index, "v": value} for index, value in enumerate(values.to_pylist())]
    with path.open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, rows)


def read_avro(path):
    with path.open("rb") as file:
        return [row["v"] for row in sorted(fastavro.reader(file), key=lambda row: row["id"])]


def read_parquet(path):
    """INT96 has more range and more digits than any one of Arrow's units."""
    coarse, fine = (from_table(pq.read_table(path, coerce_int96_timestamp_unit=unit)) for unit in ("us", "ns"))
    return [one + (other - one) % 2**64 if one != other else one for one, other in zip(coarse, fine, strict=True)]


TEXT = {"firstRowAsHeader": True, "nullValue": NULL}
FORMATS = {
    "DelimitedText": (TEXT | {"escapeChar": '"'}, write_text, read_text),
    "Json": ({}, write_json, read_json),
    "Parquet": ({}, lambda path, column: pq.write_table(as_table(column), path), read_parquet),
    "Orc": (
        {},
        lambda path, column: orc.write_table(as_table(column), path),
        lambda path: from_table(orc.read_table(path)),
    ),
    "Avro": ({}, write_avro, read_avro),
    "Xml": ({"nullValue": NULL}, write_xml, None),
    "Excel": (TEXT | {"sheetIndex": 0}, write_excel, None),
}


class File:
    def __init__(self, kind, lab, request):
        self.kind, self.lab = kind, lab
        self.properties, self.write, self.read = FORMATS[kind]

    def _new(self):
        name = f"c/{uuid4().hex}"
        return files(self.lab, name, self.kind, **self.properties), self.lab.file(f"lake/{name}", b"")

    def source(self, column):
        if self.kind == "Excel" and "" in column.values:  # A cell cannot hold empty text.
            return None
        dataset, path = self._new()
        self.write(path, column)
        return dataset

    def sink(self, column):
        dataset, path = self._new()
        return dataset, {}, partial(self.read, path)


class Database:
    def __init__(self, name, lab, request):
        self.lab = lab
        if name == "standin":
            self.engine = databases._stand_in(request, "sqlserver")
        else:
            self.engine = Engine(name, *getattr(databases, f"_{name}")(request))
            request.addfinalizer(self.engine.clean)
        service = "db" if self.engine.local else name
        self.service = lab.service(service, self.engine.kind, self.engine.properties, real=not self.engine.local)

    def _new(self, sql, *rows):
        table = self.engine.table(f"id int, v {sql}", *rows)
        return table, self.lab.dataset(table, "AzureSqlTable", self.service, {"table": table})

    def source(self, column):
        is_mysql = self.engine.dialect.name == "mysql"
        if not column.sql or (is_mysql and column.sql == "{instant}"):
            return None
        texts = (value and value.replace("\\", "\\\\" if is_mysql else "\\") for value in column.values)
        quote = "N'" if self.engine.dialect.name == "sqlserver" and column.sql != "{instant}" else "'"
        rows = (f"{index}, " + ("NULL" if text is None else f"{quote}{text}'") for index, text in enumerate(texts))
        return self._new(column.sql, *rows)[1]

    def sink(self, column):
        table, dataset = self._new(column.sql or "{timestamp}")
        return dataset, {"type": "AzureSqlSink"}, lambda: [row[1] for row in self.engine.rows(table)]


class Collection:
    def __init__(self, lab, request):
        self.mongo = Mongo(lab, request.getfixturevalue("mongod"))

    def source(self, column):
        if column.kind == "time" or pa.types.is_decimal(column.arrow):
            values = column.values  # BSON has only 34 digits, and milliseconds
        else:
            values = as_table(column)["v"].to_pylist()
        name = uuid4().hex
        self.mongo.fill(name, [{"_id": index, "id": index, "v": value} for index, value in enumerate(values)])
        return self.mongo.dataset(name)

    def sink(self, column):
        name = uuid4().hex
        held = lambda: [row.get("v") for row in sorted(self.mongo.held(name), key=lambda row: row["id"])]  # noqa: E731
        return self.mongo.dataset(name), {"type": "MongoDbV2Sink"}, held


class Entities:
    def __init__(self, lab, request):
        from azure.data.tables import TableServiceClient

        text = request.getfixturevalue("azurite")
        self.lab, self.client = lab, TableServiceClient.from_connection_string(text)
        self.service = lab.service("tables", "AzureTableStorage", {"connectionString": text}, real=True)

    def _new(self):
        name = f"t{uuid4().hex}"
        return self.client.create_table(name), self.lab.dataset(name, "AzureTable", self.service, {"tableName": name})

    def source(self, column):
        table, dataset = self._new()
        kind = {"Int64": "Int64", "Double": "Double", "DateTime": "DateTime"}.get(column.interim["type"], "String")
        if any(value and value.startswith("0001") for value in column.values):
            return None  # The service's years start at 1601.
        for index, value in enumerate(column.values):
            held = value and {"Double": float, "DateTime": "{}Z".format}.get(kind, str)(value)
            entity = {"PartitionKey": "p", "RowKey": str(index), "id": index}
            table.create_entity(entity | ({} if value is None else {"v": (held, f"Edm.{kind}")}))
        return dataset

    def sink(self, column):
        table, dataset = self._new()

        def held():
            values = (row.get("v") for row in sorted(table.list_entities(), key=lambda row: str(row["id"])))
            return [getattr(value, "tables_service_value", None) or getattr(value, "value", value) for value in values]

        return dataset, {"type": "AzureTableSink"}, held


class Delta:
    def __init__(self, lab, request):
        self.lab, self.service = lab, lab.service("house", "Lakehouse", {"workspaceId": "w", "artifactId": "a"})

    def _new(self):
        name = f"t{uuid4().hex}"
        dataset = self.lab.dataset(name, "LakehouseTable", self.service, {"table": name})
        return self.lab.local / "house/Tables" / name, dataset

    def source(self, column):
        if not column.sql:
            return None
        path, dataset = self._new()
        write_deltalake(path, as_table(column))
        return dataset

    def sink(self, column):
        path, dataset = self._new()
        return dataset, {"type": "LakehouseTableSink"}, lambda: from_table(pq.read_table(DeltaTable(path).file_uris()))


ENDS = {
    **{kind: partial(File, kind) for kind in FORMATS},
    **{name: partial(Database, name) for name in ("postgresql", "mariadb", "standin")},
    "mongodb": Collection,
    "table": Entities,
    "delta": Delta,
}
if os.environ.get("HEADRACE_TEST_SQLSERVER"):
    ENDS["sqlserver"] = partial(Database, "sqlserver")
SINKS = [name for name in ENDS if name not in ("Xml", "Excel")]


def translator(source, column, is_typed):
    side = "path" if source in ("Xml", "Json", "mongodb") else "name"
    if not is_typed and source not in ("Xml", "mongodb", "table"):
        return {}
    kinds = {"id": {"type": "Int64"}, "v": column.interim if is_typed else {}}
    mappings = [{"source": {side: name}, "sink": {"name": name} | kind} for name, kind in kinds.items()]
    collection = {"collectionReference": "$.r.i"} if source == "Xml" else {}
    return {"translator": {"type": "TabularTranslator", "mappings": mappings} | collection}


@pytest.mark.parametrize("source", ENDS)
def test_each_value_arrives_equal_or_the_copy_fails(lab, request, source):
    chance = random.Random(f"{SEED} {source}")
    ends = {name: make(lab, request) for name, make in ENDS.items()}
    kinds, steps, checks = columns(chance), [], {}
    origins = {name: origin for name, column in kinds.items() if (origin := ends[source].source(column))}
    for turn, sink in enumerate(SINKS, list(ENDS).index(source)):
        # No library at hand reads ORC's far years back.
        names = [name for name in origins if (name, sink) != ("years", "Orc")]
        for name in names if SEED else [names[turn % len(names)]]:
            target, settings, held = ends[sink].sink(kinds[name])
            is_typed = chance.random() < 0.5
            label, mapping = f"{name} to {sink}{' typed' * is_typed}", translator(source, kinds[name], is_typed)
            steps.append(copy(origins[name], target, name=label, writing=settings, **mapping))
            checks[label] = kinds[name], held
    # A pipeline holds no more than 120 activities.
    runs = [lab.run(steps[start : start + 100]) for start in range(0, len(steps), 100)]
    errors = {
        label: run.error(label) for run in runs for label, status in run.statuses.items() if status != "Succeeded"
    }
    assert {label: error for label, error in errors.items() if not REFUSALS.search(error)} == {}
    assert len(errors) < len(checks) / 2
    arrived = {label: check for label, check in checks.items() if label not in errors}
    found = {label: [meaning(column, value) for value in held()] for label, (column, held) in arrived.items()}
    assert found == {
        label: [meaning(column, value) for value in column.values] for label, (column, _) in arrived.items()
    }
