"""Runs FetchXML through Dataverse's Web API.

An answer leaves out what is null, so the columns come from the query and the tables' definitions.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import NamedTuple
from urllib.parse import quote, unquote

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from lxml import etree

from shared.errors import ActivityError, did_you_mean
from shared.formats.types import interim_field
from shared.http.client import Client, retried
from shared.http.messages import Request, Response
from shared.odata.feeds import Fetch, members, not_a_page
from shared.odata.records import typed, untyped

_MORE, _COOKIE = "Microsoft.Dynamics.CRM.morerecords", "Microsoft.Dynamics.CRM.fetchxmlpagingcookie"
_HEADERS = {"Accept": "application/json", "OData-Version": "4.0", "OData-MaxVersion": "4.0"}
_DEFINITION = (
    "$select=EntitySetName,PrimaryIdAttribute"
    "&$expand=Attributes($select=LogicalName,AttributeType,AttributeTypeName,AttributeOf,IsValidForRead)"
)
_LOOKUPS = ("Lookup", "Customer", "Owner")
_INTERIM = {
    **dict.fromkeys((*_LOOKUPS, "Uniqueidentifier"), "Guid"),
    **dict.fromkeys(("Integer", "Picklist", "State", "Status"), "Int32"),
    **dict.fromkeys(("Boolean", "ManagedProperty"), "Boolean"),
    **dict.fromkeys(("Decimal", "Money"), "Decimal"),
    **dict.fromkeys(("String", "Memo", "EntityName", "MultiSelectPicklistType"), "String"),
    "BigInt": "Int64",
    "Double": "Double",
    "DateTime": "DateTime",
}
_DECIMAL_PLACES = 10  # the most that a column can have


class _Attribute(msgspec.Struct, rename="pascal"):
    logical_name: str
    attribute_type: str | None = None
    attribute_type_name: dict[str, str] | None = None
    attribute_of: str | None = None  # set on a column that only describes another, such as a lookup's name
    is_valid_for_read: bool | None = True

    @property
    def kind(self) -> str:
        is_virtual = self.attribute_type == "Virtual"
        return ((self.attribute_type_name or {}).get("Value") if is_virtual else self.attribute_type) or ""


class _Table(msgspec.Struct, rename="pascal"):
    entity_set_name: str
    primary_id_attribute: str
    attributes: list[_Attribute]


class _Paging(msgspec.Struct, rename={"has_more": f"@{_MORE}", "cookie": f"@{_COOKIE}"}):
    has_more: bool = False
    cookie: str | None = None


class _Column(NamedTuple):
    key: str  # in an answer
    field: pa.Field


def read_table(fetch: Fetch, root: str, table: str, query: str) -> Iterator[pa.RecordBatch]:
    """`root` is the Web API's URL. Without a query, it reads all of the table."""
    document, entity = _parsed(query, table)
    definition_of = cache(lambda name: _definition(fetch, root, name))
    own, links = definition_of(entity.get("name", "")), list(entity.iter("link-entity"))
    is_grouped = _is_on(document, "aggregate")
    fields = dict(_columns(entity, own, "", with_key=not (is_grouped or _is_on(document, "distinct"))))
    # A cookie holds only the last row's own key, so it would skip the rest of that row's one-to-many matches.
    may_use_cookie = True
    for number, link in enumerate(links, 1):
        name = link.get("name", "")
        fields |= _columns(link, definition_of(name), f"{link.get('alias') or f'{name}{number}'}.", with_key=False)
        is_join = link.get("link-type", "inner") in ("inner", "outer")
        may_use_cookie &= not is_join or link.get("from") == definition_of(name).primary_id_attribute
    headers, earlier = _HEADERS | {"Prefer": f'odata.include-annotations="{_MORE},{_COOKIE}"'}, b""
    first = int(page) if (page := document.get("page", "")).isdecimal() else 1
    for number in count(first):
        if not document.get("top") and (number > first or not is_grouped):
            document.set("page", str(number))
        xml = quote(etree.tostring(document, encoding="unicode"), safe="")
        answer = fetch(Request("GET", f"{root}/{own.entity_set_name}?fetchXml={xml}", headers))
        records, paging = _contents(answer)
        if records == earlier and paging.has_more and own.primary_id_attribute in fields and may_use_cookie:
            raise ActivityError(f"{answer.request} gave the same page again, so paging would never end.")
        yield _batch(answer.request, records, fields)
        if not paging.has_more or document.get("top"):
            return
        cookie, earlier = re.search(r'pagingcookie="([^"]+)"', paging.cookie or ""), records
        document.attrib.pop("paging-cookie", "")
        if cookie and may_use_cookie:
            document.set("paging-cookie", unquote(unquote(cookie[1])))


def tenant_of(anonymous: Client) -> str:
    """ADF's linked service names no tenant. Dataverse tells it when it refuses a request without a token."""
    request = Request("GET", f"{anonymous.base}/", _HEADERS)
    answer = retried(lambda: found if (found := anonymous.send(request)).status == 401 else found.checked())
    tenant = re.search(r'authorization_uri="?https://[^/]+/([\w.-]+)/', answer.headers.get("www-authenticate", ""))
    if not tenant:
        raise ActivityError(
            f"{request} did not name its tenant. Check serviceUri, or give the linked service a tenant."
        )
    return tenant[1]


def _parsed(query: str, table: str) -> tuple[etree._Element, etree._Element]:
    """The query's `fetch` and `entity` elements."""
    if not query:
        document = etree.Element("fetch")
        return document, etree.SubElement(document, "entity", name=table.lower())
    parser = etree.XMLParser(resolve_entities=False, remove_blank_text=True, remove_comments=True, encoding="utf-8")
    try:
        document = etree.fromstring(query.encode(), parser)
    except etree.XMLSyntaxError as error:
        raise ActivityError(f"The source's query must be FetchXML: {error.msg}.") from None
    if document.tag != "fetch" or (entity := document.find("entity")) is None:
        raise ActivityError("The source's query must be FetchXML, with an <entity> inside a <fetch>.")
    return document, entity


def _is_on(element: etree._Element, name: str) -> bool:
    return element.get(name, "").lower() in ("true", "1")


def _definition(fetch: Fetch, root: str, name: str) -> _Table:
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise ActivityError(f"'{name}' is not the logical name of a Dataverse table, such as 'account'.")
    answer = fetch(Request("GET", f"{root}/EntityDefinitions(LogicalName='{name}')?{_DEFINITION}", _HEADERS))
    try:
        return msgspec.json.decode(answer.text, type=_Table)
    except msgspec.DecodeError:
        raise not_a_page(answer) from None


def _columns(entity: etree._Element, table: _Table, prefix: str, with_key: bool) -> Iterator[_Column]:
    """The columns that an `entity` asks for or, with a prefix, a `link-entity`."""
    kinds = {each.logical_name: each.kind for each in table.attributes}
    asked = [{str(key): str(value) for key, value in each.items()} for each in entity.iterfind("attribute")]
    is_bare = not (asked or prefix or entity.find(".//attribute[@aggregate]") is not None)
    if is_bare or entity.find("all-attributes") is not None:
        readable = (each for each in table.attributes if each.is_valid_for_read and not each.attribute_of)
        asked += [{"name": each.logical_name} for each in readable if each.kind in _INTERIM]
    if with_key:
        asked.append({"name": table.primary_id_attribute})
    for attribute in asked:
        name, function = attribute.get("name", ""), attribute.get("aggregate", "")
        if name not in kinds:
            raise ActivityError(f"The table '{entity.get('name')}' has no column '{name}'.{did_you_mean(name, kinds)}")
        interim = _INTERIM.get(kinds[name], "String")
        if function.startswith("count") or "dategrouping" in attribute:
            interim = "Int32"
        elif interim == "Int32" and function in ("sum", "avg"):
            interim = "Int64" if function == "sum" else "Double"
        title = attribute.get("alias") or prefix + name
        key = f"_{name}_value" if title == name and kinds[name] in _LOOKUPS else title
        yield _Column(key, interim_field(title, interim, scale=_DECIMAL_PLACES))


def _contents(answer: Response) -> tuple[bytes, _Paging]:
    body = members(answer)
    records = bytes(body.pop("value", b""))
    try:
        if records.startswith(b"["):
            return records, msgspec.json.decode(msgspec.json.encode(body), type=_Paging)
    except msgspec.DecodeError:
        pass
    raise not_a_page(answer)


def _batch(request: Request, text: bytes, fields: dict[str, pa.Field]) -> pa.RecordBatch:
    records = untyped(text, str(request))
    keys = [name.replace("_x002e_", ".") for name in records.schema.names]
    # A lookup whose alias is its own name comes under that name.
    lookups = {field.name: key for key, field in fields.items() if key not in keys}
    records = records.rename_columns([lookups.get(key, key) for key in keys])
    for index, field in enumerate(records.schema):
        key, wanted = field.name, fields.get(field.name)
        if wanted is None and "." in key and "@" not in key:
            raise ActivityError(f"{request} gave the unexpected column '{key}'. Give each <link-entity> an alias.")
        if wanted is not None and wanted.type == pa.bool_() and field.type == pa.string():
            # A managed property is an object that holds its Boolean.
            values = pc.replace_substring_regex(records[key], r'^.*"Value":(true|false).*$', r"\1")
            records = records.set_column(index, field, values)
    return typed(records, fields, str(request))
