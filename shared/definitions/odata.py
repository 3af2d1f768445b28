"""Models of the connectors that speak OData: OData itself, SharePoint lists, Dynamics AX and Dataverse."""

from datetime import timedelta
from typing import ClassVar, Literal

from shared.definitions.endpoints import SourceSettings
from shared.definitions.identity import Identity
from shared.definitions.web import Headers


class ODataService(Identity, kw_only=True):
    url: str = ""
    authentication_type: Literal["Anonymous", "Basic", "AadServicePrincipal", "ManagedServiceIdentity"] = "Anonymous"
    user_name: str = ""
    password: str = ""
    auth_headers: Headers = None
    aad_resource_id: str = ""
    aad_service_principal_credential_type: Literal["ServicePrincipalKey", "ServicePrincipalCert"] | None = None

    def __post_init__(self) -> None:
        if self.aad_service_principal_credential_type:
            self.service_principal_credential_type = self.aad_service_principal_credential_type


class DynamicsAxService(ODataService, kw_only=True):
    authentication_type: Literal["AadServicePrincipal"] = "AadServicePrincipal"


class SharePointService(Identity, kw_only=True):
    site_url: str = ""
    tenant_id: str = ""

    def __post_init__(self) -> None:
        self.tenant = self.tenant_id or self.tenant


class DataverseService(Identity, kw_only=True):
    accepted = ("organizationName",)  # `serviceUri` names the organization already
    service_uri: str = ""
    deployment_type: Literal["Online"] = "Online"
    authentication_type: Literal["AADServicePrincipal", "ManagedIdentity"] = "AADServicePrincipal"


class QuerySource(SourceSettings):
    accepted: ClassVar[tuple[str, ...]] = ("isolationLevel", "queryTimeout")
    query: str = ""
    sql_reader_query: str = ""  # where a data flow puts its query
    http_request_timeout: timedelta = timedelta(minutes=5)

    def __post_init__(self) -> None:
        self.query = (self.query or self.sql_reader_query).strip()


class ODataSource(QuerySource):
    http_request_timeout: timedelta = timedelta(minutes=30)
