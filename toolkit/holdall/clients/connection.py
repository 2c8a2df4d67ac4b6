"""Holdall's own note of a connected client: what it was given, and what must be taken back."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from holdall.clients.places import TITLES, connections_folder
from holdall.errors import InvalidInput
from holdall.storage.local import LocalBackend


@dataclass
class Connection:
    client: str
    workspace: str
    """The URL of the workspace, or of the user's folder in it."""
    program: list[str]
    """The command that starts Holdall."""
    options: list[str]
    """Holdall's options that choose the workspace."""
    settings_folder: str | None = None
    """The folder whose holdall.toml applied when the client was connected."""
    remote: bool = False
    """Whether any of the workspace is on another machine."""
    history: bool = False
    """Whether the client's conversations are archived."""
    history_place: str = ""
    """The place that the user was asked about. A hook sends nothing anywhere else."""
    exclude: list[str] = field(default_factory=list)
    """The projects whose conversations are not archived."""

    instruction_files: list[str] = field(default_factory=list)
    """Memory goes into the first of these that has text, or else into the last. With none, a hook hands it over."""
    skill_folders: list[str] = field(default_factory=list)
    """Where the client looks for the user's skills. Links go into the first."""
    links: dict[str, str] = field(default_factory=dict)
    """The links that Holdall made there, by name, and where each leads."""
    additions: list[dict[str, Any]] = field(default_factory=list)
    """What was added to the client's settings, in order."""
    made: dict[str, str | None] = field(default_factory=dict)
    """The files that were blank, with their text, and the files and folders that did not exist, with None."""

    @classmethod
    def load(cls, client: str) -> Self | None:
        path = _path(client)
        try:
            return cls(**json.loads(path.read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            raise InvalidInput(
                f"{path} is damaged. Delete it, and take Holdall out of the settings of {TITLES[client]} by hand."
            ) from None

    @property
    def title(self) -> str:
        return TITLES[self.client]

    @property
    def folder(self) -> Path:
        """The client's own, as it was when it was connected."""
        return Path(self.skill_folders[0]).parent

    def workspace_is_gone(self) -> bool:
        """Whether it was a folder that has been moved, or is on a disk that is not there."""
        return os.path.isabs(self.workspace) and not os.path.isdir(self.workspace)

    def command(self, *words: str) -> list[str]:
        return [*self.program, *words, *self.options]

    def save(self) -> None:
        write_text(_path(self.client), json.dumps(vars(self), indent=1))

    def delete(self) -> None:
        _path(self.client).unlink(missing_ok=True)


def connections() -> list[Connection]:
    return [connection for client in TITLES if (connection := Connection.load(client))]


def readers_of(file: str) -> set[str]:
    """The connected clients that read this file as their instructions. People link one file to all their clients."""
    real = os.path.realpath(file)
    return {each.client for each in connections() if real in map(os.path.realpath, each.instruction_files)}


def read_text(path: str | Path) -> str:
    """A user's file, such that `write_text` gives the same bytes again. A missing one is empty."""
    try:
        data = Path(path).read_bytes()
    except FileNotFoundError:
        return ""
    if b"\0" in data:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8. Nothing was changed.")
    return data.decode(errors="surrogateescape")


def write_text(path: str | Path, text: str) -> None:
    """Replace a file all at once. It keeps its owner and mode, and a link to it stays a link."""
    folder, name = os.path.split(os.path.realpath(path))
    LocalBackend(folder).write(name, text.encode(errors="surrogateescape"))


def _path(client: str) -> Path:
    return connections_folder() / f"{client}.json"
