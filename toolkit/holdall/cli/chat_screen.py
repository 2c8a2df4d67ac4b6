"""What chat shows: finished lines scroll, and below them are the text under way and the status."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.segment import Segment, SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from holdall import events
from holdall.cli.agent import ask_to_run
from holdall.cli.chat_markdown import Stream, render
from holdall.cli.common import printable
from holdall.cli.turns import describe


class Screen:
    def __init__(self, status: Callable[[], str]) -> None:
        self.console = Console(markup=False, emoji=False, highlight=False)
        self.unfinished: list[str] = []
        """The pieces of a reply that is not stored yet."""
        self._status, self._stream, self._spinner = status, Stream(), Spinner("dots")
        self._live: Live | None = None
        self._spaced = True

    def say(self, text: str = "", style: str = "", *, one_line: bool = False) -> None:
        line = Text(printable(text), style)
        self.console.print(line, no_wrap=one_line, overflow="ellipsis" if one_line else "fold")
        self._spaced = not text

    def space(self) -> None:
        if not self._spaced:
            self.say()

    def markdown(self, source: str) -> None:
        if lines := render(source, self.console):
            self.space()
            # Uncropped: the terminal folds a long line of code, and so it is copied as one.
            self.console.print(SegmentLines([*lines, []], new_lines=True), crop=False)

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.TextDelta):
            self.unfinished.append(event.text)
            for finished in self._stream.add(event.text):
                self.markdown(finished)
        elif isinstance(event, events.Replied | events.Retrying):
            self._end_text()
            if isinstance(event, events.Replied) and not self.unfinished:  # a model that does not stream
                self.markdown(event.message.text)
            self.unfinished = []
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
        self.unfinished = []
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
        rest, self._stream = self._stream.rest(), Stream()
        self.markdown(rest)

    def _work(self) -> None:
        _echo(False)
        self._live = Live(self, console=self.console, transient=True, refresh_per_second=10)
        self._live.start(refresh=True)

    def _rest(self) -> None:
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
