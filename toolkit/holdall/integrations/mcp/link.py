"""The connection to one MCP server, on a program's pipes or over HTTP."""

import logging
import math
import os
import re
import tempfile
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from threading import Lock
from typing import IO, Any, cast

import anyio
import httpx2
from anyio.from_thread import BlockingPortal
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from holdall.concurrency import Scope, current
from holdall.errors import HoldallError, ToolError
from holdall.integrations.mcp.config import Server
from holdall.secrets import MASK, mask_secrets

_LARGEST_EVENT = 256 << 20  # the SDK's own limit of 1 MB would refuse the very results that are to be offloaded
_LONGEST_TIMEOUT_SECONDS = 3600
_LOG_BYTES_READ = 20_000
_LOG_CHARACTERS_SHOWN = 1_000
_SHORTEST_KEY = 6
_SECRET_NAME = re.compile("key|token|secret|passw|auth|cookie|credential", re.IGNORECASE)
_PRINTED = " It printed:\n"
_UNSURE = "The call may or may not have taken effect."

logger = logging.getLogger("holdall")


class Link:
    """Once the connection is lost, the next call makes a new one."""

    def __init__(self, name: str, server: Server, portal: BlockingPortal, timeout: float, start_timeout: float) -> None:
        self.name = name
        self.listed: list[types.Tool] = []
        """The server's tools that the settings allow, once it has started."""
        self._server = server
        self._portal = portal
        self._timeout = _in_seconds(server.timeout) if server.timeout else timeout
        self._start_timeout = start_timeout
        self._held: Future[None] | None = None  # the task that keeps the connection open
        self._lock = Lock()
        self._status = 0  # of the last HTTP response
        self._log: IO[bytes]  # what the server has printed

    def connect(self) -> Future[Client]:
        with self._lock:
            if not self._held or self._held.done():
                self._ready: Future[Client] = Future()
                self._ready.set_running_or_notify_cancel()  # it is shared, so no one caller may cancel it
                self._held = self._portal.start_task_soon(self._hold, self._ready)
            return self._ready

    def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        async def call_in_time(client: Client) -> types.CallToolResult:
            with anyio.fail_after(self._timeout):
                return await client.call_tool(name, arguments)

        scope = current.get() or Scope()
        try:
            ready = self.connect()
            client = scope.result(ready)
        except RuntimeError:
            raise ToolError(f"The MCP server {self.name} was stopped when its `with mcp_tools` block ended.") from None
        except HoldallError as error:  # what a server prints is for the user, and may not be for the model
            logger.warning("%s", error)
            raise ToolError(str(error).partition(_PRINTED)[0]) from None
        try:
            return scope.result(self._portal.start_task_soon(call_in_time, client))
        except TimeoutError:
            raise ToolError(f"The MCP server {self.name} gave no answer in {self._timeout:g} s. {_UNSURE}") from None
        except (ConnectionClosedError, SessionNotFoundError):
            self._drop(ready)
            raise ToolError(
                f"The MCP server {self.name} stopped or hung up. {_UNSURE} The next call connects anew."
            ) from None
        except MCPError as error:
            raise ToolError(f"The MCP server {self.name} refused the call: {self.masked(str(error))}") from None

    def masked(self, text: str) -> str:
        """`text` without the keys that the server was given, or others. A failing server tends to quote them."""
        named = {**self._server.env, **self._server.headers}
        for name, value in named.items():
            key = value.split()[-1] if value.strip() else ""  # without a scheme such as "Bearer"
            if _SECRET_NAME.search(name) and len(key) >= _SHORTEST_KEY:
                text = text.replace(key, MASK)
        return mask_secrets(text)

    def _drop(self, ready: Future[Client]) -> None:
        """End the connection that `ready` gave, unless another call has replaced it already."""
        with self._lock:
            if self._held and not self._held.done() and ready is self._ready:
                logger.warning("The MCP server %s stopped or hung up.%s", self.name, self._printed())
                self._held.cancel()

    async def _hold(self, ready: Future[Client]) -> None:
        with tempfile.TemporaryFile() as self._log:
            try:
                with anyio.fail_after(self._start_timeout) as starting:
                    async with AsyncExitStack() as stack:
                        client = await self._open(stack)
                        self.listed = await self._list(client)
                        starting.deadline = math.inf
                        ready.set_result(client)
                        await anyio.sleep_forever()
            except Exception as error:
                if not ready.done():
                    why = self._why(error) + self._printed()
                    ready.set_exception(HoldallError(f"The MCP server {self.name} did not start: {why}"))
                logger.debug("The MCP server %s failed", self.name, exc_info=error)

    async def _open(self, stack: AsyncExitStack) -> Client:
        async def enter(mode: str) -> Client:
            client = Client(await self._transport(stack), mode=mode, validate_tool_results=False)
            return await stack.enter_async_context(client)

        # Try the older greeting first. The newer one crashes some older servers, while newer servers merely refuse.
        if self._server.command:
            try:
                return await enter("legacy")
            except* ConnectionClosedError:
                raise
            except* MCPError:
                pass
        return await enter("auto")

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self._server
        if server.command:  # the SDK passes on only `env` and a few harmless variables, such as PATH and HOME
            command = os.path.expanduser(server.command)
            cwd = server.cwd and os.path.expanduser(server.cwd)
            process = StdioServerParameters(command=command, args=server.args, env=server.env, cwd=cwd)
            return stdio_client(process, cast(Any, self._log))

        async def note_status(response: httpx2.Response) -> None:
            self._status = response.status_code

        patience = httpx2.Timeout(self._start_timeout, read=None)
        http = httpx2.AsyncClient(headers=server.headers, timeout=patience, event_hooks={"response": [note_status]})
        if server.type == "sse" or (not server.type and httpx2.URL(server.url).path.rstrip("/").endswith("/sse")):
            return sse_client(server.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=_LARGEST_EVENT)
        await stack.enter_async_context(http)
        return streamable_http_client(
            server.url, http_client=http, max_sse_event_size=_LARGEST_EVENT, keep_open_on_network_error=True
        )

    async def _list(self, client: Client) -> list[types.Tool]:
        if not client.server_capabilities.tools:
            return []
        pages = [await client.list_tools()]
        while cursor := pages[-1].next_cursor:
            pages.append(await client.list_tools(cursor=cursor))
        tools = {tool.name: tool for page in pages for tool in page.tools}
        allowed = set(tools) - self._named(self._server.disabled_tools, tools)
        if self._server.only_tools is not None:
            allowed &= self._named(self._server.only_tools, tools)
        # Sorted, since a server's order may change from run to run and would spoil the prompt cache.
        return [tools[name] for name in sorted(allowed)]

    def _named(self, names: list[str], tools: Collection[str]) -> set[str]:
        """The tools that a list in the settings means. It may spell them as the model sees them, or in any case."""
        named: set[str] = set()
        for name in names:
            spelling = name.strip().casefold()
            matches = {tool for tool in tools if spelling in (tool.casefold(), f"{self.name}__{tool}".casefold())}
            if not matches:
                logger.warning("The settings name a tool %r, and the MCP server %s has none.", name, self.name)
            named |= {name} if name in tools else matches
        return named

    def _printed(self) -> str:
        with suppress(ValueError):  # closed, if the connection has just ended by itself
            size = self._log.seek(0, os.SEEK_END)
            self._log.seek(max(size - _LOG_BYTES_READ, 0))
            text = self.masked(self._log.read().decode(errors="replace"))  # first, since a cut could split a key
            if lines := text[-_LOG_CHARACTERS_SHOWN:].strip().splitlines():
                return _PRINTED + "\n".join("".join(filter(str.isprintable, line)) for line in lines)
        return ""

    def _why(self, error: BaseException) -> str:
        """In our own words where the SDK's would quote the URL or a header, which may hold a key."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"it gave no answer in {self._start_timeout:g} s."
        if self._status >= 300:
            return f"it answered HTTP {self._status}. Check its url and headers."
        if self._server.url:
            return f"{type(error.__cause__ or error).__name__}. Check its url and headers, and that it is running."
        if isinstance(error, ConnectionClosedError):
            return "it exited."
        return f"{self.masked(str(error))}."


def _in_seconds(timeout: float) -> float:
    """Some programs write a server's timeout in milliseconds, and others in seconds."""
    if timeout > _LONGEST_TIMEOUT_SECONDS:
        return timeout / 1000
    return timeout
