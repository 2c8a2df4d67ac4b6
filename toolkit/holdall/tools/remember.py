"""The tool with which an agent keeps one fact in memory."""

from holdall.errors import ToolError
from holdall.memory import MAIN
from holdall.tools.function import Tool, tool
from holdall.workspace import Workspace


def remember_tool(workspace: Workspace, session: str | None) -> Tool:
    def remember(fact: str = "", heading: str = "", replaces: str = "") -> str:
        """Save one short fact for future conversations: a lasting preference, correction or decision. Never secrets or task progress. To change a fact, give its whole text as `replaces`; to forget it, also leave `fact` empty."""  # noqa: E501
        memory, adding = workspace.memory, bool(fact.strip())
        if replaces and adding:
            change = memory.change(replaces, fact, heading, session=session)
        elif replaces:
            change = memory.remove(replaces, heading, session=session)
        elif adding:
            change = memory.add(fact, heading, session=session)
        else:
            raise ToolError("Give `fact`, `replaces` or both.")
        if change is None:
            return "Already in memory."
        saved = [line.strip() for hunk in change.hunks for line in hunk.added if line.strip()]
        return f"Saved in {change.path}: {saved[-1]}" if adding and saved else f"Removed from {change.path}."

    return tool(remember, order_by=lambda _: MAIN)
