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
        self.files, self.memory, self.session = workspace.files, workspace.memory, session

    def call(self, input: object) -> BetaFunctionToolResultType:
        """Raises the SDK's `ToolError`, which its runner hands to the model."""
        try:
            command = _COMMAND.validate_python(input)
            if command.model_extra:
                raise InvalidInput(f"{command.command} does not take: {', '.join(command.model_extra)}.")
            return self.execute(command)
        except ValidationError as error:
            faults = [fault for fault in error.errors() if fault["type"] != "literal_error"]
            wrong = {fault["loc"][0] for fault in error.errors() if fault["type"] == "literal_error"}
            named = [f"{f['loc'][-1]}: {f['msg']}" for f in faults if f["loc"][0] not in wrong][:4]
            known = "The commands are view, create, str_replace, insert, delete and rename"
            raise ToolError(f"Bad input. {'; '.join(named) or known}.") from None
        except (HoldallError, UnicodeError) as error:
            raise ToolError(str(error)) from error

    def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        found = self._find(command.path)
        if found.is_dir:
            below = [info for child in self._list(found) for info in (child, *self._list(child))]
            title = f"Files and folders in {found.path}, two levels deep, with their sizes in bytes:"
            lines = [f"{info.size}\t{info.path}{'/' * info.is_dir}" for info in below] or ["(empty)"]
        else:
            text = self.files.read(found.path, 0, MAX_BYTES).decode("utf-8-sig", "replace")
            lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
            wanted = command.view_range or [1, -1]
            if len(wanted) != 2 or wanted[0] > len(lines) or -1 != wanted[1] < wanted[0]:
                raise InvalidInput(f"view_range must be [first, last], from 1 to {len(lines)}. -1 is the last line.")
            first, last = max(wanted[0], 1), None if wanted[1] == -1 else wanted[1]
            title = f"{found.path}, with line numbers{f' (its first {MAX_BYTES:,} bytes)' * (found.size > MAX_BYTES)}:"
            lines = [f"{number:6}\t{line}" for number, line in enumerate(lines[first - 1 : last], first)]
        text = "\n".join([title, *lines])
        return text[:MAX_VIEW] + "\n[Cut here. For more, use view_range or view a subfolder.]" * (len(text) > MAX_VIEW)

    def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        self.memory.update(command.path, _creating(command.path, command.file_text.encode()), self.session)
        return f"Created {command.path}."

    def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        old, new = (text.replace("\r\n", "\n") for text in (command.old_str, command.new_str))

        def replace(lines: list[str]) -> list[str]:
            text = "\n".join(lines)
            if not old or (at := text.find(old)) < 0:
                raise InvalidInput(f"Nothing was replaced: old_str is not in {command.path}. View it again.")
            if (again := text.find(old, at + 1)) >= 0:
                places = " and ".join(str(text.count("\n", 0, start) + 1) for start in (at, again))
                raise InvalidInput(f"Nothing was replaced: old_str is on lines {places}. Make it unique.")
            return text.replace(old, new).split("\n")

        return self._edit(command.path, replace)

    def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        at, new = command.insert_line, command.insert_text.replace("\r\n", "\n").removesuffix("\n").split("\n")

        def insert(lines: list[str]) -> list[str]:
            if not 0 <= at <= (length := len(lines) - (not lines[-1])):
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
        found, target = self._find(command.old_path), _checked(command.new_path)
        if self.files.stat(target) or within(target, found.path):
            raise Conflict(f"{target} exists, or is inside {found.path}. Choose another name.")
        for path in self._files_in(found):
            self._move(path, target + path.removeprefix(found.path))
        self._drop_if_empty(found)
        return f"Renamed {found.path} to {target}."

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
        if (info := self.files.stat(_checked(path))) is None:
            raise NotFound(f"{path} does not exist.")
        return info

    def _list(self, folder: Info) -> list[Info]:
        return [info for info in self.files.list(folder.path) if "/." not in info.path] if folder.is_dir else []

    def _files_in(self, found: Info) -> list[str]:
        if found.path == MEMORIES:
            raise Forbidden(f"{MEMORIES} itself cannot be deleted or renamed.")
        paths = [info.path for info in self.files.walk(found.path)] if found.is_dir else [found.path]
        return [path for path in paths if "/." not in path]

    def _drop_if_empty(self, found: Info) -> None:
        if found.is_dir and not any(self.files.walk(found.path)):
            self.files.delete(found.path)


def _checked(path: str) -> str:
    if not within(normal := normalise(path), MEMORIES) or "/." in normal:
        raise Forbidden(f"{path} is not in memory. Paths start with {MEMORIES}, and no name starts with a dot.")
    return normal


def _creating(path: str, data: bytes) -> Callable[[bytes | None], bytes]:
    def create(before: bytes | None) -> bytes:
        if before is not None:
            raise Conflict(f"{path} exists. Change it with str_replace or insert, or delete it first.")
        return data

    return create
