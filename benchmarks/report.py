"""Results on disk, and as Markdown."""

import re
from pathlib import Path

import msgspec

from benchmarks import chart
from benchmarks.results import HEADRACE, Result, Timing

_PLACE = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- /results -->)", re.DOTALL)


class Entry(msgspec.Struct):
    result: Result
    machine: str


def load(path: Path) -> dict[str, Entry]:
    return msgspec.json.decode(path.read_bytes(), type=dict[str, Entry]) if path.exists() else {}


def save(path: Path, entries: dict[str, Entry]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(msgspec.json.format(msgspec.json.encode(entries)))


def markdown(entries: dict[str, Entry]) -> str:
    goals = [goal for entry in entries.values() for goal in entry.result.goals]
    lines = [f"{machine}\n" for machine in dict.fromkeys(entry.machine for entry in entries.values())]
    lines += [f"{sum(goal.met for goal in goals)} of {len(goals)} goals are met.\n"]
    lines += ["| Case | Time, peak memory | Goals |", "|---|---|---|"]
    return "\n".join([*lines, *(row(name, entry.result) for name, entry in entries.items())]) + "\n"


def row(name: str, result: Result) -> str:
    cells = (
        [f"`{name}`", result.title],
        [*(f"{who}: {_figure(timing)}" for who, timing in result.timings.items()), result.note],
        [f"{'met' if goal.met else '**missed**'}: {goal.text} ({goal.found})" for goal in result.goals],
    )
    return "| " + " | ".join("<br>".join(filter(None, cell)) for cell in cells) + " |"


def write(page: Path, entries: dict[str, Entry]) -> None:
    """Puts a table of the times on the page, and a chart of them beside it."""
    lines = [f"{machine}\n" for machine in dict.fromkeys(entry.machine for entry in entries.values())]
    lines += ["| Job | Headrace | Others |", "|---|---|---|"]
    bars = []
    for name, entry in entries.items():
        result = entry.result
        others = "; ".join(f"{who} {_time(timing)}" for who, timing in result.timings.items() if who != HEADRACE)
        ours = _figure(result.timings[HEADRACE]) if HEADRACE in result.timings else None
        lines.append(f"| `{name}`: {result.title} | {ours or others} | {others if ours else ''} |")
        if nearest := result.nearest_peer():
            bars.append((name, *nearest))
    page.write_text(_PLACE.sub(lambda _: "\n".join(lines) + "\n", page.read_text()))
    (page.parent / "images" / "performance.svg").write_text(chart.svg(bars))


def _figure(timing: Timing) -> str:
    return _time(timing) + (f", {timing.mib:,.0f} MiB" if timing.mib else "")


def _time(timing: Timing) -> str:
    if timing.error:
        return f"**failed** ({timing.error.partition(':')[0]})"
    time = f"{timing.seconds * 1000:.0f} ms" if timing.seconds < 0.2 else f"{timing.seconds:.2f} s"
    return time + ("†" if timing.runs == 1 else "")
