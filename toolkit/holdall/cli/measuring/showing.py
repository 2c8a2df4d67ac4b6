"""What these commands show alike."""

from collections.abc import Callable, Sequence
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from holdall.cli.common import literal, say

if TYPE_CHECKING:
    from holdall.inspection import Timeline

ROWS = 40
"""A longer table is shortened."""
_GAUGE_WIDTH = 10
_EVENLY_SPACED = 10

_Step = TypeVar("_Step")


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


def steps_to_list(steps: Sequence[_Step], has_events: Callable[[_Step], bool]) -> Sequence[_Step]:
    """All the steps of a short conversation. Of a long one: some from start to end, and the latest with events."""
    if len(steps) <= ROWS:
        return steps
    chosen = {*range(0, len(steps), ceil(len(steps) / _EVENLY_SPACED)), len(steps) - 1}
    eventful = [index for index, step in enumerate(steps) if has_events(step)]
    chosen.update(eventful[-(ROWS - len(chosen)) :])
    say(f"{len(chosen)} of {len(steps):,} steps, with the latest events. --json and --html have them all.")
    return [steps[index] for index in sorted(chosen)]


def gauge(tokens: int, window: int) -> str:
    filled = min(round(_GAUGE_WIDTH * tokens / window), _GAUGE_WIDTH)
    return ("█" * filled).ljust(_GAUGE_WIDTH, "·")


def percent(share: float | None, digits: int = 0) -> str:
    return "-" if share is None else f"{share:.{digits}%}"
