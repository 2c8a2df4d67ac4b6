"""The tools that work on a workspace."""

from collections.abc import Callable

from holdall.tools.files import file_tools
from holdall.tools.function import Tool
from holdall.tools.remember import remember_tool
from holdall.tools.search import search_tool
from holdall.workspace import Workspace


def workspace_tools(workspace: Workspace, session: str | None, page_tokens: Callable[[], int]) -> list[Tool]:
    """One set for each conversation: it knows which files that one has read. No result passes `page_tokens()`."""
    return [
        *file_tools(workspace, session, page_tokens),
        search_tool(workspace, session, page_tokens),
        remember_tool(workspace, session),
    ]
