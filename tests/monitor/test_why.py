"""`headrace why`, and the monitor's root cause, which must agree with it."""

import pytest

from tests.copy.builders import copy, csv
from tests.harness import activity, expression
from tests.monitor.factory import call, each, fail, note, wait
from tests.monitor.test_views import get

VARIABLES = {"note": {"type": "String"}}


def broken(name, after=()):
    return note(name, expression("@string(div(1, 0))"), after)


def when(name, condition, inner, after=()):
    return activity(name, "IfCondition", {"expression": expression(condition), "ifTrueActivities": inner}, after)


def causes(lab, activities):
    run = lab.run(activities, variables=VARIABLES)
    found = lab.cli("why", "--json").json["causes"]
    if run["status"] == "Failed":
        assert get(lab, "runs", run["runId"])["cause"]["path"][-1]["line"]["name"] == found[0]["activity"]
    return [(cause["activity"], cause["handled"]) for cause in found]


CAUGHT = [broken("Load"), note("Flag", "x", {"Load": "Failed"})]
GO_ON = {"Flag": ["Succeeded", "Skipped"]}
PASSED_ON = [("Load", False), ("Stop", False)]


@pytest.mark.parametrize(
    ("activities", "expected"),
    [
        ([wait("Fine")], []),
        (CAUGHT, [("Load", True)]),
        ([*CAUGHT, fail("Stop", "no", GO_ON)], [("Stop", False), ("Load", True)]),
        ([*CAUGHT, fail("Stop", "no", {"Flag": "Succeeded"})], PASSED_ON),
        ([*CAUGHT, when("If", "@equals(variables('note'), 'x')", [fail("Stop", "no")], GO_ON)], PASSED_ON),
        ([broken("Load"), when("If", "@true", [fail("Stop", "no")], {"Load": "Failed"})], PASSED_ON),
        (
            [
                broken("Load"),
                when("If", "@equals(activity('Load').status, 'Failed')", [fail("Stop", "no")], {"Load": "Completed"}),
            ],
            PASSED_ON,
        ),
        (
            [*CAUGHT, broken("Next", GO_ON), fail("Stop", "no", {"Next": "Failed"})],
            [("Next", False), ("Stop", False), ("Load", True)],
        ),
        ([each("Loop", "@range(0, 2)", [*CAUGHT, fail("Stop", "no", {"Flag": "Succeeded"})])], PASSED_ON * 2),
        ([each("Loop", "@range(0, 1)", [broken("Load")]), fail("Stop", "no", {"Loop": "Failed"})], PASSED_ON),
        ([broken("Load"), broken("Stop", {"Load": "Failed"})], PASSED_ON),
        ([broken("Load"), broken("Next", {"Load": "Completed"})], [("Next", False), ("Load", True)]),
        ([broken("One"), broken("Other")], [("One", False), ("Other", False)]),
    ],
)
def test_the_cause_comes_first_and_handled_failures_last(lab, activities, expected):
    assert causes(lab, activities) == expected


def test_children_are_followed_and_left_out_of_the_list(lab):
    lab.pipeline("tolerant", CAUGHT, variables=VARIABLES)
    lab.pipeline("strict", [each("Loop", "@range(0, 1)", [copy(csv(lab, "in/absent.csv"), csv(lab, "out/a.csv"))])])
    lab.pipeline("main", [call("First", "tolerant"), call("Second", "strict", {"First": "Succeeded"})])

    ran = lab.cli("run", lab.factory, "main")

    first, second = lab.cli("why", "--json").json["causes"]
    assert (first["pipeline"], first["handled"], second["pipeline"], second["handled"]) == (
        "strict",
        False,
        "tolerant",
        True,
    )
    assert [each["value"].split()[0] for each in first["resolved"]] == ["lake/in/absent.csv", "lake/out/a.csv"]
    for text in (ran.out, lab.cli("why").out):
        assert "Cause: Second > Loop > " in text and "Handled: First > Load (pipeline tolerant" in text
    assert [run["pipelineName"] for run in lab.cli("runs", "--json").json] == ["main"]
    assert len(lab.runs()) == 3
