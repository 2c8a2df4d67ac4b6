"""OpenCode's conversations: rows in a SQLite database, or the JSON that `opencode export` writes."""

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator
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
    summary,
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

    def _events(self, id: str, info: Row, parts: list[Row], finished: bool, position: Position) -> Iterator[Said]:
        at = _time(info["time"]["created"])
        content = [part for part in parts if part["type"] not in _BOOKKEEPING]
        if info["role"] == "user":
            # After a request that was too large, OpenCode writes a summary, and then the last prompt once more.
            is_repeated = position.pop("overflowed", False)
            if any(part.get("overflow") for part in parts):
                position["overflowed"] = True
            for said in self._user(id, content, at):
                said.retells = is_repeated
                yield said
        elif info["role"] != "assistant":
            self.skipped[str(info["role"])] += 1
        elif not info.get("summary"):
            yield from self._reply(id, info, content, at, finished)
        elif info.get("error"):
            position.pop("overflowed", None)
        elif finished:
            yield summary(id, at, "\n".join(part["text"] for part in content if part["type"] == "text"))

    def _user(self, id: str, parts: list[Row], at: str) -> list[Said]:
        origin = self.origin()
        by_agent = bool(origin and origin.parent)
        marked = []
        for part in parts:
            content = _content(part)
            typed = part["type"] == "text" or isinstance(content, Media)
            marked.append((content, by_agent or bool(part.get("synthetic")) or not typed))
        return user_turn(id, at, marked)

    def _reply(self, id: str, info: Row, parts: list[Row], at: str, finished: bool) -> Iterator[Said]:
        def said(piece_id: str, *content: Part, usage: Usage | None = None) -> Said:
            model = info.get("modelID") and f"{info.get('providerID')}:{info['modelID']}"
            message = Message("assistant", content, model=model, usage=usage, truncated=info.get("finish") == "length")
            return Said(piece_id, at, message, reply=id)

        yield said(id)
        for index, part in enumerate(parts):
            part_id = f"{id}:{index}"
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
        self.order = ""  # `logs_in` gives them in the order in which they were made
        self.stamp = f"{modified}-{parts}-{self._abandoned}"

    def origin(self) -> Origin:
        return self._origin

    def read(self, position: Position) -> Iterator[Event]:
        with _opened(self.path) as database:
            query = "select id, time_created from message where session_id = ? order by time_created, id"
            rows = database.execute(query, [self.key]).fetchall()
            ids = _ids_from_times(created for _, created in rows)
            done = position.setdefault("done", [])
            yield from _rewinds(done, set(ids))
            archived = set(done)
            for id, (row_id, _) in zip(ids, rows, strict=True):
                if id in archived:
                    continue
                try:
                    info, parts = _load(database, row_id)
                except (ValueError, TypeError):
                    self.skipped[DAMAGED] += 1
                    continue
                finished = self._abandoned or _is_complete(info, parts)
                yield from self.understood(self._events(id, info, parts, finished, position))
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
        messages = self._export["messages"]
        for id, message in zip(_ids_from_times(map(_created, messages)), messages, strict=True):
            yield from self.understood(self._exported(id, message, position))

    def _exported(self, id: str, message: Row, position: Position) -> Iterator[Said]:
        """As a generator, it lets `understood` catch the error of a message that lacks a key."""
        yield from self._events(id, message["info"], message["parts"], True, position)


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
    parts = database.execute("select data from part where message_id = ? order by id", [id])
    return dict(json.loads(message[0])), [dict(json.loads(data)) for (data,) in parts]


def _ids_from_times(times: Iterable[object]) -> list[str]:
    """A fork gives the messages that it copies new ids, but keeps their times. So a message is known by its time."""
    counts: Counter[object] = Counter()
    ids = []
    for created in times:
        counts[created] += 1
        ids.append(f"{created}-{counts[created]}")
    return ids


def _created(message: object) -> int | None:
    match message:
        case {"info": {"time": {"created": int(created)}}}:
            return created
    return None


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
