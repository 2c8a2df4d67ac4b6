"""Codex's logs: the items of OpenAI's Responses API, among events for its own screen."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any

from holdall.clients.logs.base import (
    MALFORMED,
    Event,
    LineLog,
    Origin,
    Position,
    Rewind,
    Row,
    Said,
    as_text,
    seconds_between,
    summary,
    tokens,
    user_turn,
)
from holdall.clients.places import codex_home
from holdall.formats import openai
from holdall.messages import Media, Message, Opaque, Part, Text, ToolCall, Usage

_BOOKKEEPING = ("session_meta", "world_state", "inter_agent_communication_metadata")
_SILENT_ITEMS = ("additional_tools", "ghost_snapshot", "compaction")  # the last is encrypted
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
_RESULTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
_HOSTED_CALLS = ("web_search_call", "image_generation_call")
# For logs that do not say where each part of a message came from.
_INJECTED = re.compile(
    r"\s*(# AGENTS\.md instructions|Another language model started|</?image\b"
    r"|<(environment_context|user_instructions|user_shell_command|user_action|turn_aborted|skill|hook_prompt"
    r"|subagent_notification|goal_context|recommended_plugins)\b"
    r"|<((local-command|command|bash)-[\w-]+|system-reminder|task-notification)>)"  # imported from Claude Code
)
_SHORTENED = re.compile(r"Warning: truncated output|(tokens|chars|characters) truncated|\[\.\.\. omitted \d+")
_IMPORTED_TURN = "external-import"
"""How the id starts of a turn that Codex imported from Claude Code."""
_TIMED_ID = re.compile(r"(0[0-9a-f]{7})-([0-9a-f]{4})-7")
_COPYING_SECONDS = 1
"""A copy is written in one go. A longer pause between two lines ends it."""


class CodexLog(LineLog):
    client = "codex"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.order = path.name  # which has the time when it was made

    def origin(self) -> Origin | None:
        header = self._header()
        if "id" not in header:
            return None
        return Origin(str(header["id"]), str(header.get("cwd", "")), _parent(header), self._sources(header))

    def read(self, position: Position) -> Iterator[Event]:
        header = self._header()
        # A subagent's log starts with a copy of its parent's conversation.
        first_own = header.get("subagent_history_start_ordinal") or 0
        self._is_subagent = _parent(header) is not None
        for offset, row in self.rows(position):
            if offset == 0:
                yield from self.understood(self._reverted(header))
            is_copy = _is_copy(row, offset, header, position)
            ordinal = row.get("ordinal")
            if isinstance(ordinal, int) and ordinal < first_own:
                continue
            for event in self.understood(self._events(row, offset, position)):
                if is_copy and isinstance(event, Said) and not event.retells:
                    event.retells = True
                    event.first_at = _time_in(position.get("copied_turn", ""))
                yield event

    def _header(self) -> Row:
        return next((row["payload"] for row in self.first_rows() if _is_header(row)), {})

    def _sources(self, header: Row) -> tuple[str, ...]:
        """A fork that has a copy of its origin's lines has the headers of all that came before, too."""
        ids = [row["payload"].get("forked_from_id") for row in takewhile(_is_header, self.first_rows())]
        forked = [f"codex-{id}" for id in ids if id]
        return (*forked, *_imported_from(header["id"]))

    def _reverted(self, header: Row) -> Iterator[Rewind]:
        """When the user goes back, Codex starts a new log, which says how much of the one before it still counts."""
        if not re.search(rf"{re.escape(header['id'])}_[\w-]+$", self.path.stem):
            return
        base = header.get("history_base") or {"thread_id": header["id"], "end_byte_offset": 0}
        for path in [*self.path.parent.iterdir(), *find()]:
            if path.name.endswith(f"{base['thread_id']}.jsonl"):
                if first_dropped := CodexLog(path)._first_prompt_from(base["end_byte_offset"]):
                    yield Rewind(f"revert:{self.key}", header.get("timestamp"), first_dropped)
                return

    def _first_prompt_from(self, start: int) -> str | None:
        self._is_subagent = False
        position: Position = {}
        for offset, row in self.rows(position):
            if offset >= start:
                self.understood(self._events(row, offset, position))
            if position.get("turns"):
                return str(position["turns"][0])
        return None

    def _events(self, row: Row, offset: int, position: Position) -> Iterator[Event]:
        kind = row.get("type")
        at = row.get("timestamp")
        payload = row.get("payload") or {}
        id = _next_id(at, payload, position)
        if kind == "response_item":
            if not (row.get("metadata") or {}).get("compaction_output"):  # the `compacted` line repeats it
                yield from self._item(payload, id, at, position)
        elif kind == "event_msg":
            yield from _screen_event(payload, id, at, offset, position)
        elif kind == "token_usage_record":
            yield from _usage(payload["usage"], id, at, position)
        elif kind == "turn_context":
            position["model"] = payload.get("model")
        elif kind == "compacted":
            position.pop("reply", None)
            if payload.get("message"):
                yield summary(id, at, payload["message"])
        elif kind not in _BOOKKEEPING:
            self.skipped[str(kind)] += 1

    def _item(self, item: Row, id: str, at: str | None, position: Position) -> Iterator[Said]:
        kind = item.get("type", "message")
        if kind in _RESULTS:
            position["answered"] = True
            yield Said(id, at, self._result(item, position.pop("outputs", [])))
        elif kind in _CALLS:
            yield _reply_piece([_call(item)], id, at, position)
        elif kind == "reasoning":
            reasoning = {key: item[key] for key in ("type", "summary", "content", "encrypted_content") if item.get(key)}
            yield _reply_piece([Opaque("codex", reasoning)], id, at, position)
        elif kind in _HOSTED_CALLS:
            yield _reply_piece([as_text(item)], id, at, position)
        elif kind == "message" and item["role"] == "assistant":
            yield _reply_piece(_content(item["content"]), id, at, position)
        elif kind == "message" and item["role"] != "user":
            yield Said(id, at, Message("developer", tuple(_content(item["content"])), synthetic=True))
        elif kind in ("message", "agent_message"):
            position.pop("reply", None)
            by_agent = self._is_subagent or kind == "agent_message"
            said = user_turn(id, at, _user_parts(item, by_agent))
            if not all(piece.message.synthetic for piece in said):
                position.setdefault("turns", []).append(id)
            yield from said
        elif kind not in _SILENT_ITEMS:
            self.skipped[str(kind)] += 1

    def _result(self, item: Row, output_offsets: list[int]) -> Message:
        parts = _content(item.get("output", item.get("tools", "")))
        if any(isinstance(part, Text) and _SHORTENED.search(part.text) for part in parts):
            # Codex keeps more of a command's output for its screen than it sends to the model.
            for offset in output_offsets:
                output = _command(self.row_at(offset)["payload"]).get("aggregated_output")
                if output:
                    parts.append(Text(f"[The command's output, as Codex logged it]\n{output}"))
        return Message("tool", tuple(parts), call_id=item["call_id"])


def find() -> Iterator[Path]:
    for folder in ("sessions", "archived_sessions"):
        yield from (codex_home() / folder).rglob("rollout-*.jsonl")


def _parent(header: Row) -> str | None:
    match header:
        case {"parent_thread_id": str(parent)}:
            return parent
        case {"source": {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)}}}}:
            return parent
    return None


def _is_header(row: Row) -> bool:
    return row.get("type") == "session_meta" and isinstance(row.get("payload"), dict)


def _imported_from(id: str) -> Iterator[str]:
    """The conversation of Claude Code's that Codex has imported under this id, if any."""
    with suppress(OSError, *MALFORMED):
        for record in json.loads((codex_home() / "external_agent_session_imports.json").read_bytes())["records"]:
            if record["imported_thread_id"] == id:
                yield f"claude-{PurePath(record['source_path']).stem}"


def _is_copy(row: Row, offset: int, header: Row, position: Position) -> bool:
    """Whether a line was copied from another log. It then has a new time, and may have no id.

    Call it for every line, in order: it notes in `position` whether a copy is under way.
    """
    turn = _turn_id(row)
    own_id = str(header.get("id"))
    # The ids of turns and conversations sort by the time when they were made.
    is_own_turn = len(turn) == len(own_id) and turn > own_id
    starts_fork = offset == 0 and header.get("forked_from_id") and not header.get("history_base")
    goes_on = seconds_between(position.pop("copied_at", None), row.get("timestamp")) < _COPYING_SECONDS
    if starts_fork or turn.startswith(_IMPORTED_TURN) or (goes_on and not is_own_turn):
        position["copied_at"] = row.get("timestamp")
        if turn:
            position["copied_turn"] = turn
    return "copied_at" in position


def _turn_id(row: Row) -> str:
    match row:
        case {"payload": {"turn_id": str(turn)}}:
            return turn
    return ""


def _time_in(id: str) -> datetime | None:
    """A UUID of version 7 starts with the time when it was made, in milliseconds."""
    found = _TIMED_ID.match(id)
    if not found:
        return None
    return datetime.fromtimestamp(int(found[1] + found[2], 16) / 1000, UTC)


def _next_id(at: str | None, payload: Row, position: Position) -> str:
    """Not all items have ids, so a line is known by its time and its place among the lines of that time and kind.

    Lines of other kinds do not count, since Codex adds and drops some when it migrates a log.
    """
    if position.get("time") != at:
        position["time"] = at
        position["counts"] = {}
    kind = f"{payload.get('type')}:{payload.get('id') or payload.get('call_id')}"
    counts = position.setdefault("counts", {})
    counts[kind] = counts.get(kind, 0) + 1
    return f"{at}:{kind}:{counts[kind]}"


def _screen_event(event: Row, id: str, at: str | None, offset: int, position: Position) -> Iterator[Event]:
    """Most of these repeat an item. A few say what no item does."""
    if _command(event):
        position.setdefault("outputs", []).append(offset)
    elif event.get("type") == "token_count" and event.get("info"):
        yield from _usage(event["info"]["last_token_usage"], id, at, position)
    elif event.get("type") == "thread_rolled_back":
        turns = position.get("turns", [])
        kept = max(len(turns) - event["num_turns"], 0)
        if kept < len(turns):
            yield Rewind(id, at, turns[kept])
            del turns[kept:]


def _command(event: Row) -> Row:
    """The finished shell command that an event reports, if it does."""
    match event:
        case {"type": "item_completed", "item": {"type": "CommandExecution"}}:
            return dict(event["item"])
        case {"type": "exec_command_end"}:
            return event
    return {}


def _reply_piece(parts: list[Part], id: str, at: str | None, position: Position) -> Said:
    """A reply goes on until a result, its usage or a user's message has come."""
    if position.pop("answered", False) or "reply" not in position:
        position["reply"] = id
    model = position.get("model") and f"openai:{position['model']}"
    return Said(id, at, Message("assistant", tuple(parts), model=model), reply=position["reply"])


def _usage(counts: Row, id: str, at: str | None, position: Position) -> Iterator[Said]:
    """Usage follows the reply that it is about, and may be reported twice."""
    if "reply" in position:
        usage = Usage(
            input=tokens(counts, "input_tokens"),
            cached=tokens(counts, "cached_input_tokens"),
            cache_written=tokens(counts, "cache_write_input_tokens"),
            output=tokens(counts, "output_tokens"),
        )
        yield Said(id, at, Message("assistant", usage=usage), reply=position.pop("reply"))


def _call(item: Row) -> ToolCall:
    arguments = item.get("arguments", item.get("action"))
    if item["type"] == "custom_tool_call":  # its input is a program or a patch, and arguments must be JSON
        arguments = {"input": item["input"]}
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments or {}, ensure_ascii=False)
    name = item.get("name") or item["type"].removesuffix("_call")
    return ToolCall(item["call_id"], name, arguments)


def _user_parts(item: Row, by_agent: bool) -> Iterator[tuple[Part, bool]]:
    parts = _content(item["content"])
    kinds = (item.get("internal_chat_message_metadata_passthrough") or {}).get("content_item_kinds") or []
    for index, part in enumerate(parts):
        if by_agent:
            yield part, True
        elif len(kinds) == len(parts) and kinds[index] != "unknown":
            yield part, not kinds[index].startswith("user.")
        else:
            yield part, isinstance(part, Text) and bool(_INJECTED.match(part.text))


def _content(content: Any) -> list[Part]:
    if isinstance(content, list):
        return [_part(piece) for piece in content]
    return [as_text(content)]


def _part(piece: Any) -> Part:
    match piece:
        case {"text": str(text)}:
            return Text(text)
        case {"image_url": str(url)}:
            embedded = openai.decode_url(url)
            return Media(*embedded) if embedded else Media("image/*", url=url)
    return as_text(piece)
