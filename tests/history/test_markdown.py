"""No text can break or forge a record, and no damage takes more than its own record with it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdall.errors import HistoryError, InvalidInput
from holdall.history import Note, markdown
from holdall.messages import Media, Message, Opaque, Text, ToolCall, Usage, user

TRAPS = [
    *("\n", "\r\n", "\r", " ", "\t", "\ufeff", "\0", "\x1b[2J", "\u2028", "\ud83d", "\x85", "\xa0", "é", "猫", "a"),
    *("```", "````", "`", "~~~", "## User", "Calls **", "&#x000A;", "&#x", "&", ";", " -->", "<", "!-- holdall:"),
    *("<!-- holdall:end -->", '<!-- holdall:user {"n":9,"at":""} -->', '<!-- holdall:part {"format":9} -->'),
]
texts = st.text() | st.lists(st.sampled_from(TRAPS), max_size=12).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts, lambda inner: st.lists(inner, max_size=2), max_leaves=3
)
objects = st.dictionaries(texts, values, max_size=2)
maybe = st.none() | texts
parts = st.one_of(
    st.builds(Text, texts, st.none(), st.none(), objects),
    st.builds(Text, texts),
    st.builds(ToolCall, texts, texts, texts, objects),
    st.builds(Media, texts, url=maybe, name=maybe, path=st.none() | st.just("/conversation_history/a/media/1.png")),
    st.builds(Opaque, texts, objects),
)
messages = st.builds(
    Message,
    st.sampled_from(["system", "developer", "user", "assistant", "tool"]),
    st.lists(parts, max_size=3).map(tuple),
    name=maybe,
    timestamp=maybe,
    call_id=maybe,
    is_error=st.booleans(),
    usage=st.none() | st.builds(Usage, st.integers(0, 9), cost=st.sampled_from([None, 0.0, 0.25])),
    extra=objects,
)
entries = st.lists(messages | st.builds(Note, st.just("pin"), objects, texts), min_size=1, max_size=3)


def written(entries):
    records = (markdown.render(n, "2026-01-05T09:00:00Z", entry, {}) for n, entry in enumerate(entries, 1))
    return (markdown.header("title") + "".join(records)).encode()


def read(data):
    damage = []
    return [record.entry for record in markdown.parse(data, "0001.md", damage.append)], damage


@given(entries)
def test_any_entry_comes_back_exactly_however_the_file_is_resaved(entries):
    data = written(entries)
    windows = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
    for resaved in (data, windows, data.replace(b"\n", b"\r"), data.rstrip(), b"\n\n" + data + b"\n\n"):
        assert read(resaved) == (entries, [])


@given(entries)
def test_records_know_their_lines(entries):
    data = written(entries)
    lines = data.decode().splitlines()
    for record in markdown.parse(data, "0001.md", pytest.fail):
        assert lines[record.line - 1].startswith("## ")
        assert lines[record.end] == "<!-- holdall:end -->"


def test_a_record_torn_at_any_byte_is_reported_and_the_rest_kept():
    torn = Message("assistant", (Text("猫 ```"), ToolCall("1", "ls", "{}")))
    start, whole = len(written([user("before")])), written([user("before"), torn])
    after = markdown.render(2, "", user("after"), {}).encode()
    for cut in range(start + len("<!-- holdall:"), len(whole.rstrip())):
        found, damage = read(whole[:cut] + b"\n" + after)
        assert found == [user("before"), user("after")]
        assert damage, whole[start:cut]


@pytest.mark.parametrize(
    "meta",
    ['"n":1e999', '"n":[]', '"name":5', '"extra":[1]', '"usage":{"input":"x"}', '"call":3', '"n":' + "[" * 9999],
    ids=lambda meta: meta[:20],
)
def test_a_marker_with_wrong_values_costs_its_own_record(meta):
    data = written([user("one"), user("two")]).replace(b'Z"}', f'Z",{meta}}}'.encode(), 1)
    found, damage = read(data)
    assert found == [user("two")]
    assert "0001.md, line 4" in damage[0]


@given(entries, st.lists(st.tuples(st.integers(0, 999), st.integers(0, 9), st.sampled_from(TRAPS)), max_size=4))
def test_any_damage_leaves_later_records_whole(entries, edits):
    data = written(entries)
    for at, length, trap in edits:
        at %= len(data)
        data = data[:at] + trap.replace(":9}", ":1}").encode("utf-8", "surrogatepass") + data[at + length :]
    assert read(data + b"\n" + markdown.render(9, "", user("later"), {}).encode())[0][-1] == user("later")


def test_plain_talk_reads_as_plain_markdown():
    assert b"## User \xc2\xb7 2026-01-05 09:00\nHello, *you*.\n<!-- holdall:end -->" in written([user("Hello, *you*.")])


def test_a_file_that_cannot_be_read_says_why():
    with pytest.raises(HistoryError, match="Save it as UTF-8"):
        read(written([user("a")]).decode().encode("utf-16"))
    with pytest.raises(HistoryError, match="Upgrade"):
        read(written([user("a")]).replace(b'"format":1', b'"format":2'))


@pytest.mark.parametrize("entry", [Note("user"), Note("a b"), Note("pin", {"value": {1}}), Message("user", call_id=5)])
def test_what_could_not_be_read_back_is_not_written(entry):
    with pytest.raises(InvalidInput):
        written([entry])
