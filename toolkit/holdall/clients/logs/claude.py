"""Claude Code's logs: a tree of lines, each naming its parent, with Anthropic's messages inside."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from holdall.clients.logs.base import Event, LineLog, Origin, Position, Rewind, Row, Said, as_text, tokens, user_turn
from holdall.clients.places import claude_home
from holdall.formats import anthropic
from holdall.messages import Message, Opaque, Part, Text, ToolCall, Usage

# Lines about the program's own state, which say nothing that the conversation does not.
_BOOKKEEPING = frozenset(
    {
        "agent-color",
        "agent-name",
        "agent-setting",
        "ai-title",
        "attribution-snapshot",
        "custom-title",
        "file-history-snapshot",
        "last-prompt",
        "mode",
        "permission-mode",
        "pr-link",
        "progress",
        "queue-operation",
        "summary",
        "system",
        "tag",
        "worktree-state",
    }
)
_INJECTED = re.compile(
    r"\s*(<(local-command|command|bash|ide)[-_][\w-]+>"
    r"|<(system-reminder|task-notification|teammate-message|user-prompt-submit-hook)\b"
    r"|\[Request interrupted by user)"
)
_REMINDER = re.compile(r"(<system-reminder>.*?</system-reminder>)", re.DOTALL)
_SAVED_OUTPUT = re.compile(r"<persisted-output>\s*Output too large.*? saved to: .*[/\\](.+)")
_SUMMARISER = "agent-acompact"
"""How the log of a subagent that writes a summary is named."""
_BEFORE_ALL = ""
"""The turn of the lines that come before the first prompt."""
_RECENT_LINES = 500
_LINES_AT_A_TURNS_END = 12
"""A rewind goes back to just before a prompt, so to one of the last lines of the turn before it."""


class ClaudeLog(LineLog):
    client = "claude"

    def origin(self) -> Origin | None:
        for row in self.first_rows():
            if row.get("type") in ("user", "assistant"):
                project = str(row.get("cwd", ""))
                if self._is_subagent(row):
                    parent = str(row.get("sessionId") or self.path.parent.parent.name)
                    return Origin(f"{parent}-{self.path.stem}", project, parent)
                return Origin(self.path.stem, project, copy_of=_forked_from(row))
        return None

    def read(self, position: Position) -> Iterator[Event]:
        for offset, row in self.rows(position):
            yield from self.understood(self._events(row, str(row.get("uuid") or offset), position))

    def _events(self, row: Row, id: str, position: Position) -> Iterator[Event]:
        said = self._said(row, id)
        is_summary = bool(row.get("isCompactSummary")) or self.path.name.startswith(_SUMMARISER)
        for piece in said:
            piece.retells = is_summary or "forkedFrom" in row
            if not is_summary and (first_id := _id_before_fork(row)):
                piece.first_id = first_id + piece.id.removeprefix(id)
        if "uuid" not in row:
            yield from said
            return
        tree = _Tree(position)
        parent = row.get("parentUuid") or row.get("logicalParentUuid")
        turn = tree.turn_of(parent)  # a line belongs to the turn of its parent, unless it starts a turn itself
        if row.get("isSidechain"):
            turn = turn or id
            if not self._is_subagent(row):  # early versions wrote subagents into the main log
                for piece in said:
                    piece.subagent = f"agent-{row.get('agentId') or turn}"
        elif row["type"] == "user" and any(_is_prompt(piece.message) for piece in said):
            if first_dropped := tree.start_turn(said[0].id, after=turn):
                yield Rewind(f"{id}:rewind", row.get("timestamp"), first_dropped)
            turn = said[0].id
        elif parent is None and not tree.turns:
            turn = _BEFORE_ALL
        tree.add(id, turn)
        yield from said

    def _said(self, row: Row, id: str) -> list[Said]:
        kind = row.get("type")
        if kind == "assistant":
            return [_reply(row, id)]
        if kind == "user":
            return self._user(row, id, row["message"]["content"])
        if kind == "attachment":
            return self._attachment(row, id)
        if kind not in _BOOKKEEPING:
            self.skipped[str(kind)] += 1
        return []

    def _attachment(self, row: Row, id: str) -> list[Said]:
        """Most attachments are reminders to the model. These two kinds are part of the conversation."""
        match row["attachment"]:
            case {"type": "queued_command", "prompt": prompt}:  # typed while the model worked
                return self._user(row, id, prompt)
            case {"type": "file", "filename": name, "content": {"file": {"content": str(text)}}}:
                return user_turn(id, row.get("timestamp"), [(Text(f"{name}:\n{text}"), True)])
        return []

    def _user(self, row: Row, id: str, content: Any) -> list[Said]:
        at = row.get("timestamp")
        by_program = any(row.get(flag) for flag in ("isMeta", "isCompactSummary", "isSidechain"))
        results: list[Said] = []
        parts: list[tuple[Part, bool]] = []
        for block in _blocks(content):
            if block.get("type") == "tool_result":
                results.append(Said(f"{id}:result:{len(results)}", at, self._result(block)))
            elif block.get("type") == "text":
                for text in _split_reminders(block["text"]):
                    parts.append((Text(text), by_program or bool(_INJECTED.match(text))))
            else:
                parts.append((_part(block), by_program))
        return results + user_turn(id, at, parts)

    def _result(self, block: Row) -> Message:
        parts = [_part(inner) for inner in _blocks(block.get("content") or "")]
        if parts and isinstance(parts[0], Text) and (saved := _SAVED_OUTPUT.match(parts[0].text)):
            parts[0] = Text(self.whole_output(self._session_folder() / "tool-results", saved[1].strip(), parts[0].text))
        return Message("tool", tuple(parts), call_id=block["tool_use_id"], is_error=bool(block.get("is_error")))

    def _is_subagent(self, row: Row) -> bool:
        """Whether the whole log is a subagent's."""
        return bool(row.get("isSidechain")) and self.path.name.startswith("agent-")

    def _session_folder(self) -> Path:
        for folder in self.path.parents:
            if folder.name == "subagents":
                return folder.parent
        return self.path.with_suffix("")


class _Tree:
    """Which turn a line belongs to, for the lines that a later one can name as its parent."""

    def __init__(self, position: Position) -> None:
        self.turns: list[str] = position.setdefault("turns", [])
        """The prompts that have not been rewound."""
        self._recent: dict[str, str | None] = position.setdefault("recent", {})
        self._turn_ends: dict[str, str | None] = position.setdefault("turn_ends", {})

    def turn_of(self, line: Any) -> str | None:
        return self._recent.get(line, self._turn_ends.get(line))

    def add(self, line: str, turn: str | None) -> None:
        self._recent[line] = turn
        if len(self._recent) > _RECENT_LINES:
            del self._recent[next(iter(self._recent))]

    def start_turn(self, prompt: str, after: str | None) -> str | None:
        """A prompt that follows an earlier turn than the last replaces the turns between. Return the first of those."""
        if prompt in self.turns:  # the line was written twice
            return None
        self._turn_ends.update(islice(reversed(self._recent.items()), _LINES_AT_A_TURNS_END))
        dropped = []
        if after == _BEFORE_ALL or after in self.turns:
            kept = [_BEFORE_ALL, *self.turns].index(after)
            dropped = self.turns[kept:]
            del self.turns[kept:]
        self.turns.append(prompt)
        return dropped[0] if dropped else None


def find() -> Iterator[Path]:
    return (claude_home() / "projects").rglob("*.jsonl")


def _forked_from(row: Row) -> tuple[str, ...]:
    match row:
        case {"forkedFrom": {"sessionId": str(id)}}:
            return (f"claude-{id}",)
    return ()


def _id_before_fork(row: Row) -> str | None:
    match row:
        case {"forkedFrom": {"messageUuid": str(id)}}:
            return id
    return None


def _is_prompt(message: Message) -> bool:
    return message.role == "user" and not message.synthetic


def _reply(row: Row, id: str) -> Said:
    body = row["message"]
    parts = tuple(_part(block) for block in _blocks(body["content"]))
    if body.get("model") == "<synthetic>":  # a notice from the program, such as a failed request
        return Said(id, row.get("timestamp"), Message("assistant", parts, synthetic=True))
    message = Message(
        "assistant",
        parts,
        model=body.get("model") and f"anthropic:{body['model']}",
        usage=_usage(body.get("usage")),
        truncated=body.get("stop_reason") == "max_tokens",
    )
    return Said(id, row.get("timestamp"), message, reply=body.get("id"))


def _usage(counts: Row | None) -> Usage | None:
    if not counts:
        return None
    cached = tokens(counts, "cache_read_input_tokens")
    written = tokens(counts, "cache_creation_input_tokens")
    return Usage(tokens(counts, "input_tokens") + cached + written, cached, written, tokens(counts, "output_tokens"))


def _blocks(content: str | list[Row]) -> list[Row]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content


def _part(block: Row) -> Part:
    part = anthropic.parse_block(block)
    if isinstance(part, ToolCall):
        return ToolCall(part.id, part.name, part.arguments)
    if isinstance(part, Opaque) and block.get("type") not in ("thinking", "redacted_thinking"):
        return as_text(block)
    return part


def _split_reminders(text: str) -> list[str]:
    return [piece for piece in _REMINDER.split(text) if piece.strip()]
