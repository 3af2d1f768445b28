"""The support page, made from the catalog. docs/support.md is this page without plug-ins."""

from collections.abc import Iterable

from shared.definitions import catalog, triggers
from shared.definitions.catalog.entries import Connector, DatabaseConnector, DatasetType, TypeEntry, VaultConnector

COMMAND = "python -m shared.definitions.support > docs/support.md"
_STAND_INS = {"files": "a folder", "database": "a DuckDB file", None: "none"}
_SQL = {
    "databricks": "Databricks SQL",
    "bigquery": "GoogleSQL",
    "teradata": "Teradata's SQL",
    "db2": "Db2's SQL",
    "sqlserver": "T-SQL",
    "postgresql": "PostgreSQL's SQL",
    "soql": "SOQL",
    "odbc": "standard SQL",
}
_ON_A_CLOCK = "SQLite and Azurite, on a controlled clock; not the Functions host's timer"
_TRIGGERS = {
    "ScheduleTrigger": _ON_A_CLOCK,
    "TumblingWindowTrigger": _ON_A_CLOCK,
    "BlobEventsTrigger": "local folders, Azurite and events in Event Grid's schema; not Event Grid",
    "CustomEventsTrigger": "events in Event Grid's schema; not Event Grid",
}
_INTRODUCTION = f"""# What is supported

`headrace validate` names any type that is not listed here, and any setting of a listed type that is not implemented.
`run` refuses a pipeline that needs one, and [`headrace test`](testing.md) can mock it.

"Tested against" is what the test suite runs each type on, except that Babelfish is [run by hand](tested.md#databases):
the suite always runs the SQL Server types on their stand-in, and on a server only if you name one.
None has been run against Azure, and some were [compared with ADF's published results](tested.md#compared-with-adf).
This page is generated from the code's own tables by `{COMMAND}`.
`headrace support` prints it with the types of the installed [plug-ins](plugins.md).
"""


def page(*, with_plugins: bool = False) -> str:
    activity_types = dict(catalog.entries(lambda plugin: plugin.activities, with_plugins=with_plugins))
    connector_types = dict(catalog.entries(lambda plugin: plugin.connectors, with_plugins=with_plugins))
    datasets = dict(catalog.entries(lambda plugin: plugin.datasets, with_plugins=with_plugins))
    formats = {name: entry for name, entry in datasets.items() if entry.format}
    others = {name: entry for name, entry in datasets.items() if not entry.format}
    refused = {name: entry.refusal for name, entry in activity_types.items() if entry.refusal}
    activities = [(name, _tested(entry)) for name, entry in activity_types.items() if not entry.refusal]
    # The loader turns it into ExecutePipeline, so the catalog has no entry for it.
    activities.append(("InvokePipeline", "a Fabric Git folder; it starts only the pipelines of that folder"))
    connectors = ((name, _stand_in(entry), _tested(entry)) for name, entry in connector_types.items())
    local_only = (
        (name, _stand_in(entry) + (f" that takes {_SQL[entry.engine]}" if isinstance(entry, DatabaseConnector) else ""))
        for name, entry in catalog.local_only_entries(lambda plugin: plugin.connectors)
        if name not in connector_types
    )
    sections = [
        _table("Activities", ("Type", "Tested against"), activities),
        _table("Connectors", ("Linked service type", "Stand-in under `--local`", "Tested against"), connectors),
        _dataset_table("File formats", formats),
        _dataset_table("Other datasets", others),
        _table("Only under `--local`", ("Linked service type", "Stand-in"), local_only),
        _table("Triggers", ("Type", "Tested against"), ((name, _TRIGGERS[name]) for name in triggers.TYPES)),
        _table("Retired or refused", ("Type", "What to use"), (catalog.RETIRED | refused).items()),
    ]
    return "\n".join([_INTRODUCTION, *sections])


def _tested(entry: TypeEntry) -> str:
    return (entry.tested_against or "nothing") + (f" (plug-in `{entry.plugin}`)" if entry.plugin else "")


def _stand_in(entry: Connector) -> str:
    return "environment variables" if isinstance(entry, VaultConnector) else _STAND_INS[entry.stand_in]


def _writes(entry: DatasetType) -> str:
    return "only under `--local`" if entry.writes_only_locally else "yes" if entry.sink else "no"


def _dataset_table(title: str, datasets: dict[str, DatasetType]) -> str:
    rows = ((name, "yes" if entry.source else "no", _writes(entry), _tested(entry)) for name, entry in datasets.items())
    return _table(title, ("Dataset type", "Read", "Write", "Tested against"), rows)


def _table(title: str, header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    """Types of which the same is said share a row."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, *facts in rows:
        groups.setdefault(tuple(facts), []).append(f"`{name}`")
    lines = [header, ("---",) * len(header), *((", ".join(names), *facts) for facts, names in groups.items())]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


if __name__ == "__main__":
    print(page(), end="")
