"""Each transformation of data flows, and chains of those that depend on the order of rows."""

from collections.abc import Iterator
from functools import partial

from benchmarks.sweep.flow_rows import flow_over
from benchmarks.sweep.probes import Probe

_INPUTS = """rows select(mapColumn(id, kind, buyer, whole, real, text, digits)) ~> some
rows filter(id % 4 == 0) ~> few
few select(mapColumn(number = toLong(id / 4), name = other)) ~> buyers
"""
_JOIN, _KEY = "join(buyer == number, joinType: '{}')".format, "keyGenerate(output(key as long), startAt: 1L)"
_LOOKUP, _SORT = "lookup(buyer == number, multiple: false, pickup: 'first')", "sort(asc(text, true))"
# Each step reads the one before it. Joins also read `buyers`.
_CHAINS = {
    "select": ["select(mapColumn(each(match(true()))))"],
    "derive": ["derive(more = whole + 1)"],
    "filter": ["filter(kind > 0)"],
    "alterRow": ["alterRow(insertIf(kind >= 0))"],
    "assert true": ["assert(expectTrue(kind > 0, false, 'a'))"],
    "assert unique": ["assert(expectUnique(id, false, 'a'))", "derive(bad = isError())"],
    "cast": ["cast(output(digits as long), errors: true)", "derive(bad = isError())"],
    "keyGenerate": [_KEY],
    "sort": [_SORT],
    "rank": ["rank(desc(whole, true), output(place as long))"],
    "window": ["window(over(buyer), asc(whole, true), place = rowNumber())"],
    "aggregate": ["aggregate(groupBy(buyer), total = sum(whole))"],
    "aggregate to drop repeats": ["aggregate(groupBy(buyer), each(match(name != 'buyer'), $$ = first($$)))"],
    "pivot": ["pivot(groupBy(buyer), pivotBy(kind), total = sum(whole))"],
    "unpivot": ["unpivot(output(name as string, value as double), ungroupBy(id, kind, buyer, text, digits))"],
    "foldDown": ["derive(pair = [id, whole])", "foldDown(unroll(pair), mapColumn(id, text, pair))"],
    **{f"{kind} join": [_JOIN(kind)] for kind in ("inner", "left", "right", "outer")},
    "lookup": [_LOOKUP],
    "exists": ["exists(buyer == number, negate: false)"],
    "union": ["union(byName: true)"],
    "join, keyGenerate": [_JOIN("inner"), _KEY],
    "join, sort": [_JOIN("inner"), _SORT],
    "join, window": [_JOIN("inner"), "window(over(kind), asc(whole, true), place = rowNumber())"],
    "join, first": [_JOIN("inner"), "aggregate(groupBy(buyer), text = first(text))"],
    "lookup, keyGenerate": [_LOOKUP, _KEY],
    "union, keyGenerate": ["union(byName: true)", _KEY],
    "sort, keyGenerate": [_SORT, _KEY],
}
_ONE_COLUMN = {
    "parse JSON": "rows parse(result = json ? (a as integer, b as string), format: 'json')",
    "parse delimited": "rows parse(result = line ? (a as integer, b as string), format: 'delimited')",
    "parse XML": "rows parse(result = xml ? (r as (a as integer)), format: 'xml')",
    **{
        f"stringify {form}": "rows derive(pair = @(a = whole, b = text)) ~> paired\n"
        f"paired stringify(result = pair ? string, format: '{form}')"
        for form in ("json", "delimited")
    },
}


def _chained(steps: list[str]) -> str:
    names = ["some", *(f"step{number}" for number in range(1, len(steps))), "out"]
    return _INPUTS + "\n".join(
        f"{source}{', buyers' * step.startswith(('join', 'lookup', 'exists', 'union'))} {step} ~> {result}"
        for source, step, result in zip(names, steps, names[1:], strict=False)
    )


def probes() -> Iterator[Probe]:
    for name, steps in _CHAINS.items():
        yield Probe(name, partial(flow_over, steps=_chained(steps)), "groups" * ("groupBy" in steps[-1]))
    split = "some split(kind > 5, disjoint: false) ~> parts@(high, low)\nparts@high, parts@low union(byName: true)"
    yield Probe("split, union", partial(flow_over, steps=f"{_INPUTS}{split} ~> out"))
    for name, partitions in {"key": "'key', 0, kind", "hash": "'hash', 4, id", "turns": "'roundRobin', 4"}.items():
        sink = f", partitionBy({partitions})"
        yield Probe(f"sink partitioned by {name}", partial(flow_over, steps=_chained(_CHAINS["select"]), sink=sink))
    for name, step in _ONE_COLUMN.items():
        steps = f"{step} ~> computed\ncomputed select(mapColumn(result)) ~> out"
        yield Probe(name, partial(flow_over, steps=steps), "one column")
