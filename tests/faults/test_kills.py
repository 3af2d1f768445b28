"""SIGKILL at seeded points, then `resume` or `serve` again.

HEADRACE_TEST_KILLS sets the number of points, and HEADRACE_TEST_SEED chooses others. A point lies on either side of a
commit or a file operation, or up to 20 ms after one, and some resumed processes are killed again. Threads can reorder
those effects, so a point is the same count each time, not always the same instruction.

After each kill, every visible file is whole, and every table is as it was or fully loaded. At the end, each row and
file is there once, no run has needed a retry, and no staged file, temporary folder, orchestration or lease is left.
"""

import os
import time
from random import Random

import pytest

from tests.faults.checks import all_succeeded, nothing_is_left
from tests.faults.launcher import Kill, Process
from tests.faults.scenarios import PIPELINES
from tests.faults.ticks import TRIGGERS
from tests.harness import Lab

SCENARIOS = (*PIPELINES, *TRIGGERS)
POINTS = int(os.environ.get("HEADRACE_TEST_KILLS", len(SCENARIOS)))
SEED = os.environ.get("HEADRACE_TEST_SEED", "0")
_effects = {}


def start(scenario, kill=None):
    """Takes the work up where it is, as a user would. Returns the process once it has been killed or has finished."""
    lab = scenario.lab
    if type(scenario) in PIPELINES:
        runs = scenario.own_runs()
        command = ["resume", runs[0]["runId"]] if runs else ["run", lab.factory, "main"]
        return Process(lab, *command, kill=kill, in_parts=scenario.in_parts)
    process, give_up = Process(lab, "serve", "--port", "0", kill=kill), time.monotonic() + 45
    announced = process.log.count("Headrace is at")
    while process.is_alive and time.monotonic() < give_up:
        if process.log.count("Headrace is at") > announced and scenario.has_settled():
            break
        time.sleep(0.1)
    time.sleep(0.2)  # a few more ticks, which must fire nothing
    process.stop()
    return process


def verify(scenario):
    all_succeeded(scenario.lab)
    nothing_is_left(scenario.lab)
    if type(scenario) in TRIGGERS:
        return scenario.is_done()
    [run] = scenario.own_runs()
    return scenario.is_done(scenario.lab.show(run["runId"]))


def effects_of(kind, folder, engine):
    """Counts them in a run that nothing disturbs."""
    if kind not in _effects:
        scenario = kind(Lab(folder), engine)
        process = start(scenario)
        assert not process.was_killed()
        verify(scenario)
        _effects[kind] = process.effects
    return _effects[kind]


def choose(random, effects):
    """A quarter of the kills come a few milliseconds after their effect, wherever the process is by then."""
    [effect] = random.choices(sorted(effects), [effects[name] ** 0.5 for name in sorted(effects)])
    delay = random.uniform(0.0005, 0.02) if random.random() < 0.25 else 0
    return Kill(effect, 1 + int(random.random() * effects[effect]), delay)


@pytest.mark.parametrize("point", range(POINTS), ids=lambda n: f"{n}-{SCENARIOS[n % len(SCENARIOS)].__name__}")
def test_a_killed_process_loses_and_doubles_nothing(point, tmp_path, postgresql):
    kind, random = SCENARIOS[point % len(SCENARIOS)], Random(f"{SEED} {point}")
    effects = effects_of(kind, tmp_path / "undisturbed", postgresql)
    # Threads make the counts vary a little. A point that the process does not reach is drawn again.
    for attempt in range(10):
        scenario, kill = kind(Lab(tmp_path / str(attempt)), postgresql), choose(random, effects)
        print(kill, "of", effects)
        if start(scenario, kill).was_killed():
            break
    else:
        pytest.fail("No kill landed.")
    scenario.is_whole()

    again = Kill("state", random.randint(1, 12)) if random.random() < 0.3 else None
    print("then", again)
    if twice := start(scenario, again).was_killed():
        scenario.is_whole()
        assert not start(scenario).was_killed()

    print("killed by", "time" if kill.delay else kill.effect, "and again" if twice else "only")
    verify(scenario)
