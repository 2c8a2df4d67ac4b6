import os
import shutil
import time
from pathlib import Path

import pytest

from holdall import Agent, HoldallError, Workspace, execute_tool
from holdall.skills import manage
from holdall.testing import ScriptedModel, call
from holdall.tools import following


def runner(ws, approve=lambda _: True, **options):
    function = execute_tool(ws, approve=approve, **options).function
    return lambda command, **arguments: "".join(function(command=command, **arguments))


def test_output_errors_and_exit_code(ws):
    assert runner(ws)(r"echo é; printf 'b\r\n\377' >&2; cat; exit 3") == "é\nb\r\n\\xff\n[Exit code 3.]"
    runner(ws)('echo hi > a.txt; cp a.txt "$FILES/b.txt"')
    assert ws.files.read("/files/b.txt") == b"hi\n"


def test_output_comes_while_the_command_runs_and_closing_it_ends_the_command(ws):
    pieces = execute_tool(ws, approve=lambda _: True).function(command="echo $$; exec sleep 60")
    process = int(next(piece for piece in pieces if piece))
    os.kill(process, 0)  # This raises unless it is running.
    pieces.close()
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)


@pytest.mark.parametrize("answer", [False, None, "no"])
def test_only_true_approves(ws, answer):
    asked = []
    ws.files.write("/files/d/a b.txt", b"")
    with pytest.raises(HoldallError, match="did not approve"):
        runner(ws, lambda text: asked.append(text) or answer)(
            "touch $FILES/x", cwd="/files/d", stdin="/files/d/a b.txt"
        )
    assert asked == ["cd /files/d\nexec < '/files/d/a b.txt'\ntouch $FILES/x"]
    assert not ws.files.stat("/files/x")


def test_approval_cannot_be_left_out(ws):
    async def later(command):
        return False

    for approve in (None, True, later):
        with pytest.raises(HoldallError, match="approve"):
            execute_tool(ws, approve=approve)


def test_no_keys_are_passed_on(ws, monkeypatch):
    for name in ("OPENAI_API_KEY", "AWS_SECRET_ACCESS_KEY", "DATABASE_URL", "NEW_PROVIDER"):
        monkeypatch.setenv(name, "hunter2")
    output = runner(ws, env={"MODE": "dry"})("env")
    assert "hunter2" not in output and "MODE=dry" in output and "PATH=" in output


@pytest.mark.parametrize(("rest", "ending"), [("sleep 30", "time limit"), ("true", "Exit code 0")])
def test_children_do_not_outlive_the_command(ws, rest, ending):
    output = runner(ws, timeout=0.5)(f"(while :; do echo x >> beat; sleep 0.01; done) & sleep 0.1; echo begun; {rest}")
    assert output.startswith("begun\n") and ending in output
    time.sleep(0.05)
    beats = ws.files.read("/files/beat")
    time.sleep(0.1)
    assert ws.files.read("/files/beat") == beats


def test_long_output_comes_whole_in_pieces(ws, monkeypatch):
    pieces = list(execute_tool(ws, approve=lambda _: True).function(command="seq 500000"))
    assert len(pieces) > 3 and "".join(pieces[:-1]).split() == [str(n) for n in range(1, 500_001)]
    monkeypatch.setattr(following, "MAX_OUTPUT", 1000)
    assert "the output passed" in runner(ws)("seq 1000; sleep 30")


@pytest.mark.parametrize(
    "arguments", [{"cwd": "/etc"}, {"cwd": "/files/none"}, {"stdin": "/.env"}, {"cwd": "/"}, {"cwd": "/memories"}]
)
def test_paths_stay_in_the_workspace(ws, arguments):
    with pytest.raises(HoldallError):
        runner(ws)("true", **arguments)


@pytest.mark.skipif(not shutil.which("python3"), reason="needs python3 on the path")
@pytest.mark.parametrize("remote", [False, True])
def test_a_bundled_script_runs_on_any_backend(tmp_path, remote):
    ws = Workspace("memory://" if remote else tmp_path)
    manage.add(ws.skills, str(Path(__file__).parents[2] / "skills"), ["profile-csv"])
    ws.files.write("/files/t.csv", "\ufeffTitle\r\nid;n\r\n007;2\r\n007;2\r\n\r\nx;10\r\ny;\r\nz\r\n".encode())
    command = "scripts/profile_csv.py --delimiter ';' --skip 1"
    output = runner(ws)(command, cwd="/skills/profile-csv", stdin="/files/t.csv")
    for fact in ("5 rows, 2 columns, 1 duplicate", "Lines: 8", "4 text", "3 number from '2' to '10'", "1 missing"):
        assert fact in output


@pytest.mark.parametrize("command", ["ls", "ls $FILES/"])
def test_other_remote_folders_are_refused(command):
    with pytest.raises(HoldallError, match="not on this machine's disk"):
        runner(Workspace("memory://"))(command)


def test_an_agent_finds_a_new_skill_and_keeps_its_long_output(ws):
    def script():
        yield call("ls", path="/skills")
        ws.storage.write("/skills/count/SKILL.md", b"---\ndescription: Counts far.\n---\nRun count.sh.")
        ws.storage.write("/skills/count/count.sh", b"seq 100000")
        yield call("read_file", file_path="/skills/count/SKILL.md")
        yield call("execute", command="sh count.sh", cwd="/skills/count")
        yield "Done."

    model = ScriptedModel(script(), window=32_000)
    Agent(model, workspace=ws, tools=[execute_tool(ws, approve=lambda _: True)]).run("Count.")
    assert ["Counts far." in "".join(request.system) for request in model.requests] == [False, False, True, True]
    stored = b"".join(ws.files.read(info.path) for info in ws.files.walk("/large_tool_results"))
    assert "".join(f"{n}\n" for n in range(1, 100_001)).encode() + b"[Exit code 0.]" in stored


@pytest.mark.parametrize("remote", [False, True])
def test_a_skill_finds_its_scripts_through_its_variable(tmp_path, remote):
    ws = Workspace("memory://" if remote else tmp_path)
    for name in ("tea", "rum"):
        ws.storage.write(f"/skills/{name}/SKILL.md", b"---\ndescription: Pours.\n---\nPour.")
        for script in (name, "both"):
            ws.storage.write(f"/skills/{name}/scripts/{script}", f"#!/bin/sh\necho {name}".encode(), executable=True)
    asked = []
    run = runner(ws, lambda text: asked.append(text) or True)
    assert run("${CLAUDE_SKILL_DIR}/scripts/tea") == "tea\n[Exit code 0.]"
    assert asked[0].startswith("CLAUDE_SKILL_DIR=/skills/tea\n")
    assert run('sh "$CLAUDE_SKILL_DIR"/scripts/both', cwd="/skills/rum").startswith("rum")
    with pytest.raises(HoldallError, match="/skills/rum or /skills/tea"):
        run("${CLAUDE_SKILL_DIR}/scripts/both")
    assert ("are gone" in run("touch out.txt", cwd="/skills/rum")) == remote
