"""What all commands share: choosing the workspace, and printing safely."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from holdall.workspace import Workspace

Command = TypeVar("Command", bound=Callable[..., Any])

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


class Count(click.IntRange):
    name = "whole number"


COUNT: dict[str, Any] = {"type": Count(1), "metavar": "N"}


def kept_option(*names: str, **attributes: Any) -> Callable[[Command], Command]:
    """An option that goes to the context's `meta`, if it is given, and not to the command's function."""

    def keep(context: click.Context, option: click.Parameter, value: object) -> None:
        if value not in (None, "", ()):
            context.meta[str(option.name)] = value

    return click.option(*names, expose_value=False, callback=keep, **attributes)


workspace_option = kept_option(
    "-w",
    "--workspace",
    type=click.Path(),
    metavar="PATH|URL",
    help="The workspace. By default HOLDALL_WORKSPACE, or this folder.",
)
config_option = kept_option(
    "--config", type=click.Path(), metavar="FILE", help="Use and trust this holdall.toml. By default HOLDALL_CONFIG."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def chosen_workspace() -> str | None:
    """What `-w` names, before or after the command, or else the environment."""
    return click.get_current_context().meta.get("workspace") or os.environ.get("HOLDALL_WORKSPACE")


def command_line() -> str:
    """The start of a command that reaches the same workspace."""
    meta = click.get_current_context().meta
    flags = {"config": "--config", "workspace": "-w"}
    return "holdall" + "".join(f" {flag} {shlex.quote(meta[key])}" for key, flag in flags.items() if key in meta)


def settings(*, for_agent: bool = False, look_here: bool = True) -> dict[str, Any]:
    """The keys of the user's own holdall.toml, and over them those of the file that is named or found."""
    from pathlib import Path

    from holdall.cli.settings import config, trust

    meta = click.get_current_context().meta
    if "settings" not in meta or for_agent > meta["settings"][0]:
        own, named = config.home() / config.NAME, meta.get("config") or os.environ.get("HOLDALL_CONFIG")
        values = config.read(own).values if os.path.isfile(own) else {}
        if named:
            values |= config.read(Path(named)).values
        elif (found := trust.found(look_here)) and found.path != own and (found.content or "workspace" not in values):
            trust.require_consent(found, for_agent=for_agent)
            values |= found.values
        meta["settings"] = for_agent, values
    return dict(meta["settings"][1])


def open_workspace(**given: Any) -> "Workspace":
    """The chosen workspace, as holdall.toml sets it up. The `given` mounts and skill sources add to the file's."""
    from dataclasses import replace

    from holdall.skills import SkillSources
    from holdall.storage import Mount
    from holdall.workspace import Workspace

    file = settings()
    mounts = {at: Mount(**table) for at, table in file.get("mounts", {}).items()} | given.pop("mounts", {})
    skills = SkillSources(**file.get("skills", {}))
    if more := given.pop("skills", None):
        skills = replace(skills, extra=(*skills.extra, *more.extra), home=skills.home or more.home)
    given = {key: file[key] for key in ("storage_options", "memory") if key in file} | given
    workspace = Workspace(chosen_workspace() or file.get("workspace"), mounts=mounts, skills=skills, **given)
    folder, making = workspace.root.local_path(""), click.get_current_context().info_name == "init"
    if folder and not (making or os.path.exists(folder)) and sys.stderr.isatty():  # it may be mistyped
        say(f"There is no folder {folder} yet, so this workspace is new and empty.", err=True)
    return workspace


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def brief(text: str, most: int) -> str:
    line = " ".join(text[: most * 4].split())
    return line if len(line) <= most and len(text) <= most * 4 else line[: most - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def literal(text: str) -> str:
    """`text` on one line, with every invisible character spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def printable(text: str) -> str:
    """`text` with nothing left that a terminal would act on."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def say_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2, default=str)
    click.echo(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns. Numbers go to the right; the last column is not padded."""
    cells = [
        list(header),
        *([f"{c:,}" if isinstance(c, int) else " ".join(str(c).split()) for c in row] for row in rows),
    ]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    numeric = [all(row[column].replace(",", "").isdigit() for row in cells[1:]) for column in range(len(header))]
    for row in cells:
        padded = (c.rjust(w) if right else c.ljust(w) for c, w, right in zip(row, widths, numeric, strict=True))
        say("  ".join(padded).rstrip())
