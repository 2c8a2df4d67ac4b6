"""What all commands share: choosing the workspace, and printing safely."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from holdall.errors import HoldallError

if TYPE_CHECKING:
    from holdall.workspace import Workspace

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Failure(click.ClickException):
    def __init__(self, error: HoldallError) -> None:
        super().__init__(printable(str(error)))


def _remember_workspace(context: click.Context, _: click.Parameter, value: str | None) -> None:
    if value:
        context.meta["workspace"] = value


workspace_option = click.option(
    "-w",
    "--workspace",
    metavar="PATH|URL",
    expose_value=False,
    callback=_remember_workspace,
    help="The workspace. By default HOLDALL_WORKSPACE, or this folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def open_workspace(**settings: Any) -> "Workspace":
    """The workspace that `-w` names, before or after the command."""
    from holdall.workspace import Workspace

    return Workspace(click.get_current_context().meta.get("workspace"), **settings)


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
