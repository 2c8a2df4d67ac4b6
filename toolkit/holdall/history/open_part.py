"""The part that a writer adds to."""

from dataclasses import dataclass

from holdall.errors import HistoryError, NotFound
from holdall.history import markdown, markers
from holdall.history.parts import PART_BYTES, has_marker, part_index, part_path
from holdall.storage import Files, Snapshot


@dataclass(slots=True)
class OpenPart:
    """A part that is being added to. Index 0 stands for a conversation that has no part yet."""

    index: int
    stored: Snapshot | None = None
    lines: int = 0
    staged: bytes = b""

    @property
    def stored_data(self) -> bytes:
        return self.stored.data if self.stored else b""

    @property
    def has_room(self) -> bool:
        return self.index > 0 and len(self.stored_data) + len(self.staged) < PART_BYTES

    def add(self, text: str) -> None:
        self.staged += text.encode()
        self.lines += text.count("\n")


def read_end(files: Files, folder: str, versions: dict[str, str]) -> tuple[OpenPart, int]:
    """The last part, and the number of the last whole record, which may be in an earlier part."""
    last_part = OpenPart(0)
    for path in reversed(versions):
        try:
            data = files.read(path)
        except NotFound:
            continue
        if not last_part.index:
            # With the version that was listed, a write that came between the listing and this read is a conflict.
            last_part = OpenPart(part_index(path), Snapshot(data, versions[path]), data.count(b"\n"))
        numbers = [record.number for record in markdown.parse(data, path, on_damage=lambda _: None)]
        if numbers:
            return last_part, max(numbers)
    if _is_foreign(last_part.stored_data):
        path = part_path(folder, last_part.index)
        raise HistoryError(f"Holdall did not write {path}. Move it away, or give the conversation another name.")
    return last_part, 0


def _is_foreign(data: bytes) -> bool:
    is_torn_header = markers.PREFIX.encode().startswith(data.strip(b"\0 \r\n"))
    return not is_torn_header and not has_marker(data)
