"""Two writers, kills, a full disk and denied access."""

import json
import subprocess
import sys
import textwrap

import pytest

from holdall import Workspace
from holdall.errors import Conflict

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork, resource limits or user ids")


def python(code, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def output(code, *arguments):
    process = python(code, *arguments)
    printed = process.communicate()[0]
    assert process.returncode == 0
    return printed


@posix
def test_200_kills_during_writes_lose_nothing_acknowledged(tmp_path):
    code = """
        import itertools, os, random, signal, sys, time
        import holdall

        holdall.Workspace(sys.argv[1]).memory.add("Forks find all imports done.")
        random.seed(1)
        for life in range(200):
            heard, told = os.pipe()
            if not (child := os.fork()):
                ws = holdall.Workspace(sys.argv[1])
                session = ws.session(f"s{life // 20}")
                for n in itertools.count():
                    tag = f"{life}.{n}"
                    if (life + n) % 4:
                        session.extend([{"role": "user", "content": f"{tag} " * (60_000 if n == 2 else 900)}])
                    else:
                        ws.memory.add(f"Fact {tag} holds.")
                    os.write(told, f"{tag} ".encode())
            os.close(told)
            with open(heard, "rb", buffering=0) as pipe:
                first = pipe.read(1)
                time.sleep(random.random() * 0.01)
                os.kill(child, signal.SIGKILL)
                assert os.waitpid(child, 0)[1] == signal.SIGKILL
                print((first + pipe.readall()).decode())
    """
    acknowledged = output(code, tmp_path).split()
    ws = Workspace(tmp_path)
    stored = [word for word in ws.memory.read().split() if word[0].isdigit()]
    for name in ws.sessions():
        for message in ws.session(name).export():
            words = message["content"].split()
            assert words == words[:1] * (60_000 if words[0].endswith(".2") else 900)
            stored.append(words[0])
    assert len(acknowledged) >= 200
    assert set(acknowledged) <= set(stored)
    assert len(stored) == len(set(stored))


def test_a_conversation_is_held_until_its_process_dies(ws, tmp_path):
    code = """
        import sys, holdall
        with holdall.Workspace(sys.argv[1]).session("a").hold():
            print(flush=True), sys.stdin.read()
    """
    with python(code, tmp_path) as holder:
        holder.stdout.readline()
        with pytest.raises(Conflict, match="in use by another writer"):
            ws.session("a").extend([{"role": "user", "content": "too soon"}])
        holder.kill()
    ws.session("a").extend([{"role": "user", "content": "now"}])
    assert len(ws.session("a").export()) == 1


@posix
def test_when_the_disk_takes_no_more_nothing_is_half_written_or_leaves_the_window(tmp_path):
    code = """
        import json, resource, sys, holdall
        ws, errors = holdall.Workspace(sys.argv[1]), []
        context = holdall.Context(ws, "a", 100_000)
        context.add({"role": "user", "content": "before"})
        ws.files.write("/files/a", b"before")
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, most))  # writes stop half way, as on a full disk
        for attempt in (
            lambda: context.add({"role": "user", "content": "word " * 2000}),
            lambda: context.add({"role": "user", "content": "word " * 100_000}),
            lambda: ws.files.write("/files/a", b"x" * 9000),
        ):
            try:
                attempt()
            except holdall.HoldallError as error:
                errors.append(str(error))
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        context.add({"role": "user", "content": "after"})
        print(json.dumps([errors, [message.text for message in context.prepare().messages]]))
    """
    errors, window = json.loads(output(code, tmp_path))
    assert [str(tmp_path) in error and "too large" in error for error in errors] == [True] * 3
    assert window == [message["content"] for message in Workspace(tmp_path).session("a").export()]
    assert (window[0], window[-1]) == ("before", "after")
    assert set(window[1:-1]) <= {"word " * 2000}  # A message whose write failed may be stored by the next.
    assert (tmp_path / "files/a").read_bytes() == b"before"
    assert [path.name for path in tmp_path.rglob(".holdall-*")] == []


@posix
def test_denied_access_names_the_folder_and_the_cause(tmp_path):
    code = """
        import os, sys, holdall
        ws, errors = holdall.Workspace(sys.argv[1]), holdall.HoldallError
        if os.geteuid() == 0:
            os.seteuid(65534)
        try:
            ws.session("a").extend([{"role": "user", "content": "hello"}])
        except errors as error:
            print(error)
    """
    tmp_path.chmod(0o500)
    assert output(code, tmp_path) == f"/conversation_history/a on {tmp_path}/conversation_history: Permission denied\n"
