"""Logs in the shapes that the four coding agents write. Each class writes one conversation under a scratch HOME."""

import json
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 1, 9, tzinfo=UTC)
PROJECT = "/work/shop"


class _Lines:
    def __init__(self, path):
        self.path = path
        self.seconds = 0
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def now(self):
        self.seconds += 1
        return (START + timedelta(seconds=self.seconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def rows(self):
        return [json.loads(line) for line in self.path.read_text("utf-8").splitlines()]

    def write(self, row):
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row, ensure_ascii=False) + "\n")


class Claude(_Lines):
    def __init__(self, home, id="one", project=PROJECT, subagent=None):
        folder = home / ".claude/projects" / project.replace("/", "-")
        super().__init__(folder / id / f"subagents/agent-{subagent}.jsonl" if subagent else folder / f"{id}.jsonl")
        self.name = f"claude-{id}-agent-{subagent}" if subagent else f"claude-{id}"
        self.common = {"sessionId": id, "cwd": project, "isSidechain": bool(subagent)}
        self.last = None
        self.turns = []

    def line(self, kind, **fields):
        id = str(uuid.uuid4())
        self.write(
            {"parentUuid": self.last, **self.common, "type": kind, "uuid": id, "timestamp": self.now(), **fields}
        )
        self.last = id

    def user(self, content, **flags):
        self.turns.append(self.last)
        self.line("user", message={"role": "user", "content": content}, **flags)

    def injected(self, text):
        self.line("user", message={"role": "user", "content": text}, isMeta=True)

    def reply(self, text, *calls):
        """A call is an id, a command and its output."""
        usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
        body = {"id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "model": "claude-sonnet-4-5", "usage": usage}
        self.line("assistant", message={**body, "content": [{"type": "text", "text": text}]})
        for id, command, _ in calls:
            block = {"type": "tool_use", "id": id, "name": "shell", "input": {"command": command}}
            self.line("assistant", message={**body, "content": [block]})
            self.line("progress", data={"type": "hook_progress"})
        for id, _, output in calls:
            self.line("user", message={"content": [{"type": "tool_result", "tool_use_id": id, "content": output}]})

    def compact(self, summary):
        self.line("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=self.last)
        self.line("user", message={"role": "user", "content": summary}, isCompactSummary=True)

    def rewind(self):
        self.last = self.turns.pop()

    def unknown(self):
        self.write({"type": "hologram"})


class Codex(_Lines):
    def __init__(self, home, id="one", project=PROJECT, suffix="", **header):
        super().__init__(home / f".codex/sessions/2026/03/01/rollout-2026-03-01T09-00-00-{id}{suffix}.jsonl")
        self.name = f"codex-{id}"
        self.ordinal = 0
        self.line("session_meta", id=id, cwd=project, **header)
        self.line("turn_context", model="gpt-5")

    def line(self, kind, **payload):
        self.write({"timestamp": self.now(), "ordinal": self.ordinal, "type": kind, "payload": payload})
        self.ordinal += 1

    def message(self, role, text):
        self.line("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])

    def user(self, text):
        self.message("user", text)
        self.line("event_msg", type="user_message", message=text)

    def injected(self, text):
        self.message("user", f"<environment_context>{text}</environment_context>")

    def reply(self, text, *calls):
        self.message("assistant", text)
        for id, command, _ in calls:
            arguments = json.dumps({"command": command})
            self.line("response_item", type="function_call", call_id=id, name="shell", arguments=arguments)
        usage = {"input_tokens": 100, "cached_input_tokens": 90, "output_tokens": 5}
        self.line("token_usage_record", usage=usage)
        for id, _, output in calls:
            self.line("response_item", type="function_call_output", call_id=id, output=output)
        self.line("event_msg", type="token_count", info={"last_token_usage": usage})

    def compact(self, summary):
        self.line("compacted", message=summary, replacement_history=[])

    def rewind(self):
        self.line("event_msg", type="thread_rolled_back", num_turns=1)

    def unknown(self):
        self.line("hologram")


class Gemini(_Lines):
    def __init__(self, home, id="one", project=PROJECT, parent=None):
        self.folder = home / ".gemini/tmp" / project.rpartition("/")[2]
        super().__init__(self.folder / "chats" / (f"{parent}/{id}.jsonl" if parent else f"session-2026-{id}.jsonl"))
        (self.folder / ".project_root").write_text(project)
        self.name = f"gemini-{id}"
        self.turns = []
        self.write({"sessionId": id, "projectHash": "abc", "kind": "subagent" if parent else "main"})

    def message(self, kind, content, **fields):
        row = {"id": str(uuid.uuid4()), "timestamp": self.now(), "type": kind, "content": content, **fields}
        self.write(row)
        return row

    def user(self, text):
        self.turns.append(self.message("user", [{"text": text}])["id"])
        self.write({"$set": {"lastUpdated": self.now()}})

    def injected(self, text):
        self.message("user", [{"text": f"<session_context>{text}</session_context>"}])

    def reply(self, text, *calls):
        row = self.message("gemini", text[:3], model="gemini-2.5-pro")
        row |= {"content": text, "tokens": {"input": 100, "cached": 90, "output": 5}}
        row["toolCalls"] = [{"id": id, "name": "shell", "args": {"command": command}} for id, command, _ in calls]
        self.write(row)
        results = [{"functionResponse": {"id": id, "response": {"output": output}}} for id, _, output in calls]
        for call, result in zip(row["toolCalls"], results, strict=True):
            call["result"] = [result]
            self.write(row)
        if results:
            self.message("user", results)

    def compact(self, summary):
        self.message("user", [{"text": f"<state_snapshot>{summary}</state_snapshot>"}])
        self.message("gemini", [{"text": "Got it. Thanks for the additional context!"}])
        self.write({"$patch": {"removeIds": self.turns}})

    def rewind(self):
        self.write({"$rewindTo": self.turns.pop()})

    def unknown(self):
        self.message("hologram", "")


class OpenCode:
    def __init__(self, home, id="one", project=PROJECT, parent=None):
        self.path = home / ".local/share/opencode/opencode.db"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.id = id
        self.name = f"opencode-{id}"
        self.seconds = 0
        self.turns = []
        self.sql("pragma journal_mode = wal")
        self.sql("create table if not exists session (id, directory, parent_id, time_created, time_updated)")
        self.sql("create table if not exists message (id, session_id, time_created, time_updated, data)")
        self.sql("create table if not exists part (id, message_id, session_id, data)")
        self.sql("insert into session values (?, ?, ?, 0, 0)", id, project, parent)

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.path)) as database, database:
            database.execute("pragma synchronous = off")
            database.execute(statement, values)

    def message(self, info, *parts, updated=None):
        self.seconds += 1
        at = int(START.timestamp() + self.seconds) * 1000
        id = f"msg_{self.id}_{self.seconds:04}"
        data = json.dumps({"time": {"created": at, "completed": at}, **info})
        self.sql("insert into message values (?, ?, ?, ?, ?)", id, self.id, at, updated or at, data)
        for index, part in enumerate(parts):
            self.sql("insert into part values (?, ?, ?, ?)", f"{id}_{index}", id, self.id, json.dumps(part))
        return id

    def user(self, text):
        self.turns.append(self.message({"role": "user"}, {"type": "text", "text": text}))

    def injected(self, text):
        self.message({"role": "user"}, {"type": "text", "text": text, "synthetic": True})

    def reply(self, text, *calls):
        tokens = {"input": 10, "output": 5, "cache": {"read": 90}}
        parts = [{"type": "step-start"}, {"type": "text", "text": text}]
        for id, command, output in calls:
            state = {"status": "completed", "input": {"command": command}, "output": output}
            parts.append({"type": "tool", "tool": "shell", "callID": id, "state": state})
        self.message({"role": "assistant", "providerID": "openai", "modelID": "gpt-5", "tokens": tokens}, *parts)

    def compact(self, summary):
        self.message({"role": "user"}, {"type": "compaction"})
        self.message({"role": "assistant", "summary": True}, {"type": "text", "text": summary})

    def rewind(self):
        self.sql("delete from message where session_id = ? and id >= ?", self.id, self.turns.pop())

    def unknown(self):
        self.message({"role": "hologram"})


def talk(log):
    log.injected("The shell is bash.")
    log.user("Count the zebras, café")
    log.reply("Counting.", ("call_a", "ls", "a.txt"), ("call_b", "wc", "17 zebras"))
    log.reply("There are 17.")
    return log


def texts(ws, log):
    """Of the messages that were archived from a log."""
    return [message.text for message in ws.session(log.name).messages()]


LINE_WRITERS = (Claude, Codex, Gemini)
WRITERS = (*LINE_WRITERS, OpenCode)
