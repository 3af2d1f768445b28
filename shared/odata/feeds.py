"""Reads every page of an OData resource, as batches that all have the same columns."""

import re
from collections.abc import Callable, Iterator
from urllib.parse import parse_qsl, quote, urlsplit

import msgspec
import pyarrow as pa

from shared.errors import ActivityError
from shared.formats.types import mark_of, marked_text
from shared.http.addresses import combine
from shared.http.client import MB
from shared.http.messages import Request, Response, linked
from shared.odata.metadata import Metadata
from shared.odata.records import typed, untyped

MAX_PAGE = 256 * MB
Fetch = Callable[[Request], Response]
_HEADERS = {"Accept": "application/json", "Prefer": "odata.maxpagesize=5000"}
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
# The names that versions 4.0, 4.01, 3 and 2 use.
_CONTEXT = ("@odata.context", "@context", "odata.metadata")
_NEXT = ("@odata.nextLink", "@nextLink", "odata.nextLink", "__next")


def read_metadata(fetch: Fetch, root: str) -> Metadata:
    return Metadata(fetch(Request("GET", combine(root, "$metadata"), {"Accept": "application/xml"})))


def read_feed(fetch: Fetch, root: str, path: str, query: str, metadata: Metadata) -> Iterator[pa.RecordBatch]:
    url = combine(root, _escaped(f"{path}{'&' if '?' in path else '?'}{query.lstrip('?')}".rstrip("?&")))
    options = {key.lower().strip("$ "): value for key, value in parse_qsl(urlsplit(url).query)}
    fields: dict[str, pa.Field] = {}
    for request, records in _pages(fetch, url):
        found = _data_fields(request, records)
        fields = fields or _columns(metadata.fields(path.partition("?")[0]), options, found)
        if late := [key for key in found if key not in fields and "*" in _listed(options.get("select", "*"))]:
            raise ActivityError(
                f"{request} gave the property '{late[0]}', which is in neither $metadata nor the first page. "
                "List the columns in the query's $select."
            )
        yield typed(records, fields, str(request))


def members(answer: Response, text: msgspec.Raw | None = None) -> dict[str, msgspec.Raw]:
    """The members, still as text, of the JSON object that is the answer or this part of it."""
    try:
        return _MEMBERS.decode(answer.text if text is None else text)
    except (msgspec.DecodeError, RecursionError):
        raise not_a_page(answer) from None


def not_a_page(answer: Response) -> ActivityError:
    return ActivityError(f"{answer.request} did not answer with OData's JSON: {answer.text[:200]!r}")


def _escaped(text: str) -> str:
    """Definitions hold both plain and escaped text. A `#` would cut off the rest of the query."""
    return quote(re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", text), safe="%/?&=$'(),:;@*+!")


def _pages(fetch: Fetch, url: str) -> Iterator[tuple[Request, pa.RecordBatch]]:
    home, seen = urlsplit(url), set[int]()
    while hash(url) not in seen:
        seen.add(hash(url))
        answer = fetch(Request("GET", url, _HEADERS))
        records, link = (b"[]", "") if answer.status == 204 else _contents(answer)
        yield answer.request, untyped(records, str(answer.request))
        if not link:
            return
        # A service behind a proxy links to its own inner address. Credentials go only to the linked service's.
        url = urlsplit(link)._replace(scheme=home.scheme, netloc=home.netloc).geturl()
    raise ActivityError(f"{answer.request} links to a page that has been read already, so paging would never end.")


def _contents(answer: Response) -> tuple[bytes, str]:
    """The JSON of the records, and the URL of the next page if there is one."""
    body = members(answer)
    context = _text(answer, body, _CONTEXT)
    if "d" in body and not context:
        records = bytes(body["d"])
        body = {} if records.startswith(b"[") else members(answer, body["d"])
        records = records if "__metadata" in body else bytes(body.get("results", records))
    elif bytes(body.get("value", b"")).startswith(b"[") and not context.endswith(("$entity", "@Element")):
        records = bytes(body["value"])
    elif context:
        records = answer.text.encode()
    else:
        raise not_a_page(answer)
    link = _text(answer, body, _NEXT)
    # A relative link starts from the context's URL.
    return records, link and linked(linked(answer.request.url, context), link)


def _text(answer: Response, body: dict[str, msgspec.Raw], keys: tuple[str, ...]) -> str:
    found = next((msgspec.json.decode(body[key]) for key in keys if key in body), None) or ""
    if not isinstance(found, str):
        raise not_a_page(answer)
    return found


def _data_fields(request: Request, records: pa.RecordBatch) -> dict[str, pa.Field]:
    """The records' columns, less annotations and version 2's links to entities that were not expanded."""
    found = {}
    for field, column in zip(records.schema, records.columns, strict=True):
        first = str(column.drop_null()[:1].to_pylist())
        is_cut = first.startswith("""['{"results":""") and any(
            '"__next":' in (each or "") for each in column.to_pylist()
        )
        if is_cut or field.name.endswith(_NEXT[:2]):
            raise ActivityError(
                f"{request} gave only the first page of the expanded '{field.name.partition('@')[0]}'. "
                "Read those entities from their own set."
            )
        if not (re.search(r"@|^#|^odata\.|^__metadata$", field.name) or first.startswith("""['{"__deferred":""")):
            found[field.name] = field
    return found


def _columns(declared: list[pa.Field], options: dict[str, str], found: dict[str, pa.Field]) -> dict[str, pa.Field]:
    """Those that the query selects or the type declares, then any others on the first page."""
    known = {field.name: field for field in declared}
    selected = _listed(options.get("select", "*"))
    if "*" in selected:
        selected = [] if "apply" in options and found else list(known)
    expanded = [name for name in _listed(options.get("expand", "")) if name.isidentifier() and not found]
    return {name: known.get(name) or _guessed(name, found.get(name)) for name in (*selected, *found, *expanded)}


def _listed(option: str) -> list[str]:
    """The properties that a `$select` or an `$expand` names, without their own options and parts."""
    names, depth = [""], 0
    for piece in re.findall(r"'[^']*'|.", option):
        depth += (piece == "(") - (piece == ")")
        if not depth and piece == ",":
            names.append("")
        elif not depth and piece != ")":
            names[-1] += piece
    return [name.partition("/")[0].strip() for name in names]


def _guessed(name: str, found: pa.Field | None) -> pa.Field:
    """A type that also holds the values of later pages."""
    if found is not None and (pa.types.is_integer(found.type) or mark_of(found) == "Number"):
        return marked_text(name, "Number")
    return pa.field(name, pa.bool_() if found is not None and found.type == pa.bool_() else pa.string())
