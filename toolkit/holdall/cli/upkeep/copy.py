"""`holdall copy`."""

import os
import sys
from typing import TYPE_CHECKING

import click

from holdall.cli.common import open_workspace, say

if TYPE_CHECKING:
    from holdall.workspace import Workspace


@click.command()
@click.argument("source")
@click.argument("target")
@click.option("--overwrite", is_flag=True, help="Replace files that are different in TARGET.")
def copy(source: str, target: str, overwrite: bool) -> None:
    """Copy the workspace at SOURCE to TARGET, each a path or a URL.

    Run it again after an interruption, or to bring TARGET up to date. It deletes nothing.
    """
    from holdall import upkeep

    here, there = _open(source), _open(target)
    with click.progressbar(length=100, label="Copying", file=sys.stderr) as bar:
        copied = upkeep.copy(
            here,
            there,
            overwrite=overwrite,
            on_progress=lambda done, total: bar.update(100 * done // (total or 1) - bar.pos),
        )
    say(f"Copied {copied.files:,} files, {copied.size:,} bytes. {copied.present:,} were there already.")
    for path, reason in copied.left.items():
        say(f"Not copied: {path}: {reason}.", err=True)
    sys.exit(1 if copied.left else 0)


def _open(place: str) -> "Workspace":
    """As its own holdall.toml sets it up, since that may put history or memory elsewhere."""
    from holdall.cli.settings import config
    from holdall.workspace import Workspace

    path, meta = config.find(place), click.get_current_context().meta
    home = path and config.read(path).values.get("workspace", path.parent)
    if not home or os.path.realpath(home) != os.path.realpath(os.path.expanduser(place)):
        return Workspace(place)
    meta.pop("settings", None)
    meta["workspace"] = place
    return open_workspace()
