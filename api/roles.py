"""Which role each route needs, and which routes are logged as changes. A route that is not named needs an admin."""

import re

from api.protocol import Route
from shared.runs.callers import Role

_DEFINITIONS = "pipelines|datasets|linkedservices|dataflows|triggers|credentials|integrationRuntimes|globalParameters"
_VIEWER = re.compile(
    rf"GET /({_DEFINITIONS}|pipelineruns|views|watermarks)(/.*)?"
    r"|GET /(factory|triggerStatuses|alerts|metrics|openapi\.json)"
    r"|POST (/pipelineruns/\{runId\})?/query\w+"
)
_OPERATOR = re.compile(r"POST /(pipelines|pipelineruns|triggers)/.*/(createRun|cancel|rerun|start|stop)|POST /events")
# These change nothing, or only start a run, which itself says who started it.
_NOT_CHANGES = re.compile(
    r"GET .*|POST .*/(query\w+|createRun|debugRuns|events|evaluate|preview|draft|run)"
    r"|POST /pipelineruns/\{runId\}/rerun|POST /studio/(?!(copy|rename|undo)$).*"
)


def role_for(route: Route) -> Role:
    name = f"{route.method} {route.path}"
    return "viewer" if _VIEWER.fullmatch(name) else "operator" if _OPERATOR.fullmatch(name) else "admin"


def is_change(route: Route) -> bool:
    return not (route.anonymous or _NOT_CHANGES.fullmatch(f"{route.method} {route.path}"))
