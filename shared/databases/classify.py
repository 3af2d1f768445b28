"""Tells what a user's SQL does, without running it. In doubt, SQL counts as having effects.

Only keywords are examined, so the effects of a function that a query calls are not seen. `dialect` is a
`Dialect.name`. Loading sqlglot takes as long as a small copy, so text whose raw words settle the question skips it.
"""

import re
from collections.abc import Callable, Collection
from functools import cache
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlglot.tokens import Tokenizer

SQLGLOT_NAMES = {
    "sqlserver": "tsql",
    "postgresql": "postgres",
    "odbc": "",
    "db2": "oracle",
    "soql": "mysql",
    "netezza": "postgres",
}
# A keyword may touch a number, as in `SELECT 1DELETE t`.
_WORD = re.compile(r"0[xX][\da-fA-F]*|\d\.?[eE]\d+|[^\W\d]\w*|\S")
_STRING = "''"  # stands for any string literal

_EXEC = ("EXEC", "EXECUTE")
_QUERY_STARTS = ("SELECT", "WITH")
# A T-SQL batch that starts with any other word may be calling a procedure by its bare name.
_BATCH_STARTS = (*_QUERY_STARTS, *_EXEC, "DECLARE", "SET", "IF")
_COMMON_EFFECTS = {"INSERT", "INTO", "UPDATE", "DELETE", "MERGE", "CREATE", "ALTER", "DROP", "NEXT VALUE", *_EXEC}
_EFFECTS = _COMMON_EFFECTS | {"CALL", "NEXTVAL", "SETVAL"}
# T-SQL needs no semicolons, so any statement may follow a query directly.
_TSQL_EFFECTS = _COMMON_EFFECTS | {
    "TRUNCATE", "ADD", "GRANT", "DENY", "REVOKE", "TRIGGER", "USE", "TRAN", "TRANSACTION", "COMMIT", "ROLLBACK",
    "RAISERROR", "THROW", "WAITFOR", "DBCC", "KILL", "BACKUP", "RESTORE", "CHECKPOINT", "RECONFIGURE", "SHUTDOWN",
    "WRITETEXT", "UPDATETEXT", "RECEIVE", "BEGIN DIALOG",
    *(f"{word} CONVERSATION" for word in ("BEGIN", "END", "GET", "MOVE", "ON")),
}  # fmt: skip
# These pass text to another server, which may do anything with it.
_REMOTE = {"OPENQUERY", "OPENROWSET"}
# Built-in functions whose effects a read-only transaction does not stop, and a rollback does not undo.
_UNGUARDED = re.compile(
    r"dblink(_exec|_send_query|_open)?|lo_export|pg_file_(write|rename|unlink)|pg_(terminate|cancel)_backend"
    r"|pg_stat_(statements_)?reset\w*|pg_(create|copy|drop)_\w*(slot|point)|pg_logical_(slot_get\w+|emit_message)"
    r"|pg_replication_(slot_advance|origin_\w+)|pg_(reload_conf|rotate_logfile|switch_wal|promote|wal_replay_\w+)"
    r"|pg_(backup_start|backup_stop|start_backup|stop_backup)|(brin_(de)?summarize|gin_clean)_\w+"
    r"|(query|cursor)_to_xml\w*|getnextval|sys_(exec|eval)|system\$(?!typeof|clustering|get_|stream_)\w+"
    r"|utl_(file|http|smtp|tcp)|dbms_(pipe|sql|scheduler|job|aq|xmlgen|xmlquery)",
    re.IGNORECASE,
)
_RUNS_STRINGS = {*_EXEC, "SP_EXECUTESQL", "CALL", "DO", "PREPARE"}


def is_query(sql: str, dialect: str) -> bool:
    """Whether it is a single SELECT that changes nothing."""
    return _is_plain_query(sql, dialect) or _is_query(_words(sql, dialect), dialect)


def only_reads(sql: str, dialect: str, definition_of: Callable[[str], str | None] = lambda name: None) -> bool:
    """Whether it may be stopped early or run twice.

    T-SQL may call the procedures of its own database if `definition_of` gives their text, and that only reads too.
    """
    if _is_plain_query(sql, dialect):
        return True
    words = _words(sql, dialect)
    statements = _statements(words)
    if dialect != "sqlserver":
        return bool(statements) and not _has(words, _REMOTE) and all(_is_query(each, dialect) for each in statements)
    if not statements or statements[0][0].upper() not in _BATCH_STARTS:
        return False
    procedures = {
        index: _procedure(words[index + 1 : index + 6]) for index, word in enumerate(words) if word.upper() in _EXEC
    }
    rest = [word for index, word in enumerate(words) if not procedures.get(index)]
    if _has(rest, _TSQL_EFFECTS | _REMOTE):
        return False
    return all(_body_only_reads(definition_of(name)) for name in procedures.values())


def calls_unguarded_function(sql: str, dialect: str) -> bool:
    """Whether it calls a built-in function, or one of a package, that acts outside any transaction."""
    if not _UNGUARDED.search(sql):
        return False
    # A `$` is a word of its own, as in SYSTEM$ABORT_SESSION.
    words = " ".join(_words(sql, dialect)).replace(" $ ", "$").replace(" $", "$").split()
    return any(_UNGUARDED.fullmatch(word.strip('"`')) and after in ("(", ".") for word, after in pairwise(words))


def may_run(sql: str, dialect: str, keywords: Collection[str]) -> bool:
    """Whether it has one of `keywords`, each one or two upper-case words. Strings count if it runs dynamic SQL."""
    raw = _raw_words(sql)
    if not _has(raw, {keyword.split()[0] for keyword in keywords}):
        return False
    words = _words(sql, dialect)
    return _has(words, keywords) or ((not words or _has(words, _RUNS_STRINGS)) and _has(raw, keywords))


def _is_plain_query(sql: str, dialect: str) -> bool:
    """Whether it is a query even if the words in its strings count. With a comment, only the tokenizer can tell."""
    words = _raw_words(sql)
    return _is_query(words, dialect) and not _has(words, {*_REMOTE, "- -", "/ *"})


def _is_query(words: list[str], dialect: str) -> bool:
    # Any engine may be behind ODBC.
    effects = {"sqlserver": _TSQL_EFFECTS, "odbc": _TSQL_EFFECTS | _EFFECTS}.get(dialect, _EFFECTS)
    return len(_statements(words)) == 1 and words[0].upper() in _QUERY_STARTS and not _has(words, effects)


def _procedure(words: list[str]) -> str:
    """The `name` or `schema.name` that follows EXEC. Empty for any other form, such as a variable or `name;2`."""
    size = 3 if words[1:2] == ["."] else 1
    name, (first, second) = words[:size], [*words[size : size + 2], "", ""][:2]
    is_plain = len(name) == size and all(re.match(r'[^\W\d]|[\["]', part) for part in name[::2])
    return "".join(name) if is_plain and first != "." and not (first == ";" and second.isdigit()) else ""


def _body_only_reads(definition: str | None) -> bool:
    words = _words(definition or "", "sqlserver")
    body = next((words[index:] for index, word in enumerate(words[:4]) if word.upper() in ("PROC", "PROCEDURE")), None)
    return body is not None and not _has(body, _TSQL_EFFECTS | _REMOTE)


def _has(words: list[str], keywords: Collection[str]) -> bool:
    return any(phrase.upper() in keywords for phrase in (*words, *map(" ".join, pairwise(words))))


def _statements(words: list[str]) -> list[list[str]]:
    return [list(statement) for is_end, statement in groupby(words, ";".__eq__) if not is_end]


def _raw_words(sql: str) -> list[str]:
    """Includes the words in comments, strings and quoted names."""
    return _WORD.findall(sql)


def _words(sql: str, dialect: str) -> list[str]:
    """Without comments, and with each string, variable and quoted name as one word. Empty if it cannot be read."""
    from sqlglot.errors import TokenError

    if dialect == "mysql" and re.search(r"/\*M?!", sql):  # MySQL runs what such a comment holds
        return []
    try:
        tokens = _tokenizer(dialect)(SQLGLOT_NAMES.get(dialect, dialect)).tokenize(sql)
    except TokenError:
        return []
    words: list[str] = []
    for token in tokens:
        text, kind = sql[token.start : token.end + 1], token.token_type.name
        if kind.endswith("STRING"):
            words.append(_STRING)
        elif kind == "IDENTIFIER" and not text[0].isdigit():
            words.append(text)
        elif words[-1:] == ["@"] and sql[token.start - 1] == "@":
            words[-1] += text
        else:
            words += _WORD.findall(text)
    return words


@cache
def _tokenizer(dialect: str) -> type["Tokenizer"]:
    from sqlglot import Dialect

    # Left to itself, it takes all that follows a word such as PRINT or END for one string.
    base = Dialect.get_or_raise(SQLGLOT_NAMES.get(dialect, dialect)).tokenizer_class
    return type("Tokenizer", (base,), {"COMMANDS": set()})
