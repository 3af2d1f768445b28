"""Snowflake's copy options, on its stand-in."""

import pytest

from tests.copy.builders import copy, csv
from tests.harness import activity


def load(lab, **options):
    lab.file("snow.sql", "CREATE TABLE t (id int)")
    lab.file("lake/in/a.csv", "ID\n1\nx\n3\n")
    table = lab.dataset("d", "SnowflakeV2Table", lab.service("snow", "SnowflakeV2"), {"table": "T"})
    writing = {"importSettings": {"type": "SnowflakeImportCopyCommand", "additionalCopyOptions": options}}
    count = activity("count", "Lookup", {"source": {"query": "SELECT COUNT(*) AS n FROM t"}, "dataset": table})
    count["dependsOn"] = [{"activity": "copy", "dependencyConditions": ["Completed"]}]
    lab.pipeline("main", [copy(csv(lab, "in/a.csv"), table, writing=writing), count])


def test_continue_skips_bad_rows_and_says_so(lab):
    load(lab, ON_ERROR="'continue'", FORCE="TRUE", TRUNCATECOLUMNS="FALSE")
    run = lab.start("main")
    assert (run.output("copy")["rowsSkipped"], run.output("count")["firstRow"]) == (1, {"N": 2})
    assert "1 bad row(s) were left out" in run["warnings"][0]["message"]


@pytest.mark.parametrize("on_error", ["ABORT_STATEMENT", "SKIP_FILE_10"])
def test_otherwise_a_bad_row_fails_the_whole_load(lab, on_error):
    load(lab, ON_ERROR=on_error)
    run = lab.start("main")
    assert (run.statuses["copy"], run.output("count")["firstRow"]) == ("Failed", {"N": 0})
    assert ("No file is skipped" in lab.cli("validate", lab.factory).out) == (on_error != "ABORT_STATEMENT")


def test_an_option_that_would_change_the_rows_is_refused(lab):
    load(lab, TRUNCATECOLUMNS="TRUE", SIZE_LIMIT="5")
    assert len(lab.problems()) == 2
