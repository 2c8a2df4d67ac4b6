"""A part as a reader wants it: who says each line, and which lines are only bookkeeping."""

import json
from bisect import bisect_right

from holdall.errors import HoldallError
from holdall.history import markdown, markers
from holdall.history.markers import Section
from holdall.history.parts import continuation, is_numbered, part_index, part_path, read_part, whole_records
from holdall.messages import ToolCall
from holdall.storage import Files
from holdall.storage.paths import HISTORY, RESULTS, normalise, within

_READ_FILE = "read_file"


def is_part(path: str) -> bool:
    """Whether `path` is where a part of a conversation would be."""
    return is_numbered(path) and path.rsplit("/", 2)[0] == HISTORY


def next_part(files: Files, path: str) -> str | None:
    """The part in which the conversation goes on, if there is one."""
    following = part_path(path.rpartition("/")[0], part_index(path) + 1)
    return following if files.stat(following) else None


def pages_read_back(files: Files, path: str, data: bytes) -> list[range]:
    """The lines of each page in a part that `read_file` only copied from the history or from an offloaded result."""
    messages = [(record, record.message) for record in whole_records(data, path) if record.message]
    calls: dict[str | None, ToolCall] = {}
    if messages and messages[0][1].role == "tool":
        calls = _calls_in_part_before(files, path)
    pages = []
    for record, message in messages:
        calls |= {call.id: call for call in message.calls}
        call = calls.get(message.call_id)
        if call and not message.is_error and _reads_back(files, call):
            pages.append(range(record.line + 1, record.end + 1))
    return pages


def _calls_in_part_before(files: Files, path: str) -> dict[str | None, ToolCall]:
    records = read_part(files, part_path(path.rpartition("/")[0], part_index(path) - 1))
    return {call.id: call for record in records if record.message for call in record.message.calls}


def _reads_back(files: Files, call: ToolCall) -> bool:
    """Once its source has been deleted, a page is the only copy."""
    if call.name != _READ_FILE:
        return False
    try:
        source = normalise(str(json.loads(call.arguments)["file_path"]))
        return (within(source, HISTORY) or within(source, RESULTS)) and files.stat(source) is not None
    except (HoldallError, ValueError, KeyError, TypeError, RecursionError):
        return False


class PartOutline:
    """What each line of a part is. Lines are counted from 1, as in the file."""

    def __init__(self, text: str, path: str) -> None:
        self.bookkeeping: set[int] = set()
        """The lines that hold a comment for the program, and nothing that was said."""
        self._starts: list[int] = []
        self._speakers: list[str] = []
        self._tool_names: dict[str | None, str] = {}
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        speaker = ""
        for section in markers.sections(text):
            if section.kind:
                self.bookkeeping.add(section.line)
            if section.kind not in markdown.INNER_KINDS:
                speaker = self._record_speaker(section)
            self._starts.append(section.line)
            self._speakers.append(self._call(section) if section.kind == "call" else speaker)
        if text.endswith(continuation(part_index(path) + 1)):
            self.bookkeeping.add(text.count("\n"))

    def speaker(self, line: int) -> str:
        """Such as "user", "assistant", "call of fetch", "result of fetch" or "handoff". Empty between records."""
        return self._speakers[bisect_right(self._starts, line) - 1]

    def _record_speaker(self, section: Section) -> str:
        if section.kind in ("", "part", "end"):
            return ""
        if section.kind not in markdown.ROLES:
            return section.kind.replace("_", " ")
        values = _values(section)
        if section.kind == "tool":
            outcome = "error" if values.get("is_error") else "result"
            # The call may be in the part before this one.
            tool = self._tool_names.get(values.get("call_id")) or values.get("name") or "a tool"
            return f"{outcome} of {tool}"
        if values.get("synthetic"):
            return "Holdall"
        return section.kind

    def _call(self, section: Section) -> str:
        values = _values(section)
        name = values.get("name", "a tool")
        self._tool_names[values.get("id")] = name
        return f"call of {name}"


def _values(section: Section) -> dict[str, str]:
    try:
        return section.values()
    except (ValueError, TypeError, RecursionError):
        return {}
