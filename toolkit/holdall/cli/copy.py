"""`holdall copy`."""

import sys

import click

from holdall.cli.common import say


@click.command()
@click.argument("source")
@click.argument("target")
@click.option("--overwrite", is_flag=True, help="Replace files that are different in TARGET.")
def copy(source: str, target: str, overwrite: bool) -> None:
    """Copy the workspace at SOURCE to TARGET, each a path or a URL.

    Run it again after an interruption, or to bring TARGET up to date. It deletes nothing.
    """
    from holdall import upkeep
    from holdall.workspace import Workspace

    with click.progressbar(length=100, label="Copying", file=sys.stderr) as bar:
        copied = upkeep.copy(
            Workspace(source),
            Workspace(target),
            overwrite=overwrite,
            on_progress=lambda done, total: bar.update(100 * done // (total or 1) - bar.pos),
        )
    say(f"Copied {copied.files:,} files, {copied.size:,} bytes. {copied.present:,} were there already.")
    for path, reason in copied.left.items():
        say(f"Not copied: {path}: {reason}.", err=True)
    sys.exit(1 if copied.left else 0)
