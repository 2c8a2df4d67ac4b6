"""Deep Agents' `permissions`, applied to the built-in tools that Holdall adds beside its own."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from holdall.context import Context
from holdall.context.items import arguments_of
from holdall.context.results import failure
from holdall.errors import Forbidden, HoldallError
from holdall.history import Session
from holdall.memory import MAIN
from holdall.messages import Message, ToolCall
from holdall.storage.paths import normalise, within

_READING = ("query", "search", "ls", "glob", "grep")
_WRITING = ("write_file", "edit_file")
_FILE_TOOLS = ("ls", "glob", "grep", "read_file", *_WRITING)
_UNREADABLE = "Holdall cannot read the permissions of this version of Deep Agents, so the call was not run."


def is_own_record(path: str, session: Session) -> bool:
    """No rule keeps an agent from its own conversation, since all that leaves its window is there."""
    return within(path, session.folder) or within(path, session.results)


def call_within(hosts_tools: Sequence[Any], context: Context, call: ToolCall) -> Message:
    """Run a built-in tool under the rules of the host's file tools, if they have any."""
    try:
        permissions = _Permissions(_rules_of(hosts_tools), context.session)
        if permissions.rules:
            permissions.check(call)
    except HoldallError as error:
        return failure(call, error)
    if permissions.rules and call.name in _READING:
        workspace = context.workspace.excluding(permissions)
        context = Context(workspace, context.session.name, context.window, policy=context.policy)
    return context.call(call)


def _rules_of(tools: Sequence[Any]) -> Sequence[Any]:
    """Only Deep Agents' file tools know its rules. If a release keeps them elsewhere, no tool runs."""
    for tool in tools:
        function: Any = getattr(tool, "func", None)
        is_deep_agents = str(getattr(function, "__module__", "")).startswith("deepagents.")
        if is_deep_agents and tool.name in _FILE_TOOLS:
            middleware: Any = inspect.getclosurevars(function).nonlocals.get("self")
            if not hasattr(middleware, "_permissions"):
                raise Forbidden(_UNREADABLE)
            rules: Sequence[Any] = middleware._permissions or ()
            return rules
    return ()


@dataclass(frozen=True)
class _Permissions:
    """A rule that asks for approval counts as a refusal, since only Deep Agents' own tools can pause for one."""

    rules: Sequence[Any]
    session: Session
    pdf_as_text: bool = False
    """With `hides`, this makes it an `Exclusion`, which `Workspace.excluding` takes."""

    def hides(self, path: str) -> bool:
        return not is_own_record(path, self.session) and not self._allows("read", path)

    def check(self, call: ToolCall) -> None:
        """Refuse a call that names a file which it may not use."""
        path = arguments_of(call).get("file_path")
        if call.name == "remember":
            path = MAIN
        if not isinstance(path, str):
            return
        path = normalise(path)
        if call.name in (*_WRITING, "remember"):
            if not self._allows("write", path):
                raise Forbidden(f"permission denied for write on {path}")
        elif self.hides(path):
            raise Forbidden(f"permission denied for read on {path}")

    def _allows(self, operation: Literal["read", "write"], path: str) -> bool:
        try:
            from deepagents.middleware.filesystem import _check_fs_permission
        except ImportError:
            raise Forbidden(_UNREADABLE) from None

        return _check_fs_permission(list(self.rules), operation, path) == "allow"
