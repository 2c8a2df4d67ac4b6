"""Any past model call, rebuilt from the files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from holdall.context.meter import Meter
from holdall.context.policy import room_to_reply
from holdall.context.prompt import arrange, snapshot_path
from holdall.context.window import Window
from holdall.errors import InvalidInput, NotFound
from holdall.history import Record, Session
from holdall.request import Request, ToolSpec


@dataclass(frozen=True, slots=True)
class PastCall:
    """Good until the next one is taken: they share the window."""

    session: Session
    step: int
    """Counted from 1."""
    reply: Record
    since: list[Record]
    """What was recorded since the reply before: results, the user's messages, and decisions with their reasons."""
    window: Window

    def prompt(self) -> tuple[list[str], tuple[ToolSpec, ...]]:
        """The instructions, skills menu and memory of that time, and the tools. An imported reply has none."""
        try:
            saved = json.loads(self.session.files.read(snapshot_path(self.session, str(self.reply.call["prompt"]))))
        except (KeyError, NotFound, ValueError):
            return ["", "", ""], ()
        return saved["system"], tuple(ToolSpec(**spec) for spec in saved["tools"])

    def request(self) -> Request:
        texts, tools = self.prompt()
        self.window.load_media(self.session.attachments)
        tokens, window = self.reply.call.get("tokens", 0), self.reply.call.get("window")
        return Request(
            system=arrange(texts, [item.shown.text for item in self.window.opening]),
            messages=tuple(item.shown for item in self.window.items),
            tools=tools,
            tokens=tokens,
            max_output=window and room_to_reply(window, tokens),
            cache_key=self.session.name,
        )


def past_calls(session: Session) -> Iterator[PastCall]:
    window, since, step = Window(Meter()), list[Record](), 0
    for record in session.records():
        if record.message and record.message.role == "assistant":
            yield PastCall(session, step := step + 1, record, since, window)
            since = []
        else:
            since.append(record)
        if record.note and record.note.kind == "revision":  # it may bring back what had left the window
            window.restart(record, session.records())
        else:
            window.apply(record)


def past_request(session: Session, step: int) -> Request:
    """What the model was sent at a step, counted from 1, before any middleware changed it."""
    for call in past_calls(session):
        if call.step == step:
            return call.request()
    raise InvalidInput(f"The conversation {session.name!r} has no step {step}.")
