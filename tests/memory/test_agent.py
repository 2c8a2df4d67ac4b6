"""Memory as a running agent meets it, with a scripted model."""

import re

from holdall import Agent, Workspace
from holdall.testing import ScriptedModel, call

KEY = "ghp_" + "a1" * 18


def run(ws, *replies, session="monday"):
    model = ScriptedModel([*replies, "Done."])
    Agent(model, workspace=ws, window=32_000).run("Go.", session=session)
    return model.requests


def test_edits_of_one_reply_all_land_masked_and_recorded(ws):
    facts = [call("remember", fact=f"Fact {n}.") for n in range(4)]
    requests = run(ws, [*facts, call("write_file", file_path="/memories/keys.md", content=f"Key {KEY}")])
    assert re.findall(r"- Fact (\d)\.", requests[1].system[-1]) == ["0", "1", "2", "3"]
    assert ws.files.read("/memories/keys.md") == b"Key [secret removed]"
    assert [change.session for change in ws.memory.log()] == ["monday"] * 5


def test_a_hand_edit_reaches_a_resumed_conversation_and_spares_the_fixed_text(ws, save):
    save("colour: red")
    [before] = run(ws)
    save("colour: blue")
    [after] = run(ws)
    assert "colour: blue" in after.system[-1]
    assert before.system[:-1] == after.system[:-1] != ()


def test_reading_in_a_project_brings_in_its_file(tmp_path, save):
    save("Use tabs.", "project/api/AGENTS.md")
    save("pass", "project/api/app.py")
    ws = Workspace(tmp_path / "ws", mounts={"/project": tmp_path / "project"})
    requests = run(ws, call("read_file", file_path="/project/api/app.py"))
    assert ["Use tabs." in "".join(request.system) for request in requests] == [False, True]


def test_the_model_can_read_and_search_what_was_left_out(ws, save):
    save("".join(f"## Topic {n}\n- Rule {n}.\n" for n in range(2000)), "AGENTS.md")
    path = "/instructions/AGENTS.md"
    requests = run(ws, [call("read_file", file_path=path, offset=1990), call("grep", pattern="Rule 999", path=path)])
    assert "Rule 999." not in requests[0].system[-1]
    assert path in requests[0].system[-1]
    assert all("- Rule 999." in result.text for result in requests[1].messages[-2:])
