"""Each system prompt and tool list that was sent, stored so that any past request can be rebuilt.

A prompt that differs little from the one before is stored as that difference, so a remembered fact costs one line.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from holdall.errors import NotFound
from holdall.history import Session
from holdall.history.redacting import redacted_values
from holdall.history.redactor import Redact
from holdall.request import ToolSpec

_LONGEST_CHAIN = 100
"""After this many differences a prompt is stored whole again, so that rebuilding one takes few reads."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    sections: tuple[str, ...] = ("", "", "")
    """The instructions, the skills menu and memory."""
    tools: tuple[ToolSpec, ...] = ()


@dataclass(frozen=True, slots=True)
class _Saved:
    name: str
    sent: Snapshot
    stored: Snapshot
    """As in the file, which is after redaction."""
    chain: int
    """How many differences lead to it from a whole one."""


class Snapshots:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._last: _Saved | None = None

    def save(self, sent: Snapshot, last_name: str | None) -> str:
        """Store a prompt unless it is the one that the last reply named, and return its name."""
        if self._last and self._last.name == last_name and self._last.sent == sent:
            return self._last.name
        redact = self._session.redact
        stored = _redacted(sent, redact) if redact else sent
        base, chain = self._read(last_name)
        if last_name and base == stored:
            self._last = _Saved(last_name, sent, stored, chain)
            return last_name

        data = _whole(stored)
        if last_name and base and chain < _LONGEST_CHAIN:
            data = _difference(last_name, base, stored)
        text = json.dumps(data, indent=1).encode()
        name = hashlib.sha256(text).hexdigest()[:10]
        self._session.files.write(snapshot_path(self._session, name), text)
        self._last = _Saved(name, sent, stored, chain + 1 if "base" in data else 0)
        return name

    def load(self, name: str | None) -> Snapshot:
        """An empty prompt if it is missing or damaged, as for an imported reply."""
        snapshot, chain = self._read(name)
        if name and snapshot:
            self._last = _Saved(name, snapshot, snapshot, chain)
        return snapshot or Snapshot()

    def _read(self, name: str | None, depth: int = 0) -> tuple[Snapshot | None, int]:
        """A stored prompt, and how many differences lead to it."""
        if name is None or depth > _LONGEST_CHAIN:
            return None, 0
        if self._last and self._last.name == name:
            return self._last.stored, self._last.chain
        try:
            data = json.loads(self._session.files.read(snapshot_path(self._session, name)))
            if "base" not in data:
                return Snapshot(tuple(data["system"]), _tools(data)), 0
            base, chain = self._read(data["base"], depth + 1)
            return base and _applied(base, data), chain + 1
        except (NotFound, ValueError, LookupError, TypeError):
            return None, 0


def snapshot_path(session: Session, name: str) -> str:
    return f"{session.folder}/.prompts/{name}.json"


def _redacted(snapshot: Snapshot, redact: Redact) -> Snapshot:
    tools = [
        replace(spec, description=redact(spec.description), parameters=redacted_values(spec.parameters, redact))
        for spec in snapshot.tools
    ]
    return Snapshot(tuple(map(redact, snapshot.sections)), tuple(tools))


def _whole(snapshot: Snapshot) -> dict[str, Any]:
    return {"system": list(snapshot.sections), "tools": [asdict(spec) for spec in snapshot.tools]}


def _tools(data: dict[str, Any]) -> tuple[ToolSpec, ...]:
    return tuple(ToolSpec(**spec) for spec in data["tools"])


def _difference(base_name: str, base: Snapshot, new: Snapshot) -> dict[str, Any]:
    changes = [_change(old, text) for old, text in zip(base.sections, new.sections, strict=False)]
    data: dict[str, Any] = {"base": base_name, "system": changes}
    if new.tools != base.tools:
        data["tools"] = _whole(new)["tools"]
    return data


def _change(old: str, new: str) -> list[Any]:
    """A section as its runs of lines: `[start, end]` for lines of the old text, and a string for each new line."""
    old_lines = old.split("\n")
    first_place = {line: index for index, line in reversed(list(enumerate(old_lines)))}
    runs: list[Any] = []
    for line in new.split("\n"):
        last = runs[-1] if runs else None
        if isinstance(last, list) and old_lines[last[1] : last[1] + 1] == [line]:
            last[1] += 1
        elif line in first_place:
            runs.append([first_place[line], first_place[line] + 1])
        else:
            runs.append(line)
    return runs


def _applied(base: Snapshot, data: dict[str, Any]) -> Snapshot:
    sections = [_patched(old, runs) for old, runs in zip(base.sections, data["system"], strict=True)]
    return Snapshot(tuple(sections), _tools(data) if "tools" in data else base.tools)


def _patched(old: str, runs: Sequence[Any]) -> str:
    old_lines = old.split("\n")
    lines: list[str] = []
    for run in runs:
        if isinstance(run, str):
            lines.append(run)
        else:
            lines += old_lines[run[0] : run[1]]
    return "\n".join(lines)
