"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from holdall import Policy
from tests.support.provider import Provider

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_EXAMPLE = re.compile(r"(<!-- not run: .+ -->\n)?^```python\n((?s:.*?))^```$", re.MULTILINE)


def name(page):
    return str(page.relative_to(ROOT))


def examples(page):
    return "\n".join(code for skipped, code in _EXAMPLE.findall(page.read_text()) if not skipped)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name)
def test_examples_run_in_an_empty_folder(page, tmp_path):
    (script := tmp_path / "example.py").write_text(examples(page))
    with Provider(window=1_000_000) as provider:
        environment = os.environ | provider.env
        ran = subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert not provider.refused


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^(`{3,}).*?^\1$|`[^`\n]*`", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({name(page)})" not in PAGES[0].read_text()] == []


def test_every_policy_field_is_described():
    reference = (ROOT / "docs/context.md").read_text()
    assert [field.name for field in fields(Policy) if f"`{field.name}`" not in reference] == []
