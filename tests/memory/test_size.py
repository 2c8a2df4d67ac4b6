"""Memory that is larger than its budget."""

import pytest

from holdall import Agent, Workspace
from holdall.testing import ScriptedModel
from holdall.tokens import count
from holdall.tools.remember import remember_tool


def trivia(first, last):
    return "".join(f"- Saw film number {n} at the cinema.\n" for n in range(first, last))


@pytest.mark.parametrize(
    "kept",
    [
        "## Always\n### Health\n" + "".join(f"- Vital {n}.\n" for n in range(100)),
        "## Health <!-- always -->\n" + "".join(f"- Vital {n}.\n" for n in range(100)),
        "- Vital. <!-- always -->\n",
        "- Vital: is allergic to penicillin.\n",
        "## Health\n- Vital.\n",
    ],
    ids=["heading", "marked heading", "marked fact", "wording", "small section"],
)
def test_what_must_hold_stays_while_trivia_leaves(ws, save, kept):
    save(trivia(0, 300), "AGENTS.md")
    rest = "## Films too\n" if kept.startswith("#") else ""
    save(f"## Films\n{trivia(0, 300)}{kept}{rest}{trivia(300, 600)}")
    text, [warning] = ws.memory.prompt(1000)
    assert text.count("Vital") == kept.count("Vital")
    assert count(text) <= 1000
    assert "## Always" in warning


def test_marked_facts_that_do_not_fit_get_a_warning_of_their_own(ws, save):
    save("## Always\n" + trivia(0, 300))
    assert "marked" in ws.memory.prompt(1000).warnings[0]


@pytest.mark.parametrize(
    ("fact", "message"),
    [
        ("Her brother is learning the violin.", "Who learns violins?"),
        ("Брат играет на скрипке.", "У кого есть скрипка?"),
        ("弟弟在学小提琴。", "谁拉小提琴"),
    ],
)
def test_a_fact_that_is_left_out_comes_in_when_a_message_bears_on_it(ws, save, fact, message):
    save(f"## Films\n{trivia(0, 300)}- {fact}\n{trivia(300, 600)}")
    section = ws.memory.prompt(1000).text
    note = ws.memory.recall(message, 200, [section])
    assert fact not in section
    assert "## Films\n" in note
    assert fact in note
    assert ws.memory.recall(message, 200, [section, note]) == ""
    assert ws.memory.recall("Thanks!", 200, [section]) == ""
    assert ws.memory.prompt(1000).text == section


def test_a_note_keeps_to_its_budget(ws, save):
    save(trivia(0, 600))
    assert 150 < count(ws.memory.recall("Which film?", 200, [])) <= 200


def test_memory_that_fits_needs_no_note(ws):
    ws.memory.add("Plays the violin.")
    assert ws.memory.recall("Violin?", 200, [ws.memory.prompt(1000).text]) == ""


def test_an_unconfirmed_fact_stays_marked_in_a_note(ws):
    remember_tool(ws, None).function(fact="Plays the violin.")
    note = ws.memory.recall("Violin?", 200, [])
    assert "- Unconfirmed, from an MCP client" in note
    assert "<memory" not in note


@pytest.mark.parametrize("redact", [None, lambda text: text.replace("Quokka", "[animal]")])
def test_a_fact_that_a_note_brought_in_leaves_the_conversation_when_it_is_removed(tmp_path, save, redact):
    save(f"## Films\n{trivia(0, 400)}- Quokka feed code is zebrafish.\n{trivia(400, 800)}")
    ws = Workspace(tmp_path, redact=redact)

    def request_after(prompt):
        model = ScriptedModel(["Fine."])
        Agent(model, workspace=ws, window=16_000).run(prompt, "a")
        return repr(model.requests[-1])

    assert "zebrafish" in request_after("What is the feed code?")
    ws.memory.add("Likes tea.")
    assert "zebrafish" in request_after("Thanks.")
    ws.memory.remove("Quokka feed code is zebrafish.")
    assert "zebrafish" not in request_after("Go on.")
    assert "zebrafish" not in request_after("And on.")
