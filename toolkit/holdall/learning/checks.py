"""Checking what the model proposes, before a person is troubled with it."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from holdall import frontmatter
from holdall.errors import HoldallError, InvalidInput
from holdall.learning.reading import Said
from holdall.memory import Proposal, facts
from holdall.memory.dates import with_real_dates
from holdall.memory.review import applied, is_among
from holdall.memory.stamps import Stamp, without_stamp
from holdall.messages import Json
from holdall.skills.lint import lint
from holdall.storage.paths import SKILLS, parent_of
from holdall.tokens import count
from holdall.workspace import Workspace

_SHORTEST_QUOTE = 10
"""In bytes, so that a few Chinese characters are enough."""
_LONGEST_QUOTE = 1_000
_LONGEST_REASON = 300
_CHANGES_LOOKED_AT = 200
_STAMP_TOKENS = 10
_FEWEST_REPLACED = {"fact": 0, "correction": 1, "merge": 2, "removal": 1}
_TYPOGRAPHY = str.maketrans("‘’“”", "''\"\"")


class Dropped(NamedTuple):
    """A proposal that failed a check."""

    text: str
    why: str


class Checker:
    """Each check raises `InvalidInput` with the reason why a proposal is dropped."""

    def __init__(self, workspace: Workspace, budget: int) -> None:
        self._workspace = workspace
        self._memory = workspace.memory
        self._lines = self._memory.read().splitlines()
        waiting = [proposal for proposal in self._memory.review() if proposal.kind != "unconfirmed"]
        self._waiting = [proposal.subject for proposal in waiting]
        self._rejected = self._memory.pending.rejected()
        changes = [change for change in self._memory.log(_CHANGES_LOOKED_AT) if change.path == self._memory.path]
        self._removed = [without_stamp(facts.without_marker(line)) for change in changes for line in change.removed]
        self.room = budget - count(self._memory.section_within(10 * budget)) - sum(map(_growth, waiting))
        """The tokens that memory would have left if all that waits were accepted."""

    def check(self, raw: Json, batch: list[Said], whole_skills: dict[str, str]) -> Proposal | Dropped:
        try:
            proposal = self._with_evidence(raw, batch)
            if proposal.kind == "skill":
                proposal = self._as_skill(proposal, raw, whole_skills)
            else:
                proposal = self._as_edit(proposal, raw)
            self._check_new(proposal)
            if _growth(proposal) > max(self.room, 0):
                raise InvalidInput("Memory is at its budget.")
        except HoldallError as error:
            text = _text(raw, "name") or _text(raw, "text") or _text(raw, "replaces")
            return Dropped(self._memory.clean(text), str(error))
        self.room -= _growth(proposal)
        self._waiting.append(proposal.subject)
        return proposal

    def _with_evidence(self, raw: Json, batch: list[Said]) -> Proposal:
        kind = raw.get("kind")
        if kind not in ("skill", *_FEWEST_REPLACED):
            raise InvalidInput(f"There is no kind {kind!r}.")
        quote = " ".join(_text(raw, "quote").split())
        wanted = _plain(quote).strip("\"'")
        if len(wanted.encode("utf-8", "replace")) < _SHORTEST_QUOTE:
            raise InvalidInput("Its quote is too short to be evidence.")
        proposal = Proposal(
            "",
            kind,
            self._memory.clean(_text(raw, "text")),
            quote=self._memory.clean(quote)[:_LONGEST_QUOTE],
            reason=self._memory.clean(_text(raw, "reason"))[:_LONGEST_REASON],
        )
        for said in sorted(batch, key=lambda said: said.speaker != "the user"):
            if wanted in _plain(said.text):
                return replace(proposal, source=said.place, speaker=said.speaker, day=said.day)
        if kind == "merge" and _plain(without_stamp(wanted)) in _plain(" ".join(self._lines)):
            return replace(proposal, speaker="memory")
        raise InvalidInput("Its quote is not in the history.")

    def _as_edit(self, proposal: Proposal, raw: Json) -> Proposal:
        named = raw.get("replaces") or []
        if not isinstance(named, list):
            named = [named]
        if len(named) < _FEWEST_REPLACED[proposal.kind]:
            raise InvalidInput("It does not say which facts go.")
        replaced = [facts.find(self._lines, str(text), _text(raw, "heading")) for text in named]
        text = ""
        if proposal.kind != "removal":
            text = without_stamp(" ".join(proposal.text.split()))
            if not text:
                raise InvalidInput("It has no text.")
            if proposal.day:
                text = with_real_dates(text, date.fromisoformat(proposal.day))
            text += self._expiry(raw).comment()
        heading = replaced[0].heading if replaced else self._memory.clean(_text(raw, "heading"))
        proposal = replace(proposal, text=text, heading=heading, replaces=tuple(fact.text for fact in replaced))
        if applied(self._lines, proposal, Stamp()) == self._lines:
            raise InvalidInput("Memory has it already.")
        return proposal

    def _expiry(self, raw: Json) -> Stamp:
        if not _text(raw, "until"):
            return Stamp()
        try:
            stamp = Stamp(until=date.fromisoformat(_text(raw, "until")))
        except ValueError:
            raise InvalidInput("Its last day is not a date.") from None
        if stamp.has_expired(self._memory.today()):
            raise InvalidInput("It has expired already.")
        return stamp

    def _as_skill(self, proposal: Proposal, raw: Json, whole_skills: dict[str, str]) -> Proposal:
        if not self._workspace.storage.mounts[SKILLS].writable:
            raise InvalidInput("Skills are read-only here.")
        name = _text(raw, "name")
        old = whole_skills.get(name)
        if old is None and any(skill.name == name for skill in self._workspace.skills.list(manual=True)):
            raise InvalidInput("There is a skill of that name, which cannot be rewritten here.")
        body = frontmatter.parse(proposal.text).body.strip()
        if not body:
            raise InvalidInput("It has no text.")
        description = self._memory.clean(" ".join(_text(raw, "description").split()))
        text = f"{_front_matter(name, description, old)}\n\n{body}"
        if old is not None and facts.fingerprint(text) == facts.fingerprint(old):
            raise InvalidInput("The skill says that already.")
        proposal = replace(proposal, text=text, skill=name, base=facts.fingerprint(old) if old else "")
        problem = next(self._lint(proposal), None)
        if problem:
            raise InvalidInput(f"It does not pass `skills lint`: {problem}.")
        return proposal

    def _lint(self, proposal: Proposal) -> Iterator[str]:
        """Lint it in a scratch workspace, among empty stand-ins for the files that the skill has now."""
        scratch = Workspace("memory://")
        for info in self._workspace.files.walk(parent_of(proposal.skill_path)):
            scratch.storage.write(info.path, b"")
        scratch.storage.write(proposal.skill_path, proposal.text.encode("utf-8", "replace") + b"\n")
        problems = lint(scratch.skills)
        scratch.root.delete(SKILLS.lstrip("/"))
        return (problem.text for problem in problems)

    def _check_new(self, proposal: Proposal) -> None:
        if is_among(proposal.subject, self._rejected):
            raise InvalidInput("It was rejected before.")
        if is_among(proposal.subject, self._waiting):
            raise InvalidInput("It waits for review already.")
        if proposal.kind == "fact" and is_among(proposal.subject, [fact.text for fact in facts.read(self._lines)]):
            raise InvalidInput("Memory has it already.")
        if proposal.kind in ("fact", "correction") and is_among(proposal.subject, self._removed):
            raise InvalidInput("It was in memory, and was taken out.")


def _front_matter(name: str, description: str, old: str | None) -> str:
    """An improved skill keeps its other fields as they were written."""
    description_line = f"description: {json.dumps(description, ensure_ascii=False)}"
    if old is None:
        return f"---\nname: {json.dumps(name, ensure_ascii=False)}\n{description_line}\n---"
    parsed = frontmatter.parse(old)
    head = "\n".join(old.split("\n")[: parsed.body_line - 1]).strip()
    if not description or description == parsed.fields.get("description"):
        return head
    return re.sub(r"(?m)^description:.*(?:\n[ \t]+.*)*", lambda _: description_line, head, count=1)


def _growth(proposal: Proposal) -> int:
    if proposal.kind == "skill":
        return 0
    added = count(proposal.text) if proposal.text else 0
    if not proposal.replaces:
        added += _STAMP_TOKENS
    return added - sum(map(count, proposal.replaces))


def _text(raw: Json, key: str) -> str:
    return str(raw.get(key) or "").strip()


def _plain(text: str) -> str:
    """Line breaks, case and the style of quotation marks do not count in a quote."""
    return " ".join(text.translate(_TYPOGRAPHY).casefold().split())
