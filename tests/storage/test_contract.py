"""What every backend promises."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from holdall import Workspace
from holdall.errors import Conflict, Forbidden, InvalidInput, NotFound

NAMES = ["[...slug]/a.md", "a..b.md", "note[1].md", "note1.md", "*.md", "100%25 sure+.md", "été/猫.md", ".hidden"]
if os.name == "nt":
    NAMES.remove("*.md")


@pytest.fixture
def files(location):
    return Workspace(location).files


def test_every_call_gives_the_same_version(files):
    version = files.write("/files/a/b.txt", b"one")
    assert files.load("/files/a/b.txt") == (b"one", version)
    assert files.stat("/files/a/b.txt")[:4] == ("/files/a/b.txt", 3, False, version)
    assert [info.version for info in (*files.list("/files/a"), *files.walk("/files"))] == [version, version]
    assert files.stat("/files/a/b.txt").modified > 1e9
    assert files.stat("/files/a").is_dir
    assert files.write("/files/a/b.txt", b"two") != version


def test_what_is_missing_is_empty_or_not_found(files):
    assert files.stat("/files/none") is None
    assert files.list("/files/none") == list(files.walk("/files/none")) == []
    files.delete("/files/none")
    for read in (files.read, files.load):
        with pytest.raises(NotFound, match="/files/none"):
            read("/files/none")


def test_ranges(files):
    files.write("/files/digits", b"0123456789")
    files.write("/files/empty", iter([]))
    ranges = [(0, 3), (3, None), (8, 100), (10, 20), (50, None), (4, 4), (0, 0)]
    assert [files.read("/files/digits", *span) for span in ranges] == [b"012", b"3456789", b"89", b"", b"", b"", b""]
    assert files.read("/files/empty") == files.read("/files/empty", 0, 100) == b""


def test_only_one_of_two_writers_wins(files, location):
    other = Workspace(location).files
    version = files.write("/files/a", b"first", None)
    with pytest.raises(Conflict):
        other.write("/files/a", b"", None)
    seen = other.load("/files/a")
    files.write("/files/a", b"again", version)
    with pytest.raises(Conflict):
        other.write("/files/a", b"stale", seen.version)
    with pytest.raises(Conflict):
        other.append("/files/a", b"stale", seen)
    assert other.append("/files/a", b"!", other.load("/files/a")) == files.load("/files/a")
    assert files.read("/files/a") == b"again!"


def test_another_writers_changes_show_at_once(files, location):
    other = Workspace(location).files
    files.write("/files/a", b"x" * 10)
    assert len(files.list("/files")) == 1
    other.write("/files/a", b"y" * 20)
    other.write("/files/b", b"new")
    assert [info.size for info in files.list("/files")] == [20, 3]
    assert files.read("/files/a") == b"y" * 20


def test_names_are_never_patterns(files):
    for name in NAMES:
        files.write(f"/files/{name}", name.encode())
    assert [info.path for info in files.walk("/files")] == [f"/files/{name}" for name in sorted(NAMES)]
    assert [files.read(f"/files/{name}").decode() for name in NAMES] == NAMES
    files.delete("/files/note[1].md")
    if "*.md" in NAMES:
        files.delete("/files/*.md")
    assert len(list(files.walk("/files"))) == len(set(NAMES) - {"note[1].md", "*.md"})
    assert files.stat("/files/note1.md")


def test_deleting_a_folder_leaves_its_namesakes(files):
    for path in ("a/1", "a/deep/2", "a.md", "ab/3"):
        files.write(f"/files/{path}", b"x")
    assert [info.path for info in files.walk("/files")] == [
        "/files/a/1",
        "/files/a/deep/2",
        "/files/a.md",
        "/files/ab/3",
    ]
    files.delete("/files/a")
    assert [info.path for info in files.list("/files")] == ["/files/a.md", "/files/ab"]


def test_a_large_stream_is_stored_whole_or_not_at_all(files):
    piece = os.urandom(1_000_003)

    def failing():
        yield from [piece] * 9
        raise RuntimeError("the tool broke")

    version = files.write("/files/big", iter([piece] * 10), None)
    with pytest.raises(RuntimeError, match="the tool broke"):
        files.write("/files/big", failing())
    for stale in (None, files.write("/files/other", b"x")):
        with pytest.raises(Conflict):
            files.write("/files/big", iter([piece] * 9), stale)
    assert files.load("/files/big") == (piece * 10, version)


def test_racing_updates_all_land(files, request):
    if "moto" in request.node.name:
        pytest.skip("moto checks and writes without a lock")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: files.update("/files/n", lambda old: b"%03d" % (int(old or 0) + 1)), range(40)))
    assert files.read("/files/n") == b"040"


def test_no_path_leads_out(location):
    ws = Workspace(location)
    ws.root.write("outside.txt", b"private")
    for path in ("../outside.txt", "/outside.txt", "/files/../outside.txt", "/files/../../outside.txt"):
        with pytest.raises(Forbidden):
            ws.files.read(path)
    for path in ("/conversation_history/a/0001.md", "/large_tool_results/a/b", "/skills/a/SKILL.md", "/files"):
        with pytest.raises(Forbidden):
            ws.files.write(path, b"x")
    for path in ("C:\\notes\\a.md", "C:/notes/a.md", "/files\\..\\outside.txt", "/files/a\0"):
        with pytest.raises(InvalidInput):
            ws.files.write(path, b"x")


def test_the_second_writer_of_a_conversation_is_told(location):
    first, second = Workspace(location).session("a"), Workspace(location).session("a")
    first.extend([{"role": "user", "content": "one"}])
    second.extend([{"role": "user", "content": "two"}])
    with second.hold(), pytest.raises(Conflict, match="in use by another writer"):
        first.extend([{"role": "user", "content": "three"}])
    assert [message["content"] for message in first.export()] == ["one", "two"]


def test_a_pickle_opens_the_same_workspace(location, tmp_path):
    (tmp_path / "guide.md").write_text("Read me.")
    ws = Workspace(location, mounts={"/docs": tmp_path}, redact=str.upper)
    ws.memory.prompt(1000)
    twin = pickle.loads(pickle.dumps(ws))
    twin.session("a").extend([{"role": "user", "content": "hello"}])
    assert ws.session("a").export() == [{"role": "user", "content": "HELLO"}]
    assert twin.files.read("/docs/guide.md") == b"Read me."
    assert twin.shareable == ws.shareable == (not location.startswith("memory"))


def test_a_walk_goes_deep_and_skips_what_it_is_told_to(files):
    def enter(info):
        asked.append(info.path)
        return not info.path.endswith("/skip")

    asked = []
    deep = "/files/" + "d/" * 150 + "a"
    if os.name == "nt":  # There it is the length that matters, and Wine is slow with many folders.
        deep = "/files/" + ("d" * 80 + "/") * 4 + "a"
    for path in (deep, "/files/skip/a", "/files/skip/inner/b"):
        files.write(path, b"x")
    assert [info.path for info in files.walk("/files", enter)] == [deep]
    assert asked.count("/files/skip") == 1
    assert "/files/skip/inner" not in asked
    with pytest.raises(InvalidInput, match="folders deep"):
        files.write("/files/" + "d/" * 501 + "a", b"x")


def test_the_agent_cannot_delete_what_it_cannot_see(location):
    ws = Workspace(location)
    for name in ("a.md", ".env", ".git/HEAD"):
        ws.storage.write(f"/files/app/{name}", b"x")
    ws.files.delete("/files/app")
    assert [info.path for info in ws.storage.walk("/files")] == ["/files/app/.env", "/files/app/.git/HEAD"]


def test_on_azure_a_write_that_is_sent_twice_lands_once(azurite, monkeypatch):
    from holdall.storage.azure import AzureBackend

    def put_with_its_answer_lost(backend, path, data, write):
        monkeypatch.setattr(AzureBackend, "_put", put)
        put(backend, path, data, write)
        files.append("/files/log", b"c", files.load("/files/log"))
        return put(backend, path, data, write)

    files = Workspace(azurite).files
    files.write("/files/log", b"a")
    put = AzureBackend._put
    monkeypatch.setattr(AzureBackend, "_put", put_with_its_answer_lost)
    files.update("/files/log", lambda old: old + b"b")
    assert files.read("/files/log") == b"abc"
