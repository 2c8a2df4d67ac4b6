import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from holdall.cli.terminal.markdown import Stream, render

CONSOLE = Console(file=io.StringIO(), width=40, force_terminal=True)
FRAGMENTS = [
    *("\x1b", "[2J", "]8;;", "\x07", "\x9b", "\r", "\n", "\n\n", "&#27;", "&#13;", "&#12;", "<http://a.b/%1B%07>"),
    *("[a](", ")", "![a](b)", "```", "`", "> ", "- ", "1. ", "# ", "|a|b|\n|-|-|\n|", "[link=x]", "**", "word ", "\t"),
]


def shown(source):
    return ["".join(segment.text for segment in line) for line in render(source, CONSOLE)]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25))
def test_no_control_character_or_link_gets_through(pieces):
    stream = Stream()
    for source in [*(text for piece in pieces for text in (stream.add(piece), stream.preview())), stream.rest()]:
        for segment in (segment for line in render(source, CONSOLE) for segment in line):
            assert segment.text.replace("\t", "").isprintable() and not (segment.style and segment.style.link)


@pytest.mark.parametrize("size", [1, 3, 50])
def test_the_pieces_do_not_change_what_is_shown(size):
    text = "# Title\r\n\r\nOne\ntwo\n\n1. a\n\n1. b\n   - c\n\n```py\nx\n\ny\n```\n|a|b|\n|-|-|\n|1|2|\n\nEnd\n===\n"
    stream = Stream()
    blocks = [*(stream.add(text[start : start + size]) for start in range(0, len(text), size)), stream.rest()]
    assert sum(map(bool, blocks)) > 1
    assert [line for block in blocks for line in shown(block) if line] == [*filter(None, shown(text))]


def test_nothing_is_dropped():
    text = "List<int> [red]x[/] [a](http://b)\n\n<div>c</div>\n\n[1]: http://d\n\n|h|\n|-|\n|" + "e" * 90 + "|"
    whole = "".join(shown(text))
    assert all(part in whole for part in ("List<int>", "[red]x[/]", "http://b", "<div>c</div>", "http://d"))
    assert whole.count("e") == 90 + "[red]".count("e")
    nested = "".join(shown("- ![a](http://b)\n\n  ```py\n  " + "y" * 90 + "\n  ```"))
    assert nested.count("y") == 90 and "http://b" in nested


def test_the_preview_of_a_long_block_is_its_end():
    stream = Stream()
    for piece in ["```py\n", *(f"# {n}\n" for n in range(5_000))]:
        assert not stream.add(piece)
    assert len(stream.preview()) < 2_100 and shown(stream.preview())[-1] == "# 4999"
    assert len(shown(stream.rest())) == 5_000
