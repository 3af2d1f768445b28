"""What the sources that read a table of a web service have in common."""

from abc import ABC, abstractmethod
from contextlib import closing

from activities.endpoints import Batches, Skip
from shared.definitions.settings import Json
from shared.formats.types import interim_name
from shared.http.messages import HttpError


class WebSource(ABC):
    """It is read as one piece, and its first batch tells its columns."""

    @abstractmethod
    def read(self, piece: Json, skip: Skip = None) -> Batches: ...

    def pieces(self) -> list[Json]:
        return [{}]

    def exists(self) -> bool:
        try:
            return bool(self.structure())
        except HttpError as error:
            if error.status != 404:
                raise
            return False

    def structure(self) -> list[Json]:
        with closing(self.read({})) as batches:  # type: ignore[type-var]
            return [{"name": field.name, "type": interim_name(field)} for field in next(batches).schema]
