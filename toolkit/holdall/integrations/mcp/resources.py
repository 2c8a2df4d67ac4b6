"""Skills as MCP prompts, and the workspace's files as MCP resources."""

import base64
import json
import re
from itertools import islice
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

MAX_RESULT_CHARACTERS = 38_000
"""Codex and Gemini CLI cut the middle out of a result of about 40,000 characters."""
MAX_RESOURCE_BYTES = 10_000_000
_PAGE_CHARACTERS = 33_000
"""Of a page as JSON. The rest of a result is for its URIs and the notice that names the next page."""
_NEXT_PAGE = "?from="
_SCHEME = "holdall://"
_LONG_SKILL = (
    "Follow the skill {name}. It is too long for this message, so first read all of {path} with Holdall's `read_file`, "
    "page by page. Where it says $ARGUMENTS, it means the task, if one follows.\n\n{task}"
)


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
        folder_note = real_folder_note(self._workspace, skill.path)
        text = self._workspace.skills.prompt(params.name, task) + folder_note
        if len(text) > MAX_RESULT_CHARACTERS:
            text = _LONG_SKILL.format(name=skill.name, path=skill.path, task=task).strip() + folder_note
        if len(text) > MAX_RESULT_CHARACTERS:
            raise InvalidInput(f"A prompt has at most {MAX_RESULT_CHARACTERS:,} characters. Put the task in a file.")
        message = types.PromptMessage(role="user", content=types.TextContent(text=sendable(text)))
        return types.GetPromptResult(description=skill.description, messages=[message])

    def list_resources(self, params: types.PaginatedRequestParams | None) -> types.ListResourcesResult:
        self.notices.follow(ResourcesListChanged())
        start = _position((params and params.cursor) or "0")
        page: list[types.Resource] = []
        characters = 0
        for path, description in islice(self._listed().items(), start, None):
            resource = types.Resource(uri=uri_of(path), name=sendable(path[1:]), description=description)
            characters += len(resource.model_dump_json(exclude_none=True))
            if page and characters > _PAGE_CHARACTERS:
                return types.ListResourcesResult(resources=page, next_cursor=str(start + len(page)))
            page.append(resource)
        return types.ListResourcesResult(resources=page)

    def list_templates(self, _: object) -> types.ListResourceTemplatesResult:
        any_file = types.ResourceTemplate(uri_template=_SCHEME + "/{+path}", name="A file of the workspace")
        return types.ListResourceTemplatesResult(resource_templates=[any_file])

    def read_resource(self, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        uri, _, start = params.uri.partition(_NEXT_PAGE)
        info = find(self._workspace.files, _path_of(uri))
        if info.is_dir or info.size > MAX_RESOURCE_BYTES:
            raise InvalidInput(f"{info.path} is a folder or over {MAX_RESOURCE_BYTES:,} bytes. Use ls or read_file.")
        whole = Media("application/octet-stream", self._workspace.files.read(info.path))
        data = masked(Message("tool", (whole,)), self._workspace).media[0].data
        kind = kind_of(info.path, data)
        if "/" in kind:  # an image or a PDF, which a client does not give to its model as text
            return types.ReadResourceResult(contents=[blob_of(params.uri, kind, data)])
        content, mime = _text_or_bytes(info.path, kind, data)
        return _page(params.uri, content, mime, _position(start or "0"))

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


def _position(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text):
        raise InvalidInput(f"A page starts at a number, not at {text!r:.80}.")
    return int(text)


def _text_or_bytes(path: str, kind: str, data: bytes) -> tuple[str | bytes, str]:
    """A file's content, and its media type."""
    if kind != "text":
        return data, "application/octet-stream"
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:  # as text, it would lose characters
        return data, "text/plain"
    return text, "text/markdown" if path.endswith(".md") else "text/plain"


def _page(uri: str, content: str | bytes, mime: str, start: int) -> types.ReadResourceResult:
    """As much from `start` on as fits. If there is more, a second item names the resource that has it."""
    page: types.TextResourceContents | types.BlobResourceContents
    if isinstance(content, str):
        text = _fitting(content[start : start + _PAGE_CHARACTERS])
        page = types.TextResourceContents(uri=uri, mime_type=mime, text=text)
        end = start + len(text)
    else:
        end = start + _PAGE_CHARACTERS * 3 // 4  # base64 has four characters for three bytes
        page = blob_of(uri, mime, content[start:end])
    if end >= len(content):
        return types.ReadResourceResult(contents=[page])
    rest = f"{uri.partition(_NEXT_PAGE)[0]}{_NEXT_PAGE}{end}"
    notice = f"[That was up to {end:,} of {len(content):,}. For the next page, read the resource {rest}]"
    return types.ReadResourceResult(contents=[page, types.TextResourceContents(uri=rest, text=notice)])


def _fitting(text: str) -> str:
    """The start of `text` that fits a page as JSON, which is how Codex shows a resource to its model."""
    while (size := len(json.dumps(text, ensure_ascii=False))) > _PAGE_CHARACTERS:
        text = text[: len(text) * _PAGE_CHARACTERS // size]
    return text
