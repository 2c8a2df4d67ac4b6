"""Where the inputs that are files come from, found with no model or tool call."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from posixpath import dirname, splitext

from holdall import documents
from holdall.errors import Forbidden, InvalidInput, NotFound
from holdall.plans.schema import Input, Plan, Step
from holdall.storage import Files
from holdall.storage.paths import FILES, normalise
from holdall.tools.listing import find
from holdall.workspace import Workspace

MAX_BYTES = 20_000_000
"""A larger file is given by its path alone."""

_FOLDERS = {
    "artefact": [FILES],
    "policy": ["/policies", f"{FILES}/policies", FILES],
    "schema": ["/schemas", f"{FILES}/schemas", FILES],
}


class Places:
    """Finds inputs' files. `answers` has each earlier answer's path, which is empty if it is still to come."""

    def __init__(self, plan: Plan, workspace: Workspace, answers: Mapping[str, str]) -> None:
        self._plan = plan
        self._workspace = workspace
        self._answers = answers
        self._listed_folders: set[str] = set()
        self._by_stem: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, paths: Iterable[str]) -> None:
        """Count these files as present."""
        for path in paths:
            stem, _ = splitext(path)
            self._by_stem[stem].add(path)

    def locate(self, need: Input) -> str:
        """The path, or nothing for an input that has none yet."""
        if need.type == "skill":
            return self._workspace.skills.get(need.id).path
        if need.type == "plan" and need.id and need.id not in self._plan.names:
            raise NotFound("the plan has no step or phase of that name")
        if need.type not in _FOLDERS:
            return ""
        if need.type == "artefact" and need.id in self._answers:
            answer = self._answers[need.id]
            return answer and find(self._workspace.files, answer).path
        return self._file(need)

    def _file(self, need: Input) -> str:
        candidates = [f"{folder}/{need.id}" for folder in _FOLDERS[need.type]]
        if need.id.startswith("/"):
            candidates = [need.id]
        for candidate in candidates:
            matches = self._with_any_extension(normalise(candidate))
            if len(matches) > 1:
                raise InvalidInput(f"it could be {' or '.join(matches)}. Give its path as the id")
            if matches:
                return matches[0]
        message = f"there is no file {' or '.join(candidates)}, with any extension"
        if need.type == "artefact":
            message += ", and no earlier step or phase has that name or produces it"
        raise NotFound(message)

    def _with_any_extension(self, path: str) -> list[str]:
        """The file itself if it exists, and otherwise those that only add an extension."""
        folder = dirname(path)
        if folder not in self._listed_folders:
            self._listed_folders.add(folder)
            with suppress(Forbidden):  # Nothing is mounted there.
                self.add(info.path for info in self._workspace.files.list(folder) if not info.is_dir)
        stem, _ = splitext(path)
        if path in self._by_stem[stem]:
            return [path]
        return sorted(self._by_stem[path])


def read_text(files: Files, path: str) -> str:
    """A text file, or the text of a PDF."""
    data = files.read(path, 0, MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InvalidInput(f"{path} is over {MAX_BYTES:,} bytes.")
    kind = documents.kind_of(path, data)
    if kind == documents.PDF:
        return documents.pdf_text(data)
    if kind not in (documents.TEXT, documents.UTF16):
        raise InvalidInput(f"{path} is not text ({kind}). It must be converted before it can be used as text.")
    return documents.decode(data).text.removeprefix("\ufeff").replace("\r\n", "\n")


def describe_fault(step: Step, need: Input, error: Exception) -> str:
    return f"Step {step.step} requires the {need.type} {need.label!r}: {str(error).rstrip('.')}."
