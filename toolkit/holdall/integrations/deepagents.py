"""A workspace as the backend of Deep Agents: any fsspec storage, with writes that destroy nothing unseen."""

import base64
import re
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from functools import lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

from holdall.errors import Forbidden, HoldallError, NotFound, needs_extra
from holdall.integrations.frameworks.adapter import OPEN_CONVERSATIONS
from holdall.messages import Media
from holdall.storage import Files, Info, Location, Mount
from holdall.storage.pages import CURSOR
from holdall.storage.paths import HISTORY, MEMORIES, RESULTS, normalise, within
from holdall.tools import grep, listing, reading
from holdall.tools.editing import Editor
from holdall.workspace import Workspace, as_workspace

with needs_extra("langchain"):
    from deepagents.backends import protocol as da
    from langgraph.config import get_config

_PAGE = 12_000  # tokens; Deep Agents cuts a page at 80,000 characters, unknown to the guard on overwriting
_ARCHIVE = re.compile(rf"({RESULTS}|{HISTORY})/[^/]+|{HISTORY}/media/[^/]+(?<!\.md)")
_CODES: dict[type, str] = {NotFound: da.FILE_NOT_FOUND, Forbidden: da.PERMISSION_DENIED}

P = ParamSpec("P")
R = TypeVar("R")


def _reporting(result: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Deep Agents takes errors as results."""

    def decorate(method: Callable[P, R]) -> Callable[P, R]:
        @wraps(method)
        def guarded(*values: P.args, **named: P.kwargs) -> Any:
            try:
                return method(*values, **named)
            except HoldallError as error:
                return result(error=str(error))

        return guarded

    return decorate


class HoldallBackend(da.BackendProtocol):
    def __init__(self, workspace: "Workspace | Location | None" = None) -> None:
        self.workspace = as_workspace(workspace)
        self._owner = copy(self.workspace)
        self._owner.files = self.workspace.storage
        self._editors = lru_cache(OPEN_CONVERSATIONS)(lambda workspace, thread, _: Editor(workspace, thread))

    @_reporting(da.LsResult)
    def ls(self, path: str) -> da.LsResult:
        return da.LsResult(entries=[*map(_entry, listing.ls(self.workspace.files, path))])

    @_reporting(da.GlobResult)
    def glob(self, pattern: str, path: str | None = None) -> da.GlobResult:
        return da.GlobResult(matches=[*map(_entry, listing.glob(self.workspace.files, pattern, path or "/"))])

    @_reporting(da.GrepResult)
    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> da.GrepResult:
        most = grep.MAX_HITS if max_count is None else max_count
        found = grep.grep(
            self.workspace.files, pattern, path or "/", glob, literal=True, most=most, seconds=da.DEFAULT_GREP_TIMEOUT
        )
        hits = [da.GrepMatch(path=at, line=hit.line, text=hit.text) for at in found.hits for hit in found.hits[at]]
        stopped = any(note.startswith("Stopped") for note in found.notes)
        return da.GrepResult(matches=hits[:most], truncated=bool(found.more) or len(hits) > most or stopped)

    @_reporting(da.ReadResult)
    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> da.ReadResult:
        content, info, page = reading.read(self.workspace, file_path, max(offset, 0), limit, budget=_PAGE)
        if isinstance(content, Media):
            return da.ReadResult(file_data={"content": base64.b64encode(content.data).decode(), "encoding": "base64"})
        assert page
        self._editor(info.path).saw(info, page)
        if not page.text or (page.next or 0) >= CURSOR:  # within a long line, only the footer can say how to go on
            return da.ReadResult(file_data={"content": page.text and content, "encoding": "utf-8"})
        text, last = page.text.replace("\r\n", "\n"), page.line + 1 + page.text.count("\n", 0, -1)
        return da.ReadResult(None, {"content": text, "encoding": "utf-8"}, page.total, page.line + 1, last, page.next)

    @_reporting(da.WriteResult)
    def write(self, file_path: str, content: str) -> da.WriteResult:
        self._editor(file_path).write(file_path, content)
        return da.WriteResult(path=file_path)

    @_reporting(da.EditResult)
    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> da.EditResult:
        count = self._editor(file_path).edit(file_path, old_string, new_string, replace_all)
        return da.EditResult(path=file_path, occurrences=count)

    @_reporting(da.DeleteResult)
    def delete(self, file_path: str) -> da.DeleteResult:
        self._editor(file_path).delete(listing.find(self.workspace.files, file_path).path)
        return da.DeleteResult(path=file_path)

    def download_files(self, paths: list[str]) -> list[da.FileDownloadResponse]:
        return [self._transfer(da.FileDownloadResponse(path), None) for path in paths]

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[da.FileUploadResponse]:
        return [self._transfer(da.FileUploadResponse(path), data) for path, data in files]

    def _transfer(self, response: Any, data: bytes | None) -> Any:
        try:
            path = normalise(response.path)
            files = self._editor(path).workspace.files
            if data is None and path == "/AGENTS.md" and "/" not in files.mounts:  # Holdall loads it as memory too
                files = Files({"/": Mount(self.workspace.root)})
            if (info := files.stat(path)) and info.is_dir:
                response.error = da.IS_DIRECTORY
            elif data is None:
                response.content = files.read(path)
            elif within(path, MEMORIES):
                self.workspace.memory.update(path, lambda _: data)
            else:
                files.write(path, data)
        except HoldallError as error:
            response.error = _CODES.get(type(error), str(error))
        return response

    def _editor(self, path: str) -> Editor:
        """One for each thread and subagent. Deep Agents keeps its own archives beside Holdall's conversations."""
        settings: dict[str, Any] = {}
        with suppress(RuntimeError):  # called outside a graph
            settings = get_config()["configurable"]
        thread, outer = settings.get("thread_id"), settings.get("checkpoint_ns", "").rpartition("|")[0]
        archive = _ARCHIVE.fullmatch(normalise(path))
        return self._editors(self._owner if archive else self.workspace, thread and str(thread), outer)


def _entry(info: Info) -> da.FileInfo:
    entry = da.FileInfo(path=info.path + "/" * info.is_dir, is_dir=info.is_dir, size=info.size)
    if info.modified:
        entry["modified_at"] = datetime.fromtimestamp(info.modified, UTC).isoformat()
    return entry
