"""Gemini CLI's logs: a header, then messages that are written again, under the same id, as they grow."""

import base64
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from holdall.clients.logs.base import (
    Event,
    LineLog,
    Origin,
    Position,
    Rewind,
    Row,
    Said,
    as_text,
    is_indented_object,
    seconds_between,
    summary,
    tokens,
    user_turn,
)
from holdall.clients.places import gemini_home
from holdall.messages import Media, Message, Opaque, Part, Text, ToolCall, Usage

_NOTICES = ("info", "warning", "error")
_INJECTED = re.compile(r"\s*(<(session_context|loaded_context|hook_context)>|System: )")
_SUMMARY_START = re.compile(r"\s*<(state_snapshot|scratchpad)>")
_HOOK_CONTEXT = re.compile(r"(<hook_context>.*?</hook_context>)", re.DOTALL)
_REFERENCED_FILES = "--- Content from referenced files ---"
_SUMMARY = "holdall:summary"
"""The type that a summary is given here. In the log it looks like a prompt."""
_IS_COPY = "holdall:is_copy"
_AFTER_SUMMARY = "Got it. Thanks for the additional context!"
_AT_ONCE_SECONDS = 0.25
"""Rows that follow each other this closely were written in one go, with no user or model between them."""
_HELD_BYTES = 4_000_000
"""If more of a log is new, only the rows' offsets are held in memory, and the rows are read again."""
_SAVED_OUTPUT = re.compile(r"Output too large\..*? For full output see: .*[/\\]tool-outputs[/\\](.+)")


class GeminiLog(LineLog):
    client = "gemini"

    def origin(self) -> Origin | None:
        header = self._header()
        if "sessionId" not in header:
            return None
        marker = self._project_folder() / ".project_root"
        project = marker.read_text(errors="replace").strip() if marker.is_file() else ""
        parent = None
        if header.get("kind") == "subagent" and self.path.parent.parent.name == "chats":
            parent = self.path.parent.name
        return Origin(str(header["sessionId"]), project, parent)

    def read(self, position: Position) -> Iterator[Event]:
        header = self._header()
        self._is_subagent = header.get("kind") == "subagent"
        if is_indented_object(self.path):
            rows: Iterator[Row] = iter(header.get("messages", ()))
        else:
            rows = self._latest_rows(position)
        for row in _with_copies_marked(rows, position):
            for event in self.understood(self._events(row, position)):
                if row.get(_IS_COPY) and isinstance(event, Said):
                    event.retells = True
                    event.has_unknown_origin = True
                yield event

    def _header(self) -> Row:
        if is_indented_object(self.path):  # as early versions kept a conversation
            return dict(json.loads(self.path.read_bytes()))
        return next((row for row in self.first_rows() if "sessionId" in row), {})

    def _project_folder(self) -> Path:
        for folder in self.path.parents:
            if folder.name == "chats":
                return folder.parent
        return self.path.parent

    def _latest_rows(self, position: Position) -> Iterator[Row]:
        """The last form of each new message, in the order in which they first came, and the cuts among them."""
        latest: dict[str, int | Row] = {}
        is_large = self.size - position.get("offset", 0) > _HELD_BYTES
        for offset, row in self.rows(position):
            kept = offset if is_large else row
            if "$rewindTo" in row or _replaces_history(row):
                latest[f"line:{offset}"] = kept
            elif "$patch" in row or "$set" in row or "sessionId" in row:
                # A patch only restates or shortens what was said, so it is not applied.
                for message in _listed_messages(row):
                    latest.setdefault(str(message.get("id")), message)
            elif "id" in row:
                latest[str(row["id"])] = kept
            else:
                self.skipped[str(row.get("type") or next(iter(row), "empty"))] += 1
        for found in latest.values():
            yield self.row_at(found) if isinstance(found, int) else found

    def _events(self, row: Row, position: Position) -> Iterator[Event]:
        kind = row.get("type")
        if "$rewindTo" in row:
            yield Rewind(f"rewind:{row['$rewindTo']}", None, row["$rewindTo"])
        elif kind == _SUMMARY or (kind == "user" and _SUMMARY_START.match(_text(_pieces(row["content"])))):
            yield summary(row["id"], row.get("timestamp"), _text(_pieces(row["content"])))
        elif kind == "user":
            yield from self._user(row, position)
        elif kind == "gemini":
            yield from self._reply(row, position)
        elif kind not in _NOTICES:
            self.skipped[str(kind)] += 1

    def _user(self, row: Row, position: Position) -> Iterator[Said]:
        pieces = _pieces(row["content"])
        if any("functionResponse" in piece for piece in pieces):  # these repeat the results in the reply before
            yield from self._results(pieces, position.get("reply", ""), row.get("timestamp"))
            return
        injected = self._is_subagent
        parts: list[tuple[Part, bool]] = []
        for piece in pieces:
            if "text" not in piece:
                parts.append((_part(piece), injected))
                continue
            injected = injected or piece["text"].strip() == _REFERENCED_FILES
            for text in filter(str.strip, _HOOK_CONTEXT.split(piece["text"])):
                parts.append((Text(_as_the_hook_gave_it(text)), injected or bool(_INJECTED.match(text))))
        yield from user_turn(row["id"], row.get("timestamp"), parts)

    def _reply(self, row: Row, position: Position) -> Iterator[Said]:
        id = row["id"]
        at = row.get("timestamp")

        def said(piece_id: str, *parts: Part, usage: Usage | None = None) -> Said:
            model = row.get("model") and f"gemini:{row['model']}"
            return Said(piece_id, at, Message("assistant", parts, model=model, usage=usage), reply=id)

        pieces = _pieces(row.get("content"))
        yield said(id)
        if row.get("thoughts"):
            yield said(f"{id}:thoughts", Opaque("gemini-cli", {"thoughts": row["thoughts"]}))
        text = _text(pieces)
        if added := _added_text(id, text, position):
            yield said(f"{id}:text:{len(text)}", Text(added))
        for index, piece in enumerate(pieces):
            if "text" not in piece and "functionCall" not in piece:
                yield said(f"{id}:part:{index}", _part(piece))
        calls = [piece["functionCall"] for piece in pieces if "functionCall" in piece] + (row.get("toolCalls") or [])
        position["reply"] = id
        for call in calls:
            yield said(f"{id}:call:{call.get('id')}", _call(call))
        if row.get("tokens"):
            yield said(f"{id}:usage", usage=_usage(row["tokens"]))
        for call in calls:
            if call.get("result"):
                yield self._result(_pieces(call["result"]), call["id"], id, call.get("timestamp", at))

    def _results(self, pieces: list[Row], reply: str, at: str | None) -> Iterator[Said]:
        for piece in pieces:
            if "functionResponse" in piece:
                yield self._result([piece], piece["functionResponse"].get("id", ""), reply, at)

    def _result(self, pieces: list[Row], call_id: str, reply: str, at: str | None) -> Said:
        parts: list[Part] = []
        failed = False
        for piece in pieces:
            if "functionResponse" not in piece:
                parts.append(_part(piece))
            elif piece["functionResponse"].get("id", call_id) == call_id:
                response = piece["functionResponse"]["response"]
                failed = "error" in response
                parts.append(self._output(response))
                parts += map(_part, piece["functionResponse"].get("parts", ()))
        return Said(f"{reply}:result:{call_id}", at, Message("tool", tuple(parts), call_id=call_id, is_error=failed))

    def _output(self, response: Row) -> Text:
        if len(response) != 1:
            return as_text(response)
        text = as_text(response.get("output", response.get("error", response))).text
        if saved := _SAVED_OUTPUT.match(text):
            text = self.whole_output(self._project_folder() / "tool-outputs", saved[1].strip(), text)
        return Text(text)


def find() -> Iterator[Path]:
    for chats in (gemini_home() / "tmp").glob("*/chats"):
        yield from chats.glob("session-*.json")
        yield from chats.rglob("*.jsonl")


def _with_copies_marked(rows: Iterator[Row], position: Position) -> Iterator[Row]:
    """Find the turns that Gemini CLI writes again under new ids and times, as after a summary or `/chat resume`.

    A copy that starts a conversation is marked. A later one is left out, since it repeats the same conversation.
    """
    held: list[Row] = []  # only the row after a prompt shows whether it starts a copy
    for row in rows:
        at = row.get("timestamp")
        if row.get("type") == "user":
            if _at_once(position.get("copying"), at):
                held += _copied([row], position)
            else:
                _end_copy(position)
                held.append(row)
            continue
        if row.get("content") == [{"text": _AFTER_SUMMARY}]:
            position["copying"] = at
            if held:
                held[-1] = {**held[-1], "type": _SUMMARY, _IS_COPY: "has_turns" not in position}
        elif _is_reply_of_no_model(row) and ("copying" in position or _starts_a_copy(held, at)):
            copies = [prompt for prompt in held if _at_once(prompt.get("timestamp"), at)]
            held = [prompt for prompt in held if prompt not in copies] + _copied([*copies, row], position)
        else:
            _end_copy(position)
            if row.get("type") == "gemini":
                position["has_turns"] = True
            if not _replaces_history(row):
                held.append(row)
        yield from held
        held = []
    yield from held


def _copied(rows: list[Row], position: Position) -> list[Row]:
    position["copying"] = rows[-1].get("timestamp")
    if "has_turns" in position:
        return []
    return [{**row, _IS_COPY: True} for row in rows]


def _end_copy(position: Position) -> None:
    if position.pop("copying", None):
        position["has_turns"] = True


def _is_reply_of_no_model(row: Row) -> bool:
    has_parts = row.get("type") == "gemini" and isinstance(row.get("content"), list)
    return has_parts and not row.get("model") and not row.get("tokens")


def _starts_a_copy(prompts: list[Row], replied_at: object) -> bool:
    """A copy starts with a prompt. A result with such a reply is how Gemini CLI closes an interrupted turn."""
    match prompts:
        case [*_, {"content": [{"text": _}, *_], "timestamp": asked_at}]:
            return _at_once(asked_at, replied_at)
    return False


def _at_once(earlier: object, later: object) -> bool:
    return seconds_between(earlier, later) < _AT_ONCE_SECONDS


def _replaces_history(row: Row) -> bool:
    return isinstance(row.get("$patch"), dict) and "removeIds" in row["$patch"]


def _listed_messages(row: Row) -> list[Row]:
    """A header or a `$set` line may hold the whole conversation."""
    match row:
        case {"$set": {"messages": list(messages)}} | {"messages": list(messages)}:
            return [message for message in messages if isinstance(message, dict)]
    return []


def _added_text(id: str, text: str, position: Position) -> str:
    """What is new in a reply's text. The last reply may have been read while it was still growing."""
    last_id, length = position.get("text", (None, 0))
    position["text"] = (id, len(text))
    return text[length:] if id == last_id else text


def _as_the_hook_gave_it(text: str) -> str:
    """Gemini CLI escapes a hook's angle brackets, which would hide the markers around Holdall's memory."""
    if not _HOOK_CONTEXT.fullmatch(text):
        return text
    inner = text.removeprefix("<hook_context>").removesuffix("</hook_context>")
    return inner.replace("&lt;", "<").replace("&gt;", ">")


def _text(pieces: list[Row]) -> str:
    return "".join(piece.get("text", "") for piece in pieces if not piece.get("thought"))


def _pieces(content: Any) -> list[Row]:
    listed = content if isinstance(content, list) else [content]
    return [{"text": piece} if isinstance(piece, str) else piece for piece in listed if piece]


def _part(piece: Row) -> Part:
    match piece:
        case {"text": str(text)}:
            return Text(text)
        case {"inlineData": {"mimeType": str(mime), "data": str(data)}}:
            return Media(mime, base64.b64decode(data))
    return as_text(piece)


def _call(call: Row) -> ToolCall:
    return ToolCall(call.get("id", ""), call["name"], json.dumps(call.get("args") or {}, ensure_ascii=False))


def _usage(counts: Row) -> Usage:
    output = tokens(counts, "output") + tokens(counts, "thoughts")
    return Usage(input=tokens(counts, "input"), cached=tokens(counts, "cached"), output=output)
