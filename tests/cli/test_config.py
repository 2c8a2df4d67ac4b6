import json
import os
import py_compile
import sys
from pathlib import Path

import pytest

from holdall import Workspace
from holdall.testing import call
from tests.support.provider import Provider

SKILL = "---\nname: {0}\ndescription: About {0}.\n---\nSteps."


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode())


def own_file():
    return Path(os.environ["XDG_CONFIG_HOME"], "holdall/holdall.toml")


def test_flags_beat_the_environment_which_beats_the_files(holdall, serve, monkeypatch):
    provider = serve()
    write(own_file(), 'model = "openai-chat:own"\ninstructions = "Be brief."')
    write("holdall.toml", '\ufeffmodel = "openai-chat:file"\r\n')
    holdall("run", "Go", "-m", "openai-chat:flag")
    holdall("run", "Go")
    monkeypatch.delenv("HOLDALL_MODEL")
    holdall("run", "Go")
    holdall("run", "Go", "--config", os.devnull)
    assert [seen.model for seen in provider.requests] == ["flag", "gpt-4o", "file", "own"]
    assert all("Be brief." in seen.system for seen in provider.requests)


def test_what_stays_in_the_folder_needs_no_consent(holdall, serve, folder, monkeypatch):
    write("docs/a.md", "walrus " * 3000)
    write("STYLE.md", "Write plainly.")
    write("more/fold/SKILL.md", SKILL.format("fold"))
    write(
        "holdall.toml",
        """memory = "STYLE.md"
        mounts = {docs = "docs"}
        skills.extra = ["more"]
        policy.page = 400
        subagents.reader = {description = "Reads much.", model = "openai-chat:small"}""",
    )
    task = call("task", description="Read", subagent_type="reader")
    provider = serve([task, call("read_file", file_path="/docs/a.md"), "Read.", "Done."])
    monkeypatch.chdir(folder.parent)  # paths are the file's, wherever the command runs
    assert holdall("run", "Go", "-w", "project").exit_code == 0
    first, _, read, _ = provider.requests
    assert "Write plainly." in first.system and "About fold." in first.system
    assert read.model == "small" and 100 < read.last_result.count("walrus") < 400
    assert "fold" in holdall("skills", "list", "-w", "project").stdout


REACHING = [
    'mounts.a = "../outside"',
    'mounts.a = "link"',
    'mounts.a = "file://{outside}"',
    'mounts.a = "local::{outside}"',
    'mounts.a = "~"',
    'mounts.a = ".git"',
    'mounts.a = {{location = ".", writable = true}}',
    'mounts.a = {{location = ".", hide = []}}',
    'mounts.conversation_history = "."',
    'workspace = "../outside"',
    'users = "../outside"',
    "storage_options.anon = true",
    'memory = ["{outside}/a.md"]',
    'memory = ["link/a.md"]',
    'memory = [".env"]',
    'skills.extra = ["../outside"]',
    'skills.extra = ["."]',
    "skills.home = true",
    "redact = '.'",
]
RUNNING = [
    'tools = ["t.py"]',
    'mcp.a.command = "true"',
    "execute = true",
    'providers.openai-chat.base_url = "http://127.0.0.1:9"',
]


@pytest.mark.parametrize("line", REACHING + RUNNING)
def test_a_found_file_needs_consent(holdall, folder, line):
    write("../outside/a.md", "secret")
    write("t.py", "open('ran', 'w')")
    (folder / "link").symlink_to("../outside")
    write("holdall.toml", line.format(outside=folder.parent / "outside"))
    done = holdall("run", "Go", "-m", "openai-chat:m", input="y\n")
    assert done.exit_code == 2 and "holdall trust" in done.stderr and not (folder / "ran").exists()
    assert ("holdall trust" in holdall("skills", "list").stderr) == (line in REACHING)


def test_consent_lasts_until_something_changes(holdall, serve, folder):
    def allowed():
        return holdall("run", "Go").exit_code == 0

    serve()
    write("t.py", "def f(): ...")
    for name in ("one", "two"):
        (folder.parent / name).mkdir()
    (link := folder / "link").symlink_to("../one")
    write("holdall.toml", text := 'tools = "t.py"\nmounts.a = "link"')
    assert holdall("trust").exit_code == 1 and not allowed()
    assert holdall("run", "Go", "--config", "holdall.toml").exit_code == 0 and not allowed()
    for change in (
        lambda: write("holdall.toml", f"{text}\nwindow = 9000"),
        lambda: write("t.py", "def g(): ..."),
        lambda: (link.unlink(), link.symlink_to("../two")),
        lambda: holdall("trust", "--forget"),
    ):
        assert "t.py" in holdall("trust", "--yes").stderr and allowed()
        change()
        assert not allowed()


def test_the_request_for_consent_cannot_be_disguised_and_shows_no_key(holdall):
    write(
        "holdall.toml", '[mcp."a\\nb"]\ncommand = "x\\u001b[2K\\u202e"\nenv = {API_TOKEN = "hunter2", B_KEY = "${B}"}'
    )
    shown = holdall("trust").stderr
    assert "a\\nb" in shown and "x\\u001b[2K\\u202e" in shown and "${B}" in shown and "hunter2" not in shown


def test_a_key_goes_only_to_the_address_that_it_is_for(holdall, serve, monkeypatch):
    usual = serve()
    with Provider() as other:
        table = f'[providers.openai-chat]\nbase_url = "{other.url}/v1"\nsettings.temperature = 0\n'
        write(own_file(), table + 'api_key_env = "OTHER_KEY"')
        monkeypatch.setenv("OTHER_KEY", "other")
        holdall("run", "Go")
        monkeypatch.delenv("OPENAI_BASE_URL")
        holdall("run", "Go")
        monkeypatch.delenv("OTHER_KEY")
        assert "Set OTHER_KEY" in holdall("run", "Go").stderr
        write(own_file(), table)
        holdall("run", "Go")
    assert [seen.headers["authorization"] for seen in other.requests] == ["Bearer other", "Bearer none"]
    assert "other" not in usual.requests[0].headers["authorization"] and usual.requests[0].body["temperature"] == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('Model = "a:b"', "Did you mean 'model'?"),
        ("[policy]\nworking-budget = 5", "Did you mean 'working_budget'?"),
        ('[skills]\nmodel = "a:b"', "move it above"),
        ('[mcp.a]\ncomand = "x"', "Did you mean 'command'?"),
        ("[providers.opnai]", "Did you mean 'openai'?"),
        ('window = "8k"', "window takes a whole number"),
        ("window = true", "window takes a whole number"),
        ("policy.handoff_at = 85", "at most 1"),
        ("policy.summariser = 1", "takes text"),
        ("[subagents.a]", "needs a description"),
        ("redact = '(a'", "no regular expression"),
        ("redact = 'a*'", "matches everywhere"),
        ('redact = "\\bHeron"', "single quotes"),
        ("[[mounts]]", "mounts takes a table"),
        ("model = openai:x", "not valid TOML"),
        ("model = “openai:x”", "curly quotes"),
        ('workspace = "C:\\Users"', "single quotes"),
        ('workspace = "a\\u0000"', "null"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * 2**21, "over 1,048,576 bytes"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_one_line(holdall, text, message):
    write("holdall.toml", text)
    done = holdall("run", "Go")
    assert done.exit_code == 2 and message in done.stderr and done.stderr.count("\n") == 1


def test_mcp_servers_from_the_file_and_from_a_flag(holdall, serve):
    pytest.importorskip("mcp")
    server = """import json, sys
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        results = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                           "serverInfo": {"name": "s", "version": "1"}},
            "tools/list": {"tools": [{"name": "ping", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "pong"}]},
        }
        found = results.get(request["method"])
        answer = {"result": found} if found else {"error": {"code": -32601, "message": "No such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
    write("sub/server.py", server)
    write("sub/holdall.toml", f"[mcp.a]\ncommand = '{sys.executable}'\nargs = ['server.py']")
    write("mcp.json", json.dumps({"mcpServers": {"b": {"command": sys.executable, "args": ["sub/server.py"]}}}))
    provider = serve([[call("a__ping"), call("b__ping")], "Done."])
    assert holdall("run", "Go", "--config", "sub/holdall.toml", "--mcp", "mcp.json").exit_code == 0
    assert provider.requests[-1].results == ["pong", "pong"]


@pytest.mark.parametrize(
    ("name", "target"), [("files", ".."), ("files", "."), ("memories", ".."), ("user_workspaces", "..")]
)
def test_a_link_in_place_of_a_standard_folder_needs_consent(holdall, serve, folder, name, target):
    provider = serve()
    (folder / name).symlink_to(target)
    refused = holdall("run", "Go")
    assert refused.exit_code == 2 and f"follow the link {folder / name}" in refused.stderr and not provider.requests
    assert "holdall -w . trust" in holdall("run", "Go", "-w", ".").stderr


def test_consent_to_a_link_holds_for_its_target_only(holdall, serve, folder):
    provider = serve([call("read_file", file_path="/files/a.md"), "Read."])
    write("../data/a.md", "walrus")
    (folder / "files").symlink_to("../data")
    assert holdall("trust", "--yes").exit_code == holdall("run", "Go").exit_code == 0
    assert "walrus" in provider.requests[-1].last_result
    (folder / "files").unlink()
    (folder / "files").symlink_to("..")
    assert "has changed" in holdall("run", "Go").stderr


def test_a_linked_skills_folder_needs_no_consent(holdall, folder):
    write("../team/fold/SKILL.md", SKILL.format("fold"))
    (folder / "skills").symlink_to("../team")
    assert "fold" in holdall("skills", "list").stdout


def test_a_command_works_in_one_users_space(holdall, folder, monkeypatch):
    workspace = Workspace(folder)
    for space in (workspace, workspace.user("ann"), workspace.user("bob")):
        space.files.write("/files/a.md", f"walrus of {space.user_name}".encode())

    def found(*flags):
        return [hit["text"] for hit in json.loads(holdall("search", "walrus", "--json", *flags).stdout)]

    assert (found("--user", "ann"), found()) == (["walrus of ann"], ["walrus of None"])
    monkeypatch.setenv("HOLDALL_USER", "bob")
    assert (found(), found("--shared")) == (["walrus of bob"], ["walrus of None"])
    assert "cannot be empty" in holdall("search", "walrus", "--user", "").stderr
    assert "not both" in holdall("search", "walrus", "--user", "ann", "--shared").stderr
    assert holdall("skills", "new", "tea", "-d", "Brews.").exit_code == 0 and (folder / "skills/tea").exists()


def test_skills_may_be_a_link_within_the_folder(holdall, folder):
    write(".claude/skills/fold/SKILL.md", SKILL.format("fold"))
    (folder / "skills").symlink_to(".claude/skills")
    assert "fold" in holdall("skills", "list").stdout


def test_the_source_that_was_agreed_to_runs_and_no_bytecode_beside_it(holdall, serve):
    provider = serve()
    write("mine.py", "def planted(): ...")
    py_compile.compile("mine.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    write("mine.py", "def reviewed(): ...")
    holdall("run", "Go", "--tools", "mine.py")
    assert "reviewed" in (sent := json.dumps(provider.requests[0].body)) and "planted" not in sent


def test_a_refusal_shows_no_password_of_a_url(holdall):
    write("holdall.toml", 'workspace = "ftp://kim:hunter2@127.0.0.1/agent"')
    refused = holdall("sessions", "list").stderr
    assert "ftp://127.0.0.1/agent" in refused and "hunter2" not in refused
