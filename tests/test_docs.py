"""The manual's examples run and print what it shows, its links lead somewhere, and its Python reference is complete."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import holdall
from tests.manual import api
from tests.support.provider import Provider

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
_BLOCK = re.compile(r"(<!-- not run: .+ -->\n)?^```(\w+)\n((?s:.*?))^```$", re.MULTILINE)


def name(page):
    return str(page.relative_to(ROOT))


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    """The language and the text of each block of code that is not marked as one to skip."""
    return [(language, text) for skipped, language, text in _BLOCK.findall(read(page)) if not skipped]


def examples(page):
    return "\n".join(text for language, text in blocks(page) if language == "python")


def run(script, folder):
    """What a script prints. Every provider's address leads to a strict server on loopback."""
    (folder / "example.py").write_text(script, encoding="utf-8")
    with Provider(window=1_000_000) as provider:
        ran = subprocess.run(
            [sys.executable, "-u", "example.py"],
            cwd=folder,
            env=os.environ | provider.env,
            capture_output=True,
            encoding="utf-8",
        )
    assert ran.returncode == 0, ran.stderr
    assert not provider.refused
    return ran.stdout


def as_python(command):
    """A `holdall` command, as a line of a script."""
    arguments = shlex.split(command.partition("holdall ")[2])
    return f"import subprocess; subprocess.run({[sys.executable, '-m', 'holdall', *arguments]!r}, check=True)"


def assert_printed(shown, printed):
    """Each line that is shown was printed, in that order. `...` stands for any text."""
    lines_left = iter(printed.splitlines())
    for line in shown.splitlines():
        if line not in ("", "..."):
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, candidate.rstrip()) for candidate in lines_left), f"{line}\n\n{printed}"


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page) and page != TUTORIAL], ids=name)
def test_examples_run_in_an_empty_folder(page, tmp_path):
    run(examples(page), tmp_path)


def test_the_tutorial_prints_what_it_shows(tmp_path):
    script = []
    shown = []
    for language, text in blocks(TUTORIAL):
        if language == "python":
            script.append(text)
        elif language == "text":
            shown.append(text)
        elif language == "console":
            command, _, output = text.partition("\n")
            script.append(as_python(command))
            shown.append(output)
    assert_printed("".join(shown), run("\n".join(script), tmp_path))


def test_the_readmes_first_command_prints_what_it_shows(tmp_path):
    console = next(text for language, text in blocks(README) if language == "console")
    command, _, output = console.split("$ ")[1].partition("\n")
    arguments = shlex.split(command.partition("holdall ")[2].replace("examples/", shlex.quote(f"{ROOT}/examples/")))
    # Each request has the date, whose size differs by a token from one day to another.
    script = f"""
import datetime
from holdall import cli, clock
clock.today = clock.local_day = lambda *_: datetime.date(2027, 1, 2)
cli.main({arguments!r})
"""
    assert_printed(output, run(script, tmp_path))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^(`{3,}).*?^\1$|`[^`\n]*`", "", read(page), flags=re.MULTILINE | re.DOTALL)
    broken = []
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({name(page)})" not in read(README)] == []


def test_every_policy_field_is_described():
    reference = read(ROOT / "docs/context-reference.md")
    assert [field.name for field in fields(holdall.Policy) if f"`{field.name}`" not in reference] == []


def test_the_python_reference_is_current():
    assert read(api.PAGE) == api.page(), "Run python -m tests.manual.api"


def test_every_public_name_has_a_docstring():
    bare = []
    for path in api.public_paths():
        thing = api.find(path)
        members = [member for member in api.members(thing).values() if not api.is_field(member)]
        bare += [each.path for each in [thing, *members] if not each.docstring]
    assert bare == []


def test_the_python_reference_has_every_name_that_is_exported_or_shown():
    wanted = {f"holdall.{exported}" for exported in holdall.__all__}
    for page in PAGES:
        text = read(page)
        for module, names in re.findall(r"^from (holdall[\w.]*) import (.+)", text, re.MULTILINE):
            wanted |= {f"{module}.{imported}" for imported in names.split(", ")}
        wanted |= set(re.findall(r"`(holdall(?:\.\w+){2,})(?:\(.*?\))?`", text))
    listed = {api.find(path).path for path in api.public_paths()}
    assert sorted(path for path in wanted if api.exists(path) and api.find(path).path not in listed) == []
