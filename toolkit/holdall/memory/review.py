"""All that waits for a person: facts that are not confirmed, and what `learn` proposes."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date

from holdall.errors import Conflict, HoldallError, InvalidInput, NotFound
from holdall.memory import facts
from holdall.memory.changelog import ChangeLog
from holdall.memory.changes import Change
from holdall.memory.documents import UNCONFIRMED
from holdall.memory.facts import DEFAULT_HEADING, Fact, fingerprint, on_lines
from holdall.memory.page import Page
from holdall.memory.proposals import EXACT_SUBJECTS, Proposal
from holdall.memory.stamps import Stamp, parse_stamp
from holdall.storage import Files
from holdall.storage.paths import CHANGES, join, name_of

PROPOSALS = join(CHANGES, "proposals")
"""Beside the records of changes, where no prompt, tool or search reaches."""
REJECTED = join(CHANGES, "rejected.md")
MAX_UNCONFIRMED = 1_000


class Review:
    def __init__(self, files: Files, log: ChangeLog, main: Callable[[], str], today: Callable[[], date]) -> None:
        self._files = files
        self._log = log
        self._main = main
        self._today = today

    def unconfirmed(self) -> list[Fact]:
        return facts.read(read_lines(self._files, UNCONFIRMED))

    def hold(self, fact: str, heading: str, stamp: Stamp, session: str | None) -> Change | None:
        """Add an unconfirmed fact."""

        def add(lines: list[str]) -> list[str]:
            if len(facts.read(lines)) >= MAX_UNCONFIRMED:
                raise InvalidInput(f"{MAX_UNCONFIRMED:,} facts wait for `holdall memory review`. No more are taken.")
            return facts.add(lines, fact, heading, stamp)

        return self._log.apply(UNCONFIRMED, on_lines(add, UNCONFIRMED), session).change

    def release(self, text: str, session: str | None, part_of: Change | None = None) -> Change | None:
        """Take a fact out of the unconfirmed ones, if it is among them."""
        wanted = fingerprint(text)

        def remove(lines: list[str]) -> list[str]:
            for fact in reversed(facts.read(lines)):
                if fact.id == wanted:
                    lines = lines[: fact.start] + lines[fact.end :]
            return lines

        if not any(fact.id == wanted for fact in self.unconfirmed()):
            return None
        edit = on_lines(remove, UNCONFIRMED)
        return self._log.apply(UNCONFIRMED, edit, session, part_of=part_of.id if part_of else None).change

    def propose(self, proposal: Proposal) -> Proposal:
        """Store a proposal. Its id follows from what it would do, so the same one is stored once."""
        proposal = replace(proposal, id=fingerprint(f"{proposal.kind} {proposal.subject}"))
        self._log.records.write(_file_of(proposal), proposal.encode())
        return proposal

    def waiting(self) -> list[Proposal]:
        records = self._log.records
        confirmed = {fact.id: fact.text for fact in facts.read(read_lines(self._files, self._main()))}
        found = [_as_proposal(fact, confirmed) for fact in self.unconfirmed()]
        for info in sorted(records.list(PROPOSALS), key=lambda info: info.modified or 0):
            if info.path.endswith(".md"):
                found.append(
                    Proposal.decode(name_of(info.path).removesuffix(".md"), records.read(info.path), info.path)
                )
        return found

    def diff(self, proposal: Proposal) -> str:
        from difflib import unified_diff

        if proposal.kind == "skill":
            path = proposal.skill_path
            old = read_lines(self._files, path)
            new = [*proposal.text.split("\n"), ""]
        else:
            path = self._main()
            old = read_lines(self._files, path)
            try:
                new = applied(old, proposal, Stamp())
            except HoldallError as error:
                return f"It no longer applies. {error}"
        return "\n".join(unified_diff(old, new, path, path, n=1, lineterm=""))

    def accept(self, proposal_id: str, text: str | None) -> Change | None:
        original = self._find(proposal_id)
        proposal = original if text is None else replace(original, text=text.strip())
        if proposal.kind == "skill":
            change = self._accept_skill(proposal)
        else:
            stamp = self._stamp_for(original)
            path = self._main()
            edit = on_lines(lambda lines: applied(lines, proposal, stamp), path)
            change = self._log.apply(path, edit, None).change
        self._drop(original, change)
        return change

    def reject(self, proposal_id: str) -> None:
        proposal = self._find(proposal_id)
        line = f"- {proposal.subject}\n".encode("utf-8", "replace")
        self._log.records.update(REJECTED, lambda before: (before or b"") + line)
        self._drop(proposal, None)

    def rejected(self) -> list[str]:
        """The subject of each proposal that was rejected."""
        return [facts.without_marker(line) for line in read_lines(self._log.records, REJECTED) if line.strip()]

    def _find(self, proposal_id: str) -> Proposal:
        for proposal in self.waiting():
            if proposal.id == proposal_id:
                return proposal
        raise NotFound(f"Nothing with the id {proposal_id!r} waits for review.")

    def _stamp_for(self, proposal: Proposal) -> Stamp:
        if proposal.kind == "unconfirmed":
            return next(fact.stamp for fact in self.unconfirmed() if fact.id == proposal.id)._replace(replaces=None)
        conversation, _, message = proposal.source.rpartition("#")
        stamp = parse_stamp(proposal.day) or Stamp(self._today())
        return stamp._replace(conversation=conversation, message=int(message) if message.isdecimal() else None)

    def _accept_skill(self, proposal: Proposal) -> Change | None:
        def write(before: bytes | None) -> bytes:
            page = Page.of(before)
            if before is not None and fingerprint("\n".join(page.lines)) != proposal.base:
                raise Conflict(f"{proposal.skill_path} has changed since this was proposed. Edit it by hand.")
            return page._replace(lines=[*proposal.text.split("\n"), ""]).data

        return self._log.apply(proposal.skill_path, write, None).change

    def _drop(self, proposal: Proposal, accepted_as: Change | None) -> None:
        if proposal.kind == "unconfirmed":
            self.release(proposal.text, None, accepted_as)
        else:
            self._log.records.delete(_file_of(proposal))


def is_among(subject: str, others: list[str]) -> bool:
    """Whether one of `others` says the same as a proposal's subject. A fact may be in other words."""
    from holdall.memory.words import says_the_same

    wanted = facts.comparable(subject)
    if subject.startswith(EXACT_SUBJECTS):
        return wanted in map(facts.comparable, others)
    return any(facts.comparable(other) == wanted or says_the_same(subject, other) for other in others)


def read_lines(files: Files, path: str) -> list[str]:
    """A missing file counts as an empty one."""
    try:
        return Page.of(files.read(path)).lines
    except NotFound:
        return [""]


def applied(lines: list[str], proposal: Proposal, stamp: Stamp) -> list[str]:
    """The new fact takes the place of the first that it replaces."""
    going = list(proposal.replaces)
    if proposal.text and going:
        lines = facts.replace(lines, going.pop(0), proposal.text, proposal.heading, stamp)
    elif proposal.kind != "removal":
        lines = facts.add(lines, proposal.text, proposal.heading or DEFAULT_HEADING, stamp)
    for fact in going:
        if facts.comparable(fact) != facts.comparable(proposal.text):
            lines = facts.remove(lines, fact, proposal.heading)
    return lines


def _as_proposal(fact: Fact, confirmed: dict[str, str]) -> Proposal:
    replaced = confirmed.get(fact.stamp.replaces or "")
    return Proposal(
        fact.id,
        "unconfirmed",
        fact.text,
        replaces=(replaced,) if replaced else (),
        heading=fact.heading,
        source=fact.stamp.place,
        day=str(fact.stamp.noted or ""),
        reason=f"It came from {fact.stamp.via or 'an unknown source'}.",
    )


def _file_of(proposal: Proposal) -> str:
    return f"{PROPOSALS}/{proposal.id}.md"
