"""The `mcpServers` file, as the users of Claude Code, Cursor and VS Code write it."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from holdall import jsonc
from holdall.errors import InvalidInput

Config = str | os.PathLike[str] | Mapping[str, Any]

_VARIABLE = re.compile(r"\$\{([^{}]+)\}")
# Each program has its own name for these lists. A tool that any of them leaves out is left out.
_EXCLUDING_KEYS = ("disabledTools", "excludeTools", "disabled_tools")
_INCLUDING_KEYS = ("includeTools", "enabledTools", "enabled_tools")


def _number_as_text(value: object) -> object:
    if isinstance(value, int | float):
        return json.dumps(value)
    return value


_Text = Annotated[str, BeforeValidator(_number_as_text)]


class Server(BaseModel):
    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    command: str = ""
    args: list[_Text] = []
    env: dict[str, _Text] = {}
    cwd: str | None = None
    url: str = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, _Text] = {}
    timeout: float | None = Field(None, gt=0)
    disabled_tools: list[str] = []
    only_tools: list[str] | None = None


class _Switch(BaseModel):
    disabled: bool = False
    enabled: bool = True


def read_servers(config: Config) -> dict[str, Server]:
    """The servers that are switched on, with their variables filled in."""
    if isinstance(config, Mapping):
        return _servers(config, "The MCP settings", Path.cwd())
    path = Path(config).expanduser().absolute()
    project = path.parent
    if project.name in (".vscode", ".cursor"):
        project = project.parent
    try:
        settings = jsonc.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} cannot be read as JSON in UTF-8: {error}.") from None
    return _servers(settings, str(path), project)


def _servers(settings: Any, source: str, project: Path) -> dict[str, Server]:
    servers = {}
    for name, entry in _entries(settings, source).items():
        try:
            switch = _Switch.model_validate(entry)
            if switch.enabled and not switch.disabled:
                servers[str(name)] = _server(entry, project)
        except ValidationError as error:
            raise InvalidInput(f"{source}, server {name}: {_faults(error)}.") from None
        except InvalidInput as error:
            raise InvalidInput(f"{source}, server {name}: {error}") from None
    return servers


def _entries(settings: Any, source: str) -> dict[Any, Any]:
    match settings:
        case {"mcpServers": {**entries}} | {"servers": {**entries}} | {"mcp": {"servers": {**entries}}}:
            return entries
        case {**entries} if all(isinstance(entry, Mapping) for entry in entries.values()):
            return entries
    raise InvalidInput(f'{source}: expected {{"mcpServers": {{"NAME": {{"command": ...}}}}}}.')


def _faults(error: ValidationError) -> str:
    """Pydantic's own text would quote the values, which may be keys."""
    faults = []
    for fault in error.errors():
        place = ".".join(map(str, fault["loc"])) or "its entry"
        faults.append(f"{place}: {fault['msg']}")
    return "; ".join(faults)


def _server(entry: Any, project: Path) -> Server:
    if entry.get("envFile"):
        raise InvalidInput('envFile is not read. Name each variable, as in "env": {"KEY": "${KEY}"}.')
    given = {key: value for key, value in entry.items() if value is not None}
    excluded = _tool_lists(given, _EXCLUDING_KEYS)
    included = _tool_lists(given, _INCLUDING_KEYS)
    given["disabled_tools"] = sorted(set().union(*excluded))
    given["only_tools"] = sorted(set.intersection(*included)) if included else None
    server = Server.model_validate(given)
    if bool(server.command) == bool(server.url):
        raise InvalidInput('give either a "command" or a "url".')
    variables = {
        **os.environ,
        "workspaceFolder": str(project),
        "workspaceFolderBasename": project.name,
        "userHome": os.path.expanduser("~"),
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    return server.model_copy(update=_filled(server.model_dump(), variables))


def _tool_lists(entry: dict[str, Any], keys: tuple[str, ...]) -> list[set[str]]:
    lists = []
    for key in keys:
        if key in entry:
            if not isinstance(entry[key], list | tuple) or not all(isinstance(name, str) for name in entry[key]):
                raise InvalidInput(f"{key} takes a list of tools' names.")
            lists.append(set(entry[key]))
    return lists


def _filled(value: Any, variables: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(inner, variables) for key, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, variables) for inner in value]
    if isinstance(value, str):
        return _VARIABLE.sub(lambda found: _variable(found[1], variables), value)
    return value


def _variable(reference: str, variables: dict[str, str]) -> str:
    name, has_default, default = reference.removeprefix("env:").partition(":-")
    if name in variables or has_default:
        return variables.get(name) or default
    if ":" in name:
        raise InvalidInput(f"${{{reference}}} has no value. Write ${{NAME}} for an environment variable.")
    raise InvalidInput(f"${{{reference}}} has no value. Set it, or disable the server.")
