"""The fast path from documents to columns, for many documents that are shaped like the first few.

Arrow parses the values that get a type. It cannot keep a value's original text, so msgspec extracts those values.
Documents that do not fit are left to the general path, in `to_columns` and `shared.mapping.hierarchy`.
"""

import re
import sys
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from itertools import chain, repeat
from types import GenericAlias
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from shared.errors import ActivityError
from shared.formats.columns import one_batch
from shared.formats.encodings import as_array, count_byte, text_bytes
from shared.formats.json.doubles import all_fit, may_have_long_numbers
from shared.formats.json.values import Number, decode, encode
from shared.formats.kernels import sliced
from shared.formats.text import map_distinct
from shared.formats.types import marked_text, may_be_misparsed

# A path into a document: keys, array indexes, and None for every element of an array.
Steps = tuple[str | int | None, ...]
Column = tuple[pa.Field, pa.Array]
ARROW_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64()}

_SAMPLE = 100
_LEAST_BYTES = 16 << 10
_MOST_STEPS = 32
_INVALID_IN_FIELD_NAME = re.compile(r'[\\"\x00-\x1f]')  # in the name of a msgspec field
_NO_ITEMS = re.compile(rb"^(?:null|\[\s*\])$", re.MULTILINE)
_COMPACT = r'^(?:[^" \t\r]|"(?:[^"\\]|\\.)*")*$'  # JSON whose only spaces are inside strings
_KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_encode_lines = msgspec.json.Encoder().encode_lines


class Selection(NamedTuple):
    name: str
    steps: Steps
    fractions: pa.DataType | None  # the type that may hold numbers with a fraction; None keeps them as written
    may_round: bool = False  # a mapping asks for doubles, so the nearest will do


class _NoFastPath(Exception):
    """The documents do not fit the fast path."""


_FALL_BACK_ON = (_NoFastPath, pa.ArrowInvalid, msgspec.DecodeError, ActivityError)


def first_keys(texts: pa.Array) -> Collection[str]:
    return dict.fromkeys(chain.from_iterable(_KEYS.decode_lines(text_bytes(texts[:_SAMPLE]))))


def select_columns(
    texts: pa.Array, selections: Sequence[Selection], stringify: bool, no_other_keys: bool = False
) -> list[Column] | None:
    """One row per document, or per element if the paths go through an array, which must be the same for all.

    With `stringify`, objects and arrays become their JSON text. With `no_other_keys`, any key that is not selected
    rules out the fast path. Returns None if the caller must use the general path.
    """
    if len(text_bytes(texts)) < _LEAST_BYTES or not selections:
        return None
    try:
        return _select_columns(texts, selections, stringify, no_other_keys)
    except _FALL_BACK_ON:
        return None


def objects_at(texts: pa.Array, steps: Steps) -> pa.Array | None:
    """The text of each value, if there are some and all are objects."""
    try:
        found = _nested_text(_raw_values(texts, [steps])[0], "{")
    except _FALL_BACK_ON:
        return None
    return None if found.null_count or not len(found) else found


def count_without_items(texts: pa.Array, steps: Steps) -> int:
    """How many documents have null, nothing or an empty array at this path. It must lead through objects and arrays."""
    return len(_NO_ITEMS.findall(_encode_lines(_raw_values(texts, [steps])[0])))


def _select_columns(
    texts: pa.Array, selections: Sequence[Selection], stringify: bool, no_other_keys: bool
) -> list[Column]:
    paths = [selection.steps for selection in selections]
    kinds = [_common_type(values[:_SAMPLE], stringify) for values in _raw_values(texts[:_SAMPLE], paths)]
    types: dict[Steps, pa.DataType] = {}
    as_written: list[Steps] = []
    for selection, kind in zip(selections, kinds, strict=True):
        # A number that is kept as text is parsed by Arrow too, to check that every value is a number.
        arrow = (selection.fractions or pa.float64()) if kind is Number else ARROW_TYPES.get(kind)
        if arrow and types.setdefault(selection.steps, arrow) != arrow:
            raise _NoFastPath
        if kind is dict or (kind is Number and selection.fractions is None):
            as_written.append(selection.steps)
    # Arrow is not given object or array columns and would call them unexpected, so msgspec checks the keys then.
    has_nested = dict in kinds
    parsed = _parse_with_arrow(texts, types, no_other_keys and not has_nested)
    others = [steps for steps in types if steps not in as_written] if no_other_keys and has_nested else None
    written = dict(zip(as_written, _raw_values(texts, as_written, others), strict=True))
    doubles = [
        one.steps for one in selections if one.fractions == types.get(one.steps) == pa.float64() and not one.may_round
    ]
    if doubles and may_have_long_numbers(texts, any(not isinstance(steps[-1], str) for steps in doubles)):
        for steps, values in zip(doubles, _raw_values(texts, doubles), strict=True):
            if not all_fit(_lines(_encode_lines(values)), _values_at(parsed, steps)):
                raise _NoFastPath
    parents = _parents(parsed, paths, types)
    columns = []
    for selection, kind in zip(selections, kinds, strict=True):
        if kind is dict:
            field, column = pa.field(selection.name, pa.string()), _nested_text(written[selection.steps], "{[")
        elif kind is Number and selection.fractions is None:
            field, column = marked_text(selection.name, "Number"), _number_text(written[selection.steps])
        else:
            field, column = pa.field(selection.name, types[selection.steps]), _values_at(parsed, selection.steps)
        if may_be_misparsed(column):
            raise _NoFastPath
        if parents is not None and None not in selection.steps:
            column = column.take(parents)
        if column.null_count == len(column):
            field, column = pa.field(selection.name, pa.null()), pa.nulls(len(column))
        columns.append((field, column))
    return columns


def _common_type(sample: list[Any], stringify: bool) -> type:
    """The type that the values share. `dict` covers arrays too, and `Number` a mix of integers and fractions."""
    kinds = {type(value) for value in decode(_encode_lines(sample), "The first object")} - {type(None)} or {str}
    if kinds <= {dict, list}:
        kinds = {dict} if stringify else set()
    if kinds == {int, Number}:
        return Number
    if len(kinds) != 1:
        raise _NoFastPath
    return kinds.pop()


def _nested_type(
    leaves: dict[Steps, Any], of_object: Callable[[dict[str, Any]], Any], of_array: Callable[[Any], Any]
) -> Any:
    """Builds the Arrow or msgspec type of a document from the types at its paths."""
    if () in leaves and len(leaves) == 1:
        return leaves[()]
    members: dict[Any, dict[Steps, Any]] = {}
    for steps, leaf in leaves.items():
        if not 0 < len(steps) <= _MOST_STEPS:
            raise _NoFastPath
        inside = members.setdefault(steps[0] if isinstance(steps[0], str) else None, {})
        if inside.setdefault(steps[1:], leaf) != leaf:
            raise _NoFastPath
    if None in members and len(members) > 1:
        raise _NoFastPath
    shapes = {key: _nested_type(inside, of_object, of_array) for key, inside in members.items()}
    return of_array(shapes[None]) if None in shapes else of_object(shapes)


def _parse_with_arrow(texts: pa.Array, types: dict[Steps, pa.DataType], no_other_keys: bool) -> pa.StructArray | None:
    if not types:
        return None
    data = text_bytes(texts)
    table = json.read_json(
        pa.BufferReader(data),
        json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        json.ParseOptions(
            pa.schema(_nested_type(types, pa.struct, pa.list_)), False, "error" if no_other_keys else "ignore"
        ),
    )
    if table.num_rows != len(texts):
        raise _NoFastPath
    return one_batch(table).to_struct_array()


def _values_at(values: pa.Array, steps: Steps) -> pa.Array:
    for step in steps:
        if step is None:
            values = values.flatten()
        elif isinstance(step, str):
            values = pc.struct_field(values, values.type.get_field_index(step))
        elif step >= 1 << 31:
            raise _NoFastPath
        else:
            is_there = pc.greater(values.value_lengths(), step)
            values = values.values.take(pc.if_else(is_there, pc.add(values.offsets[:-1], step), None))
    return values


def _parents(parsed: pa.Array, paths: list[Steps], typed: Collection[Steps]) -> pa.Array | None:
    """For each array element, the index of its document. None if no path goes through an array."""
    if not any(None in steps for steps in paths):
        return None
    inside = next((steps for steps in typed if None in steps), None)
    if inside is None:
        raise _NoFastPath
    return _values_at(parsed, inside[: inside.index(None)]).value_parent_indices()


def _raw_values(texts: pa.Array, paths: list[Steps], others: list[Steps] | None = None) -> list[list[Any]]:
    """Each path's values as JSON text, or None where absent. If `others` is given, any further key is an error."""
    if not paths:
        return []
    documents = _decoder((*paths, *(others or ())), others is not None).decode_lines(text_bytes(texts))
    found = []
    for steps in paths:
        values = documents
        for step in steps:
            if step is None:
                values = list(chain.from_iterable(filter(None, values)))
            elif isinstance(step, str):
                values = list(map(getattr, values, repeat(_attribute(step)), repeat(None)))
            else:
                values = [value[step] if value and len(value) > step else None for value in values]
        found.append(values)
    return found


def _attribute(key: str) -> str:
    if _INVALID_IN_FIELD_NAME.search(key):
        raise _NoFastPath
    return sys.intern(f"_{key.encode().hex()}")


@lru_cache(16)
def _decoder(paths: tuple[Steps, ...], no_other_keys: bool) -> "msgspec.json.Decoder[Any]":
    def of_object(members: dict[str, Any]) -> Any:
        names = {_attribute(key): key for key in members}
        fields = [(name, members[key], None) for name, key in names.items()]
        return msgspec.defstruct("Object", fields, rename=names, forbid_unknown_fields=no_other_keys, gc=False) | None

    return msgspec.json.Decoder(
        _nested_type(dict.fromkeys(paths, msgspec.Raw), of_object, lambda element: GenericAlias(list, element) | None)
    )


def _lines(text: bytes) -> pa.Array:
    lines = pc.split_pattern(as_array(text, pa.string()), "\n").flatten()[:-1]
    return pc.if_else(pc.equal(lines, "null"), None, lines) if b"null\n" in text else lines


def _number_text(values: list[Any]) -> pa.Array:
    """Numbers as written, except that `-0` becomes `0`, as on the general path."""
    lines = _lines(text := _encode_lines(values))
    return pc.if_else(pc.equal(lines, "-0"), "0", lines) if b"-0\n" in text else lines


def _nested_text(values: list[Any], openings: str) -> pa.Array:
    """Objects and arrays as compact JSON, as on the general path, except that repeated keys and `-0` may stay."""
    text = _encode_lines(values)
    if count_byte(text, b"\n") != len(values):  # JSON from a table's column may run over several lines.
        raise _NoFastPath
    has_spaces = any(space in text for space in (b" ", b"\t", b"\r"))
    if has_spaces and not pc.match_substring_regex(as_array(text, pa.binary()), _COMPACT).true_count:
        text = b"".join([msgspec.json.format(line, indent=-1) + b"\n" for line in text.split(b"\n")[:-1]])
    lines = _lines(text)
    if not set(sliced(lines, 0, 1).drop_null().unique().to_pylist()) <= set(openings):
        raise _NoFastPath
    if b"\\" not in text:
        return lines
    escaped = pc.match_substring(lines, "\\").fill_null(False)
    normalized = map_distinct(lines.filter(escaped), lambda value: encode(decode(value, "An object")[0]), pa.string())
    return pc.replace_with_mask(lines, escaped, normalized)
