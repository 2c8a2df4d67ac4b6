"""A write that fails loses nothing, and the next one stores it exactly once."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdall import Workspace
from holdall.errors import Conflict, StorageError
from holdall.history import Session
from holdall.history.parts import PART_BYTES
from holdall.messages import Media, user
from holdall.storage import ANY, Files


class FailingFiles(Files):
    """Each number in `failures` makes one write fail, after that share of its bytes was stored. None lets one pass."""

    failures = ()

    def write(self, path, data, expect=ANY):
        return self._attempt(data, lambda some: Files.write(self, path, some, expect))

    def append(self, path, data, to):
        return self._attempt(data, lambda some: Files.append(self, path, some, to))

    def _attempt(self, data, store):
        share = self.failures.pop(0) if self.failures else None
        if share is None:
            return store(data)
        if share:
            store(data[: round(len(data) * share)])
        raise StorageError("No space left on device")


def writer(ws, failures):
    files = FailingFiles(ws.storage.mounts)
    files.failures = list(failures)
    return Session(files, "a")


def texts(ws):
    return [message.text for message in ws.session("a").messages()]


@given(
    st.lists(st.sampled_from([None, 0, 0.3, 0.9, 1]), max_size=6),
    st.lists(st.sampled_from([5, PART_BYTES, 300_000]), min_size=1, max_size=4),
)
def test_every_staged_message_is_stored_once(failures, sizes):
    ws = Workspace("memory://")
    session = writer(ws, failures)
    sent = [user(f"{n}猫" + "x" * size, Media("image/png", b"PNG %d" % n)) for n, size in enumerate(sizes)]
    staged = []
    for message in sent:
        staged.append(session.stage(message))
        assert session.attachments.restore(staged[-1].message).text == message.text
        try:
            session.log.flush()
        except StorageError:
            assert session.log.has_staged
    session.files.failures.clear()
    session.log.flush()
    stored = list(ws.session("a").messages())
    assert [(m.text, m.media[0].data) for m in stored] == [(m.text, m.media[0].data) for m in sent]
    assert list(ws.session("a").records()) == staged


@pytest.mark.parametrize("share", [0, 0.75, 1])
def test_an_edit_by_hand_between_the_tries_doubles_nothing(ws, tmp_path, share):
    session = writer(ws, [None, share])
    session.extend([user("secret")])
    session.stage(user("two"))
    session.stage(user("three"))
    with pytest.raises(StorageError):
        session.log.flush()
    part = tmp_path / "conversation_history/a/0001.md"
    part.write_bytes(part.read_bytes().replace(b"secret", b"gone"))
    session.log.flush()
    assert texts(ws) == ["gone", "two", "three"]


def test_another_writer_between_the_tries_is_a_conflict(ws):
    session = writer(ws, [0])
    session.stage(user("ours"))
    with pytest.raises(StorageError):
        session.log.flush()
    ws.session("a").extend([user("theirs")])
    with pytest.raises(Conflict):
        session.log.flush()
    assert texts(ws) == ["theirs"]


def test_a_failed_extend_can_be_repeated(ws):
    session = writer(ws, [0])
    with pytest.raises(StorageError):
        session.extend([user("one")])
    session.extend([user("one")])
    assert texts(ws) == ["one"]
