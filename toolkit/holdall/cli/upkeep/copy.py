"""`holdall copy`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from holdall.cli.common import chosen_user, counted, open_workspace, say
from holdall.errors import NotFound

if TYPE_CHECKING:
    from holdall.workspace import Workspace


@click.command()
@click.argument("source")
@click.argument("target")
@click.option("--user", metavar="ID", help="Copy only this user's own files, as a workspace of their own.")
@click.option("--overwrite", is_flag=True, help="Replace files that are different in TARGET.")
def copy(source: str, target: str, user: str | None, overwrite: bool) -> None:
    """Copy the workspace at SOURCE to TARGET, each a path or a URL.

    Run it again after an interruption, or to bring TARGET up to date. It deletes nothing.
    """
    from holdall import upkeep

    here = _open(source)
    user = user or chosen_user()
    if user is not None:
        if user not in here.users():
            raise NotFound(f"{here.root.url} has no user {user!r}. `holdall users list` shows those there are.")
        here = here.user(user)
        say(f"Copying only what belongs to the user {user}.", err=True)
    there = _open(target)
    with click.progressbar(length=100, label="Copying", file=sys.stderr) as bar:

        def show_progress(done: int, total: int) -> None:
            percent = 100 * done // max(total, 1)
            if percent > bar.pos:
                bar.update(percent - bar.pos)

        copied = upkeep.copy(here, there, overwrite=overwrite, on_progress=show_progress)
    say(f"Copied {counted(copied.files, 'file')}, {copied.size:,} bytes. {copied.present:,} were there already.")
    for path, reason in copied.left.items():
        say(f"Not copied: {path}: {reason}.", err=True)
    sys.exit(1 if copied.left else 0)


def _open(place: str) -> "Workspace":
    """As its own holdall.toml sets it up, since that may put history or memory elsewhere."""
    from holdall.workspace import Workspace

    if not _has_own_settings(place):
        return Workspace(place)
    meta = click.get_current_context().meta
    meta.pop("settings", None)
    meta["workspace"] = place
    return open_workspace(whole=True)


def _has_own_settings(place: str) -> bool:
    from holdall.cli.settings import config

    path = config.find(place)
    if not path:
        return False
    home: str | Path = config.read(path).values.get("workspace", path.parent)
    return os.path.realpath(home) == os.path.realpath(os.path.expanduser(place))
