"""The tools of MCP servers, for an `Agent` or a `Context`."""

import base64
import json
import re
from collections.abc import Collection
from contextlib import ExitStack, suppress
from hashlib import sha256
from typing import Any

import anyio
from anyio.from_thread import start_blocking_portal
from mcp import types

from holdall.errors import ToolError
from holdall.integrations.mcp.config import Config, read_servers
from holdall.integrations.mcp.link import Link
from holdall.messages import Media
from holdall.request import ToolSpec
from holdall.tools import Tool

_LONGEST_NAME = 64
_DIGEST_LENGTH = 8


class mcp_tools:
    """Start the servers of an `mcpServers` file or mapping, and give their tools, each named `server__tool`.

    Use it in `with` or `async with`: the servers stop at the end. The time limits are in seconds.
    """

    def __init__(self, config: Config, *, timeout: float = 300, start_timeout: float = 60) -> None:
        self._servers = read_servers(config)
        self._timeout = timeout
        self._start_timeout = start_timeout

    def __enter__(self) -> list[Tool]:
        with ExitStack() as stack:
            # The servers have an event loop of their own, so that any thread or loop may call them.
            portal = stack.enter_context(start_blocking_portal())
            stack.callback(portal.call, portal.stop, True)
            links = [
                Link(name, server, portal, self._timeout, self._start_timeout) for name, server in self._servers.items()
            ]
            starting = [link.connect() for link in links]  # all at once
            for start in starting:
                start.result()
            tools: dict[str, Tool] = {}
            for link in links:
                for listed in link.listed:
                    name = _legal_name(link.name, listed.name, taken=tools)
                    tools[name] = _tool(link, name, listed)
            self._stack = stack.pop_all()
        return list(tools.values())

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    async def __aenter__(self) -> list[Tool]:
        return await anyio.to_thread.run_sync(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self.__exit__)


def _legal_name(server: str, tool: str, taken: Collection[str]) -> str:
    """A name that every provider accepts: letters, digits, dashes and underscores, and no digit or dash first."""
    whole = f"{server}__{tool}"
    name = re.sub(r"[^A-Za-z0-9_-]|^(?=[\d-])", "_", whole)
    if len(name) <= _LONGEST_NAME and name not in taken:
        return name
    digest = sha256(ascii((whole, server)).encode()).hexdigest()[:_DIGEST_LENGTH]
    return f"{name[: _LONGEST_NAME - _DIGEST_LENGTH - 1]}_{digest}"


def _tool(link: Link, name: str, listed: types.Tool) -> Tool:
    def call(**arguments: Any) -> str | list[str | Media]:
        result = link.call(listed.name, arguments)
        text, media = _content(result)
        if result.is_error:
            raise ToolError(link.masked(text) or "The tool failed, and gave no reason.")
        if not media:
            return text
        return [text, *media] if text else [*media]

    schema = {key: value for key, value in listed.input_schema.items() if key != "$schema"}
    spec = ToolSpec(name, listed.description or listed.title or "", schema)
    if listed.annotations and listed.annotations.read_only_hint:
        return Tool(spec, call, read_only=True)
    return Tool(spec, call, order_by=lambda _: f"mcp:{link.name}")


def _content(result: types.CallToolResult) -> tuple[str, list[Media]]:
    pieces = [_piece(block) for block in result.content]
    texts = [piece for piece in pieces if isinstance(piece, str)]
    media = [piece for piece in pieces if isinstance(piece, Media)]
    if result.structured_content is not None and not _repeats(result.structured_content, texts):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(texts), media


def _repeats(structured: object, texts: list[str]) -> bool:
    """Whether a result's data is in its text too. Often it is, but the text may also be a mere summary."""
    if not texts:
        return False
    values = [_parsed(text) for text in texts]
    forms = [*texts, *values, texts, values]
    if isinstance(structured, dict) and len(structured) == 1:  # a value that is no object is wrapped in one
        return structured in forms or next(iter(structured.values())) in forms
    return structured in forms


def _parsed(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _piece(block: types.ContentBlock) -> str | Media:
    content = block.resource if isinstance(block, types.EmbeddedResource) else block
    with suppress(ValueError):  # data that is not base64 is kept as it came
        match content:
            case types.TextContent(text=text) | types.TextResourceContents(text=text):
                return text
            case types.ImageContent(data=data, mime_type=mime) | types.AudioContent(data=data, mime_type=mime):
                return Media(mime, base64.b64decode(data))
            case types.BlobResourceContents(blob=data, mime_type=kind, uri=uri):
                name = uri.rpartition("/")[2] or None
                return Media(kind or "application/octet-stream", base64.b64decode(data), name=name)
    return block.model_dump_json(by_alias=True, exclude_none=True)
