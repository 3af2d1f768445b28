"""Splits T-SQL into statements and clauses, which need no semicolons, and hands their parts to sqlglot."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TypeVar

import msgspec
from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parsers.tsql import TSQLParser

from shared.databases.model import DatabaseError, Table
from shared.duck import quote
from shared.standins.sql.errors import Unsupported, parse_quietly
from shared.standins.sql.tsql.types import SqlType, declared, is_built_in

T = TypeVar("T")

_TOKEN = re.compile(
    r"""(?P<space>\s*(?:--[^\r\n]*\s*)*)(?:\Z|(?P<comment>/\*)
    |(?P<token>[Nn]?'[^']*(?:''[^']*)*'|\[[^\]]*(?:\]\][^\]]*)*\]|"[^"]*(?:""[^"]*)*"
    |0[xX][0-9a-fA-F]*|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|[\w@\#$]+|[-+*/%&|^]=|(?P<open>['"\[])|.))""",
    re.X,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_STARTS = frozenset(
    "; ALTER BEGIN BREAK CLOSE COMMIT CONTINUE CREATE DBCC DEALLOCATE DECLARE DELETE DENY DROP ELSE END EXEC EXECUTE "  # noqa: SIM905
    "FETCH GOTO GRANT IF INSERT MERGE OPEN PRINT RAISERROR RETURN REVOKE ROLLBACK SAVE SELECT SET THROW TRUNCATE "
    "UPDATE USE WAITFOR WHILE WITH CHECKPOINT RECONFIGURE REVERT".split()
)
_TWO_WORD_STARTS = (("ENABLE", "TRIGGER"), ("DISABLE", "TRIGGER"), ("RENAME", "OBJECT"), ("BULK", "INSERT"))
# What sqlglot misreads or does not know. Strings and quoted names are matched so that they are passed over.
_RESPELT = re.compile(
    r"""(?P<aliased>'[^']*'\s+(?='))|'[^']*'|\[[^\]]*(?:\]\][^\]]*)*\]|"[^"]*"|(?<![\w@\#$])(?:
    @(?P<variable>\d[\w@\#$]*|\w+[@\#$][\w@\#$]*|(?:null|true|false)\b)|(?P<temporary>\#[\w@\#$]+)
    |(?P<name>(?:ANTI|ARRAY|ASOF|DIV|FALSE|GLOB|ILIKE|INTERVAL|LATERAL|LIMIT|LOCK|MAP|NATURAL|NOTNULL|OVERLAPS|QUALIFY
        |REGEXP|RETURNING|RLIKE|SEMI|STRUCT|TRUE|UNCACHE|UNNEST|XOR)(?![\w@\#$]|\s*\())
    |\$(?P<money>\d+\.?\d*)|(?P<updated>UPDATE)(?=\s*\()|(?P<options>OPTION\s*\((?:[^()']|'[^']*'|\([^()]*\))*\)))
    |(?P<hint>(?:\bWITH\s*)?\(\s*NOLOCK\s*\))|(?P<sign>[<>!]\s+[=>]|![<>])""",
    re.X | re.I,
)
_PLAIN = re.compile(
    r"(?P<national>N)?'(?P<text>[^']*(?:''[^']*)*)'|(?P<number>[0-9]+(?:\.[0-9]+)?)|NULL|0x(?P<hex>[0-9a-f]+)"
    r"|@(?P<variable>[a-z]\w*)",
    re.A | re.I,
)
_MAX_NESTING = 100
COMPOUND = ("+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=")


class _SqlglotParser(TSQLParser):
    """Leaves function calls as they were written, rather than turn them into sqlglot's own functions."""

    FUNCTIONS = {}
    FUNCTION_PARSERS = {
        name: TSQLParser.FUNCTION_PARSERS[name]
        for name in ("CAST", "TRY_CAST", "CONVERT", "TRY_CONVERT", "TRIM", "STRING_AGG", "OPENJSON", "JSON_OBJECT")
    }

    FUNCTION_PARSERS |= dict.fromkeys(("PARSE", "TRY_PARSE"), lambda self: self._parse_with_culture())

    def _parse_with_culture(self) -> exp.Expr:
        """PARSE or TRY_PARSE, as a call with the text, the type and perhaps the culture."""
        name, arguments = self._tokens[self._index - 2].text, [self._parse_assignment()]
        self._match_text_seq("AS")
        arguments += [self._parse_types(), self._parse_assignment() if self._match_text_seq("USING") else None]
        return exp.Anonymous(this=name, expressions=[each for each in arguments if each])

    def _parse_column_ops(self, this: exp.Expr | None) -> exp.Expr | None:
        """Before a method, as in `(SELECT a ...).value(...)`, sqlglot would take each column for a bare name."""
        if this is None or isinstance(this, exp.Column) or not self._curr or self._curr.text != ".":
            return super()._parse_column_ops(this)
        called = super()._parse_column_ops(exp.Placeholder())
        if called and (placeholder := called.find(exp.Placeholder)):
            placeholder.replace(this)
        return called


_DIALECT = Dialect.get_or_raise("tsql")


class Token(msgspec.Struct, frozen=True, gc=False):  # a project has millions, which would slow the garbage collector
    text: str
    word: str  # in upper case
    line: int
    gap: str  # the line breaks, or else the space, between it and the one before


def tokenize(source: str) -> list[Token]:
    tokens, position, line, gap = [], 0, 1, ""
    while found := _TOKEN.match(source, position):
        space, comment, token, unclosed = found.groups()
        position = found.end()
        if space:
            breaks = 0 if space == " " else _line_breaks(space)
            gap, line = gap.strip(" ") + "\n" * breaks or " ", line + breaks
        if unclosed:
            raise DatabaseError(f"Line {line}: the quotation that starts with {unclosed} is not closed.")
        if token:
            tokens.append(Token(token, token.upper(), line, gap))
            gap, line = "", line + (_line_breaks(token) if token[-1] in "'\"]" else 0)
        elif comment:
            start, position = position, _end_of_comment(source, position, line)
            breaks = _line_breaks(source[start:position])
            gap, line = gap.strip(" ") + "\n" * breaks or " ", line + breaks
        else:
            break
    return tokens


def _line_breaks(text: str) -> int:
    return text.count("\n") or text.count("\r")


def _end_of_comment(source: str, position: int, line: int) -> int:
    """Comments nest."""
    depth = 1
    for mark in _COMMENT_MARK.finditer(source, position):
        depth += 1 if mark.group() == "/*" else -1
        if not depth:
            return mark.end()
    raise DatabaseError(f"Line {line}: the comment is not closed.")


@lru_cache(maxsize=1024)
def stored_tokens(source: str) -> list[Token]:
    """Of a routine's text, which is read at each use. Do not change the list."""
    return tokenize(source)


def batches(source: str) -> Iterator["TokenReader"]:
    """The parts between lines that hold only GO."""
    tokens, start = tokenize(source), 0
    for index, token in enumerate(tokens):
        if token.word != "GO":
            continue
        near = [other for other in tokens[max(index - 1, 0) : index + 2] if other.line == token.line]
        if [other.word for other in near] in (["GO"], ["GO", ";"]):
            yield TokenReader(tokens[start:index])
            start = index + len(near)
    yield TokenReader(tokens[start:])


def parse(source: str) -> exp.Expr:
    respelt = _RESPELT.sub(_respell, source)
    try:
        [node] = parse_quietly(_SqlglotParser(dialect=_DIALECT), _DIALECT.tokenize(respelt), respelt)
    except (SqlglotError, ValueError) as error:
        near = f" near '{error.errors[0]['highlight']}'" if isinstance(error, ParseError) and error.errors else ""
        raise Unsupported(f"SQL whose syntax{near} it does not know: {source}") from None
    if node is None:
        raise DatabaseError("Incorrect syntax: an expression is missing.")
    return node


def _respell(found: re.Match[str]) -> str:
    written = found[found.lastgroup or 0]
    match found.lastgroup:
        case "variable":
            return f"@[{written}]"
        case "aliased":  # sqlglot would join the two strings
            return f"{written} AS "
        case "temporary" | "name":  # the names are keywords in other dialects
            return f"[{written}]"
        case "money":
            return f"CAST({written} AS money)"
        case "updated":
            return "COLUMN_UPDATED"
        case "options":  # the others only tune the plan
            return "".join(f"OPTION ({each})" for each in re.findall(r"(?i)MAXRECURSION\s+\d+", written))
        case "hint":
            return " "
        case "sign":
            return {"!<": ">=", "!>": "<="}.get(sign := "".join(written.split()), sign)
    return written


def expression(source: str) -> exp.Expr:
    if plain := _PLAIN.fullmatch(source.strip()):  # scripts of seed data are mostly these, and sqlglot is slow
        return exp.Paren(this=_plain(plain))
    return parse(f"SELECT ({source})").expressions[0]  # type: ignore[no-any-return]


def _plain(found: re.Match[str]) -> exp.Expr:
    match found.lastgroup:
        case "text":
            written = found["text"].replace("''", "'")
            return exp.National(this=written) if found["national"] else exp.Literal.string(written)
        case "number":
            return exp.Literal(this=found["number"], is_string=False)
        case "hex":
            return exp.HexString(this=found["hex"])
        case "variable":
            return exp.Parameter(this=exp.Var(this=found["variable"]))
    return exp.Null()


@lru_cache(maxsize=1024)
def stored_expression(source: str) -> exp.Expr:
    """Of a default, a check or a computed column, which each write reads. Do not change it."""
    return expression(source)


def unquoted(word: str) -> str:
    return word[1:-1].replace(word[-1] * 2, word[-1]) if word[0] in "[\"'" else word


class TokenReader:
    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.position = 0
        self.loops = 0  # how many WHILE loops enclose the current position
        self.parsed: dict[int, tuple[Callable[..., None], int]] = {}  # by its start, each statement and its end
        self.declared: dict[str, SqlType] = {}  # the variables so far

    def peek(self, ahead: int = 0) -> str:
        index = self.position + ahead
        return self.tokens[index].word if 0 <= index < len(self.tokens) else ""

    @property
    def line(self) -> int:
        return self.tokens[min(self.position, len(self.tokens) - 1)].line if self.tokens else 1

    def take(self, *words: str) -> bool:
        """Moves past these words if they come next."""
        for ahead, word in enumerate(words):
            if self.peek(ahead) != word:
                return False
        self.position += len(words)
        return True

    def choose(self, *words: str) -> str:
        """Moves past whichever of the words comes next."""
        if (word := self.peek()) not in words:
            return ""
        self.position += 1
        return word

    def expect(self, *words: str) -> None:
        if not self.take(*words):
            raise self.unknown()

    def unknown(self) -> DatabaseError:
        if not self.peek():
            return DatabaseError(f"Incorrect syntax: the SQL ends too early, after '{self.peek(-1)}'.")
        return Unsupported(f"SQL whose syntax it does not know, at: {self.text(self.position, self.position + 8)}")

    def next(self) -> str:
        if not self.peek():
            raise self.unknown()
        self.position += 1
        return self.tokens[self.position - 1].text

    def text(self, start: int, end: int | None = None) -> str:
        """Without comments."""
        return "".join(token.gap + token.text for token in self.tokens[start:end]).strip(" ")

    def word(self) -> str:
        if not re.match(r'[^\W\d]|[@#\["]', self.peek()):
            raise self.unknown()
        return unquoted(self.next())

    def name(self) -> Table:
        parts = [self.word()]
        while self.take("."):
            parts.append("" if self.peek() == "." else self.word())
        if len(parts) > 3:
            raise Unsupported(f"the linked server's name {'.'.join(parts)}")
        return Table(*reversed(parts))

    def type(self) -> SqlType:
        """A name that is not built in gives an `alias`, which `Frame.resolved` looks up."""
        name = self.name()
        self.take("PRECISION")
        written = {"char": "varchar", "nchar": "nvarchar"}.get(name.name.lower(), "varchar")
        written = written if self.take("VARYING") else name.name
        if name.schema.lower() not in ("", "sys") or not is_built_in(written):
            return SqlType("null", alias=f"{quote(name.schema or 'dbo')}.{quote(name.name)}")
        if written.lower() == "xml" and self.peek() == "(":
            raise Unsupported(f"xml that the schema {self.group()} types")
        return declared(written, self.wrapped(self.next) if self.peek() == "(" else ())

    def listed(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.take(","):
            items.append(item())
        return items

    def wrapped(self, item: Callable[[], T]) -> list[T]:
        self.expect("(")
        items = self.listed(item)
        self.expect(")")
        return items

    def group(self) -> str:
        """The text inside the brackets that come next."""
        self.expect("(")
        start = self.position
        self._advance(lambda: False)
        self.expect(")")
        return self.text(start, self.position - 1)

    def at_end(self) -> bool:
        """Whether the statement ends here."""
        word, before, after = self.peek(), self.peek(-1), self.peek(1)
        continues = (
            before == "."
            or (word == "SELECT" and before in ("UNION", "ALL", "EXCEPT", "INTERSECT"))
            or (word == "WITH" and after in ("(", "TIES", "ROLLUP", "CUBE", "VALUES"))
            or (word == "FETCH" and before in ("ROW", "ROWS"))
            or (word == "MERGE" and after in ("JOIN", "UNION"))
            or (word == "UPDATE" and after == "(")
        )
        starts = word in _STARTS or (word, after) in _TWO_WORD_STARTS
        return not word or (starts and not continues) or self.at_label()

    def at_label(self) -> bool:
        return self.peek(1) == ":" and ":" not in (self.peek(), self.peek(2))

    def until(self, *stops: str) -> str:
        """The text up to one of the words, or to the end of the statement or of the brackets around."""
        start = self.position
        self._advance(lambda: self.peek() in stops or self.at_end())
        return self.text(start, self.position)

    def expression(self, *stops: str) -> exp.Expr:
        source = self.until(",", *stops)
        if not source:
            raise self.unknown()
        return expression(source)

    def assignment(self, *stops: str) -> tuple[str, exp.Expr]:
        """`name = value` or `name += value`."""
        start = self.position
        name = self.name().name
        written, sign = self.text(start, self.position), self.choose("=", *COMPOUND)
        if not sign:
            raise self.unknown()
        if sign == "=":
            return name, self.expression(*stops)
        return name, expression(f"{written} {sign[0]} ({self.until(',', *stops)})")

    def query(self) -> str:
        return f"SELECT {self.until()}" if self.take("SELECT") else self.until()

    def full_query(self) -> str:
        """A query that may start with WITH."""
        return (f"WITH {self.until()} " if self.take("WITH") else "") + self.query()

    def _advance(self, ends: Callable[[], bool]) -> None:
        depth = 0
        while (word := self.peek()) and (depth or not (word == ")" or ends())):
            depth += (word in ("(", "CASE")) - (word in (")", "END"))
            if depth > _MAX_NESTING:
                raise Unsupported(f"SQL that is nested more than {_MAX_NESTING} deep")
            self.position += 1
