"""What a tool returned is stored whole in every framework, however the run ends."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal

import agents
import pandas as pd
import pydantic_ai
import pytest
from langgraph.errors import GraphRecursionError

from holdall import Workspace
from holdall.testing import call
from tests.support.frameworks import HOSTS, LangChain, PydanticAI, stored
from tests.support.provider import Provider

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
RECEIPT = "Paid, receipt 4711."
TABLE = pd.DataFrame({"order": range(500), "city": [f"city {number}" for number in range(500)]})

pytestmark = [pytest.mark.parametrize("host", HOSTS), pytest.mark.usefixtures("loop")]


def pay() -> str:
    """Pay the bill."""
    return RECEIPT


async def run_one_step(host, stream):
    if isinstance(host, LangChain):
        config = {"configurable": {"thread_id": "monday"}, "recursion_limit": 2}
        with pytest.raises(GraphRecursionError):
            if stream:
                [piece async for piece in host.agent.astream({"messages": [("user", "Go.")]}, config)]
            else:
                await asyncio.to_thread(host.agent.invoke, {"messages": [("user", "Go.")]}, config)
    elif isinstance(host, PydanticAI):
        options = {"conversation_id": "monday", "usage_limits": pydantic_ai.UsageLimits(request_limit=1)}
        with pytest.raises(pydantic_ai.UsageLimitExceeded):
            if stream:
                async with host.agent.run_stream("Go.", **options) as result:
                    await result.get_output()
            else:
                await host.agent.run("Go.", **options)
    else:
        agent = host.holdall.attach(host.agent, "monday")
        with pytest.raises(agents.MaxTurnsExceeded):
            if stream:
                [event async for event in agents.Runner.run_streamed(agent, "Go.", max_turns=1).stream_events()]
            else:
                await agents.Runner.run(agent, "Go.", max_turns=1)


async def cancel_once(event, turn):
    task = asyncio.ensure_future(turn)
    await asyncio.to_thread(event.wait, 10)
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
    # The Agents SDK winds a stream's run down in the background.
    if others := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(others, timeout=1)


@pytest.mark.parametrize("stream", [False, True])
def test_a_result_outlasts_the_step_limit(host, stream, ws, tmp_path, loop):
    with Provider([call("pay"), "Yes."]) as provider:
        loop.run_until_complete(run_one_step(host(provider, ws, [pay]), stream))
        assert stored(Workspace(tmp_path)) == ["Go.", "", RECEIPT]
        host(provider, Workspace(tmp_path), [pay]).turn("Did it work?")
    assert provider.requests[-1].results == [RECEIPT]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("pays_for", [0, 0.3])
def test_a_result_outlasts_a_failure_beside_it(host, stream, pays_for, ws, tmp_path):
    has_begun = threading.Event()

    def pay() -> str:
        """Pay the bill."""
        has_begun.set()
        threading.Event().wait(pays_for)
        return RECEIPT

    def fail() -> str:
        """Fail."""
        has_begun.wait(10)
        threading.Event().wait(0.1)
        raise ValueError("No.")

    with Provider([[call("fail"), call("pay")], "Yes.", "Yes."]) as provider:
        with suppress(ValueError):
            host(provider, ws, [pay, fail]).turn("Go.", stream=stream)
        host(provider, Workspace(tmp_path), [pay, fail]).turn("Did it work?")
    assert provider.requests[-1].results[1] == RECEIPT


@pytest.mark.parametrize("stream", [False, True])
def test_a_result_outlasts_a_cancellation(host, stream, ws, tmp_path, loop):
    is_waiting = threading.Event()

    async def wait() -> str:
        """Wait."""
        await asyncio.sleep(0.2)
        is_waiting.set()
        await asyncio.sleep(60)

    with Provider([[call("wait"), call("pay")], "Yes."]) as provider:
        agent = host(provider, ws, [pay, wait])
        loop.run_until_complete(cancel_once(is_waiting, agent.aturn("Go.", stream=stream)))
        assert RECEIPT in stored(Workspace(tmp_path))
        agent.turn("Did it work?")
    unknown, paid = provider.requests[-1].results
    assert "outcome is unknown" in unknown
    assert paid == RECEIPT


def test_a_cancelled_generator_keeps_its_pages(host, ws, loop):
    is_waiting = threading.Event()

    async def pages():
        for number in range(90):
            yield f"page {number}\n"
        is_waiting.set()
        await asyncio.sleep(60)

    async def scan():
        """Scan."""
        return pages()

    with Provider([call("scan")]) as provider:
        loop.run_until_complete(cancel_once(is_waiting, host(provider, ws, [scan]).aturn("Go.")))
    assert "page 89\n\n[The run was interrupted" in stored(ws)[-1]


class Connection:
    pass


def test_values_are_stored_whole_and_once(host, ws, tmp_path):
    def get(kind: str):
        """Get a value."""
        values = {"table": TABLE, "inside": {"rows": TABLE}, "pages": iter(["a", "b"]), "image": PNG}
        return values.get(kind, Connection())

    calls = [call("get", kind=kind) for kind in ("table", "inside", "pages", "image", "other")]
    with Provider([calls, "Done.", "Bye."]) as provider:
        _, history = host(provider, ws, [get], "responses", window=128_000).turn("Go.")
        host(provider, Workspace(tmp_path), [get], "responses", window=128_000).turn("Thanks.", history)
    table, inside, pages, image, other = [message for message in ws.session("monday").messages() if message.call_id]
    assert table.text == TABLE.to_csv(index=False, lineterminator="\n")
    assert '{"order":250,"city":"city 250"}' in inside.text
    assert pages.text == "ab"
    assert image.media[0].data == PNG
    assert other.is_error
    assert "Connection, which cannot be stored whole" in other.text
    assert provider.requests[-1].results == provider.requests[-2].results
    assert provider.requests[-1].shows("250,city 250")


@dataclass
class Account:
    owner: str
    balance: Decimal
    pin: str = field(default="0000", repr=False)


def test_the_model_gets_a_plain_value_as_the_bare_framework_writes_it(host, ws):
    def accounts():
        """List the accounts."""
        return {"open": [Account("Ann", Decimal("1.50"))], "closed": None}

    with Provider([call("accounts"), "Done."] * 2) as provider:
        host(provider, None, [accounts]).turn("Go.")
        host(provider, ws, [accounts]).turn("Go.")
    assert provider.requests[3].results == provider.requests[1].results
