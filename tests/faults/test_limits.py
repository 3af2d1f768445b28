"""Input beyond a limit is refused, by a process whose memory and processor time are capped."""

import os
import re
from contextlib import ExitStack

import pytest

from tests.faults.launcher import Process
from tests.faults.limits import CASES, definitions, files, services  # noqa: F401  they fill CASES
from tests.faults.oversized import CAPS, PEAK


@pytest.mark.parametrize("name", CASES)
def test_input_beyond_a_limit_is_refused(lab, postgresql, name):
    build, message, slow = CASES[name]
    if slow and "HEADRACE_TEST_ROUNDS" not in os.environ:
        pytest.skip("slow to set up; HEADRACE_TEST_ROUNDS runs it")
    with ExitStack() as lab.stack:
        lab.engine = postgresql
        process = Process(lab, *(build(lab) or ("run", lab.factory, "main")), limits=CAPS)
        code = process.wait()

    said = re.sub(rf"{lab.folder}|[\da-f-]{{36}}", "", process.log)
    assert code in (1, 2), said[-2000:]
    assert re.search(rf"(?<![\d,.])({message})(?![\d]|,\d)", said) and not re.search("Traceback|InternalError", said)
    assert len(said) < 50_000
    assert process.peak < PEAK
    print(f"{name}: {process.peak >> 20} MiB")
