"""OpenCode's conversations: rows in a SQLite database, or the JSON that `opencode export` writes."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path, PurePath

from holdall.clients.logs.base import (
    ABANDONED_AFTER_SECONDS,
    DAMAGED,
    Event,
    Log,
    Origin,
    Position,
    Rewind,
    Row,
    Said,
    as_text,
    tokens,
    user_turn,
)
from holdall.clients.places import opencode_data
from holdall.errors import InvalidInput
from holdall.formats import openai
from holdall.messages import Media, Message, Opaque, Part, Text, ToolCall, Usage

_BOOKKEEPING = ("step-start", "step-finish", "snapshot", "patch", "retry", "compaction", "agent")
_SESSIONS = """
    select id, directory, parent_id, time_updated,
        (select max(time_updated) from message where session_id = session.id),
        (select count(*) from part where session_id = session.id)
    from session order by time_created
"""


class OpenCodeLog(Log):
    client = "opencode"

    def _events(self, info: Row, parts: list[Row], finished: bool) -> Iterator[Said]:
        at = _time(info["time"]["created"])
        parts = [part for part in parts if part["type"] not in _BOOKKEEPING]
        if info["role"] == "user":
            yield from self._user(info, parts, at)
        elif info["role"] != "assistant":
            self.skipped[str(info["role"])] += 1
        elif not info.get("summary"):
            yield from self._reply(info, parts, at, finished)
        elif finished:
            summary = [(Text(part["text"]), True) for part in parts if part["type"] == "text"]
            yield from user_turn(info["id"], at, summary)

    def _user(self, info: Row, parts: list[Row], at: str) -> list[Said]:
        origin = self.origin()
        by_agent = bool(origin and origin.parent)
        marked = []
        for part in parts:
            content = _content(part)
            typed = part["type"] == "text" or isinstance(content, Media)
            marked.append((content, by_agent or bool(part.get("synthetic")) or not typed))
        return user_turn(info["id"], at, marked)

    def _reply(self, info: Row, parts: list[Row], at: str, finished: bool) -> Iterator[Said]:
        id = info["id"]

        def said(piece_id: str, *content: Part, usage: Usage | None = None) -> Said:
            model = info.get("modelID") and f"{info.get('providerID')}:{info['modelID']}"
            message = Message("assistant", content, model=model, usage=usage, truncated=info.get("finish") == "length")
            return Said(piece_id, at, message, reply=id)

        yield said(id)
        for index, part in enumerate(parts):
            part_id = f"{id}:{part.get('id', index)}"
            if not finished and _is_growing(part):
                return
            if part["type"] == "tool":
                arguments = json.dumps(part["state"].get("input") or {}, ensure_ascii=False)
                yield said(part_id, ToolCall(part["callID"], part["tool"], arguments))
                if part["state"]["status"] in ("completed", "error"):
                    ended = part["state"].get("time", {}).get("end")
                    yield Said(f"{part_id}:result", _time(ended) if ended else at, self._result(part))
            elif part["type"] == "reasoning":
                yield said(part_id, Opaque("opencode", {"reasoning": part["text"]}))
            elif part["type"] in ("text", "file"):
                yield said(part_id, _content(part))
            else:
                self.skipped[str(part["type"])] += 1
        if finished and info.get("tokens"):
            yield said(f"{id}:usage", usage=_usage(info))

    def _result(self, part: Row) -> Message:
        state = part["state"]
        text = as_text(state.get("output", state.get("error", ""))).text
        if saved := (state.get("metadata") or {}).get("outputPath"):
            text = self.whole_output(opencode_data() / "tool-output", PurePath(saved).name, text)
        attachments = map(_content, state.get("attachments") or ())
        failed = state["status"] == "error"
        return Message("tool", (Text(text), *attachments), call_id=part["callID"], is_error=failed)


class DatabaseLog(OpenCodeLog):
    """One conversation of the many in the database."""

    def __init__(self, path: Path, origin: Origin, modified: float, parts: int) -> None:
        super().__init__(path)
        self._origin = origin
        self._abandoned = time.time() - modified > ABANDONED_AFTER_SECONDS
        self.key = origin.id
        self.modified = modified
        self.stamp = f"{modified}-{parts}-{self._abandoned}"

    def origin(self) -> Origin:
        return self._origin

    def read(self, position: Position) -> Iterator[Event]:
        with _opened(self.path) as database:
            query = "select id from message where session_id = ? order by time_created, id"
            ids = [id for (id,) in database.execute(query, [self.key])]
            done = position.setdefault("done", [])
            yield from _rewinds(done, set(ids))
            archived = set(done)
            for id in ids:
                if id in archived:
                    continue
                try:
                    info, parts = _load(database, id)
                except (ValueError, TypeError):
                    self.skipped[DAMAGED] += 1
                    continue
                finished = self._abandoned or _is_complete(info, parts)
                yield from self.understood(self._events(info, parts, finished))
                if finished:
                    done.append(id)


class ExportLog(OpenCodeLog):
    def __init__(self, path: Path, export: Row) -> None:
        super().__init__(path)
        self._export = export

    def origin(self) -> Origin:
        info = self._export["info"]
        return Origin(str(info["id"]), info.get("directory", ""), info.get("parentID"))

    def read(self, position: Position) -> Iterator[Event]:
        for message in self._export["messages"]:
            yield from self.understood(self._exported(message))

    def _exported(self, message: Row) -> Iterator[Said]:
        yield from self._events(message["info"], message["parts"], finished=True)


def find() -> Iterator[Path]:
    return opencode_data().glob("opencode*.db")


def logs_in(path: Path) -> list[Log]:
    with _opened(path) as database:
        sessions = database.execute(_SESSIONS).fetchall()
    logs: list[Log] = []
    for id, project, parent, updated, last_message, parts in sessions:
        modified = max(updated, last_message or 0) / 1000
        log = DatabaseLog(path, Origin(id, project, parent), modified, parts)
        log.size //= len(sessions)
        logs.append(log)
    return logs


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    # Even a read-only connection makes journal files. If there are none, no writer is at work and none are needed.
    in_use = Path(f"{path}-wal").exists() or Path(f"{path}-journal").exists()
    mode = "mode=ro" if in_use else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise InvalidInput(f"It cannot be read as OpenCode's database: {error}.") from None


def _load(database: sqlite3.Connection, id: str) -> tuple[Row, list[Row]]:
    """A message and its parts, as an export has them."""
    message = database.execute("select data from message where id = ?", [id]).fetchone()
    parts = database.execute("select id, data from part where message_id = ? order by id", [id])
    return {**json.loads(message[0]), "id": id}, [{**json.loads(data), "id": part_id} for part_id, data in parts]


def _rewinds(done: list[str], present: set[str]) -> Iterator[Rewind]:
    """OpenCode deletes the messages that the user has undone."""
    gone = [id for id in done if id not in present]
    if gone and present.isdisjoint(done[done.index(gone[0]) :]):
        yield Rewind(f"rewind:{gone[0]}", None, gone[0])
    done[:] = [id for id in done if id in present]


def _is_complete(info: Row, parts: list[Row]) -> bool:
    match info:
        case {"role": "user"}:
            return bool(parts)
        case {"time": {"completed": _}} | {"finish": _} | {"error": _}:
            return not any(map(_is_growing_tool, parts))
    return False


def _is_growing_tool(part: Row) -> bool:
    match part:
        case {"type": "tool", "state": {"status": "pending" | "running"}}:
            return True
    return False


def _is_growing(part: Row) -> bool:
    if part["type"] == "tool":
        return _is_growing_tool(part)
    return "end" not in part.get("time", {})


def _content(part: Row) -> Part:
    match part:
        case {"type": "text", "text": str(text)}:
            return Text(text)
        case {"type": "file", "url": str(url)}:
            if embedded := openai.decode_url(url):
                return Media(*embedded, name=part.get("filename"))
            return Text(f"[Attached: {url}]")
    return as_text(part)


def _usage(info: Row) -> Usage:
    counts = info["tokens"]
    cached = tokens(counts.get("cache") or {}, "read")
    written = tokens(counts.get("cache") or {}, "write")
    output = tokens(counts, "output") + tokens(counts, "reasoning")
    cost = float(info.get("cost") or 0) or None
    return Usage(tokens(counts, "input") + cached + written, cached, written, output, cost)


def _time(milliseconds: float) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat()
