"""A workspace as an MCP server: its tools, its skills as prompts and resources, and its memory as resources."""

import base64
import json
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any
from urllib.parse import quote, unquote

from holdall.context.policy import Policy
from holdall.context.results import run_call
from holdall.errors import HoldallError, InvalidInput, needs_extra
from holdall.messages import Media, ToolCall, sendable
from holdall.storage.paths import MEMORIES, normalise
from holdall.tools import tool
from holdall.tools.builtin import workspace_tools
from holdall.tools.listing import find
from holdall.tools.reading import kind_of
from holdall.workspace import Workspace

with needs_extra("mcp"):
    import anyio
    from anyio.to_thread import run_sync
    from mcp import MCPError, types
    from mcp.server import NotificationOptions, Server, ServerRequestContext
    from mcp.server.stdio import stdio_server
    from mcp.shared.subscriptions import PromptsListChanged, ResourcesListChanged, ResourceUpdated, ServerEvent

    from holdall.integrations.mcp.notices import Notices

INSTRUCTIONS = """\
Holdall holds the user's shared memory, skills, files and past agent conversations. Call `overview` before you start a \
task: it gives the standing notes to follow and the skills on offer. Use `search` for earlier work and decisions. \
Its paths are its own (/memories, /skills, /files, /conversation_history, /large_tool_results), not the project's."""
_WRITING = " Save a lasting preference, correction or decision with `remember`, so that the user's other agents see it."
_SCHEME = "holdall://"
_PAGE = 8_000  # tokens: clients cut or refuse results not much longer
_MAX_RESOURCE = 10_000_000
_LOCAL_POLL, _REMOTE_POLL = 1.0, 15.0  # seconds: a bucket bills for each listing


def serve(workspace: Workspace, *, read_only: bool = False) -> None:
    """Answer one client on standard input and output, until it hangs up."""
    anyio.run(_Service(workspace, read_only).run)


class _Service:
    def __init__(self, workspace: Workspace, read_only: bool) -> None:
        self._workspace, self._notices = workspace, Notices(self._state)
        tools = [tool(self.overview, read_only=True), *workspace_tools(workspace, None, lambda: _PAGE)]
        self._tools = {made.name: made for made in tools if made.read_only or not read_only}
        self._server = Server(
            "holdall",
            version=version("holdall"),
            instructions=INSTRUCTIONS + ("" if read_only else _WRITING),
            on_list_tools=self._handler(self._list_tools),
            on_call_tool=self._handler(self._call_tool),
            on_list_prompts=self._handler(self._list_prompts),
            on_get_prompt=self._handler(self._get_prompt),
            on_list_resources=self._handler(self._list_resources),
            on_list_resource_templates=self._handler(self._list_templates),
            on_read_resource=self._handler(self._read_resource),
            on_subscribe_resource=self._handler(lambda params: self._notices.follow(ResourceUpdated(params.uri))),
            on_unsubscribe_resource=self._handler(lambda params: self._notices.unfollow(ResourceUpdated(params.uri))),
            on_subscriptions_listen=self._notices.listen,
        )

    async def run(self) -> None:
        options = self._server.create_initialization_options(NotificationOptions(True, True))
        async with stdio_server() as (incoming, outgoing), anyio.create_task_group() as tasks:
            local = all(mount.backend.local_path("") for mount in self._workspace.files.mounts.values())
            tasks.start_soon(self._notices.watch, _LOCAL_POLL if local else _REMOTE_POLL)
            await self._server.run(incoming, outgoing, options)
            tasks.cancel_scope.cancel()

    def overview(self) -> str:
        """The user's standing notes and the skills on offer, as they are now. Call it before a task."""
        policy, workspace = Policy(), self._workspace
        sections = [workspace.memory.prompt(policy.memory), workspace.skills.menu(policy.skills_menu)]
        warnings = [f"Tell the user: {warning}" for section in sections for warning in section.warnings]
        text = "\n\n".join(filter(None, [*(section.text for section in sections), *warnings]))
        return text or f"No notes or skills yet in {workspace.root.url}."  # which shows a mistyped location

    def _handler(self, work: Callable[[Any], Any]) -> Callable[[ServerRequestContext[Any], Any], Awaitable[Any]]:
        async def handle(context: ServerRequestContext[Any], params: Any) -> Any:
            self._notices.meet(context)
            try:
                return await run_sync(work, params) or types.EmptyResult()
            except HoldallError as error:
                raise MCPError(types.INVALID_PARAMS, sendable(str(error))) from None

        return handle

    def _list_tools(self, _: object) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=name,
                description=f"In the Holdall workspace: {made.spec.description}",  # clients have a read_file too
                input_schema=dict(made.spec.parameters),
                annotations=types.ToolAnnotations(read_only_hint=made.read_only, open_world_hint=False),
            )
            for name, made in self._tools.items()
        ]
        return types.ListToolsResult(tools=tools)

    def _call_tool(self, params: types.CallToolRequestParams) -> types.CallToolResult:
        self._workspace.skills.list()  # mounts the skills that live elsewhere
        call = ToolCall("", params.name, json.dumps(arguments := params.arguments or {}))
        result = run_call(call, self._tools, self._workspace.session(), _PAGE)
        text = [types.TextContent(text=sendable(result.text))] if result.text or not result.media else []
        media = [_media(media, normalise(arguments["file_path"])) for media in result.media]  # from read_file
        return types.CallToolResult(content=[*text, *media], is_error=result.is_error)

    def _list_prompts(self, _: object) -> types.ListPromptsResult:
        self._notices.follow(PromptsListChanged())
        task = [types.PromptArgument(name="task", description="What to apply the skill to.")]
        skills = self._workspace.skills.list(manual=True)  # it is the user who starts a prompt
        prompts = [types.Prompt(name=skill.name, description=skill.description, arguments=task) for skill in skills]
        return types.ListPromptsResult(prompts=prompts)

    def _get_prompt(self, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        skills, task = self._workspace.skills, (params.arguments or {}).get("task", "")
        skill, text = skills.get(params.name), skills.prompt(params.name, task)
        message = types.PromptMessage(role="user", content=types.TextContent(text=sendable(text)))
        return types.GetPromptResult(description=skill.description, messages=[message])

    def _list_resources(self, _: object) -> types.ListResourcesResult:
        self._notices.follow(ResourcesListChanged())
        listed = self._resources().items()
        resources = [
            types.Resource(uri=_uri(path), name=sendable(path[1:]), description=about) for path, about in listed
        ]
        return types.ListResourcesResult(resources=resources)

    def _list_templates(self, _: object) -> types.ListResourceTemplatesResult:
        anything = types.ResourceTemplate(uri_template=_SCHEME + "/{+path}", name="A file of the workspace")
        return types.ListResourceTemplatesResult(resource_templates=[anything])

    def _read_resource(self, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        self._workspace.skills.list()
        info = find(self._workspace.files, _path(params.uri))
        if info.is_dir or info.size > _MAX_RESOURCE:
            raise InvalidInput(f"{info.path} is a folder or over {_MAX_RESOURCE:,} bytes. Use ls or read_file.")
        data = self._workspace.files.read(info.path)
        if (kind := kind_of(info.path, data)) != "text":
            blob = _blob(params.uri, kind if "/" in kind else "application/octet-stream", data)
            return types.ReadResourceResult(contents=[blob])
        mime, text = "text/markdown" if info.path.endswith(".md") else "text/plain", data.decode("utf-8-sig", "replace")
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=params.uri, mime_type=mime, text=text)]
        )

    def _resources(self) -> dict[str, str]:
        """Each path, and what it is for."""
        memory = {info.path: "Shared memory." for info in self._workspace.files.walk(MEMORIES)}
        return memory | {skill.path: skill.description for skill in self._workspace.skills.list()}

    def _state(self, event: ServerEvent) -> object:
        if isinstance(event, ResourceUpdated):
            return (info := self._workspace.files.stat(_path(event.uri))) and info.version
        return self._workspace.skills.list(manual=True) if event == PromptsListChanged() else self._resources()


def _uri(path: str) -> str:
    return _SCHEME + quote(path, errors="surrogateescape")


def _path(uri: str) -> str:
    if not uri.startswith(_SCHEME):
        raise InvalidInput(f"A resource is named as in {_SCHEME}/memories/AGENTS.md, not {uri!r:.200}.")
    return unquote(uri.removeprefix(_SCHEME), errors="surrogateescape")


def _blob(uri: str, mime: str, data: bytes) -> types.BlobResourceContents:
    return types.BlobResourceContents(uri=uri, mime_type=mime, blob=base64.b64encode(data).decode())


def _media(media: Media, path: str) -> types.ContentBlock:
    blob = _blob(_uri(path), media.mime, media.data)
    if media.mime.startswith("image/"):
        return types.ImageContent(data=blob.blob, mime_type=media.mime)
    return types.EmbeddedResource(resource=blob)
