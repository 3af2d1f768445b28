"""Splits a script into statements that can succeed or fail one by one, and tells what each one defines."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from shared.databases.model import DatabaseError, Table
from shared.standins.sql.projects.sqlcmd import Place, Script
from shared.standins.sql.record import key_of
from shared.standins.sql.tsql import statements
from shared.standins.sql.tsql.session import CompiledStatement
from shared.standins.sql.tsql.tokens import Token, TokenReader, batches, tokenize, unquoted

ROUTINES = ("PROCEDURE", "VIEW", "FUNCTION", "TRIGGER")
_KINDS = ("TABLE", "TYPE", "SEQUENCE", "SYNONYM", "SCHEMA", "PROC", *ROUTINES)
# Security, storage and tuning, none of which changes what a query gives on a stand-in.
_PASSED_OVER = re.compile(
    r"\b((GRANT|DENY|REVOKE)\b[^;]{0,400}?\b(TO|FROM)\b|ADD SIGNATURE|OPEN MASTER KEY|ADD SENSITIVITY"
    r"|(CREATE|ALTER|DROP) (USER|LOGIN|(APPLICATION |SERVER )?ROLE|AUTHORIZATION|MASTER KEY|CERTIFICATE|A?SYMMETRIC KEY"
    r"|CREDENTIAL|DATABASE|STATISTICS|FULLTEXT|PARTITION (FUNCTION|SCHEME)|WORKLOAD|EVENT SESSION|SERVER AUDIT"
    r"|COLUMN (MASTER|ENCRYPTION) KEY|EXTERNAL (DATA SOURCE|FILE FORMAT)|(PRIMARY )?XML INDEX|SPATIAL INDEX)"
    r"|SP_(ADD|DROP)(SRV)?ROLE(MEMBER)?|SP_ADDUSER|SP_CHANGEDBOWNER|SP_CONFIGURE|SP_FULLTEXT_\w+)\b"
)
_WORK = re.compile(r"\b(CREATE|INSERT|UPDATE|DELETE|MERGE|DECLARE|ALTER TABLE)\b")
_OTHER_DIALECTS = re.compile(
    r"`|\b(USING (DELTA|PARQUET|CSV|JSON|ORC)|STORED AS|TBLPROPERTIES|CREATE OR REPLACE|TABLE IF NOT EXISTS|VARCHAR2)\b"
)
_RESTARTS = ("CREATE", "ALTER", "IF", "WHILE", "DECLARE", "GRANT", "DENY", "REVOKE", "PRINT")


class Definition(NamedTuple):
    kind: str
    name: Table

    @property
    def key(self) -> str:
        return key_of(self.name)


@dataclass
class Step:
    place: Place
    tokens: list[Token]
    batch: TokenReader  # the steps of one batch share its variables
    run: CompiledStatement | DatabaseError  # the error, if it cannot be parsed
    defines: list[Definition]
    script: Script

    @cached_property
    def words(self) -> str:
        return " ".join(token.word for token in self.tokens)

    @property
    def is_routine(self) -> bool:
        """Whether it only stores a body, which is not run."""
        return self.tokens[0].word in ("CREATE", "ALTER") and any(each.kind in ROUTINES for each in self.defines[:1])


def names_in(tokens: list[Token]) -> Iterator[list[str]]:
    """The parts of each dotted name, in lower case. Most are not objects' names."""
    parts: list[str] = []
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.text == ".":
            parts += [""] if before and before.text == "." else []
            continue
        if parts and not (before and before.text == "."):
            yield parts
            parts = []
        if token.text[-1] != "'":
            parts.append(unquoted(token.text).lower())
    if parts:
        yield parts


def mentioned(tokens: list[Token]) -> set[str]:
    """The keys of the objects that the tokens may name, also in strings that hold SQL."""
    found = {key_of(Table(*reversed(parts[-2:]))) for parts in names_in(tokens)}
    for token in tokens:
        if token.text[-1] == "'" and "." in token.text:
            pairs = re.findall(r"\b(\w+)\]?\.\[?(\w+)", token.text)
            found.update(key_of(Table(name, schema)) for schema, name in pairs)
    return found


def steps_of(script: Script) -> list[Step]:
    """Without the statements that are passed over."""
    try:
        readers = list(batches(script.text))
    except DatabaseError as error:
        place, message = script.locate(str(error))
        heads = re.findall(r"(?im)^[ \t]*CREATE\s+(?:OR\s+ALTER\s+)?\w+\s+(?:\w|\.|\[[^]]*\])+", script.text)
        defines = [each for head in heads for each in _definitions(tokenize(head))]
        return [Step(place, tokenize("EXEC"), TokenReader([]), DatabaseError(message), defines, script)]
    return [step for reader in readers for step in _batch(reader, script) if not _is_passed_over(step)]


def is_another_dialect(script: list[Step]) -> bool:
    """A folder may also hold the SQL of Spark or Oracle. A T-SQL script with a slip in it is not taken for that."""
    makes = [step for step in script if step.tokens[0].word != "DROP"]
    failed = [step for step in makes if isinstance(step.run, DatabaseError)]
    words = (" ".join(each.word for each in step.tokens if each.text[-1] not in "']") for step in failed)
    return 2 * sum(bool(_OTHER_DIALECTS.search(each)) for each in words) > len(makes)


def step_from(tokens: list[Token], place: Place) -> Step:
    [step] = _batch(TokenReader(tokens), Script("", [place]), whole=True)
    return step


def _batch(reader: TokenReader, script: Script, whole: bool = False) -> Iterator[Step]:
    whole = whole or (any(token.word == "GOTO" for token in reader.tokens) and reader.peek() not in ("CREATE", "ALTER"))
    while reader.peek():
        if reader.take(";"):
            continue
        start, line = reader.position, reader.line
        run: CompiledStatement | DatabaseError
        try:
            is_call = not start and not reader.at_end() and reader.peek() != "("  # a first EXEC may be left out
            run = statements.batch(reader) if whole or is_call else statements._statement(reader)
        except (DatabaseError, RecursionError) as error:
            run = error if isinstance(error, DatabaseError) else DatabaseError("The SQL is nested too deeply.")
            reader.position, reader.loops = len(reader.tokens) if whole else start, 0
            skip_statement(reader)
        tokens = reader.tokens[start : reader.position]
        step = Step(script.place(line), tokens, reader, run, _definitions(tokens), script)
        if odd := next((each for each in tokens if not each.text.isascii() and _is_garbled(each.text)), None):
            step.place = script.place(odd.line)
            step.run = DatabaseError("It is not UTF-8 or UTF-16 text. Save it as UTF-8.")
        yield step


def _is_garbled(text: str) -> bool:
    return bool(re.search("[\udc80-\udcff]", text))


def skip_statement(reader: TokenReader) -> None:
    """Moves past a statement that cannot be parsed. In doubt it takes too much, so that no part runs by itself."""
    first, depth = reader.peek(), 0
    if first in ("CREATE", "ALTER") and {reader.peek(1), reader.peek(3) * (reader.peek(1) == "OR")} & {
        "PROC",
        *ROUTINES,
    }:
        reader.position = len(reader.tokens)
    is_guard = first in ("IF", "WHILE")
    start = reader.position
    while word := reader.peek():
        if reader.position > start and depth <= 0:
            is_new_line = "\n" in reader.tokens[reader.position].gap
            restarts = is_new_line and word in _RESTARTS and reader.peek(1) != "COLUMN"
            if is_guard and reader.at_end():
                is_guard = word in ("IF", "WHILE")
            elif word == "ELSE":
                is_guard = True
            elif (word == ";" and reader.peek(1) != "ELSE" and reader.peek(2) != "CATCH") or restarts:
                return
        opens = word in ("(", "CASE") or (word == "BEGIN" and not reader.peek(1).startswith(("TRAN", "DISTRIBUTED")))
        depth += opens - (word in (")", "END"))
        reader.position += 1


def _definitions(tokens: list[Token]) -> list[Definition]:
    reader, found = TokenReader(tokens), list[Definition]()
    if reader.peek() != "ALTER" and all(token.word != "CREATE" for token in tokens):
        return found
    while reader.peek():
        verb = reader.next().upper()
        if verb == "CREATE" or (verb == "ALTER" and reader.position == 1 and reader.peek() in ("PROC", *ROUTINES)):
            reader.take("OR", "ALTER")
            reader.choose("EXTERNAL", "MATERIALIZED")
            if kind := reader.choose(*_KINDS):
                kind = "PROCEDURE" if kind == "PROC" else kind
                with suppress(DatabaseError):
                    name = reader.name()
                    found.append(Definition(kind, Table(name.name, name.schema)))
                if kind in ROUTINES:
                    break
    return found


def _is_passed_over(step: Step) -> bool:
    if step.defines:
        return False
    words = step.words
    if step.tokens[0].word in ("CREATE", "ALTER", "DROP", "GRANT", "DENY", "REVOKE"):
        return bool(_PASSED_OVER.match(words))
    if _WORK.match(words):
        return False
    rest, count = _PASSED_OVER.subn("", words)
    return bool(count and not _WORK.search(rest))


def without_foreign_keys(step: Step, wanted: set[str]) -> list[Step]:
    """A CREATE TABLE without its keys to the `wanted` tables, then an ALTER TABLE for each. Empty if it has none."""
    reader, kept, later = TokenReader(step.tokens), list(step.tokens), []
    if not reader.take("CREATE", "TABLE"):
        return []
    reader.name()
    table, depth, item, cuts = step.tokens[2 : reader.position], 0, 0, []
    while word := reader.peek():
        start = reader.position
        if depth == 1 and (reader.peek(2) if word == "CONSTRAINT" else word) in ("FOREIGN", "REFERENCES"):
            reader.position += 2 * (word == "CONSTRAINT")
            head = step.tokens[start : reader.position]
            reader.take("FOREIGN", "KEY")
            columns = reader.group() if reader.peek() == "(" else step.tokens[item].text
            target = reader.position
            reader.expect("REFERENCES")
            parent = reader.name()
            if reader.peek() == "(":
                reader.group()
            while reader.take("ON"):
                reader.position += 2 if reader.peek(1) == "CASCADE" else 3
            reader.take("NOT", "FOR", "REPLICATION")
            reader.take("NOT", "ENFORCED")
            if key_of(parent) in wanted:
                cuts.append(slice(start - (start == item), reader.position))
                added = [*tokenize("ALTER TABLE"), *table, *tokenize("ADD"), *head]
                added += [*tokenize(f"FOREIGN KEY ({columns})"), *step.tokens[target : reader.position]]
                later.append(step_from(added, step.place))
            continue
        depth += (word == "(") - (word == ")")
        reader.position += 1
        item = reader.position if depth == 1 and word in ("(", ",") else item
    for cut in reversed(cuts):
        del kept[cut]
    return [step_from(kept, step.place), *later] if later else []
