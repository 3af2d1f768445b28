"""What every file store does."""

import json
import random
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from shared.definitions.factory import Factory, Lakehouse, Resource, Shortcut
from shared.stores.base import MIB, Entry, WriteOptions
from shared.stores.errors import Changed, InvalidPath, PathNotFound, StoreError
from tests.servers import ACCOUNT_KEY
from tests.stores.conftest import blob_endpoint, connect
from tests.stores.servers import http_server
from tests.stores.share import Share

LARGE = random.Random(1).randbytes(9 * MIB + 17)


@pytest.fixture(
    params=["local", "shortcut", "fileserver", "blob", "adls", "lakehouse", "s3", "sftp", "ftp", "ftps", "files"]
)
def place(request, tmp_path, monkeypatch):
    """A store, and a folder in it that does not exist yet."""
    name, server = f"t{uuid4().hex}", request.getfixturevalue
    match request.param:
        case "local":
            yield connect("AzureBlobStorage", {}, tmp_path), name
        case "shortcut":
            lakehouse, factory = Lakehouse("ls", [], {"Files/link": Shortcut("other", "data")}), Factory()
            factory.add(Resource("linkedService", "ls", {}, lakehouses=[lakehouse]))
            yield connect("Lakehouse", {}, tmp_path, factory), f"link/{name}"
        case "fileserver":
            monkeypatch.setenv("HEADRACE_FILE_ROOTS", str(tmp_path))
            yield connect("FileServer", {"host": str(tmp_path)}), name
        case "blob":
            yield connect("AzureBlobStorage", {"connectionString": server("azurite")}), name
        case "adls":
            yield connect("AzureBlobFS", {"url": blob_endpoint(server("azurite")), "accountKey": ACCOUNT_KEY}), name
        case "lakehouse":
            account = connect("AzureStorage", {"connectionString": server("azurite")}).account
            monkeypatch.setattr("shared.stores.azure.connect.shared_account", lambda *_: account)
            monkeypatch.setattr("shared.stores.azure.connect.credential_for", lambda *_: None)
            yield connect("Lakehouse", {"workspaceId": "workspace", "artifactId": "lake"}), name
        case "s3":
            yield connect("AmazonS3Compatible", server("minio")), f"bucket/{name}"
        case "sftp":
            yield connect("Sftp", server("openssh")), str(tmp_path / name).strip("/")
        case "files":
            with http_server(Share, folder=tmp_path) as share:
                url = f"http://127.0.0.1:{share.server_port}/account"
                yield connect("AzureFileStorage", {"url": url, "accountKey": ACCOUNT_KEY, "fileShare": "share"}), name
        case _:
            yield connect("FtpServer", server(request.param)), name


def staged(store, path, data, options=None):
    with store.stage(path, options or WriteOptions()) as staging:
        staging.write(data)
        return json.loads(json.dumps(staging.finish()))


def content(store, path):
    return store.read(store.stat(path))


def files(store, folder, **options):
    return sorted(entry.path[len(folder) + 1 :] for entry in store.list(folder, **options) if not entry.is_folder)


def test_lists_and_describes(place, odd="a é+&%20#'=.csv"):
    store, top = place
    for path in ("a.csv", odd, "b.csv", "ab/c.csv", "ab/d/e.csv"):
        store.put(f"{top}/{path}", path.encode())
    store.put(f"{top}/empty", b"")

    assert sorted(entry.name for entry in store.list(top) if entry.is_folder) == ["ab"]
    assert files(store, top) == [odd, "a.csv", "b.csv", "empty"]
    assert files(store, top, prefix="a", recursive=True) == [odd, "a.csv", "ab/c.csv", "ab/d/e.csv"]
    assert files(store, top, prefix="z") == []
    assert store.stat(top).is_folder
    assert store.stat(f"/{top}\\ab//d/").is_folder
    for listed in (entry for entry in store.list(top) if not entry.is_folder):
        assert store.stat(listed.path)[:5] == listed[:5]
        assert abs(listed.modified - datetime.now(UTC)) < timedelta(minutes=10)
        assert store.read(listed) == (b"" if listed.name == "empty" else listed.name.encode())


def test_absent_paths(place):
    store, top = place
    assert store.find(top) is None
    store.put(f"{top}/file", b"x")
    for action in (
        lambda: store.stat(f"{top}/fil"),
        lambda: store.stat(f"{top}/no/file"),
        lambda: list(store.list(f"{top}/no")),
        lambda: list(store.list(f"{top}/file")),
        lambda: store.read(Entry(f"{top}/no")),
    ):
        with pytest.raises(PathNotFound, match="linked service 'ls' does not exist"):
            action()


def test_large_file_in_order_in_part_and_by_seeking(place):
    store, top = place
    with store.stage(f"{top}/large", WriteOptions(block_size=MIB)) as staging:
        for start in range(0, len(LARGE), 700_001):
            staging.write(LARGE[start : start + 700_001])
        store.commit(staging.finish())
    entry = store.stat(f"{top}/large")

    with store.open(entry) as stream:
        assert stream.read(10) + stream.readline() + stream.read(5 * MIB) + stream.read() == LARGE
        assert stream.read(1) == b""
    with store.open(entry, start=5, end=MIB) as stream:
        assert stream.read() == LARGE[5:MIB]
    with store.open(entry, seekable=True) as stream:
        assert stream.seek(-8, 2) == len(LARGE) - 8
        assert stream.read(100) == LARGE[-8:]
        stream.seek(3)
        assert (stream.read(4), stream.tell()) == (LARGE[3:7], 7)


def test_a_change_fails_the_read_and_the_delete(place):
    store, top = place
    store.put(f"{top}/file", b"old")
    entry = store.stat(f"{top}/file")
    store.put(f"{top}/file", b"newer")
    for action in (store.read, store.verify, store.delete):
        with pytest.raises(Changed):
            action(entry)
    assert content(store, f"{top}/file") == b"newer"


def test_staged_bytes_are_invisible_until_committed(place):
    store, top = place
    store.put(f"{top}/file", b"old")
    tokens = [staged(store, f"{top}/{path}", data) for path, data in (("file", b"new"), ("sub/empty", b""))]
    assert [entry.name for entry in store.list(top, recursive=True)] == ["file"]
    assert content(store, f"{top}/file") == b"old"
    for token in tokens:
        store.commit(token)
        store.commit(token)
        store.discard(token)
    assert (content(store, f"{top}/file"), content(store, f"{top}/sub/empty")) == (b"new", b"")


def test_discarded_and_abandoned_bytes_leave_nothing(place):
    store, top = place
    store.put(f"{top}/file", b"old")
    token = staged(store, f"{top}/sub/other", b"new")
    store.discard(token)
    store.discard(token)
    with pytest.raises(ZeroDivisionError), store.stage(f"{top}/file", WriteOptions(block_size=MIB)) as staging:
        staging.write(LARGE[: 5 * MIB + 1])
        raise ZeroDivisionError
    assert [entry.name for entry in store.list(top, recursive=True)] == ["file"]
    assert content(store, f"{top}/file") == b"old"


def test_two_stagings_of_one_path_never_mix(place):
    store, top = place
    first, second = (staged(store, f"{top}/file", data) for data in (b"first", b"the second"))
    store.commit(first)
    assert content(store, f"{top}/file") == b"first"
    try:
        store.commit(second)
    except Changed:
        assert content(store, f"{top}/file") == b"first"
    else:
        assert content(store, f"{top}/file") == b"the second"


def test_deletes_files_and_folders(place):
    store, top = place
    for path in ("a/1", "a/b/2", "ab", "c"):
        store.put(f"{top}/{path}", b"x")
    store.make_folder(f"{top}/a/empty/too")
    assert bool(store.find(f"{top}/a/empty/too")) == store.has_folders
    for entry in (store.stat(f"{top}/a"), store.stat(f"{top}/c")):
        store.delete(entry)
        store.delete(entry)
    assert [entry.name for entry in store.list(top, recursive=True)] == ["ab"]


def test_no_path_leaves_the_root(place):
    store, top = place
    for path in (f"{top}/../x", "..", f"{top}\\..\\..\\x"):
        for action in (
            store.stat,
            store.stage,
            lambda path: list(store.list(path)),
            lambda path: store.put(path, b""),
            lambda path: store.read(Entry(path, size=1, etag="1")),
            lambda path: store.delete(Entry(path)),
        ):
            with pytest.raises(InvalidPath):
                action(path)


def test_optional_abilities(place):
    store, top = place
    store.put(f"{top}/a b", b"abc")
    if token := store.stage_copy(store, store.stat(f"{top}/a b"), f"{top}/copy"):
        assert files(store, top) == ["a b"]
        store.commit(token)
        store.delete(store.stat(f"{top}/a b"))
        store.commit(token)
        assert content(store, f"{top}/copy") == b"abc"
    if store.stages_parts:
        parts = []
        for data in (b"c", b"", b"ab"):
            with store.stage_part(f"{top}/joined") as staging:
                staging.write(data)
                parts.insert(0, staging.finish())
        store.commit(store.join_parts(parts))
        assert content(store, f"{top}/joined") == b"abc"
    if store.keeps_metadata:
        options = WriteOptions(
            metadata={"a_b": "x y", "a1": "z"}, content={"Content-Type": "text/csv", "Content-Encoding": "gzip"}
        )
        store.put(f"{top}/put", b"not gzip", options)
        store.commit(staged(store, f"{top}/staged", b"not gzip", options))
        for entry in (store.stat(f"{top}/put"), store.stat(f"{top}/staged")):
            assert (entry.metadata, entry.content, store.read(entry)) == (*options[1:3], b"not gzip")
    if located := store.object_url(top):
        from obstore.store import from_url

        store.put(f"{top}/shared", b"seen")
        settings = dict(located[1])
        http = {"allow_http": settings.pop("allow_http")} if "allow_http" in settings else None
        other = from_url(located[0], config=settings or None, client_options=http)
        assert bytes(other.get("shared").bytes()) == b"seen"


def test_a_folder_is_not_read_as_a_file(place):
    store, top = place
    store.put(f"{top}/folder/file", b"x")
    with pytest.raises(StoreError, match="not a file"):
        store.read(store.stat(f"{top}/folder"))


@pytest.mark.parametrize("place", ["local", "fileserver", "sftp"], indirect=True)
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions(place, tmp_path, mode):
    store, top = place
    store.put(f"{top}/a", b"old")
    [file] = tmp_path.rglob("a")
    file.chmod(mode)

    store.commit(staged(store, f"{top}/a", b"new"))

    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", mode)
