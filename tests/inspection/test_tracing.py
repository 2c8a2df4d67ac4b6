import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdall import Context, Policy, Workspace
from holdall.context import past_calls
from holdall.context.replay import replay
from holdall.inspection import trace
from holdall.inspection.tracing import as_text
from holdall.messages import Media, Message, Text, ToolCall, assistant, result, user
from holdall.testing import call
from tests.support.conversations import step, text, turn
from tests.support.inspected import busy_run


def check_against_the_requests(ws, name):
    timeline = trace(ws, name)
    for past, traced in zip(past_calls(ws.session(name)), timeline.steps, strict=True):
        contents = [(piece, form) for piece, form in timeline.contents(traced) if piece.record]
        shown = [as_text(item.shown) for item in past.window.opening + past.window.items]
        assert [form.text for _, form in contents if form.state != "cut"] == shown
        assert sum(traced.kinds.values()) == pytest.approx(traced.tokens, abs=4)
        assert all(form.why for _, form in contents if form.state != "whole")
    return timeline


def test_a_busy_run(ws):
    model = busy_run(ws)
    timeline = check_against_the_requests(ws, "busy")
    totals, (child,) = timeline.totals(), timeline.subagents
    assert totals["steps"] == totals["reported"] == sum(request.use_tools for request in model.requests)
    assert totals["lookups"] == {"restore": {"made": 2, "found": 1}, "search": {"made": 2, "found": 1}}
    assert totals["cost"] == pytest.approx(totals["sent"] / 1e6) and round(totals["cache_share"], 2) == 0.8
    assert (child.started_at, child.task, len(child.steps)) == (19, "Count the ships.", 2)
    assert sorted(sizes := [step.without for step in timeline.steps]) == sizes
    fixed = [step.kinds["prompt"] for step in timeline.steps]
    assert max(fixed) < min(fixed) * 1.2


_ids, _texts = st.sampled_from("abc"), st.sampled_from([1, 1, 20, 45, 400]).map(lambda n: text("english", n))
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
        list(replay(Context(ws, "s", 5_000, policy=Policy(recall=False)), messages))
    check_against_the_requests(ws, "s")


def test_memory_is_shown_as_it_was_at_each_step(ws):
    context = Context(ws, "s")
    turn(context, "One.")
    ws.memory.add("Use metres.")
    turn(context, "Two.")
    timeline = trace(ws, "s")
    seen = [any("Use metres." in form.text for _, form in timeline.contents(each)) for each in timeline.steps]
    assert seen == [False, True]


def test_a_deleted_result_and_refused_media(ws):
    context = Context(ws, "s", 8_000)
    context.add(user("Look.", Media("image/png", b"png")))
    step(context, text("english", 900))
    context.drop_media("refused")
    turn(context, "Go on.")
    ws.storage.delete(context.session.results)
    marks = [mark.text for mark in check_against_the_requests(ws, "s").steps[1].marks]
    assert "no longer stored" in marks[0] and "the provider refused" in marks[1]


def test_an_agents_own_search_and_files_are_not_lookups(ws):
    context = Context(ws, "s")
    context.add(user("Go."))
    step(context, "Ten web pages.", name="search", query="ships")
    step(context, "No matches.", name="grep", pattern="x", path="/files")
    step(context, "A file.", name="read_file", file_path="/files/a.md")
    context.add(assistant(lost := call("read_file", file_path="/conversation_history/s/0001.md")), user("Stop."))
    turn(context, f"Never mind {lost.name}.")
    assert not any(each.marks for each in check_against_the_requests(ws, "s").steps)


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
