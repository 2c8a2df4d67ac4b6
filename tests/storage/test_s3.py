"""What S3 costs, and what happens when it fails."""

import os
import socket
import threading
import traceback
import tracemalloc
from contextlib import suppress
from types import SimpleNamespace

import pytest
from fsspec.implementations.dirfs import DirFileSystem
from s3fs import S3FileSystem

from holdall import Mount, Workspace
from holdall.errors import StorageError
from tests.support.s3 import KEY, SECRET, client, counting, free_port

HELLO = [{"role": "user", "content": "hello"}]


def put_object(url, key, data=b""):
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    client(os.environ["AWS_ENDPOINT_URL"]).put_object(Bucket=bucket, Key=f"{prefix}/{key}", Body=data)


@pytest.fixture
def line(s3, monkeypatch):
    """A relay to the server that can lose the next answer, or cut it in its body."""
    state, port = SimpleNamespace(cut=None), int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2])

    def pump(source, sink, answers):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if answers and state.cut and state.cut in data:
                    data, state.cut = data.partition(state.cut)[0], None
                    sink.sendall(data)
                    break
                sink.sendall(data)
        with suppress(OSError), sink:
            sink.shutdown(socket.SHUT_RDWR)

    def serve():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{listener.getsockname()[1]}")
        yield state


def test_each_operation_is_one_request(s3):
    ws = Workspace(s3)
    with counting(ws.root) as sent:
        version = ws.files.write("/files/a/b/c", b"one", None)
        ws.files.write("/files/a/b/c", iter([b"t", b"wo"]), version)
        ws.files.append("/files/a/b/c", b"!", ws.files.load("/files/a/b/c"))
        assert ws.files.read("/files/a/b/c", 1) == b"wo!"
        assert [info.path for info in ws.files.walk("/files")] == ["/files/a/b/c"]
    assert sent == ["PutObject", "PutObject", "GetObject", "PutObject", "GetObject", "ListObjectsV2"]


def test_a_listing_goes_on_past_its_first_page(moto):
    backend = Workspace(moto, storage_options={"s3_additional_kwargs": {"MaxKeys": 2}}).root
    names = [f"a/{n}" for n in range(5)]
    for name in names:
        backend.write(name, b"x")
    with counting(backend) as sent:
        assert [info.path for info in backend.walk("a")] == names
    assert len(sent) == 3


def test_folder_markers_and_odd_keys_are_not_files(moto):
    for key in ("files/", "files/empty/", "files/a/", "files/a/b", "files/a//c", "files/../up"):
        put_object(moto, key)
    files = Workspace(moto).files
    assert [(info.path, info.is_dir) for info in files.list("/files")] == [("/files/a", True), ("/files/empty", True)]
    assert [info.path for info in files.walk("/files")] == ["/files/a/b"]
    files.delete("/files/empty")
    assert files.stat("/files/empty") is None


def test_an_upload_takes_bounded_memory(minio):
    files = Workspace(minio).files
    files.write("/files/warm", b"")
    tracemalloc.start()
    files.write("/files/big", (bytes(1_000_000) for _ in range(200)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert files.stat("/files/big").size == 200_000_000
    assert peak < 80_000_000


def test_a_filesystem_with_a_listing_cache_is_still_fresh(moto):
    fs = S3FileSystem(skip_instance_cache=True)
    files = Workspace(DirFileSystem(moto, fs)).files
    files.write("/files/a", b"a")
    fs.ls(f"{moto}/files")
    put_object(moto, "files/b")
    assert len(files.list("/files")) == 2


def test_the_workspaces_options_serve_mounts_on_the_same_store(moto, monkeypatch):
    put_object(moto, "shared/a.md", b"a")
    options = {"endpoint_url": os.environ["AWS_ENDPOINT_URL"], "key": KEY, "secret": SECRET}
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    ws = Workspace(moto, storage_options=options, mounts={"/a": f"{moto}/shared", "/b": Mount(f"{moto}/shared", True)})
    assert ws.files.read("/a/a.md") == ws.files.read("/b/a.md") == b"a"


def test_a_write_whose_answer_is_lost_lands_once(s3, line):
    files = Workspace(s3).files
    files.write("/files/log", b"a")

    def add(old):
        line.cut = b"HTTP/1.1 200" if old == b"a" else None
        return old + b"b"

    files.update("/files/log", add)
    assert files.read("/files/log") == b"ab"


def test_a_download_that_breaks_off_is_made_again(s3, line):
    files = Workspace(s3).files
    files.write("/files/a", b"first half, second half")
    line.cut = b"second"
    assert files.read("/files/a") == b"first half, second half"
    assert line.cut is None


def failure(url, **options):
    """All that a user would see of an attempt to write."""
    with pytest.raises(StorageError) as caught:
        Workspace(url, storage_options=options).session("a").extend(HELLO)
    return "".join(traceback.format_exception(caught.value, limit=0))


def test_a_mistyped_bucket_is_not_an_empty_workspace(s3):
    with pytest.raises(StorageError, match=r"s3://no-such-bucket/a/.*does not exist"):
        Workspace("s3://no-such-bucket/a").sessions()


def test_an_outage_names_the_backend_and_no_credential(moto, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    shown = failure(moto, endpoint_url=f"http://127.0.0.1:{free_port()}")
    assert moto in shown and "Could not connect" in shown
    assert KEY not in shown and SECRET not in shown


def test_a_key_that_a_library_quotes_is_masked(moto):
    shown = failure(moto, key="pasted-with\na-line-break", secret=SECRET, client_kwargs={"endpoint_url": "x" + SECRET})
    assert "pasted-with" not in shown and SECRET not in shown and "***" in shown
    assert "hunter2" not in failure(moto, endpoint_url="ht tp://ana:hunter2@127.0.0.1:1")


def test_denied_access_names_the_backend_and_the_cause(minio):
    shown = failure(minio, key=KEY, secret="a-wrong-secret")
    assert minio in shown and "signature" in shown
    assert "a-wrong-secret" not in shown
    assert "Access Denied" in failure(minio, anon=True)
