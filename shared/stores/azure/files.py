"""Azure Files, through Microsoft's SDK. Paths start at the share."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import msgspec
from azure.core.credentials import AzureNamedKeyCredential
from azure.core.exceptions import AzureError, HttpResponseError, ResourceNotFoundError
from azure.storage.fileshare import ShareClient

from shared.clock import assume_utc
from shared.connections.resolver import Service
from shared.definitions.stores import FileStorage
from shared.errors import ActivityError
from shared.stores.azure.account import Account, account_for
from shared.stores.azure.sdk_transport import StoppableTransport
from shared.stores.base import Entry, join
from shared.stores.remote import RemoteStore
from shared.stores.sessions import Append, Session


def connect(service: Service) -> RemoteStore:
    settings = service.settings(FileStorage)
    if settings.host and not (settings.connection_string or settings.sas_uri or settings.service_endpoint):
        host, _, share = settings.host.replace("\\", "/").strip("/").partition("/")
        settings = msgspec.structs.replace(
            settings, url=f"https://{host}", account_key=settings.password, file_share=share
        )
    if not settings.file_share or "/" in settings.file_share:
        raise ActivityError(f"Linked service '{service.name}' needs the name of a fileShare.")
    return _store(service.name, account_for(service, settings, "file"), settings.file_share, settings.snapshot or None)


@lru_cache(maxsize=32)
def _store(name: str, account: Account, share: str, snapshot: str | None) -> RemoteStore:
    return RemoteStore(name, _Share, lambda: _Share(account, share, snapshot))


class _Share(Session):
    def __init__(self, account: Account, share: str, snapshot: str | None) -> None:
        self._share = ShareClient(
            account.url,
            share,
            snapshot,
            AzureNamedKeyCredential(account.name, account.key) if account.key else account.sas or account.credential,
            token_intent="backup" if account.credential else None,
            transport=StoppableTransport(),
            retry_total=0,  # the session pool retries
        )

    @staticmethod
    def explain(error: Exception) -> OSError | None:
        if not isinstance(error, AzureError):
            return None
        # The SDK's own text can quote a URL with its SAS.
        status = error.status_code if isinstance(error, HttpResponseError) else None
        if not status or status < 300:
            return ConnectionError(f"The request failed with {type(error).__name__}")
        code = getattr(error, "error_code", "")
        code = getattr(code, "value", code)
        kinds = {401: PermissionError, 403: PermissionError, 404: FileNotFoundError}
        kind = ConnectionError if status in (408, 429) or status >= 500 else kinds.get(status, OSError)
        answer = f"The service answered {status} {code or ''}".strip()
        return OSError(errno.ENOSPC, answer) if code == "ShareSizeLimitReached" else kind(answer)

    def entries(self, folder: str) -> list[Entry]:
        listing = self._share.list_directories_and_files(folder or None, include=["Timestamps", "ETag"])
        return [_entry(join(folder, item.name), item) for item in listing]

    def stat(self, path: str) -> Entry:
        try:
            if path:
                return _entry(path, self._share.get_file_client(path).get_file_properties())
        except ResourceNotFoundError:
            pass
        return _entry(path, self._share.get_directory_client(path).get_directory_properties())

    def fetch(self, entry: Entry, start: int, end: int) -> bytes:
        return self._share.get_file_client(entry.path).download_file(start, end - start, decompress=False).readall()

    def download(self, path: str, append: Append) -> None:
        for data in self._share.get_file_client(path).download_file(decompress=False).chunks():
            append(data)

    @contextmanager
    def create(self, path: str) -> Iterator[Append]:
        file, size = self._share.get_file_client(path), 0
        file.create_file(0)

        def append(data: bytes) -> None:
            nonlocal size
            file.resize_file(size + len(data))
            file.upload_range(data, size, len(data))
            size += len(data)

        yield append

    def rename(self, old: str, new: str) -> None:
        if "?" in new:  # The SDK would take the rest for a SAS.
            raise OSError("Azure Files does not allow '?' in a name")
        self._share.get_file_client(old).rename_file(new, overwrite=True)

    def remove(self, path: str) -> None:
        self._share.get_file_client(path).delete_file()

    def make_folder(self, path: str) -> None:
        self._share.create_directory(path)

    def remove_folder(self, path: str) -> None:
        self._share.delete_directory(path)

    def close(self) -> None:
        self._share.close()


def _entry(path: str, item: Any) -> Entry:
    modified, created = (moment and assume_utc(moment) for moment in (item.last_modified, item.creation_time))
    if item.is_directory:
        return Entry(path, True, 0, modified, created=created)
    return Entry(path, False, item.size, modified, (item.etag or "").strip('"'), created=created)
