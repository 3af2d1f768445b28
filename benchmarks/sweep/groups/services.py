"""Web services as sources and sinks. The local servers run in this process, so their work counts as the Copy's."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from weakref import finalize

from benchmarks.sweep.probes import Probe, Work
from tests.copy import builders
from tests.harness import Lab
from tests.services.org import Org
from tests.services.test_salesforce import contacts
from tests.web.servers import Server

_PAGE = 5000
_TYPES = {"id": "Int32", "name": "String", "worth": "Decimal", "seen": "DateTimeOffset", "keen": "Boolean"}
_METADATA = """<Edmx><Schema Namespace="Shop"><EntityType Name="Item">{}</EntityType>
<EntityContainer><EntitySet Name="Items" EntityType="Shop.Item"/></EntityContainer></Schema></Edmx>"""


def _server(lab: Lab) -> Server:
    """It lasts as long as the lab."""
    finalize(lab, (stack := ExitStack()).close)
    return stack.enter_context(Server())


def _item(number: int) -> dict[str, object]:
    n = number * 48271 % 2147483647
    seen = f"20{n % 25:02}-{1 + n % 12:02}-{1 + n % 28:02}T{n % 24:02}:{n % 59:02}:{n % 53:02}Z"
    return dict(zip(_TYPES, (number, f"Item {n}", n / 100, seen, n % 2 == 0), strict=True))


def _into_parquet(lab: Lab, source: dict[str, object]) -> Work:
    return Work([builders.copy(source, builders.files(lab, "out/rows.parquet", "Parquet"))])


def _odata(lab: Lab, rows: int) -> Work:
    server, pages = _server(lab), []
    properties = "".join(f'<Property Name="{name}" Type="Edm.{kind}"/>' for name, kind in _TYPES.items())
    server.on(r"GET /\$metadata", _METADATA.format(properties))
    for start in range(0, rows, _PAGE):
        link = {"@odata.nextLink": f"Items?after={start}"} if start + _PAGE < rows else {}
        pages.append(json.dumps({"value": [*map(_item, range(start, min(start + _PAGE, rows)))], **link}))
    server.on("GET /Items", *pages)
    service = lab.service("shop", "OData", {"url": server.url}, real=True)
    return _into_parquet(lab, lab.dataset("items", "ODataResource", service, {"path": "Items"}))


def _salesforce(writes: bool, lab: Lab, rows: int) -> Work:
    org, names = Org(_server(lab)), ("Code__c", "LastName", "Worth__c", "Seen__c", "Keen__c")
    records = [[str(value).removeprefix("Item ") for value in _item(number).values()] for number in range(rows)]
    if writes:
        lab.file("lake/in/rows.csv", "\n".join(map(",".join, [names, *records])))
        return Work([builders.copy(builders.csv(lab, "in/rows.csv"), contacts(lab, org))])
    for record in records:
        org.add("Contact", **dict(zip(names, [*record[:-1], record[-1].lower()], strict=True)))
    return _into_parquet(lab, contacts(lab, org))


def probes() -> Iterator[Probe]:
    yield Probe("OData: read", _odata)
    yield Probe("Salesforce: read", partial(_salesforce, False))
    yield Probe("Salesforce: insert", partial(_salesforce, True))
