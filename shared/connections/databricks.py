"""Signs in to a Databricks workspace."""

from collections.abc import Mapping

from shared.connections.resolver import Resolver
from shared.definitions.jobs import DatabricksLogin
from shared.http.authentication import Authenticate, entra_token, fixed
from shared.http.messages import Request

_APPLICATION = "2ff814a6-3304-4ab8-85cb-cd0e6f879c1d"  # Azure Databricks, in every tenant
_MANAGEMENT = "https://management.core.windows.net/"


def authentication(resolver: Resolver, login: DatabricksLogin) -> Authenticate:
    if login.access_token:
        return fixed(resolver, "Bearer", login.access_token)

    def entra(request: Request) -> Mapping[str, str]:
        headers = {"Authorization": f"Bearer {entra_token(resolver, login, _APPLICATION, request.url)}"}
        if login.workspace_resource_id:
            # These let in an identity that has a role on the Azure resource but is not yet a user of the workspace.
            headers["X-Databricks-Azure-Workspace-Resource-Id"] = login.workspace_resource_id
            headers["X-Databricks-Azure-SP-Management-Token"] = entra_token(resolver, login, _MANAGEMENT, request.url)
        return headers

    return entra
