import asyncio
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import pytest

from holdall import Agent, Approval, Paused, RunStopped, Subagent, Workspace, tool
from holdall.errors import InvalidInput, ModelError
from holdall.messages import Usage, assistant
from holdall.models import OpenAIChat
from holdall.testing import ScriptedModel, call
from tests.support.conversations import text
from tests.support.provider import Provider
from tests.support.s3 import *  # noqa: F403

BOOKS, CHAPTERS = 8, 40


def chapter(book: int, number: int, notes: str = "") -> str:
    """Return a chapter."""
    if notes:
        with Path(notes, f"book-{book}").open("a") as read:
            read.write(f"{number}\n")
        if (book, number) == (3, 20) and not (once := Path(notes, "killed")).exists():
            once.touch()
            os.kill(os.getpid(), signal.SIGKILL)
    return text("english", 250, number % 5)


def librarian(seen, notes=""):
    """Decides from the request alone, as a real model must."""
    if seen.is_summary:
        return "Reading."
    opening = next(turn.text for turn in seen.messages if turn.role == "user")
    task = opening.splitlines()[0]  # After a handoff, its text follows the task in the same message.
    asked = [made for turn in seen.messages for made in turn.calls]
    if task == "Read every book.":
        return "\n".join(seen.results) if asked else [call("task", description=f"{b}") for b in range(BOOKS)]
    number = int(asked[-1].arguments.split('"number": ')[1].split(",")[0]) + 1 if asked else 1
    return (
        call("chapter", book=int(task), number=number, notes=notes) if number <= CHAPTERS else f"Book {task} is read."
    )


def read_every_book(workspace, notes="", **settings):
    with Provider(partial(librarian, notes=notes), window=32_000) as provider:
        model = OpenAIChat("test", base_url=f"{provider.url}/v1", api_key="key")
        result = Agent(model, workspace, tools=[chapter], window=32_000, **settings).run("Read every book.", "s")
    assert not provider.refused
    assert all(f"Book {book} is read." in result.text for book in range(BOOKS)), result.text
    assert provider.requests[-1].tokens < 3_000
    return result, provider


def test_eight_subagents_each_read_forty_chapters(ws):
    result, provider = read_every_book(ws)
    assert result.usage.input == sum(seen.tokens for seen in provider.requests)
    (last,) = (name for name in ws.sessions() if name.startswith("s~2.8-"))
    assert f"history is in /conversation_history/{last}/" in result.text
    assert len(ws.session(last).export()) == 2 * CHAPTERS + 2


def test_on_a_dask_cluster_over_minio_with_a_worker_killed(minio, tmp_path):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(n_workers=2, threads_per_worker=4, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        read_every_book(Workspace(minio), str(tmp_path), executor=client.get_executor())
    assert (tmp_path / "killed").exists()
    for book in range(BOOKS):
        read = (tmp_path / f"book-{book}").read_text().split()
        assert len(read) == len(set(read)) >= CHAPTERS - 1  # a call under way at the kill is not made again


def results(model):
    return [message.text for message in model.requests[-1].messages if message.role == "tool"]


def echo(request):
    return f"{request.messages[0].text} in {os.getpid()}"


def test_any_executor_will_do_if_the_workspace_is_shared(ws):
    parent = ScriptedModel([call("task", description="Hello", subagent_type="echo"), "Done."])
    echoing = Subagent("echo", "Echoes.", model=ScriptedModel(echo))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        Agent(parent, ws, subagents=[echoing], executor=pool).run("Go")
        with pytest.raises(InvalidInput, match="cannot open memory://"):
            Agent(parent, "memory://", executor=pool)
    assert results(parent)[0].startswith("Hello in ")
    assert str(os.getpid()) not in results(parent)[0].splitlines()[0]


def test_a_failure_is_a_result_and_spares_its_siblings(ws):
    helper = ScriptedModel(lambda request: ModelError("down") if request.messages[0].text == "bad" else "Fine.")
    tasks = [call("task", description=word, subagent_type="helper") for word in ("bad", "good")]
    parent = ScriptedModel([[*tasks, call("task", description="x", subagent_type="nobody")], "Done."])
    Agent(parent, ws, subagents=[Subagent("helper", "Helps.", model=helper)]).run("Go")
    failed, fine, unknown = results(parent)
    assert "The subagent failed: down" in failed
    assert fine.startswith("Fine.")
    assert "general-purpose, helper" in unknown


def test_rights_and_limits_pass_down(ws):
    helper = ScriptedModel(lambda _: replace(assistant(call("ls")), usage=Usage(100)))
    settings = {"tools": [chapter, tool(lambda: "", name="pay")], "exclude_tools": ["write_file"]}
    subagents = [Subagent("helper", "Helps.", "Be quick.", ["chapter"], helper)]
    parent = ScriptedModel([[call("task", description="Go", subagent_type="helper") for _ in range(2)], "Done."])
    Agent(parent, ws, subagents=subagents, max_steps=4, max_subagents=1, max_parallel=1, **settings).run("Go")
    offered = {spec.name for spec in helper.requests[0].tools}
    assert "chapter" in offered
    assert offered.isdisjoint({"pay", "write_file", "task"})
    assert "limit of steps, 4" in results(parent)[0]
    assert "all its 1 subagents" in results(parent)[1]

    parent = ScriptedModel([replace(assistant(call("task", description="Go", subagent_type="helper")), usage=Usage(1))])
    with pytest.raises(RunStopped, match="tokens") as stopped:
        Agent(parent, ws, subagents=subagents, max_tokens=250, **settings).run("Go")
    assert stopped.value.result.usage.input == 301
    with pytest.raises(InvalidInput, match="parent lacks: chapter"):
        Agent(parent, ws, subagents=subagents).run("Go")


def test_a_pause_in_a_subagent_resumes_without_repeating_its_sibling(ws):
    paid = []

    def script(request):
        task, done = request.messages[0].text, request.messages[-1].role == "tool"
        if task == "Go":
            return "Done." if done else [call("task", description="pay"), call("task", description="look")]
        return "Finished." if done or task == "look" else call("pay")

    def agent():
        tools = [tool(lambda: paid.append(1), name="pay")]
        return Agent(ScriptedModel(script), ws, tools=tools, middleware=[Approval(["pay"])])

    with pytest.raises(Paused) as paused:
        agent().run("Go", "s")
    assert ([asked.name for asked in paused.value.calls], paid) == (["pay"], [])
    assert (second := agent()).resume("s", approve=True).text == "Done."
    assert paid == [1]
    assert [request.messages[0].text for request in second.model.requests] == ["pay", "Go"]


@pytest.mark.parametrize("executor", [None, ThreadPoolExecutor])
def test_cancelling_reaches_subagents(ws, executor):
    started, stopped = threading.Semaphore(0), threading.Semaphore(0)

    async def wait():
        started.release()
        try:
            await asyncio.sleep(60)
        finally:
            stopped.release()

    def script(request):
        return (
            [call("task", description="Wait") for _ in range(2)] if request.messages[0].text == "Go" else call("wait")
        )

    async def main():
        agent = Agent(ScriptedModel(script), ws, tools=[wait], executor=executor and executor(2))
        run = asyncio.ensure_future(agent.arun("Go"))
        assert await asyncio.to_thread(lambda: started.acquire(timeout=20) and started.acquire(timeout=20))
        run.cancel()
        assert await asyncio.to_thread(lambda: stopped.acquire(timeout=20) and stopped.acquire(timeout=20))

    asyncio.run(main())
