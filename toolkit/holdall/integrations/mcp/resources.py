"""Skills as MCP prompts, and the workspace's files as MCP resources."""

import base64
from typing import cast
from urllib.parse import quote, unquote

from mcp import types
from mcp.shared.subscriptions import PromptsListChanged, ResourcesListChanged, ResourceUpdated, ServerEvent

from holdall.documents import kind_of
from holdall.errors import InvalidInput
from holdall.history.redacting import redacted
from holdall.integrations.mcp.notices import Notices
from holdall.messages import Media, Message, sendable
from holdall.storage.paths import MEMORIES
from holdall.tools.listing import find
from holdall.workspace import Workspace

MAX_RESOURCE_BYTES = 10_000_000
_SCHEME = "holdall://"


class Resources:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.notices = Notices(self._state)

    def list_prompts(self, _: object) -> types.ListPromptsResult:
        self.notices.follow(PromptsListChanged())
        task = [types.PromptArgument(name="task", description="What to apply the skill to.")]
        skills = self._workspace.skills.list(manual=True)  # it is the user who starts a prompt
        prompts = [types.Prompt(name=skill.name, description=skill.description, arguments=task) for skill in skills]
        return types.ListPromptsResult(prompts=prompts)

    def get_prompt(self, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        skill = self._workspace.skills.get(params.name)
        task = (params.arguments or {}).get("task", "")
        text = self._workspace.skills.prompt(params.name, task) + real_folder_note(self._workspace, skill.path)
        message = types.PromptMessage(role="user", content=types.TextContent(text=sendable(text)))
        return types.GetPromptResult(description=skill.description, messages=[message])

    def list_resources(self, _: object) -> types.ListResourcesResult:
        self.notices.follow(ResourcesListChanged())
        resources = [
            types.Resource(uri=uri_of(path), name=sendable(path[1:]), description=description)
            for path, description in self._listed().items()
        ]
        return types.ListResourcesResult(resources=resources)

    def list_templates(self, _: object) -> types.ListResourceTemplatesResult:
        any_file = types.ResourceTemplate(uri_template=_SCHEME + "/{+path}", name="A file of the workspace")
        return types.ListResourceTemplatesResult(resource_templates=[any_file])

    def read_resource(self, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        info = find(self._workspace.files, _path_of(params.uri))
        if info.is_dir or info.size > MAX_RESOURCE_BYTES:
            raise InvalidInput(f"{info.path} is a folder or over {MAX_RESOURCE_BYTES:,} bytes. Use ls or read_file.")
        whole = Media("application/octet-stream", self._workspace.files.read(info.path))
        data = masked(Message("tool", (whole,)), self._workspace).media[0].data
        return types.ReadResourceResult(contents=[_contents(params.uri, info.path, data)])

    def subscribe(self, params: types.SubscribeRequestParams) -> None:
        self.notices.follow(ResourceUpdated(params.uri))

    def unsubscribe(self, params: types.UnsubscribeRequestParams) -> None:
        self.notices.unfollow(ResourceUpdated(params.uri))

    def _listed(self) -> dict[str, str]:
        """Each path, and what it is for."""
        memory = {info.path: "Shared memory." for info in self._workspace.files.walk(MEMORIES)}
        return memory | {skill.path: skill.description for skill in self._workspace.skills.list()}

    def _state(self, event: ServerEvent) -> object:
        """A value that changes whenever the client should be sent `event`."""
        if isinstance(event, ResourceUpdated):
            info = self._workspace.files.stat(_path_of(event.uri))
            return info and info.version
        if isinstance(event, PromptsListChanged):
            return self._workspace.skills.list(manual=True)
        return self._listed()


def masked(result: Message, workspace: Workspace) -> Message:
    """As the model of an `Agent` would see it, which is after the workspace's `redact`."""
    if not workspace.redact:
        return result
    return cast(Message, redacted(result, workspace.redact))


def real_folder_note(workspace: Workspace, path: str) -> str:
    """If `path` is a skill on this machine's disk, a line that says where. A client runs scripts in its own shell."""
    if not path.lower().endswith("/skill.md"):
        return ""
    for skill in workspace.skills.list(manual=True):
        if skill.path == path and (folder := workspace.files.local_path(skill.folder)):
            return f"\nOn this machine the skill's folder is {folder}. Run its scripts from there."
    return ""


def uri_of(path: str) -> str:
    return _SCHEME + quote(path, errors="surrogateescape")


def blob_of(uri: str, mime: str, data: bytes) -> types.BlobResourceContents:
    return types.BlobResourceContents(uri=uri, mime_type=mime, blob=base64.b64encode(data).decode())


def _path_of(uri: str) -> str:
    if not uri.startswith(_SCHEME):
        raise InvalidInput(f"A resource is named as in {_SCHEME}/memories/AGENTS.md, not {uri!r:.200}.")
    return unquote(uri.removeprefix(_SCHEME), errors="surrogateescape")


def _contents(uri: str, path: str, data: bytes) -> types.TextResourceContents | types.BlobResourceContents:
    kind = kind_of(path, data)
    if kind != "text":
        return blob_of(uri, kind if "/" in kind else "application/octet-stream", data)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:  # as text, it would lose characters
        return blob_of(uri, "text/plain", data)
    mime = "text/markdown" if path.endswith(".md") else "text/plain"
    return types.TextResourceContents(uri=uri, mime_type=mime, text=text)
