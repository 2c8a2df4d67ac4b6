"""The `search` tool. Its definition is in every request, so it is short, and its results say how to go on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from textwrap import indent

from holdall import tokens
from holdall.errors import ToolError
from holdall.request import ToolSpec
from holdall.tools.function import Tool, tool
from holdall.workspace import Workspace

_HITS = 10
_HIT_CHARACTERS = 600
_CONVERSATIONS = 20

_SPEC = ToolSpec(
    "search",
    "Keyword search of past conversations, results, memory and files. No query: list conversations.",
    {
        "type": "object",
        "properties": {name: {"type": "string"} for name in ("query", "kind", "conversation", "since", "until")},
    },
)
_HOW_TO_OPEN = "Open one with read_file(file_path, offset=line-1)."
_HOW_TO_NARROW = "Filters: kind (history, results, memory, files, skills), conversation (or this), since, until."
_NO_HITS = f"No hits. Try other words or fewer filters, or grep for exact text. {_HOW_TO_NARROW}"
_HOW_TO_GO_ON = (
    "Search one with conversation=NAME, with or without a query. since and until (YYYY-MM-DD) pick a period."
)


def search_tool(workspace: Workspace, session: str | None, page_tokens: Callable[[], int]) -> Tool:
    def search(
        query: str | None = None,
        kind: str | None = None,
        conversation: str | None = None,
        since: str | None = None,
        until: str | None = None,
    ) -> str:
        query = (query or "").strip()
        budget = page_tokens()
        if not (query or kind or conversation or since or until):
            return _page(_conversations(workspace, session, None, None), _HOW_TO_GO_ON, budget)

        only = session if conversation == "this" else conversation or None
        hits = workspace.search(query, _HITS, session=only, kind=kind, since=since, until=until, asked_in=session)
        if not hits and only and only != session and not workspace.session(only).exists():
            raise ToolError(f"There is no conversation {only!r:.80}. With no arguments, search lists them.")

        entries = []
        if not (query or kind or conversation):
            entries = _conversations(workspace, session, since, until)[: _HITS // 2]
        for hit in hits:
            shown = hit.excerpt(query, min(_HIT_CHARACTERS, budget))
            entries.append(_entry(shown.heading, shown.text))
        if len(hits) == _HITS:
            return _page(entries, f"There may be more. {_HOW_TO_NARROW} {_HOW_TO_OPEN}", budget)
        return _page(entries, _HOW_TO_OPEN, budget)

    return replace(tool(search, read_only=True), spec=_SPEC)


def _conversations(workspace: Workspace, session: str | None, since: str | None, until: str | None) -> list[str]:
    return []


def _entry(heading: str, text: str) -> str:
    """The indent keeps a text from passing for the heading of another entry."""
    lines = "\n".join(text.splitlines())
    return f"{heading}\n{indent(lines, '  ')}\n"


def _page(entries: Sequence[str], last_line: str, budget: int) -> str:
    """As many whole entries as fit, or else the start of the first."""
    if not entries:
        return tokens.cut(_NO_HITS, budget)
    if tokens.count(entries[0] + last_line) > budget:
        last_line = _HOW_TO_OPEN
    page = entries[0]
    for entry in entries[1:]:
        if tokens.count(page + entry + last_line) > budget:
            break
        page += entry
    return tokens.cut(page + last_line, budget)
