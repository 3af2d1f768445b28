"""`rotate-key` beside a process that goes on using the state."""

import os
from contextlib import closing

import pytest

from shared.errors import WrongKey
from shared.runs.environment import Environment
from shared.runs.runtime import open_state
from shared.state.cipher import Cipher
from tests.control.steps import ok
from tests.harness import cli


def test_a_running_process_stops_using_the_old_key(lab, monkeypatch):
    lab.run([ok("A")])
    file = lab.home / "encryption.key"
    old = file.read_text()
    tables, running = open_state(Environment(lab.home, None, None))
    with closing(tables):
        running.seal(b"before")
        assert cli("rotate-key", "--home", lab.home).code == 0
        new, rotated = file.read_text(), running.seal(b"after")
        file.write_text("not a rotation, but a slip of the hand")
        later = running.seal(b"later")

    monkeypatch.setenv("HEADRACE_ENCRYPTION_KEY", new)
    assert (Cipher(lab.home).open(rotated), Cipher(lab.home).open(later)) == (b"after", b"later")
    monkeypatch.setenv("HEADRACE_ENCRYPTION_KEY", old)
    with pytest.raises(WrongKey):
        Cipher(lab.home).open(rotated)


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs root")
def test_root_leaves_the_new_key_to_the_owner_of_the_old(lab):
    lab.run([ok("A")])
    os.chown(lab.home / "encryption.key", 4321, -1)
    assert cli("rotate-key", "--home", lab.home).code == 0
    assert (lab.home / "encryption.key").stat().st_uid == 4321
