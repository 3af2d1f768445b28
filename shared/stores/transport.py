"""HTTP for object stores: pooled connections that obey the stop signal, and retries.

The stores speak REST through this, not through the vendors' SDKs, which cost several times the CPU for each request.
"""

import ipaddress
from collections.abc import Callable
from functools import lru_cache
from typing import Any, cast
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ProxyError, SSLError

from shared.retrying import OBJECT_STORES, Transient, transient_status
from shared.sockets import shut_down
from shared.stopping import stop_signal

Response = urllib3.BaseHTTPResponse
Headers = dict[str, str]
Body = bytes | bytearray | None


class Unreachable(Exception):
    """The message names the host and the cause, but never the URL, which may hold a SAS."""


def send(
    origin: str,
    method: str,
    prepare: Callable[[], tuple[str, Headers]],
    body: Body = None,
    may_pass: Callable[[Response], bool] = lambda _: False,
) -> Response:
    """The whole response to a request that is safe to repeat. `prepare` gives each try's target and headers.

    `may_pass` recognises the transient failures whose status does not say so.
    """
    pool, data = _pool(origin), cast(bytes | None, body)  # urllib3 takes any buffer.

    def request() -> Response:
        target, headers = prepare()
        # A file stored with a Content-Encoding is still copied byte for byte.
        return pool.urlopen(method, target, data, headers, retries=False, redirect=False, decode_content=False)

    def diagnose(outcome: Response | Exception) -> Transient | None:
        return _diagnose(outcome) or (Transient() if not isinstance(outcome, Exception) and may_pass(outcome) else None)

    try:
        return OBJECT_STORES.run(request, diagnose)
    except HTTPError as error:
        raise Unreachable(f"{pool.host}:{pool.port}: {error.__cause__ or error.args[-1]}.") from None


def _diagnose(outcome: Response | Exception) -> Transient | None:
    if not isinstance(outcome, Exception):
        return transient_status(outcome.status, outcome.headers.get("Retry-After", ""))
    if not isinstance(outcome, HTTPError):
        return None
    untrusted = isinstance(outcome, SSLError) and "CERTIFICATE" in str(outcome)
    return Transient(connected=not (untrusted or isinstance(outcome, ConnectTimeoutError | ProxyError)))


def is_bare_host(host: str) -> bool:
    """Whether the host can have no subdomains, so that accounts and buckets go in the path."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "." not in host
    return True


@lru_cache(maxsize=64)
def _pool(origin: str) -> urllib3.HTTPConnectionPool:
    timeout = urllib3.Timeout(connect=20, read=120)
    proxy, host = None, urlsplit(origin).hostname or ""
    if origin.startswith("https:") and host not in ("localhost", "127.0.0.1"):
        from urllib.request import getproxies, proxy_bypass

        proxy = None if proxy_bypass(host) else getproxies().get("https")
    if not proxy:
        return stoppable(urllib3.connection_from_url(origin, maxsize=64, timeout=timeout))
    login = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=unquote(login)) if login else None
    manager = urllib3.ProxyManager(proxy, proxy_headers=headers, maxsize=64, timeout=timeout)
    return stoppable(manager.connection_from_url(origin))


class _Http(HTTPConnection):
    def connect(self) -> None:
        super().connect()
        stop_signal().check()  # until now there was no socket to shut down

    def request(self, *arguments: Any, **options: Any) -> None:
        with stop_signal().interruptible(lambda: shut_down(self.sock)):
            super().request(*arguments, **options)

    def getresponse(self) -> urllib3.HTTPResponse:  # type: ignore[override]
        signal, connection = stop_signal(), self.sock
        with signal.interruptible(lambda: shut_down(connection)):
            response = super().getresponse()
        signal.check()  # an interrupted body can look like a complete one
        return response


class _Https(_Http, HTTPSConnection):
    pass


def stoppable(pool: urllib3.HTTPConnectionPool) -> urllib3.HTTPConnectionPool:
    """Call it before the pool's first request. A stop then ends a request in flight with Stopped."""
    replacements: dict[object, Any] = {HTTPConnection: _Http, HTTPSConnection: _Https}
    pool.ConnectionCls = replacements.get(pool.ConnectionCls, pool.ConnectionCls)
    return pool
