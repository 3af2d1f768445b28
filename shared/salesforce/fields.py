"""An object's fields, and the columns that their values become."""

import re
from collections.abc import Iterator
from typing import IO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shared.definitions.mapping import TypeConversionSettings
from shared.errors import ActivityError
from shared.formats.types import interim_field, interim_name
from shared.mapping.conversion import convert
from shared.mapping.rules import Rules
from shared.salesforce.session import Session

# ADF's types. All others are text.
_TYPES = {"boolean": "Boolean", "int": "Int32", "long": "Int64", "date": "DateTime", "datetime": "DateTime"}
_TYPES |= dict.fromkeys(("double", "currency", "percent"), "Decimal")
NOT_IN_BULK = ("address", "location", "base64", "complexvalue")
# A formula's value can have more than a Decimal's 18 places.
ROUNDING = Rules(TypeConversionSettings(allow_data_truncation=True))


class Field(msgspec.Struct, rename="camel"):
    name: str
    type: str = "string"
    relationship_name: str | None = None
    reference_to: list[str] = []


class _Object(msgspec.Struct):
    fields: list[Field]


class Objects:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._known: dict[str, list[Field]] = {}

    def fields(self, name: str) -> list[Field]:
        if not re.fullmatch(r"\w+", name):
            raise ActivityError(f"'{name}' is not the API name of a Salesforce object.")
        if name not in self._known:
            self._known[name] = self._session.ask("GET", f"sobjects/{name}/describe", _Object).fields
        return self._known[name]

    def find(self, name: str, path: str) -> Field | None:
        """The field at a path such as `Account.Owner.Name`, named by that whole path."""
        first, _, rest = path.lower().partition(".")
        for field in self.fields(name):
            if not rest and field.name.lower() == first:
                return field
            if rest and (field.relationship_name or "").lower() == first:
                for found in filter(None, (self.find(target, rest) for target in field.reference_to)):
                    return Field(f"{field.relationship_name}.{found.name}", found.type)
        return self.find(name, rest) if rest and first == name.lower() else None


def column_for(name: str, kind: str) -> pa.Field:
    return interim_field(name, _TYPES.get(kind, "String"))


def typed(texts: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = []
    for values, target in zip(texts.columns, schema, strict=True):
        if pa.types.is_timestamp(target.type):  # always in UTC
            values = pc.replace_substring(pc.ascii_rtrim(values, "Z"), "+0000", "")
        column, failures = convert(values, pa.field(target.name, pa.string()), target, ROUNDING)
        for row in failures:
            raise ActivityError(
                f"Salesforce gave {values[row].as_py()[:80]!r} for the {interim_name(target)} field '{target.name}'."
            )
        columns.append(column)
    return pa.record_batch(columns, schema=schema)


def read_csv(file: IO[bytes]) -> Iterator[pa.RecordBatch]:
    """At least one batch, of text, unless the file is empty. Salesforce has no empty text apart from null."""
    header = file.readline(1 << 20).decode("utf-8-sig", "replace")
    names = [name.strip('"') for name in header.rstrip("\r\n").split(",")]
    if not header.strip():
        return
    schema, start = pa.schema((name, pa.string()) for name in names), file.tell()
    if not file.read(1):
        yield pa.RecordBatch.from_pylist([], schema)
        return
    file.seek(start)
    try:
        yield from pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(column_names=names, block_size=4 << 20, use_threads=False),
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=len(names) > 1),
            pyarrow.csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True),
        )
    except pa.ArrowInvalid as error:
        raise ActivityError(f"Salesforce's answer is not valid CSV: {str(error)[:300]}") from None
