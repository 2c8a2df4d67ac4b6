"""Codex, Gemini CLI and OpenCode themselves, against a scripted model. `.ci/clients` installs them and runs this."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from holdall import Workspace
from holdall.upkeep import delete
from tests.support.client_files import add_skill, all_bytes, snapshot
from tests.support.s3 import environment, free_port, moto_endpoint, new_bucket
from tests.support.scripted_client_model import ScriptedModel

MODULES = os.environ.get("HOLDALL_TEST_CLIENTS")
NODE = shutil.which("node")
CLIENTS = ("codex", "gemini", "opencode")
INSTRUCTIONS = {"codex": ".codex/AGENTS.md", "gemini": ".gemini/GEMINI.md", "opencode": ".config/opencode/AGENTS.md"}

pytestmark = pytest.mark.skipif(not MODULES, reason="run .ci/clients")


class Clients:
    def __init__(self, home, model):
        self.home = home
        self.model = model
        self._write_settings()

    def run(self, client, prompt, *script, flags=()):
        """The requests that reached the model."""
        self.model.script = list(script)
        self.model.requests = []
        command = {
            "codex": [NODE, f"{MODULES}/@openai/codex/bin/codex.js", "exec", "--skip-git-repo-check", *flags, prompt],
            "gemini": [
                NODE,
                f"{MODULES}/@google/gemini-cli/bundle/gemini.js",
                "-m",
                "gemini-2.5-pro",
                *flags,
                "-p",
                prompt,
            ],
            "opencode": [f"{MODULES}/opencode-linux-x64/bin/opencode", "run", *flags, prompt],
        }[client]
        done = subprocess.run(command, env=self._environment(), input="", capture_output=True, text=True, timeout=120)
        assert done.returncode == 0 and not self.model.script, done.stderr
        return self.model.requests

    def _environment(self):
        switched_off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
        return {
            **{name: value for name, value in os.environ.items() if name.startswith("AWS_")},
            "HOME": str(self.home),
            "PATH": f"{Path(NODE).parent}:/usr/bin:/bin",
            "SCRIPTED_KEY": "dummy",
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "npm_config_offline": "true",
            **{f"OPENCODE_DISABLE_{feature}": "1" for feature in switched_off},
        }

    def _write_settings(self):
        codex = f"""\
            model_provider = "scripted"  # my own comment
            check_for_update_on_startup = false
            analytics.enabled = false
            features = {{ plugins = false, apps = false }}
            [model_providers.scripted]
            name = "scripted"
            base_url = "{self.model.url}/v1"
            env_key = "SCRIPTED_KEY"
            """
        gemini = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"},
            "models": {"model": {"limit": {"context": 200_000, "output": 8_000}}},
        }
        opencode = {
            "$schema": "https://opencode.ai/config.json",
            "model": "scripted/model",
            "enabled_providers": ["scripted"],
            "permission": {"*": "ask", "bash": "allow", "external_directory": "allow"},
            "provider": {"scripted": provider},
        }
        files = {
            ".codex/config.toml": codex,
            ".gemini/settings.json": f"// my own comment\n{json.dumps(gemini, indent=2)}",
            ".config/opencode/opencode.json": json.dumps(opencode, indent=2),
            **dict.fromkeys(INSTRUCTIONS.values(), "My own rule stands.\n"),
        }
        for name, text in files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)
        self.own_files = list(files)


@pytest.fixture
def clients(home):
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, "Real clients run only in a network namespace that has nothing but loopback."
    with ScriptedModel() as model:
        yield Clients(home, model)


def test_connect_remember_share_sync_search_and_disconnect(clients, holdall, ws, home):
    before = snapshot(home)
    ws.memory.add("Answers come as bullet points.")
    ws.files.write("/files/zoo.md", b"The quagga naps at noon.")
    add_skill(ws, "triage", script="#!/bin/sh\necho run from $(dirname $(readlink -f $0))\n")
    for client in CLIENTS:
        assert holdall("connect", client, "--yes").exit_code == 0

    saved = []
    for client in CLIENTS:
        fact = f"The mascot of {client} is a walrus."
        first, _, last = clients.run(
            client, f"Talk of okapis in {client}", ("remember", {"fact": fact}), ("search", {"query": "quagga"})
        )
        for text in ["Answers come as bullet points.", "My own rule stands.", *saved]:
            assert first.count(text) == 1, (client, text)
        assert "triage" in first
        assert "naps at noon" in last
        assert fact in Workspace(ws.root.url).memory.prompt(8000).text
        saved.append(fact)

    memory = Path(ws.storage.local_path(ws.memory.path))
    memory.write_text(memory.read_text().replace("bullet points", "short tables"))
    add_skill(ws, "dropped-in")
    unsandboxed = {"codex": ["--dangerously-bypass-approvals-and-sandbox"], "gemini": ["--yolo"], "opencode": []}
    for client in CLIENTS:
        script = (home / INSTRUCTIONS[client]).parent / "skills/triage/run.sh"
        first, *_, last = clients.run(
            client, "Again", ("shell", str(script)), ("shell", "seq 11000"), flags=unsandboxed[client]
        )
        assert "short tables" in first and "bullet points." not in first, client
        assert "dropped-in" in first and all(fact in first for fact in saved), client
        assert f"run from {ws.root.url}/skills/triage" in last

    # Codex runs no hook until the user trusts it, and the other two have archived their conversations by themselves.
    assert {name.partition("-")[0] for name in ws.sessions() if "-" in name} == {"gemini", "opencode"}
    assert "trust" in holdall("doctor").output
    assert "Skipped" not in holdall("sessions", "sync").output
    assert "Nothing is new." in holdall("sessions", "sync").output
    for client in CLIENTS:
        assert f"Talk of okapis in {client}" in holdall("search", f"okapis {client}").output
        sessions = [ws.session(name) for name in ws.sessions() if name.startswith(client)]
        messages = [message for session in sessions for message in session.messages()]
        own_words = {
            message.text.strip('"') for message in messages if message.role == "user" and not message.synthetic
        }
        assert own_words == {f"Talk of okapis in {client}", "Again"}
        assert any("\n5500\n5501\n" in message.text for message in messages), "a large result is kept whole"
        assert not any("bullet points." in message.text for message in messages if message.synthetic)

    for client in CLIENTS:
        assert holdall("disconnect", client, "--yes").exit_code == 0
        (first,) = clients.run(client, "Bye")
        assert "walrus" not in first and "dropped-in" not in first and "My own rule stands." in first
    after = snapshot(home)
    for name in clients.own_files:
        assert after[name].startswith(before[name]) and b"holdall" not in after[name].lower()


@pytest.mark.parametrize("client", CLIENTS)
def test_a_fork_does_not_bring_back_what_was_deleted(clients, holdall, ws, home, client):
    clients.run(client, "Talk of okapis")
    holdall("sessions", "sync")
    (name,) = ws.sessions()
    delete(ws, name)
    id = name.partition("-")[2]
    flags = {
        "codex": ["fork", id],
        "gemini": ["--session-file", *home.glob(".gemini/tmp/*/chats/*.jsonl")],
        "opencode": ["--session", id, "--fork"],
    }
    (request,) = clients.run(client, "In the fork", flags=flags[client])
    assert "okapis" in request
    holdall("sessions", "sync")
    assert b"In the fork" in all_bytes(ws.root.url) and b"okapis" not in all_bytes(ws.root.url)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_starts_and_archives_nothing_until_a_new_redact_is_trusted(clients, holdall, ws, client):
    holdall("connect", client, "--yes")
    Path(ws.root.url).mkdir(exist_ok=True)
    Path(ws.root.url, "holdall.toml").write_text("redact = ['okapis?']")
    assert clients.run(client, "Talk of okapis")
    assert ws.sessions() == []
    holdall("trust", "--yes")
    clients.run(client, "Go on")
    if client == "codex":  # its hooks are not trusted
        holdall("sessions", "sync")
    assert b"Talk of [redacted]" in all_bytes(ws.root.url) and b"of okapis" not in all_bytes(ws.root.url)


def test_a_bucket_is_copied_at_start_and_an_outage_leaves_the_copy(clients, holdall, monkeypatch):
    for name, value in environment(moto_endpoint()).items():
        monkeypatch.setenv(name, value)
    ws = Workspace(new_bucket(moto_endpoint()))
    for client in CLIENTS:
        assert holdall("connect", client, "--yes", "-w", ws.root.url).exit_code == 0
    ws.memory.add("Added after connecting.")
    add_skill(ws, "from-the-bucket")
    for client in CLIENTS:
        first, _ = clients.run(client, "Hello", ("remember", {"fact": f"Saved by {client}."}))
        assert "Added after connecting." in first and "from-the-bucket" in first, client
        assert f"Saved by {client}." in Workspace(ws.root.url).memory.prompt(8000).text
    assert ws.sessions() == []

    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    for client in CLIENTS:
        (first,) = clients.run(client, "Hello")
        assert "Added after connecting." in first and "from-the-bucket" in first, client
