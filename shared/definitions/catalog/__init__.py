"""The registry of supported types: those built in, and those of installed plug-ins. Type names ignore case."""

from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from itertools import chain
from typing import TypeVar

from shared.definitions.catalog.entries import ActivityType, Connector, DatasetType, Plugin
from shared.definitions.catalog.plugins import Installed, load_plugins

# Searched in order and imported on demand, so the commonest come first and a small run starts sooner.
_MODULES = (
    "control",
    "copy",
    "stores",
    "databases",
    "web",
    "jobs",
    "dataflows",
    "mongodb",
    "odata",
    "odbc_makers",
    "services",
)
# Types that will never run, with what to use instead.
RETIRED = dict.fromkeys(
    ("DataLakeAnalyticsU-SQL", "AzureDataLakeAnalytics"),
    "Microsoft retired Azure Data Lake Analytics and U-SQL in February 2024. Use Synapse or Fabric Spark.",
) | dict.fromkeys(
    ("AzureMLBatchExecution", "AzureMLUpdateResource", "AzureML"),
    "Microsoft retired Machine Learning Studio (classic) in August 2024. "
    "Use Azure Machine Learning, through the AzureMLExecutePipeline activity.",
)
RETIRED["AzureDataLakeStore"] = (
    "Microsoft retired Data Lake Storage Gen1 in February 2024. Use Data Lake Storage Gen2, the type AzureBlobFS."
)
E = TypeVar("E")


def built_in() -> Iterator[Plugin]:
    return (import_module(f"{__name__}.{name}").TYPES for name in _MODULES)


@cache
def installed() -> Installed:
    return load_plugins(list(built_in()))


def entries(table: Callable[[Plugin], dict[str, E]], *, with_plugins: bool = True) -> Iterator[tuple[str, E]]:
    """Looking for plug-ins is slow, so that waits until the built-in entries have been gone through."""
    for plugin in built_in():
        yield from table(plugin).items()
    for plugin in installed().plugins if with_plugins else ():
        yield from table(plugin).items()


def local_only_entries(table: Callable[[Plugin], dict[str, E]]) -> Iterator[tuple[str, E]]:
    yield from table(import_module(f"{__name__}.local_only").TYPES).items()


def _find(name: str, table: Callable[[Plugin], dict[str, E]]) -> E | None:
    found = chain(entries(table), local_only_entries(table))
    return next((entry for known, entry in found if known.lower() == name.lower()), None)


@cache
def activity_type(name: str) -> ActivityType | None:
    return _find(name, lambda plugin: plugin.activities)


@cache
def connector(name: str) -> Connector | None:
    return _find(name, lambda plugin: plugin.connectors)


@cache
def dataset_type(name: str) -> DatasetType | None:
    return _find(name, lambda plugin: plugin.datasets)


def why_unknown(name: str) -> str:
    """Ends a sentence about a type that has no entry. The cause may be a plug-in that could not be used."""
    advice = next((advice for known, advice in RETIRED.items() if known.lower() == name.lower()), None)
    return f"has been retired. {advice}" if advice else " ".join(["is not supported.", *installed().problems])
