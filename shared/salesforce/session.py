"""A signed-in connection to an org, and what its two kinds of bulk job have in common."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeVar
from urllib.parse import urlencode, urljoin
from xml.sax.saxutils import escape

import msgspec

from shared.connections.resolver import Service
from shared.definitions.salesforce import ConnectedApp, Org, UserLogin
from shared.errors import ActivityError
from shared.http.authentication import Authenticate, client_credentials, fixed
from shared.http.client import MB, Client, retried, with_body
from shared.http.messages import JSON_TYPE, HttpError, Request, Response
from shared.stopping import stop_signal, unstoppable

T = TypeVar("T")
_DEFAULT_VERSION = "60.0"
_FIRST_BULK_QUERIES = 47
_ABORT = b'{"state": "Aborted"}'
_LOGIN = (
    '<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body><login xmlns="urn:partner.soap.sforce.com">'
    "<username>{}</username><password>{}</password></login></Body></Envelope>"
)


class Job(msgspec.Struct, rename="camel"):
    id: str
    state: str
    error_message: str | None = None
    number_records_processed: int | None = None
    number_records_failed: int | None = None

    @property
    def has_ended(self) -> bool:
        return self.state in ("JobComplete", "Failed", "Aborted")


class Session:
    def __init__(self, service: Service, client: Client, version: str) -> None:
        self._service, self._client = service, client
        self._root = urljoin(client.base, f"/services/data/v{version}/")
        self.bytes_read = 0

    def ask(self, method: str, path: str, kind: type[T], body: Any = None, **query: Any) -> T:
        """A request and an answer in JSON. `path` is below the API's root, unless it starts with a slash."""
        content = None if body is None else msgspec.json.encode(body)
        request = Request(method, self._url(path, query), {"Content-Type": JSON_TYPE}, content)
        answer = self._sent(lambda: self._client.send(request, 128 * MB).checked())
        self.bytes_read += len(answer.body)
        try:
            return msgspec.json.Decoder(kind, float_hook=str).decode(answer.body)
        except msgspec.DecodeError as error:
            raise ActivityError(
                f"{request} did not answer as Salesforce does ({error}): {answer.text[:200]!r}"
            ) from None

    def upload(self, path: str, rows: bytes) -> None:
        request = Request("PUT", self._url(path, {}), {"Content-Type": "text/csv; charset=UTF-8"}, rows)
        self._sent(lambda: self._client.send(request).checked())

    @contextmanager
    def download(self, path: str, **query: Any) -> Iterator[tuple[Response, IO[bytes]]]:
        """A CSV answer, in a temporary file, so that a broken transfer can start again."""
        request = Request("GET", self._url(path, query), {"Accept": "text/csv"})

        def fetch() -> Response:
            file.seek(0)
            file.truncate()
            with self._client.open(request) as (head, chunks):
                if not head.ok:
                    refusal = with_body(head, chunks, MB)
                    refusal._replace(is_busy=_is_busy(refusal)).checked()
                for chunk in chunks:
                    file.write(chunk)
            return head

        with SpooledTemporaryFile(4 * MB) as file:
            head = self._sent(fetch)
            self.bytes_read += file.tell()
            file.seek(0)
            yield head, file

    def ended(self, path: str) -> Job:
        """Polls a job until it ends. Each request counts against the org's daily limit, so the pauses grow."""
        pause = 0.02
        while not (job := self.ask("GET", path, Job)).has_ended:
            stop_signal().pause(pause := min(pause * 2, 10))
        return job

    @contextmanager
    def aborting(self, path: str, on: type[BaseException] = BaseException) -> Iterator[None]:
        """Aborts the job if the block raises that."""
        try:
            yield
        except on:
            with unstoppable(), suppress(ActivityError):
                self._client.send(Request("PATCH", self._url(path, {}), {"Content-Type": JSON_TYPE}, _ABORT))
            raise

    def _url(self, path: str, query: Mapping[str, Any]) -> str:
        given = urlencode({name: value for name, value in query.items() if value})
        return urljoin(self._root, path) + (f"?{given}" if given else "")

    def _sent(self, send: Callable[[], Response]) -> Response:
        try:
            return retried(send)
        except HttpError as error:
            if error.status == 401:
                error.args = (f"Linked service '{self._service.name}' was refused: {error}",)
            raise


def _is_busy(response: Response) -> bool:
    """Too many requests at once is a 403, as is the daily limit, which no short wait would lift."""
    return b"REQUEST_LIMIT_EXCEEDED" in response.body and b"TotalRequests" not in response.body


@contextmanager
def open_session(service: Service) -> Iterator[Session]:
    model = service.entry.model
    assert issubclass(model, Org)
    org = service.settings(model)
    address = org.environment_url.strip()
    address = address if "://" in address or not address else f"https://{address}"
    number = re.fullmatch(r"v?(\d+)(\.0)?", org.api_version.strip() or _DEFAULT_VERSION)
    if not number:
        raise ActivityError(f"Linked service '{service.name}': apiVersion must be like {_DEFAULT_VERSION}.")
    version = f"{max(int(number[1]), _FIRST_BULK_QUERIES)}.0"
    try:
        if isinstance(org, UserLogin):
            address, authenticate = _user_login(service, org, address)
        else:
            assert isinstance(org, ConnectedApp)
            issuer = Client(service, address and urljoin(address, "/services/oauth2/token"))
            form = {"client_id": org.client_id, "client_secret": org.client_secret}
            authenticate = client_credentials(service.resolver, issuer, form)
            authenticate(Request("GET", address))
    except HttpError as error:
        fault = re.search(r"<faultstring>(.*?)</faultstring>", str(error), re.S)
        if not (fault or error.status in (400, 401, 403)):
            raise
        raise ActivityError(
            f"Salesforce refused the login of '{service.name}': {fault[1] if fault else error}"
        ) from None
    with Client(service, address, authenticate, timeout=600, is_busy=_is_busy) as client:
        yield Session(service, client, version)


def _user_login(service: Service, org: UserLogin, address: str) -> tuple[str, Authenticate]:
    """Returns the org's own address too. Later versions of the API have no such login."""
    body = _LOGIN.format(escape(org.username), escape(org.password + org.security_token))
    service.resolver.secrets.update(filter(None, (org.password, org.security_token)))
    headers = {"Content-Type": "text/xml; charset=UTF-8", "SOAPAction": "login"}
    with Client(service, address) as client:
        request = Request("POST", urljoin(address, f"/services/Soap/u/{_DEFAULT_VERSION}"), headers, body.encode())
        text = client.fetch(request).text
    url, token = (re.search(rf"<{name}>([^<]+)</", text) for name in ("serverUrl", "sessionId"))
    if not (url and token):
        raise ActivityError(f"{request} did not answer as Salesforce does: it gave no session.")
    return url[1], fixed(service.resolver, "Bearer", token[1])
