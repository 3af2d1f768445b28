"""Tells one copy's data from another's: which server and table it reads, and which sink it fills.

Stored watermarks hold these hashes, so a change to what goes into them makes every copy start again.
"""

import json
import os
import re
from contextlib import suppress
from hashlib import sha256
from typing import Any
from urllib.parse import urlsplit

from activities.copy.job import CopyJob
from shared.connections.resolver import Service
from shared.databases.login import parse
from shared.databases.model import DatabaseError
from shared.definitions.graph import Graph, Node
from shared.definitions.loading.files import as_object, objects_in
from shared.definitions.settings import at
from shared.state.watermarks import Origin

# The settings that say where a service is, in a linked service or its connection string. None is a credential.
_ADDRESS = {
    "server", "host", "port", "database", "dsn", "dbq", "sid", "servicename", "accountidentifier",
    "url", "serviceurl", "endpoint", "serviceendpoint", "sasuri", "containeruri",
    "accountname", "blobendpoint", "fileendpoint", "fileshare", "workspaceid", "artifactid", "rootfolder",
}  # fmt: skip
_USUAL = {"", "tcp", "1433", "1521", "3306", "5432", "21", "22", "443"}
_DEFAULT_SCHEMAS = ("dbo", "public")
_GUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.I)
_FROM_A_DATE = re.compile(r"(?<!\d)((\d\d[-/_.]?){2})?(19|20)\d\d.*|\d{6}.*")
_OF_THE_RUN = re.compile(r"\b(utcnow|guid|rand|ticks|variables|activity|pipeline|trigger\w*)\s*\(", re.I)
_OF_THE_ITEM = re.compile(r"\bitem\s*\(", re.I)
_OF_THE_CALLER = re.compile(r"\bvariables\s*\(|\bpipeline\s*\(\s*\)\s*\??\W{1,2}parameters", re.I)


def origin_of(job: CopyJob, is_named: bool) -> Origin:
    source, sink = job.input.service, job.output.service
    # A default name says which table it is.
    table = _table(job) if is_named and not job.file_source else ""
    ends = [table, _address(job, sink), _chosen_sink(job)]
    return Origin(_hash(_address(job, source)), _hash(ends), bool(source.local or sink.local))


def _address(job: CopyJob, service: Service) -> list[str]:
    """The same after a password has changed, or a connection string has been split into fields."""
    if service.local:
        return [os.path.relpath(service.local / service.name, job.call.runtime.environment.home)]
    reveal = service.resolver.reveal
    settings = {key.lower(): value for key, value in service.properties.items()}
    text = str(reveal(settings.get("connectionstring")) or "")
    if re.match(r"[\w+]+://", text):
        settings["url"] = text
    else:
        with suppress(DatabaseError):
            settings = parse(service, text) | settings
    parts: set[str] = set()
    for key in _ADDRESS.intersection(settings):
        value = str(reveal(settings[key]) or "").lower()
        if "://" in value:
            url = urlsplit(value)
            value = url.netloc.rpartition("@")[2] + url.path
        parts.update(map(str.strip, re.split(r"[:,/\\]", value)))
    return sorted(parts - _USUAL)


def _table(job: CopyJob) -> str:
    """The table, or the first that a query reads, so that a named watermark outlasts changes to the query."""
    from activities.endpoints.database.reading import DatabaseSource  # loads pyarrow

    table = job.source.outline().table if isinstance(job.source, DatabaseSource) else None
    if table is None:
        return ""
    schema = "" if table.schema.lower() in _DEFAULT_SCHEMAS else table.schema
    name, node = f"{table.database}.{schema}.{table.name}".lower(), _node(job)
    written = json.dumps([at(node.definition, "inputs"), at(node.type_properties, "source")]) if node else ""
    # A loop's tables are all different ones, even if their names end in a year.
    return name if _OF_THE_ITEM.search(written) and not _OF_THE_RUN.search(written) else _without_run(name)


def _node(job: CopyJob) -> Node | None:
    pipeline = job.call.resolver.factory.find("pipeline", job.call.pipeline)
    return Graph.of(pipeline).find(job.call.name) if pipeline else None


def _chosen_sink(job: CopyJob) -> dict[str, str]:
    """The sink's parameters that choose among several sinks, as opposed to those that give each run its own place."""
    call, node = job.call, _node(job)
    if not node:
        return {}
    # A folder that the caller of a lone run names is taken for that run's own place.
    is_repeated = call.resolver.system.get("TriggerType") == "PipelineActivity" or any(
        container.type == "ForEach" for container in node.containers
    )
    chosen = {}
    for key, written in as_object(at(objects_in(at(node.definition, "outputs"))[0], "parameters")).items():
        expression, value = json.dumps(written), str(at(call.outputs[0], "parameters", key))
        if _OF_THE_ITEM.search(expression):
            chosen[key.lower()] = _without_run(value) if _OF_THE_RUN.search(expression) else value
        elif _OF_THE_CALLER.search(expression) and not job.file_sink:
            chosen[key.lower()] = _without_run(value)
        elif _OF_THE_CALLER.search(expression) and is_repeated:
            chosen[key.lower()] = re.sub(r"(?<![a-z\d])\d+", "#", _without_run(value), flags=re.I)
    return chosen


def _without_run(text: str) -> str:
    """Without ids, and without the digits of a date and of all that follows it."""
    return _FROM_A_DATE.sub(lambda dated: re.sub(r"\d+", "#", dated[0]), _GUID.sub("#", text))


def _hash(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
