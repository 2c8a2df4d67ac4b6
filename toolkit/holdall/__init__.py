"""Holdall keeps a long-running agent inside its context window, on plain files, with nothing lost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from holdall.context import Context as Context
    from holdall.context import Policy as Policy
    from holdall.errors import HoldallError as HoldallError
    from holdall.errors import ToolError as ToolError
    from holdall.history import Session as Session
    from holdall.messages import Media as Media
    from holdall.messages import Message as Message
    from holdall.request import Model as Model
    from holdall.request import Request as Request
    from holdall.runtime import Agent as Agent
    from holdall.runtime import Approval as Approval
    from holdall.runtime import Middleware as Middleware
    from holdall.runtime import Paused as Paused
    from holdall.runtime import Result as Result
    from holdall.runtime import RunStopped as RunStopped
    from holdall.runtime import Subagent as Subagent
    from holdall.runtime import current_run as current_run
    from holdall.skills import SkillSources as SkillSources
    from holdall.storage import Mount as Mount
    from holdall.tools import Tool as Tool
    from holdall.tools import tool as tool
    from holdall.tools.execute import execute_tool as execute_tool
    from holdall.workspace import SHARED as SHARED
    from holdall.workspace import Workspace as Workspace

# Each name is imported on first use, so that `holdall --help` loads none of them.
_HOMES = {
    "context": ["Context", "Policy"],
    "errors": ["HoldallError", "ToolError"],
    "history": ["Session"],
    "messages": ["Media", "Message"],
    "request": ["Model", "Request"],
    "runtime": ["Agent", "Approval", "Middleware", "Paused", "Result", "RunStopped", "Subagent", "current_run"],
    "skills": ["SkillSources"],
    "storage": ["Mount"],
    "tools": ["Tool", "tool"],
    "tools.execute": ["execute_tool"],
    "workspace": ["SHARED", "Workspace"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"holdall.{home}"), name)
    raise AttributeError(f"module 'holdall' has no attribute {name!r}")
