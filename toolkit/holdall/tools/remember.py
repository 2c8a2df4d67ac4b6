"""The tool with which an agent keeps one fact in memory, and the way in for its edits of memory files."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from holdall.errors import ToolError
from holdall.memory import MAIN
from holdall.messages import Message
from holdall.tools.function import Tool, tool
from holdall.workspace import Workspace

if TYPE_CHECKING:
    from holdall.memory.author import Author

MCP_CLIENT = "an MCP client"


def remember_tool(workspace: Workspace, session: str | None, client: str = MCP_CLIENT) -> Tool:
    """With no `session` there is no conversation to check, so each fact is unconfirmed, and `client` is its source."""

    def remember(fact: str = "", heading: str = "", replaces: str = "", until: str = "") -> str:
        """Save a lasting fact for later conversations. replaces: an old fact to drop."""
        if not fact.strip() and not replaces.strip():
            raise ToolError("Give `fact`, `replaces` or both.")
        author = _author(workspace, session, client)
        if not fact.strip():
            return author.forget(replaces, heading)
        return author.remember(fact, heading, replaces.strip(), until)

    return tool(remember, order_by=lambda _: MAIN)


def write_memory(
    workspace: Workspace,
    session: str | None,
    path: str,
    data: bytes | None,
    expect: str | None,
    unstored: Sequence[Message] = (),
) -> tuple[str, str]:
    """Write a file under /memories for a model, or with None delete it.

    Returns the file's version, and a note for the model that is empty unless part of the edit was held back.
    """
    return _author(workspace, session, MCP_CLIENT, unstored).write(path, data, expect)


def _author(workspace: Workspace, session: str | None, client: str, unstored: Sequence[Message] = ()) -> "Author":
    # Most runs never change memory, so they do not pay for these imports.
    from holdall.memory.author import Author
    from holdall.tools.evidence import gather

    return Author(workspace.memory, workspace.files, gather(workspace, session, client, unstored))
