"""A workspace as an MCP server: its tools, its skills as prompts and resources, and its memory as resources."""

from collections.abc import Awaitable, Callable, Collection
from importlib.metadata import version
from typing import Any

import anyio
from anyio.to_thread import run_sync
from mcp import MCPError, types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from holdall.errors import HoldallError
from holdall.integrations.mcp.notices import Notices
from holdall.integrations.mcp.resources import Resources
from holdall.integrations.mcp.toolbox import Toolbox
from holdall.messages import sendable
from holdall.workspace import User, Workspace

_LOCAL_POLL_SECONDS = 1.0
_REMOTE_POLL_SECONDS = 15.0  # a bucket bills for each listing

# Codex shows its model only the first 250 characters, and all but the last sentence fit in those.
_INTRO = "The user's memory, skills and past conversations, shared by all their agents."
_ADVICE = {
    "overview": "Call `overview` before a task.",
    "remember": "Save a lasting preference, correction or decision with `remember`.",
    "search": "Use `search` for earlier work and decisions.",
}
_PATHS = "Its paths are its own (/memories, /skills, /files, /conversation_history), not the project's."


def serve(
    workspace: Workspace,
    *,
    read_only: bool = False,
    user: User | None = None,
    tools: Collection[str] | None = None,
    client: str | None = None,
) -> None:
    """Answer one client on standard input and output, until it hangs up.

    Args:
        read_only: Offer no tool that writes.
        user: Whose memory, files and conversations to serve. A workspace that has users needs one.
        tools: Offer only the tools of these names, and no prompts or resources. A client's start then asks nothing
            of the storage.
        client: What to call the client, as the source of the facts that it saves.
    """
    workspace = workspace.for_user(user)
    toolbox = Toolbox(workspace, read_only, tools, client)
    if tools is None:
        anyio.run(_serve_everything, workspace, toolbox)
    else:
        anyio.run(_run, _server(toolbox, Notices(lambda _: None)))


def serve_nothing(reason: str) -> None:
    """Answer a client with no tools. Codex would not start at all if the server failed, or could not list them."""

    async def no_tools(context: ServerRequestContext[Any], params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[])

    server = Server("holdall", version=version("holdall"), instructions=sendable(reason), on_list_tools=no_tools)
    anyio.run(_run, server)


def _server(toolbox: Toolbox, notices: Notices, **handlers: Any) -> Server[Any]:
    advice = [sentence for name, sentence in _ADVICE.items() if name in toolbox.tools]
    return Server(
        "holdall",
        version=version("holdall"),
        instructions=" ".join([_INTRO, *advice, _PATHS]),
        on_list_tools=_handler(toolbox.list_tools, notices),
        on_call_tool=_handler(toolbox.call_tool, notices),
        **handlers,
    )


async def _serve_everything(workspace: Workspace, toolbox: Toolbox) -> None:
    resources = Resources(workspace)
    notices = resources.notices
    server = _server(
        toolbox,
        notices,
        on_list_prompts=_handler(resources.list_prompts, notices),
        on_get_prompt=_handler(resources.get_prompt, notices),
        on_list_resources=_handler(resources.list_resources, notices),
        on_list_resource_templates=_handler(resources.list_templates, notices),
        on_read_resource=_handler(resources.read_resource, notices),
        on_subscribe_resource=_handler(resources.subscribe, notices),
        on_unsubscribe_resource=_handler(resources.unsubscribe, notices),
        on_subscriptions_listen=notices.listen,
    )
    remote = any(mount.backend.remote for mount in workspace.files.mounts.values())
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(notices.watch, _REMOTE_POLL_SECONDS if remote else _LOCAL_POLL_SECONDS)
        await _run(server)
        tasks.cancel_scope.cancel()


async def _run(server: Server[Any]) -> None:
    changes = NotificationOptions(prompts_changed=True, resources_changed=True)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options(changes))


def _handler(
    work: Callable[[Any], Any], notices: Notices
) -> Callable[[ServerRequestContext[Any], Any], Awaitable[Any]]:
    """`work` as the SDK calls it. It runs in a thread, since storage blocks."""

    async def handle(context: ServerRequestContext[Any], params: Any) -> Any:
        notices.meet(context)
        try:
            return await run_sync(work, params) or types.EmptyResult()
        except HoldallError as error:
            raise MCPError(types.INVALID_PARAMS, sendable(str(error))) from None

    return handle
