from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdall import Context, Policy, Workspace
from holdall.context import past_calls
from holdall.inspection import replay, trace
from holdall.inspection.describing import as_text
from holdall.messages import Media, Message, Text, ToolCall, Usage, assistant, result, user
from holdall.testing import call
from tests.support.conversations import step, text, turn
from tests.support.inspected import SUBAGENT_STARTS_AT, busy_run, fetching


def check_against_the_requests(ws, name):
    timeline = trace(ws, name)
    for past, traced in zip(past_calls(ws.session(name)), timeline.steps, strict=True):
        contents = [(piece, form) for piece, form in timeline.contents(traced) if piece.record]
        shown = [as_text(item.shown) for item in past.window.opening + past.window.items]
        assert [form.text for _, form in contents if form.state != "cut"] == shown
        assert sum(traced.kinds.values()) == pytest.approx(traced.tokens, abs=4)
        assert all(form.why for _, form in contents if form.state != "whole")
        rows = sum(form.tokens for _, form in timeline.contents(traced))
        assert rows + traced.unassigned == pytest.approx(traced.tokens, abs=1)
    return timeline


def marks_of(timeline):
    """All but the changes to the prompt."""
    return [mark for traced in timeline.steps for mark in traced.marks if mark.kind != "prompt"]


def test_a_busy_run(ws):
    model = busy_run(ws)
    timeline = check_against_the_requests(ws, "busy")
    totals = timeline.totals()
    assert totals["steps"] == totals["reported"] == sum(request.use_tools for request in model.requests)
    assert totals["lookups"]["restore"] == totals["lookups"]["search"] == {"made": 2, "found": 1}
    assert totals["cost"] == pytest.approx(totals["sent"] / 1e6)
    assert round(totals["cache_share"], 2) == 0.8
    assert all(abs(traced.unassigned) < traced.tokens * 0.1 for traced in timeline.steps)

    sizes_without = [traced.without for traced in timeline.steps]
    assert sizes_without == sorted(sizes_without)
    (child,) = timeline.subagents
    assert (child.started_at, child.task, len(child.steps)) == (SUBAGENT_STARTS_AT, "Count the ships.", 2)


def test_before_a_clearing_the_request_had_only_grown(ws):
    replay(fetching(text("english", 60, seed) for seed in range(20)), 12_000, workspace=ws, session="s")
    steps = trace(ws, "s").steps
    cleared = next(traced for traced in steps if any(mark.kind == "clear" for mark in traced.marks))
    first = next(mark for mark in cleared.marks if mark.saved)
    earlier = steps[cleared.number - 2]
    grown = earlier.tokens + cleared.without - earlier.without
    new_tools = cleared.kinds["prompt"] - earlier.kinds["prompt"]
    assert first.before == pytest.approx(grown + new_tools, rel=0.05)


def test_repeats_noise_and_attachments_are_no_clearings(ws):
    context = Context(ws, "s")
    context.add(user("Look.", Media("text/csv", b"a,b\n1,2\n", name="table.csv")))
    step(context, text("english", 40))
    step(context, text("english", 40))
    step(context, "\x1b[31mred\x1b[0m and more words\n" * 80)
    turn(context, "Go on.")
    timeline = check_against_the_requests(ws, "s")
    totals = timeline.totals()
    assert [totals[state] for state in ("offloaded", "repeated", "tidied", "cleared")] == [1, 1, 1, 0]
    assert [mark.kind for mark in marks_of(timeline)] == ["offload"]


def test_a_query_is_a_lookup_and_a_warning_does_not_hide_an_empty_grep(ws):
    context = Context(ws, "s")
    context.add(user("Go."))
    step(context, "count\n3", name="query", file_path="/large_tool_results/s/a.csv", sql="SELECT 1")
    step(context, "count\n3", name="query", file_path="/files/a.csv", sql="SELECT 1")
    step(context, "[One file was skipped.]\nNo matches.", name="grep", pattern="x")
    turn(context, "Go on.")
    assert [(mark.kind, mark.ok) for mark in marks_of(trace(ws, "s"))] == [("query", True), ("search", False)]


def test_an_import_with_usage_keeps_what_its_messages_do_not_explain_apart(ws):
    first = replace(assistant(call("Task", prompt="Count the ships.")), usage=Usage(20_000))
    ws.session("s").extend([user("Go."), first, result(first.calls[0], "Five.")])
    ws.session("s").extend([replace(assistant("Five."), usage=Usage(size)) for size in (50_000, 25_000)])
    ws.session("helper", parent="s").extend([user("Count the ships."), assistant("Five.")])
    ws.session("s~no-child").extend([user("Hello."), assistant("Hello.")])
    timeline = check_against_the_requests(ws, "s")
    assert timeline.steps[0].kinds["user"] < 20
    assert timeline.steps[0].unassigned > 19_900
    assert {traced.kinds["prompt"] for traced in timeline.steps} == {timeline.steps[0].unassigned}
    assert [(mark.before, mark.after) for mark in marks_of(timeline)] == [(50_000, 25_000)]
    assert [(child.name, child.started_at) for child in timeline.subagents] == [("helper", 1)]


_ids = st.sampled_from("abc")
_texts = st.sampled_from([1, 1, 20, 45, 400]).map(lambda lines: text("english", lines))
_messages = st.one_of(
    _texts.map(user),
    _texts.map(assistant),
    st.lists(_ids, min_size=1, max_size=3).map(lambda ids: assistant(*(ToolCall(i, "fetch", "{}") for i in ids))),
    st.builds(lambda i, said: result(ToolCall(i, "fetch", "{}"), said), _ids, _texts),
    st.just(Message("system", (Text("Be brief."),))),
)


@given(st.lists(_messages, min_size=8, max_size=30), st.booleans())
def test_any_conversation_shows_what_its_requests_held(tmp_path_factory, messages, imported):
    ws = Workspace(f"memory://{tmp_path_factory.mktemp('any').name}")
    if imported:
        ws.session("s").extend(messages)
    else:
        replay(messages, 5_000, policy=Policy(recall=False), workspace=ws, session="s")
    check_against_the_requests(ws, "s")


def test_memory_is_shown_as_it_was_at_each_step(ws):
    ws.memory.add("Be brief.")
    context = Context(ws, "s")
    turn(context, "One.")
    ws.memory.add("Use metres.")
    turn(context, "Two.")
    timeline = trace(ws, "s")
    seen = [any("Use metres." in form.text for _, form in timeline.contents(each)) for each in timeline.steps]
    assert seen == [False, True]
    changes = {piece.who: [form.step for form in piece.forms] for piece in timeline.prompt}
    assert changes == {"tools": [1], "instructions": [1], "skills menu": [], "memory": [1, 2]}


def test_a_deleted_result_and_refused_media(ws):
    context = Context(ws, "s", 8_000)
    context.add(user("Look.", Media("image/png", b"png")))
    step(context, text("english", 900))
    context.drop_media("refused")
    turn(context, "Go on.")
    ws.storage.delete(context.session.results)
    marks = [mark.text for mark in marks_of(check_against_the_requests(ws, "s"))]
    assert "no longer stored" in marks[0]
    assert "the provider refused" in marks[1]


def test_an_agents_own_search_and_files_are_not_lookups(ws):
    context = Context(ws, "s")
    context.add(user("Go."))
    step(context, "Ten web pages.", name="search", query="ships")
    step(context, "No matches.", name="grep", pattern="x", path="/files")
    step(context, "A file.", name="read_file", file_path="/files/a.md")
    context.add(assistant(call("read_file", file_path="/conversation_history/s/0001.md")), user("Stop."))
    turn(context, "Never mind the call that has no result.")
    assert not marks_of(check_against_the_requests(ws, "s"))


def test_a_conversation_that_its_caller_edited(ws):
    context = Context(ws, "s")
    first, answer, wrong = context.add(user("One."), assistant("Yes."), user("Tow."))
    (reply,) = context.add(assistant("What?"))
    (right,) = context.add(user("Two."))
    context.revise(
        {r.number: r.path for r in (first, answer)}, [wrong.number, reply.number], {right.number: right.path}
    )
    context.add(assistant("Fine."))
    timeline = check_against_the_requests(ws, "s")
    cut = [(piece.record, form.why) for piece, form in timeline.contents(timeline.steps[-1]) if form.state == "cut"]
    assert cut == [(record.number, "the caller edited the conversation") for record in (wrong, reply)]
    assert timeline.totals()["handoffs"] == 0
