"""The `search` tool. Its definition is in every request, so it is short, and its results say how to go on."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from textwrap import indent

from holdall import clock, tokens
from holdall.errors import ToolError
from holdall.history import catalog
from holdall.request import ToolSpec
from holdall.tools.function import Tool, tool
from holdall.workspace import Workspace

_HITS = 10
_HIT_CHARACTERS = 600
_CONVERSATIONS = 20
_ROOM_FOR_ADVICE = 500
"""In a page of fewer tokens, the filters are not explained."""

_SPEC = ToolSpec(
    "search",
    "Search history, memory and files. No query: list conversations.",
    {
        "type": "object",
        "properties": {name: {"type": "string"} for name in ("query", "kind", "conversation", "since", "until")},
    },
)
_HOW_TO_OPEN = "Open one with read_file(file_path, offset=line-1)."
_HOW_TO_NARROW = "Filters: kind (history, results, memory, files, skills), conversation (or this), since, until."
_NO_HITS = f"No hits. Try other words or fewer filters, or grep for exact text. {_HOW_TO_NARROW}"
_HOW_TO_GO_ON = "Look into one with conversation=NAME. For another period, give since or until (YYYY-MM-DD)."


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
            return _latest_conversations(workspace, session, budget)

        only = session if conversation == "this" else conversation or None
        hits = workspace.search(query, _HITS, session=only, kind=kind, since=since, until=until, asked_in=session)
        if not hits and only and only != session and not workspace.session(only).exists():
            raise ToolError(f"There is no conversation {only!r:.80}. With no arguments, search lists them.")
        if not hits:
            return tokens.cut(_NO_HITS, budget)

        excerpts = [hit.excerpt(query, min(_HIT_CHARACTERS, budget)) for hit in hits]
        entries = [_entry(hit.heading, hit.text) for hit in excerpts]
        if not (query or kind or conversation):
            listed = _fitting(_conversations_in_period(workspace, session, since, until), budget // 2)
            entries = listed + entries
        if len(hits) == _HITS and budget >= _ROOM_FOR_ADVICE:
            return _page(entries, f"There may be more. {_HOW_TO_NARROW} {_HOW_TO_OPEN}", budget)
        return _page(entries, _HOW_TO_OPEN, budget)

    return replace(tool(search, read_only=True), spec=_SPEC)


def _latest_conversations(workspace: Workspace, session: str | None, budget: int) -> str:
    overviews = catalog.recent(workspace.files, _CONVERSATIONS + 1)
    entries = [_described(workspace, overview) for overview in overviews if overview.name != session]
    if not entries:
        return "There are no other conversations."
    return _page(entries, _HOW_TO_GO_ON, budget)


def _conversations_in_period(
    workspace: Workspace, session: str | None, since: str | None, until: str | None
) -> list[str]:
    names = workspace.search.conversations(_CONVERSATIONS, since=since, until=until)
    others = [name for name in names if name != session]
    return [_described(workspace, overview) for overview in catalog.overviews(workspace.files, others)]


def _described(workspace: Workspace, overview: catalog.Overview) -> str:
    days = sorted({clock.local_day(moment, workspace.timezone) for moment in (overview.started, overview.updated)})
    name = json.dumps(overview.name, ensure_ascii=False)
    heading = f"Conversation {name} · {' to '.join(map(str, days))} · {' '.join(overview.title.split())}"
    return _entry(heading, f"Outcome: {overview.outcome or 'no answer yet'}")


def _entry(heading: str, text: str) -> str:
    """The indent keeps a text from passing for the heading of another entry."""
    lines = "\n".join(text.splitlines())
    return f"{heading}\n{indent(lines, '  ')}\n"


def _fitting(entries: Sequence[str], budget: int) -> list[str]:
    """As many of the first entries as fit."""
    shown = []
    for entry in entries:
        budget -= tokens.count(entry)
        if budget < 0:
            break
        shown.append(entry)
    return shown


def _page(entries: Sequence[str], advice: str, budget: int) -> str:
    """Whole entries and the advice, or in a tiny window the start of the first entry."""
    shown = _fitting(entries, budget - tokens.count(advice))
    return tokens.cut("".join(shown or entries[:1]) + advice, budget)
