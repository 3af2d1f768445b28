"""A long run of one XML element is converted in bulk, which must give what reading it element by element gives."""

import io
import random

import pytest

from shared.errors import ActivityError
from shared.formats import open_format
from shared.formats.xml import building, reading

VALUES = [
    "1",
    "-0",
    "007",
    "1.50",
    "true",
    "",
    " ",
    "NULL",
    "é \\ 'x'",
    "a\r\n\tb",
    "&amp;lt; &lt;&#233;&#x41;",
    "\u00a0",
]
XSI = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'
# A value goes in for each #.
USUAL = [
    "<row><a>#</a><b>#</b></row>",
    '<row id="#" p:n = "#"/>',
    '<row>\r\n  <a u="k">#</a>\r\n  <i>#</i><rows/><i>"q"</i>\r\n</row >',
    '<row><a xsi:nil="true"/><b xsi:nil="false">#</b></row>',
    '<row><n xmlns="urn:n" xmlns:q="urn:p"><q:m>#</q:m></n></row>',
    "<row>#</row>",
]
UNUSUAL = [
    *("<!-- <row>1</row><row>2</row> -->", "<row><![CDATA[<row>]]></row>", "<?row a?>", "<row>a > b</row>", "text"),
    *("<row a='\"1\"'/>", "<row>a<b/>c</row>", "<row><row>1</row></row>", "<other/>", "<row>&#32;<a/></row>"),
    *("<row>&#38;lt;</row>", "<row>\ue0000\ue000</row>", "</rows><rows>", '<row xmlns="urn:other">1</row>'),
    *("<row>&own;</row>", "<row><a></b></row>", '<row a="1" a="2"/>', "<row>\x01</row>", "<row><z:a/></row>"),
    *("<row>\udcff</row>", '<row a="/>', f"<row>{'<a>' * 98}{'</a>' * 98}</row>"),
]


def document(draw, forms, extra=""):
    def element():
        first, *rest = draw.choice(forms).split("#")
        return first + "".join(draw.choice(VALUES) + part for part in rest)

    elements = [element() for _ in range(300)]
    elements[draw.randrange(100, 250)] += extra
    text = f'<all {XSI} xmlns:p="urn:p"><rows>' + "\n".join(elements) + "</rows></all>"
    return text.encode(errors="surrogateescape")


def outcome(data, settings):
    try:
        return next(open_format("Xml", {"nullValue": "NULL"}, settings).read(io.BytesIO(data), "file"))[0][0].as_py()
    except ActivityError as error:
        return str(error)


def bytes_in_bulk(monkeypatch, data, settings=None):
    expected, add_run, sizes = outcome(data, settings), building.Builder.add_run, []
    with monkeypatch.context() as patch:
        patch.setattr(reading, "_PIECE_BYTES", 300)
        patch.setattr(building.Builder, "add_run", lambda *all: sizes.append(len(all[1])) or add_run(*all))
        assert outcome(data, settings) == expected
    return sum(sizes)


@pytest.mark.parametrize("form", USUAL)
@pytest.mark.parametrize(
    "settings", [{}, {"detectDataType": False, "namespacePrefixes": {"urn:p": "z"}}, {"namespaces": False}]
)
def test_usual_elements_are_converted_in_bulk(monkeypatch, form, settings):
    data = document(random.Random(form), [form, USUAL[0]])
    assert bytes_in_bulk(monkeypatch, data, settings) > len(data) / 2


@pytest.mark.parametrize("extra", UNUSUAL, ids=ascii)
def test_anything_else_gives_the_same_document_or_error(monkeypatch, extra):
    bytes_in_bulk(monkeypatch, document(random.Random(ascii(extra)), USUAL[:2], extra))


@pytest.mark.parametrize(
    "start", [b'<?xml version="1.0" encoding="ISO-8859-1"?>', b'<!DOCTYPE all [<!ATTLIST row d CDATA "1">]>']
)
def test_a_declaration_applies_to_every_element(monkeypatch, start):
    assert not bytes_in_bulk(monkeypatch, start + document(random.Random(1), USUAL[:1]))
