"""The tools of MCP servers, for an `Agent` or a `Context`."""

import base64
import json
import logging
import math
import os
import re
import tempfile
from concurrent.futures import Future
from contextlib import AsyncExitStack, ExitStack, suppress
from hashlib import sha256
from threading import Lock
from typing import IO, Any, cast

from holdall.concurrency import Scope, current
from holdall.errors import HoldallError, ToolError, needs_extra
from holdall.integrations.mcp.config import Config, Server, read_servers
from holdall.messages import Media
from holdall.request import ToolSpec
from holdall.tools import Tool

with needs_extra("mcp"):
    import anyio
    import httpx2
    from anyio.from_thread import BlockingPortal, start_blocking_portal
    from mcp import Client, StdioServerParameters, stdio_client, types
    from mcp.client.sse import sse_client
    from mcp.client.streamable_http import streamable_http_client
    from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

_LARGEST_EVENT = 256 << 20  # the SDK's own limit of 1 MB would refuse the very results that are to be offloaded
_PRINTED = " It printed:\n"
logger = logging.getLogger("holdall")


class mcp_tools:
    """Start the servers of an `mcpServers` file or mapping, and give their tools, each named `server__tool`.

    Use it in `with` or `async with`: the servers stop at the end. The time limits are in seconds.
    """

    def __init__(self, config: Config, *, timeout: float = 300, start_timeout: float = 60) -> None:
        self._servers, self._timeouts = read_servers(config), (timeout, start_timeout)

    def __enter__(self) -> list[Tool]:
        with ExitStack() as stack:
            # The servers have a loop of their own, so that any thread or loop may call them.
            portal = stack.enter_context(start_blocking_portal())
            stack.callback(portal.call, portal.stop, True)
            links = [_Link(name, server, portal, *self._timeouts) for name, server in self._servers.items()]
            tools: dict[str, Tool] = {}
            for link, starting in [(link, link.connect()) for link in links]:
                starting.result()
                for listed in link.listed:
                    name = re.sub(r"[^A-Za-z0-9_-]|^(?=[\d-])", "_", whole := f"{link.name}__{listed.name}")
                    if len(name) > 64 or name in tools:
                        name = f"{name[:55]}_{sha256(ascii((whole, link.name)).encode()).hexdigest()[:8]}"
                    tools[name] = link.tool(name, listed)
            self._stack = stack.pop_all()
        return list(tools.values())

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    async def __aenter__(self) -> list[Tool]:
        return await anyio.to_thread.run_sync(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self.__exit__)


class _Link:
    """The connection to one server. Once it is lost, the next call makes a new one."""

    def __init__(self, name: str, server: Server, portal: BlockingPortal, timeout: float, start_timeout: float) -> None:
        self.name, self._server, self._portal, self._start_timeout = name, server, portal, start_timeout
        own = server.timeout or 0  # some programs write milliseconds, and others seconds
        self._timeout = (own / 1000 if own > 3600 else own) or timeout
        self.listed: list[types.Tool] = []
        self._held: Future[None] | None = None
        self._lock, self._status = Lock(), 0
        self._log: IO[bytes]

    def connect(self) -> Future[Client]:
        with self._lock:
            if not self._held or self._held.done():
                self._ready: Future[Client] = Future()
                self._ready.set_running_or_notify_cancel()  # it is shared, so no one caller may cancel it
                self._held = self._portal.start_task_soon(self._hold, self._ready)
            return self._ready

    def tool(self, name: str, listed: types.Tool) -> Tool:
        read_only = bool(listed.annotations and listed.annotations.read_only_hint)
        schema = {key: value for key, value in listed.input_schema.items() if key != "$schema"}
        return Tool(
            ToolSpec(name, listed.description or listed.title or "", schema),
            lambda **arguments: _content(self._call(listed.name, arguments)),
            read_only=read_only,
            order_by=None if read_only else lambda _: f"mcp:{self.name}",
        )

    def _call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        async def call(client: Client) -> types.CallToolResult:
            with anyio.fail_after(self._timeout):
                return await client.call_tool(name, arguments)

        scope, unsure = current.get() or Scope(), "The call may or may not have taken effect."
        try:
            client = scope.result(ready := self.connect())
        except RuntimeError:
            raise ToolError(f"The MCP server {self.name} was stopped when its `with mcp_tools` block ended.") from None
        except HoldallError as error:  # what a server prints is for the user, and may not be for the model
            logger.warning("%s", error)
            raise ToolError(str(error).partition(_PRINTED)[0]) from None
        try:
            return scope.result(self._portal.start_task_soon(call, client))
        except TimeoutError:
            raise ToolError(f"The MCP server {self.name} gave no answer in {self._timeout:g} s. {unsure}") from None
        except (ConnectionClosedError, SessionNotFoundError):
            with self._lock:
                if self._held and not self._held.done() and ready is self._ready:
                    logger.warning("The MCP server %s stopped or hung up.%s", self.name, self._printed())
                    self._held.cancel()
            raise ToolError(
                f"The MCP server {self.name} stopped or hung up. {unsure} The next call connects anew."
            ) from None
        except MCPError as error:
            raise ToolError(f"The MCP server {self.name} refused the call: {error}") from None

    async def _hold(self, ready: Future[Client]) -> None:
        with tempfile.TemporaryFile() as self._log:
            try:
                with anyio.fail_after(self._start_timeout) as starting:
                    async with AsyncExitStack() as stack:
                        self.listed = await self._list(client := await self._open(stack))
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

        if self._server.command:  # the newer greeting crashes some older servers, and newer ones merely refuse the old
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
            command, cwd = os.path.expanduser(server.command), server.cwd and os.path.expanduser(server.cwd)
            process = StdioServerParameters(command=command, args=server.args, env=server.env, cwd=cwd)
            return stdio_client(process, cast(Any, self._log))

        async def note(response: httpx2.Response) -> None:
            self._status = response.status_code

        patience = httpx2.Timeout(self._start_timeout, read=None)
        http = httpx2.AsyncClient(headers=server.headers, timeout=patience, event_hooks={"response": [note]})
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
        only, without = self._server.only_tools, self._server.disabled_tools
        tools = {tool.name: tool for page in pages for tool in page.tools}
        # Sorted, since a server's order may change from run to run and would spoil the prompt cache.
        return [tools[name] for name in sorted(tools) if name not in without and (only is None or name in only)]

    def _printed(self) -> str:
        with suppress(ValueError):  # closed, if the connection has just ended by itself
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - 1000, 0))
            if lines := self._log.read().decode(errors="replace").strip().splitlines():
                return _PRINTED + "\n".join("".join(filter(str.isprintable, line)) for line in lines)
        return ""

    def _why(self, error: BaseException) -> str:
        """In our own words where the SDK's would quote the URL or a header, which may hold a key."""
        while inner := (error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None):
            error = inner
        if isinstance(error, TimeoutError):
            return f"it gave no answer in {self._start_timeout:g} s."
        if self._status >= 300:
            return f"it answered HTTP {self._status}. Check its url and headers."
        if self._server.url:
            return f"{type(error.__cause__ or error).__name__}. Check its url and headers, and that it is running."
        return "it exited." if isinstance(error, ConnectionClosedError) else f"{error}."


def _content(result: types.CallToolResult) -> str | list[str | Media]:
    pieces = [_piece(block) for block in result.content]
    texts, media = [p for p in pieces if isinstance(p, str)], [p for p in pieces if isinstance(p, Media)]
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = "\n".join(texts)
    if result.is_error:
        raise ToolError(text or "The tool failed, and gave no reason.")
    return [*filter(None, [text]), *media] if media else text


def _piece(block: types.ContentBlock) -> str | Media:
    match block.resource if isinstance(block, types.EmbeddedResource) else block:
        case types.TextContent(text=text) | types.TextResourceContents(text=text):
            return text
        case types.ImageContent(data=data, mime_type=mime) | types.AudioContent(data=data, mime_type=mime):
            return Media(mime, base64.b64decode(data))
        case types.BlobResourceContents(blob=data, mime_type=kind):
            return Media(kind or "application/octet-stream", base64.b64decode(data))
    return block.model_dump_json(by_alias=True, exclude_none=True)
