from collections.abc import Callable

from holdall.tools.function import Tool, tool
from holdall.workspace import Workspace


def search_tool(workspace: Workspace, session: str | None, page_tokens: Callable[[], int]) -> Tool:
    return tool(lambda: "", name="search")
