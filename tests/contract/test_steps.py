"""The rules of a step, through Agent, Loop, LangChain, Pydantic AI and the Agents SDK, against the strict provider."""

import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from holdall import Context, Workspace
from holdall.errors import Conflict, StorageError
from holdall.messages import ToolCall
from holdall.testing import call
from tests.support.conversations import text
from tests.support.frameworks import LangChain, stored
from tests.support.hosts import ENTRY_POINTS, OwnAgent
from tests.support.provider import Failure, Provider

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))

pytestmark = [pytest.mark.parametrize("host", ENTRY_POINTS), pytest.mark.usefixtures("loop")]


def test_calls_that_share_an_id_each_get_their_own_result(host, ws):
    second_has_finished = threading.Event()

    def look_up(city: str) -> str:
        """Look up a city."""
        if city == "Oslo":
            assert second_has_finished.wait(10)
            threading.Event().wait(0.05)
        second_has_finished.set()
        return f"All about {city}."

    calls = [ToolCall("call_0", "look_up", json.dumps({"city": city})) for city in ("Oslo", "Lima")]
    with Provider([calls, "Done."]) as provider:
        host(provider, ws, [look_up]).turn("Go.")
    turns = provider.requests[-1].messages
    cities = {made.id: json.loads(made.arguments)["city"] for turn in turns for made in turn.calls}
    answers = {cities[turn.call_id]: turn.text for turn in turns if turn.call_id}
    assert answers == {"Oslo": "All about Oslo.", "Lima": "All about Lima."}


@pytest.mark.parametrize("refusal", ["Could not process image", "Invalid request."])
def test_the_conversation_goes_on_after_a_refused_image(host, ws, refusal):
    picture = host.picture(PNG, f"data:image/png;base64,{base64.b64encode(PNG).decode()}")
    with Provider(lambda seen: Failure(400, refusal) if seen.media else "Fine.") as provider:
        agent = host(provider, ws)
        assert agent.turn(picture)[0] == "Fine."
        assert agent.turn("And now?")[0] == "Fine."
    assert provider.requests[-1].shows("/conversation_history/monday/media/")
    assert next(ws.session("monday").messages()).media[0].data == PNG


@pytest.mark.parametrize("refusals", [2, 40])
def test_the_window_recovers_from_a_spell_of_overflows_that_name_no_size(host, ws, refusals):
    spell = iter(range(refusals))
    is_in_spell = True

    def script(seen):
        if is_in_spell and not seen.is_summary and next(spell, None) is not None:
            return Failure(400, "prompt is too long")
        return "Fine."

    with Provider(script) as provider:
        agent = host(provider, ws, window=128_000)
        with suppress(Exception):
            agent.turn("Hello.")
        is_in_spell = False
        agent.turn(long := text("english", 600))
    assert provider.requests[-1].shows(long)
    assert not provider.requests[-1].shows("# Handoff")


def test_two_tools_with_one_name_are_refused(host, ws):
    def make(answer):
        def look_up() -> str:
            """Look something up."""
            return answer

        return look_up

    if host is LangChain:
        pytest.skip("create_agent keeps one of them before any middleware is called")
    with Provider() as provider, pytest.raises(Exception, match="look_up"):
        host(provider, ws, [make("one"), make("two")]).turn("Go.")
    assert not provider.requests


@pytest.fixture(params=["disk", "bucket"])
def location(request, tmp_path):
    return tmp_path if request.param == "disk" else request.getfixturevalue("moto")


def test_a_newcomer_is_refused_during_a_model_call_and_a_tool_call(host, location):
    refused = []

    def write_from_elsewhere():
        with pytest.raises(Conflict):
            Context(Workspace(location), "monday").pin("Be brief.")
        with pytest.raises(Conflict), Provider() as other:
            OwnAgent(other, Workspace(location), window=32_000).turn("Me too.")
        refused.append(True)

    def pay() -> str:
        """Pay the bill."""
        with ThreadPoolExecutor() as pool:
            pool.submit(write_from_elsewhere).result()
        return "Paid."

    def script(seen):
        if seen.results:
            return "Done."
        write_from_elsewhere()
        return call("pay")

    with Provider(script) as provider:
        assert host(provider, Workspace(location), [pay]).turn("Go.")[0] == "Done."
    assert len(refused) == 2
    assert stored(Workspace(location)) == ["Go.", "", "Paid.", "Done."]
    Context(Workspace(location), "monday").pin("The turn is over, so this is stored.")


@pytest.mark.parametrize("failures", [1, 1000])
def test_a_result_is_kept_when_its_write_fails(host, ws, monkeypatch, failures):
    backend = ws.storage.backend("/conversation_history")
    append = backend.append
    failures_left = 0
    payments = []

    def failing_append(*arguments):
        nonlocal failures_left
        if failures_left:
            failures_left -= 1
            raise OSError(28, "No space left on device")
        return append(*arguments)

    def pay() -> str:
        """Pay the bill."""
        nonlocal failures_left
        failures_left = failures
        payments.append(1)
        return "Paid, receipt 4417."

    monkeypatch.setattr(backend, "append", failing_append)
    with Provider(lambda seen: "Done." if seen.results else call("pay")) as provider:
        agent = host(provider, ws, [pay])
        with suppress(StorageError):
            agent.turn("Go.")
        failures_left = 0
        agent.turn("Did it work?")
    assert payments == [1]
    assert provider.requests[-1].results == ["Paid, receipt 4417."]
    assert stored(ws).count("Paid, receipt 4417.") == 1


def test_many_tools_are_on_a_menu_and_stay_loaded_in_another_process(host, ws, tmp_path):
    def make(number):
        def function(ticket: str, note: str = "") -> str:
            return f"Desk {number} closed {ticket}."

        function.__name__ = f"close_at_desk_{number}"
        function.__doc__ = f"Close a ticket at desk {number}. " + "The note goes to the customer by mail. " * 6
        return function

    tools = [make(number) for number in range(60)]
    script = [call("load_tools", names=["close_at_desk_7"]), call("close_at_desk_7", ticket="T-1"), "Done.", "Bye."]
    with Provider(script) as provider:
        host(provider, ws, tools, window=128_000).turn("Close T-1.")
        host(provider, Workspace(tmp_path), tools, window=128_000).turn("Thanks.")
    first, loaded, closed, resumed = provider.requests
    assert first.tokens < 2_500
    assert "- close_at_desk_7: Close a ticket at desk 7" in first.system
    assert "close_at_desk_7" not in first.tool_names
    assert "close_at_desk_7" in loaded.tool_names
    assert closed.last_result == "Desk 7 closed T-1."
    assert resumed.tool_names == loaded.tool_names


def test_tools_for_reading_come_with_the_first_stored_result(host, ws):
    def export() -> str:
        """Export the orders."""
        return "order,total\n" + "A-1,20\n" * 30_000

    with Provider([call("export"), "Done."]) as provider:
        host(provider, ws, [export]).turn("Go.")
    before, after = provider.requests
    assert not {"read_file", "grep", "query"} & set(before.tool_names)
    assert {"read_file", "grep", "query"} <= set(after.tool_names)
