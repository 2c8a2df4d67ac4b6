import pytest

from tests.support.s3 import *  # noqa: F403


@pytest.fixture
def put(tmp_path):
    """Writes a skill into a folder under the test's own: a sound one, or the given text."""

    def put(folder, text=None, file="SKILL.md"):
        (path := tmp_path / folder / file).parent.mkdir(parents=True, exist_ok=True)
        name = path.parent.name
        text = f"---\nname: {name}\ndescription: About {name}.\n---\nBody of {name}.\n" if text is None else text
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return put
