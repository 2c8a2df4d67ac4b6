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


def is_own_record(path: str, session: Session) -> bool:
    """No rule keeps an agent from its own conversation, since all that leaves its window is there."""
    return within(path, session.folder) or within(path, session.results)


def call_within(hosts_tools: Sequence[Any], context: Context, call: ToolCall) -> Message:
    """Run a built-in tool under the rules of the host's file tools, if they have any."""
    rules = _rules_of(hosts_tools)
    if not rules:
        return context.call(call)
    permissions = _Permissions(rules, context.session)
    try:
        permissions.check(call)
    except HoldallError as error:
        return failure(call, error)
    if call.name in _READING:
        workspace = context.workspace.excluding(permissions)
        context = Context(workspace, context.session.name, context.window, policy=context.policy)
    return context.call(call)


def _rules_of(tools: Sequence[Any]) -> Sequence[Any]:
    """Only Deep Agents' tools know its rules. If a release keeps them elsewhere, this raises and no tool runs."""
    for tool in tools:
        function = getattr(tool, "func", None)
        if getattr(function, "__module__", None) == "deepagents.middleware.filesystem" and function:
            rules: Sequence[Any] = inspect.getclosurevars(function).nonlocals["self"]._permissions
            return rules
    return ()


@dataclass(frozen=True)
class _Permissions:
    """A rule that asks for approval counts as a refusal, since only Deep Agents' own tools can pause for one."""

    rules: Sequence[Any]
    session: Session
    pdf_as_text: bool = False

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
        from deepagents.middleware.filesystem import _check_fs_permission

        return _check_fs_permission(list(self.rules), operation, path) == "allow"
