"""Odd histories, failures halfway, and steering at awkward moments."""

import json
import re
from dataclasses import replace

import pytest

from holdall import Agent, Context, Policy
from holdall.context import past_calls
from holdall.errors import InvalidInput
from holdall.events import Offloaded
from holdall.messages import Media, Message, Usage, assistant, result, user
from holdall.testing import ScriptedModel, call
from tests.support.conversations import check_pairs, shown, step, text, true_size, turn

PICTURE = Media("image/png", b"\x89PNG picture")


def test_a_revoked_permission_leaves_although_it_came_before_the_first_message(ws):
    context = Context(ws, "s")
    context.set_state("send_mail", "granted")
    context.pin("Spend freely.")
    turn(context, "Hello.")
    context.set_state("send_mail", None)
    context.unpin("Spend freely.")
    turn(context, "Go on.")
    context.compact()
    seen = shown(context.prepare())
    assert "granted" not in seen
    assert "Spend freely." not in seen


def test_many_pins_do_not_displace_the_first_message(ws):
    context = Context(ws, "s")
    for number in range(6):
        context.pin(f"Rule {number}")
    turn(context, "Hello.")
    turn(context, "Go on.")
    context.compact()
    assert context.prepare().messages[0].text == "Hello."


def test_compacting_after_a_pin_does_not_reopen_the_finished_task(ws):
    agent = Agent(ScriptedModel(["Hi.", "Paid."]), ws)
    agent.run("Hello.", "s")
    agent.run("Pay the bill.", "s")
    agent.context("s").pin("Be brief.")
    agent.context("s").compact()
    assert agent.resume("s").text == "Paid."


def test_the_agent_cannot_take_over_a_pin_of_the_users(ws):
    context = Context(ws, "s")
    context.pin("Never pay.")
    context.call(call("pin", note="Never pay."))
    assert context.call(call("pin", note="Never pay.", remove=True)).is_error
    assert Context(ws, "s").view.state.pins == {"Never pay.": "user"}


def test_notes_can_shrink_when_they_are_over_the_budget_of_a_smaller_window(ws):
    large = Context(ws, "s", 200_000)
    large.pin(text("english", 200))
    large.set_state("send_mail", "granted")
    Context(ws, "s", 6_000).set_state("send_mail", None)
    assert Context(ws, "s").view.state.state == {}


def test_a_long_narrative_does_not_block_a_smaller_window(ws):
    model = ScriptedModel([], summary=text("english", 2_000))
    large = Context(ws, "s", 200_000, model=model, policy=Policy(summary=8_000))
    for question in ("Hello.", "Never pay.", "Go on."):
        turn(large, question)
    large.compact()
    small = Context(ws, "s", 5_000)
    small.add(user("And now?"))
    seen = shown(small.prepare())
    assert "Never pay." in seen
    assert "And now?" in seen


def test_a_refused_message_costs_none_that_came_before(ws):
    context = Context(ws, "s")
    context.add(user("First."), flush=False)
    with pytest.raises(InvalidInput):
        context.add(assistant("Second."), Message("user", extra={"not JSON": {1}}))
    assert [message.text for message in context.prepare().messages] == ["First."]
    assert ws.session("s").export() == [{"role": "user", "content": "First."}]


def test_a_listener_that_raises_costs_no_result(ws):
    def listener(event):
        if isinstance(event, Offloaded):
            raise RuntimeError("closed")

    def export():
        return "row\n" * 50_000

    with pytest.raises(RuntimeError):
        Agent(ScriptedModel([call("export")]), ws, tools=[export], on_event=listener).run("Go", "s")
    assert ws.session("s").export()[-1]["content"] == export()


def test_images_are_sent_whole_after_an_edit_under_a_live_writer(ws, tmp_path):
    context = Context(ws, "s")
    context.add(user("The key is hunter2.", PICTURE), assistant("Seen."))
    part = tmp_path / "conversation_history/s/0001.md"
    part.write_text(part.read_text().replace("hunter2", "gone"))
    context.add(user("Again."), flush=False)
    first = context.prepare().messages[0]
    assert (first.text, first.media[0].data) == ("The key is gone.", PICTURE.data)


def places(value, path=()):
    inner = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, child in inner:
        yield (*path, key)
        yield from places(child, (*path, key))


def damaged(lines, wrong):
    """The file once for each value in each kind of marker, with that value wrong or missing."""
    seen = set()
    for number, line in enumerate(lines):
        found = re.fullmatch(r"<!-- holdall:(\w+) (.*) -->", line)
        for path in places(json.loads(found[2])) if found and found[1] != "part" else ():
            if (found[1], path) not in seen:
                seen.add((found[1], path))
                holder = meta = json.loads(found[2])
                for key in path[:-1]:
                    holder = holder[key]
                if wrong is ...:
                    del holder[path[-1]]
                else:
                    holder[path[-1]] = wrong
                changed = f"<!-- holdall:{found[1]} {json.dumps(meta)} -->"
                yield "\n".join([*lines[:number], changed, *lines[number + 1 :]])


@pytest.mark.parametrize("wrong", [..., 7, "../x", [[]]])
def test_no_wrong_value_in_a_marker_ends_the_conversation(ws, tmp_path, wrong):
    context = Context(ws, "s", 8_000, policy=Policy(recall=False))
    context.pin("Never pay.")
    context.set_state("mail", "revoked")
    context.add(user("Hello."), assistant("Hi."), user("Be brief."), assistant("Yes."), user("Look."))
    context.compact()
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}}
    function = {"name": "look", "arguments": "{}", "more": 1}
    context.add({"role": "user", "content": [image]})
    context.prepare()
    context.add({"role": "assistant", "tool_calls": [{"id": "a", "function": function}]})
    context.add(result(context.view.pending[0], "row\n" * 9_000, PICTURE))
    context.drop_media("refused", keep_newest=True)
    lines = (part := tmp_path / "conversation_history/s/0001.md").read_text().split("\n")
    for variant in damaged(lines, wrong):
        part.write_text(variant)
        assert ws.session("s").export()
        assert all(past.request().messages for past in past_calls(ws.session("s")))
        context.refresh()
        check_pairs(context.prepare())
        context.compact()


@pytest.mark.parametrize("report", [lambda size, last: size - last, lambda size, last: min(size, 8_192)])
def test_requests_fit_when_a_server_reports_only_a_part(ws, report):
    context, last = Context(ws, "s", 32_000), 0
    context.add(user("Read them all."))
    for number in range(25):
        size = true_size(context.prepare())
        assert size < 28_000
        reply, last = replace(assistant(asked := call("fetch")), usage=Usage(report(size, last))), size
        context.add(reply, result(asked, text("english", 500, number)))


def test_the_users_words_pass_down_a_chain_of_conversations(ws):
    turn(first := Context(ws, "a"), "Never pay.")
    turn(first, "Go on.")
    first.compact()
    (second := Context(ws, "b")).start_from("a")
    for _ in range(3):
        step(second, "A result.")
    second.compact()
    (third := Context(ws, "c")).start_from("b")
    assert "Never pay." in shown(second.prepare())
    assert "Never pay." in shown(third.prepare())


def test_an_interrupt_halfway_through_a_handoff_leaves_the_window_whole(ws):
    def tokenizer(counted):
        if counted.startswith("# Handoff") and not interrupted:
            interrupted.append(True)
            raise KeyboardInterrupt
        return len(counted) // 4

    interrupted, context = [], Context(ws, "s", policy=Policy(tokenizer=tokenizer))
    for question in ("Hello.", "Never pay.", "Go on."):
        turn(context, question)
    with pytest.raises(KeyboardInterrupt):
        context.compact()
    assert context.prepare().messages == Context(ws, "s").prepare().messages
