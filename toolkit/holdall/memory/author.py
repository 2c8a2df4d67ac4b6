"""A model's changes to memory. The program, not the model, decides whether each is confirmed.

Every text that is returned or raised here is for the model, and says what to do next.
"""

import re
from datetime import date

from holdall.errors import Conflict, Forbidden, InvalidInput, NotFound
from holdall.memory import facts, words
from holdall.memory.changelog import check_size, memory_path
from holdall.memory.changes import Change
from holdall.memory.dates import with_real_dates
from holdall.memory.documents import UNCONFIRMED, is_instruction_file
from holdall.memory.facts import ALWAYS_HEADING, DEFAULT_HEADING, Fact
from holdall.memory.matching import Source
from holdall.memory.page import Page
from holdall.memory.review import is_among, read_lines
from holdall.memory.screening import Screened, is_plain_label, screen
from holdall.memory.stamps import Stamp, without_stamp
from holdall.memory.standing import Evidence
from holdall.memory.store import Memory
from holdall.storage import ANY, Files, Snapshot
from holdall.storage.paths import MEMORIES, fold, relative

_MOST_SIMILAR = 2

_HOW_TO_CONFIRM = "The user can confirm by saying so, or with `holdall memory review`."
_ONLY_THE_USER = "only the user's words can remove a confirmed fact. Ask the user."


class Author:
    def __init__(self, memory: Memory, files: Files, evidence: Evidence) -> None:
        self._memory = memory
        self._files = files
        self._evidence = evidence
        self._session = evidence.conversation
        self._today = memory.today()

    def remember(self, fact: str, heading: str, replaces: str, until: str) -> str:
        fact = without_stamp(fact.strip())
        last_day = self._last_day(until)
        old = self._find(replaces, heading) if replaces and not self._is_unconfirmed(replaces) else None
        source = self._evidence.source_of(fact, old.text if old else "")
        if not self._may_label(heading):
            heading = ""
        fact = with_real_dates(fact, self._today)
        if last_day and self._is_confirmed(fact) and not self._evidence.allows_removing(fact):
            raise Forbidden(f"That fact is in memory, and was given no last day: {_ONLY_THE_USER}")

        if source.confirmed:
            result = self._save(fact, heading, old, self._stamp(source, last_day))
        else:
            stamp = self._stamp(source, last_day)._replace(replaces=old.id if old else None)
            result = self._hold(fact, heading, stamp)
            if old:
                result += " The old fact stays."
        if replaces and not old and facts.comparable(replaces) != facts.comparable(fact):
            self._memory.pending.release(replaces, self._session)
        return result

    def forget(self, fact: str, heading: str) -> str:
        if self._memory.pending.release(fact, self._session):
            return f"Removed from {UNCONFIRMED}."
        old = self._find(fact, heading)
        if not self._evidence.allows_removing(old.text):
            raise Forbidden(f"Not removed: {_ONLY_THE_USER}")
        self._memory.remove(fact, heading, session=self._session)
        return f"Removed from {self._memory.path}."

    def write(self, path: str, data: bytes | None, expect: str | None) -> tuple[str, str]:
        """Write as much of a file as is confirmed. Returns its version, and a note on what was held back."""
        path = memory_path(path)
        check_size(path, data)
        if fold(path) == UNCONFIRMED:
            raise Forbidden(f"{UNCONFIRMED} is kept by the program. {_HOW_TO_CONFIRM}")
        before = self._load(path, expect)
        old = Page.of(before.data if before else None)
        new = Page.of(data)
        screened = screen(old.lines, new.lines, self._evidence)

        if data is None:
            if screened.kept:
                raise Forbidden(f"{path} was not deleted: {_ONLY_THE_USER}")
            self._replace(path, before.data if before else None, None)
            return "", ""

        version = before.version if before else ""
        is_all_held = screened.held and not any(line.strip() for line in screened.lines)
        if before or not is_all_held:
            if not before:
                self._check_new_file(path)
            content = new._replace(lines=screened.lines).data
            version = self._memory.write(path, content, version or None, self._session)
        self._hold_all(screened)
        return version, _note_on(screened, path)

    def correct(self, path: str, before: bytes | None, after: bytes | None) -> str:
        """Take back what is not confirmed of an edit that is made already. Returns a note on that."""
        new = Page.of(after)
        try:
            screened = screen(Page.of(before).lines, new.lines, self._evidence)
        except Forbidden as refusal:
            self._replace(path, after, before)
            return f"{path} was put back. {refusal}"
        if screened.held or screened.kept:
            self._replace(path, after, before if after is None else new._replace(lines=screened.lines).data)
        self._hold_all(screened)
        return _note_on(screened, path)

    def _save(self, fact: str, heading: str, old: Fact | None, stamp: Stamp) -> str:
        memory = self._memory
        stays = old is not None and not self._evidence.allows_removing(old.text, fact)
        if old and not stays:
            change = memory.change(old.text, fact, old.heading, session=self._session, stamp=stamp)
        else:
            change = memory.add(fact, heading, session=self._session, stamp=stamp)
        memory.pending.release(fact, self._session, change)

        known = memory.facts()
        saved = _saved_fact(change, fact, known)
        if change:
            notes = [f"Saved in {change.path}: - {saved.text}{saved.stamp._replace(noted=None).shown()}"]
        else:
            notes = [f"Already in memory, under {saved.heading!r}." if saved.heading else "Already in memory."]
        if stays:
            notes.append(f"The old fact stays: {_ONLY_THE_USER}")
        elif change and not old:
            notes += _similar_note(saved, known)
        if not (saved.stamp.always or facts.is_always(saved.heading)) and memory.is_over_budget():
            notes.append(
                "Memory is over budget, so this will not be in every prompt, only where a message bears on it. "
                f"If it must always hold, save it again with heading {ALWAYS_HEADING!r}."
            )
        return "\n".join(notes)

    def _hold_all(self, screened: Screened) -> None:
        for fact, source in screened.held:
            self._hold(fact, "", self._stamp(source, None))

    def _hold(self, fact: str, heading: str, stamp: Stamp) -> str:
        memory = self._memory
        fact = memory.clean(fact).replace("<!--", "&lt;!--")  # so that it cannot forge or hide its stamp
        if self._is_confirmed(fact):
            return "Already in memory."
        if is_among(fact, memory.pending.rejected()):
            return "Not saved: the user has rejected this fact before."
        heading = memory.clean(heading)
        if not heading.strip("# ") or facts.is_always(heading):
            heading = DEFAULT_HEADING
        memory.pending.hold(fact, heading, stamp._replace(via=memory.clean(stamp.via or "")), self._session)
        return f"Saved as unconfirmed in {UNCONFIRMED}, because it comes from {stamp.via}. {_HOW_TO_CONFIRM}"

    def _stamp(self, source: Source, until: date | None) -> Stamp:
        return Stamp(self._today, source.conversation, source.message, source.via, until=until)

    def _last_day(self, until: str) -> date | None:
        if not until.strip():
            return None
        try:
            day = date.fromisoformat(until.strip())
        except ValueError:
            day = None
        if day is None or day < self._today:
            raise InvalidInput(f"`until` is the last day that the fact holds, as YYYY-MM-DD. Today is {self._today}.")
        return day

    def _may_label(self, label: str) -> bool:
        """Headings and the names of notes are in the prompt too."""
        return is_plain_label(label) or self._evidence.source_of(label).confirmed

    def _check_new_file(self, path: str) -> None:
        name = relative(path, MEMORIES)
        main = self._memory.path
        if is_instruction_file(name) and self._files.stat(main):
            raise Forbidden(f"{path} was not made: the main file is {main}. Edit that.")
        if not self._may_label(re.sub(r"\.\w+$|[\W_]", " ", name)):
            raise Forbidden(f"{path} was not made: its name does not come from the user. Choose a name of one word.")

    def _is_unconfirmed(self, text: str) -> bool:
        return facts.fingerprint(text) in {fact.id for fact in self._memory.pending.unconfirmed()}

    def _is_confirmed(self, text: str) -> bool:
        wanted = facts.comparable(text)
        return any(facts.comparable(fact.text) == wanted for fact in self._memory.facts())

    def _find(self, text: str, heading: str) -> Fact:
        return facts.find(read_lines(self._files, self._memory.path), text, heading)

    def _load(self, path: str, expect: str | None) -> Snapshot | None:
        try:
            stored = self._files.load(path)
        except NotFound:
            stored = None
        if expect not in (ANY, stored.version if stored else None):
            raise Conflict(f"{path} was changed by another writer.")
        return stored

    def _replace(self, path: str, judged: bytes | None, data: bytes | None) -> None:
        def put(now: bytes | None) -> bytes | None:
            if now != judged:
                raise Conflict(f"{path} was changed by another writer.")
            return data

        self._memory.update(path, put, self._session, verbatim=True)


def _saved_fact(change: Change | None, text: str, known: list[Fact]) -> Fact:
    """The fact as the file has it, which may be masked. Another writer may have taken it out since."""
    if change and change.added:
        text = facts.without_marker(change.added[-1])
    wanted = facts.fingerprint(text)
    stand_in = Fact(without_stamp(text), "", Stamp(), 0, 0)
    return next((fact for fact in reversed(known) if fact.id == wanted), stand_in)


def _similar_note(saved: Fact, known: list[Fact]) -> list[str]:
    others = [fact.text for fact in known if fact is not saved]
    similar = words.closest(saved.text, others, _MOST_SIMILAR)
    if not similar:
        return []
    quoted = ", ".join(f'"{text}"' for text in similar)
    return [f"Memory also has {quoted}. If the new fact outdates one, save it again with that one as `replaces`."]


def _note_on(screened: Screened, path: str) -> str:
    notes = []
    if screened.held:
        fact, source = screened.held[0]
        more = f" and {len(screened.held) - 1} more lines" if len(screened.held) > 1 else ""
        notes.append(
            f'"{fact[:80]}"{more} came from {source.via}, and went to {UNCONFIRMED} as unconfirmed, not to {path}. '
            + _HOW_TO_CONFIRM
        )
    if screened.kept:
        notes.append(f'"{screened.kept[0][:80]}" was kept: {_ONLY_THE_USER}')
    return " ".join(notes)
