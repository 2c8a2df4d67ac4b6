import json
import os
import shutil
import subprocess
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from click.testing import CliRunner

from holdall import Workspace
from holdall.cli import main
from holdall.storage import connect, fetch

SKILL = "---\nname: tea\ndescription: Brews.\n---\nBoil."


@pytest.fixture
def run(tmp_path):
    def run(*arguments, code=0, workspace=tmp_path / "w", input=None):
        command = ["-w", str(workspace), "skills", *map(str, arguments)]
        result = CliRunner().invoke(main, command, input=input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run


def installed(tmp_path):
    folder = tmp_path / "w/skills"
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def archive(path, entries, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as file:
        for name, text in entries.items():
            file.writestr(name, text)
    return path


@pytest.mark.parametrize("remote", [False, True])
def test_new_list_show_remove(run, tmp_path, remote):
    run = partial(run, workspace=f"memory://{id(tmp_path)}{tmp_path.name}") if remote else run
    about = 'Use for: "tea" #1\n---\nname: x'
    run("new", "tea", "-d", about)
    assert [(s["name"], s["description"]) for s in json.loads(run("list", "--json"))] == [
        ("tea", about.replace("\n", " "))
    ]
    assert "/skills/tea" in run("list") and "Write the steps" in run("show", "tea")
    assert run("lint") == "No problems.\n"
    assert "already exists" in run("new", "tea", "-d", "x", code=1)
    assert "lower-case" in run("new", "../Tea", "-d", "x", code=1)
    run("remove", "tea", input="n\n", code=1)
    run("remove", "tea", "--yes")
    assert "No skills" in run("list")


def test_remove_spares_other_skills_and_link_targets(run, put, tmp_path):
    put("w/skills/outer/inner"), put("w/skills/outer"), put("w/.claude/skills/theirs")
    target = put("shared/linked")
    (tmp_path / "w/skills/linked").symlink_to(target.parent)
    assert "inner" in run("remove", "outer", "-y", code=1)
    assert "at its source" in run("remove", "theirs", "-y", code=1)
    run("remove", "linked", "-y")
    assert target.exists() and not (tmp_path / "w/skills/linked").is_symlink()


def test_lint_is_strict(run, put):
    lines = [
        *(
            "\ufeff---",
            "name: Bad--name",
            "Description: Post to #ops",
            "colour: red",
            "metadata: [a]",
            "compatibility:",
        ),
        *("---", "", "[ok](my%20notes.md#top) [web](https://example.com/x) [here](#top)", "[case](MY%20NOTES.md)"),
        *("", "Run `scripts/gone.py`.", "", "```", "[example](none.md)", "```", "![out](../../../x.png)"),
    ]
    put("w/skills/bad", "\n".join(lines), "skill.md"), put("w/skills/bad", "", "my notes.md"), put("w/skills/good")
    found = json.loads(run("lint", "--json", code=1))
    assert [problem["line"] for problem in found] == [1, 1, 2, 2, 3, 3, 4, 5, 6, 10, 12, 17]
    assert "the file is my notes.md" in found[9]["text"]
    run("lint", "good")


def test_add_copies_bytes_and_leaves_secrets(run, put, tmp_path):
    loose = "\ufeff---\r\nname: ../../Tea Time\r\ndescription: a: b\r\n---\r\n"
    put("src/x", loose), put("src/x/inner"), put("src/.claude/skills/jam"), put("src/old/jam/jam"), put("src/bad", "")
    put("src/x", "#!/bin/sh\n", "run.sh"), put("src/x", "KEY", ".env")
    (tmp_path / "src/x/out.md").symlink_to(put(".", "SECRET", "diary.md"))
    (tmp_path / "src/x/in.md").symlink_to(".env")
    assert run("add", tmp_path / "src").count("is not added") == 2
    assert installed(tmp_path) == ["jam/SKILL.md", "tea-time/SKILL.md", "tea-time/inner/SKILL.md", "tea-time/run.sh"]
    assert (tmp_path / "w/skills/tea-time/SKILL.md").read_bytes() == loose.encode()
    assert (tmp_path / "w/skills/tea-time/run.sh").stat().st_mode & 0o100


def test_add_replaces_only_when_forced(run, put, tmp_path):
    mine = put("w/skills/tea", "Mine.")
    put("w/skills/tea", "", "old.md"), put("src/tea"), put("src/jam")
    assert "--force" in run("add", tmp_path / "src", code=1)
    assert "Its skills: jam, tea" in run("add", tmp_path / "src", "cake", code=1)
    assert "not a folder" in run("add", tmp_path / "typo", code=1)
    assert (installed(tmp_path), mine.read_text()) == (["tea/SKILL.md", "tea/old.md"], "Mine.")
    run("add", tmp_path / "src", "tea", "--force")
    assert installed(tmp_path) == ["tea/SKILL.md"] and "About tea" in mine.read_text()


def test_add_from_archives_and_urls(run, tmp_path):
    archive(tmp_path / "a.zip", {"a\\SKILL.md": SKILL, "__MACOSX/a/SKILL.md": "\0"})
    archive(tmp_path / "bare.skill", {"SKILL.md": "No name."})
    (store := connect("memory://")).write("jam/SKILL.md", b"Jam.")
    store.write("z.zip", archive(tmp_path / "z.zip", {"pie/SKILL.md": "Pie."}).read_bytes())
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        run("add", f"http://127.0.0.1:{server.server_port}/a.zip?v=1")
    for source in (tmp_path / "bare.skill", store.url, f"{store.url}/z.zip"):
        run("add", source)
    assert [skill.name for skill in Workspace(tmp_path / "w").skills.list()] == ["bare", "jam", "pie", "tea"]


@pytest.mark.parametrize("name", ["../evil", "/evil", "a/../../evil", "..\\evil", "C:/evil"])
def test_an_archive_cannot_write_outside(run, tmp_path, name):
    assert "leads out" in run("add", archive(tmp_path / "a.zip", {"SKILL.md": SKILL, name: "x"}), code=1)
    assert not (tmp_path / "w").exists()


def test_bombs_and_damaged_archives_are_refused(run, tmp_path, monkeypatch):
    monkeypatch.setattr(fetch, "MAX_BYTES", 1 << 20)
    bomb = archive(tmp_path / "a.zip", {"SKILL.md": SKILL, "zeros": bytes(2 << 20)})
    assert "more than" in run("add", bomb, code=1)
    bomb.write_bytes(bomb.read_bytes().replace((2 << 20).to_bytes(4, "little"), (9).to_bytes(4, "little")))
    assert "cannot be unpacked" in run("add", bomb, code=1)
    assert "deflate" in run("add", archive(bomb, {"SKILL.md": SKILL}, zipfile.ZIP_BZIP2), code=1)
    assert not (tmp_path / "w").exists()


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_add_from_git(run, put, tmp_path):
    repo = put("tea.git", SKILL).parent
    for command in ("init -qb v1", "add .", "-c user.name=t -c user.email=t@example.com commit -qm x"):
        subprocess.run(["git", *command.split()], cwd=repo, check=True)
    assert "cannot be cloned" in run("add", f"git+file://{repo}#v2", code=1)
    run("add", f"git+file://{repo}#v1")
    assert installed(tmp_path) == ["tea/SKILL.md"]


def test_no_other_skill_is_deleted_along_with_a_folder(run, put, tmp_path):
    put("w/skills/office/letters"), put("w/skills/outer"), put("w/skills/outer/broken", "")
    assert "letters" in run("add", put("new/office").parent, "--force", code=1)
    assert "broken" in run("remove", "outer", "-y", code=1)
    assert len(installed(tmp_path)) == 3


def test_force_spares_what_add_cannot_have_written(run, put, tmp_path):
    put("w/skills/tea"), put("src/tea"), put("src/notes")
    for name in (".env", "keys/tea.pem", ".git/HEAD", "old/stale.md"):
        put("w/skills/tea", "mine", name)
    put("w/skills/notes", "mine", "diary.md")
    assert "not a skill" in run("add", tmp_path / "src", "--force", code=1)
    run("add", tmp_path / "src", "tea", "--force")
    assert installed(tmp_path) == ["notes/diary.md", "tea/.env", "tea/.git/HEAD", "tea/SKILL.md", "tea/keys/tea.pem"]
    assert not (tmp_path / "w/skills/tea/old").exists()


def test_force_replaces_a_link_and_not_its_target(run, put, tmp_path):
    theirs = put("shared/tea", "Theirs.")
    (tmp_path / "w/skills").mkdir(parents=True)
    (tmp_path / "w/skills/tea").symlink_to(theirs.parent)
    run("add", put("src/tea").parent, "--force")
    assert theirs.read_text() == "Theirs." and "About tea" in run("list")


def test_skills_in_dot_folders_are_installed_and_guarded(run, put, tmp_path):
    put("repo"), put("repo/.curated/tea")
    run("add", tmp_path / "repo")
    assert installed(tmp_path) == ["repo/SKILL.md", "tea/SKILL.md"]
    put("w/skills/repo/.curated/jam")
    assert "jam" in run("remove", "repo", "-y", code=1)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no execute bits")
def test_add_keeps_execute_bits_and_never_setuid(run, put, tmp_path):
    put("src/tea"), put("src/tea", "\x7fELF", "bin/brew").chmod(0o6755)
    run("add", tmp_path / "src")
    mode = (tmp_path / "w/skills/tea/bin/brew").stat().st_mode
    assert mode & 0o100 and not mode & 0o7000
    assert not (tmp_path / "w/skills/tea/SKILL.md").stat().st_mode & 0o111


def test_list_shows_when_each_skill_was_last_used(run, put, tmp_path):
    def called(day, tool, **arguments):
        call = {"id": day, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        return {"role": "assistant", "tool_calls": [call], "timestamp": day}

    for name in ("bun", "jam", "pie", "tea"):
        put(f"w/skills/{name}")
    ws = Workspace(tmp_path / "w")
    ws.session("a").extend([called("2025-03-09", "read_file", file_path="/skills/tea/SKILL.md")])
    ws.session("b").extend(
        [
            called("2025-03-01", "read_file", file_path="/skills/tea/SKILL.md"),
            called("2025-03-02", "Skill", skill="pie"),
            called("2025-03-03", "write_file", file_path="/files/a.md", content="See /skills/bun/SKILL.md"),
            {"role": "user", "content": ws.skills.prompt("jam"), "timestamp": "2025-03-04"},
        ]
    )
    used = [skill["last_used"] for skill in json.loads(run("list", "--json"))]
    assert used == [None, "2025-03-04", "2025-03-02", "2025-03-09"] and "2025-03-09" in run("list")


def test_a_missing_bucket_is_not_an_empty_workspace(run, moto):
    output = run("list", workspace="s3://no-such-bucket/x", code=1)
    assert "does not exist" in output and "No skills" not in output
