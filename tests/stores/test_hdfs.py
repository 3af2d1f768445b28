"""HDFS on a real Hadoop, which `tests/run-slow` installs, and on a mock for the failures that Hadoop will not stage."""

from uuid import uuid4

import pytest

from shared.stores.base import MIB, Entry
from shared.stores.errors import Forbidden, InvalidPath, StoreError
from tests.copy.builders import copy, csv, files, lines, tree
from tests.harness import activity
from tests.stores import test_contract as contract
from tests.stores.conftest import connect
from tests.stores.hadoop import USER, hadoop, put
from tests.web.servers import Answer, Server


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with hadoop(tmp_path_factory.mktemp("hadoop")) as running:
        yield running


@pytest.fixture
def place(url):
    """The store cannot write, so the tests' own requests fill it."""
    store = connect("Hdfs", {"url": url, "authenticationType": "Anonymous", "userName": USER})
    store.put = lambda path, data: put(url, path, "CREATE", data).raise_for_status()
    store.make_folder = lambda path: put(url, path, "MKDIRS").raise_for_status()
    return store, f"t{uuid4().hex}"


# The cases of the stores' contract that need no staging.
test_absent_paths = contract.test_absent_paths
test_a_change_fails_the_read_and_the_delete = contract.test_a_change_fails_the_read_and_the_delete
test_deletes_files_and_folders = contract.test_deletes_files_and_folders
test_a_folder_is_not_read_as_a_file = contract.test_a_folder_is_not_read_as_a_file


def test_lists_and_describes(place):
    contract.test_lists_and_describes(place, odd="a +&#'=.csv")


def test_a_name_that_the_server_misreads_is_not_taken_for_a_missing_file(place, url):
    store, top = place
    store.put(f"{top}/a", b"x")
    put(url, f"{top}/a", "RENAME", destination=f"/{top}/é+").raise_for_status()
    with pytest.raises(StoreError, match="The DataNode cannot find it"):
        store.read(store.stat(f"{top}/é+"))


def test_a_large_file_in_order_in_part_and_by_seeking(place):
    store, top = place
    store.put(f"{top}/large", contract.LARGE)
    entry = store.stat(f"{top}/large")
    assert store.read(entry) == contract.LARGE
    with store.open(entry, start=5, end=MIB) as stream:
        assert stream.read() == contract.LARGE[5:MIB]
    with store.open(entry, seekable=True) as stream:
        stream.seek(-8, 2)
        assert stream.read(100) == contract.LARGE[-8:]


def test_a_user_without_rights_is_told_so(place, url):
    store, top = place
    store.put(f"{top}/a", b"x")
    put(url, top, "SETPERMISSION", permission="700").raise_for_status()
    with pytest.raises(Forbidden, match="Permission denied: user=guest"):
        connect("Hdfs", {"url": url, "userName": "guest"}).stat(f"{top}/a")


def dataset(lab, url, kind, folder, name="", **properties):
    service = lab.service("hdfs", "Hdfs", {"url": url, "userName": USER}, real=True)
    location = {"type": "HdfsLocation", "folderPath": folder, "fileName": name}
    return lab.dataset(f"d{uuid4().hex[:8]}", kind, service, {"location": location, **properties})


def test_lookup_copy_and_move(lab, place, url):
    store, top = place
    for path, number in (("a.csv", 1), ("day=2/b.csv", 2), ("c.txt", 3)):
        store.put(f"{top}/{path}", b"id\n%d\n" % number)
    one = dataset(lab, url, "DelimitedText", top, "a.csv", firstRowAsHeader=True)
    folder = dataset(lab, url, "DelimitedText", top, firstRowAsHeader=True)
    some = {"type": "HdfsReadSettings", "recursive": True, "wildcardFileName": "*.csv"}
    move = some | {"deleteFilesAfterCompletion": True, "distcpSettings": {"tempScriptPath": "/tmp"}}
    run = lab.run(
        [
            activity("L", "Lookup", {"dataset": one}),
            copy(folder, csv(lab, "out/all.csv"), some, {"copyBehavior": "MergeFiles"}, after=["L"]),
            copy(dataset(lab, url, "Binary", top), files(lab, "moved/"), move, name="move", after=["copy"]),
        ]
    )
    assert run["status"] == "Succeeded", run["message"]
    assert run.output("L")["firstRow"] == {"id": "1"}
    assert sorted(lines(tree(lab, "out")["all.csv"])) == ["1", "2", "id"]
    assert list(tree(lab, "moved")) == ["a.csv", "day=2/b.csv"]
    assert contract.files(store, top, recursive=True) == ["c.txt"]


@pytest.fixture
def mock():
    with Server() as server:
        yield server


STATUS = {"FileStatus": {"type": "FILE", "length": 5, "modificationTime": 1700000000000}}


def test_throttling_is_waited_out(lab, mock):
    mock.on("GET /webhdfs/v1/in/a.csv", lambda seen: "id\n7\n" if seen.query["op"] == "OPEN" else STATUS)
    mock.routes[0][1].insert(0, Answer(429, headers={"Retry-After": "0"}))
    source = dataset(lab, f"{mock.url}/webhdfs/v1", "DelimitedText", "in", "a.csv", firstRowAsHeader=True)
    assert lab.run([activity("L", "Lookup", {"dataset": source})]).output("L")["firstRow"] == {"id": "7"}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("<html>", "did not answer as WebHDFS does"),
        (Answer(404, "<html>"), "Its url ends in /webhdfs/v1"),
        (Answer(401, "Authentication required"), "may not be accessed"),
        (lambda seen: "id" if seen.query["op"] == "OPEN" else STATUS, "sent 2 of 5 bytes"),
    ],
)
def test_a_bad_answer_is_named(mock, answer, message):
    mock.on("GET .*", answer)
    with pytest.raises(StoreError, match=message):
        connect("Hdfs", {"url": mock.url}).read(Entry("a"))


def test_no_path_leaves_the_root_and_nothing_is_written(mock):
    store = connect("Hdfs", {"url": mock.url})
    for action in (store.stat, lambda path: list(store.list(path)), lambda path: store.delete(Entry(path))):
        with pytest.raises(InvalidPath):
            action("a/../../b")
    with pytest.raises(InvalidPath):
        store.delete(Entry("/", is_folder=True))
    with pytest.raises(StoreError, match="cannot be written"):
        store.put("a", b"")
    assert mock.seen == []
