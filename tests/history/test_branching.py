"""Branches, renames and titles lose nothing."""

import re

import pytest

from holdall import Agent, Context, Workspace, upkeep
from holdall.errors import Conflict, InvalidInput, NotFound
from holdall.history import Note, catalog
from holdall.messages import Media, assistant, user
from holdall.testing import ScriptedModel, call

LARGE = "row\n" * 70_000


def turn(context, number):
    context.add(user(f"Question {number}"), assistant(f"Answer {number}"))


def shown(ws, name):
    return "\n".join(message.text for message in Context(ws, name, 100_000).prepare().messages)


def assert_sound(ws):
    assert [f for f in upkeep.examine(ws) if f.subject == "history" and f.level != "ok"] == []
    for info in ws.storage.walk("/conversation_history"):
        if info.path.endswith(".md"):
            for path in re.findall(
                r"/(?:conversation_history|large_tool_results)/[^\s\"/]+/[\w/.-]*\w",
                ws.storage.read(info.path).decode(),
            ):
                assert ws.storage.stat(path), (info.path, path)


@pytest.fixture
def long(ws):
    context = Context(ws, "a", 100_000)
    context.add(user(LARGE, Media("image/png", b"\x89PNG")), assistant("Read."))
    context.pin("Never deploy on Friday.")
    context.set_state("may_deploy", "revoked")
    turn(context, 2)
    context.compact()
    turn(context, 3)
    turn(context, 4)
    context.pin("A later pin.")
    context.add(user("Question 5" + LARGE), assistant("Answer 5"))
    context.compact()
    return ws.session("a")


def test_a_branch_keeps_all_and_outlives_its_origin(ws, long):
    exported = long.export()
    times = [record.at for record in long.records()]
    before = shown(ws, "a")
    branch = long.branch("B")
    upkeep.delete(ws, "a")
    assert branch.export() == exported
    assert [record.at for record in branch.records()][: len(times)] == times
    assert shown(ws, "B") == before.replace(long.folder, branch.folder).replace(long.results, branch.results)
    assert_sound(ws)


def test_a_branch_of_some_turns_has_the_pins_state_and_handoff_of_that_time(ws, long):
    branch = long.branch("b", turns=3)
    upkeep.delete(ws, "a")
    assert branch.export()[-1]["content"] == "Answer 3"
    for text in ("Handoff 1", "Never deploy", 'may_deploy: "revoked"'):
        assert text in shown(ws, "b")
    stored = b"".join(ws.storage.read(info.path) for info in ws.storage.walk("/"))
    assert b"Question 4" not in stored and b"Question 5" not in stored and b"later pin" not in stored
    assert_sound(ws)


def test_turns_that_were_undone_do_not_count(ws):
    session = ws.session("a")
    session.extend([user("one"), assistant("1"), user("undone"), assistant("2")])
    session.stage(Note("revision", {"before": [1, 2], "parts": ["0001.md"]}))
    session.extend([user("two"), assistant("2"), user("three")])
    for turns, expected in {0: "", 1: "one\n1", 2: "one\n1\ntwo\n2", 9: "one\n1\ntwo\n2\nthree"}.items():
        session.branch(f"b{turns}", turns)
        assert shown(ws, f"b{turns}") == expected


@pytest.mark.parametrize("kind", ["local", "moto"])
def test_subagents_and_pointers_follow(kind, tmp_path, request):
    ws = Workspace(tmp_path if kind == "local" else request.getfixturevalue("moto"))
    model = ScriptedModel([call("task", description="Look."), "Seen.", "Done."], window=100_000)
    Agent(model, workspace=ws).run("Go.", session="a")
    ws.session("a").branch("b")
    ws.memory.add("The plan is in /conversation_history/b/0001.md.")
    ws.session("other").extend([user("See /conversation_history/b. Not /conversation_history/bb.")])
    upkeep.delete(ws, "a")
    session = ws.session("b")
    assert session.rename("C") is session
    listed = {each.name.partition("~")[0]: each for each in catalog.recent(ws.storage, children=True) if each.parent}
    assert [(name, each.parent, each.outcome) for name, each in listed.items()] == [("C", "C", "Seen.")]
    assert f"{session.folder}/0001.md." in ws.memory.read()
    assert ws.session("other").export()[0]["content"] == f"See {session.folder}. Not /conversation_history/bb."
    assert len(ws.sessions()) == 3
    assert_sound(ws)


def test_what_cannot_be_done_changes_nothing(ws, long):
    ws.session("taken").extend([user("mine")])
    before = list(ws.storage.walk("/"))
    for attempt in (long.branch, long.rename):
        with pytest.raises(Conflict, match="exists"):
            attempt("taken")
    with ws.session("a").hold(), pytest.raises(Conflict, match="in use"):
        long.rename("b")
    with pytest.raises(InvalidInput):
        long.branch("b", turns=-1)
    with pytest.raises(NotFound):
        ws.session("nope").branch("b")
    assert list(ws.storage.walk("/")) == before


def test_a_title_is_the_first_message_until_one_is_set(ws):
    session = ws.session("a")
    session.extend([user("Handoff", synthetic=True), user("Plan a\ntrip " + "to Zanzibar " * 20)])
    assert session.title == "Plan a trip " + "to Zanzibar " * 5 + "to…"
    session.title = "Holiday"
    assert ws.session("a").rename("b").title == "Holiday"
    ws.session("b").title = ""
    assert ws.session("b").title.startswith("Plan a trip")


def test_a_branch_has_the_retried_answer_and_can_be_retried_itself(ws):
    model = ScriptedModel(["First try.", "Second try.", "Two.", "Third try."], window=100_000)
    agent = Agent(model, workspace=ws)
    agent.run("One?", "a")
    agent.retry("a")
    agent.run("Two?", "a")
    ws.session("a").branch("b", turns=1)
    assert shown(ws, "b") == "One?\nSecond try."
    agent.retry("b")
    assert shown(ws, "b") == "One?\nThird try."


def test_a_handoffs_pointers_follow_an_edit_by_hand_also_in_a_branch(ws, tmp_path):
    context = Context(ws, "a", 100_000)
    context.add(user("Start.\n" + "A line.\n" * 50 + "End."), assistant("The first answer."))
    turn(context, 2)
    turn(context, 3)
    context.compact()
    ws.session("a").branch("b")
    for name in "ab":
        part = tmp_path / f"conversation_history/{name}/0001.md"
        part.write_text(part.read_text().replace("A line.\n" * 40, "", 1))
        first = int(re.search(r"0001\.md lines (\d+)-", shown(ws, name))[1])
        assert part.read_text().splitlines()[first] == "The first answer."
