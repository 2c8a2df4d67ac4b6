"""An agent's open conversations, each made anew when the agent's settings have changed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from holdall.context import Context
from holdall.context.engine import session_in
from holdall.context.open_contexts import OpenContexts
from holdall.history import Session
from holdall.runtime.settings import Settings
from holdall.tools import Tool

KEPT_OPEN = 32
"""Conversations that stay in memory while nobody uses them."""


@dataclass(frozen=True, slots=True)
class _Opened:
    context: Context
    made_with: dict[str, Any]


class AgentContexts:
    def __init__(self, tools_for: Callable[[Settings], list[Tool]]) -> None:
        self._tools_for = tools_for
        self._open = OpenContexts[_Opened](KEPT_OPEN)

    def open(self, settings: Settings, session: str | Session | None) -> Context:
        """The conversation with these settings. While a run has it, it keeps that run's."""
        if not isinstance(session, str):
            session = session_in(settings.workspace, session)
        key = (settings.workspace.root.url, session if isinstance(session, str) else session.name)
        opened = self._open.get(key, lambda: self._open_anew(settings, session))
        opened.context.claim.wait_if_cancelled()
        if opened.context.claim.is_in_use:
            return opened.context

        opened.context.flush()
        if opened.made_with != _shaping(settings):
            self._open.close(key)
            opened = self._open.get(key, lambda: self._open_anew(settings, session))
        if isinstance(settings.instructions, str):
            opened.context.set_instructions(settings.instructions)
        return opened.context

    def _open_anew(self, settings: Settings, session: str | Session) -> _Opened:
        context = Context(
            settings.workspace,
            session,
            settings.window,
            model=settings.model,
            tools=self._tools_for(settings),
            exclude_tools=settings.exclude_tools,
            policy=settings.policy,
            on_event=settings.on_event,
        )
        return _Opened(context, _shaping(settings))


def _shaping(settings: Settings) -> dict[str, Any]:
    """The settings that a context is made from. Each run brings its own instructions and limit of tokens."""
    return settings.values() | {"instructions": None, "max_tokens": None}
