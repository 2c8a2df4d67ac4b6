import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from holdall import Agent, Context, HoldallError, Middleware
from holdall.cli import main
from holdall.integrations.mcp_client import mcp_tools
from holdall.testing import ScriptedModel, call
from tests.support.journey import Journey
from tests.support.provider import Provider

ROOT = str(Path(__file__).parents[2])
SAMPLE = {"command": sys.executable, "args": ["-m", "tests.support.mcp_sample"], "cwd": ROOT}


@pytest.fixture(scope="module")
def tools():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", "sk-not-for-servers")
        patch.setenv("SHOP_TOKEN", "named-value")
        entry = SAMPLE | {"env": {"TOKEN": "${SHOP_TOKEN}"}, "disabledTools": [], "excludeTools": ["Shop__Header"]}
        with mcp_tools({"mcpServers": {"shop": entry}}) as tools:
            yield tools


@pytest.fixture
def use(ws, tools):
    context = Context(ws, tools=tools)
    return lambda name, **arguments: context.call(call(f"shop__{name}", **arguments))


@contextmanager
def served(kind):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, *SAMPLE["args"], kind, str(listener.fileno())]
        process = subprocess.Popen(command, cwd=ROOT, pass_fds=[listener.fileno()])
        port = listener.getsockname()[1]
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def test_a_long_run_on_mcp_tools(tmp_path, tools, monkeypatch):
    with Journey(tmp_path) as journey:
        for name, value in journey.env.items():
            monkeypatch.setenv(name, value)
        result = Agent("openai-chat:m", tmp_path, tools=tools, window=journey.window).run(journey.prompt)
    journey.check(result.text)


def test_names_are_legal_and_unique_and_leave_built_in_tools_alone(ws, tools):
    context = Context(ws, tools=tools)
    assert len(context.tools) == len(Context(ws).tools) + len(tools)
    odd = [tool.name for tool in tools if tool.name.startswith(("shop__a_b", "shop__long", "shop__read_file"))]
    assert [context.call(call(name)).text for name in odd] == ["a.b", "a_b", "long" * 20, "read_file"]
    assert "shop__header" not in [tool.name for tool in tools]
    assert [tool.name for tool in tools if tool.read_only] == ["shop__echo"]


def test_every_kind_of_content_arrives(use):
    result = use("mixed")
    assert [media.mime for media in result.media] == ["image/png", "application/pdf"]
    assert result.media[0].data.startswith(b"\x89PNG")
    assert result.text.startswith("A dot.\nEmbedded.\n") and "x:linked" in result.text
    assert use("structured").text == '{"città": 3}'
    assert use("echo", text="once").text == "once"
    assert use("summarised").text == 'Found 2.\n{"ids": [7, 8]}'


def test_errors_are_results(use):
    assert use("fail").is_error and "No such order." in use("fail").text
    assert use("echo", times="many").is_error


def test_a_failing_server_does_not_pass_on_its_keys(use):
    text = use("careless").text
    assert "was refused by postgres" in text and "named-value" not in text and "hunter2pass" not in text
    entry = {"command": sys.executable, "args": ["-c", "import os; exit(os.environ['API_KEY'] + ' is wrong')"]}
    with (
        pytest.raises(HoldallError, match="is wrong") as raised,
        mcp_tools({"a": entry | {"env": {"API_KEY": "abcdefg"}}}),
    ):
        pass
    assert "abcdefg" not in str(raised.value)


def test_a_server_gets_only_the_variables_that_are_named(use):
    seen = json.loads(use("environment").text)
    assert seen["TOKEN"] == "named-value"
    assert not {"OPENAI_API_KEY", "SHOP_TOKEN"} & seen.keys()


def test_cancelling_a_run_does_not_wait_for_the_server(ws, tools, use):
    async def work():
        class Cancel(Middleware):
            def around_tool(self, call, proceed):
                loop.call_soon_threadsafe(loop.call_later, 0.1, run.cancel)
                return proceed(call)

        loop = asyncio.get_running_loop()
        agent = Agent(ScriptedModel([call("shop__sleep")]), ws, tools=tools, middleware=[Cancel()])
        run = asyncio.create_task(agent.arun("Wait"))
        with pytest.raises(asyncio.CancelledError):
            await run

    asyncio.run(work())
    assert use("echo", text="alive").text == "alive"


def test_a_slow_or_dead_server_costs_one_call_and_none_outlives_the_block(ws, caplog):
    names = ["sleep", "environment", "die", "environment"]
    model = ScriptedModel([*(call(f"shop__{name}") for name in names), "Done."])

    async def work():
        async with mcp_tools({"shop": SAMPLE | {"timeout": 2}}) as tools:
            await Agent(model, ws, tools=tools).arun("Go")
        return tools

    tools = asyncio.run(work())
    assert "block ended" in Context(ws, tools=tools).call(call("shop__environment")).text
    assert "Out of memory." in caplog.text
    slow, before, died, after = [message.text for message in model.requests[-1].messages if message.role == "tool"]
    assert "shop gave no answer in 2 s" in slow
    assert "shop stopped" in died and "may or may not" in died
    assert json.loads(before)["pid"] != json.loads(after)["pid"]
    with pytest.raises(ProcessLookupError):
        os.kill(json.loads(after)["pid"], 0)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"command": "./no-such-server"}, "No such file.*no-such-server"),
        ({"command": sys.executable, "args": ["-c", "exit('Set SHOP_TOKEN.')"]}, "exited. It printed:\nSet SHOP_TOKEN"),
    ],
)
def test_a_server_that_does_not_start_is_named_with_the_cause(entry, said):
    with pytest.raises(HoldallError, match=f"shop did not start: .*{said}"), mcp_tools({"shop": entry}):
        pass


ONE_PROTOCOL = """
import json, sys
def tools(name, **more):
    listed = [{"name": name, "inputSchema": {"type": "object"}}]
    return {"tools": listed, "resultType": "complete", "ttlMs": 0, "cacheScope": "public", **more}
hello = {"capabilities": {"tools": {}}, "serverInfo": {"name": "x", "version": "1"}, "protocolVersion": "2024-11-05"}
hello |= {"supportedVersions": ["2026-07-28"], "resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
for asked in map(json.loads, sys.stdin):
    if asked["method"] == "server/discover" and sys.argv[1] == "initialize":
        sys.exit("Unknown method")
    elif asked["method"] == "tools/list":
        answer = {"result": tools("b") if asked.get("params", {}).get("cursor") else tools("a", nextCursor="2")}
    else:
        answer = {"result": hello} if asked["method"] == sys.argv[1] else {"error": {"code": -32601, "message": "No"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


@pytest.mark.parametrize("greeting", ["initialize", "server/discover"])
def test_a_server_of_one_protocol_lists_its_tools_in_pages(greeting):
    with mcp_tools({"1 shop": {"command": sys.executable, "args": ["-c", ONE_PROTOCOL, greeting]}}) as tools:
        assert [tool.name for tool in tools] == ["_1_shop__a", "_1_shop__b"]


def test_the_run_command_uses_a_named_file(tmp_path):
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"shop": SAMPLE}}))
    with Provider([call("shop__echo", text="hello"), "Done."]) as provider:
        arguments = ["run", "-w", str(tmp_path), "--model", "openai:m", "--mcp", str(tmp_path / "mcp.json"), "Go"]
        ran = CliRunner().invoke(main, arguments, env=provider.env)
    assert ran.exit_code == 0, ran.output
    assert provider.requests[-1].last_result == "hello"


def test_a_silent_server_is_given_up():
    silent = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
    with pytest.raises(HoldallError, match=r"no answer in 0\.2 s"), mcp_tools({"shop": silent}, start_timeout=0.2):
        pass


@pytest.mark.parametrize(("kind", "path"), [("http", "/mcp"), ("sse", "/sse")])
def test_servers_on_http(ws, kind, path):
    with served(kind) as url, mcp_tools({"web": {"url": url + path, "headers": {"X-Key": "k"}}}) as tools:
        context = Context(ws, tools=tools)
        assert context.call(call("web__header", name="x-key")).text == "k"
        assert len(context.call(call("web__echo", text="large ", times=400_000)).text) == 2_400_000
        wrong = mcp_tools({"web": {"type": kind, "url": f"{url}/wrong?key=secret"}})
        with pytest.raises(HoldallError, match="HTTP 404") as refused, wrong:
            pass
        assert "secret" not in str(refused.value)
        assert "web stopped" in context.call(call("web__die")).text
        assert "ConnectError" in context.call(call("web__echo", text="gone")).text
