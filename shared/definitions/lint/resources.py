"""Lint rules about whole definitions."""

import re
from collections.abc import Iterator
from typing import Any

from shared.credentials import credentials_in, is_credential_name
from shared.definitions.factory import KINDS, LABELS, Factory, Resource
from shared.definitions.graph import Graph, read_by
from shared.definitions.lint.findings import Finding
from shared.definitions.loading.files import as_object
from shared.expressions import is_expression

# Masked, or standing for a value that a deployment fills in.
_NO_SECRET = re.compile(r"(?i)\*\*\*|redacted|xxx|^\W*$|^(?:true|false|none|null)$|[<{$#%\[(]\w[\w .:'-]*[>}#%\])]|^__")
# The name of a Key Vault secret, or a placeholder. A real one is seldom words alone.
_WORDS = re.compile(r"(?:[A-Z]?[a-z]+\d?|[A-Z]+|[-_. ])++")
_HOLDERS = ("value", "defaultValue")


def inline_secrets(factory: Factory, checked: list[Resource]) -> Iterator[Finding]:
    for resource in checked:
        for path, name, text in _texts(resource.properties):
            is_whole = is_credential_name(name) and not re.search(r"(?i)connectionstring|encrypted|ur[il]$", name)
            secrets = [text] if is_whole and not is_expression(text) else credentials_in(text)
            if any(len(each) > 5 and not (_NO_SECRET.search(each) or _WORDS.fullmatch(each)) for each in secrets):
                yield Finding(resource, "A secret is written here. Keep it in Key Vault, and replace it.", path=path)


def unused(factory: Factory, checked: list[Resource]) -> Iterator[Finding]:
    texts = (text for kind in KINDS for each in factory.all(kind) for text in _texts(each.properties))
    names = {text.lower() for _, key, text in texts if key in ("referenceName", "composition")}
    if not factory.all("pipeline") or any(map(is_expression, names)):
        return
    for resource in checked:
        # Synapse makes these for itself.
        is_default = "workspacedefault" in resource.name.lower()
        if resource.kind in ("dataset", "linkedService", "dataflow") and not (
            resource.name.lower() in names or is_default
        ):
            yield Finding(resource, f"No definition refers to this {LABELS[resource.kind]}.")


def unused_parameters(factory: Factory, checked: list[Resource]) -> Iterator[Finding]:
    for resource in checked:
        used = {(use.kind == "variable", use.name.lower()) for use in read_by(resource.properties)}
        # A variable that is only set is still shown in the run's record.
        nodes = Graph.of(resource).walk()
        used |= {(True, str(node.type_properties.get("variableName")).lower()) for node in nodes}
        for key in ("parameters", "variables") if resource.kind in ("pipeline", "dataset", "linkedService") else ():
            for name in as_object(resource.properties.get(key)):
                # An empty name is one that is computed, and may be any.
                if not used & {(key == "variables", name.lower()), (key == "variables", "")}:
                    yield Finding(resource, f"Nothing uses the {key[:-1]} '{name}'.", path=f"{key}.{name}")


def _texts(value: Any, path: str = "", name: str = "") -> Iterator[tuple[str, str, str]]:
    """The path of each string in JSON, the name that it goes by, and the string."""
    if isinstance(value, str):
        yield path.removeprefix("."), name, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _texts(item, f"{path}[{index}]", name)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, f"{path}.{key}", name if key in _HOLDERS else key)
