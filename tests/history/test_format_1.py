"""A workspace that release 0.1 wrote, with a scripted model. Every later release must open it: never regenerate it."""

import json
import re
import shutil
from pathlib import Path

import pytest

from holdall import Agent, Workspace
from holdall.testing import ScriptedModel
from holdall.upkeep import delete, examine

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def old(tmp_path):
    return Workspace(shutil.copytree(FIXTURES / "format-1", tmp_path / "old"))


def test_it_is_sound_and_exports_whole(old):
    assert [finding for finding in examine(old) if finding.level != "ok"] == []
    assert old.session("monday").export() == json.loads((FIXTURES / "format-1.json").read_text())
    assert {record.note.kind for record in old.session("monday").records() if record.note} == {"clear", "handoff"}


def test_its_conversation_goes_on_from_the_handoff(old):
    model = ScriptedModel(["You are welcome."], window=100_000)
    Agent(model, workspace=old).run("Thanks.", session="monday")
    system, shown = "".join(model.requests[0].system), "".join(message.text for message in model.requests[0].messages)
    assert "weekly-report" in system and "Reports use bullet points." in system
    assert "north sold the most" in shown and "The report is in /files/report.md." in shown
    assert "shop0" not in shown


@pytest.mark.parametrize("deleted", [0, 20])
def test_its_handoff_points_to_the_same_messages_after_an_edit(old, deleted):
    path = "/conversation_history/monday/0001.md"
    lines = old.storage.read(path).decode().splitlines(keepends=True)
    meant = {lines[9], lines[466]}
    del lines[60 : 60 + deleted]
    old.storage.write(path, "".join(lines).encode())
    model = ScriptedModel(["You are welcome."], window=100_000)
    Agent(model, workspace=old).run("Thanks.", session="monday")
    shown = "".join(message.text for message in model.requests[0].messages)
    first, last = map(int, re.search(r"0001\.md lines (\d+)-(\d+)", shown).groups())
    assert lines[first - 1].startswith("## ") and lines[last].startswith("<!-- holdall:end")
    assert meant <= set(lines[first - 1 : last])
    assert ((first, last) == (10, 467)) == (deleted == 0)


def test_its_memory_change_can_be_undone(old):
    assert [change.session for change in old.memory.log()] == ["monday"]
    old.memory.undo()
    assert "bullet points" not in old.memory.read()


@pytest.mark.parametrize("edited", [False, True])
def test_its_subagents_are_told_from_conversations_that_are_only_named_like_them(tmp_path, edited):
    ws = Workspace(shutil.copytree(FIXTURES / "format-1-subagents", tmp_path / "old"))
    if edited:
        ws.erase("Look é")
    assert len(delete(ws, "Report", "t1")) == 4
    assert ws.sessions() == ["Report~2", "Report~2.1-abcdef", "t1~0123456789abcdef"]
