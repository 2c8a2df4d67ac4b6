"""One writer for a folder, between threads, processes and machines."""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import pytest

from holdall import Workspace
from holdall.errors import Conflict
from holdall.storage import leases, stop_requests
from holdall.storage.backend import hold_file
from tests.support.s3 import counting

FOLDER = "/conversation_history/a"


def another_machine(url):
    """Other options give it a client of its own, so it shares nothing but the server."""
    return Workspace(url, storage_options={"max_concurrency": 9}).storage


def is_free(files):
    try:
        with files.hold(FOLDER):
            return True
    except Conflict:
        return False


def test_a_hold_keeps_others_out_survives_a_delete_and_leaves_nothing(location):
    files = Workspace(location).storage
    other = Workspace(location).storage
    with files.hold(FOLDER):
        files.write(f"{FOLDER}/0001.md", b"x")
        files.delete(FOLDER)
        assert not is_free(other)
        with other.hold("/conversation_history/b"):
            assert [info for info in files.walk("/") if not info.path.endswith(".gitignore")] == []
    assert is_free(other)


def test_of_racing_threads_only_one_holds_at_a_time(tmp_path):
    def work(_):
        try:
            with files.hold(FOLDER):
                inside.append(1)
                time.sleep(0)
                crowd = len(inside)
                inside.pop()
                return crowd
        except Conflict:
            return 0

    files = Workspace(tmp_path).storage
    inside = []
    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(work, range(500))) == 1


def test_a_lease_is_renewed_for_as_long_as_it_is_held(moto, monkeypatch):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.1)
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 1.5)
    files = Workspace(moto).storage
    other = another_machine(moto)
    with files.hold(FOLDER):
        time.sleep(2.1)
        assert not is_free(other)
    assert is_free(other)


def test_a_dead_holders_lease_runs_out_by_the_servers_clock(moto, monkeypatch):
    monkeypatch.setattr(leases, "_machine", lambda: None)
    monkeypatch.setattr(leases.Lease, "release", lambda lease: lease._timer.cancel())
    other = another_machine(moto)
    assert is_free(Workspace(moto).storage)
    now = time.time
    with monkeypatch.context() as wrong_clock:
        wrong_clock.setattr(leases, "time", type("Ahead", (), {**vars(time), "time": lambda: now() + 600}))
        assert not is_free(other)
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 0.5)
    time.sleep(1.1)
    assert is_free(other)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tell that the holder has died")
def test_a_killed_holder_on_this_machine_is_replaced_at_once(s3):
    def hold_for_ever():
        with files.hold(FOLDER):
            holding.set()
            time.sleep(60)

    forks = multiprocessing.get_context("fork")
    holding = forks.Event()
    files = Workspace(s3).storage
    holder = forks.Process(target=hold_for_ever)
    holder.start()
    try:
        assert holding.wait(30)
        assert not is_free(files)
    finally:
        holder.kill()
        holder.join()
    assert is_free(files)


def test_holds_in_quick_succession_share_one_lease_and_delay_nobody_for_long(moto, monkeypatch):
    monkeypatch.setattr(leases, "LINGER_PATIENCE_SECONDS", 10)
    ws = Workspace(moto)
    with counting(ws.root) as sent:
        assert all(is_free(ws.storage) for _ in range(50))
    assert sent == ["PutObject", "DeleteObject", "PutObject"]
    assert is_free(another_machine(moto))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_neither_keeps_nor_ends_its_parents_hold(ws):
    with ws.storage.hold(FOLDER):
        child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(is_free(ws.storage)))
        child.start()
        child.join()
        assert child.exitcode == 0
        assert not is_free(ws.storage)


def test_a_holder_is_told_to_stop_once_and_the_next_is_not(location, monkeypatch, request):
    if "moto" in request.node.name:
        pytest.skip("moto checks and writes without a lock")
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.3)
    monkeypatch.setattr(stop_requests, "POLL_SECONDS", 0.02)
    files = Workspace(location).storage
    other = another_machine(location) if location.startswith("s3") else Workspace(location).storage
    told = Queue()
    assert not other.ask_to_stop(FOLDER)
    with files.hold(FOLDER, on_stop=lambda: told.put("first")):
        assert other.ask_to_stop(FOLDER)
        assert told.get(timeout=10) == "first"
        assert not is_free(other)
        assert other.ask_to_stop(FOLDER)
    with files.hold(FOLDER, on_stop=lambda: told.put("second")):
        time.sleep(0.4)
    assert told.empty()


def test_a_holder_that_has_lost_its_lease_is_told_to_stop(minio, monkeypatch):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.05)
    files = Workspace(minio).storage
    told = Queue()
    with files.hold(FOLDER, on_stop=lambda: told.put("lost")):
        files.write(hold_file(FOLDER), b"another's")
        assert told.get(timeout=10) == "lost"
    assert files.read(hold_file(FOLDER)) == b"another's"
