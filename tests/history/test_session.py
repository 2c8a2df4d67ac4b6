"""Conversations as their files: long ones, edited ones, and ones with two writers."""

import base64
import json
import re
from dataclasses import replace
from functools import partial
from threading import Event

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdall import Agent, Workspace
from holdall.errors import Conflict, InvalidInput
from holdall.history.parts import PART_BYTES
from holdall.history.reading import PartOutline, next_part
from holdall.messages import Media, ToolCall, assistant, result, user
from holdall.testing import ScriptedModel
from tests.support.client_files import all_bytes

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(b"\x89PNG").decode()}}


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


@pytest.fixture
def part(tmp_path):
    return tmp_path / "conversation_history/a/0001.md"


def test_large_texts_and_media_get_files_and_export_whole(ws, tmp_path):
    call = {"id": "../1", "type": "function", "function": {"name": "pull", "arguments": "{not json"}}
    large = [{"type": "text", "text": "é\r\n" * 100_000}, IMAGE, {"type": "text", "text": "\ud800end"}]
    messages = [
        {"role": "user", "content": large, "name": "ana", "timestamp": "2026-01-05T09:00:00"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "../1", "content": "row\n" * 100_000},
    ]
    ws.session("a").extend(messages)
    assert Workspace(tmp_path).session("a").export() == messages
    assert [info.size < 10_000 for info in ws.files.walk("/conversation_history/a")] == [True, True]


def test_parts_are_bounded_and_numbers_run_on(ws):
    messages = said(*(f"{n} " + "word " * 4000 for n in range(30)))
    for start in range(0, 30, 4):
        ws.session("a").extend(messages[start : start + 4])
    sizes = [info.size for info in ws.files.list("/conversation_history/a")]
    assert len(sizes) == 5 and max(sizes) < PART_BYTES + 21_000
    assert [record.number for record in ws.session("a").records()] == list(range(1, 31))
    assert ws.session("a").export() == messages


def test_one_bad_message_adds_none(ws):
    session = ws.session("a")
    for bad in ({"role": "narrator"}, {"role": "user", "content": "x", "tags": {1}}):
        with pytest.raises(InvalidInput):
            session.extend([*said("lost"), bad])
    session.extend(said("kept"))
    assert session.export() == said("kept")


@given(st.text(min_size=1, max_size=15) | st.sampled_from(["..", ".", "a/b", "../x", "%2E", "C:\\a", "a b", "\ud800"]))
def test_any_name_is_one_folder(name):
    ws = Workspace("memory://")
    ws.session(name).extend(said("hello"))
    assert ws.sessions() == [name]


def test_writing_goes_on_after_a_torn_record(ws, part, caplog):
    ws.session("a").extend(said("one", "two 猫"))
    part.write_bytes(part.read_bytes()[:-25])
    ws.session("a").extend(said("three"))
    assert ws.session("a").export() == said("one", "three")
    assert "0001.md, line" in caplog.text


@pytest.mark.parametrize("blank", [b"", b"[removed]", b"*******"])
@pytest.mark.parametrize("windows", [False, True])
def test_a_secret_blanked_under_a_live_writer_stays_blanked(ws, part, blank, windows):
    session = ws.session("a")
    session.extend(said("The key is hunter2.", "```\nkey=hunter2\n```"))
    edited = part.read_bytes().replace(b"hunter2", blank)
    part.with_suffix(".new").write_bytes(
        b"\xef\xbb\xbf" + edited.replace(b"\n", b"\r\n").strip() if windows else edited
    )
    part.with_suffix(".new").replace(part)
    session.extend(said("next"))
    assert session.export() == said(f"The key is {blank.decode()}.", f"```\nkey={blank.decode()}\n```", "next")
    assert session.log.edited


def test_a_record_or_an_attachment_deleted_by_hand_leaves_the_rest(ws, part, tmp_path):
    ws.session("a").extend(said("one", "x" * 300_000, "three"))
    text = part.read_text()
    part.write_text(text[: text.index("<!-- holdall:user")] + text[text.index('<!-- holdall:user {"n":2') :])
    ws.storage.delete("/large_tool_results/a")
    (part.parent / "0001.md~").write_text(text)
    lost, kept = ws.session("a").export()
    assert "does not exist" in lost["content"]
    assert kept["content"] == "three"


@pytest.mark.parametrize("before", [[], said("one"), said("x" * PART_BYTES)], ids=["new", "open part", "full part"])
@pytest.mark.parametrize("kind", ["local", "memory"])
def test_two_writers_never_interleave(before, kind, tmp_path):
    ws = Workspace(tmp_path if kind == "local" else "memory://")
    ws.session("a").extend(before)
    first, second = ws.session("a"), ws.session("a")
    first.stage(user("first"))
    second.stage(user("second"))
    first.log.flush()
    with pytest.raises(Conflict, match="Another writer"):
        second.log.flush()
    second.extend(said("again"))
    assert ws.session("a").export() == before + said("first", "again")


def test_a_writer_whose_conversation_was_deleted_does_not_bring_it_back(ws):
    session = ws.session("a")
    session.extend(said("private"))
    ws.storage.delete(session.folder)
    with pytest.raises(Conflict):
        session.extend(said("more"))
    assert not session.exists()


def test_a_conversation_records_its_parent_whatever_its_name(ws):
    ws.session("report").child("helper").extend(said("one"))
    ws.session("report~2").extend(said("one"))
    assert ws.session("helper").parent == "report"
    assert ws.session("report~2").parent is None


def test_an_attachment_that_is_no_image_keeps_its_name(ws):
    record = ws.session("a").stage(user(Media("application/octet-stream", b"a,b\n", name="C:\\Q1/my sales.CSV")))
    assert re.fullmatch(r"/conversation_history/a/media/my_sales-\w{16}\.csv", record.message.media[0].path)


def test_records_after_a_number_come_from_the_last_parts(ws, part):
    ws.session("a").extend(said(*["x" * PART_BYTES] * 3, "four"))
    part.write_bytes("spoiled".encode("utf-16"))
    assert [record.number for record in ws.session("a").log.after(2)] == [3, 4]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (r'{"to":  "x\nana\u0040example.com", "n": 1.0}', r'{"to":  "x\n[hidden]", "n": 1.0}'),
        ('{"card": 4111111111111111, "n": 1}', '{"card": "[hidden]", "n": 1}'),
        ('{"password": "hunter2", "n": 1}', '{"password": "[hidden]", "n": 1}'),
        ("{ana@example.com", "{[hidden]"),
    ],
)
def test_redaction_sees_through_escapes_and_leaves_arguments_valid(arguments, expected):
    ws = Workspace("memory://", redact=partial(re.sub, r'\b\w+@example\.com|\d{16}|"password": "\w+"', "[hidden]"))
    attached = Media("text/csv", b"ana@example.com,caf\xe9\n")
    ws.session("a").extend([assistant(ToolCall("1", "send", arguments)), user(attached)])
    asked, attachment = ws.session("a").messages()
    assert asked.calls[0].arguments == expected
    assert attachment.media[0].data == b"[hidden],caf\xe9\n"


@given(st.text(max_size=8), st.sampled_from(["\n", "\t", "\u2028", '"', " "]), st.integers(0, 2), st.booleans())
@settings(derandomize=True, max_examples=40, deadline=None)
def test_redaction_sees_through_the_escapes_of_a_result(before, gap, depth, is_cut):
    ws = Workspace("memory://", redact=partial(re.sub, r"\b\d{3}-\d{2}-\d{4}\b|\w+@example\.com", "[hidden]"))
    value = {"note": f"{before}{gap}123-45-6789{gap}ana@example.com"}
    for _ in range(depth):
        value = [json.dumps(value)]
    text = json.dumps(value)[2 if is_cut else 0 :]
    ws.session("a").extend([result(ToolCall("1", "pull", "{}"), text)])
    (stored,) = ws.session("a").messages()
    assert stored.text.count("[hidden]") == 2
    assert is_cut or json.loads(stored.text)


@pytest.mark.parametrize(
    ("given_text", "stored_text"),
    [
        ('{"a@example.com": {"card": 4111111111111111, "sum": 1.10}}', '{"[x]": {"card": "[x]", "sum": 1.10}}'),
        ('{"n":4111111111111111}\n{"n":1}\n', '{"n":"[x]"}\n{"n":1}\n'),
        (r'{"code": "import pytest\n@pytest.fixture\n"}', r'{"code": "import pytest\n@pytest.fixture\n"}'),
        (r"CORP\nancy", r"CORP\[x]"),
    ],
)
def test_redaction_changes_no_more_of_json_than_the_secret(given_text, stored_text):
    ws = Workspace("memory://", redact=partial(re.sub, r"\w+@\w+\.\w+|\d{16}|\bnancy\b", "[x]"))
    ws.session("a").extend([result(ToolCall("1", "pull", "{}"), given_text)])
    assert next(ws.session("a").messages()).text == stored_text


def test_redaction_reaches_names_urls_utf_16_and_descriptions_of_tools(tmp_path):
    def mail() -> None:
        """Write to ana@example.com."""

    ws = Workspace(tmp_path, redact=partial(re.sub, r"\w+@example\.com", "[email]"))
    linked = Media("image/png", b"", url="https://example.org/a.png?for=ana@example.com")
    sheet = Media("text/csv", "to\nana@example.com\n".encode("utf-16"), name="a.csv")
    ws.session("a").extend([replace(user("Look", linked, sheet), name="ana@example.com")])
    Agent(ScriptedModel(["Seen."]), ws, tools=[mail]).run("And?", "a")
    assert b"ana@" not in all_bytes(tmp_path).replace(b"\0", b"")
    assert next(ws.session("a").messages()).media[0].data.decode("utf-16") == "to\n[email]\n"


def test_an_outline_tells_who_says_each_line(ws, part):
    asked = ToolCall("1", "fetch", "{}")
    ws.session("a").extend(
        [user("Hello"), assistant("Wait", asked), result(asked, "Page" + " " * PART_BYTES), user("")]
    )
    lines = part.read_text().split("\n")
    outline = PartOutline(part.read_text(), "/conversation_history/a/0001.md")
    speakers = {line.strip(): outline.speaker(number) for number, line in enumerate(lines, 1)}
    assert [speakers[text] for text in ("Hello", "Wait", "{}", "Page")] == [
        "user",
        "assistant",
        "call of fetch",
        "result of fetch",
    ]
    assert outline.bookkeeping == {number for number, line in enumerate(lines, 1) if line.startswith("<!--")}
    assert next_part(ws.files, "/conversation_history/a/0001.md") == "/conversation_history/a/0002.md"


def test_an_edit_of_a_file_that_two_texts_share_loses_no_character(ws, tmp_path):
    ws.session("a").extend([user("hunter2 " + "x" * 300_000, "second")])
    (file,) = tmp_path.glob("large_tool_results/a/*")
    file.write_bytes(file.read_bytes().replace(b"hunter2 ", b"? "))
    assert next(ws.session("a").messages()).text == "? " + "x" * 300_000 + "\nsecond"


def test_a_holder_can_be_asked_to_stop(ws):
    asked = Event()
    assert not ws.session("a").ask_to_stop()
    with ws.session("a").hold(on_stop=asked.set):
        assert ws.session("a").ask_to_stop()
        assert asked.wait(10)
