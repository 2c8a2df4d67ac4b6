import json
from datetime import UTC, datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from holdall import Mount, Workspace
from holdall.errors import Conflict, Forbidden, InvalidInput, NotFound, StorageError
from holdall.storage import connect


def test_a_change_names_its_time_and_conversation(ws):
    start = datetime.now(UTC)
    made = ws.memory.add("One.", session="monday")
    assert ws.memory.log() == [made]
    assert (made.session, made.path, made.action) == ("monday", "/memories/AGENTS.md", "create")
    assert start <= datetime.fromisoformat(made.at) <= datetime.now(UTC)


def test_undo_keeps_later_edits_and_the_heading_that_they_use(ws, save):
    first = ws.memory.add("One.", "Style")
    ws.memory.add("Two.", "Style")
    ws.memory.add("Three.", "Style")
    removed = ws.memory.remove("Two.")
    save(("# By hand\n\n" + ws.memory.read() + "- Four.\n").replace("\n", "\r\n"))
    ws.memory.undo(removed.id)
    ws.memory.undo(first.id)
    assert ws.memory.read() == "# By hand\r\n\r\n## Style\r\n\r\n- Two.\r\n- Three.\r\n- Four.\r\n"


def test_undo_finds_the_right_one_of_two_equal_lines(ws, save):
    save("## A\n- a\n\n## B\n- b\n")
    second = ws.memory.add("Same.", "B")
    save("1\n2\n3\n4\n" + ws.memory.read().replace("- a\n", "- a\n- Same.\n"))
    ws.memory.undo(second.id)
    assert ws.memory.read() == "1\n2\n3\n4\n## A\n- a\n- Same.\n\n## B\n- b\n"


def test_undo_refuses_to_lose_a_later_edit_of_the_same_line(ws):
    first = ws.memory.add("Red.")
    ws.memory.change("Red.", "Blue.")
    with pytest.raises(Conflict, match="same lines"):
        ws.memory.undo(first.id)
    assert "Blue." in ws.memory.read()


def test_repeated_undo_walks_back_and_an_undo_can_be_undone(ws, tmp_path):
    ws.memory.add("One.")
    second = ws.memory.add("Two.")
    undone = ws.memory.undo()
    with pytest.raises(InvalidInput, match="already"):
        ws.memory.undo(second.id)
    ws.memory.undo(undone.id)
    assert ws.memory.read().endswith("- One.\n- Two.\n")
    assert ws.memory.undo().undoes == second.id
    ws.memory.undo()
    assert not (tmp_path / "memories/AGENTS.md").exists()
    for unknown in (None, "nope"):
        with pytest.raises(NotFound):
            ws.memory.undo(unknown)


PIECES = st.sampled_from([b"a", b"- b", b"# c", b"\n", b"\n", b"\r\n", b"\r", b"\xef\xbb\xbf", b"\xff", b"\0"])
CONTENT = st.none() | st.lists(PIECES, max_size=14).map(b"".join)


@example([b"# c\n\n\n\n- b\n\n- b", b"x\n# c\n\n\n# c\n\n\n\na\n\n"])
@example([b"# c\n\n\n\r- b\r\n\n\n- b", b"\na\n\n\r\n\rx\ny\r\n\r# c- b# c"])
@given(st.lists(CONTENT, min_size=2, max_size=6))
def test_any_series_of_writes_can_be_undone_exactly(versions):
    ws, path, history = Workspace("memory://"), "/memories/a.md", [None]
    for data in versions:
        if data != history[-1]:
            ws.memory.update(path, lambda _, data=data: data)
            history.append(data)
    while history:
        assert (ws.files.stat(path) and ws.files.read(path)) == history.pop()
        if history:
            ws.memory.undo()


def test_a_record_is_small_and_holds_no_neighbouring_text(ws, save, tmp_path):
    save("## Notes\n" + "".join(f"- Private {n}.\n" for n in range(2000)))
    ws.memory.add("New.")
    [record] = (tmp_path / "memories/.changes").rglob("*.json")
    assert record.stat().st_size < 400
    assert "Private" not in record.read_text()


FORMAT_1 = {
    "format": 1,
    "id": "0a1b2c3d",
    "at": "2026-12-01T09:30:00.000000Z",
    "session": "monday",
    "path": "/memories/AGENTS.md",
    "action": "edit",
    "hunks": [
        {"line": 1, "removed": ["- Red."], "added": ["- Blue."], "above": [1], "below": [0], "heading": 1, "later": 1}
    ],
    "undoes": None,
    "style": {},
    "later": "a key that this release does not know",
}
RECORD = "memories/.changes/20261201T093000000000Z-0a1b2c3d.json"


def test_format_1_opens(ws, save):
    save("## Notes\n- Blue.\n")
    save(json.dumps(FORMAT_1), RECORD)
    ws.memory.undo("0a1b2c3d")
    assert ws.memory.read() == "## Notes\n- Red.\n"


@pytest.mark.parametrize(("content", "cause"), [(json.dumps(FORMAT_1 | {"format": 2}), "newer"), ("{", "0a1b2c3d")])
def test_an_unreadable_record_is_named_and_stops_no_edit(ws, save, content, cause):
    save(content, RECORD)
    ws.memory.add("One.")
    ws.memory.undo()
    with pytest.raises(InvalidInput, match=cause):
        ws.memory.log()


@pytest.mark.parametrize("path", ["/memories/.changes/x.json", "/memories/a/../.CHANGES/x", "/files/a", "/memories"])
def test_only_memory_files_can_be_written(ws, path):
    with pytest.raises(Forbidden):
        ws.memory.write(path, b"x", None)


def test_read_only_memory_gets_no_record_either(tmp_path):
    (tmp_path / "team").mkdir()
    ws = Workspace(tmp_path, mounts={"/memories": Mount(connect(tmp_path / "team"))})
    with pytest.raises(Forbidden):
        ws.memory.add("One.")
    assert list((tmp_path / "team").iterdir()) == []


def test_nothing_changes_unless_it_is_recorded(ws, save):
    path = save("- One.\n")
    save("a file where the folder should be", "memories/.changes")
    with pytest.raises(StorageError):
        ws.memory.remove("One.")
    assert path.read_text() == "- One.\n"


def test_the_agent_cannot_reach_the_records(ws):
    record = f"/memories/.changes/{ws.memory.add('One.').file_name}"
    assert [info.path for info in ws.files.walk("/memories")] == ["/memories/AGENTS.md"]
    for reach in (ws.files.read, ws.files.delete):
        with pytest.raises(Forbidden):
            reach(record)


def test_a_removed_fact_returns_to_its_heading_though_its_neighbours_are_gone(ws, save):
    save("## Always\n\n- a\n- b\n- c\n\n## Never\n\n- d\n")
    removed = ws.memory.remove("c")
    save("## Never\n\n\n## Always\n\n## Other\n\n\n")
    ws.memory.undo(removed.id)
    assert "- c" in ws.memory.read().partition("## Always")[2].partition("## Other")[0]


def test_a_forgotten_fact_cannot_be_reached_through_another_mount(tmp_path):
    (tmp_path / "w[1]/memories").mkdir(parents=True)
    mounts = {"/around": Mount(tmp_path, hide=()), "/again": tmp_path / "w[1]/memories"}
    ws = Workspace(tmp_path / "w[1]", mounts=mounts)
    ws.memory.add("Forget me.")
    ws.memory.remove("Forget me.")
    assert [info.path for info in ws.files.walk("/") if b"Forget" in ws.files.read(info.path)] == []
