"""What every framework adapter must do, with the real framework against the strict provider."""

import asyncio
import base64
import subprocess
import sys
import time

import pytest

from holdall import Workspace
from holdall.context import past_calls
from holdall.testing import call
from tests.support.frameworks import HOSTS, INSTRUCTIONS, LangChain, OpenAIAgents, PydanticAI, numbered, said, stored
from tests.support.journey import SUMMARY, Journey, fetch_report
from tests.support.provider import Failure, Provider, Reply

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4
pytestmark = pytest.mark.usefixtures("loop")
everywhere = pytest.mark.parametrize("host", HOSTS)
reasoning_wires = pytest.mark.parametrize(
    ("host", "wire"),
    [(h, w) for h in (LangChain, PydanticAI) for w in ("anthropic", "responses")] + [(OpenAIAgents, "responses")],
)


@pytest.mark.parametrize(
    ("host", "wire"), [(LangChain, "chat"), (PydanticAI, "anthropic"), (OpenAIAgents, "responses")]
)
def test_a_streamed_run_of_five_windows(host, wire, tmp_path, ws):
    with Journey(tmp_path, reasoning=wire != "chat") as journey:
        streamed, _ = host(journey, ws, [fetch_report], wire, window=journey.window).turn(journey.prompt, stream=True)
    journey.check(streamed)
    assert SUMMARY not in streamed
    history = list(ws.session("monday").messages())
    assert [m.text for m in history if m.name == "fetch_report" or m.text.startswith("Report ")] == [
        fetch_report(number) for number in range(44)
    ]
    steps = [seen for seen in journey.requests if not seen.is_summary]
    assert all(seen.system.count(INSTRUCTIONS) == 1 for seen in steps)
    estimates = [past.reply.call["tokens"] for past in past_calls(ws.session("monday"))]
    ratios = [estimate / seen.tokens for estimate, seen in zip(estimates, steps, strict=True)]
    assert [ratio for ratio in ratios[2:] if not 0.95 < ratio < 1.3] == []


@everywhere
@pytest.mark.parametrize("resends", [True, False])
@pytest.mark.parametrize("restarts", [True, False])
def test_identical_turns_are_each_stored_once(host, resends, restarts, ws, tmp_path):
    with Provider(lambda seen: "ok") as provider:
        agent, history = host(provider, ws), []
        for _ in range(4):
            agent = host(provider, Workspace(tmp_path)) if restarts else agent
            _, history = agent.turn("yes", history if resends else ())
    assert stored(ws) == ["yes", "ok"] * 4
    assert said(provider.requests[-1]) == ["yes", "ok"] * 3 + ["yes"]
    assert provider.requests[-1].system.count(INSTRUCTIONS) == 1


@everywhere
@pytest.mark.parametrize("resends", [True, False])
def test_a_turn_sent_again_after_a_failure_is_stored_once(host, resends, ws):
    with Provider(["first", Failure(500), "second"]) as provider:
        agent = host(provider, ws)
        history = agent.turn("one")[1] * resends
        with pytest.raises(Exception, match="went wrong"):
            agent.turn("two", history)
        agent.turn("two", history)
    assert stored(ws) == ["one", "first", "two", "second"]


@everywhere
def test_two_processes_take_turns(host, ws, tmp_path):
    with Provider(numbered) as provider:
        agents, history = [host(provider, Workspace(tmp_path)) for _ in range(2)], []
        for number in range(5):
            _, history = agents[number % 2].turn(f"ask {number}", history)
    assert stored(ws) == [text for number in range(5) for text in (f"ask {number}", f"reply {number + 1}")]


@everywhere
def test_a_trimmed_list_loses_nothing(host, ws):
    with Provider(numbered) as provider:
        agent, history = host(provider, ws), []
        for number in range(4):
            _, history = agent.turn(f"ask {number}", history[-2:])
    assert stored(ws) == [*said(provider.requests[-1]), "reply 4"]
    assert len(stored(ws)) == 8


@everywhere
def test_edits_are_followed_and_both_versions_kept(host, ws, tmp_path):
    with Provider(numbered) as provider:
        agent, history = host(provider, ws), []
        for prompt in ("one", "two", "three"):
            _, history = agent.turn(prompt, history)
        host.reword(history[2], "deux")
        _, history = agent.turn("four", history)
        assert said(provider.requests[-1]) == ["one", "reply 1", "deux", "reply 2", "three", "reply 3", "four"]
        _, fork = host(provider, Workspace(tmp_path)).turn("instead", history[:2])
        assert said(provider.requests[-1]) == ["one", "reply 1", "instead"]
        agent.turn("five", history)
        assert said(provider.requests[-1])[2:] == ["deux", "reply 2", "three", "reply 3", "four", "reply 4", "five"]
        agent.turn("six", fork)
        assert said(provider.requests[-1]) == ["one", "reply 1", "instead", "reply 5", "six"]
    assert len(stored(ws)) == len(set(stored(ws))) == 15
    replayed = [[m.text for m in past.request().messages] for past in past_calls(ws.session("monday"))]
    assert replayed == list(map(said, provider.requests))


@everywhere
def test_threads_at_once_see_only_their_own(host, ws, loop):
    def script(seen):
        time.sleep(0.01)
        return "done" if seen.results else call("todo", items=[seen.last_user])

    async def run(agent):
        await asyncio.gather(*(agent.aturn(f"secret {n}.", session=f"thread {n}") for n in range(6)))

    with Provider(script) as provider:
        loop.run_until_complete(run(host(provider, ws)))
    assert all(sum(seen.shows(f"secret {n}.") for n in range(6)) == 1 for seen in provider.requests)
    assert all(stored(ws, f"thread {n}") == [f"secret {n}.", "", "Saved.", "done"] for n in range(6))


@everywhere
def test_slow_storage_does_not_block_the_loop(host, tmp_path, loop):
    def redact(text):
        with pytest.raises(RuntimeError, match="no running event loop"):
            asyncio.get_running_loop()
        return text.replace("hunter2", "[gone]")

    with Provider([call("write_file", file_path="/files/a", content="b"), "done"]) as provider:
        loop.run_until_complete(host(provider, Workspace(tmp_path, redact=redact)).aturn("It is hunter2."))
    assert (tmp_path / "files/a").read_text() == "b"
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@reasoning_wires
def test_after_a_restart_the_model_gets_what_the_bare_framework_sends(host, wire, ws, tmp_path):
    def stock(shop: str) -> dict:
        """Count the stock."""
        return {"shop": shop, "crates": [1, 2]}

    def conversation(seen):
        return [item for item in seen.body.get("input") or seen.body["messages"] if item.get("role") != "system"]

    picture = host.picture(PNG, f"data:image/png;base64,{base64.b64encode(PNG).decode()}")
    script = [["Counting.", call("stock", shop="Åre"), call("stock", shop="Oslo")], "A map.", "Bye.", "Bye."]
    with Provider(script, reasoning=True) as provider:
        _, history = host(provider, ws, [stock], wire).turn(picture)
        host(provider, None, [stock], wire).turn("Thanks.", history)
        host(provider, Workspace(tmp_path), [stock], wire).turn("Thanks.")
    bare, restarted = provider.requests[-2:]
    assert conversation(restarted) == conversation(bare)
    assert restarted.reasoning and restarted.media == ["image/png"]
    text = (tmp_path / "conversation_history/monday/0001.md").read_text()
    assert text.count("crates") == 2 and text.count("Counting.") == 1 and "iVBOR" not in text


@reasoning_wires
def test_shortened_arguments_keep_their_reasoning(host, wire, ws):
    writes = [call("write_file", file_path=f"/files/{n}.txt", content=f"draft {n} " * 300) for n in range(10)]
    with Provider([*writes, "done"], window=12_000, reasoning=True) as provider:
        host(provider, ws, wire=wire, window=12_000).turn("Write.")
    cleared = [t for seen in provider.requests for t in seen.messages if t.calls and "Cleared" in t.calls[0].arguments]
    assert not provider.refused and cleared
    assert all(turn.reasoning for turn in cleared)


def with_thinking(agent):
    """Anthropic then requires that a turn's first reply has its thinking."""
    thinking = {"type": "enabled", "budget_tokens": 1024}
    if isinstance(agent, PydanticAI):
        agent.agent.model_settings = {"anthropic_thinking": thinking, "max_tokens": 2000}
    else:
        agent.model.thinking = thinking
        agent.model.max_tokens = 2000
    return agent


@reasoning_wires
@pytest.mark.parametrize("how", ["masked", "erased", "refused"])
def test_the_conversation_goes_on_without_reasoning_that_is_no_longer_valid(host, wire, how, tmp_path):
    ws = Workspace(tmp_path, redact=(lambda text: text.replace("hunter2", "[gone]")) if how == "masked" else None)
    script = [Reply("Looking.", [call("ls")], "The word is hunter2."), Reply("One.", [], "Harmless."), "Two.", "Three."]
    with Provider(script, reasoning=True) as provider:
        agent = host(provider, ws, wire=wire)
        if wire == "anthropic":
            with_thinking(agent)
        _, history = agent.turn("Go.")
        if how == "erased":
            ws.erase("hunter2")
        if how == "refused":
            provider.secret = "changed"
        _, history = agent.turn("More.", history)
        assert agent.turn("More.", history)[0] == "Three."
    last = provider.requests[-1]
    assert len(provider.refused) == (how == "refused")
    assert "hunter2" not in str(last.reasoning)
    assert ("Harmless." in last.reasoning) == (how != "refused")
    assert wire != "anthropic" or last.body["thinking"]["type"] == "enabled"


@everywhere
@pytest.mark.parametrize("stream", [False, True])
def test_an_overflow_shrinks_and_retries(host, stream, ws):
    with Provider([*(call("fetch_report", number=n + 1) for n in range(6)), "done"], window=8_000) as provider:
        answer, _ = host(provider, ws, [fetch_report], window=100_000).turn("Read.", stream=stream)
    assert answer == "done" and len(provider.refused) == 1
    assert len(stored(ws)) == 14


@everywhere
def test_an_overflow_that_shrinking_cannot_cure_does_not_end_the_conversation(host, ws):
    with Provider(lambda seen: Failure(400, "prompt is too long") if broken else "ok") as provider:
        agent, broken = host(provider, ws), True
        with pytest.raises(Exception, match=r"too long|No request fits"):
            agent.turn("one")
        broken = False
        assert agent.turn("two")[0] == "ok"


@everywhere
def test_the_hosts_prompt_and_tools_count_toward_the_window(host, ws):
    def manual() -> str:
        return ""

    manual.__doc__ = "Explains the ledger at length. " * 500
    with Provider(window=12_000) as provider:
        options = {"instructions": "Mind every penny that is spent. " * 500, "window": 12_000}
        host(provider, ws, [manual], **options).turn("Check this column of figures. " * 550)
    assert not provider.refused and "/large_tool_results/" in provider.requests[0].last_user


@everywhere
def test_built_in_tools_give_images_and_errors(host, ws):
    ws.files.write("/files/map.png", PNG)
    reads = [call("read_file", file_path=f"/files/{name}") for name in ("map.png", "none", "none", "none")]
    with Provider([*reads, call("read_file", wrong=1), "done"]) as provider:
        host(provider, ws, wire="responses").turn("Look.")
    last = provider.requests[-1]
    assert last.media == ["image/png"] and "does not exist" in last.results[-2] and "Bad arguments" in last.results[-1]


def test_importing_holdall_loads_no_framework():
    code = "import holdall, holdall.integrations.frameworks.adapter, sys; holdall.Agent; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"langchain", "langchain_core", "deepagents", "pydantic_ai", "agents"} & set(loaded)
