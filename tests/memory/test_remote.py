"""Memory on a backend where each call is a request."""

import os

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from holdall import Workspace
from holdall.errors import InvalidInput, StorageError
from holdall.storage import Backend, watch
from tests.support.s3 import counting


@pytest.fixture
def store():
    class Remote(Backend):
        remote, down, after_write = True, False, None

        def list(self, path):
            calls.append(("list", self._full(path)))
            if Remote.down:
                raise ConnectionError("no route")
            return super().list(path)

        def read(self, path, start=0, end=None):
            calls.append(("read", self._full(path)))
            return super().read(path, start, end)

        def write(self, path, data, expect):
            version = super().write(path, data, expect)
            if path == "AGENTS.md" and Remote.after_write:
                action = Remote.after_write
                Remote.after_write = None
                action()
            return version

    Remote.calls = calls = []
    return Remote(MemoryFileSystem(), "/" + os.urandom(8).hex())


def test_a_step_asks_nothing_and_a_run_fetches_only_what_changed(store):
    ws, other = Workspace(store), Workspace(store)
    other.memory.add("One.")
    other.memory.write("/memories/note.md", b"A note.", None)
    first = ws.memory.prompt(500)
    store.calls.clear()
    assert ws.memory.prompt(500) is first
    assert store.calls == []
    other.memory.add("Two.")
    store.calls.clear()
    ws.refresh()
    assert "Two." in ws.memory.prompt(500).text
    calls = [(kind, path.removeprefix(store.root)) for kind, path in store.calls]
    assert calls == [("list", ""), ("list", "/memories"), ("read", "/memories/AGENTS.md")]


def test_an_outage_keeps_what_was_read(store):
    ws = Workspace(store)
    ws.memory.add("One.")
    first = ws.memory.prompt(500)
    type(store).down = True
    ws.refresh()
    text, warnings = ws.memory.prompt(500)
    assert text == first.text
    assert "no route" in warnings[0]


def test_a_write_that_may_have_landed_keeps_its_record_though_another_follows(store):
    memory = Workspace(store).memory

    def follow_and_lose_the_answer():
        Workspace(store).memory.add("Two.")
        raise ConnectionError("reset")

    type(store).after_write = follow_and_lose_the_answer
    with pytest.raises(StorageError):
        memory.add("One.")
    assert memory.read() == "## Notes\n\n- One.\n- Two.\n"
    assert [change.added[-1] for change in memory.log()] == ["- Two.", "- One."]


def test_on_s3(s3):
    ws = Workspace(s3, memory=["docs/team.md"])
    ws.root.write("AGENTS.md", b"Root rule.")
    ws.root.write("docs/team.md", b"Team rule.")
    first = ws.memory.add("One.")
    with counting(ws.root) as sent:
        ws.memory.add("Two.")
    assert len(sent) == 4
    ws.memory.undo(first.id)
    text, warnings = ws.memory.prompt(500)
    assert all(part in text for part in ("Root rule.", "Team rule.", "## Notes\n\n- Two.\n"))
    assert warnings == ()


def test_a_poll_is_two_listings_however_many_changes_are_recorded(moto, monkeypatch):
    ws, other = Workspace(moto, mounts={"/project": f"{moto}-project"}), Workspace(moto)
    other.memory.add("One.")
    monkeypatch.setattr(watch, "REMOTE_SECONDS", 0)

    def poll():
        with counting(ws.root) as sent:
            return ws.skills.menu(500).text + ws.memory.prompt(500, ("/project",)).text, sent

    poll()
    assert poll()[1] == ["ListObjectsV2"] * 2
    other.memory.add("Two.")
    other.root.write("AGENTS.md", b"Root rule.")
    assert "Two." in poll()[0]
    ws.refresh()
    assert "Root rule." in poll()[0]
    other.root.write("AGENTS.md", b"Root edit.")
    assert "Root edit." in poll()[0]


def test_the_newest_changes_are_found_without_listing_older_days(store):
    ws = Workspace(store)
    store.write("memories/.changes/20200101/20200101T000000000000Z-00000000.json", b"{", None)
    made = ws.memory.add("One.")
    assert ws.memory.log(1) == [made] and ws.memory.undo().undoes == made.id
    assert not [path for _, path in store.calls if "20200101" in path]
    with pytest.raises(InvalidInput, match="20200101"):
        ws.memory.log()
