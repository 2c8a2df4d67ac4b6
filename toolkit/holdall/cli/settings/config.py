"""Finding and reading holdall.toml."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from holdall.cli.settings.schema import checked
from holdall.errors import InvalidInput

NAME = "holdall.toml"
MAX_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Config:
    path: Path
    content: bytes
    values: dict[str, Any]
    """Checked, and with every path made absolute."""


@dataclass(frozen=True)
class ConfigFiles:
    """The files that apply to one command."""

    own: Config | None
    """The user's own."""
    named: Config | None = None
    """The one that a flag or the environment names."""
    found: Config | None = None
    """The one that merely lies in a folder, and so needs consent."""

    def values(self) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for config in (self.own, self.named, self.found):
            if config:
                # A folder's file may mask more than the user's own does, but never less.
                redact = [*merged.get("redact", ()), *config.values.get("redact", ())]
                merged |= {**config.values, "redact": redact}
        return merged


def choose_files(named: str | None, workspace: str | None, look_here: bool = True) -> ConfigFiles:
    own_path = home() / NAME
    own = read(own_path) if os.path.isfile(own_path) else None

    named = named or os.environ.get("HOLDALL_CONFIG")
    if named:
        return ConfigFiles(own, named=read(Path(named)))
    found = find(workspace, look_here)
    if found and found != own_path:
        return ConfigFiles(own, found=read(found))
    return ConfigFiles(own)


def home() -> Path:
    """The folder of the user's own settings."""
    base = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    if not base.is_absolute():
        base = Path.home() / ".config"
    return base / "holdall"


def find(workspace: str | None, look_here: bool = True) -> Path | None:
    """The file in a local workspace's folder, or else the one in this folder."""
    folders = [workspace or "."]
    if look_here:
        folders.append(".")
    for folder in folders:
        if not is_url(folder):
            path = Path(real_path(folder), NAME)
            if os.path.isfile(path):
                return path
    return None


def is_url(location: str) -> bool:
    return "://" in location or "::" in location


def real_path(location: str) -> str:
    return os.path.realpath(os.path.expanduser(location))


def read(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InvalidInput(f"it is over {MAX_BYTES:,} bytes")
        values = checked(tomllib.loads(content.decode("utf-8-sig")))
        _make_paths_absolute(values, path.absolute().parent)
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InvalidInput(f"{path} is nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}.{_likely_cause(content)}") from None
    except ValueError as error:
        raise InvalidInput(f"{path}: {error}") from None
    return Config(path, content, values)


def _likely_cause(content: bytes) -> str:
    """A hint for invalid TOML, if the file has a mistake that is hard to see."""
    if any(mark.encode() in content for mark in "\u00a0“”"):
        return " Replace no-break spaces and curly quotes with plain ones."
    if b"\\" in content:
        return " Put a path or a pattern with backslashes in 'single quotes'."
    return ""


def _make_paths_absolute(values: dict[str, Any], folder: Path) -> None:
    """Links are followed here, once, so that the place that is consented to is the place that is used."""

    def absolute(location: str) -> str:
        if is_url(location):
            return location
        return os.path.realpath(folder / os.path.expanduser(location))

    for key in ("workspace", "users"):
        if key in values:
            values[key] = absolute(values[key])
    for table, key in ((values, "tools"), (values, "memory"), (values.get("skills", {}), "extra")):
        if key in table:
            table[key] = [absolute(location) for location in table[key]]
    for mount in values.get("mounts", {}).values():
        mount["location"] = absolute(mount["location"])
    for server in values.get("mcp", {}).values():
        cwd = server.get("cwd", ".")
        if "command" in server and "${" not in cwd:
            server["cwd"] = absolute(cwd)
