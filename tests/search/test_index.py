import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from holdall import Mount, Workspace
from holdall.search.cache import copies_folder
from holdall.skills import manage
from tests.support.s3 import minio, moto, s3

__all__ = ["minio", "moto", "s3"]


def say(ws, session, *texts):
    ws.session(session).extend([{"role": "user", "content": text} for text in texts])


def texts(ws, query):
    return [hit.text for hit in ws.search(query, 100)]


def cache():
    return Path(os.environ["XDG_CACHE_HOME"])


def index_file():
    (file,) = cache().rglob("*.sqlite")
    return file


def cached_bytes():
    return b"".join(file.read_bytes() for file in cache().rglob("*") if file.is_file())


@pytest.mark.parametrize("aged", [False, True])
def test_it_follows_additions_hand_edits_and_deletions(ws, tmp_path, monkeypatch, aged):
    if aged:  # old folders are checked by their times, and not listed
        now = time.time_ns
        monkeypatch.setattr(time, "time_ns", lambda: now() + 10**10)

    def found(query):
        result = texts(ws, query)
        time.sleep(0.02)
        return result

    say(ws, "s", "key hunter7", "later")
    assert found("hunter7") == ["key hunter7"]
    say(ws, "s", "appended")
    say(ws, "t", "appended too")
    assert len(found("appended")) == 2
    part = tmp_path / "conversation_history/s/0001.md"
    part.write_text(part.read_text().replace("hunter7", "blanked"))
    assert (found("hunter7"), found("blanked"), found("later")) == ([], ["key blanked"], ["later"])
    assert b"hunter7" not in cached_bytes()
    shutil.rmtree(part.parent)
    assert found("appended later") == ["appended too"]


def test_only_what_changed_is_read(ws, tmp_path, monkeypatch):
    say(ws, "s", "one")
    say(ws, "t", "two")
    ws.search("one")
    say(ws, "t", "three")
    again, read = Workspace(tmp_path), []
    real = again.files.read
    monkeypatch.setattr(again.files, "read", lambda path, *span: read.append(path) or real(path, *span))
    assert texts(again, "three") == ["three"]
    assert read == ["/conversation_history/t/0001.md"]


def test_forget_erases_the_text_from_the_file(ws):
    ws.search.forget("s")
    assert not cache().exists()
    say(ws, "s", "zq81xk7 is the code", "zq81xk7 " * 40_000)
    say(ws, "t", *(f"other {n}" for n in range(300)))
    assert ws.search("zq81xk7") and b"zq81xk7" in cached_bytes()
    ws.search.forget("s")
    assert b"q81xk7" not in cached_bytes() and b"other 7" in cached_bytes()


REMOVALS = {
    "a fact": lambda ws: ws.memory.remove("The safe opens with zq81xk7."),
    "a rewrite": lambda ws: ws.files.write("/memories/AGENTS.md", b"- Likes tea.\n"),
    "a file": lambda ws: ws.files.delete("/files/deep/a.md"),
    "a folder": lambda ws: ws.storage.delete("/files/deep"),
    "a skill": lambda ws: manage.remove(ws.skills, "safe"),
}


@pytest.mark.parametrize("what", REMOVALS)
def test_removed_text_leaves_the_index_with_no_further_search(ws, tmp_path, what):
    say(ws, "t", *(f"other {n}" for n in range(300)))
    ws.files.write("/files/deep0", b"kept beside it")
    ws.search("other")
    if what in ("a fact", "a rewrite"):
        ws.memory.add("The safe opens with zq81xk7.")
    else:
        path = "/skills/safe/SKILL.md" if what == "a skill" else "/files/deep/a.md"
        ws.storage.write(path, b"The safe opens with zq81xk7.\n" * 500)
    assert ws.search("zq81xk7") and b"zq81xk7" in cached_bytes()
    REMOVALS[what](Workspace(tmp_path))
    assert b"q81xk7" not in cached_bytes() and b"kept beside it" in cached_bytes()
    assert ws.search("zq81xk7") == []


def test_a_file_deleted_by_hand_leaves_with_the_next_search(ws, tmp_path):
    ws.files.write("/files/a.md", b"zq81xk7")
    assert ws.search("zq81xk7")
    (tmp_path / "files/a.md").unlink()
    ws.search("anything")
    assert b"q81xk7" not in cached_bytes()


def test_a_forgotten_fact_also_leaves_a_mount_that_shows_the_workspace(tmp_path):
    ws = Workspace(tmp_path / "project/agent", mounts={"/project": Mount(tmp_path / "project", writable=True)})
    ws.memory.add("The safe opens with zq81xk7.")
    assert len(ws.search("zq81xk7")) == 2
    ws.memory.remove("The safe opens with zq81xk7.")
    assert b"q81xk7" not in cached_bytes()


def test_each_user_has_an_index_that_goes_with_them(ws):
    for name in ("ann", "bob"):
        say(ws.user(name), "s", f"walrus of {name}")
        assert texts(ws.user(name), "walrus") == [f"walrus of {name}"]
    assert texts(ws, "walrus") == []
    (copy := copies_folder(ws.user("ann").root.url)).mkdir(parents=True)
    (copy / "AGENTS.md").write_text("walrus of ann")
    ws.delete_user("ann")
    assert b"of ann" not in cached_bytes() and b"of bob" in cached_bytes()


def test_the_cache_is_private_and_memory_stays_off_the_disk(ws):
    fleeting = Workspace("memory://")
    say(fleeting, "s", "hello")
    assert texts(fleeting, "hello") and not cache().exists()
    ws.search("hello")
    if os.name == "nt":  # which has no such modes, and keeps the home folder private itself
        return
    assert (index_file().parent.stat().st_mode & 0o777, index_file().stat().st_mode & 0o777) == (0o700, 0o600)


@pytest.mark.parametrize("damage", ["garbage", "cut", "pages", "outdated", "deleted"])
def test_it_rebuilds_itself(ws, damage, capsys):
    say(ws, "s", *(f"note {n}" for n in range(500)))
    before = ws.search("note 77")
    file = index_file()
    data = file.read_bytes()
    if damage == "outdated":
        with closing(sqlite3.connect(file)) as db:
            db.executescript("DELETE FROM passages; PRAGMA user_version = 7")
    elif damage == "deleted":
        shutil.rmtree(cache())
    else:
        file.write_bytes({"garbage": b"x" * 5000, "cut": data[:9000], "pages": data[:8192].ljust(len(data))}[damage])
    assert ws.search("note 77") == before
    assert capsys.readouterr().err == ""


def test_an_unusable_cache_folder_or_file_does_not_stop_a_search(ws, tmp_path, caplog):
    cache().write_text("not a folder")
    say(ws, "s", "hello")
    ws.storage.write("/conversation_history/new/0001.md", b'<!-- holdall:part {"format":99} -->\n')
    assert texts(ws, "hello") == ["hello"]
    assert "XDG_CACHE_HOME" in caplog.text and "Upgrade Holdall" in caplog.text


WORKER = """
import sys
from holdall import Workspace
ws, name = Workspace(sys.argv[1]), sys.argv[2]
for n in range(8):
    ws.session(name).extend([{"role": "user", "content": f"shared {name}x{n}"}])
    assert ws.search(f"{name}x{n}")
"""


def test_threads_and_processes_share_one_index(ws, tmp_path):
    def work(name):
        for n in range(8):
            say(ws, name, f"shared {name}x{n}")
            assert texts(ws, f"{name}x{n}")

    others = [subprocess.Popen([sys.executable, "-c", WORKER, tmp_path, name]) for name in ("p", "q")]
    with ThreadPoolExecutor() as pool:
        list(pool.map(work, "abc"))
    assert [other.wait(60) for other in others] == [0, 0]
    assert len(texts(ws, "shared")) == 40


def test_over_s3(s3):
    ws = Workspace(s3)
    for number in range(40):
        ws.storage.write(f"/files/d{number % 3}/{number}.txt", f"okapi {number}".encode())
    ws.storage.write("/files/empty.txt", b"")
    ws.storage.write("/files/large.txt", b"line\n" * 900_000 + b"zebra")
    say(ws, "s", "first")
    assert len(texts(ws, "okapi")) == 40 and texts(ws, "zebra")[0].endswith("zebra")
    say(Workspace(s3), "s", "second")
    ws.storage.delete("/files/d0")
    assert (texts(ws, "second"), len(texts(ws, "okapi"))) == (["second"], 26)
