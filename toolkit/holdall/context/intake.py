"""What happens to a message as it arrives. It has not been sent yet, so making it smaller now costs no cache."""

from collections.abc import Iterable
from contextlib import suppress

from holdall import clock
from holdall.context import naming, policy, recall
from holdall.context.composer import Composer
from holdall.context.dates import day_of
from holdall.context.items import Item
from holdall.context.meter import media_tokens
from holdall.context.noise import without_noise
from holdall.errors import StorageError
from holdall.events import Event, Offloaded
from holdall.history import Record
from holdall.history.escaping import is_verbatim
from holdall.history.extent import ERASED
from holdall.history.notes import ClearNote, DayNote, Reduction
from holdall.history.preview import preview_file
from holdall.history.redacting import redacted_json
from holdall.history.session import Offload
from holdall.messages import Media, Message, ToolCall
from holdall.workspace import Workspace

_MOST_TOKENS_PER_CHARACTER = 4


class Intake:
    def __init__(self, workspace: Workspace, composer: Composer) -> None:
        self.workspace = workspace
        self.composer = composer
        self.journal = composer.journal
        self._unmasked: dict[tuple[int, str], ToolCall] = {}  # The newest reply's calls, by record number and id.

    def stage(self, message: Message, events: list[Event]) -> Record:
        """Stage a message, with any notes that go before and after it. What there is to report goes to `events`."""
        if message.role == "assistant":
            return self._stage_reply(message)
        if message.role not in ("user", "tool"):
            return self.journal.stage(message)
        if message.role == "user" and not message.synthetic:
            self.note_the_day()
            events += recall.before(message.text, self.workspace, self.composer)

        offload = self._offload(message)
        record = self.journal.stage(message, offload=offload)
        item = self._item_of(record)
        if item.file:
            size = self.journal.meter.count(message.text) if offload else None
            events.append(Offloaded(item.file, size))
        if reduction := self._smaller_form(item, message, events):
            self.journal.stage_note(ClearNote(_why(reduction), {record.number: reduction}))
        return record

    def note_the_day(self) -> None:
        """The system prompt has the first day, and must stay as it is. Each later day comes as a note."""
        state = self.journal.window.state
        timezone = self.workspace.timezone
        today = clock.today(timezone).isoformat()
        if today != (state.day or day_of(state.began, timezone) or today):
            self.journal.stage_note(DayNote(today))

    def as_written(self, call: ToolCall) -> ToolCall | None:
        """An open call before redaction or erasure, if that is known."""
        window = self.journal.window
        reply = window.items[window.last_reply].record
        if "masked" in reply.call:
            is_masked = call.id in reply.call["masked"]
        else:  # The first release did not record which calls it masked.
            is_masked = self.workspace.redact is not None
        if is_masked or ERASED in call.arguments:
            return self._unmasked.get((reply.number, call.id))
        return call

    def _stage_reply(self, reply: Message) -> Record:
        facts = self.composer.replied(reply)
        redact = self.journal.session.redact
        if redact and reply.calls:
            masked = [call for call in reply.calls if redacted_json(call.arguments, redact) != call.arguments]
            facts["masked"] = [call.id for call in masked]
        record = self.journal.stage(reply, facts)
        self._unmasked = {
            (record.number, call.id): call
            for call in reply.calls
            if call.id in facts.get("masked", ()) or ERASED in call.arguments  # The model may write that word itself.
        }
        return record

    def _offload(self, message: Message) -> Offload | None:
        """If the text is too large: a name for its file, a size for its preview, and the tools to suggest."""
        limits = self.composer.limits
        source: str = message.role
        largest = limits.offload_user
        if message.role == "tool":
            names = [call.name for call in self.journal.window.pending if call.id == message.call_id]
            source = names[0] if names else source
            largest = limits.offload_result
        if source == "read_file":
            largest *= 2  # Its pages are sized to fit, and must never be offloaded again.
        text = message.text
        if len(text) * _MOST_TOKENS_PER_CHARACTER > largest and self.journal.meter.count(text) > largest:
            return source, limits.preview, self.composer.prompt.toolbox.built_in_names
        return None

    def _item_of(self, record: Record) -> Item:
        items = reversed(self.journal.window.items)
        return next(item for item in items if item.record is record and not item.is_placeholder)

    def _smaller_form(self, item: Item, arrived: Message, events: list[Event]) -> Reduction | None:
        text = item.original.text
        first_copy = _first_copy(item, self.journal.window.items)
        if first_copy and first_copy.call:
            file = None if is_verbatim(text) else self._side_file(item)
            return Reduction(file, label=naming.describe(first_copy.call), repeats=first_copy.record.number)

        previews = self._attachment_previews(zip(arrived.media, item.original.media, strict=True))
        events += [Offloaded(path, None) for path in previews]
        # What read_file shows is the file itself, down to its last escape code.
        is_output = item.is_bulky and item.call is not None and not item.path and not item.file
        is_noisy = is_output and len(text) - len(without_noise(text)) >= policy.WORTH_TIDYING
        if previews or is_noisy:
            return Reduction(tidied=is_noisy, attachments=previews)
        return None

    def _attachment_previews(self, attachments: Iterable[tuple[Media, Media]]) -> dict[str, str]:
        """Models take images, and PDFs that fit. Anything else is a named file with a preview."""
        limits = self.composer.limits
        tools = self.composer.prompt.toolbox.built_in_names
        redact = self.journal.session.redact or str
        previews = {}
        for arrived, stored in attachments:
            if not arrived.data or not stored.path or arrived.mime.startswith("image/"):
                continue
            most_bytes = self.composer.policy.media_bytes
            fits = media_tokens(arrived) <= limits.offload_user and len(arrived.data) <= most_bytes
            if arrived.mime != "application/pdf" or not fits:
                previews[stored.path] = redact(preview_file(arrived, stored.path, limits.preview, tools))
        return previews

    def _side_file(self, item: Item) -> str | None:
        assert item.call
        label = f"{item.record.number:04}-{item.call.name}"
        with suppress(StorageError):  # The result itself must not be lost for that. The history has it, escaped.
            return self.journal.session.attachments.save_text(item.original.text, label)[0]
        return None


def _first_copy(item: Item, items: list[Item]) -> Item | None:
    """An earlier result that shows the same text whole, if naming its call leaves no doubt which is meant."""
    if not (item.call and item.is_bulky) or item.original.media:
        return None
    text = item.original.text
    since: list[ToolCall] = []
    for earlier in reversed(items[: items.index(item)]):
        if earlier.call is None:
            continue
        is_whole = earlier.is_bulky and not (earlier.reduction and earlier.reduction.preview)
        if earlier.original.text != text:
            since.append(earlier.call)
        elif is_whole and not earlier.original.media:
            # A test that fails, passes and fails again must not be said to give "the same as earlier".
            is_in_doubt = naming.describe(earlier.call) in map(naming.describe, since)
            return None if is_in_doubt else earlier
    return None


def _why(reduction: Reduction) -> str:
    if reduction.repeats:
        return "repeat"
    return "attachment" if reduction.attachments else "noise"
