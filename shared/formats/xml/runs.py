"""Turns a run of sibling elements into JSON, with no Python for each element.

An element's skeleton is its markup without its values. A run has few skeletons, so `Builder` makes a template of each,
and Arrow puts the values of all elements into those.
"""

import re
from typing import NamedTuple
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

import pyarrow as pa
import pyarrow.compute as pc

from shared.errors import ActivityError
from shared.formats.encodings import as_array, text_bytes
from shared.formats.json.encoding import json_text
from shared.formats.json.values import encode
from shared.formats.kernels import replaced
from shared.formats.xml.building import TYPED, Builder, Template

_ALL_BUT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"<>")
_ONE_BRACKET = bytes.maketrans(b">", b"<")
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'"}
# The attributes whose values change how an element is read.
_STRUCTURAL = r"(:nil|xmlns(:\S+)?)\s*=\s*$"
# In a skeleton, where a value was taken out; in a template's JSON, around that value's number.
_GAP = "\ue000"
_MOST_REFERENCES, _MOST_TEMPLATES = 200, 10_000


class _Tokens(NamedTuple):
    """Each piece of markup, without brackets or quotes, and the text or attribute's value that follows it."""

    markup: pa.Array
    values: pa.Array


def convert_run(builder: Builder, run: bytes, key: str, tag: str) -> tuple[bytes, str] | None:
    """The elements' JSON with commas between, and the white space between the elements.

    None if the run has anything unusual. The result is right only if the run is well-formed, which is not checked.
    """
    references = _references(run)
    if references is None or not (tokens := _tokens(run)):
        return None
    markup = tokens.markup.dictionary_encode()
    is_start, is_structural = (
        pc.match_substring_regex(markup.dictionary, pattern).take(markup.indices)
        for pattern in (rf"^\Q{tag}\E(\s|/?$)", _STRUCTURAL)
    )
    stays = pc.or_(is_structural, pc.or_(pc.equal(tokens.values, ""), pc.utf8_is_space(tokens.values)))
    bounds = pa.concat_arrays([pc.indices_nonzero(is_start).cast(pa.int32()), pa.array([len(stays)], pa.int32())])
    pieces = pc.binary_join_element_wise(tokens.markup, pc.if_else(stays, tokens.values, _GAP), "<")
    skeletons = pc.binary_join(pa.ListArray.from_arrays(bounds, pieces), "<").dictionary_encode()
    if not (templates := _templates(builder, skeletons, key)):
        return None
    values = _as_json(builder, tokens.values.filter(pc.invert(stays)), references)
    between = tokens.values.take(pc.subtract(bounds[1:], 1))
    return _filled(templates, skeletons.indices, values), str(text_bytes(between), "utf-8")


def _references(run: bytes) -> dict[str, str] | None:
    """What to replace in values, in order. None if a reference could change the structure, or there are very many."""
    if b"&" not in run:
        return {}
    numbered = {}
    for written in set(re.findall(rb"&#(x[0-9a-fA-F]+|[0-9]+);", run)):
        code = int(written[1:], 16) if written.startswith(b"x") else int(written)
        if not (0x21 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF) or chr(code).isspace() or chr(code) in "&#;":
            return None
        numbered[f"&#{written.decode()};"] = chr(code)
    return _ENTITIES | numbered | {"&amp;": "&"} if len(numbered) <= _MOST_REFERENCES else None


def _tokens(run: bytes) -> _Tokens | None:
    """None if there is a comment, a CDATA section, a bare `>` or an attribute in single quotes."""
    brackets = run.translate(None, _ALL_BUT_BRACKETS)
    if brackets != b"<>" * (len(brackets) // 2):
        return None
    if b"\r" in run:
        run = run.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    whole = as_array(run.translate(_ONE_BRACKET)[1:], pa.string())
    try:
        whole.validate(full=True)
    except pa.ArrowInvalid:
        return None
    tags, texts = _pairs(pc.split_pattern(whole, "<").flatten())
    if b'"' in bytes(text_bytes(tags)):
        # In an attribute, a line break or a tab counts as a space.
        tags = replaced(replaced(replaced(tags, "\n", " "), "\t", " "), '"', "<")
        tags, texts = _pairs(pc.split_pattern(pc.binary_join_element_wise(tags, texts, "<"), "<").flatten())
    markup = bytes(text_bytes(tags))
    return None if any(mark in markup for mark in (b"!", b"?", b"'")) else _Tokens(tags, texts)


def _pairs(texts: pa.Array) -> _Tokens:
    count = len(texts) // 2 * 2
    return _Tokens(texts.take(pa.arange(0, count, 2)), texts.take(pa.arange(1, count, 2)))


def _templates(builder: Builder, skeletons: pa.DictionaryArray, key: str) -> list[Template] | None:
    distinct, known = skeletons.dictionary.to_pylist(), builder.templates
    if len(known) > _MOST_TEMPLATES:
        known.clear()
    # Making a template costs more than reading one element.
    if sum(skeleton not in known for skeleton in distinct) > len(skeletons) // 3:
        return None
    for skeleton in distinct:
        if skeleton not in known:
            if not (template := _template(builder, skeleton, key)):
                return None
            known[skeleton] = template
    return [known[skeleton] for skeleton in distinct]


def _template(builder: Builder, skeleton: str, key: str) -> Template | None:
    """None unless the skeleton is one whole element, and each of its values becomes one JSON value."""
    element, opening, count = "", "<", 0
    parts = skeleton.split("<")
    for markup, value in zip(parts[::2], parts[1::2], strict=True):
        if value == _GAP:
            value, count = f"{_GAP}{count}{_GAP}", count + 1
        is_attribute = markup.rstrip().endswith("=")
        element += opening + markup + ('"' if is_attribute else ">") + value
        opening = '"' if is_attribute else "<"
    prefixes = {f"xmlns:{prefix}" if prefix else "xmlns": uri or "" for prefix, uri in builder.namespaces}
    declared = "".join(f" {name}={quoteattr(uri)}" for name, uri in prefixes.items())
    # Inside as many elements as the real one, so that the limit on depth holds.
    apart = Builder(builder.format, builder.name)
    try:
        apart.parser.Parse(f"<parent{declared}>{'<parent>' * (len(builder.open) - 2)}".encode())
        parent = apart.open[-1][0]
        apart.parser.Parse(element.encode())
        apart.parser.Parse(b"</parent>" * (len(builder.open) - 1), True)
    except (expat.ExpatError, ActivityError):
        return None
    if "</parent" in element or list(parent) != [key] or isinstance(parent[key], list):
        return None
    texts = re.split(f'"{_GAP}([0-9]+){_GAP}"', f",{encode(parent[key]).decode()}")
    return Template(texts[::2], list(map(int, texts[1::2]))) if len(texts) == 2 * count + 1 else None


def _as_json(builder: Builder, values: pa.Array, references: dict[str, str]) -> pa.Array:
    for written, character in references.items():
        values = replaced(values, written, character)
    texts = json_text(values)
    if builder.settings.detect_data_type:
        texts = pc.if_else(pc.match_substring_regex(values, f"^(?:{TYPED.pattern})$"), values, texts)
    return pc.if_else(pc.equal(values, builder.null), "null", texts) if builder.null else texts


def _filled(templates: list[Template], chosen: pa.Array, values: pa.Array) -> bytes:
    """`chosen` gives each element's template. `values` has the values of one element after another."""
    texts: list[str] = []
    plans = []
    for template in templates:
        # A value's number from 0 up, or a text's counted back from the end of `texts` below.
        plan = [0] * (2 * len(template.texts) - 1)
        plan[::2], plan[1::2] = range(-1 - len(texts), -1 - len(texts) - len(template.texts), -1), template.order
        plans.append(plan)
        texts += template.texts
    counts = pa.array([len(template.order) for template in templates], pa.int64()).take(chosen)
    firsts = pc.subtract(pc.cumulative_sum(counts), counts)
    steps = pa.array(plans, pa.list_(pa.int64())).take(chosen)
    numbers = steps.flatten()
    places = pc.add(
        numbers, pc.if_else(pc.less(numbers, 0), len(values) + len(texts), firsts.take(steps.value_parent_indices()))
    )
    return bytes(text_bytes(pa.concat_arrays([values, pa.array(texts[::-1], pa.string())]).take(places))[1:])
