import json
from dataclasses import asdict

import pytest

from holdall import ToolError
from holdall.tokens import count
from holdall.tools.remember import remember_tool


def test_it_adds_changes_and_removes(ws):
    remember = remember_tool(ws, "monday").function
    assert remember(fact="Red.", heading="Colour") == "Saved in /memories/AGENTS.md: - Red."
    assert remember(fact="Red.", heading="Colour") == "Already in memory."
    remember(fact="Blue.", replaces="Red.")
    assert "## Colour\n\n- Blue.\n" in ws.memory.prompt(500).text
    assert remember(replaces="Blue.").startswith("Removed")
    assert ws.memory.read() == "## Colour\n\n"
    assert [change.session for change in ws.memory.log()] == ["monday"] * 3


def test_the_model_learns_that_a_secret_was_masked(ws):
    assert remember_tool(ws, None).function(fact="Key ghp_" + "a1" * 18).endswith("Key [secret removed]")


@pytest.mark.parametrize("arguments", ["{}", '{"fact": "x", "append": true}'])
def test_bad_arguments_are_refused(ws, arguments):
    remember = remember_tool(ws, None)
    with pytest.raises(ToolError):
        remember.function(**remember.arguments(arguments))
    assert ws.memory.read() == ""


def test_its_spec_is_small(ws):
    assert count(json.dumps(asdict(remember_tool(ws, None).spec))) < 150
