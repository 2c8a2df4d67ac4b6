"""A workspace as the backend of Deep Agents: any fsspec storage, with writes that destroy nothing unseen."""

import base64
import re
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from functools import lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

from holdall.errors import Forbidden, HoldallError, NotFound, ToolError, needs_extra
from holdall.integrations.frameworks.adapter import OPEN_CONVERSATIONS
from holdall.integrations.frameworks.langchain_messages import DIALECT
from holdall.messages import Media, Message
from holdall.storage import Files, Info, Location, Mount
from holdall.storage.pages import CURSOR
from holdall.storage.paths import HISTORY, MEMORIES, RESULTS, normalise, within
from holdall.tools import grep, listing, reading
from holdall.tools.editing import Editor
from holdall.workspace import User, Workspace, as_workspace

with needs_extra("langchain"):
    from deepagents.backends import protocol as da
    from langgraph._internal._constants import CONFIG_KEY_READ
    from langgraph.config import get_config

# Deep Agents cuts a page at 80,000 characters. The guard on overwriting would not know, so pages stay below that.
_PAGE_TOKENS = 12_000
_NO_THREAD = "deep-agents"
# Where Deep Agents keeps its own offloaded results, summaries and media, beside the folders of conversations.
_ARCHIVE = re.compile(rf"({RESULTS}|{HISTORY})/[^/]+|{HISTORY}/media/[^/]+(?<!\.md)")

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
    """Pass it as `backend=` to keep a Deep Agent's files in a workspace, on any storage.

    Args:
        workspace: A `Workspace`, or its location.
        user: Whose files these are, or a function that tells it from the run's `config`.
    """

    def __init__(
        self, workspace: "Workspace | Location | None" = None, *, user: User | Callable[[Any], User] | None = None
    ) -> None:
        self.workspace = as_workspace(workspace)
        self._user = user
        self._editors = lru_cache(OPEN_CONVERSATIONS)(self._new_editor)

    @_reporting(da.LsResult)
    def ls(self, path: str) -> da.LsResult:
        return da.LsResult(entries=[_entry(info) for info in listing.ls(self._space().files, path)])

    @_reporting(da.GlobResult)
    def glob(self, pattern: str, path: str | None = None) -> da.GlobResult:
        infos = listing.glob(self._space().files, pattern, path or "/")
        return da.GlobResult(matches=[_entry(info) for info in infos])

    @_reporting(da.GrepResult)
    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> da.GrepResult:
        most = grep.MAX_HITS if max_count is None else max_count
        found = grep.grep(
            self._space().files,
            pattern,
            path or "/",
            glob,
            literal=True,
            skip_ignored=False,  # The result has no place to say that a folder was skipped.
            redact=self.workspace.redact,
            most=most,
            seconds=da.DEFAULT_GREP_TIMEOUT,
        )
        matches = [
            da.GrepMatch(path=file, line=hit.line, text=hit.text) for file, hits in found.hits.items() for hit in hits
        ]
        is_truncated = bool(found.more) or len(matches) > most or not found.is_complete
        return da.GrepResult(matches=matches[:most], truncated=is_truncated)

    @_reporting(da.ReadResult)
    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> da.ReadResult:
        # Deep Agents' read_file has no way to ask for a file as it is, so that is what it always gets.
        shown = reading.read(self._space(), file_path, max(offset, 0), limit, budget=_PAGE_TOKENS, raw=True)
        if isinstance(shown.content, Media):
            content = base64.b64encode(shown.content.data).decode()
            return da.ReadResult(file_data={"content": content, "encoding": "base64"})
        self._editor(shown.info.path).saw(shown)
        redact = self.workspace.redact or str
        page = shown.page
        if not page or not page.text:
            return da.ReadResult(file_data={"content": "", "encoding": "utf-8"})
        if page.next and page.next >= CURSOR:  # Within a long line, only the footer can say how to go on.
            return da.ReadResult(file_data={"content": redact(shown.content), "encoding": "utf-8"})
        return da.ReadResult(
            file_data={"content": redact(page.text).replace("\r\n", "\n"), "encoding": "utf-8"},
            total_lines=page.total,
            start_line=page.line + 1,
            end_line=page.line + 1 + page.text.count("\n", 0, -1),
            next_offset=page.next,
        )

    @_reporting(da.WriteResult)
    def write(self, file_path: str, content: str) -> da.WriteResult:
        editor = self._editor(file_path)
        _report_what_was_held_back(editor, editor.write(file_path, content))
        return da.WriteResult(path=file_path)

    @_reporting(da.EditResult)
    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> da.EditResult:
        editor = self._editor(file_path)
        path, count = editor.edit(file_path, old_string, new_string, replace_all)
        _report_what_was_held_back(editor, path)
        return da.EditResult(path=file_path, occurrences=count)

    @_reporting(da.DeleteResult)
    def delete(self, file_path: str) -> da.DeleteResult:
        editor = self._editor(file_path)
        path = listing.find(self._space().files, file_path).path
        editor.delete(path)
        _report_what_was_held_back(editor, path)
        return da.DeleteResult(path=file_path)

    def download_files(self, paths: list[str]) -> list[da.FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[da.FileUploadResponse]:
        return [self._upload(path, data) for path, data in files]

    def _download(self, given: str) -> da.FileDownloadResponse:
        try:
            path = normalise(given)
            files = self._editor(path).workspace.files
            if path == "/AGENTS.md" and "/" not in files.mounts:  # Holdall loads it as memory too.
                files = Files({"/": Mount(self.workspace.root)})
            if _is_folder(files, path):
                return da.FileDownloadResponse(given, error=da.IS_DIRECTORY)
            return da.FileDownloadResponse(given, content=files.read(path))
        except HoldallError as error:
            return da.FileDownloadResponse(given, error=_code_of(error))

    def _upload(self, given: str, data: bytes) -> da.FileUploadResponse:
        """Only programs upload, so the guards against a model's mistakes do not apply."""
        try:
            path = normalise(given)
            files = self._editor(path).workspace.files
            if _is_folder(files, path):
                return da.FileUploadResponse(given, error=da.IS_DIRECTORY)
            if within(path, MEMORIES):
                self._space().memory.update(path, lambda _: data)
            else:
                files.write(path, data)
            return da.FileUploadResponse(given)
        except HoldallError as error:
            return da.FileUploadResponse(given, error=_code_of(error))

    def _space(self) -> Workspace:
        """The workspace of the run's user. Naming nobody is refused once there are users."""
        user = self._user(get_config()) if callable(self._user) else self._user
        return self.workspace.for_user(user)

    def _editor(self, path: str) -> Editor:
        """One for each thread and subagent, since each knows only what it has read itself."""
        settings: dict[str, Any] = {}
        with suppress(RuntimeError):  # It was called outside a graph.
            settings = get_config()["configurable"]
        thread = settings.get("thread_id")
        subagent = settings.get("checkpoint_ns", "").rpartition("|")[0]
        # The middleware stores each large text in its conversation. A copy in the archive would outlast that, so the
        # write is refused, and Deep Agents then leaves the message whole.
        is_archive = bool(_ARCHIVE.fullmatch(normalise(path))) and not _has_middleware(settings)
        return self._editors(self._space(), str(thread) if thread else None, subagent, is_archive)

    def _new_editor(self, workspace: Workspace, thread: str | None, subagent: str, is_archive: bool) -> Editor:
        # Memory judges a new fact by the conversation. A subagent's is not known here, so its facts wait for review.
        conversation = None if "tools:" in subagent else thread or _NO_THREAD
        if is_archive:
            workspace = copy(workspace)
            workspace.files = workspace.storage
        return Editor(workspace, conversation, _messages_of_the_run)


def _has_middleware(settings: dict[str, Any]) -> bool:
    try:
        settings[CONFIG_KEY_READ]("holdall")
    except KeyError:  # There is no graph, or its state lacks the key that the middleware adds.
        return False
    return True


def _messages_of_the_run() -> list[Message]:
    """Without the middleware, the graph's state is the only record of the conversation."""
    try:
        read_state = get_config()["configurable"][CONFIG_KEY_READ]
    except (RuntimeError, KeyError):  # It was called outside a graph.
        return []
    return [entry.message for entry in DIALECT.read(read_state("messages") or [])]


def _report_what_was_held_back(editor: Editor, path: str) -> None:
    """An error is the only text of ours that reaches Deep Agents' model."""
    if note := editor.take_note(path):
        raise ToolError(note)


def _is_folder(files: Files, path: str) -> bool:
    info = files.stat(path)
    return info is not None and info.is_dir


def _code_of(error: HoldallError) -> str:
    if isinstance(error, NotFound):
        return da.FILE_NOT_FOUND
    if isinstance(error, Forbidden):
        return da.PERMISSION_DENIED
    return str(error)


def _entry(info: Info) -> da.FileInfo:
    path = f"{info.path}/" if info.is_dir else info.path
    entry = da.FileInfo(path=path, is_dir=info.is_dir, size=info.size)
    if info.modified:
        entry["modified_at"] = datetime.fromtimestamp(info.modified, UTC).isoformat()
    return entry
