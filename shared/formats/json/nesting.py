"""ADF's `nestingSeparator`: the column `a.b` becomes the member `b` of the object `a`."""

from collections.abc import Callable
from typing import Any


def nested(row: dict[str, Any], separator: str, clash: Callable[[str], Exception]) -> dict[str, Any]:
    """`clash` makes the error for a column whose place another has taken."""
    if not separator:
        return row
    document: dict[str, Any] = {}
    for name, value in row.items():
        *parents, key = name.split(separator)
        node: Any = document
        for parent in parents:
            node = node.setdefault(parent, {}) if isinstance(node, dict) else node
        if not isinstance(node, dict) or key in node:
            raise clash(name)
        node[key] = value
    return document
