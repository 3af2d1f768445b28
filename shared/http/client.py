"""An HTTP client for one host. Credentials are sent to that host only, even after a redirect."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import unquote, urlencode, urlsplit

import msgspec

from shared.connections.resolver import Resolver, Service
from shared.errors import ActivityError
from shared.http.addresses import check_target, combine, may_see_credentials, origin_of, overridden_hosts
from shared.http.authentication import Authenticate, Certificate, basic
from shared.http.messages import JSON_TYPE, HttpError, Request, Response, redirected
from shared.retrying import WEB, Transient
from shared.stopping import stop_signal

if TYPE_CHECKING:
    from shared.http.transport import Transport

MB = 1024 * 1024
REDIRECTS = 10
LONGEST_RETRY_AFTER = 300
T = TypeVar("T")


class Client:
    """Use it in a `with` block, which closes its connections. `timeout` is how long the server may stay silent.

    `is_busy` recognises a refusal by which the service means 429, though its status is another.
    """

    def __init__(
        self,
        owner: Resolver | Service,
        base: str,
        authenticate: Authenticate | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        certificate: Certificate | None = None,
        verify: bool = True,
        timeout: float = 100,
        is_busy: Callable[[Response], bool] = lambda _: False,
    ) -> None:
        resolver = owner.resolver if isinstance(owner, Service) else owner
        self.base = base.strip()
        if isinstance(owner, Service) and not self.base:
            raise ActivityError(f"Linked service '{owner.name}' has no URL. Supply one with --overrides.")
        self._origin = origin_of(self.base)
        self._allowed = None if resolver.local is None else overridden_hosts(resolver.factory)
        if self._allowed is not None and isinstance(owner, Service) and owner.local is None:
            self._allowed |= {self._origin.host}
        parts = urlsplit(self.base)
        if parts.username and not authenticate:
            authenticate = basic(resolver, unquote(parts.username), unquote(parts.password or ""))
        self._authenticate = authenticate
        self._headers = headers or {}
        self._certificate = certificate
        self._verify = verify
        self._timeout = timeout
        self._is_busy = is_busy

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if "_transport" in self.__dict__:
            self._transport.close()

    @contextmanager
    def open(self, request: Request) -> Iterator[tuple[Response, Iterator[bytes]]]:
        """Follows redirects. Yields a response, of any status and with no body yet, and the chunks of its body."""
        first, with_credentials = request, True
        for _ in range(REDIRECTS + 1):
            # After a redirect to another host, credentials stay off even if that host redirects back.
            target = check_target(request.url, self._allowed)
            with_credentials = with_credentials and may_see_credentials(self._origin, target)
            with ExitStack() as stack:
                stack.callback(stop_signal().check)  # an interrupted body can look like a complete one
                stack.enter_context(stop_signal().interruptible(self._transport.interrupt))
                prepared = self._prepared(request, with_credentials)
                raw = stack.enter_context(
                    self._transport.exchange(prepared, self._certificate if with_credentials else None)
                )
                if not raw.has_redirect_location:
                    charset = raw.encoding or "utf-8"
                    head = Response(
                        request, raw.status_code, raw.reason_phrase, raw.headers, b"", charset, not with_credentials
                    )
                    yield head, raw.iter_bytes()
                    return
            request = redirected(request, raw.status_code, raw.headers["location"], self._allowed)
        raise ActivityError(f"{first} was redirected more than {REDIRECTS} times.")

    def send(self, request: Request, limit: int = 16 * MB) -> Response:
        """One try. The response may have any status."""
        with self.open(request) as (head, chunks):
            response = with_body(head, chunks, limit)
        return response._replace(is_busy=True) if 400 <= response.status < 500 and self._is_busy(response) else response

    def fetch(self, request: Request, limit: int = 16 * MB) -> Response:
        """A successful response, after waiting out throttling and transient failures."""
        return retried(lambda: self.send(request, limit).checked())

    def ask(self, method: str, path: str, body: Any = None, query: Mapping[str, Any] | None = None) -> Response:
        """One try of a JSON API below the base URL, which must succeed."""
        given = {name: value for name, value in (query or {}).items() if value is not None}
        request = Request(method, combine(self.base, f"{path}?{urlencode(given)}"), {"Accept": "application/json"})
        if body is not None:
            request = request._replace(body=msgspec.json.encode(body)).with_default("Content-Type", JSON_TYPE)
        return self.send(request).checked()

    def _prepared(self, request: Request, with_credentials: bool) -> Request:
        request = request.with_default("User-Agent", "Headrace").with_default("Accept-Encoding", "gzip")
        if not with_credentials:
            return request.anonymous()
        request = request._replace(headers={**request.headers, **self._headers})
        if self._authenticate:
            request = request._replace(headers={**request.headers, **self._authenticate(request)})
        return request

    @cached_property
    def _transport(self) -> "Transport":
        from shared.http.transport import Transport

        return Transport(self._verify, self._timeout)


def with_body(head: Response, chunks: Iterator[bytes], limit: int) -> Response:
    """Reads a body of at most `limit` bytes. A failed response's body is truncated instead, to keep its status."""
    parts, size = [], 0
    for chunk in chunks:
        size += len(chunk)
        if size > limit:
            if head.ok:
                raise ActivityError(f"The answer to {head.request} is larger than the limit of {limit // MB} MB.")
            break
        parts.append(chunk)
    return head._replace(body=b"".join(parts))


def retried(action: Callable[[], T]) -> T:
    """Repeats an action while it fails with a transient HttpError, of a request that is safe to repeat."""

    def diagnose(outcome: object) -> Transient | None:
        if isinstance(outcome, HttpError) and outcome.repeatable and (outcome.retry_after or 0) <= LONGEST_RETRY_AFTER:
            return outcome.transient
        return None

    return WEB.run(action, diagnose)


def backoff(error: ActivityError, earlier_failures: int) -> float:
    """Seconds to wait, for a caller that waits on a durable timer."""
    failure = error.transient if isinstance(error, HttpError) else None
    return WEB.wait(failure or Transient(), earlier_failures)
