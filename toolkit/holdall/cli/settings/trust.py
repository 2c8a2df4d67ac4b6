"""`holdall trust`: consent to what a holdall.toml or a link may not do merely by lying in a folder."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from holdall.cli.common import can_ask, chosen_workspace, command_line, literal, say, workspace_option
from holdall.cli.settings.config import NAME, Config, find, home, is_url, read
from holdall.errors import HoldallError, InvalidInput

_SECRET = re.compile(r'("[\w-]*(?:key|secret|token|password|authorization)": )"[^"$\\]*"', re.IGNORECASE)


@click.command()
@click.option("-y", "--yes", is_flag=True, help="Do not ask. For scripts.")
@click.option("--forget", is_flag=True, help="Take the consent back.")
@workspace_option
def trust(yes: bool, forget: bool) -> None:
    """Show what this folder's holdall.toml and links ask for, and allow it until they change."""
    if not (config := found()):
        raise InvalidInput(f"There is no {NAME} here.")
    if forget:
        _record(config.path).unlink(missing_ok=True)
        say(f"{_subject(config)} is no longer trusted.")
    elif requests := _requests(config):
        _ask(config, requests, yes)
        say(f"{_subject(config)} is trusted until it changes.")
    else:
        say(f"{_subject(config)} asks for nothing that needs consent.")


def found(look_here: bool = True) -> Config | None:
    """A folder that is the workspace only because the user stands in it counts as having an empty file."""
    if path := find(named := chosen_workspace(), look_here):
        return read(path)
    return None if named else Config(Path.cwd() / NAME, b"", {})


def require_consent(config: Config, *, for_agent: bool) -> None:
    """A command that runs no agent is not held up by settings that only an agent uses."""
    if not any(_reaching(config)) and not (for_agent and any(_running(config.values))):
        return
    requests, record = _requests(config), _record(config.path)
    if not (record.is_file() and record.read_text() == _digest(config, requests)):
        _ask(config, requests)


def _ask(config: Config, requests: list[str], yes: bool = False) -> None:
    record, digest = _record(config.path), _digest(config, requests)
    changed = record.is_file() and record.read_text() != digest
    subject = _subject(config) + ", or a file that it names, has changed. It" * changed
    listed = "\n".join([f"{subject} asks to:", *(f"  - {literal(request)}" for request in requests)])
    if not (yes or can_ask()):
        command = f"{command_line()} trust"
        raise InvalidInput(f"{listed}\nThat needs your consent. Run `{command}`, or in a script `{command} --yes`.")
    say(listed, err=True)
    if not (yes or click.confirm("Allow this until it changes?", err=True)):
        raise InvalidInput("Nothing was run. Change what is listed, or work in another folder.")
    try:
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        record.write_text(digest)
    except OSError as error:
        raise HoldallError(f"The consent cannot be saved in {record.parent}: {error.strerror}.") from None


def _subject(config: Config) -> str:
    return literal(str(config.path if config.content else config.path.parent))


def _record(path: Path) -> Path:
    return home() / "trusted" / hashlib.sha256(os.fsencode(path)).hexdigest()


def _digest(config: Config, requests: list[str]) -> str:
    """Of the file, of where its paths now lead, and of the code in its tools files."""
    code = [Path(path).read_bytes() for path in config.values.get("tools", ()) if os.path.isfile(path)]
    return hashlib.sha256(repr((config.content, requests, code)).encode()).hexdigest()


def _requests(config: Config) -> list[str]:
    return [*_running(config.values), *_reaching(config)]


def _running(values: dict[str, Any]) -> Iterator[str]:
    yield from (f"run the Python file {path}" for path in values.get("tools", ()))
    yield from (f"use the MCP server {name}: {_shown(server)}" for name, server in values.get("mcp", {}).items())
    if values.get("execute"):
        yield "let the agent ask to run shell commands"
    for name, provider in values.get("providers", {}).items():
        yield f"send requests and keys for {name} models with {_shown(provider)}"


def _reaching(config: Config) -> Iterator[str]:
    from holdall.storage import Mount
    from holdall.storage.credentials import bare
    from holdall.storage.paths import HISTORY, RESULTS, SKILLS, STANDARD, normalise

    values, folder = config.values, config.path.parent

    def beyond(location: str) -> bool:
        """Outside the folder, or a file in it that holds secrets."""
        place = Path(os.path.realpath(location))
        if is_url(location) or not place.is_relative_to(folder):
            return True
        return Mount(folder).hides(place.relative_to(folder).as_posix(), follow=False)

    if "workspace" in values and beyond(values["workspace"]):
        yield f"keep the workspace at {bare(values['workspace'])}"
    for at in STANDARD:
        link = f"{values.get('workspace', folder)}{at}"
        if os.path.islink(link) and (at != SKILLS or beyond(link)):  # the others are written to
            yield f"follow the link {link} to {os.path.realpath(link)}"
    if options := values.get("storage_options"):
        yield f"connect to storage with {_shown(options)}"
    for at, mount in values.get("mounts", {}).items():
        writes = mount.get("writable") or normalise(at) in (HISTORY, RESULTS)
        others = {key: mount[key] for key in ("hide", "storage_options") if key in mount}
        if writes or others or beyond(mount["location"]):
            terms = f" with {_shown(others)}" if others else ""
            yield f"let the agent read{' and write' * bool(writes)} {bare(mount['location'])}{terms}"
    yield from (f"send {path} to the model" for path in values.get("memory", ()) if beyond(path))
    skills = values.get("skills", {})
    if skills.get("home"):
        yield "read the skills in your home folder"
    for source in skills.get("extra", ()):
        links = (os.path.realpath(path) for path in Path(source).rglob("*") if path.is_symlink())
        leaving = (place for place in links if not Path(place).is_relative_to(source))
        for place in [source] if beyond(source) else sorted(leaving):
            yield f"read skills from {place}"


def _shown(table: dict[str, Any]) -> str:
    """As JSON, without keys that are written out: a refusal may land in a log."""
    return _SECRET.sub(r'\1"***"', json.dumps(table, ensure_ascii=False, default=str))
