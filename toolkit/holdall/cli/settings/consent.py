"""Consent to what a holdall.toml or a link may not do merely by lying in a folder."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import click

from holdall.cli.flags import command_line
from holdall.cli.printing import can_ask, literal, say
from holdall.cli.settings.config import Config, home, is_url, real_path
from holdall.errors import HoldallError, InvalidInput
from holdall.storage import Mount
from holdall.storage.credentials import bare
from holdall.storage.layout import unsafe_links
from holdall.storage.paths import HISTORY, RESULTS, USERS, normalise

_WRITTEN_SECRET = re.compile(r'("[\w-]*(?:key|secret|token|password|authorization)": )"[^"$\\]*"', re.IGNORECASE)


class Petition(NamedTuple):
    """All that one file, or the links in one folder, ask for."""

    subject: Path
    requests: list[str]
    """Each completes "It asks to"."""
    digest: str
    """Consent ends when this changes."""

    @property
    def record(self) -> Path:
        """The file that holds the digest that was agreed to."""
        return home() / "trusted" / hashlib.sha256(os.fsencode(self.subject)).hexdigest()

    def is_granted(self) -> bool:
        return self.record.is_file() and self.record.read_text() == self.digest


def for_file(config: Config) -> Petition:
    """Its digest covers the file, where its paths now lead, and the code in its tools files."""
    requests = [*_requests_to_run(config.values), *_requests_to_reach(config)]
    code = [Path(path).read_bytes() for path in config.values.get("tools", ()) if os.path.isfile(path)]
    return Petition(config.path, requests, _digest((config.content, requests, code)))


def for_links(location: str, links: Mapping[str, str]) -> Petition:
    folder = Path(_local_folder(location) or bare(location))
    requests = [f"follow the link {folder / at.lstrip('/')} to {target}" for at, target in links.items()]
    return Petition(folder, requests, _digest(requests))


def links_of(location: str, options: Mapping[str, Any]) -> dict[str, str]:
    """The targets of a workspace's standard folders that are unsafe links, unless `options` puts those elsewhere."""
    placed = {normalise(at) for at in options.get("mounts", ())}
    if "users" in options:
        placed.add(f"/{USERS}")
    return {at: target for at, target in unsafe_links(_local_folder(location)).items() if at not in placed}


def require_for_file(config: Config, *, for_agent: bool) -> None:
    """A command that runs no agent is not held up by settings that only an agent uses."""
    if any(_requests_to_reach(config)) or (for_agent and any(_requests_to_run(config.values))):
        require(for_file(config))


def require(petition: Petition) -> None:
    if not petition.is_granted():
        ask(petition)


def ask(petition: Petition, *, yes: bool = False) -> None:
    """Show the requests, and record the consent. Raises `InvalidInput` if it is not given."""
    subject = literal(str(petition.subject))
    if petition.record.is_file() and not petition.is_granted():
        subject += ", or a file that it names, has changed. It"
    listed = "\n".join([f"{subject} asks to:", *(f"  - {literal(request)}" for request in petition.requests)])

    if not yes and not can_ask():
        command = f"{command_line()} trust"
        raise InvalidInput(f"{listed}\nThat needs your consent. Run `{command}`, or in a script `{command} --yes`.")
    say(listed, err=True)
    if not yes and not click.confirm("Allow this until it changes?", err=True):
        raise InvalidInput("Nothing was run. Change what is listed, or work in another folder.")

    records = petition.record.parent
    try:
        records.mkdir(mode=0o700, parents=True, exist_ok=True)
        petition.record.write_text(petition.digest)
    except OSError as error:
        raise HoldallError(f"The consent cannot be saved in {records}: {error.strerror}.") from None


def _local_folder(location: str) -> str | None:
    path = re.sub("^(file|local)://", "", location)
    return None if is_url(path) else real_path(path)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _requests_to_run(values: dict[str, Any]) -> Iterator[str]:
    for path in values.get("tools", ()):
        yield f"run the Python file {path}"
    for name, server in values.get("mcp", {}).items():
        yield f"use the MCP server {name}: {_shown(server)}"
    if values.get("execute"):
        yield "let the agent ask to run shell commands"
    for name, provider in values.get("providers", {}).items():
        yield f"send requests and keys for {name} models with {_shown(provider)}"


def _requests_to_reach(config: Config) -> Iterator[str]:
    values = config.values
    folder = config.path.parent
    if "workspace" in values and _is_beyond(folder, values["workspace"]):
        yield f"keep the workspace at {bare(values['workspace'])}"
    if "users" in values and _is_beyond(folder, values["users"]):
        yield f"keep users' files at {bare(values['users'])}"
    for expression in values.get("redact", ()):
        yield f"mask {expression.pattern} in all that is stored"
    if values.get("storage_options"):
        yield f"connect to storage with {_shown(values['storage_options'])}"
    for at, mount in values.get("mounts", {}).items():
        yield from _requests_of_mount(folder, at, mount)
    for path in values.get("memory", ()):
        if _is_beyond(folder, path):
            yield f"send {path} to the model"

    skills = values.get("skills", {})
    if skills.get("home"):
        yield "read the skills in your home folder"
    for source in skills.get("extra", ()):
        places = [source] if _is_beyond(folder, source) else _targets_outside(source)
        for place in places:
            yield f"read skills from {bare(place)}"


def _requests_of_mount(folder: Path, at: str, mount: dict[str, Any]) -> Iterator[str]:
    is_written = mount.get("writable") or normalise(at) in (HISTORY, RESULTS)
    terms: dict[str, Any] = {key: mount[key] for key in ("hide", "storage_options") if key in mount}
    if is_written or terms or _is_beyond(folder, mount["location"]):
        rights = "read and write" if is_written else "read"
        request = f"let the agent {rights} {bare(mount['location'])}"
        if terms:
            request += f" with {_shown(terms)}"
        yield request


def _is_beyond(folder: Path, location: str) -> bool:
    """Whether it is outside the folder, or is a file in it that holds secrets."""
    if is_url(location):
        return True
    place = Path(os.path.realpath(location))
    if not place.is_relative_to(folder):
        return True
    return Mount(folder).hides(place.relative_to(folder).as_posix(), follow=False)


def _targets_outside(folder: str) -> list[str]:
    """Where the links under a folder lead, if that is out of it."""
    targets = (os.path.realpath(path) for path in Path(folder).rglob("*") if path.is_symlink())
    return sorted(target for target in targets if not Path(target).is_relative_to(folder))


def _shown(table: dict[str, Any]) -> str:
    """As JSON, without keys that are written out: a refusal may land in a log."""
    return _WRITTEN_SECRET.sub(r'\1"***"', json.dumps(table, ensure_ascii=False, default=str))
