"""What an orchestrator needs from its host: the part of Durable Task's context that the interpreter uses.

Durable Task's own context would cost every command the import of gRPC and protobuf.
"""

from collections.abc import Callable, Collection, Generator, Hashable
from datetime import datetime
from typing import Protocol

Handle = Hashable


class TaskFailed(Exception):
    """A durable task or sub-orchestration raised an error, or its worker was lost."""


class Host(Protocol):
    instance_id: str
    # Whether every event replays the whole history, which must then be kept short.
    replays: bool

    def now(self) -> datetime:
        """The current time, which a replay gives again at the same point."""

    def task(self, name: str, payload: bytes) -> Handle: ...

    def child(self, orchestrator: str, instance_id: str, payload: bytes) -> Handle: ...

    def timer(self, at: datetime) -> Handle: ...

    def signal(self) -> Handle:
        """Completes with the text of the next signal."""

    def withdraw(self, handle: Handle) -> None:
        """Cancels a timer or a wait for a signal."""


# An orchestration yields the handles that it waits for. It is sent the first that completes, with its result.
Orchestration = Generator[Collection[Handle], tuple[Handle, bytes | TaskFailed], bytes]
Orchestrator = Callable[[Host, bytes], Orchestration]
