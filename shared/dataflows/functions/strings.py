"""Text. Positions count from 1."""

from shared.dataflows.casts import convert
from shared.dataflows.function_table import function, sql_list, template
from shared.dataflows.scope import Scope
from shared.dataflows.types import BOOLEAN, DOUBLE, INTEGER, STRING, array_of
from shared.dataflows.values import Value, fill, literal

# The letters whose capitals are several letters, such as ß. DuckDB changes each letter to just one.
_GROWING = [one for one in map(chr, (*range(0x588), *range(0x1E96, 0x2000), *range(0xFB00, 0xFB18))) if one.upper()[1:]]
_GROWN = f"string_split('{' '.join(_GROWING).upper()}', ' ')[instr('{''.join(_GROWING)}', a)]"
_UPPER = (
    f"if(strlen({{0}}) = length({{0}}) OR NOT regexp_matches({{0}}, '[{''.join(_GROWING)}]'), upper({{0}}), "
    f"array_to_string(list_transform(string_split({{0}}, ''), lambda a: coalesce({_GROWN}, upper(a))), ''))"
)
# A sigma that ends a word has a form of its own, and İ keeps its dot.
_SIGMAS = r"regexp_replace({0}, '([\p{Lu}\p{Ll}]\pM*)Σ(\pM*(?:[^\pL\pM]|$))', '\1ς\2', 'g')"
_LOWER = f"lower(if(strlen({{0}}) = length({{0}}), {{0}}, replace({_SIGMAS}, 'İ', 'i' || chr(775))))"

template("lower", "s", STRING, _LOWER)
template("upper", "s", STRING, _UPPER)
template("length", "s", INTEGER, "CAST(length({0}) AS INTEGER)")
# DuckDB's own keeps an accent behind its letter.
_REVERSED = "array_to_string(list_reverse(string_split({0}, '')), '')"
template("reverse", "s", STRING, f"if(strlen({{0}}) = length({{0}}), reverse({{0}}), {_REVERSED})")
template("ascii", "s", INTEGER, "ascii({0})")
template("char", "l", STRING, "if({0} < 0, '', chr(CAST({0} % 256 AS INTEGER)))")
template("left", "si", STRING, "left({0}, if({1} < 0, 0, {1}))")
template("right", "si", STRING, "right({0}, if({1} < 0, 0, {1}))")
template("dropLeft", "si", STRING, "substring({0}, if({1} < 0, 0, {1}) + 1)")
template("dropRight", "si", STRING, "if({1} <= 0, {0}, left({0}, - {1}))")
template("startsWith", "ss", BOOLEAN, "starts_with({0}, {1})")
template("endsWith", "ss", BOOLEAN, "ends_with({0}, {1})")
template("instr", "ss", INTEGER, "CAST(instr({0}, {1}) AS INTEGER)")
template("like", "ss", BOOLEAN, "({0} LIKE {1} ESCAPE '\\')")
template("replace", "ss|s", STRING, "replace({0}, {1}, '')", "replace({0}, {1}, {2})")
template("translate", "sss", STRING, "translate({0}, {1}, {2})")
template("split", "ss", array_of(STRING), "CASE WHEN {1} IS NOT NULL THEN string_split({0}, {1}) END")
template("levenshtein", "ss", INTEGER, "CAST(levenshtein({0}, {1}) AS INTEGER)")
template("jaroWinkler", "ss", DOUBLE, "jaro_winkler_similarity({0}, {1})")
for _name in ("trim", "ltrim", "rtrim"):
    template(_name, "s|s", STRING, f"{_name}({{0}}, ' ')", f"{_name}({{0}}, {{1}})")
for _name in ("lpad", "rpad"):
    template(
        _name, "sis", STRING, f"if({{2}} = '', left({{0}}, if({{1}} < 0, 0, {{1}})), {_name}({{0}}, {{1}}, {{2}}))"
    )
template(
    "substring",
    "si|i",
    STRING,
    "substring({0}, if({1} = 0, 1, {1}))",
    "substring({0}, if({1} = 0, 1, {1}), if({2} < 0, 0, {2}))",
)
template(
    "substringIndex",
    "ssi",
    STRING,
    "CASE WHEN {1} IS NULL OR {2} IS NULL THEN NULL WHEN {2} = 0 OR {1} = '' THEN left({0}, 0) ELSE list_reduce("
    "if({2} > 0, string_split({0}, {1})[:{2}], string_split({0}, {1})[{2}:]), lambda a, b: a || {1} || b) END",
)
template(
    "locate",
    "ss|i",
    INTEGER,
    "CAST(instr({1}, {0}) AS INTEGER)",
    "CAST(CASE WHEN {2} IS NULL THEN 0 WHEN {0} IS NULL OR {1} IS NULL THEN NULL WHEN {2} < 1 THEN 0 "
    "WHEN {0} = '' THEN 1 ELSE coalesce(nullif(instr(substring({1}, {2}), {0}), 0) + {2} - 1, 0) END AS INTEGER)",
)
_TITLE = "translate(upper(a[1]), 'ẞǄǇǊǱ', 'ßǅǈǋǲ')"
_CAPITALIZED = f"array_to_string(list_transform(string_split({{0}}, ' '), lambda a: {_TITLE} || a[2:]), ' ')"
function("initCap", "s")(lambda scope, text: fill(_CAPITALIZED, STRING, scope.call("lower", text)))
# As in Spark: equal codes merge across H and W but no other letter, and text that starts with no letter is kept.
_CODES = "translate(upper({0}), 'BFPVCGJKQSXZDTLMNR123456', '111122222222334556000000')"
_LETTERS = f"regexp_replace({_CODES}[1] || regexp_replace({_CODES}[2:], '[HW]', '', 'g'), '[^1-6]', '0', 'g')"
_RUNS = f"regexp_replace({_LETTERS}, '(1)1+|(2)2+|(3)3+|(4)4+|(5)5+|(6)6+', '\\1\\2\\3\\4\\5\\6', 'g')"
template(
    "soundex",
    "s",
    STRING,
    f"if(regexp_matches({{0}}, '^[A-Za-z]'), rpad(upper({{0}}[1]) || replace({_RUNS}[2:], '0', ''), 4, '0'), {{0}})",
)


@function("concat", "s*")
def concat(_: Scope, *values: Value) -> Value:
    if all(isinstance(value.python, str) for value in values):
        return literal("".join(value.python for value in values))
    return Value(f"({' || '.join(value.sql for value in values)})", STRING)


_JOINED = "list_reduce(nullif(list_filter({0}, lambda a: a IS NOT NULL), []), lambda a, b: a || {1} || b)"


@function("concatWS", "sx*")
def concat_with(_: Scope, separator: Value, *values: Value) -> Value:
    texts = [
        fill(_JOINED, STRING, convert(value, array_of(STRING)), separator)
        if value.type.kind == "array"
        else convert(value, STRING)
        for value in values
    ]
    return Value(f"concat_ws({separator.sql}, {sql_list(texts or [literal(None)])})", STRING)
