"""The files that users have already: other programs' instructions, imports, and git."""

import re
import subprocess

import pytest

from holdall import Workspace
from holdall.errors import NotFound


def rules(ws, *working_in):
    text, warnings = ws.memory.prompt(2000, working_in)
    return re.findall(r"(\w+) rule", text), warnings


@pytest.mark.parametrize("folder", ["ws", "ws/memories", "project"])
def test_other_programs_files_load_where_there_is_no_agents_file(tmp_path, save, folder):
    save("", "project/app.py")
    save("Claude rule.", f"{folder}/CLAUDE.md")
    save("Gemini rule.", f"{folder}/gemini.md")
    ws = Workspace(tmp_path / "ws", mounts={"/project": tmp_path / "project"})
    ws.memory.add("A fact.")
    assert rules(ws, "/project") == (["Claude", "Gemini"], ())
    save("Agents rule.", f"{folder}/AGENTS.md")
    assert rules(ws, "/project")[0][0] == "Agents"


@pytest.mark.parametrize("folder", ["ws", "ws/memories", "project"])
def test_imports_are_followed_once_and_watched(tmp_path, save, folder):
    save("", "project/app.py")
    save("Top rule. See @docs/a.md, not `@code.md`, ada@b.md or @types/node.\n```\n@c.md\n```", f"{folder}/CLAUDE.md")
    save("\nSecond rule. @../CLAUDE.md (@./my\\ b.md)", f"{folder}/docs/a.md")
    save("Title\n\nThird rule.", f"{folder}/docs/my b.md")
    ws = Workspace(tmp_path / "ws", mounts={"/project": tmp_path / "project"})
    found, warnings = rules(ws, "/project")
    assert (list(dict.fromkeys(found)), warnings) == (["Top", "Second", "Third"], ())
    assert found.count("Top") == 1
    save("Title\n\nEdited rule.", f"{folder}/docs/my b.md")
    assert "Edited" in rules(ws, "/project")[0]


@pytest.mark.parametrize("importer", ["AGENTS.md", "memories/AGENTS.md"])
@pytest.mark.parametrize(
    "target",
    [
        ".env",
        "missing.md",
        "../outside.md",
        "~/outside.md",
        "files/page.md",
        "link.md",
        "config/db.yaml",
        "secrets.yaml",
    ],
)
def test_an_import_out_of_reach_gets_a_warning(tmp_path, save, importer, target):
    for name in ("outside.md", "ws/.env", "ws/files/page.md", "ws/config/db.yaml", "ws/secrets.yaml"):
        save("Leaked rule.", name)
    (tmp_path / "ws/link.md").symlink_to(tmp_path / "outside.md")
    reference = f"../{target}" if "/" in importer and "~" not in target else target
    save(f"Top rule. @{reference}", f"ws/{importer}")
    ws = Workspace(tmp_path / "ws")
    found, [warning] = rules(ws)
    assert found == ["Top"]
    assert target.rpartition("/")[2] in warning
    assert [info.path for info in ws.files.walk("/") if b"Leaked" in ws.files.read(info.path)] == ["/files/page.md"]


def test_unconfirmed_facts_cannot_be_imported(ws, save):
    save("- Planted rule.", "memories/unconfirmed.md")
    save("@unconfirmed.md")
    text, [warning] = ws.memory.prompt(2000)
    assert "Planted" not in text.partition("Follow them")[2]
    assert "not followed" in warning


def test_imports_end_at_a_depth(ws, save):
    save("@1.md", "AGENTS.md")
    for n in range(1, 9):
        save(f"N{n} rule. @{n + 1}.md", f"{n}.md")
    found, [warning] = rules(ws)
    assert found == ["N1", "N2", "N3", "N4", "N5"]
    assert "@6.md" in warning


def test_the_roots_file_can_be_read_before_any_prompt_and_only_while_it_exists(ws, save):
    assert "/instructions" not in [info.path for info in ws.files.list("/")]
    root = save("Root rule. @a.md", "AGENTS.md")
    save("Imported rule.", "a.md")
    [imported] = [info.path for info in ws.files.list("/instructions") if info.path.endswith("a.md")]
    assert ws.files.read("/instructions/AGENTS.md") == b"Root rule. @a.md"
    root.write_text("Root rule.")
    with pytest.raises(NotFound):
        ws.files.read(imported)


def test_a_notes_description_is_read_as_a_skills_is(ws, save):
    save("\ufeff---\r\ndescription: >-\r\n  Who is\r\n  who\r\n---\r\nBody.", "memories/people.md")
    assert "/memories/people.md: Who is who\n" in ws.memory.prompt(500).text


def test_two_machines_that_each_add_a_fact_merge_in_git(tmp_path):
    def git(folder, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=tmp_path / folder, check=True, capture_output=True)

    def add_and_commit(folder, fact):
        Workspace(tmp_path / folder).memory.add(fact)
        git(folder, "add", ".")
        git(folder, "commit", "-m", fact)

    git(".", "init", "one")
    (tmp_path / "one/.gitattributes").write_text("memories/*.md merge=union\n")
    add_and_commit("one", "Shared.")
    git(".", "clone", "one", "two")
    add_and_commit("one", "From one.")
    add_and_commit("two", "From two.")
    git("two", "pull", "--no-rebase", "--no-edit")
    merged = Workspace(tmp_path / "two").memory
    assert sorted(fact.text for fact in merged.facts()) == ["From one.", "From two.", "Shared."]
    merged.undo()
    assert merged.read() == "## Notes\n\n- Shared.\n- From one.\n"
