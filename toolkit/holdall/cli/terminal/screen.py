"""What chat shows: finished lines scroll, and below them are the text under way and the status."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.padding import Padding
from rich.segment import Segment, SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from holdall import events
from holdall.cli.agents.options import ask_to_run
from holdall.cli.agents.turns import describe
from holdall.cli.common import printable
from holdall.cli.terminal.markdown import Stream, render


class _Console(Console):
    """Rich's own locks let a print overtake a redraw, which then erases the wrong lines."""

    drawing = threading.RLock()

    def print(self, *objects: Any, **options: Any) -> None:
        with self.drawing:
            super().print(*objects, **options)


class Screen:
    def __init__(self, status: Callable[[], str]) -> None:
        self.console = _Console(markup=False, emoji=False, highlight=False)
        self._status, self._stream, self._spinner = status, Stream(), Spinner("dots")
        self._live: Live | None = None
        self._spaced, self._streamed = True, False

    def say(self, text: str = "", style: str = "", *, one_line: bool = False) -> None:
        body = printable(text).lstrip(" ")
        line = Text(body, style, no_wrap=one_line, overflow="ellipsis" if one_line else "fold")
        self.console.print(
            Padding.indent(line, 2) if text.startswith(" ") else line, no_wrap=one_line, overflow=line.overflow
        )
        self._spaced = not text

    def space(self) -> None:
        if not self._spaced:
            self.say()

    def markdown(self, source: str) -> None:
        if source and (lines := render(source, self.console)):
            self.space()
            # Uncropped: the terminal folds a long line of code, and so it is copied as one.
            self.console.print(SegmentLines([*lines, []], new_lines=True), crop=False)

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.TextDelta):
            self._streamed = True
            with self.console.drawing:
                self.markdown(self._stream.add(event.text))
        elif isinstance(event, events.Replied | events.Retrying):
            self._end_text()
            if isinstance(event, events.Replied) and not self._streamed:  # a model that does not stream
                self.markdown(event.message.text)
            self._streamed = False
        if line := describe(event):
            self.say(*line, one_line=isinstance(event, events.ToolCalled))

    def ask(self, command: str) -> bool:
        self._rest()
        try:
            return ask_to_run(command)
        finally:
            self._work()

    @contextmanager
    def working(self) -> Iterator[None]:
        self._streamed = False
        self._work()
        try:
            yield
        finally:
            self._rest()
            self._end_text()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Never taller than the terminal, or what scrolled off could not be erased.
        lines = render(self._stream.preview(), console)[-max(console.height - 4, 1) :]
        lines = [Segment.adjust_line_length(line, options.max_width, pad=False) for line in lines]
        yield SegmentLines([*[[]] * (not self._spaced), *lines, *[[]] * bool(lines)], new_lines=True)
        frame = self._spinner.render(console.get_time())
        yield Text(f"{frame} {printable(self._status())} · Ctrl-C stops", "dim", no_wrap=True, overflow="ellipsis")

    def _end_text(self) -> None:
        with self.console.drawing:
            rest, self._stream = self._stream.rest(), Stream()
            self.markdown(rest)

    def _work(self) -> None:
        _echo(False)
        self._live = Live(self, console=self.console, transient=True, auto_refresh=False)
        self._live.start(refresh=True)
        threading.Thread(target=self._redraw, args=[self._live], daemon=True).start()

    def _redraw(self, live: Live) -> None:
        while live.is_started:
            time.sleep(0.08)
            with self.console.drawing:
                if live.is_started:
                    live.refresh()

    def _rest(self) -> None:
        with self.console.drawing:
            if self._live:
                self._live.stop()
        _echo(True)


def _echo(on: bool) -> None:
    """Keys typed during a turn wait for the next prompt, and do not tear the live lines."""
    if sys.platform != "win32":
        import termios

        mode = termios.tcgetattr(sys.stdin)
        mode[3] = mode[3] | termios.ECHO if on else mode[3] & ~termios.ECHO
        termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
