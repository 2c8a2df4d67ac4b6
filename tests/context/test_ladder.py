import json
import re
from itertools import pairwise

import pytest

from holdall import Context, Media, Policy, Workspace
from holdall.errors import Conflict, ContextTooLarge, InvalidInput, StorageError
from holdall.events import Cleared, HandedOff, Notice, Offloaded
from holdall.messages import ToolCall, assistant, result, user
from holdall.testing import call
from tests.support.conversations import check_pairs, read_back, shown, step, text, true_size, turn


@pytest.fixture
def events():
    return []


@pytest.fixture
def context(ws, events):
    context = Context(ws, "s", 32_000, on_event=events.append)
    context.add(user("Work through the documents."))
    return context


def of(events, kind):
    return [event for event in events if isinstance(event, kind)]


def test_a_large_result_becomes_a_preview_with_shape_and_path(context, events):
    table = "day,north,south,west\n" + text("numbers", 3000)
    step(context, table)
    preview = context.prepare().messages[-1].text
    assert "CSV with 3,000 records" in preview
    assert "Columns: day DECIMAL, north DECIMAL" in preview
    assert table[-20:] in preview
    assert read_back(context, preview) == table
    assert of(events, Offloaded)[0].path in preview


def test_a_list_of_blocks_and_a_huge_paste_are_offloaded_too(context, ws):
    big = text("english", 3000)
    messages = [
        {
            "role": "assistant",
            "tool_calls": [{"id": "a", "type": "function", "function": {"name": "f", "arguments": ""}}],
        },
        {
            "role": "tool",
            "tool_call_id": "a",
            "content": [{"type": "text", "text": big}, {"type": "text", "text": "z"}],
        },
        {"role": "user", "content": f"Sum this up:\n{big}\nIn French, please."},
    ]
    context.add(*messages)
    request = context.prepare()
    assert true_size(request) < 4_000
    assert "Sum this up" in shown(request)
    assert "In French, please." in shown(request)
    assert ws.session("s").export()[1:] == messages


@pytest.mark.parametrize("id_", ["", "call_0", "../" * 700])
def test_results_under_one_id_get_files_of_their_own(context, id_):
    for mark in ("north", "south"):
        asked = ToolCall(id_, "fetch", "{}")
        context.add(assistant(asked), result(asked, mark + text("english", 2000)))
    request = context.prepare()
    check_pairs(request)
    assert [read_back(context, m.text)[:5] for m in request.messages if m.role == "tool"] == ["north", "south"]


def test_clearing_comes_in_batches_and_keeps_the_prefix_between_them(context, events):
    requests = [step(context, text("english", 60, number)) for number in range(70)]
    cleared = of(events, Cleared)
    assert len(cleared) >= 2
    assert all(event.count >= 4 for event in cleared)
    broken = sum(b.messages[: len(a.messages)] != a.messages for a, b in pairwise(requests))
    assert len(cleared) <= broken <= len(cleared) + len(of(events, HandedOff))
    assert text("english", 60, 0) in read_back(context, requests[-1].messages[2].text)


def test_text_that_the_history_escapes_is_restored_exactly(context):
    step(context, exact := text("numbers", 40).replace("\n", "\r\n") + "\x1b[0m\ud83d")
    for number in range(30):
        request = step(context, text("english", 80, number))
    assert read_back(context, request.messages[2].text) == exact


def test_bulky_arguments_are_cleared_and_small_results_are_not(context):
    step(context, "Saved.", name="save", path="a.md", content=(body := text("english", 80, -1)))
    for number in range(30):
        request = step(context, text("english", 80, number))
    arguments = json.loads(request.messages[1].calls[0].arguments)
    assert arguments["path"] == "a.md"
    assert json.dumps(body) in read_back(context, arguments["content"])
    assert request.messages[2].text == "Saved."


def test_a_model_that_restores_gets_more_room(ws):
    def clears(session, **arguments):
        events = []
        context = Context(ws, session, 200_000, policy=Policy(working_budget=8_000), on_event=events.append)
        context.add(user("Go."))
        for number in range(60):
            step(context, text("english", 50, number), **(arguments if number % 3 == 0 else {}))
        return len(of(events, Cleared))

    assert clears("b", name="read_file", file_path="/conversation_history/b/0001.md") < clears("a")


def test_a_loaded_skill_survives_clearing_and_cuts(context, events):
    body = "Third step: warm the pot.\n" + text("english", 30)
    step(context, body, name="read_file", file_path="/skills/tea/SKILL.md")
    for number in range(90):
        request = step(context, text("english", 80, number), thought=text("english", 50, number))
        assert body in shown(request)
    assert len(of(events, HandedOff)) >= 2


def test_unseen_results_that_cannot_fit_become_previews(context):
    outputs = [text("english", 300, number) for number in range(12)]
    step(context, *outputs)
    request = context.prepare()
    assert true_size(request) < 28_000
    for output, message in zip(outputs, request.messages[2:], strict=True):
        assert message.text == output or read_back(context, message.text) == output


def test_a_round_that_can_never_fit_does_not_end_the_conversation(ws):
    context = Context(ws, window=6_000)
    context.add(user("Look up every one."))
    step(context, *[f"value {number}" for number in range(400)])
    request = context.prepare()
    assert true_size(request) < 6_000
    assert "Look up every one." in shown(request)


def test_a_prompt_that_cannot_fit_is_named(ws):
    context = Context(ws, "s", 8_000, instructions=text("english", 600))
    context.add(user("Hello"))
    with pytest.raises(ContextTooLarge, match=r"largest part is the instructions.*kept in /conversation_history/s"):
        context.prepare()


def test_a_nearly_full_prompt_does_not_hand_off_at_every_step(ws, events):
    context = Context(ws, "s", 32_000, instructions=text("english", 1500), on_event=events.append)
    context.add(user("Go."))
    for _ in range(60):
        assert true_size(step(context, "ok", thought=text("english", 4))) < 32_000
    assert 1 <= len(of(events, HandedOff)) <= 6


def test_pointers_do_not_pile_up_in_a_large_window(ws):
    context = Context(ws, window=1_000_000, policy=Policy(working_budget=2_000, max_cleared=20))
    context.add(user("Go."))
    assert max(len(step(context, text("english", 20, number)).messages) for number in range(150)) < 70


def test_broken_pairs_are_mended_only_in_the_request(context, ws):
    lost, other = call("send"), call("look")
    context.add(assistant(lost, other), result(other, "seen"), user("Well?"), result(call("x"), "stray"))
    request = context.prepare()
    check_pairs(request)
    assert "outcome is unknown" in request.messages[2].text
    assert request.messages[-1].text == "stray"
    assert len(ws.session("s").export()) == 5


def test_media_is_counted_as_media_and_kept_under_its_byte_budget(ws):
    context = Context(ws, "s", 200_000, policy=Policy(media_bytes=3_500_000))
    context.add(user("Look."))
    images = [Media("image/png", bytes([number]) * 1_000_000) for number in range(8)]
    for image in images:
        asked = call("screenshot")
        context.add(assistant(asked), result(asked, image))
        request = context.prepare()
        assert request.tokens < 12_000
        assert request.messages[-1].media[0].data == image.data
        assert sum(len(media.data) for message in request.messages for media in message.media) <= 3_500_000
    path = re.search(r"/\S+\.png", request.messages[2].text)[0]
    assert ws.files.read(path) == images[0].data


def test_skills_and_memory_are_fresh_on_every_call(context, tmp_path, events):
    first = context.prepare()
    assert context.prepare() == first
    (tmp_path / "skills/tides").mkdir(parents=True)
    (tmp_path / "skills/tides/SKILL.md").write_text("---\nname: tides\ndescription: Reads tide tables.\n---\nBODY\n")
    (tmp_path / "memories").mkdir(exist_ok=True)
    (tmp_path / "memories/AGENTS.md").write_text("- Quote prices in yen.\n")
    instructions, menu, memory = context.prepare().system
    assert (instructions,) == first.system
    assert "Reads tide tables." in menu
    assert "BODY" not in menu
    assert "in yen" in memory
    assert Notice("New skill: tides") in events


@pytest.mark.parametrize("kind", ["english", "hindi"])
def test_another_process_sends_the_same_request(context, tmp_path, kind):
    for number in range(45):
        step(context, text(kind, 60, number), thought=text(kind, 25, number))
        if number % 4 == 0:
            ours, theirs = context.prepare(), Context(Workspace(tmp_path), "s", 32_000).prepare()
            assert (theirs.system, theirs.messages) == (ours.system, ours.messages)


def test_resuming_reads_only_the_live_part(context, tmp_path):
    for number in range(150):
        step(context, text("english", 80, number), thought=text("english", 30, number))
    ours = context.prepare()
    parts = sorted((tmp_path / "conversation_history/s").glob("0*.md"))
    assert len(parts) > 8
    for part in parts[1:-3]:
        part.write_text('<!-- holdall:part {"format":99} -->\n')  # reading one would raise
    assert Context(Workspace(tmp_path), "s", 32_000).prepare().messages == ours.messages


def test_a_secret_blanked_by_hand_leaves_the_window(context, tmp_path):
    turn(context, "My password is hunter2.")
    part = tmp_path / "conversation_history/s/0001.md"
    part.write_text(part.read_text().replace("hunter2", "XXX"))
    context.add(user("Go on."))
    assert "hunter2" not in shown(context.prepare())


def test_a_second_writer_is_refused_and_then_sees_the_truth(context, ws):
    other = Context(ws, "s")
    other.add(assistant("From the other."))
    with pytest.raises(Conflict):
        context.add(assistant("From the first."))
    assert [message.text for message in context.prepare().messages][1:] == ["From the other."]


def test_nothing_leaves_the_window_unless_it_is_stored(context, tmp_path):
    (tmp_path / "large_tool_results").write_text("in the way")
    asked = call("fetch")
    context.add(assistant(asked))
    with pytest.raises(StorageError, match="large_tool_results"):
        context.add(result(asked, text("english", 3000)))
    with pytest.raises(StorageError, match="large_tool_results"):
        context.prepare()
    (tmp_path / "large_tool_results").unlink()
    assert read_back(context, context.prepare().messages[-1].text) == text("english", 3000)


@pytest.mark.parametrize("setting", [{"handoff_at": 85}, {"working_budget": -1}, {"page": "big"}])
def test_a_bad_policy_is_refused(setting):
    with pytest.raises(InvalidInput, match=next(iter(setting))):
        Policy(**setting)
