"""OData, SharePoint lists, Dynamics and Dataverse, which are sources. Under --local each object is a DuckDB table."""

from typing import TYPE_CHECKING, NoReturn

from shared.definitions import odata as models
from shared.definitions.catalog.entries import Connector, DatabaseConnector, DatasetType, Plugin
from shared.definitions.databases.objects import ObjectDataset, ObjectSink
from shared.definitions.settings import Settings
from shared.errors import ActivityError
from shared.modules import deferred

if TYPE_CHECKING:
    from activities.endpoints import odata
    from activities.endpoints.database import objects
    from shared.connections.resolver import Service
else:
    odata, objects = deferred("activities.endpoints", "odata", "database.objects")


def takes_no_sql(service: "Service") -> NoReturn:
    raise ActivityError(f"Linked service '{service.name}' has the type '{service.type}', which takes no SQL.")


_CONNECTORS: dict[str, Connector] = {}
_DATASETS: dict[str, DatasetType] = {}


def _add(name: str, ending: str, model: type[Settings], source: type[models.QuerySource], tested: str) -> None:
    _CONNECTORS[name] = DatabaseConnector(model, takes_no_sql, writable=False, tested_against=tested)
    _DATASETS[name + ending] = DatasetType(
        ObjectDataset,
        odata.source,
        objects.stand_in_sink,
        source,
        ObjectSink,
        "database",
        name,
        writes_only_locally=True,
        tested_against=tested,
    )


_MOCK = "a local server that follows the published API; not the service"
_add("OData", "Resource", models.ODataService, models.ODataSource, "SAP's CAP server, in OData 2 and 4")
_add(
    "SharePointOnlineList",
    "Resource",
    models.SharePointService,
    models.QuerySource,
    "SAP's CAP server, in OData 2; not SharePoint",
)
_add("DynamicsAX", "Resource", models.DynamicsAxService, models.QuerySource, _MOCK)
for _name in ("Dynamics", "DynamicsCrm", "CommonDataServiceForApps"):
    _add(_name, "Entity", models.DataverseService, models.QuerySource, _MOCK)

TYPES = Plugin(connectors=_CONNECTORS, datasets=_DATASETS)
