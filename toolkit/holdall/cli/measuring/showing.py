"""What `inspect` and `replay` both show."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from holdall.cli.common import literal, say

if TYPE_CHECKING:
    from holdall.inspection import Timeline

ROWS = 40
"""A longer table is shortened."""
_GAUGE_WIDTH = 10


def _check_page(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    if path is None:
        return None
    if not path.parent.is_dir():
        raise click.BadParameter(f"There is no folder {literal(str(path.parent))}.")
    has_content = path.is_file() and path.stat().st_size > 0
    if has_content and path.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"{literal(str(path))} exists and is not an .html file, so it is left as it is.")
    return path


html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_check_page,
    help="Also write a page with a chart and every step's contents.",
)


def save_page(path: Path, *timelines: "Timeline") -> None:
    from holdall.inspection import write_page

    write_page(path, *timelines)
    say(f"\nWrote {path}. It holds the conversation's text: take care whom you give it to.", err=True)


def gauge(tokens: int, window: int) -> str:
    filled = min(round(_GAUGE_WIDTH * tokens / window), _GAUGE_WIDTH)
    return ("█" * filled).ljust(_GAUGE_WIDTH, "·")
