"""Branching and renaming. Both copy a conversation, with its subagents', into folders of another name."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from holdall.errors import Conflict, HoldallError, InvalidInput, NotFound
from holdall.history import inventory, markdown, markers
from holdall.history.inventory import Conversation
from holdall.history.names import find_folder, session_name
from holdall.history.parts import part_index, parts_among
from holdall.history.pointers import blocks, find_pointers, folders_in, repointed, without_lines
from holdall.history.records import Note, Record, stamp
from holdall.history.turns import first_record_after
from holdall.storage import Files, Info
from holdall.storage.paths import HANDOFF_FILE, HISTORY, LEDGERS, MEMORIES, RESULTS, within
from holdall.storage.types import Data

logger = logging.getLogger("holdall")


@dataclass(slots=True)
class _Copy:
    source: Conversation
    target: Conversation
    parent: str | None
    parts: dict[str, bytes]
    """What to store of each part, by its path in the source."""
    others: list[Info]


@dataclass(frozen=True, slots=True)
class BranchedNote:
    """Ends what a branch took over. Its time makes the branch the latest conversation."""

    origin: str

    def stored(self) -> Note:
        return Note("branched", {"from": self.origin})


def branch(files: Files, folder: str, name: str, turns: int | None) -> None:
    if turns is not None and turns < 0:
        raise InvalidInput(f"A branch keeps 0 or more turns, not {turns}.")
    source = inventory.relisted(files, Conversation(folder.rpartition("/")[2]))
    copy = _whole_copy(files, source, name, parent=None)
    records = [record for path, data in copy.parts.items() for record in markdown.parse(data, path, logger.warning)]
    cut = None if turns is None else first_record_after(records, turns)
    if cut:
        records = records[: records.index(cut)]
        _cut_before(copy, cut)
    copies = [copy]
    for member in copies:  # The list grows as it is walked.
        copies += _subagent_copies(files, member, waiting_too=not cut)
    note = BranchedNote(source.name).stored()
    number = max((record.number for record in records), default=0) + 1
    last_part = next(reversed(copy.parts))
    copy.parts[last_part] = (
        copy.parts[last_part].rstrip() + b"\n\n" + markdown.render(number, stamp(time.time()), note, {}).encode()
    )
    with _making(files, copies) as folders:
        if cut:
            _write_handoff(files, copy.target, records, folders)


def rename(files: Files, folder: str, name: str) -> None:
    stored = inventory.find_conversations(files)
    heads = [conversation for conversation in stored if conversation.history == folder]
    if not heads:
        raise NotFound(f"There is no conversation named {session_name(folder)!r}.")
    family = next(inventory.families(stored, heads))
    with inventory.holding(files, family):
        new_names = {family[0].name: name}
        copies = []
        for member in family:
            parent = new_names.get(member.parent or "", member.parent)
            new_names.setdefault(member.name, _child_name(member, parent or ""))
            copies.append(_whole_copy(files, inventory.relisted(files, member), new_names[member.name], parent))
        with _making(files, copies) as folders:
            pass
        others = [info for other in stored if other.folder not in folders for info in other.files]
        _repoint(files, [*others, *files.walk(MEMORIES), *files.walk(LEDGERS)], folders)
        for member in reversed(family):
            inventory.remove(files, member)


def _whole_copy(files: Files, source: Conversation, name: str, parent: str | None) -> _Copy:
    parts = {info.path: files.read(info.path) for info in parts_among(files, source.numbered)}
    others = [info for info in inventory.own_files(files, source) if info.path not in parts]
    others = [info for info in others if not info.path.startswith(f"{source.history}/.cancel")]
    return _Copy(source, Conversation(find_folder(files, name)), parent, parts, others)


def _cut_before(copy: _Copy, record: Record) -> None:
    """Leave out a record, all that follows it, and the files that only those name."""
    kept = {path: data for path, data in copy.parts.items() if part_index(path) < part_index(record.path)}
    lines = copy.parts[record.path].splitlines(keepends=True)
    kept[record.path] = b"".join(lines[: record.line - 2])  # Its marker stands just above its heading.
    text = b"".join(kept.values())

    def is_needed(path: str) -> bool:
        if within(path, RESULTS) or within(path, f"{copy.source.history}/media"):
            return path.encode() in text
        return not path.endswith(f"/{HANDOFF_FILE}")

    copy.parts = kept
    copy.others = [info for info in copy.others if is_needed(info.path)]


def _subagent_copies(files: Files, parent: _Copy, *, waiting_too: bool) -> list[_Copy]:
    """The subagents that the copy points into. One that waits for approval is not named yet, so its name finds it."""
    folders = folders_in(b"".join(parent.parts.values()))
    if waiting_too:
        listed = [info.path.rpartition("/")[2] for info in files.list(HISTORY)]
        folders |= {folder for folder in listed if session_name(folder).startswith(f"{parent.source.name}~")}
    copies = []
    for folder in sorted(folders - {parent.source.folder}):
        if not folder or folder.startswith("."):
            continue
        child = inventory.relisted(files, Conversation(folder))
        if child.parent == parent.source.name:
            copies.append(_whole_copy(files, child, _child_name(child, parent.target.name), parent.target.name))
    return copies


def _child_name(child: Conversation, new_parent: str) -> str:
    """A subagent is found by its parent's name and a suffix, so it keeps the suffix."""
    if child.parent and child.name.startswith(child.parent):
        return new_parent + child.name.removeprefix(child.parent)
    return f"{new_parent}~{child.name}"


@contextmanager
def _making(files: Files, copies: list[_Copy]) -> Iterator[dict[str, str]]:
    """Write the copies, and give the new folder for each old one. After a failure, none of them is left."""
    targets = [copy.target for copy in copies]
    folders = {copy.source.folder: copy.target.folder for copy in copies}
    for target in targets:
        _require_free(files, target)  # A rename holds its sources, which would read as "in use".
    with inventory.holding(files, targets):
        for target in targets:
            _require_free(files, target)
        written: list[str] = []
        try:
            for copy in reversed(copies):
                _write(files, copy, folders, written)
            yield folders
        except BaseException:
            with suppress(HoldallError):
                for path in reversed(written):
                    files.delete(path)
            raise


def _require_free(files: Files, target: Conversation) -> None:
    if next(files.walk(target.history), None):
        raise Conflict(f"A conversation named {target.name!r} exists. Delete it, or choose another name.")


def _write(files: Files, copy: _Copy, folders: Mapping[str, str], written: list[str]) -> None:
    """The parts come last, so that no stored record names a file that is missing."""

    def store(path: str, data: Data) -> None:
        top, _, inner = path[1:].split("/", 2)
        written.append(f"/{top}/{copy.target.folder}/{inner}")
        files.write(written[-1], data)

    for info in copy.others:
        if info.path.endswith(f"/{HANDOFF_FILE}"):
            store(info.path, repointed(files.read(info.path), folders))
        else:
            store(info.path, blocks(files, info))
    for path, data in copy.parts.items():
        store(path, _retitled(repointed(data, folders), copy, part_index(path)))


def _retitled(part: bytes, copy: _Copy, index: int) -> bytes:
    """The part under a new header, which has as many lines as the old one."""
    lines = part.removeprefix(b"\xef\xbb\xbf").splitlines(keepends=True)
    if len(lines) < 2 or not lines[0].startswith(f"{markers.PREFIX}part ".encode()) or not lines[1].startswith(b"# "):
        return part  # A person has changed the header.
    header = markdown.header(f"{copy.target.name}, part {index}", copy.parent).encode()
    return b"".join(header.splitlines(keepends=True)[:2] + lines[2:])


def _write_handoff(files: Files, target: Conversation, records: list[Record], folders: Mapping[str, str]) -> None:
    """The source's own HANDOFF.md may tell of later turns, so the branch gets the last handoff that it holds."""
    handoffs = [record.note.text for record in records if record.note and record.note.kind == "handoff"]
    if handoffs:
        text = f"{without_lines(handoffs[-1])}\n".encode(errors="replace")
        files.write(f"{target.history}/{HANDOFF_FILE}", repointed(text, folders))


def _repoint(files: Files, infos: list[Info], folders: Mapping[str, str]) -> None:
    """Memory and other conversations follow the rename. An offloaded result stays as its tool gave it."""
    editable = [info for info in infos if not within(info.path, RESULTS)]
    for path in {path for path, folder in find_pointers(files, editable) if folder in folders}:
        files.update(path, lambda data: repointed(data or b"", folders))
