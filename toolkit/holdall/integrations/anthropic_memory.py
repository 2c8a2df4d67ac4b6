"""Anthropic's memory tool, `memory_20250818`, on a workspace's memories."""

from collections.abc import Callable

from pydantic import TypeAdapter, ValidationError

from holdall.errors import Conflict, Forbidden, HoldallError, InvalidInput, NotFound, needs_extra
from holdall.memory.page import MAX_BYTES, Page
from holdall.storage import Info
from holdall.storage.paths import MEMORIES, normalise, within
from holdall.workspace import Workspace

with needs_extra("anthropic"):
    from anthropic.lib.tools import BetaAbstractMemoryTool, BetaFunctionToolResultType, ToolError
    from anthropic.types import beta

MAX_VIEW = 50_000
"""Characters in one view."""
_MOST_FAULTS = 4

_COMMAND: TypeAdapter[beta.BetaMemoryTool20250818Command] = TypeAdapter(beta.BetaMemoryTool20250818Command)


class MemoryTool(BetaAbstractMemoryTool):
    """Give it to the SDK's tool runner, or send `to_dict()` and answer each use with `call(block.input)`."""

    def __init__(
        self,
        workspace: Workspace,
        session: str | None = None,
        *,
        cache_control: beta.BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        super().__init__(cache_control=cache_control)
        self.files = workspace.files
        self.memory = workspace.memory
        self.session = session

    def call(self, input: object) -> BetaFunctionToolResultType:
        """Raises the SDK's `ToolError`, which its runner hands to the model."""
        try:
            command = _COMMAND.validate_python(input)
            if command.model_extra:
                raise InvalidInput(f"{command.command} does not take: {', '.join(command.model_extra)}.")
            return self.execute(command)
        except ValidationError as error:
            raise ToolError(f"Bad input. {_explain(error)}.") from None
        except (HoldallError, UnicodeError) as error:
            raise ToolError(str(error)) from error

    def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        found = self._find(command.path)
        lines = self._view_folder(found) if found.is_dir else self._view_file(found, command.view_range or [1, -1])
        text = "\n".join(lines)
        if len(text) > MAX_VIEW:
            return text[:MAX_VIEW] + "\n[Cut here. For more, use view_range or view a subfolder.]"
        return text

    def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        self.memory.update(command.path, _creating(command.path, command.file_text.encode()), self.session)
        return f"Created {command.path}."

    def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        old = command.old_str.replace("\r\n", "\n")
        new = command.new_str.replace("\r\n", "\n")

        def replace(lines: list[str]) -> list[str]:
            text = "\n".join(lines)
            at = text.find(old)
            if not old or at < 0:
                raise InvalidInput(f"Nothing was replaced: old_str is not in {command.path}. View it again.")
            again = text.find(old, at + 1)
            if again >= 0:
                places = " and ".join(str(text.count("\n", 0, start) + 1) for start in (at, again))
                raise InvalidInput(f"Nothing was replaced: old_str is on lines {places}. Make it unique.")
            return text.replace(old, new).split("\n")

        return self._edit(command.path, replace)

    def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        at = command.insert_line
        new = _lines_of(command.insert_text)

        def insert(lines: list[str]) -> list[str]:
            length = len(lines) if lines[-1] else len(lines) - 1  # a final newline starts no line
            if not 0 <= at <= length:
                raise InvalidInput(f"insert_line must be from 0 to {length}.")
            return [*lines[:at], *new, *lines[at:]]

        return self._edit(command.path, insert)

    def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        found = self._find(command.path)
        for path in self._files_in(found):
            self.memory.update(path, lambda _: None, self.session)
        self._drop_if_empty(found)
        return f"Deleted {found.path}."

    def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        found = self._find(command.old_path)
        target = _checked(command.new_path)
        if self.files.stat(target) or within(target, found.path):
            raise Conflict(f"{target} exists, or is inside {found.path}. Choose another name.")
        for path in self._files_in(found):
            self._move(path, target + path.removeprefix(found.path))
        self._drop_if_empty(found)
        return f"Renamed {found.path} to {target}."

    def _view_folder(self, folder: Info) -> list[str]:
        entries = []
        for child in self._list(folder):
            for info in (child, *self._list(child)):
                slash = "/" if info.is_dir else ""
                entries.append(f"{info.size}\t{info.path}{slash}")
        title = f"Files and folders in {folder.path}, two levels deep, with their sizes in bytes:"
        return [title, *(entries or ["(empty)"])]

    def _view_file(self, file: Info, view_range: list[int]) -> list[str]:
        lines = _lines_of(self.files.read(file.path, 0, MAX_BYTES).decode("utf-8-sig", "replace"))
        first = max(view_range[0], 1)
        last = len(lines) if view_range[-1] == -1 else view_range[-1]
        if len(view_range) != 2 or first > len(lines) or last < view_range[0]:
            raise InvalidInput(f"view_range must be [first, last], from 1 to {len(lines)}. -1 is the last line.")
        title = f"{file.path}, with line numbers"
        if file.size > MAX_BYTES:
            title += f" (its first {MAX_BYTES:,} bytes)"
        return [f"{title}:", *(f"{number:6}\t{line}" for number, line in enumerate(lines[first - 1 : last], first))]

    def _move(self, path: str, target: str) -> None:
        data = self.files.read(path, 0, MAX_BYTES + 1)

        def remove(now: bytes | None) -> None:
            if now != data:
                raise Conflict(f"{path} was changed while it was being moved, so it stays. {target} is an older copy.")

        self.memory.update(target, _creating(target, data), self.session, verbatim=True)
        self.memory.update(path, remove, self.session)

    def _edit(self, path: str, edit: Callable[[list[str]], list[str]]) -> str:
        def on_lines(before: bytes | None) -> bytes:
            if before is None:
                raise NotFound(f"{path} does not exist.")
            page = Page.of(before)
            return page._replace(lines=edit(page.lines)).data

        self.memory.update(path, on_lines, self.session)
        return f"Edited {path}."

    def _find(self, path: str) -> Info:
        info = self.files.stat(_checked(path))
        if info is None:
            raise NotFound(f"{path} does not exist.")
        return info

    def _list(self, folder: Info) -> list[Info]:
        if not folder.is_dir:
            return []
        return [info for info in self.files.list(folder.path) if "/." not in info.path]

    def _files_in(self, found: Info) -> list[str]:
        if found.path == MEMORIES:
            raise Forbidden(f"{MEMORIES} itself cannot be deleted or renamed.")
        paths = [info.path for info in self.files.walk(found.path)] if found.is_dir else [found.path]
        return [path for path in paths if "/." not in path]

    def _drop_if_empty(self, found: Info) -> None:
        if found.is_dir and not any(self.files.walk(found.path)):
            self.files.delete(found.path)


def _explain(error: ValidationError) -> str:
    """The faults of the command that was meant. The input is tried as each of the six, and fails the others by name."""
    faults = error.errors()
    other_commands = {fault["loc"][0] for fault in faults if fault["type"] == "literal_error"}
    named = [f"{fault['loc'][-1]}: {fault['msg']}" for fault in faults if fault["loc"][0] not in other_commands]
    return "; ".join(named[:_MOST_FAULTS]) or "The commands are view, create, str_replace, insert, delete and rename"


def _lines_of(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def _checked(path: str) -> str:
    normal = normalise(path)
    if not within(normal, MEMORIES) or "/." in normal:
        raise Forbidden(f"{path} is not in memory. Paths start with {MEMORIES}, and no name starts with a dot.")
    return normal


def _creating(path: str, data: bytes) -> Callable[[bytes | None], bytes]:
    def create(before: bytes | None) -> bytes:
        if before is not None:
            raise Conflict(f"{path} exists. Change it with str_replace or insert, or delete it first.")
        return data

    return create
