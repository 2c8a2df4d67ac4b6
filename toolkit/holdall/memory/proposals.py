"""A change that waits for a person's decision, and the Markdown file that holds it."""

import json
from dataclasses import dataclass
from typing import Literal, Self, cast, get_args

from holdall.errors import InvalidInput
from holdall.memory.facts import fingerprint
from holdall.memory.stamps import without_stamp
from holdall.storage.paths import SKILLS

ProposalKind = Literal["unconfirmed", "fact", "correction", "merge", "removal", "skill"]

EXACT_SUBJECTS = ("Skill: ", "Removal: ")
"""How the subjects start that are names, not sentences."""
_TEXT_FIELDS = ("heading", "skill", "base", "source", "speaker", "day", "quote", "reason")


@dataclass(frozen=True, slots=True)
class Proposal:
    """An unconfirmed fact, or a change that `learn` suggests. It waits until you accept or reject it."""

    id: str
    kind: ProposalKind
    text: str
    """The new fact, or the whole SKILL.md. Empty for a removal."""
    replaces: tuple[str, ...] = ()
    """The facts that go."""
    heading: str = ""
    skill: str = ""
    """The name of the skill."""
    base: str = ""
    """The `fingerprint` of the SKILL.md that it improves, so that a later edit of that file is not overwritten."""
    source: str = ""
    """The conversation and message, as in `monday#12`."""
    speaker: str = ""
    """Who said the quote: the user, the assistant, a tool or memory."""
    day: str = ""
    """When it was said, as YYYY-MM-DD."""
    quote: str = ""
    """The evidence, word for word."""
    reason: str = ""

    @property
    def skill_path(self) -> str:
        if not self.skill.replace("-", "").isalnum():
            raise InvalidInput(f"{self.skill!r} cannot be the name of a skill. Use letters, digits and hyphens.")
        return f"{SKILLS}/{self.skill}/SKILL.md"

    @property
    def subject(self) -> str:
        """What it would do, on one line. A proposal with the subject of a rejected one is not made again."""
        if self.kind == "skill":
            return f"Skill: {self.skill} {self.base}".rstrip()
        if self.kind == "removal":
            return "Removal: " + " ".join(map(fingerprint, self.replaces))
        return without_stamp(" ".join(self.text.split()))

    def encode(self) -> bytes:
        fields: dict[str, object] = {"kind": self.kind, "replaces": self.replaces}
        fields |= {name: getattr(self, name) for name in _TEXT_FIELDS}
        # JSON is valid YAML, and keeps each value on one line, whatever it holds.
        lines = [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in fields.items() if value]
        return "\n".join(["---", *lines, "---", self.text.strip(), ""]).encode("utf-8", "replace")

    @classmethod
    def decode(cls, proposal_id: str, data: bytes, path: str) -> Self:
        from holdall import frontmatter

        parsed = frontmatter.parse(data.decode("utf-8-sig", "replace"))
        kind = parsed.fields.get("kind")
        if kind not in get_args(ProposalKind):
            raise InvalidInput(f"{path} is not a proposal: it has no known `kind`. Mend it or delete it.")
        replaces = parsed.fields.get("replaces") or []
        if isinstance(replaces, str):
            replaces = [replaces]
        texts = {name: str(parsed.fields.get(name, "")) for name in _TEXT_FIELDS}
        return cls(proposal_id, cast(ProposalKind, kind), parsed.body.strip(), tuple(map(str, replaces)), **texts)
