"""What a probe is, how it is measured, and how the results are ranked."""

import resource
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tests.harness import Lab

_FEW_ROWS = 100
# A shorter run is lost in the noise of its fixed cost, so it is made again with this many times the rows.
_LEAST_SECONDS, _GROWTH = 0.15, 10


class Work(NamedTuple):
    activities: list[dict[str, Any]]  # of the pipeline that is measured
    peer: Callable[[], object] | None = None  # does the same job in this process with another library


class Probe(NamedTuple):
    name: str
    prepare: Callable[[Lab, int], Work]  # writes an input of so many rows into an empty lab; it is not measured
    family: str = ""  # a probe without a peer is ranked against the fastest of its group that has the same family


class Measure(NamedTuple):
    group: str
    probe: Probe
    rate: float = 0  # rows per CPU-second
    peer_rate: float = 0
    error: str = ""


def measure(group: str, probe: Probe, rows: int) -> Measure:
    """A run of a few rows gives the fixed cost, which is taken off. One before it loads the modules."""
    try:
        _, fixed = _seconds(probe, _FEW_ROWS), _seconds(probe, _FEW_ROWS)
        seconds = _seconds(probe, rows)
        if seconds[0] - fixed[0] < _LEAST_SECONDS:
            rows *= _GROWTH
            seconds = _seconds(probe, rows)
    except Exception as error:
        return Measure(group, probe, error=f"{type(error).__name__}: {error}")
    rates = (rows / max(whole - part, whole / 10) for whole, part in zip(seconds, fixed, strict=True))
    return Measure(group, probe, *rates)


def _seconds(probe: Probe, rows: int) -> list[float]:
    """The pipeline's CPU time, and then the peer's if there is one."""
    with TemporaryDirectory(prefix="sweep-") as folder:
        lab = Lab(Path(folder))
        work = probe.prepare(lab, rows)
        return [_cpu_seconds(job) for job in (lambda: run(lab, work.activities), work.peer) if job]


def run(lab: Lab, activities: list[dict[str, Any]]) -> None:
    ended = lab.run(activities)
    if ended["status"] != "Succeeded":
        raise RuntimeError(ended["message"])


def _cpu_seconds(job: Callable[[], object]) -> float:
    """Of all threads, and of child processes that have ended. A database server's time is not counted."""

    def used() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    before = used()
    job()
    return used() - before


def ranking(measures: Sequence[Measure]) -> str:
    """A table with the worst first, and then the probes that failed."""

    def distance(one: Measure) -> tuple[float, str]:
        if one.peer_rate:
            return one.peer_rate / one.rate, "its peer"
        family = (each for each in measures if (each.group, each.probe.family) == (one.group, one.probe.family))
        fastest = max(family, key=lambda each: each.rate)
        return fastest.rate / one.rate, fastest.probe.name

    ranked = sorted(((*distance(one), one) for one in measures if not one.error), key=lambda row: -row[0])
    width = max(len(f"{one.group}: {one.probe.name}") for one in measures)
    return "\n".join(
        [
            f"{'slower':>7}  {'rows/CPU-s':>11}  {'probe':{width}}  than",
            *(
                f"{times:6.1f}x  {one.rate:11,.0f}  {f'{one.group}: {one.probe.name}':{width}}  {other}"
                for times, other, one in ranked
            ),
            *(f"failed: {one.group}: {one.probe.name}: {one.error:.300}" for one in measures if one.error),
        ]
    )
