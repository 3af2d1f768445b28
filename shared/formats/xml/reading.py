"""Reads an XML file. Expat checks all of it; long runs of one element become JSON in bulk, and the rest one by one."""

import re
from typing import IO
from xml.parsers import expat

import pyarrow as pa

from shared.errors import ActivityError
from shared.formats import Format
from shared.formats.batches import Batches, Origin, Skip, Wanted
from shared.formats.documents import XML_DOCUMENT
from shared.formats.encodings import as_array, utf8_blocks
from shared.formats.json.splitting import MAX_DOCUMENT_BYTES
from shared.formats.json.values import encode
from shared.formats.streams import blocks
from shared.formats.xml.building import Builder

# Smaller pieces are parsed until an element is seen to repeat. A smaller run is not worth converting in bulk.
_PIECE_BYTES = 1 << 16


def read(format: Format, stream: IO[bytes], name: str, skip: Skip, wanted: Wanted | None) -> Batches:
    encoding = format.dataset.encoding_name
    builder, size = Builder(format, name), 0
    try:
        for block in utf8_blocks(stream, encoding, name) if encoding else blocks(stream):
            if (size := size + len(block)) > MAX_DOCUMENT_BYTES:
                raise ActivityError(f"File '{name}' is larger than the limit for XML, {MAX_DOCUMENT_BYTES >> 20} MiB.")
            _parse(builder, block)
        if size:
            builder.parser.Parse(b"", True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise builder.error(f"not valid XML ({error}). If its encoding is the cause, set encodingName") from None
    texts = as_array(encode(builder.open.pop()[0]), pa.string()) if size else pa.array([], pa.string())
    yield Origin(name, 1, "document").mark(pa.record_batch([texts], schema=pa.schema([XML_DOCUMENT])))


def _parse(builder: Builder, text: bytes) -> None:
    while text and not builder.repeated:
        builder.parser.Parse(text[:_PIECE_BYTES])
        text = text[_PIECE_BYTES:]
    if len(text) > _PIECE_BYTES and builder.is_plain:
        text = text[_parse_run(builder, text) :]
    builder.parser.Parse(text)


def _parse_run(builder: Builder, text: bytes) -> int:
    """Parses up to where the outermost repeated element last starts, if it can, and returns how far it got."""
    depth = min(builder.repeated)
    key, tag = builder.repeated[depth]
    starts = re.compile(rb"<%b[\s/>]" % re.escape(tag.encode()))
    first = starts.search(text)
    second = first and starts.search(text, first.end())
    if not first or not second:
        return 0
    start = end = second.start()
    for found in starts.finditer(text, max(start, len(text) - _PIECE_BYTES)):
        end = found.start()
    # If the parser makes one element of the first, and no comment or the like follows, the second starts a tag too.
    builder.parser.Parse(text[: first.start()])
    siblings = builder.open[-1][0].get(key) if len(builder.open) == depth else None
    count = len(siblings) if isinstance(siblings, list) else 0
    builder.parser.Parse(sample := text[first.start() : start])
    is_sibling = count and len(builder.open) == depth and builder.open[-1][0].get(key) is siblings
    if not is_sibling or len(siblings or ()) != count + 1 or re.search(rb"<[!?]", sample) or end == start:
        return start
    from shared.formats.xml.runs import convert_run

    if not (converted := convert_run(builder, text[start:end], key, tag)):
        return start
    builder.add_run(text[start:end], key, *converted)
    return end
