"""Runs queries and reports."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import pyarrow as pa

from shared.errors import ActivityError
from shared.http.messages import HttpError
from shared.salesforce import soql
from shared.salesforce.fields import NOT_IN_BULK, Objects, column_for, read_csv, typed
from shared.salesforce.session import Job, Session

Batches = Iterator[pa.RecordBatch]
_FUNCTION_TYPES = {
    "sum": "double",
    "avg": "double",
    "distance": "double",
    "day_only": "date",
    "tolabel": "string",
    "format": "string",
}
_KEEP_TYPE = ("", "min", "max", "convertcurrency")


class _Page(msgspec.Struct, rename="camel"):
    total_size: int
    done: bool
    records: list[dict[str, Any]]
    next_records_url: str | None = None


def read_query(session: Session, text: str, with_deleted: bool, page_size: int, warn: Callable[[str], None]) -> Batches:
    objects, text = Objects(session), soql.in_soql(text)
    if star := re.match(r"(?is)\s*SELECT\s+\*\s*FROM\s+[\"\[]?(\w+)[\"\]]?", text):
        if binary := [field.name for field in objects.fields(star[1]) if field.type == "base64"]:
            warn(f"The binary field(s) {', '.join(binary)} of '{star[1]}' were left out, since no query can read them.")
        names = (field.name for field in objects.fields(star[1]) if field.type not in NOT_IN_BULK)
        text = f"SELECT {', '.join(names)} FROM {star[1]}{text[star.end() :]}"
    query, operation = soql.parse(text), "queryAll" if with_deleted else "query"
    columns, needs_rest = [], query.needs_rest
    for item in query.items:
        field = objects.find(query.object, item.path) if item.path else None
        kind = field.type if field else "string"  # Salesforce itself reports an unknown field
        if kind == "base64":  # the REST API would give a link in its place
            raise ActivityError(f"The binary field '{item.path}' cannot be read by a query.")
        kind = kind if item.function in _KEEP_TYPE else _FUNCTION_TYPES.get(item.function, "int")
        columns.append(column_for(field.name if field and item.name == item.path else item.name, kind))
        needs_rest |= kind in NOT_IN_BULK
    schema = pa.schema(columns)
    job = None if needs_rest else _bulk_job(session, query, operation)
    return _in_bulk(session, job, schema, page_size) if job else _by_rest(session, query, operation, schema)


def _bulk_job(session: Session, query: soql.Query, operation: str) -> Job | None:
    """None for the few objects that Bulk API 2.0 does not serve."""
    try:
        return session.ask("POST", "jobs/query", Job, {"operation": operation, "query": query.text})
    except HttpError as error:
        if error.status == 400 and "INVALIDENTITY" in str(error):
            return None
        raise


def _in_bulk(session: Session, job: Job, schema: pa.Schema, page_size: int) -> Batches:
    path = f"jobs/query/{job.id}"
    with session.aborting(path):
        job = session.ended(path)
    if job.state != "JobComplete":
        raise ActivityError(f"Salesforce's query job {job.id} ended as {job.state}. {job.error_message or ''}")
    locator, count = "", 0
    while locator != "null":
        with session.download(f"{path}/results", locator=locator, maxRecords=page_size) as (head, file):
            following = head.headers.get("Sforce-Locator")
            if not following or following == locator:
                raise ActivityError(f"{head.request} did not answer as Salesforce does: it names no further page.")
            for texts in read_csv(file):
                count += len(texts)
                yield typed(_in_order(texts, schema), schema)
        locator = following
    if job.number_records_processed not in (None, count):
        raise ActivityError(f"Salesforce's job {job.id} found {job.number_records_processed} rows, but sent {count}.")
    if not count:
        yield pa.RecordBatch.from_pylist([], schema)


def _in_order(texts: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Before version 50, the columns come in alphabetical order."""
    places = {name.lower(): place for place, name in enumerate(texts.schema.names)}
    if absent := [name for name in schema.names if name.lower() not in places]:
        raise ActivityError(f"Salesforce's answer has no column '{absent[0]}'.")
    return texts.select([places[name.lower()] for name in schema.names])


def _by_rest(session: Session, query: soql.Query, operation: str, schema: pa.Schema) -> Batches:
    page, link = session.ask("GET", f"{operation}/", _Page, q=query.text), None
    if query.items[0].function == "count" and not query.items[0].path:
        page.records = [{schema.names[0]: page.total_size}]
    while True:
        yield _batch([[_at(record, name) for record in page.records] for name in schema.names], schema)
        if page.done:
            return
        if page.next_records_url in (None, link):
            raise ActivityError("Salesforce has more rows for the query, but names no further page.")
        link = page.next_records_url
        page = session.ask("GET", str(link), _Page)


def _at(record: dict[str, Any], name: str) -> Any:
    """A query with groups names a related object's field by its last part alone."""
    value: Any = record
    steps = name.lower().split(".")
    for step in steps if steps[0] in map(str.lower, record) else steps[-1:]:
        if value is None:
            break
        found = [each for key, each in value.items() if key.lower() == step]
        if not found:
            raise ActivityError(f"Salesforce's answer has no column '{name}'.")
        value = found[0]
    return value


def _batch(columns: list[list[Any]], schema: pa.Schema) -> pa.RecordBatch:
    def text(value: Any) -> str | None:
        return value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()

    texts = [pa.array(map(text, column), pa.string()) for column in columns]
    return typed(pa.record_batch(texts, names=schema.names), schema)


class _Cell(msgspec.Struct):
    label: str | None = None
    value: Any = None


class _Row(msgspec.Struct, rename="camel"):
    data_cells: list[_Cell]


class _Facts(msgspec.Struct):
    rows: list[_Row] = []


class _Heading(msgspec.Struct, rename="camel"):
    label: str
    data_type: str


class _Layout(msgspec.Struct, rename="camel"):
    report_format: str
    detail_columns: list[str]


class _Headings(msgspec.Struct, rename="camel"):
    detail_column_info: dict[str, _Heading]


class _Report(msgspec.Struct, rename="camel"):
    all_data: bool
    fact_map: dict[str, _Facts]
    report_metadata: _Layout
    report_extended_metadata: _Headings


def read_report(session: Session, report_id: str) -> Batches:
    if not report_id.isalnum():
        raise ActivityError(f"'{report_id}' is not the id of a Salesforce report.")
    report = session.ask("GET", f"analytics/reports/{report_id}", _Report, includeDetails="true")
    if report.report_metadata.report_format != "TABULAR":
        raise ActivityError(f"Report {report_id} has groups. Only a tabular report can be read.")
    if not report.all_data:
        raise ActivityError(f"Report {report_id} has more than the 2,000 rows that Salesforce sends. Use a query.")
    headings = [
        report.report_extended_metadata.detail_column_info[key] for key in report.report_metadata.detail_columns
    ]
    schema = pa.schema(column_for(each.label, each.data_type) for each in headings)

    def value(cell: _Cell, column: pa.Field) -> Any:
        if cell.value is None or column.type == pa.string():  # the value of a name is its record's id
            return cell.value and cell.label
        return cell.value.get("amount") if isinstance(cell.value, dict) else cell.value

    rows = [row.data_cells for facts in report.fact_map.values() for row in facts.rows]
    yield _batch([[value(row[place], column) for row in rows] for place, column in enumerate(schema)], schema)
