"""What Windows does differently. These run everywhere, and `.ci/wine --quick` runs them on Windows Python."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from holdall import Agent, Mount, Workspace
from holdall.errors import Forbidden
from holdall.testing import ScriptedModel
from holdall.upkeep import copy, delete

SKILL = b"---\nname: report\ndescription: Write a report.\n---\nSteps.\n"


def say(location, text):
    Agent(ScriptedModel(["Noted."]), location).run(text, "chat")


def test_a_conversation_goes_on_is_copied_and_is_deleted(tmp_path):
    say(tmp_path / "a", "One.")
    say(tmp_path / "a", "Two.")
    source = Workspace(tmp_path / "a")
    target = Workspace(tmp_path / "b")
    copy(source, target)
    delete(source, "chat")
    assert [message["content"] for message in target.session("chat").export()] == ["One.", "Noted.", "Two.", "Noted."]
    assert os.listdir(tmp_path / "a/conversation_history") == [".gitignore"]


def test_racing_facts_all_land_while_memory_is_read(tmp_path):
    def add(number):
        memory = Workspace(tmp_path).memory
        memory.read()
        memory.add(f"Shelf {number} is full.")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(24)))
    assert Workspace(tmp_path).memory.read().count("is full.") == 24


def test_mounts_inside_each_other_are_recognised(tmp_path):
    mounts = {"/skills": Mount(tmp_path / "team", writable=True), "/all": Mount(tmp_path, writable=True)}
    ws = Workspace(tmp_path / "ws", mounts=mounts)
    ws.files.write("/skills/report/SKILL.md", SKILL)
    ws.memory.add("Tea is green.")
    assert [skill.name for skill in ws.skills.list()] == ["report"]
    assert [info.path for info in ws.files.walk("/all/ws/memories")] == ["/all/ws/memories/AGENTS.md"]
    with pytest.raises(Forbidden):
        ws.files.list("/all/ws/memories/.changes")


def test_a_command_takes_variables_and_wildcards_as_text(tmp_path):
    fact = "The docs mention $MY_SETTING and %MY_SETTING%"
    command = [sys.executable, "-m", "holdall", "memory", "add", fact, "-w", tmp_path]
    subprocess.run(command, env={**os.environ, "MY_SETTING": "expanded"}, check=True, capture_output=True)
    assert fact in Workspace(tmp_path).memory.read()
