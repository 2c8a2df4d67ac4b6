"""A plan from YAML, JSON or plain data, or a message that names the place of the fault."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

import yaml
from pydantic import ValidationError

from holdall.errors import InvalidInput
from holdall.plans.schema import Phase, Plan

MAX_BYTES, MAX_NESTING = 5_000_000, 40

PlanSource = Plan | str | os.PathLike[str] | dict[str, Any] | list[Any]
_ONLY = "all"  # the phase of a plan that has only steps
_VALUE_SIZE = 30  # what a value counts for, beside its text
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9]\d{0,17})(\.\d*[1-9]|\.0)?", re.I)  # 007 and 1.10 stay text


def load_plan(source: PlanSource) -> Plan:
    """`source` is a file, or what one holds: a plan, a list of phases or of steps, or just one of those."""
    if isinstance(source, Plan):
        return source
    origin = os.fspath(source) if isinstance(source, str | os.PathLike) else "The plan"
    data = _read(origin) if isinstance(source, str | os.PathLike) else source
    if not (data and isinstance(data, dict | list)):
        raise InvalidInput(f"{origin} holds no phases and no steps.")
    try:
        return Plan.model_validate(data := _as_plan(data))
    except ValidationError as error:
        faults = [fault for fault in error.errors() if fault["type"] != "too_short"] or error.errors()
        lines = (f"{_place(data, fault['loc'])}{fault['msg'].removeprefix('Value error, ')}" for fault in faults[:10])
        raise InvalidInput(f"{origin}: " + "\n".join(lines)) from None


def _as_plan(data: Any) -> Any:
    if isinstance(data, list):
        return {"phases": data} if isinstance(data[0], Phase) or _key(data[0], "phase") else _as_plan({"steps": data})
    if _key(data, "step") or _key(data, "phase"):
        return _as_plan([data])
    if (steps := _key(data, "steps")) and not _key(data, "phases"):
        only = {"phase": _ONLY, "steps": data[steps], "summary": False}  # no later phase would read one
        return {key: data[key] for key in data if key != steps} | {"phases": [only]}
    return data


def _key(data: Any, name: str) -> str | None:
    return next((key for key in data if str(key).lower() == name), None) if isinstance(data, dict) else None


def _place(data: Any, location: tuple[int | str, ...]) -> str:
    """As in "phase check, step check_order, requires 2: "."""
    words: list[str] = []
    for key in location:
        if isinstance(key, str):
            data = data[found] if (found := _key(data, key)) else None
            words.append(key)
            continue
        data = data[key] if isinstance(data, list | tuple) else data
        named = _key(data, one := words[-1].removesuffix("s"))
        words[-1] = f"{one} {str(data[named])[:80]}" if named else f"{words[-1]} {key + 1}"
    return ", ".join(words).removeprefix(f"phase {_ONLY}, ") + ": " * bool(words)


def _read(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise InvalidInput(f"{path} is over {MAX_BYTES:,} bytes. Keep long texts in files, and require them.")
        text = raw.decode("utf-8-sig")
        with suppress(ValueError, RecursionError):  # YAML reads loose JSON too, and names the line of a fault
            return json.loads(text, object_pairs_hook=_unique)
        return _Yaml(text).document()
    except OSError as error:
        raise InvalidInput(f"{path!r:.200} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        typed = "".join(text.split("\n")[line : line + 1])
        hint = f" It reads {typed[:80]!r}. Indent with spaces, and quote text that has ': ' or starts with *."
        hint = " Replace the file's no-break spaces by plain ones." if "\xa0" in text else hint
        raise InvalidInput(f"{path}, line {line + 1}: {error.problem}.{hint * (type(error) is not _Fault)}") from None
    except yaml.YAMLError as error:
        raise InvalidInput(f"{path} is not UTF-8 text that YAML allows: {error}") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError
    return found


class _Fault(yaml.MarkedYAMLError):
    def __init__(self, event: Any, problem: str) -> None:
        super().__init__(problem=problem, problem_mark=event.start_mark)


class _Yaml:
    """Built from events: the loader has no limit on aliases or nesting, and reads `id: no` as False."""

    def __init__(self, text: str) -> None:
        self.events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.size = 0  # in characters, with aliases written out

    def document(self) -> Any:
        found = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self.value(event, 0, typed=False)):
                if found:
                    raise _Fault(event, "a second document starts here, and a file holds one plan")
                found = value
        return found

    def value(self, event: Any, depth: int, typed: bool) -> Any:
        """Only a tool's arguments are `typed`. Elsewhere the schema knows what each text means."""
        before, value = self.size, None
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise _Fault(event, f"*{event.anchor} names no anchor. Put a pattern in quotes")
            value, size = self.anchors[event.anchor or ""]
            self.size += size
        else:
            self.size += _VALUE_SIZE + len(getattr(event, "value", ""))
        if self.size > 2 * MAX_BYTES or depth > MAX_NESTING:
            raise _Fault(event, "the plan is too large with its aliases written out, or is nested too deeply")
        if isinstance(event, yaml.ScalarEvent):
            if event.style or event.value not in ("", "~", "null"):
                literal = typed and not event.style and _JSON_SCALAR.fullmatch(event.value)
                value = json.loads(event.value.lower()) if literal else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(inner, depth + 1, typed) for inner in self.members()]
        elif isinstance(event, yaml.MappingStartEvent):
            value = self.mapping(depth + 1, typed)
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = value, self.size - before
        return value

    def mapping(self, depth: int, typed: bool) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for event in self.members():
            if (key := str(self.value(event, depth, typed=False))) in found:
                raise _Fault(event, f"{key[:60]} is given twice")
            found[key] = self.value(next(self.events), depth, typed or key.lower() == "arguments")
        return found.pop("<<") | found if isinstance(found.get("<<"), dict) else found

    def members(self) -> Iterator[Any]:
        return takewhile(lambda event: not isinstance(event, yaml.CollectionEndEvent), self.events)
