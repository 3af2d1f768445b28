"""Every case, in the order of the report."""

from benchmarks.cases import (
    blobs,
    databases,
    dataflows,
    debugging,
    everyday,
    everyday_tables,
    files,
    orchestration,
    service,
    startup,
    structures,
    triggers,
)

# The one group that runs only when it is named.
ON_REQUEST = "extended"
_DATA = (everyday, everyday_tables, files, structures, blobs, databases, dataflows)
CASES = [case for module in (*_DATA, startup, orchestration, service, debugging, triggers) for case in module.CASES]
