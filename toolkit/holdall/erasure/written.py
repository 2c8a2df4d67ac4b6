"""Which files under /files have a text because the agent put it there. The others are a person's own."""

from contextlib import suppress

from holdall.erasure.matching import Eraser
from holdall.errors import Forbidden, InvalidInput
from holdall.formats.arguments import as_object
from holdall.history.parts import whole_records
from holdall.messages import ToolCall
from holdall.storage.paths import FILES, normalise, within

_NEW_TEXT = {"write_file": "content", "edit_file": "new_string"}
"""The argument that holds what each tool writes."""


class AgentsWrites:
    """Give it the parts of the histories in order, before the text is taken out of them."""

    def __init__(self, eraser: Eraser) -> None:
        self.paths: set[str] = set()
        self._eraser = eraser
        self._unanswered: dict[str | None, str] = {}  # The path that each call would write the text to, by its id.

    def read(self, data: bytes, path: str, *, may_hold_text: bool) -> None:
        may_write_it = may_hold_text and any(tool.encode() in data for tool in _NEW_TEXT)
        if not may_write_it and not self._unanswered:
            return
        messages = [record.message for record in whole_records(data, path) if record.message]
        for message in messages:
            target = self._unanswered.pop(message.call_id, None)
            if target and not message.is_error:
                self.paths.add(target)
            for call in message.calls:
                self._take_call(call)

    def _take_call(self, call: ToolCall) -> None:
        self._unanswered.pop(call.id, None)
        if call.name not in _NEW_TEXT:
            return
        arguments = as_object(call.arguments)
        is_written = self._eraser.occurrences(str(arguments.get(_NEW_TEXT[call.name], "")))
        was_there = self._eraser.occurrences(str(arguments.get("old_string", "")))
        with suppress(InvalidInput, Forbidden):
            target = normalise(str(arguments.get("file_path", "")))
            if is_written and not was_there and within(target, FILES):
                self._unanswered[call.id] = target
