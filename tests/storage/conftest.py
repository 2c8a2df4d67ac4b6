import base64
import os
import subprocess
import uuid

import pytest

from tests.support.s3 import *  # noqa: F403
from tests.support.s3 import free_port


@pytest.fixture(scope="session")
def azurite_server(tmp_path_factory):
    """The connection string of Microsoft's emulator, on loopback."""
    if not (binary := os.environ.get("HOLDALL_TEST_AZURITE")):
        pytest.skip("needs Azurite: set HOLDALL_TEST_AZURITE to its azurite-blob")
    port, key = free_port(), base64.b64encode(b"dummy").decode()
    flags = ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    with subprocess.Popen(
        [binary, "--blobHost", "127.0.0.1", "--blobPort", str(port), *flags],
        cwd=tmp_path_factory.mktemp("azurite"),
        env={**os.environ, "AZURITE_ACCOUNTS": f"test:{key}"},
        stdout=subprocess.PIPE,
    ) as server:
        assert any(b"listens" in line for line in server.stdout)
        yield f"AccountName=test;AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/test"
        server.kill()


@pytest.fixture
def azurite(azurite_server, monkeypatch):
    from azure.storage.blob import BlobServiceClient

    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azurite_server)
    with BlobServiceClient.from_connection_string(azurite_server) as service:
        return f"az://{service.create_container(uuid.uuid4().hex).container_name}/team/agent"


@pytest.fixture(params=["local", "memory", "moto", "minio", "azurite"])
def location(request, tmp_path):
    """An empty place on each kind of backend."""
    plain = {"local": str(tmp_path / "workspace"), "memory": f"memory://{uuid.uuid4().hex}"}
    return plain.get(request.param) or request.getfixturevalue(request.param)
