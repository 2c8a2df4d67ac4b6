"""What all commands share: the settings, the chosen workspace, and the names from `flags` and `printing`."""

import os
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from holdall.cli.flags import (
    COUNT,
    Command,
    Count,
    chosen_user,
    chosen_workspace,
    command_line,
    config_option,
    json_option,
    kept_option,
    location_option,
    workspace_location,
    workspace_option,
)
from holdall.cli.printing import brief, can_ask, counted, literal, printable, say, say_json, say_table

if TYPE_CHECKING:
    from collections.abc import Mapping

    from holdall.skills import SkillSources
    from holdall.storage import Mount
    from holdall.workspace import Workspace

__all__ = [
    "COUNT",
    "Command",
    "Count",
    "brief",
    "can_ask",
    "chosen_user",
    "command_line",
    "config_option",
    "counted",
    "json_option",
    "kept_option",
    "literal",
    "location_option",
    "open_workspace",
    "printable",
    "say",
    "say_json",
    "say_table",
    "settings",
    "workspace_location",
    "workspace_option",
]

_WORKSPACE_KEYS = ("storage_options", "memory", "timezone", "users")
"""The keys of holdall.toml that go to `Workspace` as they are."""


def settings(*, for_agent: bool = False, look_here: bool = True) -> dict[str, Any]:
    """The keys of the user's own holdall.toml, and over them those of the file that is named or found.

    Args:
        for_agent: The command runs an agent, so the keys that only an agent uses need consent too.
        look_here: If the workspace has no file, use the current folder's.
    """
    from holdall.cli.settings import consent
    from holdall.cli.settings.config import ConfigFiles, choose_files

    meta = click.get_current_context().meta
    if "settings" not in meta:  # The files are read once, so that what was agreed to is what is used.
        meta["settings"] = choose_files(meta.get("config"), chosen_workspace(), look_here)
    files: ConfigFiles = meta["settings"]

    if files.found:
        consent.require_for_file(files.found, for_agent=for_agent)
    return files.values()


def open_workspace(
    *,
    mounts: "Mapping[str, Mount] | None" = None,
    skills: "SkillSources | None" = None,
    semantic: bool | None = None,
    whole: bool = False,
    to_read: bool = False,
) -> "Workspace":
    """The chosen user's space in the chosen workspace, as holdall.toml sets it up.

    Args:
        mounts: They add to the file's, and so do `skills`.
        whole: The workspace itself, whichever user is chosen.
        to_read: The command works on what is stored, so say if there is no such user.
    """
    from holdall.cli.settings import redaction
    from holdall.storage import Mount
    from holdall.workspace import SHARED, Workspace

    file = settings()
    location = workspace_location(file)
    options = {key: file[key] for key in _WORKSPACE_KEYS if key in file}
    options["mounts"] = {at: Mount(**table) for at, table in file.get("mounts", {}).items()} | dict(mounts or {})
    if file.get("redact"):
        options["redact"] = partial(redaction.mask, file["redact"])
    _follow_agreed_links(location, options)

    workspace = Workspace(location, skills=_skill_sources(file, skills), semantic=semantic, **options)
    _warn_if_new(workspace)
    if whole:
        return workspace
    user = chosen_user()
    if user:
        if to_read and user not in workspace.users():
            say(f"There is no user {user!r}. See: {command_line()} users list", err=True)
        return workspace.user(user)
    if click.get_current_context().meta.get("shared"):
        return workspace.for_user(SHARED)
    return workspace


def _skill_sources(file: dict[str, Any], more: "SkillSources | None") -> "SkillSources":
    from dataclasses import replace

    from holdall.skills import SkillSources

    sources = SkillSources(**file.get("skills", {}))
    if more is None:
        return sources
    return replace(sources, extra=(*sources.extra, *more.extra), home=sources.home or more.home)


def _follow_agreed_links(location: str, options: dict[str, Any]) -> None:
    """A workspace refuses a standard folder that is a link. With consent, its target is mounted in its place."""
    from holdall.cli.settings import consent
    from holdall.storage import Mount
    from holdall.storage.paths import STANDARD

    links = consent.links_of(location, options)
    if not links:
        return
    consent.require(consent.for_links(location, links))
    for at, target in links.items():
        if at in STANDARD:
            options["mounts"][at] = Mount(target, writable=True)
        else:
            options["users"] = target


def _warn_if_new(workspace: "Workspace") -> None:
    """A workspace whose folder does not exist yet may be a mistyped name."""
    folder = workspace.root.local_path("")
    is_being_made = click.get_current_context().info_name == "init"
    if folder and not os.path.exists(folder) and not is_being_made and sys.stderr.isatty():
        say(f"There is no folder {folder} yet, so this workspace is new and empty.", err=True)
