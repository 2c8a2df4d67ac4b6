"""The workspace's tools, as an MCP client is offered them."""

import json
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import replace

from mcp import MCPError, types

from holdall.context.results import run_call
from holdall.integrations.mcp.resources import MAX_RESULT_CHARACTERS, blob_of, masked, real_folder_note, uri_of
from holdall.messages import Media, Message, Text, ToolCall, sendable
from holdall.storage.paths import SKILLS, normalise
from holdall.tokens import count
from holdall.tools import Tool, tool
from holdall.tools.builtin import workspace_tools
from holdall.tools.remember import remember_tool
from holdall.workspace import Workspace

PAGE_TOKENS = 8_000
_SMALLEST_PAGE_TOKENS = 500
_MEMORY_SHARE = 0.6
"""How much of an overview memory may take. Skills get the rest, and all that memory leaves."""
_CUT_NOTICE = "\n[The rest is cut off. Ask for less at once.]"

_page_tokens = ContextVar("page_tokens", default=PAGE_TOKENS)


class Toolbox:
    def __init__(self, workspace: Workspace, read_only: bool, only: Collection[str] | None, client: str | None) -> None:
        self._workspace = workspace
        self.tools: dict[str, Tool] = {}
        for made in [tool(self.overview, read_only=True), *workspace_tools(workspace, None, _page_tokens.get)]:
            if (made.read_only or not read_only) and (only is None or made.name in only):
                self.tools[made.name] = made
        if client and "remember" in self.tools:  # so that a fact says where it came from
            self.tools["remember"] = remember_tool(workspace, None, client=client)

    def overview(self) -> str:
        """The user's standing notes and the skills on offer, as they are now. Call it before a task."""
        room = _page_tokens.get()
        memory = self._workspace.memory.prompt(int(room * _MEMORY_SHARE))
        skills = self._workspace.skills.menu(room - count(memory.text))
        paragraphs = [memory.text, skills.text]
        if skills.text and (folder := self._workspace.files.local_path(SKILLS)):
            paragraphs.append(f"On this machine {SKILLS} is the folder {folder}. Run a skill's scripts from there.")
        paragraphs += [f"Tell the user: {warning}" for warning in (*memory.warnings, *skills.warnings)]
        if not any(paragraphs):
            return f"No notes or skills yet in {self._workspace.root.url}."  # which shows a mistyped location
        return "\n\n".join(filter(None, paragraphs))

    def list_tools(self, _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(made) for made in self.tools.values()])

    def call_tool(self, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in self.tools:
            message = f"There is no tool {params.name!r:.80}. The tools are: {', '.join(self.tools)}."
            raise MCPError(types.INVALID_PARAMS, sendable(message))
        arguments = params.arguments or {}
        result = self._run_within_limit(ToolCall("", params.name, json.dumps(arguments)), arguments.get("file_path"))
        content: list[types.ContentBlock] = []
        if result.text or not result.media:
            content.append(types.TextContent(text=sendable(_cut(result.text))))
        content += [_media(media, arguments["file_path"]) for media in result.media]  # only read_file gives media
        return types.CallToolResult(content=content, is_error=result.is_error)

    def _run_within_limit(self, call: ToolCall, path: object) -> Message:
        """Tools measure a page in tokens, and clients in characters. If a page is too long, ask for a smaller one."""
        tokens = PAGE_TOKENS
        while True:
            result = self._run(call, path, tokens)
            fits = len(result.text) <= MAX_RESULT_CHARACTERS
            if fits or not self.tools[call.name].read_only or tokens <= _SMALLEST_PAGE_TOKENS:
                return result
            tokens = tokens * 2 // 3

    def _run(self, call: ToolCall, path: object, tokens: int) -> Message:
        _page_tokens.set(tokens)  # each request has a context of its own
        result = run_call(call, self.tools, self._workspace.session(), tokens)
        result = masked(result, self._workspace)
        if call.name == "read_file" and not result.is_error:
            note = real_folder_note(self._workspace, normalise(str(path)))
            return replace(result, parts=(*result.parts, Text(note)))
        return result


def _described(made: Tool) -> types.Tool:
    annotations = types.ToolAnnotations(
        read_only_hint=made.read_only,
        # `remember` adds a note that waits for the user's review. It cannot change a confirmed fact.
        destructive_hint=not made.read_only and made.name != "remember",
        idempotent_hint=made.read_only or made.name == "remember",
        open_world_hint=False,
    )
    return types.Tool(
        name=made.name,
        description=f"In the Holdall workspace: {made.spec.description}",  # clients have a read_file too
        input_schema=dict(made.spec.parameters),
        annotations=annotations,
    )


def _cut(text: str) -> str:
    if len(text) <= MAX_RESULT_CHARACTERS:
        return text
    return text[: MAX_RESULT_CHARACTERS - len(_CUT_NOTICE)] + _CUT_NOTICE


def _media(media: Media, path: str) -> types.ContentBlock:
    blob = blob_of(uri_of(normalise(path)), media.mime, media.data)
    if media.mime.startswith("image/"):
        return types.ImageContent(data=blob.blob, mime_type=media.mime)
    return types.EmbeddedResource(resource=blob)
