"""Disks that ignore letter case and how accents are spelled, as macOS's do, and Windows's rules for names."""

import os
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.memory import MemoryFileSystem

from holdall import Mount, Workspace
from holdall.errors import Forbidden, InvalidInput
from holdall.plans.fence import Fence

COMPOSED = "Résumé"
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)
SPELLINGS = [COMPOSED, DECOMPOSED, COMPOSED.upper(), DECOMPOSED.lower()]


class MacLike(MemoryFileSystem):
    """Finds a name in any spelling, and keeps the one that it was made with."""

    @classmethod
    def _strip_protocol(cls, path):
        found = ""
        for name in super()._strip_protocol(path).split("/")[1:]:
            siblings = {key.split("/")[found.count("/") + 1] for key in cls.store if key.startswith(f"{found}/")}
            found += "/" + next((other for other in siblings if cls._same(other, name)), name)
        return found

    @staticmethod
    def _same(one, other):
        return unicodedata.normalize("NFD", one).lower() == unicodedata.normalize("NFD", other).lower()


@pytest.fixture
def mac():
    class Disk(MacLike):
        store = {}  # noqa: RUF012
        pseudo_dirs = [""]  # noqa: RUF012

    fs = Disk(skip_instance_cache=True)
    return lambda folder="": DirFileSystem(f"/disk{folder}", fs, skip_instance_cache=True)


def test_the_stand_in_is_like_such_a_disk(mac):
    files = Workspace(mac()).files
    files.write(f"/files/{DECOMPOSED}", b"one file")
    assert [files.read(f"/files/{name}") for name in SPELLINGS] == [b"one file"] * 4
    assert [info.path for info in files.list("/files")] == [f"/files/{DECOMPOSED}"]


def test_users_stay_distinct(mac):
    ws = Workspace(mac())
    for name in SPELLINGS:
        ws.user(name).files.write("/files/note", name.encode())
    assert [ws.user(name).files.read("/files/note").decode() for name in SPELLINGS] == SPELLINGS
    assert ws.users() == sorted(SPELLINGS)


def test_conversations_stay_distinct(mac):
    ws = Workspace(mac())
    for name in SPELLINGS:
        ws.session(name).extend([{"role": "user", "content": name}])
    assert [ws.session(name).export() for name in SPELLINGS] == [[{"role": "user", "content": n}] for n in SPELLINGS]


@pytest.mark.parametrize("name", SPELLINGS)
def test_no_spelling_passes_a_hide_or_an_exclude(mac, name):
    ws = Workspace(mac(), mounts={"/p": Mount(mac("/files"), hide=[f"{COMPOSED}.*"])})
    ws.files.write(f"/files/{DECOMPOSED}.md", b"private")
    fenced = ws.excluding(Fence((f"/files/{COMPOSED}.md",)))
    for files, path in ((ws.files, f"/p/{name}.md"), (fenced.files, f"/files/{name}.md")):
        assert files.list(path.rpartition("/")[0]) == []
        with pytest.raises(Forbidden):
            files.read(path)


@pytest.mark.parametrize("name", SPELLINGS)
def test_no_spelling_leads_into_the_workspaces_own_folders(mac, name):
    ws = Workspace(mac(f"/{COMPOSED}"), mounts={"/p": Mount(mac(), writable=True)})
    for path in ("Conversation_History/a/0001.md", "MEMORIES/.Changes/a.json", "User_Workspaces/ann/files/a"):
        with pytest.raises(Forbidden):
            ws.files.write(f"/p/{name}/{path}", b"forged")


@pytest.mark.parametrize("name", ["C:x.md", "a.md:stream", "NUL", "con.txt", "a.", "a ", "why?.md"])
def test_a_name_is_stored_as_given_or_refused(ws, name):
    if sys.platform == "win32":
        with pytest.raises(InvalidInput, match="Windows has no file name"):
            ws.files.write(f"/files/{name}", b"x")
        assert ws.files.list("/files") == []
    else:
        ws.files.write(f"/files/{name}", b"x")
        assert [info.path for info in ws.files.list("/files")] == [f"/files/{name}"]


def test_writes_land_while_others_read(ws):
    def work(number):
        if number % 2:
            return ws.files.read("/files/a")
        return ws.files.write("/files/a", os.urandom(1000))

    ws.files.write("/files/a", os.urandom(1000))
    with ThreadPoolExecutor(8) as pool:
        assert {len(read) for read in list(pool.map(work, range(120)))[1::2]} == {1000}
