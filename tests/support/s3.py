"""S3 servers on loopback. Add `from tests.support.s3 import *` to a conftest.py or a test module for the fixtures."""

import atexit
import logging
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from functools import cache
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

__all__ = ["gateway", "minio", "moto", "s3"]

KEY, SECRET = "dummy-access-key", "dummy-secret-of-the-tests"


def environment(endpoint):
    """What sends every S3 client of a process and its children to `endpoint`, and to nowhere else."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }


@cache
def client(endpoint):
    """A boto3 client, to act as someone else."""
    import boto3

    return boto3.client("s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id=KEY, aws_secret_access_key=SECRET)


def new_bucket(endpoint):
    """The URL of a workspace in an empty bucket."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    client(endpoint).create_bucket(Bucket=name)
    return f"s3://{name}/team/agent"


@cache
def moto_endpoint():
    """One server for the process. It checks and writes without a lock, so it proves nothing about races."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    return f"http://127.0.0.1:{server.get_host_and_port()[1]}"


@cache
def minio_endpoint(binary):
    """One server for the process, which ends with it."""
    folder, port = tempfile.mkdtemp(prefix="holdall-minio-"), free_port()
    settings = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    server = subprocess.Popen(
        [binary, "server", f"{folder}/data", "--address", f"127.0.0.1:{port}", "--certs-dir", folder, "--quiet"],
        env={"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": folder, **settings},
        stdout=subprocess.DEVNULL,
    )
    atexit.register(lambda: (server.kill(), server.wait(), shutil.rmtree(folder)))
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            connection = HTTPConnection("127.0.0.1", port, timeout=5)
            connection.request("GET", "/minio/health/cluster")
            if connection.getresponse().status == 200:
                return f"http://127.0.0.1:{port}"
        time.sleep(0.1)
    raise RuntimeError(f"{binary} did not start.")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def counting(backend):
    """The names of the requests that go over the wire for this backend, retries included."""
    sent = []

    def note(event_name, **_):
        sent.append(event_name.rpartition(".")[2])

    events = backend.fs.s3.meta.events
    events.register("before-send.s3", note)
    try:
        yield sent
    finally:
        events.unregister("before-send.s3", note)


def _use(monkeypatch, endpoint):
    for name in list(os.environ):
        if name.startswith(("AWS_", "FSSPEC_")):
            monkeypatch.delenv(name)
    for name, value in environment(endpoint).items():
        monkeypatch.setenv(name, value)
    # Workspaces with the same settings share a client, and what one file's tests do to it must not reach another's.
    monkeypatch.setenv("AWS_SDK_UA_APP_ID", os.path.basename(os.environ["PYTEST_CURRENT_TEST"].partition("::")[0]))
    return new_bucket(endpoint)


@pytest.fixture
def moto(monkeypatch):
    """The URL of an empty workspace on moto. The environment has the endpoint and dummy keys."""
    return _use(monkeypatch, moto_endpoint())


@pytest.fixture
def minio(monkeypatch):
    """The same on a real MinIO."""
    if not (binary := os.environ.get("HOLDALL_TEST_MINIO")):
        pytest.skip("needs a real MinIO: set HOLDALL_TEST_MINIO to its binary")
    return _use(monkeypatch, minio_endpoint(binary))


@pytest.fixture(params=["moto", "minio"])
def s3(request):
    """Each of the two in turn."""
    return request.getfixturevalue(request.param)


class Relayed(BaseHTTPRequestHandler):
    """One request on its way to the real server."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.rule(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_any

    def forward(self, *, answer=True):
        """Pass the request on. Without `answer`, it takes effect and the client's connection breaks."""
        upstream = HTTPConnection(self.server.upstream.removeprefix("http://"))
        upstream.request(self.command, self.path, self.body, dict(self.headers))
        reply = upstream.getresponse()
        body = reply.read()
        upstream.close()
        if not answer:
            self.close_connection = True
            return
        headers = {name: value for name, value in reply.getheaders() if name.lower() != "transfer-encoding"}
        self._send(reply.status, headers, body)

    def refuse(self, status, code):
        self._send(status, {}, f"<Error><Code>{code}</Code><Message>Refused.</Message></Error>".encode())

    def _send(self, status, headers, body):
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@cache
def _gateway_to(upstream):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Relayed)
    server.upstream = upstream
    server.direct = {"endpoint_url": upstream}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


@pytest.fixture
def gateway(s3, monkeypatch):
    """A proxy before the server of the `s3` fixture. Set its `rule` to a function that handles each `Relayed`.

    `direct` has the storage options of a workspace that goes round it.
    """
    server = _gateway_to(os.environ["AWS_ENDPOINT_URL"])
    server.rule = Relayed.forward
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
    yield server
    server.rule = Relayed.forward
