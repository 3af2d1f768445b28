"""The methods of the xml type, for the part of XQuery that is also XPath 1.0."""

import json
import re
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache
from html import escape
from typing import Any

from sqlglot import exp

from shared.databases.model import DatabaseError
from shared.duck import text
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.tsql import expressions, for_clauses, per_row, queries
from shared.standins.sql.tsql.conversions import convert
from shared.standins.sql.tsql.functions.json_text import shown
from shared.standins.sql.tsql.scope import Scope, unsupported
from shared.standins.sql.tsql.session import Relation
from shared.standins.sql.tsql.tokens import TokenReader, expression, tokenize
from shared.standins.sql.tsql.types import BIT, NUMBERS, NVARCHAR, XML, SqlType, Value

NAMES = ("value", "query", "exist", "modify")
_NODE = SqlType("int", origin="node")  # a position in the session's `nodes`
_OUTSIDE = re.compile(r"""sql:(?:variable|column)\(\s*["']([^"']*)["']\s*\)""")
_PIECE = re.compile(r""""[^"]*"|'[^']*'|\bdata\(|(?P<root>(?:^|[(\[,|=<>+]|\s(?:and|or)\s)\s*)/""")
_ALL_TEXT = re.compile(r"\.(\[1\])?|(?P<first>\(?\.?/?text\(\)\)?\[1\])")
_INSERT = re.compile(r"(?s)insert\s*(.*?)\s*\b(as first into|as last into|into|before|after)\b\s*(\(?[/.].*)")
Variables = dict[str, Any]


def call(node: exp.Dot, scope: Scope) -> Value:
    method, path, *rest = node.expression.name, *_texts(node)
    if method == "value" and rest:
        kind = scope.frame.resolved(TokenReader(tokenize(rest[0])).type())
        if kind.family == "binary":
            raise unsupported(node)
        found = _joined_text(node.this, path, scope) or _computed(node, scope, NVARCHAR, _value)
        return convert(found, kind)
    if method == "exist":
        return _computed(node, scope, BIT, lambda *given: str(_select(*given) != []))
    if method == "query":
        return _computed(node, scope, XML, lambda *given: "".join(map(_written, _listed(_select(*given)))))
    return _computed(node, scope, XML, _modify)


def nodes(node: exp.Dot, scope: Scope) -> Relation:
    known, alias = scope.frame.session.nodes, scope.frame.session.alias()

    def keep(*given: Any) -> str:
        first = len(known)
        known.extend(_listed(_select(*given)))
        return json.dumps(list(range(first, len(known))))

    places = f"""from_json({_computed(node, scope, NVARCHAR, keep).sql}, '["INTEGER"]')"""
    return queries.relation_of([("", Value(f"{alias}.node", _NODE))], f"FROM unnest({places}) {alias}(node)")


def modification(reader: TokenReader) -> tuple[str, exp.Expr]:
    """Reads `name.modify(...)` as an assignment."""
    written = reader.tokens[reader.position].text
    name = reader.word()
    reader.expect(".", "MODIFY")
    return name, expression(f"{written}.modify({reader.group()})")


def _texts(node: exp.Dot) -> list[str]:
    arguments = node.expression.expressions
    if not arguments or not all(each.is_string or isinstance(each, exp.National) for each in arguments):
        raise unsupported(node)
    return [each.name.strip() for each in arguments]


def _joined_text(subject: exp.Expr, path: str, scope: Scope) -> Value | None:
    """FOR XML PATH('') as a way to join text is common, and needs no parser."""
    query, whole = subject.unnest(), _ALL_TEXT.fullmatch(path)
    if not (whole and isinstance(query, exp.Select) and query.args.get("for_")):
        return None
    row = query.args["for_"].expressions[0].this.expression
    if whole["first"] and not (
        row and not row.name and {each.output_name for each in query.expressions} <= {"", "text()"}
    ):
        return None
    sql = f"regexp_replace({expressions.value(subject, scope).sql}, '<[^>]*>', '', 'g')"
    for character, entity in reversed(for_clauses.ENTITIES.items()):
        sql = f"replace({sql}, '{entity}', {text(character)})"
    return Value(sql, NVARCHAR)


def _computed(node: exp.Dot, scope: Scope, kind: SqlType, run: Callable[[Any, str, Variables], str | None]) -> Value:
    subject, path = node.this, _texts(node)[0]
    if isinstance(subject, exp.Identifier):
        subject = exp.Column(this=subject.copy())
    elif isinstance(subject, exp.Dot) and isinstance(subject.expression, exp.Identifier):
        subject = exp.Column(this=subject.expression.copy(), table=subject.this.copy())
    context, names = expressions.value(subject, scope), list(dict.fromkeys(_OUTSIDE.findall(path)))
    outside = [expressions.value(expression(name), scope) for name in names]
    path = _OUTSIDE.sub(lambda found: f"$v{names.index(found[1])}", path)
    if run is not _modify:
        _compiled(path)

    def compute(texts: per_row.Texts) -> str | None:
        written, *given = texts
        if written is None:
            return None
        variables = {f"v{n}": _variable(each, outside[n].type) for n, each in enumerate(given)}
        start = scope.frame.session.nodes[int(written)] if context.type == _NODE else _parse(written)
        return run(start, path, variables)

    arguments = [context, *(Value(shown(each), NVARCHAR) for each in outside)]
    return per_row.computed(scope, f"the xml method {node.expression.name}()", arguments, kind, compute)


def _variable(written: str | None, kind: SqlType) -> Any:
    if written is None:
        return []
    return list(_parse(written)) if kind == XML else float(written) if kind.family in NUMBERS else written


def _parse(written: str) -> Any:
    """Gives an element around it, since the type allows several at the top."""
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_blank_text=True)
    try:
        return etree.fromstring("<top>" + re.sub(r"^\s*<\?xml\s[^>]*>", "", written) + "</top>", parser)
    except etree.XMLSyntaxError as error:
        raise DatabaseError(f"XML parsing: {error}") from None


@lru_cache(maxsize=256)
def _compiled(path: str) -> Any:
    from lxml import etree

    def adapt(found: re.Match[str]) -> str:
        if found["root"] is None:
            return "(" if found.group() == "data(" else found.group()
        return found["root"] + ("/*/" if re.match(r"[\w/*@.]", path[found.end() :]) else "/*")

    try:
        if re.search(r"""[<>]=?\s*["']|["']\s*[<>]""", path):  # XPath would compare them as numbers
            raise etree.XPathSyntaxError("")
        return etree.XPath(_PIECE.sub(adapt, path))
    except etree.XPathError:
        raise Unsupported(f"the XQuery {path}") from None


def _select(start: Any, path: str, variables: Variables) -> Any:
    from lxml import etree

    if isinstance(start, str) and path in (".", ".[1]"):  # an attribute or a text
        return [start]
    try:
        return _compiled(path)(start, **variables)
    except (etree.XPathError, TypeError):
        raise Unsupported(f"the XQuery {path}") from None


def _listed(found: Any) -> list[Any]:
    if isinstance(found, list):
        return found
    return [str(found).lower() if isinstance(found, bool) else f"{found:.15g}" if isinstance(found, float) else found]


def _value(start: Any, path: str, variables: Variables) -> str | None:
    for found in _listed(_select(start, path, variables)):
        return str(found if isinstance(found, str) else found.xpath("string()"))
    return None


def _written(node: Any) -> str:
    from lxml import etree

    if isinstance(node, str):
        return escape(node, quote=False)
    if node.getparent() is None:
        return escape(node.text or "", quote=False) + "".join(etree.tostring(each, encoding="unicode") for each in node)
    return etree.tostring(node, encoding="unicode", with_tail=False)


def _modify(top: Any, change: str, variables: Variables) -> str:
    if found := re.fullmatch(r"(?s)replace\s+value\s+of\s*(.*?)\s+with\b\s*(.*)", change):
        for target in _select(top, found[1], variables)[:1]:
            _set_text(target, _value(top, found[2], variables) or "")
    elif found := re.fullmatch(r"(?s)delete\s*(.*)", change):
        for target in _select(top, found[1], variables):
            _delete(target)
    elif found := _INSERT.fullmatch(change):
        for target in _select(top, found[3], variables)[:1]:
            _insert(target, found[1], found[2], top, variables)
    else:
        raise Unsupported(f"the XML change {change}")
    return _written(top)


def _set_text(target: Any, new: str) -> None:
    if not isinstance(target, str):
        raise DatabaseError("The target of 'replace value of' must be an attribute or a text.")
    if target.is_attribute:  # type: ignore[attr-defined]
        target.getparent().set(target.attrname, new)  # type: ignore[attr-defined]
    else:
        setattr(target.getparent(), "tail" if target.is_tail else "text", new or None)  # type: ignore[attr-defined]


def _delete(target: Any) -> None:
    parent = target.getparent()
    if getattr(target, "is_attribute", False):
        del parent.attrib[target.attrname]
    elif isinstance(target, str):
        _set_text(target, "")
    elif target.tail:
        raise Unsupported("deleting an element from among text")
    else:
        parent.remove(target)


def _insert(target: Any, content: str, place: str, top: Any, variables: Variables) -> None:
    if isinstance(target, str) or (place == "as first into" and target.text) or (place == "after" and target.tail):
        raise Unsupported("inserting XML among text")
    if attribute := re.fullmatch(r"(?s)attribute\s+([\w.-]+)\s*\{(.*)\}", content):
        target.set(attribute[1], _value(top, attribute[2], variables) or "")
        return
    if content.startswith("<"):
        new = list(_parse(re.sub(r"\{([^{}]*)\}", lambda found: _inline(top, found[1], variables), content)))
    elif isinstance(variables.get(content[1:]), list):
        new = deepcopy(variables[content[1:]])
    else:
        raise Unsupported(f"inserting {content} into XML")
    parent = target if place.endswith("into") else target.getparent()
    index = len(target) * ("first" not in place) if parent is target else parent.index(target) + (place == "after")
    parent[index:index] = new


def _inline(top: Any, path: str, variables: Variables) -> str:
    parts = _listed(_select(top, path, variables))
    return "".join(escape(each) if isinstance(each, str) else _written(each) for each in parts)
