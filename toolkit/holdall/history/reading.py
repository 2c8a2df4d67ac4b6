"""A part as a reader wants it: who says each line, and which lines are only bookkeeping."""

from bisect import bisect_right

from holdall.history import markdown, markers
from holdall.history.markers import Section
from holdall.history.parts import continuation, is_numbered, part_index, part_path
from holdall.storage import Files
from holdall.storage.paths import HISTORY


def is_part(path: str) -> bool:
    """Whether `path` is where a part of a conversation would be."""
    return is_numbered(path) and path.rsplit("/", 2)[0] == HISTORY


def next_part(files: Files, path: str) -> str | None:
    """The part in which the conversation goes on, if there is one."""
    following = part_path(path.rpartition("/")[0], part_index(path) + 1)
    return following if files.stat(following) else None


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
