"""What a value must look like, judged by the setting that it fills or by the text that it is spliced into."""

import re
from typing import Any

from headrace.trying.shapes import NEEDED, Shape, Wish

# By the end of a setting's path, in lower case.
_LOOKS = {
    "sql": r"(query|precopyscript|scripts\[\d+\]\.text)$",
    "file": r"(?<!wildcard)filename$",
    "folder": r"(folderpath|container|filesystem|bucketname)$",
    "name": r"\.(schema|table|tablename|\w*procedurename|\w*columnname|sheetname|collection|keys\[\d+\])$",
    "date": r"modifieddatetime(start|end)$",
    "int": r"(seconds|count|size|copies|units|connections|index|perfile|retry|bound)$",
    "bool": r"(header|recursive|sequential|oncompletion|firstrowonly|\.enable\w+|aftercompletion|tablelock)$",
    "url": r"\.url$",
}
_VALUES: dict[str, Any] = {
    r"columndelimiter$": ",",
    r"rowdelimiter$": "\n",
    r"quotechar$": '"',
    r"escapechar$": "\\",
    r"encodingname$": "UTF-8",
    r"(compressioncodec|compression\.type)$": "none",
    r"(compressionlevel|compression\.level)$": "Optimal",
    r"(\.range|nullvalue|wildcardfolderpath|filelistpath)$": "",
    r"wildcardfilename$": "*",
    r"fileextension$": ".csv",
    r"timeout$": "01:00:00",
    r"method$": "GET",
    r"partitionoption$": "None",
    r"writebehavior$": "insert",
    r"tableoption$": "autoCreate",
    r"copybehavior$": "PreserveHierarchy",
    r"isolationlevel$": "ReadCommitted",
}
_SQL = re.compile(
    r"\b(select\s.*\bfrom|truncate\s+table|(insert|merge)\s+into|delete\s+from|update\s.*\bset|exec)\s", re.I | re.S
)
# By the SQL before a value that stands outside quotes.
_IN_SQL = {
    "name": r"(\b(from|join|into|table|update|exec|execute|call|exists|by|as|view|schema)\s+|[\w.\[\"`])$",
    "int": r"([=<>+-]|\b(top|limit|offset|between)\b\s*\(?|\bin\s*\()\s*$",
}
# The SQL around a quoted value, here a null character, that is a date.
_DATE_IN_SQL = re.compile(
    r"([<>]=?|\bbetween|(date|time)\w*\]?\s*=|\b(to_)?(date|timestamp)\w*\s*[(,]?)\s*'\0|\0'\s*(as\s+|::)(date|timestamp)",
    re.I,
)
_PARAMETER_TYPES = {"int": "int", "decimal": "int", "double": "int", "date": "date", "guid": "guid", "bool": "bool"}


def note_setting(shape: Shape, path: str, extension: str = "") -> None:
    """The value is the whole of the setting at this path. `extension` is that of the dataset's files."""
    path = f".{path.lower()}"
    if re.search(r"\.(parameters|storedprocedureparameters|body|headers|baseparameters|datasetparameters)\b", path):
        return
    if path.endswith(".translator"):
        shape.type = "object"
        shape.field("type").wishes.append(Wish("equals", "TabularTranslator", weight=NEEDED))
    elif path.endswith((".mappings", ".additionalcolumns")):
        shape.type = "array"
        shape.wishes.append(Wish("empty", weight=NEEDED))
    elif path.endswith(".keys"):
        shape.item().like("name")
    elif path.endswith(".storedprocedureparameters"):
        shape.type = "object"
    elif fixed := [value for pattern, value in _VALUES.items() if re.search(pattern, path)]:
        shape.wishes.append(Wish("equals", fixed[0], weight=NEEDED - 1))
    else:
        shape.like(next((looks for looks, pattern in _LOOKS.items() if re.search(pattern, path)), ""))
        shape.format = extension if shape.looks == "file" else ""


def note_sql_parameter(shape: Shape, declared: str) -> None:
    """The value is given to SQL as a parameter of that type."""
    shape.like(next((looks for start, looks in _PARAMETER_TYPES.items() if declared.lower().startswith(start)), ""))


def note_surrounding_text(shape: Shape, before: str, after: str, whole: Shape) -> None:
    """The value stands between two texts, in which other values are written as `x`."""
    if whole.looks == "sql" or _SQL.search(f"{before}x{after}"):
        shape.like(_looks_in_sql(before, after))
    elif re.search(r'"\s*:\s*$', before):  # a JSON value without quotes
        shape.like("int")
    elif whole.looks == "folder" or after.startswith("/"):
        shape.like("folder" if before or whole.looks == "folder" else "")
    elif whole.looks == "file" and not after and not before.endswith("."):
        shape.like("file").format = whole.format


def _looks_in_sql(before: str, after: str) -> str:
    if before.count("'") % 2:
        return "date" if after.startswith("'") and _DATE_IN_SQL.search(f"{before[-80:]}\0{after[:30]}") else ""
    if not before.strip():
        return "sql"
    if re.search(r"\bfrom\s*\(\s*$", before, re.I):
        return "sql"
    if re.search(r"\bselect\s+(distinct\s+|top\s+\w+\s+)?$", before, re.I):
        if re.search(r"\binsert\b[^;]*\)\s*select\s+$", before, re.I) or not re.search(r"\b(from|x)\b", after, re.I):
            return "int"  # a value, such as a run's number for a log
        return "columns" if re.match(r"\s*(from\b|,)", after, re.I) else "name"
    if re.search(r"\b(where|and|or|on)[\s(]+$", before, re.I):
        return "name" if re.match(r"\s*([=<>!.]|(in|is|like|between|not)\b)", after, re.I) else "condition"
    if looks := next((looks for looks, pattern in _IN_SQL.items() if re.search(pattern, before, re.I)), ""):
        return looks
    return "clause" if re.search(r"[\w\])'\"]\s+$", before) and re.match(r"\s*(;|$|order\b)", after, re.I) else ""
