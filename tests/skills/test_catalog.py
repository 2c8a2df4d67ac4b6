import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from holdall import HoldallError, Mount, SkillSources, Workspace, tokens
from holdall.skills.lint import lint
from holdall.storage import watch
from tests.support.s3 import counting


def names(ws, **options):
    return [skill.name for skill in ws.skills.list(**options)]


def reachable(ws):
    return b"".join(ws.files.read(info.path) for info in ws.files.walk("/skills"))


def test_the_menu_follows_the_files(ws, put):
    assert ws.skills.menu(1000) == ("", ())
    path = put("skills/tea")
    menu = ws.skills.menu(1000)
    assert menu.text.endswith("- tea: About tea. (/skills/tea/SKILL.md)")
    put("skills/tea", path.read_text() + "More body.")
    ws.refresh()
    assert ws.skills.menu(1000) is menu
    put("skills/jam")
    shutil.rmtree(path.parent)
    assert names(ws) == ["jam"]
    assert "tea" not in ws.skills.menu(1000).text


def test_the_menu_is_the_same_in_any_process(ws, put, tmp_path):
    for name in ("b", "A", "c/d", "c", "10", "9"):
        put(f"skills/{name}")
    code = "import sys, holdall; print(holdall.Workspace(sys.argv[1]).skills.menu(1000).text, end='')"
    env = os.environ | {"PYTHONHASHSEED": "7"}
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path], env=env, text=True) == ws.skills.menu(1000).text
    )
    assert names(ws) == ["10", "9", "A", "b", "c", "d"]


def test_a_bad_file_is_reported_and_stops_nothing(ws, put):
    put("skills/empty", "")
    put("skills/wide", "hello".encode("utf-16"))
    put("skills/ok", file="skill.MD")
    put("skills/ok/node_modules/dep")
    put("skills/.off")
    assert names(ws) == ["ok"]
    assert [warning.split("/")[2] for warning in ws.skills.menu(1000).warnings] == ["empty", "wide"]


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no such name")
def test_a_folder_that_the_agent_cannot_open_is_reported(ws, put):
    put("skills/line\nbreak")
    assert names(ws) == [] and "cannot open" in ws.skills.problems()[0].text


def test_precedence_shadowing_and_filters(put, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    places = ["w/skills", "team", "w/.agents/skills", "w/.claude/skills", "extra", "home/.claude/skills"]
    for number, place in enumerate(places):
        put(f"{place}/tea"), put(f"{place}/s{number}")
    assert names(Workspace(tmp_path / "w")) == ["s0", "tea", "s2", "s3"]
    sources = SkillSources(tmp_path / "extra", home=True)
    ws = Workspace(tmp_path / "w", skills=sources, mounts={"/skills/team": tmp_path / "team"})
    assert names(ws) == ["s0", "tea", "s1", "s2", "s3", "s4", "s5"]
    assert ["is shadowed by /skills/tea/SKILL.md" in warning for warning in ws.skills.menu(999).warnings] == [True] * 5
    for skill in ws.skills.list():
        assert ws.skills.body(skill.name) == f"Body of {skill.name}.\n"
        with pytest.raises(HoldallError, match="read-only"):
            ws.files.write(skill.path, b"")
    assert names(Workspace(tmp_path / "w", skills=SkillSources(include="S*", exclude=["s2"]))) == ["s0", "s3"]
    with pytest.raises(HoldallError, match="not a folder"):
        Workspace(tmp_path / "w", skills=SkillSources(tmp_path / "typo")).skills.list()


def test_manual_skills_are_for_the_user(ws, put):
    put("skills/deploy", "---\ndescription: Ships.\ndisable-model-invocation: true\n---\nShip it.")
    assert (ws.skills.menu(1000).text, names(ws), names(ws, manual=True)) == ("", [], ["deploy"])
    assert ws.skills.body("Deploy") == "Ship it."
    with pytest.raises(HoldallError, match="Did you mean 'deploy'"):
        ws.skills.get("deplyo")


def test_a_full_menu_says_how_many_more(ws, put):
    for number in range(2000):
        put(f"skills/s{number}", f"---\ndescription: {'Reads 潮汐表 and charts. ' * 18}\n---\n")
    for budget in (100, 1600, 20_000):
        text, warnings = ws.skills.menu(budget)
        shown = text.count("SKILL.md)")
        assert budget - 250 < tokens.count(text) <= budget
        assert f"{2000 - shown:,} more" in text and 'kind="skills"' in text
        assert f"{shown} of 2,000" in warnings[0]
    assert len(names(ws)) == 2000
    assert "search" not in ws.skills.menu(100, can_search=False).text


def test_the_appendix_lists_the_other_files(ws, put):
    put("skills/tea")
    assert ws.skills.appendix("/skills/tea/SKILL.md") == ""
    for name in ("scripts/brew.py", "notes.md", ".env", "scripts/__pycache__/brew.pyc"):
        path = put("skills/tea", "x", name)
    (path.parent.parent / "up").symlink_to("..")
    assert ws.skills.appendix("skills/tea/SKILL.md").splitlines()[1:] == ["notes.md", "scripts/brew.py"]
    assert ws.skills.appendix("/skills/tea/notes.md") == ""
    for number in range(60):
        put("skills/tea", "x", f"{number}.md")
    assert ws.skills.appendix("/skills/tea/SKILL.md").endswith("(more: use ls)")


def test_links_open_skills_and_nothing_else(put, tmp_path):
    for folder in ("shared/a", "team/kitchen/c", "w/skills/own", "other/d"):
        put(folder)
    put("shared/a", "Notes of a.", "notes.md")
    put(".", "---\ndescription: About b.\n---\nBody of b.", "b.md")
    secrets = ("w/.env", "shared/a/.token", "team/pay.txt", "team/kitchen/pay.txt", "diary.md", "other/pay.txt")
    for secret in secrets:
        put(".", "SECRET", secret)
    links = {
        "w/skills/a": "shared/a",
        "w/skills/b/SKILL.md": "b.md",
        "w/skills/team": "team",
        "w/.claude/skills": "other",
        "w/.agents/skills/own": "w/skills/own",
        "w/skills/env/SKILL.md": "w/.env",
        "w/skills/diary/SKILL.md": "diary.md",
        "w/skills/up": "w",
        "w/skills/own/loop": "w/skills",
        "w/skills/gone": "nowhere",
        "w/skills/own/out.md": "diary.md",
        "shared/a/out.md": "diary.md",
        "shared/a/in.md": "shared/a/.token",
    }
    for link, target in links.items():
        (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / link).symlink_to(tmp_path / target)
    ws = Workspace(tmp_path / "w")
    assert names(ws) == ["a", "b", "c", "own", "d"]
    refused = {problem.path.split("/")[2] for problem in ws.skills.problems()}
    assert refused == {"env", "diary", "up", "@agents", "gone"}
    everything = reachable(ws)
    assert all(f"Body of {name}".encode() in everything for name in names(ws))
    assert b"Notes of a" in everything and b"SECRET" not in everything + ws.skills.menu(1000).text.encode()
    assert [info.path for info in ws.files.list("/skills/team/kitchen")] == ["/skills/team/kitchen/c"]
    hidden = ["a/.token", "a/in.md", "a/out.md", "team/pay.txt", "up/.env", "env/SKILL.md", "@claude/pay.txt", "team"]
    for path in hidden:
        with pytest.raises(HoldallError):
            ws.files.read(f"/skills/{path}")

    put("shared/a", "---\ndescription: Edited.\n---\n")
    assert "Edited." in ws.skills.menu(1000).text
    (tmp_path / "shared/a/SKILL.md").unlink()
    assert "a" not in names(ws) and b"Notes of a" not in reachable(ws)


@pytest.mark.parametrize("later", [False, True])
def test_a_linked_source_never_opens_its_whole_folder(put, tmp_path, later):
    skill, link = put("other/a"), tmp_path / "w/.claude/skills"
    put("other", "SECRET", "pay.txt")
    link.parent.mkdir(parents=True)
    ws = Workspace(tmp_path / "w")
    if later:
        assert names(ws) == []
    link.symlink_to(tmp_path / "other")
    assert names(ws) == ["a"] and reachable(ws) == skill.read_bytes()
    skill.unlink()
    assert names(ws) == [] and reachable(ws) == b""


def test_skills_from_other_places_can_be_read_at_once(put, tmp_path):
    skill = put("w/.claude/skills/tea")
    assert Workspace(tmp_path / "w").files.read("/skills/@claude/tea/SKILL.md") == skill.read_bytes()
    assert [info.path for info in Workspace(tmp_path / "w").files.list("/skills")] == ["/skills/@claude"]


@pytest.mark.parametrize("user", [None, "ann"])
def test_a_linked_skills_folder_shows_only_skills(put, tmp_path, user):
    def opened():
        ws = Workspace(tmp_path / "w")
        return ws.user(user) if user else ws

    put("team", "SECRET", "pay.txt"), put("team/hr", "SECRET", "pay.txt")
    (tmp_path / "w").mkdir()
    (tmp_path / "w/skills").symlink_to(tmp_path / "team")
    assert reachable(opened()) == b""
    put("team/tea"), put("team/tea", "Notes.", "notes.md"), put("team")
    assert names(opened()) == ["tea", "team"]
    assert b"Notes." in reachable(opened()) and b"Body of team" in reachable(opened())
    assert b"SECRET" not in reachable(opened()) and not opened().search("secret")
    for path in ("/skills/pay.txt", "/skills/hr/pay.txt", "/skills/tea/../pay.txt"):
        with pytest.raises(HoldallError):
            opened().files.read(path)


def test_a_skills_link_to_the_home_folder_is_not_searched(put, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    put("private/tea")
    (tmp_path / "w").mkdir()
    (tmp_path / "w/skills").symlink_to("..")
    ws = Workspace(tmp_path / "w")
    assert (names(ws), reachable(ws)) == ([], b"") and "home folder" in ws.skills.problems()[0].text


def test_a_cloned_repository_loads_or_says_why_not(ws, put):
    for folder in ("skills/.curated/a", ".claude/skills/b", ".github/skills/c", ".archive/d", ".git/e", ".venv/f"):
        put(f"skills/repo/{folder}")
    put("skills/repo/skills/.curated/a", "Notes.", "notes.md")
    assert names(ws) == ["a", "b", "c"]
    assert ws.skills.appendix(ws.skills.get("a").path).endswith("notes.md")
    (problem,) = ws.skills.problems()
    assert problem.path == "/skills/repo/.archive/d/SKILL.md" and "hidden folder .archive" in problem.text


def test_names_are_the_same_in_any_unicode_form(put, tmp_path):
    put("w/skills/cafe\u0301", "---\nname: caf\u00e9\ndescription: Brews.\n---\n")
    ws = Workspace(tmp_path / "w")
    assert ws.skills.get("CAFE\u0301").name == "caf\u00e9" and lint(ws.skills) == []
    put("w/.claude/skills/cafe\u0301")
    assert len(names(ws)) == 1 and "shadowed" in ws.skills.problems()[0].text
    assert names(Workspace(tmp_path / "w", skills=SkillSources(exclude="{tea,cafe\u0301}"))) == []


def test_a_source_that_holds_users_folders_does_not_name_them(put, tmp_path):
    put("team/tea")
    ws = Workspace(tmp_path, skills=SkillSources(tmp_path))
    ws.user("ann").files.write("/files/mine/SKILL.md", b"Private.")
    assert (names(ws.user("bob")), ws.user("bob").skills.problems()) == (["tea"], [])


def test_every_listed_path_can_be_read(put, tmp_path):
    put("w/skills/team/covered"), put("w/skills/a.key"), put("w/skills/ok"), put("team/jam")
    ws = Workspace(tmp_path / "w", mounts={"/skills/team": Mount(tmp_path / "team")})
    assert (names(ws), len(ws.skills.problems())) == (["ok", "jam"], 2)


def test_a_bucket_is_asked_only_for_what_changed(s3, monkeypatch):
    ws, other = Workspace(s3), Workspace(s3).storage
    for number in range(12):
        other.write(f"/skills/s{number}/SKILL.md", b"---\ndescription: Old.\n---\n")
    monkeypatch.setattr(watch, "REMOTE_SECONDS", 1000)
    assert len(names(ws)) == 12
    other.write("/skills/s3/SKILL.md", b"---\ndescription: New.\n---\n")
    with counting(ws.root) as sent:
        assert "New." not in ws.skills.menu(1000).text and not sent
        monkeypatch.setattr(watch, "REMOTE_SECONDS", 0)
        ws.skills.refresh()
        assert "New." in ws.skills.menu(1000).text
        assert sorted(sent) == ["GetObject", *["ListObjectsV2"] * 3]
        other.delete("/skills/s3")
        sent.clear()
        assert len(names(ws)) == 11 and sent == ["ListObjectsV2"]


@pytest.mark.parametrize("method", ["list", "read"])
def test_an_outage_keeps_the_menu_and_heals(monkeypatch, method):
    ws = Workspace("memory://")
    ws.storage.write("/skills/a/SKILL.md", b"Old.")
    assert names(ws) == ["a"]
    ws.storage.write("/skills/a/SKILL.md", b"Newer.")

    def fail(*_):
        raise ConnectionError("connection dropped")

    with monkeypatch.context() as patch:
        patch.setattr(type(ws.root), method, fail)
        text, warnings = ws.skills.menu(1000)
        assert "Old." in text and "connection dropped" in warnings[0]
    assert "Newer." in ws.skills.menu(1000).text


def test_the_bundled_skills_are_sound():
    skills = Workspace(Path(__file__).parents[2]).skills
    assert len(skills.list()) >= 3
    assert lint(skills) == []
