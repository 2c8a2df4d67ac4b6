import json
from dataclasses import asdict

import pytest

from holdall import ToolError
from holdall.tokens import count
from holdall.tools.remember import remember_tool


@pytest.fixture
def remember(ws):
    return remember_tool(ws, "monday").function


def test_it_adds_changes_and_removes(ws, remember):
    assert remember(fact="Red.", heading="Colour") == "Saved in /memories/AGENTS.md: - Red."
    assert remember(fact="red", heading="Other") == "Already in memory, under 'Colour'."
    remember(fact="Blue.", replaces="Red.")
    shown = f"Blue. (noted {ws.memory.today()})"
    assert f"## Colour\n\n- {shown}\n" in ws.memory.prompt(500).text
    assert remember(replaces=shown).startswith("Removed")
    assert ws.memory.read() == "## Colour\n\n"
    assert [change.session for change in ws.memory.log()] == ["monday"] * 3


def test_it_shows_a_close_fact_so_that_the_new_one_replaces_it(ws, remember):
    remember(fact="Lives in Berlin.", heading="Home")
    remember(fact="Has two cats.")
    result = remember(fact="Lives in Lisbon.")
    assert '"Lives in Berlin."' in result
    assert "cats" not in result
    remember(fact="Lives in Lisbon.", replaces="Lives in Berlin.")
    assert [fact.text for fact in ws.memory.facts()] == ["Has two cats.", "Lives in Lisbon."]


def test_it_says_when_a_fact_will_not_be_in_every_prompt(ws, remember):
    assert "over budget" not in remember(fact="Has two cats.")
    ws.files.write("/memories/AGENTS.md", "".join(f"- Trivia number {n}.\n" for n in range(300)).encode())
    ws.memory.prompt(500)
    assert "over budget" in remember(fact="Takes warfarin.")
    assert "over budget" not in remember(fact="Takes warfarin.", heading="Always")
    assert [fact.stamp.always for fact in ws.memory.facts() if "warfarin" in fact.text] == [True]


def test_the_model_learns_that_a_secret_was_masked(remember):
    assert remember(fact="Key ghp_" + "a1" * 18).endswith("Key [secret removed]")
    assert remember(fact="Cost per token: 0.0000025 dollars").endswith("Cost per token: 0.0000025 dollars")


@pytest.mark.parametrize("arguments", ["{}", '{"fact": "x", "append": true}'])
def test_bad_arguments_are_refused(ws, arguments):
    remember = remember_tool(ws, "monday")
    with pytest.raises(ToolError):
        remember.function(**remember.arguments(arguments))
    assert ws.memory.read() == ""


def test_its_definition_is_small(ws):
    assert count(json.dumps(asdict(remember_tool(ws, None).spec))) < 110
