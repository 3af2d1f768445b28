"""Amazon S3, compatible servers, and Google Cloud Storage through its S3 API.

A file is staged as a multipart upload, which no reader sees.
"""

import hashlib
import hmac
import re
import time
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from html import escape
from urllib.parse import quote, unquote_plus, urlsplit

from shared.connections.resolver import Service
from shared.definitions.stores import S3
from shared.errors import ActivityError
from shared.stopping import unstoppable
from shared.stores.base import DEFAULTS, MIB, Entry, Staging, Store, Token, WriteOptions
from shared.stores.errors import Changed, PathNotFound, StoreError
from shared.stores.objects import CONTENT_HEADERS, ObjectStore, error_code, headers_with_prefix, http_time
from shared.stores.transfer import BLOCK, BlockStaging
from shared.stores.transport import Body, Headers, Response, is_bare_host, send

_MOST_PARTS = 10_000
_LARGEST_COPY = 5 << 30
# These come with the status 400, or with 200 from a copy or the completion of an upload.
_MAY_PASS = ("RequestTimeout", "BadDigest", "InternalError", "ServiceUnavailable", "SlowDown")
# By service URL: each bucket's region, learnt from the first answer that names it.
_regions: dict[str, dict[str, str]] = {}


def connect(service: Service, default_url: str = "") -> "S3Store":
    settings = service.settings(S3)
    url = settings.service_url.strip() or default_url
    if not re.fullmatch(r"https?://[\w.:\[\]-]+/?", url):
        raise ActivityError(f"Linked service '{service.name}' needs a serviceUrl such as https://s3.example.com.")
    if not (settings.access_key_id and settings.secret_access_key):
        raise ActivityError(f"Linked service '{service.name}' needs an accessKeyId and a secretAccessKey.")
    if not re.fullmatch(r"\s*[!-~]+\s*", settings.access_key_id):
        raise ActivityError(f"Linked service '{service.name}': its accessKeyId must be ASCII, without spaces.")
    service.resolver.secrets.update(filter(None, (settings.secret_access_key, settings.session_token)))
    return S3Store(service.name, url, settings)


class S3Store(ObjectStore):
    def __init__(self, name: str, url: str, settings: S3) -> None:
        self.name, self._url, self._settings = name, urlsplit(url), settings
        self.address = url
        self._regions = _regions.setdefault(url, {})
        named = re.search(r"s3[.-]([a-z]{2}(?:-[a-z]+)+-\d+)\.", self._url.netloc)
        self._region = named[1] if named else "us-east-1"

    def put(self, path: str, data: bytes, options: WriteOptions = DEFAULTS) -> None:
        path = self._target(path)
        self._request("PUT", path, headers=self._write_headers(path, options, "", "x-amz-meta-"), body=data)

    def stage(self, path: str, options: WriteOptions = DEFAULTS) -> Staging:
        path = self._target(path)
        headers = self._write_headers(path, options, "", "x-amz-meta-")
        response = self._request("POST", path, query={"uploads": ""}, headers=headers)
        began = http_time(response.headers.get("Date"))
        token = {
            "path": path,
            "upload": self._document(path, response).findtext("{*}UploadId", ""),
            "began": began.timestamp() if began else 0,
        }
        return _Upload(self, token, min(max(options.block_size or BLOCK, 5 * MIB), 100 * MIB))

    def stage_copy(self, source: Store, entry: Entry, path: str, options: WriteOptions = DEFAULTS) -> Token | None:
        """Nothing moves until `commit`, which is one CopyObject."""
        same = isinstance(source, S3Store) and (source._url, source._settings) == (self._url, self._settings)
        if not same or not entry.etag or entry.size > _LARGEST_COPY:
            return None
        path = self._target(path)
        headers = {
            **self._write_headers(path, options, "", "x-amz-meta-"),
            "x-amz-copy-source": quote("/".join(self._split(entry.path))),
            "x-amz-copy-source-if-match": f'"{entry.etag}"',
            "x-amz-metadata-directive": "REPLACE",
        }
        began = entry.modified.replace(microsecond=0).timestamp() if entry.modified else 0
        return {"path": path, "size": entry.size, "copy": headers, "began": began}

    def commit(self, token: Token) -> None:
        path = token["path"]
        try:
            if "copy" in token:
                response = self._request("PUT", path, headers=token["copy"])
            else:
                parts = "".join(
                    f"<Part><PartNumber>{number}</PartNumber><ETag>{escape(etag)}</ETag></Part>"
                    for number, etag in enumerate(token["parts"], 1)
                )
                body = f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>".encode()
                response = self._request("POST", path, query={"uploadId": token["upload"]}, body=body)
        except PathNotFound:
            done = self.find(path)
            if done and done.size == token["size"] and done.modified and done.modified.timestamp() >= token["began"]:
                return
            raise Changed(self.name, path, "Its staged bytes, or their source, are gone.") from None
        # Both requests can fail after they have answered 200.
        if b"<Error>" in response.data:
            raise self._failure(path, response)

    def discard(self, token: Token) -> None:
        if "upload" in token:
            with unstoppable(), suppress(PathNotFound):
                self._request("DELETE", token["path"], query={"uploadId": token["upload"]})

    def object_url(self, path: str) -> tuple[str, dict[str, str]]:
        bucket, key = self._split(self.clean(path))
        self._has_keys(bucket)  # Learns the region.
        origin, prefix = self._address(bucket)
        options = {
            "aws_access_key_id": self._settings.access_key_id,
            "aws_secret_access_key": self._settings.secret_access_key,
            "aws_session_token": self._settings.session_token,
            "aws_region": self._regions.get(bucket, self._region),
            "aws_endpoint": origin,
            "aws_virtual_hosted_style_request": "false" if prefix else "true",
            "allow_http": "true" if self._url.scheme == "http" else "",
        }
        return f"s3://{bucket}/{quote(key)}", {name: value for name, value in options.items() if value}

    def _address(self, bucket: str) -> tuple[str, str]:
        """The origin, and the start of the path: `/bucket`, or nothing if the host names the bucket."""
        host = self._url.netloc
        if host == "s3.amazonaws.com" and bucket in self._regions:
            host = f"s3.{self._regions[bucket]}.amazonaws.com"
        in_path = self._settings.force_path_style or is_bare_host(self._url.hostname or "")
        if in_path or not re.fullmatch(r"[a-z0-9-]+", bucket):
            return f"{self._url.scheme}://{host}", f"/{quote(bucket)}" if bucket else ""
        return f"{self._url.scheme}://{bucket}.{host}", ""

    def _send(self, method: str, path: str, query: Headers, headers: Headers, body: Body) -> Response:
        bucket, key = self._split(path)
        search = "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(query.items()))
        if method == "PUT" and body is not None:  # A bucket with Object Lock takes no upload without it.
            headers = {**headers, "content-md5": b64encode(hashlib.md5(body, usedforsecurity=False).digest()).decode()}

        def may_pass(response: Response) -> bool:
            is_content = method == "GET" and response.status < 300
            return not is_content and error_code(response) in _MAY_PASS

        def send_to_region() -> Response:
            origin, prefix = self._address(bucket)
            resource = f"{prefix}/{quote(key)}" if key and "list-type" not in query else prefix or "/"
            unsigned = {**headers, "host": origin.partition("://")[2]}
            target = f"{resource}?{search}" if search else resource
            region = self._regions.get(bucket, self._region)
            return send(
                origin, method, lambda: (target, self._sign(method, resource, search, unsigned, region)), body, may_pass
            )

        response = send_to_region()
        if response.status >= 300 and (region := _region_in(response)) not in (None, self._regions.get(bucket)):
            self._regions[bucket] = str(region)
            response = send_to_region()
        return response

    def _sign(self, method: str, resource: str, search: str, headers: Headers, region: str) -> Headers:
        """Signature Version 4."""
        settings, now = self._settings, time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        signed = {name.lower(): value for name, value in headers.items()}
        signed |= {"x-amz-date": now, "x-amz-content-sha256": "UNSIGNED-PAYLOAD"}
        if settings.session_token:
            signed["x-amz-security-token"] = settings.session_token
        names = ";".join(sorted(signed))
        lines = "".join(f"{name}:{' '.join(signed[name].split())}\n" for name in sorted(signed))
        request = "\n".join((method, resource, search, lines, names, "UNSIGNED-PAYLOAD"))
        scope = f"{now[:8]}/{region}/s3/aws4_request"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        digest = f"AWS4{settings.secret_access_key.strip()}".encode()
        for piece in (*scope.split("/"), text):
            digest = hmac.digest(digest, piece.encode(), "sha256")
        credential = f"Credential={settings.access_key_id.strip()}/{scope}"
        signed["authorization"] = f"AWS4-HMAC-SHA256 {credential}, SignedHeaders={names}, Signature={digest.hex()}"
        return signed

    def _containers(self) -> Iterator[Entry]:
        # An account that may have over 10,000 buckets must ask for pages.
        query = {"max-buckets": "10000"} if ".amazonaws.com" in self._url.netloc else {}
        while True:
            listing = self._document("", self._request("GET", "", query=query))
            yield from (Entry(name.text or "", True) for name in listing.iterfind("{*}Buckets/{*}Bucket/{*}Name"))
            if not (following := listing.findtext("{*}ContinuationToken")):
                return
            query["continuation-token"] = following

    def _scan(self, folder: str, prefix: str, recursive: bool, page: int | None = None) -> Iterator[tuple[str, Entry]]:
        key = self._split(folder)[1]
        base = f"{key}/" if key else ""
        query = {"list-type": "2", "encoding-type": "url", "prefix": base + prefix, "max-keys": str(page or 1000)}
        if not recursive:
            query["delimiter"] = "/"
        while True:
            listing = self._document(folder, self._request("GET", folder, query=query))
            decode = unquote_plus if listing.findtext("{*}EncodingType") == "url" else str
            found = [(item.text or "", Entry("", True)) for item in listing.iterfind("{*}CommonPrefixes/{*}Prefix")]
            for item in listing.iterfind("{*}Contents"):
                fields = {field.tag.rpartition("}")[2]: field.text or "" for field in item}
                name, size = fields["Key"], int(fields["Size"])
                is_folder = not size and decode(name).endswith("/")
                # Whole seconds, to match what `stat` reads from the Last-Modified header.
                modified = datetime.fromisoformat(fields["LastModified"]).replace(microsecond=0)
                found.append((name, Entry("", is_folder, size, modified, fields.get("ETag", "").strip('"'))))
            yield from sorted(((decode(name)[len(base) :], entry) for name, entry in found), key=lambda pair: pair[0])
            if not (following := listing.findtext("{*}NextContinuationToken")):
                return
            query["continuation-token"] = following

    def _describe(self, path: str, headers: Mapping[str, str]) -> Entry:
        return Entry(
            path,
            size=int(headers.get("x-goog-stored-content-length") or headers["Content-Length"]),
            modified=http_time(headers.get("Last-Modified")),
            etag=headers.get("ETag", "").strip('"'),
            metadata={name.lower(): value for name, value in headers_with_prefix(headers, "x-amz-meta-").items()},
            content={name: headers[name] for name in CONTENT_HEADERS if name in headers},
        )

    def _remove(self, path: str, etag: str) -> None:
        # Few compatible servers honour a condition on DELETE.
        if etag:
            self._request("HEAD", path, headers={"if-match": f'"{etag}"'})
        self._request("DELETE", path)


def _region_in(response: Response) -> str | None:
    found = re.search(rb"<Region>([^<]+)", response.data)
    region = response.headers.get("x-amz-bucket-region") or (found[1].decode(errors="replace") if found else "")
    return region if re.fullmatch(r"[a-z0-9-]+", region) else None


class _Upload(BlockStaging):
    def __init__(self, store: S3Store, token: Token, block_size: int) -> None:
        super().__init__(block_size, _MOST_PARTS, store.background)
        self._store, self._started = store, token
        self._etags: dict[int, str] = {}

    def _upload(self, index: int, block: bytearray) -> None:
        query = {"partNumber": str(index + 1), "uploadId": self._started["upload"]}
        self._etags[index] = self._store._request("PUT", self._started["path"], query=query, body=block).headers["ETag"]

    def _token(self, count: int, last: bytearray) -> Token:
        return {**self._started, "parts": [self._etags[index] for index in range(count)]}

    def _abandon(self) -> None:
        super()._abandon()
        with suppress(StoreError):
            self._store.discard(self._started)
