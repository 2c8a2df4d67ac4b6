"""What chat shows: finished lines scroll, and below them are the text under way and the status."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.live import Live
from rich.padding import Padding
from rich.segment import Segment, SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from holdall import events
from holdall.cli.agents.approval import ask_to_run
from holdall.cli.agents.reporting import describe
from holdall.cli.common import printable
from holdall.cli.terminal.markdown import PREVIEW_CHARACTERS, Stream, render

_REDRAW_SECONDS = 0.08
_ROWS_KEPT_FREE = 4
"""For the status line and the blank rows around the text under way."""
_REASONING_STYLE = "dim italic"


class _Console(Console):
    """Rich's own locks let a print overtake a redraw, which then erases the wrong lines."""

    drawing = threading.RLock()

    def print(self, *objects: Any, **options: Any) -> None:
        with self.drawing:
            super().print(*objects, **options)


class Screen:
    def __init__(self, status: Callable[[], str]) -> None:
        self._console = _Console(markup=False, emoji=False, highlight=False)
        self._status = status
        self._spinner = Spinner("dots")
        self._live: Live | None = None
        self._reply = Stream()
        self._reasoning = ""  # Its last line, until that is finished.
        self._was_streamed = False
        self._ends_in_blank_line = True

    def say(self, text: str = "", style: str = "", *, one_line: bool = False) -> None:
        """Print plain text. If it starts with a space, all its rows are indented."""
        line = Text(printable(text).lstrip(" "), style, no_wrap=one_line, overflow="ellipsis" if one_line else "fold")
        shown: RenderableType = line
        if text.startswith(" "):
            shown = Padding.indent(line, 2)
        self._console.print(shown, no_wrap=one_line, overflow=line.overflow)
        self._ends_in_blank_line = not text

    def space(self) -> None:
        """Leave a blank line, unless there is one."""
        if not self._ends_in_blank_line:
            self.say()

    def markdown(self, source: str) -> None:
        if not source:
            return
        lines = render(source, self._console)
        if lines:
            self.space()
            # The terminal itself folds a long line of code, so that it can be copied as one line.
            self._console.print(SegmentLines([*lines, []], new_lines=True), crop=False)

    def show(self, event: events.Event) -> None:
        with self._console.drawing:
            match event:
                case events.ReasoningDelta(text):
                    self._add_reasoning(text)
                case events.TextDelta(text):
                    self._end_reasoning()
                    self._was_streamed = True
                    self.markdown(self._reply.add(text))
                case events.Replied(message) if not self._was_streamed:
                    self._end_reply()
                    self.markdown(message.text)
                case events.Replied() | events.Retrying():
                    self._end_reply()
        line = describe(event)
        if line:
            self.say(line.text, line.colour, one_line=isinstance(event, events.ToolCalled))

    def ask(self, command: str) -> bool:
        self._stop_live_lines()
        try:
            return ask_to_run(command)
        finally:
            self._start_live_lines()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Show the spinner, and any text under way, during this block."""
        self._start_live_lines()
        try:
            yield
        finally:
            self._stop_live_lines()
            self._end_reply()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """The live lines. They are never taller than the terminal, since what scrolls off cannot be erased."""
        if self._reasoning:
            reasoning = Text(printable(self._reasoning[-PREVIEW_CHARACTERS:]), _REASONING_STYLE)
            lines = console.render_lines(reasoning, options, pad=False)
        else:
            lines = render(self._reply.preview(), console)
        most_rows = max(console.height - _ROWS_KEPT_FREE, 1)
        rows = [Segment.adjust_line_length(line, options.max_width, pad=False) for line in lines[-most_rows:]]
        if rows:
            rows.append([])
        if not self._ends_in_blank_line:
            rows.insert(0, [])
        yield SegmentLines(rows, new_lines=True)

        frame = self._spinner.render(console.get_time())
        yield Text(f"{frame} {printable(self._status())} · Ctrl-C stops", "dim", no_wrap=True, overflow="ellipsis")

    def _add_reasoning(self, text: str) -> None:
        finished, line_break, self._reasoning = (self._reasoning + text).rpartition("\n")
        if line_break:
            self.say(finished.removesuffix("\r"), _REASONING_STYLE)

    def _end_reasoning(self) -> None:
        if self._reasoning:
            self._add_reasoning("\n")

    def _end_reply(self) -> None:
        with self._console.drawing:
            self._end_reasoning()
            rest = self._reply.rest()
            self._reply = Stream()
            self._was_streamed = False
            self.markdown(rest)

    def _start_live_lines(self) -> None:
        _echo_keys(False)
        self._live = Live(self, console=self._console, transient=True, auto_refresh=False)
        self._live.start(refresh=True)
        threading.Thread(target=self._redraw, args=[self._live], daemon=True).start()

    def _redraw(self, live: Live) -> None:
        while live.is_started:
            time.sleep(_REDRAW_SECONDS)
            with self._console.drawing:
                if live.is_started:
                    live.refresh()

    def _stop_live_lines(self) -> None:
        with self._console.drawing:
            if self._live:
                self._live.stop()
        _echo_keys(True)


def _echo_keys(on: bool) -> None:
    """With the echo off, keys typed during a turn wait for the next prompt, and do not tear the live lines."""
    if sys.platform != "win32":
        import termios
        import tty

        mode = termios.tcgetattr(sys.stdin)
        if on:
            mode[tty.LFLAG] |= termios.ECHO
        else:
            mode[tty.LFLAG] &= ~termios.ECHO
        termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
