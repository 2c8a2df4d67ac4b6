"""Any past model call, rebuilt from the files."""

from collections.abc import Iterator
from dataclasses import dataclass

from holdall.context.meter import Meter
from holdall.context.policy import room_to_reply
from holdall.context.prompt import system_prompt
from holdall.context.snapshots import Snapshot, Snapshots
from holdall.context.window import Window
from holdall.errors import InvalidInput
from holdall.history import Record, Session
from holdall.history.notes import RestartNote, read_note
from holdall.request import Request


@dataclass(frozen=True, slots=True)
class PastCall:
    """It is valid until the next one is taken, because they share the window."""

    session: Session
    step: int
    """Counted from 1."""
    reply: Record
    since: list[Record]
    """What was recorded since the reply before: results, the user's messages, and decisions with their reasons."""
    window: Window
    snapshots: Snapshots

    def prompt(self) -> Snapshot:
        """The instructions, skills menu, memory and tools of that time. An imported reply has none."""
        return self.snapshots.load(self.reply.call.get("prompt"))

    def request(self) -> Request:
        prompt = self.prompt()
        self.window.load_media(self.session.attachments)
        tokens = self.reply.call.get("tokens", 0)
        window_size = self.reply.call.get("window")
        return Request(
            system=system_prompt(prompt.sections, self.window),
            messages=tuple(item.shown for item in self.window.items),
            tools=prompt.tools,
            tokens=tokens,
            max_output=window_size and room_to_reply(window_size, tokens),
            cache_key=self.session.name,
        )


def past_calls(session: Session) -> Iterator[PastCall]:
    """Each model call of a conversation, in order."""
    window = Window(Meter())
    snapshots = Snapshots(session)
    since: list[Record] = []
    all_records: list[Record] = []  # Read only if the conversation has a revision.
    step = 0
    for record in session.records():
        if record.message and record.message.role == "assistant":
            step += 1
            yield PastCall(session, step, record, since, window, snapshots)
            since = []
        else:
            since.append(record)
        note = read_note(record.note)
        if isinstance(note, RestartNote) and note.kind == "revision":  # It may bring back what had left the window.
            all_records = all_records or list(session.records())
            window.restart(record, note, all_records)
        else:
            window.apply(record)


def past_request(session: Session, step: int) -> Request:
    """What the model was sent at a step, counted from 1, before any middleware changed it."""
    for call in past_calls(session):
        if call.step == step:
            return call.request()
    raise InvalidInput(f"The conversation {session.name!r} has no step {step}.")
