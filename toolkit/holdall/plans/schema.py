"""What a plan says. Keys are strict, so that a misspelled rule is never ignored."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from holdall.errors import Forbidden
from holdall.storage.globs import covering
from holdall.storage.paths import fold, normalise

CHAT = "chat_history"
OLD_CHAT = "chat_history_older_than_phase"
SUMMARIES = "phase_summaries"
PDF_BYTES = "raw_pdf_bytes"
RULES = (CHAT, OLD_CHAT, SUMMARIES, PDF_BYTES)
"""The excludes that are not path patterns."""

MAX_STEPS = 5_000
MAX_NAME_BYTES = 80

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3_600, "d": 86_400}
_AGE = re.compile(r"(?P<count>\d{1,9}(?:\.\d+)?) ?(?P<unit>[smhd]?)")
_ONLY_FOR = {"tool": "tool_result", "arguments": "tool_result", "freshness": "tool_result", "query": "search"}


def _keyword(value: Any) -> Any:
    """A key or a fixed word, in any letter case, with hyphens or spaces, and in either spelling of "artefact"."""
    if not isinstance(value, str):
        return value
    return re.sub("[- ]", "_", value.strip().lower()).replace("artifact", "artefact")


def _as_list(value: Any) -> Any:
    """One entry may stand without its list."""
    if isinstance(value, str | dict | BaseModel):
        return [value]
    if isinstance(value, list) and len(value) > MAX_STEPS:
        raise ValueError(f"a list has at most {MAX_STEPS:,} entries")
    return value


def _name(value: str) -> str:
    if not re.fullmatch(r"\w[\w -]*", value) or len(value.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"{value!r:.90} is no name. Use up to {MAX_NAME_BYTES} letters, digits, spaces, _ and -")
    return value


def _freshness(value: Any) -> Any:
    if _keyword(value) in ("current", "phase", "any"):
        return _keyword(value)
    age = _AGE.fullmatch(str(value).strip())
    if not age:
        raise ValueError(f"{value!r:.40} is not current, phase, any, or an age such as 90s, 10m, 2h or 1d")
    return float(age["count"]) * _SECONDS[age["unit"]]


def _exclude(value: str) -> str:
    if _keyword(value) in RULES:
        return str(_keyword(value))
    if not re.search(r"[/*?.$]", value):
        raise ValueError(f"{value!r:.60} is neither a path pattern nor one of {', '.join(RULES)}")
    if "\\" in value:  # It would match nothing, and so protect nothing.
        raise ValueError(f"{value!r:.60} looks like a Windows path. Paths here use '/'")
    _path(value)
    covering([value])  # It refuses a pattern that is too long or too complex.
    return value.strip()


def _path(value: str) -> str:
    try:
        return normalise(value)
    except Forbidden as error:
        raise ValueError(error) from None


def _parameters(value: Any) -> Any:
    """Names alone are parameters with no default."""
    if isinstance(value, str):
        value = [value]
    if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
        return dict.fromkeys(value)
    return value


def _parameter_name(value: str) -> str:
    if not value.isidentifier():
        raise ValueError(f"{value!r:.40} is no parameter's name. Use letters, digits and _, and start with a letter")
    return value


Name = Annotated[str, AfterValidator(_name)]
Exclude = Annotated[str, AfterValidator(_exclude)]
VirtualPath = Annotated[str, AfterValidator(_path)]
ParameterName = Annotated[str, AfterValidator(_parameter_name)]
InputType = Literal["artefact", "tool_result", "policy", "skill", "schema", "search", "plan"]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        known = list(cls.model_fields)
        if not isinstance(data, dict):
            raise ValueError(f"expected keys such as {known[0]} and {known[1]}, and found {data!r:.40}")
        given = {_keyword(str(key)): value for key, value in data.items()}
        if len(given) < len(data):
            raise ValueError("a key is given twice, in different spellings")
        for key in given:
            if key not in known:
                raise ValueError(f"unknown key {key!r:.60}. {_hint(key, known)}")
        return {key: value for key, value in given.items() if value is not None}


def _hint(key: str, known: list[str]) -> str:
    near = get_close_matches(key, known, 1)
    if near:
        return f"Did you mean {near[0]}?"
    return f"The keys are {', '.join(known)}"


class Input(_Part):
    """One thing that a step requires, such as a file or a tool's result."""

    type: Annotated[InputType, BeforeValidator(_keyword)]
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
        if not self.label and self.type == "search":
            raise ValueError("the search needs a query")
        if not self.label and self.type != "plan":
            raise ValueError(f"the {self.type} needs an id")
        return self

    @property
    def label(self) -> str:
        return self.id or self.tool or self.query

    @property
    def tool_name(self) -> str:
        return self.tool or self.id


class Step(_Part):
    """One task, done in a new conversation that holds only what it `requires`."""

    step: Name
    task: str = ""
    requires: Annotated[tuple[Input, ...], BeforeValidator(_as_list)] = ()
    excludes: Annotated[tuple[Exclude, ...], BeforeValidator(_as_list)] = ()
    produces: Annotated[tuple[VirtualPath, ...], BeforeValidator(_as_list)] = ()
    """Files that the step must leave. Its answer is always an artefact, under the step's name."""

    @property
    def patterns(self) -> tuple[str, ...]:
        return tuple(exclude for exclude in self.excludes if exclude not in RULES)


class Phase(_Part):
    """A group of steps, which ends with a summary for the later ones."""

    phase: Name
    steps: Annotated[tuple[Step, ...], BeforeValidator(_as_list), Field(min_length=1)]
    summary: Annotated[bool | str, Field(union_mode="left_to_right")] = True
    """What the summary must keep. With False it only lists the artefacts, and no model is asked."""


class Plan(_Part):
    """A job as phases of steps, which are done in order."""

    goal: str = ""
    phases: Annotated[tuple[Phase, ...], Field(min_length=1, fail_fast=True), BeforeValidator(_as_list)]
    parameters: Annotated[dict[ParameterName, JsonValue], BeforeValidator(_parameters)] = {}
    """The default of each name that `$name` stands for in the plan. None means that every run must give a value."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len(self.names) > MAX_STEPS:
            raise ValueError(f"a plan has at most {MAX_STEPS:,} steps and phases")
        name, times = Counter(map(fold, self.names)).most_common(1)[0]
        if times > 1:
            raise ValueError(f"{name!r} names {times} steps or phases. Each names an artefact, so they must differ")
        return self

    @property
    def names(self) -> list[str]:
        """In the order of work: a phase's name stands for its summary, and follows its steps."""
        names = []
        for phase in self.phases:
            names += [step.step for step in phase.steps]
            names.append(phase.phase)
        return names

    def all_steps(self) -> Iterator[Step]:
        for phase in self.phases:
            yield from phase.steps
