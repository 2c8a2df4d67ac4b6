import pytest

from tests.support.s3 import *  # noqa: F403


@pytest.fixture(params=["local", "memory", "moto", "minio"])
def location(request, tmp_path):
    """An empty place on each kind of backend."""
    plain = {"local": str(tmp_path / "workspace"), "memory": f"memory://{tmp_path.name}-{id(tmp_path)}"}
    return plain.get(request.param) or request.getfixturevalue(request.param)
