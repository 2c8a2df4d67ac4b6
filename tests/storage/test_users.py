"""Each user's own workspace."""

import os
import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdall import Mount, Workspace
from holdall.errors import Conflict, Forbidden, InvalidInput, NotFound
from holdall.skills import SkillSources
from holdall.storage.disk import check_windows_name
from holdall.storage.paths import fold
from holdall.storage.users import user_folder
from holdall.workspace import SHARED

IDS = ["ann", "Ann", "..", ".", "a/b", "a\\b", "con", "a.", " ", "\u00e9", "e\u0301", "%41", "\0\ud800", "x" * 5000]
SKILL = b"---\nname: report\ndescription: Write a report.\n---\nSteps.\n"


def fill(ws, word):
    ws.files.write("/files/note.md", word.encode())
    ws.memory.add(f"The word is {word}.")
    ws.session("chat").extend([{"role": "user", "content": word}])


def all_text(files):
    return b" ".join(files.read(info.path) for info in files.walk("/")).decode()


def test_any_string_is_an_id_of_its_own(location):
    ws = Workspace(location)
    for number, name in enumerate(IDS):
        ws.user(name).files.write("/files/n", b"%d" % number, None)
    assert Workspace(location).users() == sorted(IDS)
    assert [int(ws.user(name).files.read("/files/n")) for name in IDS] == list(range(len(IDS)))


@given(st.lists(st.text(min_size=1) | st.from_regex(r"(?i)(nul|com1|a)[. ]?a?", fullmatch=True), unique=True))
def test_folder_names_are_distinct_and_valid_on_every_disk(names):
    folders = [user_folder(name) for name in names]
    assert len({fold(folder) for folder in folders}) == len(names)
    for folder in folders:
        check_windows_name(folder)
        assert "/" not in folder and not folder.startswith(".")


@pytest.mark.parametrize("name", ["", 17, None])
def test_what_is_no_id_is_refused(ws, name):
    with pytest.raises(InvalidInput, match="not empty"):
        ws.user(name)


def test_nothing_of_one_reaches_another_even_through_a_mount_of_it_all(tmp_path):
    ws = Workspace(tmp_path, mounts={"/project": Mount(tmp_path, writable=True, hide=())})
    spaces = {"walrus": ws, "otter": ws.user("ann"), "heron": ws.user("bo")}
    for word, space in spaces.items():
        fill(space, word)
    for word, space in spaces.items():
        seen = all_text(space.files) + all_text(space.storage) + space.memory.prompt(1000).text
        seen += " ".join(hit.text for other in spaces for hit in space.search(other))
        assert [other for other in spaces if other in seen] == [word]
    for space in spaces.values():
        with pytest.raises(Forbidden):
            space.files.read("/project/User_Workspaces/ann/files/note.md")
    with pytest.raises(Forbidden, match="read-only"):
        ws.user("ann").files.write("/project/for-bo.md", b"x")


def test_skills_and_instructions_are_shared_and_read_only(ws, tmp_path):
    ws.storage.write("/skills/report/SKILL.md", SKILL)
    ws.root.write(".claude/skills/tea/SKILL.md", SKILL.replace(b"report", b"tea"))
    (tmp_path / "AGENTS.md").write_text("Answer briefly.")
    ann = ws.user("ann")
    assert b"Steps." in ann.files.read("/skills/@claude/tea/SKILL.md")
    assert [skill.name for skill in ann.skills.list()] == ["report", "tea"]
    assert "Answer briefly." in ann.memory.prompt(1000).text
    for files in (ann.files, ann.storage):
        with pytest.raises(Forbidden):
            files.write("/skills/report/SKILL.md", b"x")


def test_a_run_must_name_a_user_once_there_are_users(location):
    ws = Workspace(location)
    assert ws.for_user(None).root is ws.root
    ann = ws.for_user("ann")
    fill(ann, "otter")
    with pytest.raises(InvalidInput, match="names none"):
        ws.for_user(None)
    for chosen in (ann, ws.for_user(SHARED)):
        assert chosen.for_user(None) is chosen
        assert pickle.loads(pickle.dumps(chosen)).for_user(None).root.url == chosen.root.url
    for other in ("bo", SHARED):
        with pytest.raises(InvalidInput, match="nobody else's"):
            ann.for_user(other)


def test_a_deleted_user_leaves_no_byte_behind(ws, tmp_path):
    fill(ws.user("ann"), "otter")
    fill(ws.user("bo"), "heron")
    assert ws.user("ann").search("otter")
    with ws.user("ann").session("chat").hold(), pytest.raises(Conflict):
        ws.delete_user("ann")
    ws.delete_user("ann")
    left = [path for top in (tmp_path, Path(os.environ["XDG_CACHE_HOME"])) for path in top.rglob("*") if path.is_file()]
    assert not any(b"otter" in path.read_bytes() for path in left)
    assert ws.users() == ["bo"]
    with pytest.raises(NotFound):
        ws.delete_user("ann")


def test_a_folder_among_the_users_that_is_no_workspace_is_not_deleted(tmp_path):
    picture = tmp_path / "people/photos/a.jpg"
    picture.parent.mkdir(parents=True)
    picture.write_bytes(b"x")
    with pytest.raises(NotFound, match="not a user's workspace"):
        Workspace(tmp_path / "ws", users=tmp_path / "people").delete_user("photos")
    assert picture.exists()


def test_users_can_be_kept_elsewhere_and_cannot_be_mounted(tmp_path):
    fill(Workspace(tmp_path / "app", users=tmp_path / "people").user("ann"), "otter")
    assert (tmp_path / "people/ann/files/note.md").read_text() == "otter"
    assert not (tmp_path / "app").exists()
    with pytest.raises(InvalidInput, match="users' own files"):
        Workspace(tmp_path / "app", users=tmp_path / "people", mounts={"/all": tmp_path / "people/ann"})


def test_a_skill_source_that_contains_the_users_shows_nothing_of_theirs(tmp_path):
    ws = Workspace(tmp_path, skills=SkillSources(extra=tmp_path))
    ws.root.write("team/tea/SKILL.md", SKILL.replace(b"report", b"tea"))
    ws.user("ann").files.write("/files/otter/SKILL.md", SKILL.replace(b"report", b"otter"))
    for other in (ws, ws.user("bo")):
        assert [skill.name for skill in other.skills.list()] == ["tea"]
        assert "otter" not in all_text(other.files) + other.skills.menu(1000).text
