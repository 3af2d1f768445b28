"""OData resources, SharePoint lists and Dataverse tables as sources."""

import re
from collections.abc import Iterator
from functools import partial
from urllib.parse import urlsplit

import pyarrow as pa
from msgspec.structs import replace

from activities.call import Call
from activities.endpoints import Batches, Skip, Source
from activities.endpoints.database import objects
from activities.endpoints.web_source import WebSource
from shared.connections.resolver import Dataset
from shared.definitions.databases.objects import ObjectDataset
from shared.definitions.odata import DataverseService, ODataService, QuerySource, SharePointService
from shared.definitions.settings import Json, read
from shared.errors import ActivityError, did_you_mean
from shared.http.authentication import Authenticate, basic, entra
from shared.http.client import Client
from shared.http.messages import HttpError, Request, Response, headers_of
from shared.odata import dataverse, feeds


class _ServiceSource(WebSource):
    def __init__(self, call: Call, dataset: Dataset, settings: Json) -> None:
        self._call, self._dataset, self._service = call, dataset, dataset.service
        source = read(dataset.entry.source_model, call.resolver.reveal(settings), "source")
        assert isinstance(source, QuerySource)
        self._query, self._timeout = source.query, source.http_request_timeout.total_seconds()
        self._name = dataset.settings(ObjectDataset).table.strip()
        self._bytes = 0

    def bytes_read(self) -> int:
        return self._bytes

    def table_name(self) -> str | None:
        return self._name if re.fullmatch(r"[\w ]+", self._name) else None

    def read(self, piece: Json, skip: Skip = None) -> Batches:
        with self._connect() as client:
            yield from self._batches(partial(self._fetch, client), client.base)

    def _connect(self) -> Client:
        raise NotImplementedError

    def _batches(self, fetch: feeds.Fetch, root: str) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError

    def _fetch(self, client: Client, request: Request) -> Response:
        self._call.check()
        try:
            answer = client.fetch(request, feeds.MAX_PAGE)
        except HttpError as error:
            if error.status in (401, 403):
                error.args = (f"Linked service '{self._service.name}' was refused{self._login_advice()}: {error}",)
            raise
        self._bytes += len(answer.body)
        return answer

    def _login_advice(self) -> str:
        return ""

    def _required(self, key: str) -> str:
        if not self._name:
            raise ActivityError(f"Dataset '{self._dataset.name}' needs a value for {key}.")
        return self._name


class ODataSource(_ServiceSource):
    def _connect(self) -> Client:
        model = self._service.entry.model
        assert issubclass(model, ODataService)
        settings = self._service.settings(model)
        headers = headers_of(settings.auth_headers)
        return Client(self._service, settings.url, self._login(settings), headers=headers, timeout=self._timeout)

    def _login(self, settings: ODataService) -> Authenticate | None:
        kind, resolver = settings.authentication_type, self._service.resolver
        if kind in ("Anonymous", "Basic"):
            return basic(resolver, settings.user_name, settings.password) if kind == "Basic" else None
        if not settings.aad_resource_id or (kind == "AadServicePrincipal" and not settings.service_principal_id):
            raise ActivityError(f"Linked service '{self._service.name}' lacks the aadResourceId or the principal.")
        return entra(resolver, settings, settings.aad_resource_id)

    def _batches(self, fetch: feeds.Fetch, root: str) -> Iterator[pa.RecordBatch]:
        return feeds.read_feed(fetch, root, self._required("path"), self._query, feeds.read_metadata(fetch, root))


class SharePointSource(_ServiceSource):
    def _connect(self) -> Client:
        settings = self._service.settings(SharePointService)
        site = settings.site_url.strip().rstrip("/")
        login = entra(self._service.resolver, settings, _origin(site))
        return Client(self._service, site and f"{site}/_vti_bin/listdata.svc", login, timeout=self._timeout)

    def _login_advice(self) -> str:
        has_key = self._service.settings(SharePointService).service_principal_credential_type == "ServicePrincipalKey"
        return " (SharePoint wants an application to sign in with a certificate, not a key)" if has_key else ""

    def _batches(self, fetch: feeds.Fetch, root: str) -> Iterator[pa.RecordBatch]:
        title, metadata = self._required("listName"), feeds.read_metadata(fetch, root)
        # The service names a list by its title's letters and digits, with `c_` before a leading digit.
        names = {_letters(name.removeprefix("c_")): name for name in metadata.sets}
        name = title if title in metadata.sets else names.get(_letters(title))
        if name is None:
            raise ActivityError(f"The site has no list '{title}' for this login.{did_you_mean(title, metadata.sets)}")
        return feeds.read_feed(fetch, root, name, self._query, metadata)


class DataverseSource(_ServiceSource):
    def _connect(self) -> Client:
        service, settings = self._service, self._service.settings(DataverseService)
        origin = _origin(settings.service_uri.strip())
        if settings.authentication_type == "AADServicePrincipal" and not settings.service_principal_id:
            raise ActivityError(f"Linked service '{service.name}' lacks its servicePrincipalId.")
        root = origin and f"{origin}/api/data/v9.2"
        if settings.service_principal_id and not settings.tenant and root:
            with Client(service, root, timeout=self._timeout) as anonymous:
                settings = replace(settings, tenant=dataverse.tenant_of(anonymous))
        return Client(service, root, entra(service.resolver, settings, origin), timeout=self._timeout)

    def _batches(self, fetch: feeds.Fetch, root: str) -> Iterator[pa.RecordBatch]:
        return dataverse.read_table(fetch, root, "" if self._query else self._required("entityName"), self._query)


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}" if parts.netloc else url


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def source(call: Call, dataset: Dataset, settings: Json) -> Source:
    """The linked service chooses the code, so a stand-in or an override to a database reads a table."""
    kinds = {ODataService: ODataSource, SharePointService: SharePointSource, DataverseService: DataverseSource}
    for model, kind in kinds.items():
        if dataset.service.is_real(model):
            return kind(call, dataset, settings)
    return objects.source(call, dataset, settings)
