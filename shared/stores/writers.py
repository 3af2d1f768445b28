"""Tells whether a file is still being written."""

import os
import signal
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from shared.stores.base import Entry, Store
from shared.stores.errors import Changed, PathNotFound
from shared.stores.local import LocalStore

# On these, the kernel does not know who has a file open.
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "fuse", "9p", "ceph", "virtiofs", "lustre", "gfs", "ocfs")


def is_being_written(store: Store, entry: Entry) -> bool | None:
    """None if the store cannot tell, so that only watching the file would show it."""
    if not store.stages_files:
        # An object appears whole. A Data Lake file, though, is created empty and stays so until its first flush.
        return None if entry.is_appendable or (store.has_folders and not entry.size) else False
    if not isinstance(store, LocalStore):
        return None
    try:
        with store.errors(entry.path):
            return _is_open_for_writing(store.local_path(entry))
    except Changed:
        return True
    except PathNotFound:
        return False


def _is_open_for_writing(location: str) -> bool | None:
    if sys.platform != "linux":
        return None
    with open(location, "rb", buffering=0) as file, suppress(OSError):
        return None if _is_on_network(os.fstat(file.fileno()).st_dev) else has_writer(file.fileno())
    return None


def has_writer(descriptor: int) -> bool | None:
    """Linux refuses a read lease on a file that any process has open for writing. None on other systems.

    Raises OSError for another user's file, since only the owner gets a lease.
    """
    if sys.platform != "linux":
        return None
    import fcntl

    # A writer that opens the file during the lease signals its holder. The default, SIGIO, would end this process.
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


@cache
def _is_on_network(device: int) -> bool:
    number = f"{os.major(device)}:{os.minor(device)}"
    mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    return any(
        line.split()[2] == number and line.partition(" - ")[2].startswith(_NETWORK_FILE_SYSTEMS) for line in mounts
    )
