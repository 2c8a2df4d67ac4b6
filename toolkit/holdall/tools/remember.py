from holdall.tools.function import Tool, tool
from holdall.workspace import Workspace


def remember_tool(workspace: Workspace, session: str | None) -> Tool:
    return tool(lambda: "", name="remember")
