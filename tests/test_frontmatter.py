import subprocess
import sys

import pytest

from holdall import frontmatter


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("typed", [">-\n  Use for: tea,\n  #1", "Use for: tea, #1", '"Use for: tea, #1"'])
def test_a_note_has_the_same_fields_as_a_skill(typed, newline):
    text = f"\ufeff---\nDescription: {typed}\nversion: 1.10\n---\n\nBody.\n".replace("\n", newline)
    document = frontmatter.parse(text)
    assert document == frontmatter.parse(text, expected=True)
    assert document.fields == {"description": "Use for: tea, #1", "version": "1.10"}
    assert text.splitlines()[document.body_line - 1] == "Body."


@pytest.mark.parametrize(
    "text",
    ["Name: Ada\n\n- Tea.\n", "---\n- Tea.\n---\n", "---\nname: Ada\n", "# Me\n---\nname: Ada\n---\n"],
)
def test_a_note_without_a_proper_front_matter_is_all_body(text):
    document = frontmatter.parse(text)
    assert (document.fields, document.body, document.body_line) == ({}, text, 1)


def test_the_library_is_loaded_only_for_a_file_with_front_matter():
    code = """
import sys
from holdall.frontmatter import parse
parse("- A fact.")
assert not {"frontmatter", "yaml"} & set(sys.modules)
parse("---\\na: b\\n---\\n")
assert "frontmatter" in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
