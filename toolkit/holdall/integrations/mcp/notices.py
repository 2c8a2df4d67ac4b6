"""Telling an MCP client what has changed: on a stream that it opens, or in older protocols on the connection."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio
from anyio.to_thread import run_sync
from mcp import types
from mcp.server import ServerRequestContext
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared import subscriptions
from mcp.shared.subscriptions import ServerEvent

from holdall.errors import HoldallError


class Notices:
    """An event is sent whenever its `state` is no longer what it was."""

    def __init__(self, state: Callable[[ServerEvent], object]) -> None:
        self._state = state
        self._bus = InMemorySubscriptionBus()
        self._streams = ListenHandler(self._bus)
        self._handshake_session: ServerSession | None = None
        self._seen: dict[ServerEvent, object] = {}

    def meet(self, context: ServerRequestContext[Any]) -> None:
        """Note a client of an older protocol. It opens no stream, and is told on its connection."""
        if context.protocol_version in types.version.HANDSHAKE_PROTOCOL_VERSIONS:
            self._handshake_session = context.session

    def follow(self, event: ServerEvent) -> None:
        if event not in self._seen:
            self._seen[event] = self._state(event)

    def unfollow(self, event: ServerEvent) -> None:
        self._seen.pop(event, None)

    async def listen(
        self, context: ServerRequestContext[Any], params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        asked = params.notifications
        events: list[ServerEvent] = [*map(subscriptions.ResourceUpdated, asked.resource_subscriptions or ())]
        if asked.prompts_list_changed:
            events.append(subscriptions.PromptsListChanged())
        if asked.resources_list_changed:
            events.append(subscriptions.ResourcesListChanged())
        for event in events:
            with suppress(HoldallError):  # a stream may name what does not exist
                await run_sync(self.follow, event)
        return await self._streams(context, params)

    async def watch(self, seconds: float) -> None:
        while True:
            await anyio.sleep(seconds)
            for event, before in self._seen.copy().items():
                try:
                    now = await run_sync(self._state, event)
                except Exception as error:  # an outage must not end the server
                    logging.getLogger("holdall").warning("Changes cannot be seen for now: %s", error)
                    continue
                if now != before and event in self._seen:
                    self._seen[event] = now
                    await self._send(event)

    async def _send(self, event: ServerEvent) -> None:
        await self._bus.publish(event)
        if self._handshake_session:
            await self._handshake_session.send_notification(subscriptions.event_to_notification(event, {}))
