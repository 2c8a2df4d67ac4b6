"""The folders that a project's .gitignore files name, such as node_modules."""

from typing import TYPE_CHECKING

from holdall.errors import HoldallError
from holdall.storage import Files
from holdall.storage.paths import RESULTS, parent_of, within

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_MAX_BYTES = 200_000
_NAMED_IN_NOTE = 3


class IgnoredFolders:
    """Decides for one walk. Ignored files are not skipped: a data file or a log is often what is wanted."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._rules: dict[str, GitIgnoreSpec | None] = {}
        self._skipped: list[str] = []

    def skips(self, folder: str, top: str) -> bool:
        """Whether a walk that started at `top` passes over `folder`. Inside an ignored folder it was asked for."""
        if within(folder, RESULTS) or not self._is_ignored(folder, top) or self._is_ignored(parent_of(folder), top):
            return False
        self._skipped.append(folder)
        return True

    def notes(self) -> list[str]:
        if not self._skipped:
            return []
        names = ", ".join(self._skipped[:_NAMED_IN_NOTE])
        if len(self._skipped) > _NAMED_IN_NOTE:
            names += f" and {len(self._skipped) - _NAMED_IN_NOTE:,} more"
        return [f"Skipped as git-ignored: {names}. To look in one, give it as path."]

    def _is_ignored(self, folder: str, top: str) -> bool:
        """The nearest .gitignore that says anything about the folder decides."""
        root = self._files.mount_point(folder)
        parent = folder
        while root and parent != root:
            parent = parent_of(parent) or "/"
            if rules := self._rules_in(parent, top):
                verdict = rules.check_file(folder[len(parent) :].lstrip("/") + "/").include
                if verdict is not None:
                    return verdict
        return False

    def _rules_in(self, folder: str, top: str) -> "GitIgnoreSpec | None":
        if folder not in self._rules:
            self._rules[folder] = self._read(folder, top)
        return self._rules[folder]

    def _read(self, folder: str, top: str) -> "GitIgnoreSpec | None":
        is_outer = within(top, folder) or folder == self._files.mount_point(folder)
        try:
            if not is_outer and self._files.backend(folder).remote:
                return None  # It would cost a request for each folder.
            data = self._files.read(f"{folder}/.gitignore", 0, _MAX_BYTES)
        except HoldallError:
            return None
        from pathspec import GitIgnoreSpec

        try:
            return GitIgnoreSpec.from_lines(data.decode("utf-8-sig", "replace").splitlines())
        except ValueError:  # With a rule that cannot be read, nothing is skipped.
            return None
