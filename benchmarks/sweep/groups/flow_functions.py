"""Each function of data flows' expression language that reads a row, with arguments made from its signature."""

from collections.abc import Iterator
from functools import partial

from benchmarks.sweep.flow_rows import flow_over
from benchmarks.sweep.probes import Probe
from shared.dataflows import functions  # noqa: F401 (it fills the table)
from shared.dataflows.function_table import TABLE, Function

# For each letter of a signature: the argument in the first place, and in later ones.
_ARGUMENTS = {
    "s": ("text", "'1'"),
    "b": ("flag", "flag"),
    "i": ("kind", "kind"),
    "l": ("whole", "whole"),
    "d": ("real", "real"),
    "t": ("moment", "addDays(moment, kind)"),
    "n": ("money", "money"),
    "m": ("moment", "moment"),
    "a": ("list", "list"),
    "x": ("whole", "id"),
    "e": ("text", "#item > 5"),
}
_MAP = "associate('a', whole, 'b', id)"
# For what a signature does not tell, and for optional arguments that change the work.
_SPECIAL = {
    "add": ["whole, id", "money, money", "moment, days(1)"],
    "divide": ["real, id", "money, money"],
    "multiply": ["real, id", "money, money"],
    "round": ["real", "real, 2", "money, 1"],
    "case": ["flag, text, other"],
    "iif": ["flag, text, other"],
    "associate": ["'a', whole"],
    "keyValues": ["['a', 'b', 'c'], list"],
    "keys values": [_MAP],
    "mapAssociation reassociate": [f"{_MAP}, #value + 1"],
    "byItem": [f"{_MAP}, 'a'"],
    "at": ["list, 2"],
    "size": ["list"],
    "flatten": ["[list, list]"],
    "unfold": ["list"],
    "mapIf": ["list, #item > 5, #item + 1"],
    "mapLoop": ["3, #index + id"],
    "reduce": ["list, 0, #acc + #item, #result"],
    "sort": ["list, compare(#item1, #item2)"],
    "topN": ["text, whole, 3"],
    "byName": ["'text'"],
    "byPosition": ["1"],
    "fromUTC toUTC": ["moment, 'Europe/Oslo'"],
    "toString": [
        *("whole", "real", "money", "moment", "list", "moment, 'yyyyMMdd'", "moment, 'dd MMM yyyy hh:mm a'"),
        *("whole, '0000000000'", "money, '#,##0.00'", "real, '0.00'", "real, '#.##'", "real, '0.00E0'"),
    ],
    "toByte toShort toLong toFloat toBoolean isByte isShort isLong isFloat isBoolean": ["digits"],
    "toInteger isInteger": ["digits", "real", "text"],
    "toDouble isDouble": ["digits", "amount, '#,##0.00'"],
    "toDecimal": ["digits, 18, 2", "real, 18, 2", "amount, 18, 2, '#,##0.00'"],
    "isDecimal": ["digits"],
    "toDate isDate": ["iso", "british, 'dd/MM/yyyy'"],
    "toTimestamp isTimestamp": ["iso", "british, 'dd/MM/yyyy HH:mm:ss'"],
    "toBinary hex toBase64": ["text"],
    "md5 sha1 crc32": ["text", "id, text, real, money, moment, flag"],
    "sha2": ["256, text", "512, text"],
    "blake2b blake2bBinary": ["256, text"],
    "unhex": ["other"],
    "fromBase64": ["base64"],
    "encode": ["text", "text, 'ISO-8859-1'"],
    "decode": ["toBinary(text)", "toBinary(text), 'ISO-8859-1'"],
    "escape unescape": ["text, 'json'", "text, 'xml'"],
    "normalize lower upper initCap reverse": ["text", "accented"],
    "regexMatch rlike regexSplit": ["text, `[A-F]+\\d`"],
    "regexExtract": ["text, `of (\\d+)`, 1", "text, `(?<=of )\\d+`, 0"],
    "regexReplace": ["text, `[^0-9]`, ''", "text, `\\s+`, '_'", "text, `^0*`, ''"],
    "levenshtein jaroWinkler concat": ["text, other"],
    "concatWS": ["'|', text, other, id"],
    "uuid random nextSequence": [""],
}
_OF_WINDOWS = ("rowNumber", "rank", "denseRank", "nTile", "cumeDist", "lag", "lead")
_AGGREGATES = list(TABLE)[: list(TABLE).index("rownumber")]


def _calls(function: Function) -> list[str]:
    """Empty for a function of constants, of the flow's own state or of a cached sink."""
    letters = function.signature.partition("|")[0].rstrip("*")
    for names, calls in _SPECIAL.items():
        if function.name in names.split():
            return calls
    if not (function.name.isalnum() and (letters or function.name in (*_OF_WINDOWS, "count"))) or "c" in letters:
        return []
    return [", ".join(_ARGUMENTS[letter][place > 0] for place, letter in enumerate(letters))]


def probes() -> Iterator[Probe]:
    only_result = "\ncomputed select(mapColumn(result)) ~> out"
    for key, function in TABLE.items():
        family, step = "values", "derive("
        if function.name in _OF_WINDOWS:
            family, step = "windows", "window(over(buyer), asc(moment, true), "
        elif key in _AGGREGATES:
            family, step = "aggregates", "aggregate(groupBy(buyer), "
        for arguments in _calls(function):
            call = f"{function.name}({arguments})"
            yield Probe(call, partial(flow_over, steps=f"rows {step}result = {call}) ~> computed{only_result}"), family)
