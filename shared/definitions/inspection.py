"""What `validate` offers to the checks of a catalog entry."""

from collections.abc import Callable
from typing import Any, Protocol

from shared.definitions.factory import Factory, Resource
from shared.definitions.settings import Json, Settings


class Inspection(Protocol):
    """Paths start at the activity or at a resource's `properties`.

    References, expressions and the entry's model have been checked already, and may have been found wrong.
    """

    factory: Factory
    local: bool  # whether stand-ins replace the linked services

    def error(self, path: str, message: str) -> None: ...

    def warning(self, path: str, message: str) -> None: ...

    def settings(self, path: str, model: type[Settings], data: Any) -> None:
        """Reports what does not fit the model."""

    def target(self, reference: Any) -> Resource | None:
        """What a typed reference names, if that is known before the run and could be read."""


Check = Callable[[Inspection, Json], None]
