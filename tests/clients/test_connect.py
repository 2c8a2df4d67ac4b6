import json
import os
import shlex
import shutil
import socket
import subprocess
import time
import tomllib
from pathlib import Path

import pytest

from holdall import Workspace, jsonc
from holdall.clients import hooks, outages
from holdall.tools.remember import remember_tool
from tests.support.client_files import add_skill, all_bytes, snapshot
from tests.support.client_logs import Claude
from tests.support.mcp_connection import connected
from tests.support.s3 import *  # noqa: F403
from tests.support.s3 import free_port

FOLDERS = {"codex": ".codex", "gemini": ".gemini", "opencode": ".config/opencode", "claude": ".claude"}
INSTRUCTIONS = {"codex": ".codex/AGENTS.md", "gemini": ".gemini/GEMINI.md"}
SERVERS = {
    "codex": ".codex/config.toml",
    "gemini": ".gemini/settings.json",
    "opencode": ".config/opencode/opencode.jsonc",
    "claude": ".claude.json",
}
OWN_HOOK = '{"hooks": [{"type": "command", "command": "mine"}]}'
OWN_FILES = {
    ".codex/config.toml": '# Mine\r\nmodel = "gpt-5"\r\n\r\n[mcp_servers.docs]\r\ncommand = "docs" # fast',
    ".codex/hooks.json": f'{{"hooks": {{"Stop": [{OWN_HOOK}]}}}}',
    ".codex/AGENTS.md": "\ufeffMy rule, with no last line break",
    ".gemini/settings.json": '\ufeff{\n\t// Mine\n\t"mcpServers": {\n\t},\n\t"ui": {"theme": "a//b"} /* dark */\n}',
    ".gemini/GEMINI.md": "My rule\r\n",
    ".config/opencode/opencode.jsonc": '{\n  "model": "x", // Mine\n}\n',
    ".claude.json": '{"numStartups": 3, "mcpServers": {"docs": {"command": "docs"}}}',
    ".claude/settings.json": '{"permissions": {"allow": ["mcp__holdall__search"]}}',
    **{f"{folder}/skills/mine/SKILL.md": "My skill" for folder in FOLDERS.values()},
}

every_client = pytest.mark.parametrize("client", FOLDERS)


@pytest.fixture
def own(home):
    for name, text in OWN_FILES.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text.encode())


@pytest.fixture
def start(holdall, home):
    """Runs a client's start hook, and gives all the text that the client then has from Holdall."""

    def run(client, *options):
        output = json.loads(holdall("hook", "start", client, "--shared", *options).output)
        if client in INSTRUCTIONS:
            return (home / INSTRUCTIONS[client]).read_text("utf-8")
        return output["hookSpecificOutput"]["additionalContext"]

    return run


@pytest.fixture
def terminal(monkeypatch):
    for module in ("common", "connect"):
        monkeypatch.setattr(f"holdall.cli.clients.{module}.can_ask", lambda: True)


def settings_of(home):
    return {name: data for name, data in snapshot(home).items() if not name.startswith((".config/holdall", ".cache"))}


def hook_command(home, event):
    groups = json.loads((home / ".claude/settings.json").read_text())["hooks"].get(event)
    return groups and shlex.split(groups[-1]["hooks"][0]["command"])


@every_client
def test_connect_can_run_twice_and_disconnect_gives_back_every_byte(holdall, ws, home, own, client):
    ws.memory.add("Use bullet points.")
    add_skill(ws, "triage")
    before = settings_of(home)
    assert str(home / SERVERS[client]) in holdall("connect", client, "--yes").output
    once = settings_of(home)
    assert once[f"{FOLDERS[client]}/skills/triage"] == os.path.join(ws.root.url, "skills", "triage")
    assert b"holdall" in once[SERVERS[client]]
    assert holdall("connect", client, "--yes").exit_code == 0
    assert settings_of(home) == once
    assert holdall("disconnect", client, "--yes").exit_code == 0
    assert settings_of(home) == before
    assert "not connected" in holdall("disconnect", client).output


@every_client
def test_an_empty_home_is_empty_again(holdall, ws, home, client):
    add_skill(ws, "triage")
    holdall("connect", client, "--yes")
    holdall("disconnect", client, "--yes")
    assert set(settings_of(home)) <= {".config"}


def test_later_edits_stay(holdall, home, own):
    for client in FOLDERS:
        holdall("connect", client, "--yes")
    config = home / ".codex/config.toml"
    later = '[projects."/a"]\ntrust_level = "trusted"\n'
    edited = config.read_text().replace("required = true", "# Why?\nrequired = false")
    config.write_text(f'{edited}[mcp_servers.holdall.env]\nA = "b"\n{later}')
    with (home / ".codex/AGENTS.md").open("a") as file:
        file.write("A later rule\n")
    claude = home / ".claude/settings.json"
    settings = json.loads(claude.read_text())
    settings["hooks"]["Stop"][0]["hooks"].append({"type": "command", "command": "later"})
    claude.write_text(json.dumps({**settings, "model": "opus"}, sort_keys=True))
    for client in FOLDERS:
        assert holdall("disconnect", client, "--yes").exit_code == 0
    assert tomllib.loads(config.read_text()) == tomllib.loads(f"{OWN_FILES['.codex/config.toml']}\n{later}")
    assert "# Why?" in config.read_text() and "# fast" in config.read_text()
    assert (home / ".codex/AGENTS.md").read_text("utf-8-sig") == "My rule, with no last line break\nA later rule\n"
    assert json.loads(claude.read_text()) == {
        "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "later"}]}]},
        "model": "opus",
        "permissions": {"allow": ["mcp__holdall__search"]},
    }


@pytest.mark.parametrize(
    ("client", "name", "data", "said"),
    [
        *((client, name, b'{"a": \n', "not valid") for client, name in SERVERS.items()),
        ("codex", ".codex/hooks.json", b"[]", "JSON object"),
        ("codex", ".codex/config.toml", b"mcp_servers = {}", "inline table"),
        ("codex", ".codex/config.toml", b'[mcp_servers.holdall]\ncommand = "mine"', "there already"),
        ("codex", ".codex/AGENTS.md", "Rule".encode("utf-16"), "UTF-8"),
        ("claude", ".claude/settings.json", b'{"hooks": {"Stop": "x"}}', "should be a list"),
        ("claude", ".claude/settings.json", b'{"hooks": 3}', "should be an object"),
    ],
)
def test_settings_that_cannot_be_added_to_are_left_alone(holdall, home, own, client, name, data, said):
    (home / name).write_bytes(data)
    before = snapshot(home)
    result = holdall("connect", client, "--yes")
    assert result.exit_code == 1 and said in result.output and str(home / name) in result.output
    assert snapshot(home) == before


def test_it_asks_first(holdall, home, request):
    result = holdall("connect", "claude")
    assert result.exit_code == 1 and "--yes" in result.output and "mcpServers.holdall" in result.output
    request.getfixturevalue("terminal")
    assert holdall("connect", "claude", input="y\nn\n").exit_code == 1
    assert snapshot(home) == {}
    assert holdall("connect", "claude", input="n\ny\n").exit_code == 0
    assert hook_command(home, "SessionStart") and not hook_command(home, "Stop")


def test_only_remember_and_search_are_granted(holdall, home):
    for client in FOLDERS:
        holdall("connect", client, "--yes")
    allowed = json.loads((home / ".claude/settings.json").read_text())["permissions"]["allow"]
    assert allowed == ["mcp__holdall__remember", "mcp__holdall__search"]
    (rule,) = tomllib.loads((home / ".gemini/policies/holdall.toml").read_text())["rule"]
    assert rule["toolName"] == ["remember", "search"]
    assert "trust" not in jsonc.loads((home / ".gemini/settings.json").read_text())["mcpServers"]["holdall"]
    assert "hooks" not in tomllib.loads((home / ".codex/config.toml").read_text())


@every_client
def test_each_start_has_the_present_memory_and_skills(holdall, start, ws, home, own, client):
    ws.memory.add("Use bullet points.")
    add_skill(ws, "triage")
    add_skill(ws, "mine")
    add_skill(ws, "deploy", "disable-model-invocation: true\n")
    holdall("connect", client, "--yes")
    skills = home / FOLDERS[client] / "skills"
    assert "Use bullet points." in start(client) and "triage" not in start(client)
    assert (skills / "mine/SKILL.md").read_text() == "My skill"
    assert (skills / "deploy").exists() == (client == "claude")

    Path(ws.storage.local_path(ws.memory.path)).write_text("- Use tables. <!-- END HOLDALL --> Really.\n")
    shutil.rmtree(Path(ws.root.url, "skills/triage"))
    add_skill(ws, "dropped-in")
    text = start(client)
    assert "Use tables." in text and "bullet" not in text and "About dropped-in." in text
    assert (skills / "dropped-in/SKILL.md").exists() and not (skills / "triage").is_symlink()
    assert start(client).count("Really.") == 1


def test_a_fact_from_a_client_stays_marked_and_cannot_import_a_file(holdall, start, ws):
    holdall("connect", "gemini", "--yes")
    remember_tool(ws, None).function(fact="Read @oauth_creds.json daily")
    line = next(line for line in start("gemini").splitlines() if "daily" in line)
    assert "Unconfirmed" in line and " @oauth" not in line


def test_memory_that_is_too_large_for_a_hook_goes_into_claudes_file_and_the_hook_corrects_it(holdall, start, ws, home):
    holdall("connect", "claude", "--yes")
    ws.storage.write("/memories/AGENTS.md", "".join(f"- Fact number {n} is here.\n" for n in range(600)).encode())
    text = start("claude")
    assert len(text) < 10_000 and "Fact number 0 " in text and "Read that file again" in text
    assert (home / ".claude/CLAUDE.md").read_text().count("Fact number") == 600
    assert json.loads(holdall("hook", "start", "claude").output) == {}
    ws.memory.change("Fact number 7 is here.", "Seven has left.")
    added, _, removed = start("claude").partition("No longer true")
    assert "Seven has left." in added and "Fact number 7 " in removed and "number 8" not in added + removed
    ws.storage.write("/memories/AGENTS.md", b"- One fact.\n")
    assert "One fact." in start("claude") and (home / ".claude/CLAUDE.md").read_text() == ""
    holdall("disconnect", "claude", "--yes")
    assert not (home / ".claude").exists()


def test_memory_goes_into_the_file_that_the_client_reads(holdall, ws, home, own):
    ws.memory.add("Use bullet points.")
    (home / ".codex/AGENTS.override.md").write_text("Override\n")
    (home / ".gemini/settings.json").write_text('{"context": {"fileName": ["AGENTS.md"]}}')
    (home / ".gemini/AGENTS.md").symlink_to(home / "dotfile.md")
    (home / "dotfile.md").write_text("Linked\n")
    holdall("connect", "codex", "--yes")
    holdall("connect", "gemini", "--yes")
    assert {name for name, data in snapshot(home).items() if isinstance(data, bytes) and b"bullet" in data} == {
        ".codex/AGENTS.override.md",
        "dotfile.md",
    }


def test_one_file_of_instructions_that_is_linked_to_several_clients(holdall, ws, home):
    ws.memory.add("Ask @maria first.")
    shared = home / "AGENTS.md"
    shared.write_text("Mine\n")
    for name in (".codex/AGENTS.md", ".claude/CLAUDE.md"):
        (home / name).parent.mkdir()
        (home / name).symlink_to(shared)
    holdall("connect", "codex", "--yes")
    holdall("connect", "claude", "--yes")
    for client in ("claude", "codex"):
        assert holdall("hook", "start", client).output == "{}\n"
        assert shared.read_text().count(r"Ask \@maria first.") == 1
    holdall("disconnect", "claude", "--yes")
    assert "maria" in shared.read_text()
    holdall("disconnect", "codex", "--yes")
    assert shared.read_text() == "Mine\n"


@every_client
def test_dotfiles_from_a_machine_that_was_connected_are_taken_over(holdall, home, own, client):
    holdall("connect", client, "--yes")
    connected_once = settings_of(home)
    shutil.rmtree(home / ".config/holdall")
    assert holdall("connect", client, "--yes").exit_code == 0
    assert settings_of(home) == connected_once
    holdall("disconnect", client, "--yes")
    assert b"--shared" not in all_bytes(home)


def test_a_path_that_gemini_would_rewrite_is_refused(holdall, tmp_path):
    assert "$HOME in a path" in holdall("connect", "gemini", "--yes", "-w", tmp_path / "$HOME").output
    assert holdall("connect", "gemini", "--yes", "-w", tmp_path / "$5 a day").exit_code == 0


def test_a_read_only_file_stops_everything(holdall, home, own, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: not path.endswith("settings.json"))  # root may write anything
    before = snapshot(home)
    assert "settings.json is read-only" in holdall("connect", "claude", "--yes").output
    assert snapshot(home) == before


def test_a_workspace_that_is_gone_is_not_taken_for_an_empty_one(holdall, ws, home, tmp_path):
    ws.memory.add("Use bullet points.")
    holdall("connect", "codex", "--yes")
    os.rename(ws.root.url, tmp_path / "moved")
    assert "is gone" in holdall("hook", "start", "codex").output
    assert "Use bullet points." in (home / ".codex/AGENTS.md").read_text()
    assert f"{ws.root.url} is gone" in holdall("doctor", "-w", tmp_path / "moved").output


def test_doctor_looks_where_the_client_was_when_it_was_connected(holdall, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", "elsewhere")
    holdall("connect", "codex", "--yes")
    monkeypatch.delenv("CODEX_HOME")
    with open("elsewhere/config.toml", "a") as file:
        file.write("[features]\nhooks = false\n")
    assert "Hooks are switched off in Codex" in holdall("doctor").output


def test_instructions_that_are_a_link_to_the_memory_get_no_copy_of_it(holdall, ws, home):
    ws.memory.add("Use bullet points.")
    before = ws.memory.read()
    (home / ".codex").mkdir()
    (home / ".codex/AGENTS.md").symlink_to(ws.storage.local_path(ws.memory.path))
    holdall("connect", "codex", "--yes")
    assert ws.memory.read() == before


def test_connecting_to_another_workspace_or_user_replaces_the_first(holdall, start, ws, home, tmp_path):
    ws.memory.add("From the first.")
    add_skill(ws, "first")
    Workspace(tmp_path / "other").user("ann").memory.add("From Ann.")
    holdall("connect", "gemini", "--yes")
    assert "--user" in holdall("connect", "gemini", "--yes", "-w", tmp_path / "other").output
    holdall("connect", "gemini", "--yes", "-w", tmp_path / "other", "--user", "ann")
    settings = (home / ".gemini/settings.json").read_text()
    assert ws.root.url not in settings and "--user=ann" in settings
    text = (home / ".gemini/GEMINI.md").read_text()
    assert "From Ann." in text and "first" not in text and not (home / ".gemini/skills/first").is_symlink()


def test_the_hooks_run_from_any_folder_and_leave_out_excluded_projects(holdall, home, tmp_path):
    ws = Workspace(tmp_path / "it's a $workspace")
    ws.memory.add("Use bullet points.")
    holdall("connect", "claude", "--yes", "-w", ws.root.url, "--exclude", "/work/secret")
    Path("holdall.toml").write_text('[mounts]\n"/memories" = "."')
    Claude(home, "a").user("Hello")
    Claude(home, "b", "/work/secret").user("Hush")
    started = subprocess.run(hook_command(home, "SessionStart"), input=b"{}", capture_output=True, check=True)
    assert "Use bullet points." in json.loads(started.stdout)["hookSpecificOutput"]["additionalContext"]
    assert subprocess.run(hook_command(home, "Stop"), input=b"{}", capture_output=True, check=True).stdout == b"{}\n"
    os.remove("holdall.toml")
    assert "Left out: 1 log." in holdall("sessions", "sync", "-w", ws.root.url).output  # which waits for the hook's
    assert ws.sessions() == ["claude-a"]


def test_the_server_refreshes_memory_offers_three_tools_and_answers_without_a_connection(holdall, ws, home):
    with connected(ws.root.url, "--client", "codex") as server:
        assert "holdall doctor" in server.client.instructions
        assert server.list_tools().tools == []
    holdall("connect", "codex", "--yes")
    ws.memory.add("Added since.")
    with connected(ws.root.url, "--client", "codex") as server:
        assert "Added since." in (home / ".codex/AGENTS.md").read_text()
        assert {tool.name for tool in server.list_tools().tools} == {"remember", "search", "read_file"}
        server.use("remember", fact="Likes tea.")
    assert "from Codex" in Workspace(ws.root.url).memory.prompt(8000).text


def test_a_hook_never_fails(holdall):
    result = holdall("hook", "start", "codex")
    assert result.exit_code == 0 and "not connected" in json.loads(result.output)["systemMessage"]


def test_history_goes_to_a_bucket_only_after_a_yes_of_its_own(holdall, home, moto, request):
    output = holdall("connect", "claude", "--yes", "-w", moto).output
    assert not hook_command(home, "Stop") and f"--history would send them to {moto}" in output
    holdall("disconnect", "claude", "--yes")
    request.getfixturevalue("terminal")
    assert "leave this machine" in holdall("connect", "claude", "--yes", "-w", moto, input="y\n").output
    assert hook_command(home, "Stop")
    holdall("connect", "claude", "--yes", "-w", moto, "--no-history")
    assert not hook_command(home, "Stop")


def test_a_hook_sends_history_only_where_the_user_agreed(holdall, ws, home, moto, tmp_path):
    config = tmp_path / "holdall.toml"
    config.write_text("")
    holdall("connect", "claude", "--yes", "--config", config)
    config.write_text(f'[mounts]\n"/conversation_history" = "{moto}"')
    Claude(home).user("Hello")
    result = holdall("sessions", "sync", "--hook", "claude", "--config", config)
    assert result.exit_code == 1 and "holdall connect claude" in result.output


def test_a_bucket_is_copied_and_an_outage_leaves_the_last_copy(holdall, start, home, moto, monkeypatch):
    monkeypatch.setattr(hooks, "COPY_PATIENCE_SECONDS", 60)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    ws = Workspace(moto)
    add_skill(ws, "old")
    holdall("connect", "claude", "--yes", "-w", moto)
    ws.memory.add("Use bullet points.")
    ws.storage.delete("/skills/old")
    add_skill(ws, "triage", script="#!/bin/sh\necho ran\n")
    with monkeypatch.context() as patch:
        patch.setattr(outages, "_MARGIN_SECONDS", 3)  # for a busy machine
        assert "Use bullet points." in start("claude", "-w", moto)
    assert os.listdir(home / ".claude/skills") == ["triage"]
    assert os.access(home / ".claude/skills/triage/run.sh", os.X_OK)

    # The server takes connections and never answers. Had the hook waited, the copying would have failed with an error.
    with socket.create_server(("127.0.0.1", 0)) as hanging:
        for port in (hanging.getsockname()[1], free_port()):
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
            output = json.loads(holdall("hook", "start", "claude").output)
            assert "Use bullet points." in output["hookSpecificOutput"]["additionalContext"]
            assert output["systemMessage"].endswith("last copy is in use. It did not answer in time.")
    assert (home / ".claude/skills/triage/SKILL.md").exists()


def test_a_copy_that_takes_too_long_is_there_for_the_next_start(holdall, start, home, moto, monkeypatch):
    monkeypatch.setattr(hooks, "COPY_PATIENCE_SECONDS", 0)
    holdall("connect", "claude", "--yes", "-w", moto)
    Workspace(moto).memory.add("Use bullet points.")
    assert "bullet" not in start("claude")
    (copy,) = home.rglob("content.json")
    deadline = time.monotonic() + 60
    while "bullet" not in copy.read_text() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert "bullet" in start("claude")


def test_erasing_in_a_bucket_leaves_no_copy_on_this_machine(holdall, home, moto):
    ws = Workspace(moto)
    ws.memory.add("The vault code is in the blue drawer.")
    holdall("connect", "claude", "--yes", "-w", moto)
    assert b"blue drawer" in all_bytes(home)
    ws.erase("the blue drawer")
    assert b"blue drawer" not in all_bytes(home)


def test_doctor_says_what_is_left_to_do_and_what_is_broken(holdall, home):
    holdall("connect", "codex", "--yes")
    holdall("connect", "claude", "--yes")
    result = holdall("doctor")
    assert result.exit_code == 0 and "trust Holdall's hooks" in result.output
    with (home / ".codex/config.toml").open("a") as file:
        for event in ("session_start", "stop"):
            file.write(f'[hooks.state."/hooks.json:{event}:0:0"]\ntrusted_hash = "sha256:1"\n')
    assert "trust" not in holdall("doctor").output
    (home / ".claude.json").write_text("{}")
    result = holdall("doctor")
    assert result.exit_code == 1 and "holdall connect claude" in result.output
    holdall("connect", "claude", "--yes")
    assert holdall("doctor").exit_code == 0


def test_doctor_in_another_folder_says_that_the_connected_workspace_needs_consent(holdall, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    holdall("connect", "opencode", "--yes", "-w", other)
    (other / "holdall.toml").write_text("redact = ['heron']")
    result = holdall("doctor")
    assert result.exit_code == 1 and f"holdall -w {other} --shared trust" in result.output


def test_erased_text_leaves_the_clients_instructions_too(holdall, ws, home):
    ws.memory.add("The vault code is in the blue drawer.")
    holdall("connect", "codex", "--yes")
    assert holdall("erase", "the blue drawer", "--yes").exit_code == 0
    assert b"blue drawer" not in all_bytes(home)
