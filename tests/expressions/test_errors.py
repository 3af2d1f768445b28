"""Messages, limits, and that bad input raises nothing but ExpressionError."""

import json
import random
from pathlib import Path

import pytest

from shared.expressions import ExpressionError, ValueScope, evaluate
from shared.expressions.functions import all_functions

SCOPE = ValueScope(parameters={"table": "orders", "big": "x" * 1_000_000}, variables={"count": "3"})


def failure(text):
    with pytest.raises(ExpressionError) as raised:
        evaluate(text, SCOPE)
    return raised.value


@pytest.mark.parametrize(
    ("text", "token", "words"),
    [
        ("@concat('a', pipeline().parameters.tabel)", "tabel", "Did you mean 'table'?"),
        ("@toUper('a')", "toUper", "Did you mean 'toUpper'?"),
        ("@variables('cont')", "'cont'", "Did you mean 'count'?"),
        ("@add(1)", "add", "takes 2 arguments, but was given 1"),
        ("@add(1, variables('count'))", "variables('count')", "must be a number, but is a string"),
        ("x @{mul(2, div(1, 0))}", "div(1, 0)", "divide by zero"),
        ("@concat('a', @item())", "@", "Only the start"),
        ("@concat('a", "'", "no closing quote"),
        ("@split('a', ',')[4]", "4", "outside the array"),
        ("@convertFromUtc(utcNow(), 'Tokio Standard Time')", None, "Did you mean 'Tokyo Standard Time'?"),
        ("@formatDateTime(utcNow(), 'H')", None, "write '%H'"),
        ("@formatDateTime(utcNow(), 'd', 'th-TH')", None, "its own calendar"),
    ],
)
def test_errors_point_at_the_token(text, token, words):
    error = failure(text)
    assert text[error.start : error.end] == (token or text[1:])
    assert words in error.message


def test_carets_sit_under_the_token_on_its_own_line():
    assert str(failure("@concat(\r\n\t'a', nope(),\r\n'b')")).splitlines()[1:] == ["   'a', nope(),", "        ^^^^"]


def test_a_long_line_is_shortened_around_the_token():
    _, line, carets = str(failure(f"{'a' * 500}@{{nope()}}{'b' * 500}")).splitlines()
    assert len(line) < 140
    assert line[carets.index("^") : len(carets)] == "nope"


BIG = "pipeline().parameters.big"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("@concat('" + "a" * 300_000 + "')", "The limit is 262,144"),
        ("@" + "string(" * 101 + "1" + ")" * 101, "100 levels"),
        ("@range(0, 100001)", "0 to 100,000"),
        (f"@replace({BIG}, 'x', {BIG})", "The limit is 32,000,000"),
        (f"@join(range(0, 100000), {BIG})", "The limit is 32,000,000"),
        (f"@{{{BIG}}}" * 33, "The limit is 32,000,000"),
        (f"@createArray({','.join([BIG] * 300)})", "too much data"),
        (f"@split(replace({BIG}, 'x', 'xxxxx'), 'x')", "too much data"),
        (f"@json('{'[' * 200}{']' * 200}')", "128 levels"),
        (f"@json('{'[' * 100_000}')", "128 levels"),
        (f"@xml('{'<a>' * 200}{'</a>' * 200}')", "128 levels"),
        (f"@utcNow({BIG})", "The limit is 1,000"),
        (f"@ticks({BIG})", "too long"),
    ],
    ids=lambda value: value[:20],
)
def test_limits(text, words):
    assert words in failure(text).message


def test_input_at_the_limits_works():
    nested = "[" * 128 + "]" * 128
    assert evaluate("@" + "string(" * 99 + f"json('{nested}')" + ")" * 99, SCOPE) == nested


@pytest.mark.parametrize("call", ["xml({})", "xpath(binary({}), 'string(/a)')"])
def test_xml_entities_are_refused(call, tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("hunter2")
    for entity in (f'SYSTEM "{secret.as_uri()}"', '"text"'):
        document = f"'<!DOCTYPE a [<!ENTITY e {entity}>]><a>&e;</a>'"
        assert "declares entities" in failure("@" + call.format(document)).message


def survives(text):
    try:
        json.dumps(evaluate(text, SCOPE), allow_nan=False, ensure_ascii=False).encode()
    except ExpressionError as error:
        assert "^" in str(error)
        return False
    return True


def test_damaged_expressions_raise_only_expression_errors():
    chance = random.Random(1)
    lines = [line for path in sorted(Path(__file__).parent.glob("*.jsonl")) for line in path.read_bytes().splitlines()]
    texts = [json.loads(line)["expression"] for line in lines]
    pieces = [*"@{}()[]'\",.?-+:/\\%<>&0 9\n\0é😀", "", "99999999999", "1e999", "null"]
    outcomes = set()
    for text in chance.choices(texts, k=10_000):
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(pieces) + text[at + chance.randrange(3) :]
        outcomes.add(survives(text))
    assert outcomes == {True, False}


def test_odd_arguments_raise_only_expression_errors():
    chance = random.Random(2)
    values = [
        *("null", "true", "0", "-1", "2.5", "1e308", "9223372036854775807", "-9223372036854775808"),
        *("''", "'a'", "'😀'", "'\0'", "'../x'", "'Etc'", "'UTC'", "'Year'", "'Tokyo Standard Time'", "'de'", "'/a'"),
        *("'0001-01-01'", "'9999-12-31T23:59:59.9999999Z'", "'data:,%ff'", "'1e999'", "'NaN'", "'<a>'"),
        *("json('[]')", "json('[[1],null]')", "json('{}')", f"json('{'9' * 400}')", 'json(\'{"":{"@":[]}}\')'),
        *("xml('<a/>')", "base64ToBinary('/w==')", 'json(\'{"$content":"!","$content-type":"xml"}\')'),
    ]
    outcomes = set()
    for function in all_functions():
        for _ in range(150):
            arguments = chance.choices(values, k=chance.choice(function.counts[:3]))
            outcomes.add(survives(f"@{function.name}({','.join(arguments)})"))
    assert outcomes == {True, False}


ROWS = "xml(concat('<a>', replace('" + "r" * 5000 + "', 'r', '<b k=\"1\"><c>x</c><d>x</d></b>'), '<e>x</e></a>'))"


def test_an_xpath_that_nests_too_deeply_is_refused():
    assert "Cannot evaluate the XPath" in failure(f"@xpath(xml('<a/>'), '{'(' * 50_000}1{')' * 50_000}')").message


def test_a_search_below_one_of_many_elements_runs():
    orders = "".join(f"<order><id>{n}</id><item>x</item></order>" for n in range(50_000))
    scope = ValueScope(parameters={"orders": f"<orders>{orders}</orders>"})
    assert evaluate("@xpath(xml(pipeline().parameters.orders), 'count(//order[id=7]//*)')", scope) == 2


@pytest.mark.parametrize(
    "path",
    [
        "//b[c = d and @k > 0]/c/text()",
        "//b[c = /a/e]",
        '//*[local-name() = "b"]/*[local-name() = "c"]',
        '/*[local-name() = "a"]//*[local-name() = "c"]',
        "//c[../@k = 1]/..",
        "//b//c | //nothing",
        '//b[contains(translate(., "xyz", "XYZ"), "X")]/c/following-sibling::d[1]',
    ],
)
def test_an_ordinary_xpath_runs_on_large_xml(path):
    assert evaluate(f"@xpath({ROWS}, 'count({path})')", SCOPE) == 5000


@pytest.mark.parametrize("path", ["count(//*[count(//*[count(//*) > 0]) > 0])", "//*/following::*/preceding::*"])
def test_an_xpath_that_would_take_hours_is_ended_and_the_next_one_runs(monkeypatch, path):
    monkeypatch.setattr("shared.expressions.limits.xpath_seconds", lambda _: 0.3)
    assert "which is the limit" in failure(f"@xpath({ROWS}, '{path}')").message
    assert evaluate("@xpath(xml('<a>1</a>'), 'string(/a)')", ValueScope()) == "1"
