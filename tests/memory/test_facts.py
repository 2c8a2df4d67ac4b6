import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from holdall import Workspace
from holdall.errors import Conflict, InvalidInput

FILE = """---
title: Mine
---
<!-- keep me -->
# Me

## Style
* Short answers.  <!-- since May -->
* A long fact that is
  wrapped by hand.
  * A detail.

```md
## Tools
- not a fact
```

Tools
-----
colour: red
size: large"""
WRAPPED = "* A long fact that is\n  wrapped by hand.\n"
ADDED = FILE.replace("  * A detail.\n", "  * A detail.\n* No emoji.\n")

SAVED_AS = {
    "plain": lambda text: text.encode(),
    "final newline": lambda text: text.encode() + b"\n",
    "windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "mixed endings": lambda text: text.replace("# Me\n", "# Me\r\n").encode(),
    "latin-1": lambda text: text.replace("keep me", "café").encode("latin-1"),
}


def test_the_first_fact_makes_the_file(ws):
    assert ws.memory.read() == ""
    ws.memory.add("Use bullet points.")
    assert ws.memory.add("- use bullet points") is None
    assert ws.memory.read() == "## Notes\n\n- Use bullet points.\n"


@pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(
    ("method", "arguments", "expected"),
    [
        ("add", ("No emoji.", "## STYLE"), ADDED),
        ("add", ("Use uv.", "Tools"), FILE + "\n\n- Use uv."),
        ("add", ("Ada.", "People"), FILE + "\n\n## People\n\n- Ada."),
        ("add", ("Ada.", "Me"), FILE.replace("# Me\n", "# Me\n\n- Ada.\n")),
        ("change", ("short answers", "Long answers."), FILE.replace("Short", "Long")),
        ("change", ("colour: red", "colour: blue"), FILE.replace("red", "blue")),
        ("change", ("A detail.", "More."), FILE.replace("A detail", "More")),
        ("remove", ("A long fact that is wrapped by hand.",), FILE.replace(WRAPPED, "")),
        ("remove", ("size: large",), FILE.removesuffix("\nsize: large")),
    ],
    ids=range(9),
)
def test_every_other_byte_stays_and_undo_is_exact(ws, save, encode, method, arguments, expected):
    path = save(encode(FILE))
    getattr(ws.memory, method)(*arguments)
    assert path.read_bytes() == encode(expected)
    ws.memory.undo()
    assert path.read_bytes() == encode(FILE)


def test_a_file_named_in_lower_case_is_the_one_edited(ws, save):
    path = save("## Notes\n- One.\n", "memories/agents.md")
    ws.memory.add("Two.")
    assert path.read_text() == ws.memory.read() == "## Notes\n- One.\n- Two.\n"


@pytest.mark.parametrize("opening", ["```", "<!--"])
def test_an_unclosed_block_does_not_swallow_the_fact(ws, save, opening):
    save(f"# Me\n\n{opening}\nopen\n")
    ws.memory.add("Seen.")
    assert ws.memory.read() == f"# Me\n\n## Notes\n\n- Seen.\n\n{opening}\nopen\n"


MARKUP = st.lists(
    st.sampled_from([*"#>-*+_=|<`~\\: \n\r\t\x0b\u2028a1.)", "```", "<!--", "-->", "[a]: ", "---", "<div>", "~~~"]),
    max_size=6,
).map("".join)


@given(st.lists(MARKUP, min_size=5, max_size=5), MARKUP)
def test_model_text_cannot_forge_structure(facts, heading):
    def shape(text):
        return [token.type for token in MarkdownIt().enable("table").parse(text)]

    for fact in facts:
        memory = Workspace("memory://").memory
        try:
            memory.add(fact, heading)
        except InvalidInput:
            assert memory.read() == ""
            continue
        assert shape(memory.read()) == shape("## a\n\n- b\n")
        memory.remove(memory.read().splitlines()[-1])
        assert shape(memory.read()) == shape("## a\n")


def test_a_partial_or_ambiguous_match_changes_nothing(ws, save):
    text = "## A\n- Deploy on Fridays, never in December.\n- Same.\n## B\n- Same.\n"
    save(text)
    with pytest.raises(InvalidInput, match=r"closest.*never in December"):
        ws.memory.change("Fridays", "Mondays")
    with pytest.raises(InvalidInput, match="'A', 'B'"):
        ws.memory.remove("Same.")
    assert ws.memory.read() == text
    ws.memory.remove("Same.", "b")
    assert ws.memory.read() == text.removesuffix("- Same.\n")


@pytest.mark.parametrize(
    ("content", "fact", "cause"),
    [
        (b"", " \n", "empty"),
        (b"", "x" * 2001, "2,000"),
        ("# A".encode("utf-16"), "x", "UTF-8"),
        (b"x\n" * 5_000_001, "x", "10,000,000"),
    ],
    ids=["empty", "long", "utf-16", "large"],
)
def test_bad_input_is_refused_with_its_cause(ws, save, content, fact, cause):
    path = save(content)
    with pytest.raises(InvalidInput, match=cause):
        ws.memory.add(fact)
    assert path.read_bytes() == content
    assert ws.memory.log() == []


def test_a_hand_edit_between_read_and_write_survives(ws, save):
    path, seen = save("- One.\n"), []

    def edit(before):
        if not seen:
            path.write_text("- One.\n- By hand.\n")
        seen.append(before)
        return before + b"- Agent.\n"

    ws.memory.update("/memories/AGENTS.md", edit)
    assert path.read_text() == "- One.\n- By hand.\n- Agent.\n"
    assert len(ws.memory.log()) == 1


def test_a_whole_file_write_needs_the_version_that_was_read(ws, save):
    version = ws.memory.write("/memories/a.md", b"one", None)
    version = ws.memory.write("/memories/a.md", b"two", version)
    path = save("by hand", "memories/a.md")
    for stale in (version, None):
        with pytest.raises(Conflict):
            ws.memory.write("/memories/a.md", b"three", stale)
    assert path.read_text() == "by hand"
    assert len(ws.memory.log()) == 2


@pytest.mark.parametrize("place", ["tmp_path", "minio"])
def test_eight_processes_lose_no_fact(request, place):
    location = os.fspath(request.getfixturevalue(place))
    ws = Workspace(location)
    code = (
        "import sys; from holdall import Workspace; memory = Workspace(sys.argv[1]).memory\n"
        "print(flush=True); input()\n"
        "for n in range(25): memory.add(f'Fact {sys.argv[2]}-{n}.', session=sys.argv[2])"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", code, location, str(n)], **pipes) for n in range(8)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
    facts = ws.memory.read().splitlines()[2:]
    assert sorted(facts) == sorted(f"- Fact {writer}-{n}." for writer in range(8) for n in range(25))
    assert [change.hunks[0].added[-1] for change in reversed(ws.memory.log())] == facts


@pytest.mark.parametrize("gone", ["a", "b", "c wrapped", "d", "e | f", "g", "h"])
def test_each_item_of_a_long_list_is_a_fact_of_its_own(ws, save, gone):
    items = ["- a\n", "- b\n", "- c\nwrapped\n", "- d\n", "- e | f\n", "- g\n", "* h\n"]
    save("".join(items) + "<!--\n- i\n- j\n- k -->\n## Notes\n- l\n- m\n- n\n  ---\n")
    assert ws.memory.add("m") is None
    with pytest.raises(InvalidInput, match="no fact"):
        ws.memory.remove("j")
    assert ws.memory.remove(gone).hunks[0].removed == next(i for i in items if i[2] == gone[0]).splitlines()
