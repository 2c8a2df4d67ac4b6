"""Lost answers, stalls, and servers that differ from AWS."""

import os
import threading
import time

import pytest

from holdall import Workspace
from holdall.errors import Conflict, StorageError
from holdall.storage import s3_client
from tests.support.s3 import client

HELLO = [{"role": "user", "content": "hello"}]


@pytest.fixture
def s3(request):
    """The real server if there is one."""
    return request.getfixturevalue("minio" if os.environ.get("HOLDALL_TEST_MINIO") else "moto")


def lose_one_answer(gateway, method, *, meanwhile=lambda: None, landing=True, query=""):
    def rule(request):
        if request.command != method or query not in request.path or ".holdall-" in request.path:
            return request.forward()
        gateway.rule = type(request).forward
        if landing:
            request.forward(answer=False)
        request.close_connection = True
        return meanwhile()

    gateway.rule = rule


def increment(old):
    return b"%d" % (int(old) + 1)


@pytest.mark.parametrize("landing", [True, False])
@pytest.mark.parametrize("followers", [0, 1, 5])
def test_an_update_lands_once_whoever_follows(s3, gateway, landing, followers):
    """A follower's content is the very same as the lost write's, so content alone could not tell."""
    files = Workspace(s3).files
    other = Workspace(s3, storage_options=gateway.direct).files
    files.write("/files/n", b"0")

    def follow():
        for _ in range(followers):
            seen = other.load("/files/n")
            other.write("/files/n", increment(seen.data), seen.version)

    lose_one_answer(gateway, "PUT", meanwhile=follow, landing=landing)
    files.update("/files/n", increment)
    assert int(files.read("/files/n")) == 1 + followers


@pytest.mark.parametrize("content", [b"abc", b"all new"])
def test_after_another_programs_write_the_content_decides_or_the_caller_is_told(s3, gateway, content):
    files = Workspace(s3).files
    files.write("/files/log", b"a")
    bucket, _, prefix = s3.removeprefix("s3://").partition("/")
    put = client(gateway.upstream).put_object
    lose_one_answer(gateway, "PUT", meanwhile=lambda: put(Bucket=bucket, Key=f"{prefix}/files/log", Body=content))
    if content == b"abc":
        files.update("/files/log", lambda old: old + b"b")
    else:
        with pytest.raises(StorageError, match="may have landed"):
            files.update("/files/log", lambda old: old + b"b")
    assert files.read("/files/log") == content


def test_a_memory_change_whose_answer_is_lost_has_its_record(s3, gateway):
    ws = Workspace(s3)
    other = Workspace(s3, storage_options=gateway.direct).files
    ws.memory.add("Tea is green.")

    def follow():
        other.append("/memories/AGENTS.md", b"- Added by another.\n", other.load("/memories/AGENTS.md"))

    lose_one_answer(gateway, "PUT", meanwhile=follow, query="AGENTS.md")
    assert ws.memory.add("Coffee is black.")
    assert ws.memory.read().count("Coffee is black.") == 1
    assert len(ws.memory.log()) == 2


def test_a_large_upload_whose_last_answer_is_lost_is_stored(s3, gateway):
    files = Workspace(s3).files
    lose_one_answer(gateway, "POST", query="uploadId")
    version = files.write("/files/big", bytes(9_000_000), None)
    assert files.stat("/files/big")[1:4] == (9_000_000, False, version)


def test_a_server_that_refuses_quoted_etags_works(s3, gateway):
    def rule(request):
        if '"' in request.headers.get("If-Match", ""):
            refused.append(request.path)
            return request.refuse(412, "PreconditionFailed")
        return request.forward()

    refused = []
    gateway.rule = rule
    ws = Workspace(s3, storage_options={"max_concurrency": 9})  # A client that has learnt nothing yet.
    for _ in range(3):
        ws.session("a").extend(HELLO)
    assert ws.session("a").export() == HELLO * 3
    assert len(refused) == 1
    stale = ws.files.write("/files/a", b"one")
    ws.files.write("/files/a", b"two", stale)
    with pytest.raises(Conflict):
        ws.files.write("/files/a", b"three", stale)


@pytest.mark.parametrize(("status", "code"), [(429, "TooManyRequests"), (429, "10058"), (503, "SlowDown")])
def test_a_server_that_limits_writes_to_a_key_works(s3, gateway, monkeypatch, status, code):
    def rule(request):
        if request.command == "PUT" and len(refused) % 10 != 9:
            refused.append(request.path)
            return request.refuse(status, code)
        refused.clear()
        return request.forward()

    refused = []
    gateway.rule = rule
    monkeypatch.setattr(s3_client, "THROTTLE_PAUSE_SECONDS", 0.001)
    ws = Workspace(s3)
    ws.session("a").extend(HELLO)
    assert ws.session("a").export() == HELLO


@pytest.mark.parametrize(("status", "code"), [(412, "PreconditionFailed"), (501, "NotImplemented")])
def test_a_refusal_is_not_blamed_on_a_writer_if_nothing_changed(s3, gateway, status, code):
    files = Workspace(s3).files
    version = files.write("/files/a", b"one")
    gateway.rule = lambda request: request.refuse(status, code) if request.command == "PUT" else request.forward()
    for path, expect in (("/files/a", version), ("/files/new", None)):
        with pytest.raises(StorageError, match=code) as caught:
            files.write(path, b"two", expect)
        assert not isinstance(caught.value, Conflict)


def test_a_stalled_write_ends_and_cannot_undo_a_later_one(s3, gateway, monkeypatch):
    def stall(request):
        go_on.wait(30)
        request.forward(answer=False)
        arrived.set()

    go_on = threading.Event()
    arrived = threading.Event()
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    files = Workspace(s3, storage_options={"config_kwargs": {"read_timeout": 1}}).files
    later = Workspace(s3, storage_options=gateway.direct).files
    version = files.write("/files/a", b"one")
    gateway.rule = stall
    started = time.monotonic()
    with pytest.raises(StorageError):
        files.write("/files/a", b"stalled", version)
    assert time.monotonic() - started < 20
    later.write("/files/a", b"later", version)
    go_on.set()
    assert arrived.wait(30)
    assert later.read("/files/a") == b"later"


def test_an_open_writer_does_not_bring_a_deleted_file_back(s3, gateway):
    writer = Workspace(s3).storage
    deleter = Workspace(s3, storage_options=gateway.direct).root
    with writer.hold("/conversation_history/a"):
        writer.write("/conversation_history/a/0001.md", b"private")
        seen = writer.load("/conversation_history/a/0001.md")
    bucket, _, prefix = deleter.root.partition("/")
    client(gateway.upstream).delete_object(Bucket=bucket, Key=f"{prefix}/conversation_history/a/0001.md")
    with writer.hold("/conversation_history/a"), pytest.raises(Conflict):
        writer.append("/conversation_history/a/0001.md", b"more", seen)
    assert deleter.list("conversation_history") == []
