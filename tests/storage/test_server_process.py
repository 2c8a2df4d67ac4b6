"""What a long-lived, forking server needs."""

import asyncio
import gc
import multiprocessing
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from holdall import Agent, Workspace
from holdall.storage import s3_client
from holdall.testing import ScriptedModel

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(30)
    child.kill()
    return child.exitcode


def test_workspaces_share_a_client_only_if_their_credentials_are_the_same(moto, monkeypatch):
    fs = Workspace(moto).root.fs
    assert Workspace(f"{moto}/other").root.fs is fs
    assert pickle.loads(pickle.dumps(Workspace(moto).user("ann"))).root.fs is fs
    assert Workspace(moto, storage_options={"key": "another", "secret": "x"}).root.fs is not fs
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "rotated")
    assert Workspace(moto).root.fs is not fs


def test_dropping_a_workspace_in_async_code_logs_nothing(moto, monkeypatch, caplog):
    async def serve():
        Workspace(moto).files.write("/files/a", b"a")
        s3_client._shared.clear()
        gc.collect()
        await asyncio.sleep(0.05)

    gc.collect()  # Other tests have made filesystems of their own.
    asyncio.run(serve())
    gc.collect()
    assert caplog.text == ""


@needs_fork
def test_an_s3_workspace_works_on_both_sides_of_a_fork(s3):
    ws = Workspace(s3)
    agent = Agent(ScriptedModel(lambda request: "Hello."), ws)
    agent.run("Before.", "a")
    assert in_child(lambda: agent.run("In the child.", "a")) == 0
    agent.run("After.", "a")
    assert [message["content"] for message in ws.session("a").export()][::2] == ["Before.", "In the child.", "After."]


@needs_fork
def test_a_child_forked_while_another_thread_works_does_not_hang(ws):
    def use():
        ws.memory.add(f"Process {os.getpid()} drew {os.urandom(4).hex()}.")
        Agent(ScriptedModel(["Hello."]), ws).run("Hello.")
        ws.search("drew")

    def keep_busy():
        while not done.is_set():
            use()

    ws.storage.write("/skills/a/SKILL.md", b"---\nname: a\ndescription: A skill.\n---\n")
    use()
    done = threading.Event()
    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        assert all(in_child(use) == 0 for _ in range(8))
    finally:
        done.set()
        busy.join()


def test_200_writers_of_one_file_all_land(minio):
    def add(number):
        Workspace(minio).files.update("/files/list", lambda old: (old or b"") + b"%d " % number)

    with ThreadPoolExecutor(200) as pool:
        list(pool.map(add, range(200)))
    assert sorted(map(int, Workspace(minio).files.read("/files/list").split())) == list(range(200))
