"""A mocks file, as `run` and `try` take it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from headrace.testing.documents import read_documents
from headrace.testing.mocks import Mock, mocks_for, stands_for
from headrace.testing.reachable import Place, Reachable, key_of
from shared.definitions.factory import Factory
from shared.definitions.graph import Graph
from shared.definitions.settings import Json
from shared.errors import CannotRunHere, UsageError, did_you_mean, unreadable_file
from shared.runs.messages import Step


def read_mocks(file: Path) -> Json:
    try:
        written = next(iter(read_documents(file)), None) or {}
    except OSError as error:
        raise unreadable_file(file, error) from None
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from None
    if not isinstance(written, dict):
        raise UsageError(f"{file} must map activities' names to their answers, as a test case's `mocks` does.")
    return written


def factory_mocks(given: Path | Mapping[str, Any], factory: Factory) -> Json:
    """Refuses a name that stands for none of the factory's activities."""
    written, where = (read_mocks(given), given) if isinstance(given, Path) else (given, "mocks")
    known = [
        Place(each.name, node.name, (), node.type) for each in factory.all("pipeline") for node in Graph.of(each).walk()
    ]
    for name in written:
        if not any(stands_for(name, place) for place in known):  # a misspelt name would let the real call through
            names = {n for each in known for n in (each.name, f"{each.pipeline}/{each.name}", f"type:{each.type}")}
            raise UsageError(f"{where}: the factory has no activity '{name}'.{did_you_mean(name, sorted(names))}")
    return dict(written)


def reached_mocks(written: Mapping[str, Any], reachable: Reachable) -> dict[str, Mock]:
    places = reachable.places.values()
    own = {name: answers for name, answers in written.items() if any(stands_for(name, place) for place in places)}
    return mocks_for(own, reachable)


class RunMocks:
    """The mocks of one run. One file may serve a whole factory, so those of other pipelines are passed over."""

    def __init__(self, given: Path | Mapping[str, Any], factory: Factory, pipeline: str) -> None:
        self.by_key = reached_mocks(factory_mocks(given, factory), Reachable(factory, pipeline))

    def answer(self, step: Step) -> object:
        if not step.record.mocked:
            return None
        try:
            return self.by_key[key_of(step.record)].answer(step)
        except UsageError as error:
            raise CannotRunHere(str(error)) from None
