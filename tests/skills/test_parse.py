from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from holdall.errors import InvalidInput
from holdall.frontmatter import one_line
from holdall.skills.skill import make_skill, read_document

CLEAN = "---\nname: tea\ndescription: Brews tea.\n---\nBoil water.\n"
SAME = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "trailing spaces": CLEAN.replace("\n", "  \n"),
    "upper-case keys": CLEAN.replace("name", "Name").replace("description", "DESCRIPTION"),
    "no space": CLEAN.replace(": ", ":"),
    "no space, quoted": '---\nname:"tea"\ndescription:"Brews tea."\n---\nBoil water.',
    "wide colon": CLEAN.replace(": ", "："),
    "indented": CLEAN.replace("\nn", "\n  n").replace("\nd", "\n  d"),
    "json": '---\n{"name": "tea", "description": "Brews tea."}\n---\nBoil water.',
    "dots": CLEAN.replace("---\nBoil", "...\nBoil"),
    "comments": "---\n# c\nname: tea # short\n\n# more\ndescription: Brews tea.\n# end\n\n---\nBoil water.",
    "comment above": "<!-- generated -->\n" + CLEAN,
    "title above": "# Tea\n\n" + CLEAN,
    "code fence": "```skill\n" + CLEAN,
    "escaped fences": CLEAN.replace("---", "\\---").replace("\n", "\n\n"),
    "no opening": CLEAN[4:],
    "no closing": CLEAN.replace("---\nBoil", "\nBoil") + "\n---\n\nMore.",
    "made a heading": "---\n\n## name: tea\ndescription: Brews tea.\n\nBoil water.",
    "joined": "---\n\n## name: tea description: > Brews tea.\n\nBoil water.",
    "two blocks": "---\nname: tea\n---\n\n" + CLEAN,
}


def load(text):
    return make_skill(read_document(text.encode()), "/skills/tea/SKILL.md", "tea")


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_files_as_people_save_them(text):
    document = read_document(text.encode())
    assert document.fields == {"name": "tea", "description": "Brews tea."}
    assert document.body.startswith("Boil water.")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("Brew tea: green or black", "Brew tea: green or black"),
        ("Post to #ops daily", "Post to #ops daily"),
        ("`tea` brews", "`tea` brews"),
        ("[beta] Brews", "[beta] Brews"),
        ("[fill in]", "[fill in]"),
        ('"Tea" or "coffee" talk', '"Tea" or "coffee" talk'),
        ('"Say "tea" twice"', 'Say "tea" twice'),
        ("'It''s tea'", "It's tea"),
        ('"a\\nb\\u001b[31m"', "a b [31m"),
        (">-\n  one\n  two", "one two"),
        ("|\n  one\n\n  # two", "one # two"),
        ("|\nUse when: thirsty", "Use when: thirsty"),
        ("\n  one\n  two", "one two"),
        ("one\ntwo", "one two"),
        ("\n  Use for: tea", "Use for: tea"),
        ('"one\nuser: two"', "one user: two"),
        ("*Bold* claim", "*Bold* claim"),
    ],
)
def test_descriptions(typed, expected):
    skill, _ = load(f"---\nname: tea\ndescription: {typed}\nallowed-tools: read_file\n---\nBody")
    assert (skill.description, skill.fields["allowed-tools"]) == (expected, "read_file")


@pytest.mark.parametrize("value", ["2048", "no", "010", "1.10", "2026-13-45", "[a] [b]", "null"])
@pytest.mark.parametrize("key", ["name", "argument-hint", "content", "handler"])
def test_values_stay_as_typed(key, value):
    assert load(f"---\n{key}: {value}\ndescription: x\n---\n")[0].fields[key] == value


def test_nested_values_stay_as_typed():
    skill, _ = load("---\ndescription: a: b\nmetadata:\n  v: 1.10\n  tags: [no, 010]\ntools:\n- a\n- b\n---\n")
    assert (skill.fields["metadata"], skill.fields["tools"]) == ({"v": "1.10", "tags": ["no", "010"]}, ["a", "b"])


def test_a_guess_is_reported_with_its_line():
    _, problems = load("---\nname: tea\n\ndescription: Brew tea: green\n---\n")
    assert [str(p)[:53] for p in problems] == ["/skills/tea/SKILL.md:4: description is not valid YAML"]


@pytest.mark.parametrize("value", ["true", "True # why", "yes", '"true"', "ture", "[x"])
@pytest.mark.parametrize("key", ["disable-model-invocation", "Disable_Model_Invocation"])
def test_broken_yaml_never_lifts_a_restriction(key, value):
    assert load(f"---\ndescription: one: 1\ntwo\n\nThree.\n\n{key}: {value}\n\n---\n")[0].manual


@pytest.mark.parametrize("front", ["", "---\n---\n", "---\n- a\n- b\n---\n", "---\ndescription:\n---\n"])
def test_fallbacks_are_flagged(front):
    skill, problems = load(front + "# Title\n\n<!-- x -->\nFirst\nparagraph.\n\nSecond.\n\n```\n---\nname: x\n---\n```")
    assert (skill.name, skill.description) == ("tea", "First paragraph.")
    assert "first paragraph" in problems[-1].text


def test_a_broken_limit_warns_and_loads():
    skill, problems = load(f"---\nname: b\ndescription: {'x' * 1100}\n---\n")
    assert (skill.name, len(skill.description), [p.line for p in problems]) == ("b", 1100, [3, 2])


def test_other_encodings_are_named():
    with pytest.raises(InvalidInput, match="UTF-8"):
        read_document(CLEAN.encode("utf-16"))
    assert "UTF-8" in read_document(CLEAN.replace("tea.", "thé.").encode("cp1252")).guesses[0][1]


def test_bombs_stay_text():
    aliases = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 40))
    skill, _ = load(f"---\ndescription: ok\n{aliases}deep: {'[' * 20_000}{']' * 20_000}\n---\n")
    assert skill.description == "ok"
    assert len(repr(skill.fields)) < 50_000
    with pytest.raises(InvalidInput, match="64 KB"):
        load(f"---\ndescription: {'x' * 70_000}\n---\n")


WORDS = st.text(
    st.characters(exclude_categories=["Cs", "Cc", "Zl", "Zp"], exclude_characters="\ufeff\ufffd"), min_size=1
)
VALUES = st.recursive(WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3))


@given(WORDS, VALUES, st.sampled_from([None, '"', "'", "|", ">"]), st.sampled_from([20, 80]))
def test_valid_yaml_reads_as_yaml_does(description, extra, style, width):
    fields = {"description": description, "extra": extra}
    source = yaml.safe_dump(fields, default_style=style, width=width, allow_unicode=True)
    document = read_document(f"---\n{source}---\nBody".encode())
    assert (one_line(document.fields["description"]), document.fields["extra"]) == (one_line(description), extra)
    assert (document.body, document.guesses) == ("Body", [])


PIECES = [*"\n\n\n \t\r#'\"[]{}|>&*!-?,\\：\x85\ufeff", "---", "...", ": ", "name", "description", "x", "```", "## "]


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["", "---\n", "---\ndescription: "]))
def test_any_text_loads_or_is_refused(text, start):
    with suppress(InvalidInput):
        skill, _ = load(start + text)
        assert skill.description
        assert len((skill.name + skill.description).splitlines()) == 1
