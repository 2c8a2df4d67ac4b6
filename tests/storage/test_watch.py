import gc
import os
import sys
import threading
import time
import zipfile
from pathlib import Path

import pytest

from holdall.storage import connect, notify
from holdall.storage.watch import SMALL_TREE, Watch

linux = pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")


def anything(name, is_dir):
    return True


def settle(watch):
    time.sleep(0.03)
    watch.changed()
    assert not watch.changed() and not watch.changed()


def tree(folder, size):
    for number in range(size):
        (folder / f"top/{number}").mkdir(parents=True)
    (file := folder / "top/0/note.md").write_text("old")
    return file


def in_place(file):
    before = file.stat()
    file.write_text("new")
    if os.name != "nt":  # Windows has no time of change that a program cannot set back.
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def rename_over(file):
    (temporary := file.parents[2] / "swap").write_text("new")
    temporary.replace(file)


def rename_away(file):
    backup = file.rename(f"{file}~")
    file.write_text("new")
    backup.unlink()


def swap_root(file):
    root = file.parents[2]
    tree(root.with_name("next"), 1)
    root.rename(root.with_name("last"))
    root.with_name("next").rename(root)


@pytest.mark.parametrize("size", [1, SMALL_TREE * 2])
@pytest.mark.parametrize("save", [in_place, rename_over, rename_away, swap_root, Path.unlink])
def test_the_next_call_sees_any_kind_of_save(tmp_path, size, save):
    file, watch = tree(tmp_path / "root", size), Watch(connect(tmp_path / "root"), "top", anything)
    settle(watch)
    before = watch.found["top/0/note.md"]
    save(file)
    assert watch.changed()
    assert watch.found.get("top/0/note.md") != before and set(watch.found) <= {"top/0/note.md"}


@pytest.mark.parametrize("size", [1, SMALL_TREE * 2])
def test_saves_within_one_clock_tick(tmp_path, size):
    file, watch, versions = tree(tmp_path, size), Watch(connect(tmp_path), "top", anything), set()
    for number in range(30):
        file.write_text(f"{number:03}")
        assert watch.changed()
        versions.add(watch.found["top/0/note.md"].version)
    assert len(versions) == 30


@pytest.mark.parametrize("size", [1, SMALL_TREE * 2])
def test_paths_that_come_later_and_links(tmp_path, size):
    tree(tmp_path, size)
    (tmp_path / "top/link.md").symlink_to(tmp_path / "target.md")
    linking, later = Watch(connect(tmp_path), "top", anything), Watch(connect(tmp_path), "a/b/later.md")
    settle(later)
    (tmp_path / "a/b").mkdir(parents=True)
    for watch, path in ((later, "a/b/later.md"), (linking, "target.md"), (linking, "target.md")):
        settle(watch)
        (tmp_path / path).write_text("x")
        assert watch.changed()
    settle(watch)
    (tmp_path / "unrelated").write_text("x")
    assert not watch.changed()
    watch.reset()
    assert watch.changed() and not watch.changed()


def test_any_backend(location):
    backend = connect(location)
    watches = [Watch(backend, "top", lambda name, _: name != "no", flat=flat) for flat in (False, True)]
    watches.append(Watch(backend, "top/a/b.md"))
    assert all(watch.changed() and not watch.changed() for watch in watches)
    for path in ("top/a/b.md", "top/no/c.md", "top/a/no/c.md", "topical.md"):
        backend.write(path, b"x")
    for watch in watches:
        assert watch.changed() != backend.remote
        watch.reset()
        assert watch.changed() and list(watch.found) == ["top/a/b.md"]


def test_an_archive_is_listed_once(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a/b.md", "x")
    watch = Watch(backend := connect(f"zip://::{tmp_path}/a.zip"), "", anything)
    assert watch.changed()
    monkeypatch.setattr(backend, "list", None)
    assert not watch.changed() and list(watch.found) == ["a/b.md"]


@linux
@pytest.mark.parametrize("call", ["inotify_init", "inotify_add_watch"])
def test_a_system_out_of_watches_still_works(tmp_path, monkeypatch, call):
    monkeypatch.setattr(f"watchdog.observers.inotify_c.{call}", lambda *_: -1)
    monkeypatch.setattr(notify, "_shared", notify._shared.__wrapped__)
    file, watch = tree(tmp_path, SMALL_TREE * 2), Watch(connect(tmp_path), "top", anything)
    settle(watch)
    in_place(file)
    assert watch.changed()


@linux
def test_many_watches_share_one_instance_and_give_it_back(tmp_path):
    def held():
        notify.subscribe([])
        return Path(f"/proc/self/fdinfo/{notify._shared(os.getpid()).descriptor}").read_text().count("inotify wd")

    gc.collect()
    file, kept = tree(tmp_path, SMALL_TREE), held()
    time.sleep(0.03)
    threads, descriptors = threading.active_count(), len(os.listdir("/proc/self/fd"))
    watches = [Watch(connect(tmp_path), "top", anything) for _ in range(200)]
    assert [[watch.changed(), watch.changed()] for watch in watches] == [[True, False]] * 200
    assert threading.active_count() <= threads and len(os.listdir("/proc/self/fd")) <= descriptors
    assert held() == kept + SMALL_TREE + 1
    del watches[:100]
    held()
    in_place(file)
    assert all(watch.changed() for watch in watches)
    watches.clear()
    assert held() == kept
