"""What a plan says. Keys are strict, so that a misspelled rule is never ignored."""

import re
from collections import Counter
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from holdall.errors import Forbidden
from holdall.storage.globs import check_pattern
from holdall.storage.paths import normalise

CHAT, OLD_CHAT, SUMMARIES = RULES = ("chat_history", "chat_history_older_than_phase", "phase_summaries")
MAX_STEPS = 5_000

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3_600, "d": 86_400}
_ONLY_FOR = {"tool": "tool_result", "arguments": "tool_result", "freshness": "tool_result", "query": "search"}


def _word(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return re.sub("[- ]", "_", value.strip().lower()).replace("artifact", "artefact")


def _many(value: Any) -> Any:
    if isinstance(value, list) and len(value) > MAX_STEPS:
        raise ValueError(f"a list has at most {MAX_STEPS:,} entries")
    return [value] if isinstance(value, str | dict | BaseModel) else value


def _name(value: str) -> str:
    if not re.fullmatch(r"\w[\w -]*", value) or len(value.encode()) > 80:
        raise ValueError(f"{value!r:.90} is no name. Use up to 80 letters, digits, spaces, _ and -")
    return value


def _freshness(value: Any) -> Any:
    if (word := _word(value)) in ("current", "phase", "any"):
        return word
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd]?)", str(value).strip()):
        return float(age[1]) * _UNITS[age[2]]
    raise ValueError(f"{value!r:.40} is not current, phase, any, or an age such as 90s, 10m, 2h or 1d")


def _exclude(value: str) -> str:
    if _word(value) in RULES:
        return str(_word(value))
    if not re.search(r"[/*?.]", value):
        raise ValueError(f"{value!r:.60} is neither a path pattern nor one of {', '.join(RULES)}")
    if "\\" in value:  # it would match nothing, and so protect nothing
        raise ValueError(f"{value!r:.60} looks like a Windows path. Paths here use '/'")
    check_pattern(value)
    _path(value)
    return value.strip()


def _path(value: str) -> str:
    try:
        return normalise(value)
    except Forbidden as error:
        raise ValueError(error) from None


Name = Annotated[str, AfterValidator(_name)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _keys(cls, data: Any) -> Any:
        known = list(cls.model_fields)
        if not isinstance(data, dict):
            raise ValueError(f"expected keys such as {known[0]} and {known[1]}, and found {data!r:.40}")
        given = {_word(str(key)): value for key, value in data.items()}
        if len(given) < len(data):
            raise ValueError("a key is given twice, in different spellings")
        for key in (key for key in given if key not in known):
            near = get_close_matches(key, known, 1)
            hint = f"Did you mean {near[0]}?" if near else f"The keys are {', '.join(known)}"
            raise ValueError(f"unknown key {key!r:.60}. {hint}")
        return {key: value for key, value in given.items() if value is not None}


class Input(_Part):
    type: Annotated[
        Literal["artefact", "tool_result", "policy", "skill", "schema", "search", "plan"], BeforeValidator(_word)
    ]
    id: str = ""
    max_tokens: Annotated[int, Field(gt=0)] | None = None
    pinned: bool = False
    """Never shortened, whatever `max_tokens` says."""
    tool: str = ""
    """By default `id`."""
    arguments: dict[str, JsonValue] | None = None
    """By default those of each call of the tool so far in the run, or else none."""
    freshness: Annotated[Literal["current", "phase", "any"] | float, BeforeValidator(_freshness)] = "any"
    query: str = ""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for key, kind in _ONLY_FOR.items():
            if self.type != kind and getattr(self, key) != Input.model_fields[key].default:
                raise ValueError(f"{key} is only for the type {kind}")
        if not (self.label or self.type == "plan"):
            raise ValueError(f"the {self.type} needs {'a query' if self.type == 'search' else 'an id'}")
        return self

    @property
    def label(self) -> str:
        return self.id or self.tool or self.query


class Step(_Part):
    step: Name
    task: str = ""
    requires: Annotated[tuple[Input, ...], BeforeValidator(_many)] = ()
    excludes: Annotated[tuple[Annotated[str, AfterValidator(_exclude)], ...], BeforeValidator(_many)] = ()
    produces: Annotated[tuple[Annotated[str, AfterValidator(_path)], ...], BeforeValidator(_many)] = ()
    """Files that the step must leave. Its answer is always an artefact, under the step's name."""

    @property
    def patterns(self) -> tuple[str, ...]:
        return tuple(exclude for exclude in self.excludes if exclude not in RULES)


class Phase(_Part):
    phase: Name
    steps: Annotated[tuple[Step, ...], BeforeValidator(_many), Field(min_length=1)]
    summary: Annotated[bool | str, Field(union_mode="left_to_right")] = True
    """What the summary must keep. With False it only lists the artefacts, and no model is asked."""


class Plan(_Part):
    goal: str = ""
    phases: Annotated[tuple[Phase, ...], Field(min_length=1, fail_fast=True), BeforeValidator(_many)]

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len(self.names) > MAX_STEPS:
            raise ValueError(f"a plan has at most {MAX_STEPS:,} steps and phases")
        name, times = Counter(name.casefold() for name in self.names).most_common(1)[0]
        if times > 1:
            raise ValueError(f"{name!r} names {times} steps or phases. Each names an artefact, so they must differ")
        return self

    @property
    def names(self) -> list[str]:
        """In the order of work: a phase's name stands for its summary, and follows its steps."""
        return [name for phase in self.phases for name in (*(step.step for step in phase.steps), phase.phase)]
