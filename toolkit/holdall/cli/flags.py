"""The options that many commands take, before or after the command's name."""

import os
import shlex
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


class Count(click.IntRange):
    name = "whole number"


COUNT: dict[str, Any] = {"type": Count(1), "metavar": "N"}


def kept_option(*names: str, **attributes: Any) -> Callable[[Command], Command]:
    """An option that goes to the context's `meta`, if it is given, and not to the command's function."""
    return click.option(*names, expose_value=False, callback=_keep, **attributes)


def _keep(context: click.Context, option: click.Parameter, value: object) -> None:
    if value == "" and option.name == "user":  # an unset shell variable must not pool people in the shared space
        raise click.BadParameter("A user's id cannot be empty.")
    if value not in (None, "", ()):
        context.meta[str(option.name)] = value


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
config_option = kept_option(
    "--config", type=click.Path(), metavar="FILE", help="Use and trust this holdall.toml. By default HOLDALL_CONFIG."
)
location_option = kept_option(
    "-w",
    "--workspace",
    type=click.Path(),
    metavar="PATH|URL",
    help="The workspace. By default HOLDALL_WORKSPACE, or this folder.",
)
_user_option = kept_option("--user", metavar="ID", help="Work in this user's own space. By default HOLDALL_USER.")
_shared_option = kept_option("--shared", is_flag=True, default=None, help="Work outside all users' spaces.")


def workspace_option(command: Command) -> Command:
    """Which workspace, and whose space in it. A command for which users make no difference takes `location_option`."""
    return location_option(_user_option(_shared_option(command)))


def chosen_workspace() -> str | None:
    """What `-w` names, or else the environment."""
    return click.get_current_context().meta.get("workspace") or os.environ.get("HOLDALL_WORKSPACE")


def workspace_location(file: Mapping[str, Any]) -> str:
    """The chosen workspace, or else the one in the settings from holdall.toml, or else this folder."""
    return chosen_workspace() or file.get("workspace") or "."


def chosen_user() -> str | None:
    """Whom `--user` names, or else the environment. None with `--shared`."""
    meta = click.get_current_context().meta
    if meta.get("shared"):
        if "user" in meta:
            raise click.UsageError("Give --user or --shared, not both.")
        return None
    return meta.get("user") or os.environ.get("HOLDALL_USER") or None


def command_line() -> str:
    """The start of a command that reaches the same workspace."""
    meta = click.get_current_context().meta
    words = ["holdall"]
    for key, flag in (("config", "--config"), ("workspace", "-w"), ("user", "--user")):
        if key in meta:
            words += [flag, meta[key]]
    if meta.get("shared"):
        words.append("--shared")

    if os.name == "nt":
        from subprocess import list2cmdline

        return list2cmdline(words)
    return shlex.join(words)
