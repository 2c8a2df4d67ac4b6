"""Finding holdall.toml, and checking its keys and types."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from holdall.errors import InvalidInput

NAME = "holdall.toml"
MAX_BYTES = 1024 * 1024

# A type, a list of text, or a table. "*" stands for any name, and `dict` for a table that is checked elsewhere.
_MOUNT = {"location": str, "writable": bool, "hide": list, "storage_options": dict}
_SUBAGENT = {"description": str, "instructions": str, "tools": list, "model": str, "window": int}
_SERVER: dict[str, type] = {
    "command": str,
    "args": list,
    "env": dict,
    "cwd": str,
    "url": str,
    "headers": dict,
    "type": str,
}
_SERVER |= {"timeout": int, "disabled": bool, "includeTools": list, "excludeTools": list}
_SCHEMA = {
    "model": str,
    "window": int,
    "instructions": str,
    "max_steps": int,
    "max_tokens": int,
    "tools": list,
    "exclude_tools": list,
    "execute": bool,
    "workspace": str,
    "storage_options": dict,
    "memory": list,
    "mounts": {"*": _MOUNT},
    "skills": {"extra": list, "home": bool, "include": list, "exclude": list},
    "policy": dict,
    "subagents": {"*": _SUBAGENT},
    "providers": {"*": {"base_url": str, "api_key_env": str, "settings": dict}},
    "mcp": {"*": _SERVER},
}
_KINDS = {
    str: "text in quotes",
    int: "a whole number above 0",
    bool: "true or false",
    list: "a list of texts in quotes",
    dict: "a table",
}


@dataclass(frozen=True)
class Config:
    path: Path
    content: bytes
    values: dict[str, Any]
    """Checked, and with every path made absolute."""


def home() -> Path:
    """The folder of the user's own settings."""
    named = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    return (named if named.is_absolute() else Path.home() / ".config") / "holdall"


def find(workspace: str | None, look_here: bool = True) -> Path | None:
    """The file in a local workspace's folder, or else the one in this folder."""
    folders = [workspace or ".", *["."] * look_here]
    return next(filter(os.path.isfile, (Path(os.path.realpath(os.path.expanduser(f)), NAME) for f in folders)), None)


def is_url(location: str) -> bool:
    return "://" in location or "::" in location


def read(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InvalidInput(f"it is over {MAX_BYTES:,} bytes")
        values = _checked(tomllib.loads(content.decode("utf-8-sig")), _SCHEMA, "")
        _anchor(values, path.absolute().parent)
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InvalidInput(f"{path} is nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}.") from None
    except ValueError as error:
        raise InvalidInput(f"{path}: {error}") from None
    return Config(path, content, values)


def _checked(value: Any, kind: Any, key: str) -> Any:
    if isinstance(value, str) and kind in (list, _MOUNT):
        value = [value] if kind is list else {"location": value}
    wanted: Any = dict if isinstance(kind, dict) else kind
    if (
        type(value) is not wanted
        or (wanted is int and value < 1)
        or (wanted is list and not all(isinstance(entry, str) for entry in value))
    ):
        raise InvalidInput(f"{key} takes {_KINDS[wanted]}.")
    if key == "policy":
        return _policy(value)
    if not isinstance(kind, dict):
        return value
    if "*" not in kind:
        _known(value, kind, key)
    if missing := {"location", "description"}.intersection(kind).difference(value):
        raise InvalidInput(f"{key} needs a {missing.pop()}.")
    if key == "providers":
        from holdall.models import PROVIDERS

        _known(value, PROVIDERS, key)
    return {n: _checked(v, kind.get("*") or kind[n], f"{key}.{n}" if key else n) for n, v in value.items()}


def _known(table: Mapping[str, Any], names: Mapping[str, Any], where: str) -> None:
    for name in (name for name in table if name not in names):
        if where and name in _SCHEMA:
            hint = "If it is not meant for this table, move it above the first [table]."
        elif near := get_close_matches(name.lower(), names, 1):
            hint = f"Did you mean {near[0]!r}?"
        else:
            hint = f"The keys are {', '.join(names)}."
        raise InvalidInput(f"there is no key {name!r:.80}{f' in [{where}]' if where else ''}. {hint}")


def _policy(table: dict[str, Any]) -> object:
    from holdall.context import Policy

    kinds = {name: field.type for name, field in Policy.__dataclass_fields__.items() if name != "tokenizer"}
    _known(table, kinds, "policy")
    for name, kind in {"summariser": str, "summary_prompt": str, "recall": bool}.items():
        if name in table:
            _checked(table[name], kind, f"policy.{name}")
    return Policy(**table)


def _anchor(values: dict[str, Any], folder: Path) -> None:
    """Links are followed here, once, so that the place that is consented to is the place that is used."""

    def real(location: str) -> str:
        return location if is_url(location) else os.path.realpath(folder / os.path.expanduser(location))

    places = [(values, "workspace"), (values, "tools"), (values, "memory"), (values.get("skills", {}), "extra")]
    for table, key in [*places, *((mount, "location") for mount in values.get("mounts", {}).values())]:
        if key in table:
            table[key] = real(table[key]) if isinstance(table[key], str) else [*map(real, table[key])]
    for server in values.get("mcp", {}).values():
        if "command" in server and "${" not in server.setdefault("cwd", "."):
            server["cwd"] = real(server["cwd"])
