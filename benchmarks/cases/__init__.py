"""Every case, in the order of the report."""

from benchmarks.cases import (
    blobs,
    databases,
    dataflows,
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
CASES = [
    case
    for module in (
        files,
        structures,
        blobs,
        databases,
        dataflows,
        everyday_tables,
        startup,
        orchestration,
        service,
        triggers,
    )
    for case in module.CASES
]
