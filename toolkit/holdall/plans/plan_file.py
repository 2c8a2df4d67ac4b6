"""The data in a plan's YAML or JSON file, or a message that names the line of the fault."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import yaml

from holdall.errors import InvalidInput

MAX_BYTES = 5_000_000
MAX_NESTING = 40
_MAX_EXPANDED = 2 * MAX_BYTES
"""The most characters that a file may have with its aliases written out."""
_VALUE_SIZE = 30
"""What a value counts for in that size, beside its text."""

_NULLS = ("", "~", "null")
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9]\d{0,17})(\.\d*[1-9]|\.0)?", re.I)  # 007 and 1.10 stay text.
_TYPED_KEYS = ("arguments", "parameters")
"""Under these keys, numbers and truth values are read as such. Elsewhere the schema knows what each text means."""


def read_plan_file(path: str) -> Any:
    text = _read_text(path)
    with suppress(ValueError, RecursionError):  # YAML reads loose JSON too, and names the line of a fault.
        return json.loads(text, object_pairs_hook=_without_repeats)
    try:
        return _YamlReader(text).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        hint = "" if isinstance(error, _Fault) else _syntax_hint(text, line)
        raise InvalidInput(f"{path}, line {line + 1}: {error.problem}.{hint}") from None
    except yaml.YAMLError as error:
        raise InvalidInput(f"{path} is not UTF-8 text that YAML allows: {error}") from None


def _read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"{path!r:.200} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InvalidInput(f"{path} is over {MAX_BYTES:,} bytes. Keep long texts in files, and require them.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _syntax_hint(text: str, line: int) -> str:
    if "\xa0" in text:
        return " Replace the file's no-break spaces by plain ones."
    typed = "".join(text.split("\n")[line : line + 1])
    return f" It reads {typed[:80]!r}. Indent with spaces, and quote text that has ': ' or starts with *."


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a key is given twice")
    return mapping


class _Fault(yaml.MarkedYAMLError):
    """Valid YAML that a plan may not have."""

    def __init__(self, event: Any, problem: str) -> None:
        super().__init__(problem=problem, problem_mark=event.start_mark)


class _Anchor(NamedTuple):
    value: Any
    size: int


class _YamlReader:
    """Builds the data from events, because PyYAML's loader has no limits, and reads `id: no` as False."""

    def __init__(self, text: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        self._anchors: dict[str, _Anchor] = {}
        self._size = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if not isinstance(event, yaml.NodeEvent):
                continue
            value = self._value(event, 0, typed=False)
            if found and value:
                raise _Fault(event, "a second document starts here, and a file holds one plan")
            found = found or value
        return found or None

    def _value(self, event: Any, depth: int, typed: bool) -> Any:
        if isinstance(event, yaml.AliasEvent):
            anchor = self._anchors.get(event.anchor or "")
            if anchor is None:
                raise _Fault(event, f"*{event.anchor} names no anchor. Put a pattern in quotes")
            self._grow(event, anchor.size, depth)
            return anchor.value
        size_before = self._size
        self._grow(event, _VALUE_SIZE + len(getattr(event, "value", "")), depth)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event, typed)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(member, depth + 1, typed) for member in self._members()]
        else:
            value = self._mapping(depth + 1, typed)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(value, self._size - size_before)
        return value

    def _mapping(self, depth: int, typed: bool) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._members():
            key = str(self._value(event, depth, typed=False))
            if key in mapping:
                raise _Fault(event, f"{key[:60]} is given twice")
            mapping[key] = self._value(next(self._events), depth, typed or key.lower() in _TYPED_KEYS)
        if isinstance(mapping.get("<<"), dict):  # YAML's way to take over the keys of another mapping.
            inherited = mapping.pop("<<")
            return {**inherited, **mapping}
        return mapping

    def _members(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event

    def _grow(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        if self._size > _MAX_EXPANDED or depth > MAX_NESTING:
            raise _Fault(event, "the plan is too large with its aliases written out, or is nested too deeply")


def _scalar(event: yaml.ScalarEvent, typed: bool) -> Any:
    is_quoted = bool(event.style)
    if is_quoted:
        return event.value
    if event.value in _NULLS:
        return None
    if typed and _JSON_SCALAR.fullmatch(event.value):
        return json.loads(event.value.lower())
    return event.value
