"""Answers that S3's service model describes and that MinIO cannot be made to give."""

from base64 import b64encode
from hashlib import md5

import pytest

from shared.stores.errors import StoreError
from tests.stores.conftest import connect
from tests.web.conftest import server  # noqa: F401
from tests.web.servers import Answer


@pytest.fixture
def store(server):  # noqa: F811
    return connect("AmazonS3Compatible", {"serviceUrl": server.url, "accessKeyId": "a", "secretAccessKey": "secret"})


def error(status, code):
    return Answer(status, f'<?xml version="1.0"?>{" " * 5000}<Error><Code>{code}</Code></Error>')


def staged(store, server):  # noqa: F811
    server.on("POST /b/f", "<Result><UploadId>u</UploadId></Result>")
    server.on("PUT /b/f", error(400, "RequestTimeout"), Answer(200, "", {"ETag": '"1"'}))
    with store.stage("b/f") as staging:
        staging.write(b"rows")
        return staging.finish()


def test_an_upload_outlasts_failures_that_come_as_400_or_200(store, server):  # noqa: F811
    token = staged(store, server)
    server.on("POST /b/f", error(200, "InternalError"), error(200, "SlowDown"), "<Result/>")
    store.commit(token)
    assert len(server.to("POST /b/f")) == 4
    assert [seen.headers["Content-MD5"] for seen in server.to("PUT /b/f")] == [
        b64encode(md5(b"rows").digest()).decode()
    ] * 2


def test_a_lasting_error_that_comes_as_200_fails_the_commit(store, server):  # noqa: F811
    token = staged(store, server)
    server.on("POST /b/f", error(200, "InvalidPart"))
    with pytest.raises(StoreError, match="InvalidPart"):
        store.commit(token)
    assert len(server.to("POST /b/f")) == 2


def test_buckets_are_listed_in_pages(store, server):  # noqa: F811
    page = "<Result><Buckets><Bucket><Name>{}</Name></Bucket></Buckets>{}</Result>"
    server.on("GET /", page.format("a", "<ContinuationToken>t</ContinuationToken>"), page.format("b", ""))
    assert [entry.path for entry in store.list("")] == ["a", "b"]
    assert server.seen[-1].query["continuation-token"] == "t"
