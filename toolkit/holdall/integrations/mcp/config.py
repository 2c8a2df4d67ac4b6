"""The `mcpServers` file, as the users of Claude Code, Cursor and VS Code write it."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from holdall.errors import InvalidInput

Config = str | os.PathLike[str] | Mapping[str, Any]
_Text = Annotated[str, BeforeValidator(lambda value: json.dumps(value) if isinstance(value, int | float) else value)]
_STRING = r'("(?:\\.|[^"\\])*")'


class Server(BaseModel):
    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    command: str = ""
    args: list[_Text] = []
    env: dict[str, _Text] = {}
    cwd: str | None = None
    url: str = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, _Text] = {}
    timeout: float | None = Field(None, gt=0)
    disabled_tools: list[str] = Field([], validation_alias=AliasChoices("disabledTools", "excludeTools"))
    only_tools: list[str] | None = Field(None, validation_alias="includeTools")


class _Switch(BaseModel):
    disabled: bool = False
    enabled: bool = True


def read_servers(config: Config) -> dict[str, Server]:
    """The servers that are switched on, with their variables filled in."""
    if isinstance(config, Mapping):
        source, data, folder = "The MCP settings", config, Path.cwd()
    else:
        path = Path(config).expanduser().absolute()
        source, data, folder = str(path), _load(path), path.parent
        folder = folder.parent if folder.name in (".vscode", ".cursor") else folder
    match data:
        case {"mcpServers": {**entries}} | {"servers": {**entries}} | {"mcp": {"servers": {**entries}}}:
            pass
        case {**entries} if all(isinstance(entry, Mapping) for entry in entries.values()):
            pass
        case _:
            raise InvalidInput(f'{source}: expected {{"mcpServers": {{"NAME": {{"command": ...}}}}}}.')
    servers = {}
    for name, entry in entries.items():
        try:
            if (switch := _Switch.model_validate(entry)).enabled and not switch.disabled:
                servers[str(name)] = _server(entry, folder)
        except ValidationError as error:  # its own text would quote values, which may be keys
            faults = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'its entry'}: {e['msg']}" for e in error.errors())
            raise InvalidInput(f"{source}, server {name}: {faults}.") from None
        except InvalidInput as error:
            raise InvalidInput(f"{source}, server {name}: {error}") from None
    return servers


def _load(path: Path) -> Any:
    try:
        text = path.read_text("utf-8-sig")
        for allowed in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[]}])"):  # VS Code's comments and trailing commas
            text = re.sub(f"{_STRING}|{allowed}", lambda m: m[1] or re.sub(r"\S", " ", m[0]), text, flags=re.DOTALL)
        return json.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} cannot be read as JSON in UTF-8: {error}.") from None


def _server(entry: Any, folder: Path) -> Server:
    own = {"workspaceFolder": str(folder), "workspaceFolderBasename": folder.name, "userHome": os.path.expanduser("~")}
    known = {**os.environ, **own, "pathSeparator": os.sep, "/": os.sep}

    def variable(found: re.Match[str]) -> str:
        name, has_default, default = found[1].removeprefix("env:").partition(":-")
        if name not in known and not has_default:
            fix = "Write ${NAME} for an environment variable" if ":" in name else "Set it, or disable the server"
            raise InvalidInput(f"{found[0]} has no value. {fix}.")
        return known.get(name) or default

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [*map(filled, value)]
        return re.sub(r"\$\{([^{}]+)\}", variable, value) if isinstance(value, str) else value

    if entry.get("envFile"):
        raise InvalidInput('envFile is not read. Name each variable, as in "env": {"KEY": "${KEY}"}.')
    server = Server.model_validate({key: value for key, value in entry.items() if value is not None})
    if bool(server.command) == bool(server.url):
        raise InvalidInput('give either a "command" or a "url".')
    return server.model_copy(update=filled(server.model_dump()))
