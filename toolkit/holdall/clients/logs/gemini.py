"""Gemini CLI's logs: a header, then messages that are written again, under the same id, as they grow."""

import base64
import json
import re
import zlib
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
    tokens,
    user_turn,
)
from holdall.clients.places import gemini_home
from holdall.messages import Media, Message, Opaque, Part, Text, ToolCall, Usage

_NOTICES = ("info", "warning", "error")
_INJECTED = re.compile(r"\s*(<(session_context|loaded_context|state_snapshot)>|<hook_context>|System: )")
_HOOK_CONTEXT = re.compile(r"(<hook_context>.*?</hook_context>)", re.DOTALL)
_REFERENCED_FILES = "--- Content from referenced files ---"
_AFTER_SUMMARY = "Got it. Thanks for the additional context!"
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
        for row in rows:
            yield from self.understood(self._events(row, position))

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
        """The last form of each new message, in the order in which they first came, and the rewinds among them."""
        latest: dict[str, int | Row] = {}  # an offset, where that will do, so that a large log is not held in memory
        for offset, row in self.rows(position):
            if "$patch" in row or "$set" in row or "sessionId" in row:
                # A patch only restates or shortens what was said, so it is not applied.
                copies = position.pop("after_summary", ())
                if _replaces_history(row):  # the turns that a summary leaves in view are written again after it
                    latest = {id: found for id, found in latest.items() if id not in copies}
                for message in _listed_messages(row):
                    latest.setdefault(str(message.get("id")), message)
            elif "$rewindTo" in row:
                latest[f"rewind:{offset}"] = row
            elif "id" not in row:
                self.skipped[str(row.get("type") or next(iter(row), "empty"))] += 1
            elif row.get("content") == [{"text": _AFTER_SUMMARY}] and latest:
                position.setdefault("summaries", []).append(next(reversed(latest)))
                position["after_summary"] = []
            else:
                id = str(row["id"])
                if "after_summary" in position and id not in latest:
                    position["after_summary"].append(id)
                latest[id] = offset
        for found in latest.values():
            yield self.row_at(found) if isinstance(found, int) else found

    def _events(self, row: Row, position: Position) -> Iterator[Event]:
        kind = row.get("type")
        if "$rewindTo" in row:
            yield Rewind(f"rewind:{row['$rewindTo']}", None, row["$rewindTo"])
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
        injected = self._is_subagent or row["id"] in position.get("summaries", ())
        parts: list[tuple[Part, bool]] = []
        for piece in pieces:
            if "text" not in piece:
                parts.append((_part(piece), injected))
                continue
            injected = injected or piece["text"].strip() == _REFERENCED_FILES
            for text in filter(str.strip, _HOOK_CONTEXT.split(piece["text"])):
                parts.append((Text(text), injected or bool(_INJECTED.match(text))))
        yield from user_turn(row["id"], row.get("timestamp"), parts)

    def _reply(self, row: Row, position: Position) -> Iterator[Said]:
        id = row["id"]
        at = row.get("timestamp")
        position["reply"] = id

        def said(piece_id: str, *parts: Part, usage: Usage | None = None) -> Said:
            model = row.get("model") and f"gemini:{row['model']}"
            return Said(piece_id, at, Message("assistant", parts, model=model, usage=usage), reply=id)

        pieces = _pieces(row.get("content"))
        yield said(id)
        if row.get("thoughts"):
            yield said(f"{id}:thoughts", Opaque("gemini-cli", {"thoughts": row["thoughts"]}))
        text = "".join(piece.get("text", "") for piece in pieces if not piece.get("thought"))
        if added := _added_text(id, text, position):
            yield said(f"{id}:text:{len(text)}", Text(added))
        for index, piece in enumerate(pieces):
            if "functionCall" in piece:
                yield said(f"{id}:call:{piece['functionCall'].get('id')}", _call(piece["functionCall"]))
            elif "text" not in piece:
                yield said(f"{id}:part:{index}", _part(piece))
        calls = row.get("toolCalls") or []
        for call in calls:
            yield said(f"{id}:call:{call['id']}", _call(call))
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
    last_id, length, check = position.get("text", (None, 0, 0))
    position["text"] = (id, len(text), _checksum(text))
    if id == last_id and _checksum(text[:length]) == check:
        return text[length:]
    return text


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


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
