from collections.abc import Callable

from holdall.tools.function import Tool
from holdall.workspace import Workspace


def file_tools(workspace: Workspace, session: str | None, page_tokens: Callable[[], int]) -> list[Tool]:
    return []
