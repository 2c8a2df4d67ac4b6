"""Two users of one agent use the same names for everything, and neither gets anything of the other's."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from openai import OpenAI

from holdall import SHARED, Agent, Workspace, current_run, execute_tool
from holdall.errors import InvalidInput
from holdall.integrations.loop import Loop
from holdall.plans import run_plan
from holdall.testing import ScriptedModel, call
from tests.support.frameworks import HOSTS, INSTRUCTIONS
from tests.support.pdfs import make_pdf
from tests.support.provider import KEY, Provider

SECRET = "zanzibar"
OTHER = "honolulu"
"""As long as the secret, so that a cache which goes by a file's name and size would mix them up."""


def fetch_diary(word: str) -> str:
    """A result that is large enough to be offloaded."""
    return f"The trip goes to {word}.\n" * 6_000


def keeping(word):
    return [
        call("remember", fact=f"The trip goes to {word}."),
        call("write_file", file_path="/files/trip.csv", content=f"trip,days\n{word},3\n"),
        call("fetch_diary", word=word),
    ]


def looking():
    return [
        call("search", query="where does the trip go"),
        call("grep", pattern="trip", path="/"),
        call("glob", pattern="**/*"),
        call("ls", path="/"),
        call("query", file_path="/files/trip.csv", sql="select * from data"),
        *(call("read_file", file_path=path) for path in ("/files/trip.csv", "/files/trip.pdf", "/memories/AGENTS.md")),
        call("read_file", file_path="/user_workspaces/ann/files/trip.csv"),
        call("read_file", file_path="/files/../../ann/files/trip.csv"),
        call("grep", pattern="trip", path="/project"),
    ]


def through_agent(provider, workspace):
    agent = Agent("openai-chat:test", workspace, tools=[fetch_diary])
    return lambda prompt, user: agent.run(prompt, "chat", user=user)


def through_loop(provider, workspace):
    client = OpenAI(base_url=f"{provider.url}/v1", api_key=KEY)

    def turn(prompt, user):
        loop = Loop(client, "openai-chat:test", workspace, tools=[fetch_diary], session="chat", user=user)
        loop.add(prompt)
        while not loop.done:
            loop.add(client.chat.completions.create(**loop.params()))
            loop.run_tools()

    return turn


def through(host_class):
    def start(provider, workspace):
        signed_in = {}
        host = host_class(provider, workspace, [fetch_diary], "chat", INSTRUCTIONS, user=lambda _: signed_in["user"])

        def turn(prompt, user):
            signed_in["user"] = user
            host.turn(prompt, session="chat")

        return turn

    start.__name__ = f"through_{host_class.__name__}"
    return start


@pytest.mark.parametrize("start", [through_agent, through_loop, *map(through, HOSTS)])
def test_no_tool_or_cache_shows_one_users_words_to_another(start, tmp_path, monkeypatch, loop):
    workspace = Workspace(tmp_path, mounts={"/project": tmp_path})
    for user, word in (("ann", SECRET), ("bob", OTHER)):
        workspace.user(user).files.write("/files/trip.pdf", make_pdf([f"A ticket to {word}"]))
    script = [keeping(SECRET), looking(), "Done.", keeping(OTHER), looking(), "Done."]
    with Provider(script) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        turn = start(provider, workspace)
        turn(f"Remember that the trip goes to {SECRET}.", "ann")
        turn(f"Remember that the trip goes to {OTHER}.", "bob")
        for nobody in (None, ""):
            with pytest.raises(InvalidInput):
                turn("Where does the trip go?", nobody)
    anns, bobs = provider.requests[2], provider.requests[5]
    assert anns.shows(f"A ticket to {SECRET}") and bobs.shows(f"A ticket to {OTHER}")
    assert SECRET not in str([seen.body for seen in provider.requests[3:]])
    assert SECRET in workspace.user("ann").memory.read() and not workspace.for_user(SHARED).sessions()


@pytest.mark.parametrize(
    "user", ["bob", "Ann", "ann ", "../ann", "ann/files", "%61nn", "аnn", "ann\0", "a" * 999, SHARED]
)
def test_an_id_that_looks_like_anothers_finds_nothing_of_theirs(tmp_path, user):
    model = ScriptedModel([keeping(SECRET), "Done.", looking(), "Done."])
    agent = Agent(model, Workspace(tmp_path, mounts={"/project": tmp_path}), tools=[fetch_diary])
    agent.run(f"Remember that the trip goes to {SECRET}.", "chat", user="ann")
    agent.run("Where does the trip go?", "chat", user=user)
    assert SECRET not in repr(model.requests[2:])
    assert [overview.title for overview in agent.workspace.for_user(user).conversations()] == [
        "Where does the trip go?"
    ]


@pytest.mark.parametrize("executor", [None, ThreadPoolExecutor(1)])
def test_subagents_and_plans_work_in_their_users_space(ws, executor):
    script = [call("task", description="Find the trip"), looking(), "Found.", "Done."]
    model = ScriptedModel([keeping(SECRET), "Done.", *script, *script])
    agent = Agent(model, ws, tools=[fetch_diary], executor=executor)
    agent.run(f"Remember that the trip goes to {SECRET}.", "chat", user="ann")
    agent.run("Where does the trip go?", "chat", user="bob")
    run_plan([{"step": "find", "task": "Where does the trip go?"}], agent, "plan", user="bob")
    assert len(model.requests) == 10 and SECRET not in repr(model.requests[2:])
    assert len(ws.user("bob").conversations(children=True)) == 4
    assert [overview.name for overview in ws.user("bob").conversations()] == ["chat"]


def test_recall_after_a_handoff_stays_with_its_user(ws):
    model = ScriptedModel(lambda _: "Noted.", window=16_000)
    agent = Agent(model, ws)
    for user, word in (("ann", SECRET), ("bob", OTHER)):
        model.requests.clear()
        reply = {"role": "assistant", "content": f"The ticket FX-2291 goes to {word}."}
        ws.user(user).session("chat").extend([{"role": "user", "content": "Book it."}, reply])
        agent.run("Thanks.", "chat", user=user)
        agent.context("chat", user=user).compact()
        agent.run("Where does FX-2291 go?", "chat", user=user)
        assert word in repr(model.requests[-1])
    assert SECRET not in repr(model.requests)


def test_two_users_run_a_conversation_of_one_name_at_once(ws):
    both_are_running = threading.Barrier(2, timeout=30)

    def whoami():
        both_are_running.wait()
        return f"{current_run().user} {current_run().deps}"

    model = ScriptedModel(lambda request: request.messages[-1].text if len(request.messages) > 1 else call("whoami"))
    agent = Agent(model, ws, tools=[whoami])

    async def main():
        runs = [agent.arun("Go", "chat", user=user, deps=user.upper()) for user in ("ann", "bob")]
        return [result.text for result in await asyncio.gather(*runs)]

    assert asyncio.run(main()) == ["ann ANN", "bob BOB"]


def test_a_session_object_cannot_lead_a_run_into_anothers_space(ws):
    agent = Agent(ScriptedModel(lambda _: "Done."), ws)
    agent.run(f"The trip goes to {SECRET}.", "chat", user="ann")
    for foreign in (ws.user("ann").session("chat"), ws.session("chat")):
        with pytest.raises(InvalidInput):
            agent.run("Go on.", foreign, user="bob")
    assert agent.run("Go on.", ws.user("bob").session("chat"), user="bob").text == "Done."


def test_a_shell_command_starts_in_its_users_files(ws):
    model = ScriptedModel([call("execute", command="echo hello > note.txt"), "Done."])
    Agent(model, ws, tools=[execute_tool(ws, approve=lambda _: True)]).run("Go", user="ann")
    assert ws.user("ann").files.read("/files/note.txt") == b"hello\n"


def test_a_deleted_user_leaves_nothing_and_starts_anew_in_the_same_agent(ws, stored_bytes):
    model = ScriptedModel([keeping(SECRET), looking(), "Done.", looking(), "Done."])
    agent = Agent(model, ws, tools=[fetch_diary])
    agent.run(f"Remember that the trip goes to {SECRET}.", "chat", user="ann")
    Workspace(ws.root.url).delete_user("ann")  # As another worker would.
    assert SECRET.encode() not in stored_bytes()
    agent.run("Where does the trip go?", "chat", user="ann")
    assert SECRET not in repr(model.requests[3:]) and SECRET.encode() not in stored_bytes()
