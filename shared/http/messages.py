"""Requests, responses and failures, as plain values."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urljoin

import msgspec

from shared.clock import assume_utc
from shared.definitions.settings import Json
from shared.errors import ActivityError
from shared.expressions import to_text
from shared.expressions.values import content_of
from shared.http.addresses import check_target, may_see_credentials, origin_of, shown
from shared.retrying import TRANSIENT_STATUSES, Transient

if TYPE_CHECKING:
    import httpx

JSON_TYPE = "application/json; charset=utf-8"
# The headers that may follow a redirect to another host. Any other could be an API key.
_HARMLESS = ("accept", "accept-encoding", "accept-language", "content-type", "range", "user-agent")
_DECODER = msgspec.json.Decoder()
_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class Request(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str] = {}
    body: bytes | None = None
    # Whether it follows a redirect from a request that changed something. If so, neither may be repeated.
    after_write: bool = False

    def __str__(self) -> str:
        return f"{self.method} {shown(self.url)}"

    def with_default(self, name: str, value: str) -> "Request":
        if any(known.lower() == name.lower() for known in self.headers):
            return self
        return self._replace(headers={**self.headers, name: value})

    def anonymous(self) -> "Request":
        return self._replace(headers={name: text for name, text in self.headers.items() if name.lower() in _HARMLESS})


class Response(NamedTuple):
    request: Request  # the last one, after redirects
    status: int
    reason: str
    headers: "httpx.Headers"
    body: bytes
    charset: str = "utf-8"
    # Credentials were kept back, because the request went to a host other than their own.
    withheld: bool = False
    is_busy: bool = False  # see Client

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode(self.charset, "replace").removeprefix("\ufeff")

    @property
    def location(self) -> str | None:
        return linked(self.request.url, self.headers["location"]) if self.headers.get("location") else None

    @property
    def retry_after(self) -> float | None:
        """Seconds. The header gives either those or a date."""
        text = self.headers.get("retry-after", "").strip()
        if re.fullmatch(r"\d{1,9}(\.\d+)?", text):
            return float(text)
        moment = http_date(text)
        return max((moment - datetime.now(UTC)).total_seconds(), 0) if moment else None

    @property
    def throttled(self) -> bool:
        """The server did nothing and asks to be called later."""
        return self.status == 429 or self.is_busy or (self.status == 503 and self.retry_after is not None)

    def json(self, decoder: "msgspec.json.Decoder[Any]" = _DECODER) -> Any:
        try:
            return decoder.decode(self.text)
        except (msgspec.DecodeError, RecursionError):
            raise ActivityError(f"{self.request} did not answer with JSON: {self.text[:200]!r}") from None

    def fields(self, *required: str) -> Json:
        """A JSON object that has these keys."""
        found = self.json()
        if not isinstance(found, dict) or any(found.get(key) is None for key in required):
            wanted = f" with {', '.join(required)}" if required else ""
            raise ActivityError(f"{self.request} did not answer with a JSON object{wanted}: {self.text[:200]!r}")
        return found

    def checked(self) -> "Response":
        if self.ok:
            return self
        message = f"{self.request} answered {self.status} {self.reason}".rstrip()
        if self.withheld and self.status in (401, 403):
            message += " (credentials are not sent on to another host)"
        error = HttpError(f"{message}: {self.text[:4000]}" if self.body else f"{message}.", self.request, self)
        error.summary = f"{message}."
        raise error


class HttpError(ActivityError):
    """A failure status or, without a response, a failure of the network."""

    def __init__(self, message: str, request: Request, response: Response | None = None, *, sent: bool = True) -> None:
        super().__init__(message)
        self.response = response
        self.status = response.status if response else None
        self.retry_after = response.retry_after if response else None
        is_busy = self.status == 429 or bool(response and response.is_busy)
        may_pass = is_busy or self.status is None or self.status in TRANSIENT_STATUSES
        self.transient = Transient(self.retry_after, throttled=is_busy) if may_pass else None
        # Safe to send again: it is a read, or the server did not act on it.
        harmless = not sent or request.method == "GET" or bool(response and response.throttled)
        self.repeatable = harmless and not request.after_write


def http_date(text: str) -> datetime | None:
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return assume_utc(moment)


def linked(url: str, link: str) -> str:
    try:
        return urljoin(url, link)
    except ValueError:
        raise ActivityError(f"{shown(url)} links to {shown(link)!r}, which is not a valid URL.") from None


def redirected(request: Request, status: int, location: str, allowed: frozenset[str] | None = None) -> Request:
    """The request that follows a redirect."""
    url = linked(request.url, location)
    target = check_target(url, allowed)
    if status == 303 or (status in (301, 302) and request.method == "POST"):
        headers = {name: text for name, text in request.headers.items() if not name.lower().startswith("content-")}
        return Request("GET", url, headers, None, request.after_write or request.method != "GET")
    if request.body and not may_see_credentials(origin_of(request.url), target):
        raise ActivityError(
            f"{request} redirects to {shown(url)}. A body can hold credentials, so it is not sent on to another host. "
            "Use that URL if you trust it."
        )
    return request._replace(url=url)


def request_of(method: str, url: str, headers: Json | str | None, body: Any) -> Request:
    """A request as a definition gives it. Text is sent as it is, and as in ADF a GET carries no body."""
    request = Request(method, url, headers_of(headers))
    if body is None or method in ("GET", "HEAD"):
        return request
    if (content := content_of(body)) is not None:
        return request._replace(body=content).with_default("Content-Type", body["$content-type"])
    return request._replace(body=to_text(body).encode(errors="replace")).with_default("Content-Type", JSON_TYPE)


def headers_of(written: Json | str | None) -> dict[str, str]:
    """Headers as definitions give them: an object, its JSON text, or lines of `Name: value`."""
    if not isinstance(written, str):
        return {name.strip(): to_text(value) for name, value in (written or {}).items()}
    if written.lstrip().startswith("{"):
        try:
            return headers_of(msgspec.json.decode(written, type=dict))
        except msgspec.DecodeError as error:
            raise ActivityError(f"The headers are not a JSON object: {error}") from None
    lines = [line.partition(":") for line in written.split("\n") if line.strip()]
    if not all(colon for _, colon, _ in lines):
        raise ActivityError("Headers must be an object, or text with one `Name: value` on each line.")
    return {name.strip(): value.strip() for name, _, value in lines}


def wire_headers(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    """Headers ready to send. The last of a repeated name wins. The transport sets the body's length itself."""
    ready = {}
    for name, value in headers.items():
        if not _NAME.fullmatch(name):
            raise ActivityError(f"{name[:60]!r} is not a valid header name.")
        if _CONTROL.search(value.strip()):
            raise ActivityError(f"The value of the header '{name}' holds a line break or another control character.")
        if name.lower() not in ("content-length", "transfer-encoding"):
            ready[name.lower()] = (name.encode(), value.strip().encode())
    return list(ready.values())
