"""The `search` tool."""

from collections.abc import Callable
from typing import Literal

from holdall import tokens
from holdall.tools.function import Tool, tool
from holdall.workspace import Workspace

_HITS = 10
_CHARACTERS = 600
_HOW = "Open one with read_file(file_path, offset=line-1)."


def search_tool(workspace: Workspace, session: str | None, page_tokens: Callable[[], int]) -> Tool:
    def search(
        query: str,
        kind: Literal["history", "results", "memory", "files", "skills"] | None = None,
        conversation: str | None = None,
        since: str | None = None,
        until: str | None = None,
    ) -> str:
        """Ranked keyword search. conversation: a name or 'this'. Dates are ISO."""
        from holdall.search.query import query_terms

        name = session if conversation == "this" else conversation or None
        hits = workspace.search(query, _HITS, session=name, kind=kind, since=since, until=until)
        page, budget, wanted = "", page_tokens(), query_terms(query)
        for hit in hits:
            shown = hit.excerpt(wanted, min(_CHARACTERS, budget))
            # The indent keeps a hit's text from passing for the heading of another.
            longer = f"{page}{shown.heading}\n  " + "\n  ".join(shown.text.splitlines()) + "\n"
            if page and tokens.count(longer + _HOW) > budget:
                break
            page = longer
        page = page + _HOW if page else "No hits. Try other words or fewer filters, or grep for exact text."
        return page if tokens.count(page) <= budget else tokens.cut(page, budget)

    return tool(search, read_only=True)
