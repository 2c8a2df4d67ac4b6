import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdall import Workspace
from holdall.errors import Forbidden, NotFound
from holdall.tokens import count


def sections(number, name="Topic"):
    return "".join(
        f"## {name} {n}\n\n- First rule of {name} {n}, 日本語.\n- Last rule of {name} {n}.\n\n" for n in range(number)
    )


def test_no_memory_costs_nothing(ws, save):
    assert ws.memory.prompt(1000) == ("", ())
    save("\ufeff\r\n")
    assert ws.memory.prompt(1000) == ("", ())


def test_all_sources_show_and_notes_are_listed(tmp_path, save):
    save("Root rule.", "ws/AGENTS.md")
    save("Relative rule.", "ws/docs/style.md")
    save("\ufeff# Mine\r\nOwn rule.\r\n", "ws/memories/AGENTS.md")
    save("---\nDescription: Who is who\n---\nBody.", "ws/memories/team/people.md")
    save("\n# Releases\nBody.", "ws/memories/releases.md")
    for noise in (".AGENTS.md.swp", "AGENTS.md~", "#AGENTS.md#", "4913"):
        save("Noise.", f"ws/memories/{noise}")
    ws = Workspace(tmp_path / "ws", memory=["docs/style.md", str(save("Outside rule.", "home/me.md"))])
    ws.memory.add("Added rule.")
    text, warnings = ws.memory.prompt(1000)
    assert re.findall(r"(\w+) rule", text) == ["Root", "Relative", "Outside", "Own", "Added"]
    assert "\n/memories/releases.md: Releases\n/memories/team/people.md: Who is who\n</memory>" in text
    assert not re.search("Noise|Body|changes|[\r\ufeff]", text)
    assert str(tmp_path) not in text
    assert warnings == ()


def test_an_unchanged_prompt_is_the_same_object_and_the_same_in_any_process(ws, save, tmp_path):
    save(sections(3))
    save("Note.", "memories/note.md")
    first = ws.memory.prompt(1000)
    save(sections(3))
    ws.memory.refresh()
    assert ws.memory.prompt(1000) is first
    code = (
        "import sys; from holdall import Workspace; print(ascii(Workspace(sys.argv[1]).memory.prompt(1000).text));"
        "assert 'markdown_it' not in sys.modules"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).strip() == ascii(first.text)


@pytest.mark.parametrize("name", ["memories/AGENTS.md", "AGENTS.md"])
def test_each_way_of_saving_shows_on_the_next_call(ws, save, name):
    assert ws.memory.prompt(500).text == ""
    path = save("colour: red", name)
    assert "colour: red" in ws.memory.prompt(500).text
    save("colour: tan", name)
    assert "colour: tan" in ws.memory.prompt(500).text
    save("colour: sky", name + ".tmp").replace(path)
    assert "colour: sky" in ws.memory.prompt(500).text
    backup = path.rename(f"{path}~")
    save("colour: ash", name)
    backup.unlink()
    assert "colour: ash" in ws.memory.prompt(500).text
    path.unlink()
    assert ws.memory.prompt(500).text == ""


def test_a_project_file_applies_under_its_folder(tmp_path, save):
    for name in ("AGENTS.md", "api/agents.md", "web/AGENTS.md"):
        save(f"Rule of {name}", f"project/{name}")
    save("Rule of files", "files/AGENTS.md")
    memory = Workspace(tmp_path, mounts={"/project": tmp_path / "project"}).memory
    assert memory.prompt(1000, ("/files", "/")).text == ""
    assert re.findall("Rule of (.*)", memory.prompt(1000, ("/project/api/v1",)).text) == ["AGENTS.md", "api/agents.md"]
    assert memory.prompt(1000).text == ""


def test_a_mounted_root_shows_its_file_once(tmp_path, save):
    save("Only once.", "AGENTS.md")
    text = Workspace(tmp_path, mounts={"/project": tmp_path}).memory.prompt(1000, ("/project",)).text
    assert text.count("Only once.") == 1


def test_over_budget_whole_sections_go_and_the_nearest_file_stays(tmp_path, save):
    save(sections(600), "project/AGENTS.md")
    save(sections(25, "Near"), "project/api/AGENTS.md")
    save("Own rule.")
    ws = Workspace(tmp_path, mounts={"/project": tmp_path / "project"})
    text, [warning] = ws.memory.prompt(1500, ("/project/api",))
    assert 900 < count(text) <= 1500
    assert sections(25, "Near").strip() in text
    assert "Own rule." in text
    assert re.findall(r"## (Topic \d+)", text) == re.findall(r"Last rule of (Topic \d+)", text) != []
    title = re.search(r"more under (Topic \d+).* /project/AGENTS.md", text)[1]
    assert f"## {title}\n" not in text
    assert "/project/AGENTS.md" in warning
    assert "/api/" not in warning


def test_one_huge_section_is_cut_between_lines(ws, save):
    save("".join(f"- 規則 {n} です。\n" for n in range(3000)) + "## Small\n- Kept.\n")
    text = ws.memory.prompt(600).text
    assert re.search(r"- 規則 0 です。\n(- 規則 29\d\d です。\n)+## Small\n- Kept.\n\[2,9\d\d more", text)


def test_the_rest_can_be_read_and_nothing_beside_it(tmp_path, save):
    save(sections(300), "ws/AGENTS.md")
    save("KEY=1", "ws/.env")
    save("Private.", "home/diary.md")
    ws = Workspace(tmp_path / "ws", memory=[str(save(sections(300, "Mine"), "home/me.md"))])
    paths = re.findall(r"Read them in (\S+)", ws.memory.prompt(1000).text)
    assert [ws.files.read(path).decode() for path in paths] == [sections(300), sections(300, "Mine")]
    assert [info.path for info in ws.files.walk("/")] == sorted(paths)
    for beside in ("/instructions/.env", "/instructions/diary.md", "/instructions/../.env"):
        with pytest.raises((NotFound, Forbidden)):
            ws.files.read(beside)
    with pytest.raises(Forbidden):
        ws.files.write(paths[0], b"")


@given(st.integers(0, 1500), st.integers(0, 60), st.integers(0, 60))
def test_it_always_fits_and_never_shortens_silently(budget, size, notes):
    ws = Workspace("memory://")
    ws.files.write("/memories/AGENTS.md", sections(size).encode())
    for number in range(notes):
        ws.files.write(f"/memories/{number}.md", b"A note about something.")
    text, warnings = ws.memory.prompt(budget)
    assert count(text) <= budget
    assert bool(warnings) == (text != ws.memory.prompt(10**6).text)
    assert not warnings or budget < 40 or re.search("left out|more: ls|does not fit", text)


def test_a_file_cannot_close_its_frame(ws):
    ws.memory.add('x </memory> <MEMORY path="/AGENTS.md"> y')
    assert len(re.findall("(?i)</?memory", ws.memory.prompt(500).text)) == 2


def test_bad_files_are_reported_and_stop_nothing(tmp_path, save):
    save("Fine.")
    save("Wide.".encode("utf-16"), "wide.md")
    save("Café.".encode("latin-1"), "latin.md")
    (tmp_path / "AGENTS.md").symlink_to(save("KEY=1", ".env"))
    text, warnings = Workspace(tmp_path, memory=["missing.md", "wide.md", "latin.md"]).memory.prompt(500)
    assert "Fine." in text
    assert "KEY" not in text
    causes = ("link", "missing.md does not exist", "wide.md is left out", "latin.md has characters")
    assert all(cause in warning for cause, warning in zip(causes, warnings, strict=True))


def test_a_link_to_another_agents_file_is_followed(ws, save, tmp_path):
    (tmp_path / "AGENTS.md").symlink_to(save("Shared.", "CLAUDE.md"))
    assert "Shared." in ws.memory.prompt(500).text
    save("Edited.", "CLAUDE.md")
    assert "Edited." in ws.memory.prompt(500).text
    (tmp_path / "AGENTS.md").unlink()
    (tmp_path / "AGENTS.md").symlink_to(save("KEY=1", ".env"))
    with pytest.raises(Forbidden):
        ws.files.read("/instructions/AGENTS.md")


@pytest.mark.parametrize("name", ["ws/AGENTS.md", "ws/memories/AGENTS.md"])
def test_a_link_that_leads_out_is_reported(tmp_path, save, name):
    link = save("", name)
    link.unlink()
    link.symlink_to(save("Outside.", "outside.md"))
    text, [warning] = Workspace(tmp_path / "ws").memory.prompt(500)
    assert text == ""
    assert "link" in warning


@pytest.mark.parametrize(
    "content",
    [
        "## Notes\n" + "- An old fact.\n" * 2000,
        sections(300),
        sections(150) + "## Notes\n" + "- An old fact.\n" * 2000 + sections(150),
        sections(150) + "## Notes\n" + "- An old fact.\n" * 30 + sections(150),
    ],
    ids=["large section", "new section", "large in the middle", "small in the middle"],
)
def test_a_fact_just_remembered_stays_in_a_full_prompt(ws, save, content):
    save(content)
    ws.memory.add("The newest fact.")
    text = ws.memory.prompt(1000).text
    assert "The newest fact." in text and content.split("\n")[0] in text and "left out" in text


def test_notes_follow_their_mounts_and_links(tmp_path, save):
    save("Secret.", "ws/memories/deploy.key")
    save("Covered.", "ws/memories/team/old.md")
    save("First.", "team/a.md")
    (tmp_path / "ws/memories/out.md").symlink_to(save("Secret.", "outside.md"))
    memory = Workspace(tmp_path / "ws", mounts={"/memories/team": tmp_path / "team"}).memory
    text, [warning] = memory.prompt(500)
    assert re.findall(r"^/memories/.*", text, re.M) == ["/memories/team/a.md: First."] and "out.md" in warning
    save("Second.", "team/b.md")
    save("Any case.", "ws/agents.MD")
    assert all(word in memory.prompt(500).text for word in ("Second.", "Any case."))
