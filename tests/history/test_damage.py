"""Damage is reported by export, by resume and by doctor. An edit that the docs permit is not damage."""

import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from holdall import Agent, Workspace
from holdall.cli import main
from holdall.errors import HistoryError
from holdall.messages import Media, ToolCall, assistant, result, user
from holdall.testing import ScriptedModel

ROWS = "".join(f"{n},shop {n},{n * 37 % 1000}\n" for n in range(20_000))
QUOTED_CONFLICT = "<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> main\n"
CALL = ToolCall("1", "pull", "{}")


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    root = tmp_path_factory.mktemp("sound")
    long = [user(f"Message {n}.\n" + "A line of it.\n" * 3000 + "End.") for n in range(10)]
    last = [user(QUOTED_CONFLICT, Media("image/png", b"\x89PNG" * 99)), assistant(CALL), result(CALL, ROWS)]
    Workspace(root).session("a").extend([*long, *last, assistant("Done.")])
    return root


@pytest.fixture
def root(sound, tmp_path):
    return Path(shutil.copytree(sound, tmp_path / "ws"))


def change(pattern, edit):
    def apply(root):
        (path,) = root.glob(pattern)
        data = edit(path.read_bytes())
        if data is None:
            path.unlink()
        else:
            path.write_bytes(data)

    return apply


def conflicted(data):
    start = data.index(b'<!-- holdall:user {"n":6')
    return data[:start] + b"<<<<<<< HEAD\n=======\n>>>>>>> other\n" + data[start:]


def without_record_6(data):
    return data[: data.index(b'<!-- holdall:user {"n":6')] + data[data.index(b'<!-- holdall:user {"n":7') :]


def erased_and_cut(root):
    Workspace(root).erase("shop 17,")
    change(RESULT, lambda data: data[:1000])(root)


MIDDLE = "conversation_history/a/0002.md"
LAST = "conversation_history/a/0003.md"
RESULT = "large_tool_results/a/*"
DAMAGE = {
    "first part gone": (change("conversation_history/a/0001.md", lambda _: None), "0001.md is missing"),
    "middle part gone": (change(MIDDLE, lambda _: None), "0002.md is missing"),
    "last part gone": (change(LAST, lambda _: None), "0003.md is missing"),
    "part emptied": (change(MIDDLE, lambda _: b""), "0002.md is empty"),
    "part cut": (change(MIDDLE, lambda data: data[:50_000]), "has no end"),
    "last part cut": (change(LAST, lambda data: data[:-30]), "has no end"),
    "part cut after a record": (change(MIDDLE, lambda data: data.split(b'<!-- holdall:user {"n":7')[0]), "cut short"),
    "part cut to its header": (change(MIDDLE, lambda data: data.splitlines(keepends=True)[0]), "cut short"),
    "part zeroed": (change(MIDDLE, lambda data: data[:1024] + bytes(4096) + data[5120:]), "zero bytes"),
    "conflict": (change(MIDDLE, conflicted), "git conflict"),
    "conflict in a fence": (change(LAST, lambda data: data.replace(b"ours\n", QUOTED_CONFLICT.encode())), "conflict"),
    "conflict in a result": (change(LAST, lambda data: data.replace(b"\n1,", b"\n<<<<<<< HEAD\n1,")), "conflict"),
    "saved as Latin-1": (change(MIDDLE, lambda data: data.replace("·".encode(), b"\xb7")), "Save it as UTF-8"),
    "marker broken": (change(MIDDLE, lambda data: data.replace(b'"n":6,', b'"n":6,,')), "damaged record"),
    "result gone": (change(RESULT, lambda _: None), "is missing"),
    "result cut": (change(RESULT, lambda data: data[:1000]), "has 1,000 of"),
    "result cut a little": (change(RESULT, lambda data: data[:-100]), "cut short"),
    "result emptied": (change(RESULT, lambda _: b""), "cut short"),
    "result cut after an erasure": (erased_and_cut, "has 1,000 of"),
    "result zeroed": (change(RESULT, lambda data: bytes(len(data) - 1)), "zero bytes"),
    "result left in Git LFS": (change(RESULT, lambda _: b"version https://git-lfs.github.com/spec/v1\n"), "LFS"),
    "image gone": (change("conversation_history/a/media/*", lambda _: None), "is missing"),
}
PERMITTED = {
    "nothing": lambda root: None,
    "lines deleted": change(MIDDLE, lambda data: data.replace(b"A line of it.\n" * 40, b"", 1)),
    "record deleted": change(MIDDLE, without_record_6),
    "saved on Windows": change(MIDDLE, lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n").rstrip()),
    "secret blanked in a result": change(RESULT, lambda data: data.replace(b"shop 777,", b",")),
    "last line break dropped": change(RESULT, bytes.rstrip),
    "result blanked": change(RESULT, lambda _: b"This held a secret, so I took all of it out.\n"),
    "last record deleted": change(MIDDLE, lambda data: re.sub(rb'(?s)<!-- holdall:user {"n":8.*end -->', b"", data)),
    "end of a result erased": lambda root: Workspace(root).erase("19999,shop 19999,963"),
    "loss accepted": change(MIDDLE, lambda _: b"<!-- holdall:part -->\n"),
}


def holdall(root, *arguments):
    return CliRunner().invoke(main, ["-w", str(root), *arguments], catch_exceptions=False)


def found_on_resume(root):
    log = Workspace(root).session("a").log
    for path in reversed(log.look()):
        log.read(path)
    return log.take_damage()


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_reported(root, kind):
    damage, expected = DAMAGE[kind]
    damage(root)
    exported = holdall(root, "sessions", "export", "a")
    assert (exported.exit_code, expected in exported.stderr) == (1, True)
    assert json.loads(exported.stdout)
    examined = holdall(root, "doctor")
    assert (examined.exit_code, expected in examined.stdout) == (1, True)
    assert expected in "".join(found_on_resume(root))


@pytest.mark.parametrize("kind", PERMITTED)
def test_a_permitted_edit_is_no_error(root, kind):
    PERMITTED[kind](root)
    assert holdall(root, "sessions", "export", "a").exit_code == 0
    assert holdall(root, "doctor").exit_code == 0
    assert found_on_resume(root) == []


def test_the_loss_of_the_last_part_is_noticed_in_a_bucket(moto):
    ws = Workspace(moto)
    for _ in range(2):
        ws.session("a").extend([user("A line of it.\n" * 10_000)])
    assert ws.session("a").check() == []
    ws.storage.delete("/conversation_history/a/0002.md")
    with pytest.raises(HistoryError, match=r"0002\.md is missing"):
        ws.session("a").export()


@pytest.mark.parametrize("data", [None, b""])
def test_the_loss_of_the_only_part_is_noticed(tmp_path, data):
    Agent(ScriptedModel(["Hi."]), tmp_path).run("Hello.", "a")
    change("conversation_history/a/0001.md", lambda _: data)(tmp_path)
    examined = holdall(tmp_path, "doctor")
    assert (examined.exit_code, "a/0001.md is" in examined.stdout) == (1, True)


def as_release_0_1(root):
    """That release wrote no milliseconds, no count of quoted conflicts, and no name of the next part."""
    for path in root.glob("conversation_history/a/*.md"):
        path.write_text(re.sub(r',"(ms|conflicts)":\d+|<!-- The conversation goes on.*\n', "", path.read_text()))


@pytest.mark.parametrize("trace", ["result", "handoff"])
def test_the_loss_of_a_last_part_of_release_0_1_is_told_by_what_it_left(root, trace):
    as_release_0_1(root)
    assert Workspace(root).session("a").check() == []
    (root / LAST).unlink()
    if trace == "handoff":
        shutil.rmtree(root / "large_tool_results/a")
        assert Workspace(root).session("a").check() == []
        (root / "conversation_history/a/HANDOFF.md").write_text(f"- /{LAST} lines 5-80\n")
    assert "0003.md is missing" in Workspace(root).session("a").check()[0].text


def test_an_export_with_a_hole_must_be_asked_for(root):
    (root / MIDDLE).unlink()
    session = Workspace(root).session("a")
    with pytest.raises(HistoryError, match=r"0002\.md is missing"):
        session.export()
    assert len(session.export(partial=True)) == 10


def test_a_cut_result_says_so_in_its_place(root):
    DAMAGE["result cut"][0](root)
    assert "is cut short" in Workspace(root).session("a").export()[-2]["content"]


def test_a_record_that_a_killed_writer_tore_is_no_loss_once_writing_goes_on(root):
    DAMAGE["last part cut"][0](root)
    Workspace(root).session("a").extend([user("Again.")])
    assert holdall(root, "doctor").exit_code == 0


def test_a_cut_result_of_release_0_1_is_found(tmp_path):
    root = Path(shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", tmp_path / "old"))
    change("large_tool_results/monday/*", lambda data: data[:1000])(root)
    assert "cut short" in Workspace(root).session("monday").check()[0].text


@pytest.mark.parametrize(("text", "status"), [(QUOTED_CONFLICT, 1), (f"```\n{QUOTED_CONFLICT}```\nA\n=======\n", 0)])
def test_a_conflict_in_memory_is_an_error(tmp_path, text, status):
    Workspace(tmp_path).storage.write("/memories/people/ana.md", f"# Ana\n{text}".encode())
    assert holdall(tmp_path, "doctor").exit_code == status


def test_a_place_is_found_again_after_an_edit(root):
    log = Workspace(root).session("a").log
    records = log.read(log.look()[1])
    place = log.place(records[1], records[2])
    assert log.relocate(place) == place
    PERMITTED["lines deleted"](root)
    log.look()
    moved = log.relocate(place)
    assert (moved.line, moved.end) == (place.line - 40, place.end - 40)
    assert (root / MIDDLE).read_text().splitlines()[moved.line] == "Message 5."
