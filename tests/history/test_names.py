"""Distinct names are distinct conversations on every disk, and the folders of release 0.1 still open."""

import os
import unicodedata
from pathlib import PureWindowsPath

import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given
from hypothesis import strategies as st

from holdall import Workspace, upkeep
from holdall.errors import HistoryError
from holdall.history import markdown
from holdall.history.names import folder_name, session_name
from holdall.messages import user
from holdall.storage import Backend

ALIKE = [
    "plan",
    "Plan",
    "PLAN",
    "a",
    "a.",
    "a ",
    "con",
    "NUL",
    "com1.txt",
    "é",
    "e\u0301",
    "É",
    "ss",
    "ß",
    "가",
    "\u1100\u1161",
]


class CaseBlindFileSystem(MemoryFileSystem):
    """As macOS and Windows do, it keeps the spelling that a name was made with, and answers to any."""

    cachable = False

    @classmethod
    def _strip_protocol(cls, path):
        path = super()._strip_protocol(path)
        for stored in cls.store:
            segments = stored.split("/")
            for depth in range(len(segments), 1, -1):
                known = "/".join(segments[:depth])
                if f"{path}/".lower().startswith(f"{known}/".lower()) and depth > 3:
                    return known + path[len(known) :]
        return path


def as_a_disk_compares(folder):
    return unicodedata.normalize("NFD", folder.rstrip(". ").casefold())


def write_as_release_0_1(ws, folder, text):
    part = markdown.header(f"{folder}, part 1") + markdown.render(1, "2026-01-05T09:00:00Z", user(text), {})
    ws.storage.write(f"/conversation_history/{folder}/0001.md", part.encode())


def texts(session):
    return [message.text for message in session.messages()]


@given(st.sets(st.sampled_from(ALIKE) | st.text("aAkK\u212a.%-~ı", min_size=1, max_size=4), min_size=2))
def test_no_disk_takes_two_names_for_one(names):
    folders = [folder_name(name) for name in names]
    assert len({as_a_disk_compares(folder) for folder in folders}) == len(names)
    assert {session_name(folder) for folder in folders} == names
    assert not any(PureWindowsPath(folder).is_reserved() or folder.endswith(".") for folder in folders)


def test_the_longest_name_fits_a_disk(ws):
    name = "CON." + "X" * 236
    ws.session(name).extend([user("hello")])
    assert ws.sessions() == [name]


@pytest.mark.parametrize("name", ["Plan", "a.", "con"])
@pytest.mark.parametrize("kind", ["local", "moto"])
def test_a_folder_of_release_0_1_goes_on(name, kind, tmp_path, request):
    if os.name == "nt" and kind == "local" and name != "Plan":
        pytest.skip("Windows cannot have made such a folder.")
    ws = Workspace(tmp_path if kind == "local" else request.getfixturevalue("moto"))
    write_as_release_0_1(ws, name, "old")
    ws.session(name).extend([user("new")])
    assert texts(ws.session(name)) == ["old", "new"]
    assert upkeep.delete(ws, name) == [name]
    assert ws.sessions() == []


@pytest.mark.parametrize("old", ["Plan", "plan"])
def test_an_old_folder_is_not_opened_by_another_spelling(old, tmp_path):
    ws = Workspace(Backend(CaseBlindFileSystem(), f"/{tmp_path.name}"))
    write_as_release_0_1(ws, old, old)
    assert ws.storage.stat("/conversation_history/pLaN/0001.md")
    for name in {"Plan", "plan", "PLAN"} - {old}:
        ws.session(name).extend([user(name)])
    for name in ("Plan", "plan", "PLAN"):
        assert texts(ws.session(name)) == [name]


def test_a_persons_own_files_are_never_written_to(ws):
    ws.storage.write("/conversation_history/archive/2024.md", b"# 2024\n")
    ws.storage.write("/conversation_history/diary/0001.md", b"# Day one\n")
    ws.session("archive").extend([user("one")])
    ws.session("archive").extend([user("two")])
    assert texts(ws.session("archive")) == ["one", "two"]
    assert ws.storage.read("/conversation_history/archive/2024.md") == b"# 2024\n"
    with pytest.raises(HistoryError, match="did not write"):
        ws.session("diary").extend([user("one")])
