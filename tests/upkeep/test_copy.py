"""`holdall copy`."""

import os

import pytest
from click.testing import CliRunner

from holdall import Agent, Context, Workspace
from holdall.cli import main
from holdall.history import catalog
from holdall.testing import ScriptedModel, call
from holdall.upkeep import copy, examine

REPORT = "".join(f"row {n},é\r\n" for n in range(30_000))


def pull_report() -> str:
    """Pull the report."""
    return REPORT


def say(ws, text, name="a"):
    ws.session(name).extend([{"role": "user", "content": text}])


def texts(ws, name="a"):
    return [message["content"] for message in ws.session(name).export()]


def holdall_copy(*arguments):
    return CliRunner().invoke(main, ["copy", *map(str, arguments)], catch_exceptions=False)


def test_a_conversation_begun_on_disk_goes_on_in_a_bucket_and_exports_whole(s3, tmp_path):
    def run(place, prompt, answer):
        model = ScriptedModel([call("pull_report"), answer], window=100_000)
        Agent(model, workspace=place, tools=[pull_report]).run(prompt, session="a")
        return model

    run(tmp_path, "Monday?", "Monday's done.")
    assert holdall_copy(tmp_path, s3).exit_code == 0
    assert "Monday's done." in [message.text for message in run(s3, "Tuesday?", "Done too.").requests[0].messages]
    assert texts(Workspace(s3)) == ["Monday?", None, REPORT, "Monday's done.", "Tuesday?", None, REPORT, "Done too."]
    assert holdall_copy(s3, tmp_path).exit_code == 0
    assert texts(Workspace(tmp_path)) == texts(Workspace(s3))


def test_only_the_workspace_is_copied_and_what_is_left_is_named(tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    kept = ["AGENTS.md", ".claude/skills/a/SKILL.md", "skills/b/run.sh", "memories/.changes/1.json", "files/empty"]
    for name in [*kept, ".env", "src/main.py", ".claude/settings.json"]:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).touch(0o755)
    (source / "skills/linked").symlink_to(source / "src")
    result = holdall_copy(source, target)
    assert (result.exit_code, result.stderr.count("Not copied")) == (1, 1)
    assert "/skills/linked" in result.stderr
    assert sorted(str(path.relative_to(target)) for path in target.rglob("[!.]*") if path.is_file()) == sorted(kept)
    assert not (target / ".env").exists()
    assert (target / "skills/b/run.sh").stat().st_mode & 0o100
    assert "no workspace to copy" in holdall_copy(tmp_path / "typo", target).stderr


def test_an_interrupted_copy_opens_and_is_finished_by_the_next(ws, tmp_path_factory):
    said = [f"{n} " * (140_000 if n % 2 else 70_000 // 2) for n in range(6)]
    for text in said:
        say(ws, text)
    folder = tmp_path_factory.mktemp("target")
    (obstacle := folder / "conversation_history/a/0002.md").mkdir(parents=True)
    target = Workspace(folder)
    assert list(copy(ws, target).left) == ["/conversation_history/a/0002.md"]
    assert [message.text for message in target.session("a").messages(partial=True)] == said[:3]
    assert "0002.md is missing" in target.session("a").check()[0].text
    obstacle.rmdir()
    progress = []
    assert copy(ws, target, on_progress=lambda *bytes_: progress.append(bytes_)).files == 1
    assert texts(target) == said
    assert progress[-1][0] == progress[-1][1] > 800_000
    assert copy(ws, target).files == 0


def test_the_longer_side_of_a_conversation_wins(ws):
    target = Workspace("memory://")
    for round_ in range(2):
        context = Context(ws, "a", 100_000)
        context.add({"role": "user", "content": f"Task {round_}"}, {"role": "assistant", "content": "Done."})
        context.add({"role": "user", "content": f"And {round_}"}, {"role": "assistant", "content": "Done."})
        context.compact()
        assert not copy(ws, target).left
        assert len({place.files.read("/conversation_history/a/HANDOFF.md") for place in (ws, target)}) == 1
    say(target, "only there")
    assert copy(ws, target, overwrite=True).files == 0
    assert texts(target)[-1] == "only there"


def test_the_later_record_of_what_was_archived_wins(ws, tmp_path_factory):
    path = "/conversation_history/.clients/index.json"
    target = Workspace(tmp_path_factory.mktemp("target"))
    for writer, content in ((ws, b"first"), (ws, b"second"), (target, b"third")):
        writer.storage.write(path, content)
        assert not copy(ws, target).left
        assert target.storage.read(path) == content


@pytest.mark.parametrize("theirs", ["other", "other " * 30_000], ids=["shorter", "longer"])
def test_what_differs_in_the_target_is_kept_unless_told(ws, theirs):
    target = Workspace("memory://")
    for place, text in ((ws, "ours."), (target, theirs)):
        say(place, text)
        say(place, "next")
        place.files.write("/files/note", text[:5].encode())
    assert sorted(copy(ws, target).left) == ["/conversation_history/a/0001.md", "/files/note"]
    assert (texts(target), target.files.read("/files/note")) == ([theirs, "next"], b"other")
    copied = copy(ws, target, overwrite=True)
    assert target.files.read("/files/note") == b"ours."
    assert (texts(target)[0], len(copied.left)) == (("ours.", 0) if theirs == "other" else (theirs, 1))
    assert not [finding for finding in examine(target) if finding.subject == "history" and finding.level != "ok"]


def test_keys_stay_behind_and_are_named(tmp_path):
    source, target = tmp_path / "source", Workspace("memory://")
    for name in (".env", "skills/a/SKILL.md", "skills/a/.env", "skills/a/.git/a", "skills/a/.git/b", "files/a\\b"):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text("x")
    (source / "AGENTS.md").symlink_to(".env")
    (source / ".claude").mkdir()
    (source / ".claude/skills").symlink_to(tmp_path)
    left = copy(Workspace(source), target).left
    assert sorted(left) == ["/.claude/skills", "/AGENTS.md", "/skills/a/.env", "/skills/a/.git"]
    assert [info.path for info in target.root.walk("")] == ["files/a\\b", "skills/a/SKILL.md"]


def test_folders_that_the_settings_put_elsewhere_are_copied_too(tmp_path, monkeypatch):
    (source := tmp_path / "source").mkdir()
    (settings := source / "holdall.toml").write_text('[mounts]\n"/conversation_history" = "logs"\n')
    say(Workspace(source, mounts={"/conversation_history": source / "logs"}), "hello")
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(main, ["-w", str(settings.parent), "trust", "--yes"]).exit_code == 0
    assert holdall_copy(source, "target").exit_code == 0
    assert texts(Workspace("target")) == ["hello"]


def test_forgotten_facts_stay_private_and_out_of_git(tmp_path):
    (source := Workspace("memory://")).memory.add("One.")
    copy(source, Workspace(tmp_path))
    assert (tmp_path / "memories/.changes/.gitignore").exists()
    assert os.name == "nt" or not (tmp_path / "memories/.changes").stat().st_mode & 0o077
    assert Workspace(tmp_path).memory.log() == source.memory.log()
    assert not copy(Workspace(tmp_path), source).left


@pytest.mark.skipif(os.name == "nt", reason="Windows has no execute bits.")
def test_the_order_of_conversations_and_execute_bits_go_there_and_back(s3, tmp_path):
    source, back = Workspace(tmp_path / "source"), Workspace(tmp_path / "back")
    names = ["m", "z", "a", "k", "b"]
    for name in names:
        say(source, "word " * 50_000 if name == "m" else "hello", name)
    source.storage.write("/skills/a/run.sh", b"true")
    (tmp_path / "source/skills/a/run.sh").chmod(0o4750)
    copy(source, Workspace(s3))
    copy(Workspace(s3), back)
    copy(source, Workspace(tmp_path / "beside"))
    for place in (s3, tmp_path / "back", tmp_path / "beside"):
        assert [each.name for each in catalog.recent(Workspace(place).storage)] == names[::-1]
    assert (tmp_path / "back/skills/a/run.sh").stat().st_mode & 0o7100 == 0o100
    assert (tmp_path / "beside/skills/a/run.sh").stat().st_mode & 0o7777 == 0o750


def test_users_are_copied_with_the_whole_or_one_alone(ws, tmp_path, tmp_path_factory):
    ws.storage.write("/skills/a/SKILL.md", b"---\nname: a\ndescription: A.\n---\nText")
    for name in ("ana", "Ben/2"):
        say(ws.user(name), f"I am {name}")
        ws.user(name).memory.add(f"Is {name}.")
    whole, alone = tmp_path_factory.mktemp("whole"), tmp_path_factory.mktemp("alone")
    assert holdall_copy(tmp_path, whole).exit_code == 0
    assert [texts(Workspace(whole).user(name)) for name in ("ana", "Ben/2")] == [["I am ana"], ["I am Ben/2"]]
    assert holdall_copy(tmp_path, alone, "--user", "ana").exit_code == 0
    assert texts(Workspace(alone)) == ["I am ana"] and "Is ana." in Workspace(alone).memory.read()
    assert sorted(path.name for path in alone.iterdir()) == ["conversation_history", "memories"]
    assert "no user" in holdall_copy(tmp_path, alone, "--user", "nobody").stderr


def test_only_skills_are_taken_through_a_linked_skills_folder(tmp_path):
    for name in ("home/taxes.pdf", "home/a/SKILL.md", "home/a/scripts/run.sh", "source/files/a"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    (tmp_path / "source/skills").symlink_to(tmp_path / "home")
    copy(Workspace(tmp_path / "source"), target := Workspace("memory://"))
    assert [info.path for info in target.root.walk("")] == ["files/a", "skills/a/SKILL.md", "skills/a/scripts/run.sh"]
