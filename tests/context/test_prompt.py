"""The fixed part of a request: which tools it offers, the date, and how it is stored."""

import time
from datetime import date
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdall import Agent, Context, Tool, Workspace, clock
from holdall.context import past_request
from holdall.context.snapshots import Snapshot, Snapshots
from holdall.messages import assistant, user
from holdall.request import ToolSpec
from holdall.testing import ScriptedModel, call
from tests.support.conversations import shown, started, step, text, true_size, turn, use


def offered(request):
    return {spec.name for spec in request.tools}


def prepare_and_use(context, name, **arguments):
    context.prepare()
    return use(context, name, **arguments)


def many_tools(count):
    schema = {"type": "object", "properties": {"id": {"type": "string", "description": "The record's id. " * 8}}}
    names = [f"crm__update_{('lead', 'deal', 'note')[number % 3]}_field_{number}" for number in range(count)]
    return [Tool(ToolSpec(name, f"Change {name[12:]}. Needs write access.", schema), lambda id: id) for name in names]


def test_an_empty_workspace_costs_few_tokens_and_hidden_tools_still_run(ws):
    model = ScriptedModel([call("ls", path="/files"), "Done."])
    Agent(model, ws).run("Hello.")
    assert offered(model.requests[0]) == {"write_file", "remember", "task"}
    assert true_size(model.requests[0]) < 500
    assert not model.requests[1].messages[-1].is_error


@pytest.mark.parametrize(
    ("path", "content", "tools"),
    [
        ("/files/a.csv", "a,b", {"read_file", "ls", "glob", "grep", "query", "edit_file", "search"}),
        ("/memories/AGENTS.md", "- Be brief.", {"read_file", "search"}),
        ("/skills/tea/SKILL.md", "---\nname: tea\ndescription: Makes tea.\n---\n", {"read_file"}),
        ("/conversation_history/other/0001.md", "", {"read_file", "grep", "search"}),
    ],
)
def test_what_the_workspace_holds_brings_its_tools(ws, path, content, tools):
    context = Context(ws)
    assert not tools & offered(turn(context, "Hello."))
    ws.storage.write(path, content.encode())
    assert tools <= offered(turn(context, "And now?"))


def test_a_file_that_the_callers_tool_saved_can_be_read_at_once(ws):
    context = Context(ws)
    context.add(user("Go."))
    step(context, "Nothing yet.")
    ws.files.write("/files/orders.csv", b"a,b")
    step(context, "Saved to /files/orders.csv")
    assert "read_file" in offered(context.prepare())


@pytest.mark.parametrize(("steps", "at_once"), [(1, True), (12, False)])
def test_writing_a_file_changes_the_tools_only_while_that_is_cheap(ws, steps, at_once):
    context = started(ws)
    for number in range(steps):
        step(context, text("english", 55, number))
    prepare_and_use(context, "write_file", file_path="/files/a.md", content="A draft.")
    assert ("edit_file" in offered(context.prepare())) == at_once
    context.add(assistant("Done."))
    assert "edit_file" in offered(turn(context, "Change it."))


def test_the_prompt_changes_only_together_with_a_clearing(ws):
    context = started(ws)
    requests = [step(context, text("english", 55, number)) for number in range(100)]
    changes = [(a, b) for a, b in pairwise(requests) if (a.system, a.tools) != (b.system, b.tools)]
    assert [b.messages[: len(a.messages)] == a.messages for a, b in changes] == [False]


def test_a_tool_that_the_instructions_name_is_offered_from_the_start(ws):
    assert "todo" in offered(turn(Context(ws, instructions="Plan with the todo tool."), "Hello."))


def test_nothing_names_a_tool_that_is_excluded(ws):
    context = Context(ws, exclude_tools=["read_file", "grep", "query", "search"])
    context.add(user("Go."))
    step(context, "day,total\n" + "Monday,20\n" * 30_000)
    turn(context, "Thanks.")
    context.compact()
    seen = shown(context.prepare())
    assert not [name for name in ("read_file", "grep", "query") if name in seen]


def test_three_hundred_tools_cost_under_four_thousand_tokens(ws):
    tools = many_tools(300)
    context = Context(ws, "s", 200_000, tools=tools)
    first = turn(context, "Hello.")
    assert true_size(first) < 4_000
    assert all(tool.name in first.system[0] for tool in tools)
    assert tools[4].name in prepare_and_use(context, "load_tools", names=["deal field 4"]).text
    prepare_and_use(context, "load_tools", names=[tools[4].name])
    assert prepare_and_use(context, tools[9].name, id="L-1").text == "L-1"
    turn(context, "Next topic.")
    context.compact()
    assert {tools[4].name, tools[9].name} <= offered(Context(ws, "s", 200_000, tools=tools).prepare())


def test_loaded_tools_stay_within_their_budget(ws):
    tools = many_tools(300)
    context = started(ws, tools=tools)
    for start in range(0, 300, 20):
        prepare_and_use(context, "load_tools", names=[tool.name for tool in tools[start : start + 20]])
    names = offered(context.prepare())
    assert tools[-1].name in names
    assert len(names) < 90


def test_a_few_tools_are_sent_whole(ws):
    tools = many_tools(20)
    names = offered(turn(Context(ws, window=200_000, tools=tools), "Hello."))
    assert {tool.name for tool in tools} <= names
    assert "load_tools" not in names


def test_a_new_day_comes_as_a_note_and_survives_a_handoff(ws, monkeypatch):
    def on(day):
        moment = time.strptime(f"{day} 12", "%Y-%m-%d %H")
        monkeypatch.setattr(time, "gmtime", lambda *_: moment)
        monkeypatch.setattr(clock, "today", lambda timezone=None: date.fromisoformat(day))

    context = Context(ws, "s")
    on("2026-03-02")
    turn(context, "Hello.")
    monday = turn(context, "The parcel left today.")
    on("2026-03-05")
    thursday = turn(context, "It has come.")
    assert "Today is Monday 2026-03-02" in monday.system[0]
    assert (thursday.system, thursday.messages[:3]) == (monday.system, monday.messages)
    assert [message.text for message in thursday.messages[-2:]] == ["[Today is Thursday 2026-03-05.]", "It has come."]
    assert past_request(ws.session("s"), 2) == monday

    turn(context, "Thanks.")
    context.compact()
    resumed = shown(Context(ws, "s").prepare())
    assert "On Monday 2026-03-02:\n- The parcel left today.\nOn Thursday 2026-03-05:\n- It has come." in resumed
    assert "This was written on Thursday 2026-03-05." in resumed


def test_each_remembered_fact_adds_little_to_the_stored_prompts(ws, tmp_path):
    ws.storage.write("/memories/AGENTS.md", "".join(f"- Shop {n} opens at {n % 12}.\n" for n in range(400)).encode())
    context = Context(ws, "s", 200_000)
    requests = []
    for number in range(20):
        ws.memory.add(f"Courier {number} drives van {number * 31}.")
        requests.append(turn(context, "Noted?"))
    sizes = sorted(path.stat().st_size for path in (tmp_path / "conversation_history/s/.prompts").iterdir())
    assert len(sizes) == 20
    assert sum(sizes[:-1]) < sizes[-1]
    assert past_request(ws.session("s"), 15) == requests[14]


sections = st.tuples(*[st.text("ab\n", max_size=12)] * 3)


@given(st.lists(sections, min_size=1, max_size=5))
def test_any_series_of_prompts_reads_back(series):
    session = Workspace("memory://prompts").session()
    snapshots = Snapshots(session)
    names = [None]
    for prompt in series:
        names.append(snapshots.save(Snapshot(prompt), names[-1]))
    assert [Snapshots(session).load(name).sections for name in names[1:]] == series


def test_loading_more_tools_than_fit_does_not_end_the_conversation(ws):
    tools = many_tools(300)
    context = started(ws, 8_000, tools=tools)
    answer = prepare_and_use(context, "load_tools", names=[tool.name for tool in tools[:100]])
    assert "no room for the last" in answer.text
    assert tools[0].name in offered(context.prepare())


def test_a_large_prompt_is_never_sent_anew_for_the_sake_of_tools(ws):
    context = started(ws, instructions=text("english", 900))
    requests = [step(context, text("english", 110, number)) for number in range(25)]
    assert "[Cleared: /" in shown(requests[-1])
    assert len({(request.system, len(request.tools)) for request in requests}) == 1
