"""Judging what a shell command did to the memory files, as an edit with the file tools is judged."""

from datetime import UTC, datetime
from itertools import takewhile

from holdall.errors import HoldallError
from holdall.history.pointers import memory_files
from holdall.memory import UNCONFIRMED, facts
from holdall.memory.page import MAX_BYTES, Page
from holdall.storage.paths import MEMORIES, fold
from holdall.workspace import Workspace

_CHANGES_LOOKED_AT = 50


class MemoryGuard:
    """Made just before a command runs. With no `session` a program runs the command, and nothing is judged."""

    def __init__(self, workspace: Workspace, session: str | None) -> None:
        self._workspace = workspace
        self._session = session
        self._started = datetime.now(UTC)
        self._before = self._read_files()

    def judge_changes(self) -> str:
        """Take back what is not confirmed. Returns a note for the model, which is usually empty."""
        after = self._read_files()
        changed = [path for path in sorted(self._before | after) if self._before.get(path) != after.get(path)]
        if not changed:
            return ""
        from holdall.memory.author import Author
        from holdall.tools.evidence import as_passage, gather

        evidence = gather(self._workspace, self._session, "")
        # The command may have moved a note out of that file.
        evidence.unconfirmed += map(as_passage, facts.read(Page.of(self._before.get(UNCONFIRMED)).lines))
        author = Author(self._workspace.memory, self._workspace.files, evidence)
        notes = []
        for path in changed:
            if fold(path) != UNCONFIRMED:
                notes.append(author.correct(path, self._with_recorded_changes(path), after.get(path)))
        return "".join(f" {note}" for note in notes if note)

    def _with_recorded_changes(self, path: str) -> bytes | None:
        """The file as it was, with what others changed through Holdall meanwhile. That is not the command's doing."""
        data = self._before.get(path)
        newest_first = self._workspace.memory.log(_CHANGES_LOOKED_AT)
        meanwhile = takewhile(lambda change: datetime.fromisoformat(change.at) >= self._started, newest_first)
        for change in reversed(list(meanwhile)):
            if change.path == path:
                page = Page.of(data)
                lines = [line for line in page.lines if line not in change.removed]
                data = page._replace(lines=lines + change.added).data
        return data

    def _read_files(self) -> dict[str, bytes]:
        files = self._workspace.files
        if self._session is None or not files.local_path(MEMORIES):
            return {}
        contents = {}
        for info in memory_files(files):
            if info.size <= MAX_BYTES:
                try:
                    contents[info.path] = files.read(info.path)
                except HoldallError:  # The prompt leaves such a file out too.
                    continue
        return contents
