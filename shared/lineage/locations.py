"""Names where a dataset's rows are, as `linked service/path` or `linked service/schema.table`."""

from fnmatch import fnmatchcase
from functools import lru_cache

from shared.connections.resolver import Dataset
from shared.databases.model import Table
from shared.definitions.settings import Json, at

_PATH_KEYS = ("container", "fileSystem", "bucketName", "bucket", "folderPath", "key", "fileName", "relativeUrl")
_TABLE_KEYS = (
    "table", "tableName", "collection", "collectionName", "objectApiName", "entityName", "entity", "listName", "path",
)  # fmt: skip
KEYS = (*_PATH_KEYS, *_TABLE_KEYS, "schema", "schemaName")


def of_dataset(dataset: Dataset, store_settings: Json) -> str:
    """A source's wildcards replace the dataset's folder and file name. With a wildcard name, it is the folder."""
    settings = at(dataset.properties, "location") or dataset.properties
    if isinstance(settings, dict):
        folder, name = (at(store_settings, key) for key in ("wildcardFolderPath", "wildcardFileName"))
        settings = settings | ({"folderPath": folder} if folder else {}) | ({"fileName": ""} if name else {})
    return of_settings(dataset.service.name, settings)


def of_settings(service: str, settings: Json) -> str:
    """`settings` are a dataset's, or the options of a data flow's inline source or sink."""
    if table := next(filter(None, (at(settings, key) for key in _TABLE_KEYS)), None):
        names = (at(settings, "schema") or at(settings, "schemaName"), table)
        return f"{service}/" + ".".join(str(name) for name in names if name).replace("[", "").replace("]", "")
    return "/".join([service, *(str(part).strip("/") for key in _PATH_KEYS if (part := at(settings, key)))])


def of_table(service: str, table: Table) -> str:
    return f"{service}/{table}"


def comparable(location: str) -> str:
    """Ignores case, and whether a table's default schema is written."""
    return location.lower().replace("/dbo.", "/").replace("/public.", "/")


def is_known(location: str) -> bool:
    """Whether it tells more than its linked service."""
    return bool(comparable(location).partition("/")[2].strip("*./"))


def overlap(one: str, other: str) -> bool:
    """Whether they may share data: a folder holds what is below it, and `*` is any text, or any number of folders."""
    return _paths_meet(*(tuple(comparable(each).replace("?", "*").split("/")) for each in (one, other)))


@lru_cache(maxsize=1 << 16)
def _paths_meet(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    if not (one and other):
        return not "".join(one + other).strip("*")
    for first, second in ((one, other), (other, one)):
        if not first[0].strip("*") and (_paths_meet(first[1:], second) or _paths_meet(first, second[1:])):
            return True
    # A last name with a dot is taken for that of a file or a table, unless the other path goes on from just that name.
    ends_in_folder = any(len(each) == 1 and ("." not in each[0] or one[0] == other[0]) for each in (one, other))
    return _names_meet(one[0], other[0]) and (ends_in_folder or _paths_meet(one[1:], other[1:]))


def _names_meet(one: str, other: str) -> bool:
    if "*" not in one or "*" not in other:
        name, pattern = sorted((one, other), key=lambda each: "*" in each)
        return fnmatchcase(name, pattern.replace("[", "[[]"))
    (start, *_, end), (other_start, *_, other_end) = one.split("*"), other.split("*")
    starts_agree = start.startswith(other_start) or other_start.startswith(start)
    return starts_agree and (end.endswith(other_end) or other_end.endswith(end))
