"""Immutable messages that belong to no provider."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn

Json = Mapping[str, Any]
"""A JSON object."""
Role = Literal["system", "developer", "user", "assistant", "tool"]
"""Who a message is from."""


def _refuse_change(*_: object, **__: object) -> NoReturn:
    raise TypeError("A message cannot be changed. Make a new one with dataclasses.replace.")


class _FrozenDict(dict[str, Any]):
    """A real dict, so that it compares and serialises like one."""

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return _FrozenDict, (dict(self),)


class _FrozenList(list[Any]):
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse_change
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return _FrozenList, (list(self),)


_NOTHING: Json = _FrozenDict()


def _frozen(value: Any) -> Any:
    if isinstance(value, _FrozenDict | _FrozenList):
        return value
    if isinstance(value, dict):
        return _FrozenDict({key: _frozen(inner) for key, inner in value.items()})
    if isinstance(value, list):
        return _FrozenList([_frozen(inner) for inner in value])
    return value


def thaw(value: Any) -> Any:
    """A copy of JSON data, such as a message's `extra`, that may be changed."""
    if isinstance(value, dict):
        return {key: thaw(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [thaw(inner) for inner in value]
    return value


def _no_extra() -> Json:
    return _NOTHING


class _WithExtra:
    """`extra` is copied and frozen, so that nobody can change a message that is cached or shared between threads."""

    __slots__ = ()
    extra: Json

    def __post_init__(self) -> None:
        if self.extra is not _NOTHING:
            object.__setattr__(self, "extra", _frozen(self.extra))


@dataclass(frozen=True, slots=True)
class Text(_WithExtra):
    """A piece of text in a message."""

    text: str
    path: str | None = None
    """Set once offloaded: the whole text is in this file, and `text` is a preview."""
    span: tuple[int, int | None] | None = None
    """This part's characters in that file, where several parts share it."""
    extra: Json = field(default_factory=_no_extra)
    """Keys of an imported part that Holdall has no use for, kept for export."""


@dataclass(frozen=True, slots=True)
class Media(_WithExtra):
    """An image, a PDF or another file: either bytes, or a URL that the provider fetches."""

    mime: str
    data: bytes = field(default=b"", repr=False)
    url: str | None = None
    name: str | None = None
    path: str | None = None
    """The file that holds `data`, once stored."""
    extra: Json = field(default_factory=_no_extra)


@dataclass(frozen=True, slots=True)
class ToolCall(_WithExtra):
    """The model's request to run a tool."""

    id: str
    name: str
    arguments: str
    """JSON as the model wrote it, so possibly invalid."""
    extra: Json = field(default_factory=_no_extra)


@dataclass(frozen=True, slots=True)
class Opaque:
    """Reasoning, a signature or another block that only its source understands, and only its source is sent."""

    source: str
    data: Json

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", _frozen(self.data))


Part = Text | Media | ToolCall | Opaque
"""One piece of a message."""


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens of one or more model calls."""

    input: int = 0
    """The whole request, cached tokens included."""
    cached: int = 0
    cache_written: int = 0
    output: int = 0
    cost: float | None = None
    """US dollars, where the price is known."""

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.input + other.input,
            self.cached + other.cached,
            self.cache_written + other.cache_written,
            self.output + other.output,
            sum(costs) if costs else None,
        )


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Message(_WithExtra):
    """One turn of a conversation."""

    role: Role
    parts: tuple[Part, ...] = ()
    name: str | None = None
    timestamp: str | None = None
    """When it was said, if the caller says. The history notes when it was stored."""
    call_id: str | None = None
    """The call that a tool result answers."""
    is_error: bool = False
    model: str | None = None
    usage: Usage | None = None
    truncated: bool = False
    """The output limit cut this reply short."""
    synthetic: bool = False
    """Written by the program, so never to be taken for the user's own words."""
    form: Literal["list", "absent"] | None = None
    """How imported content was spelled, where the parts do not tell."""
    extra: Json = field(default_factory=_no_extra)

    def __post_init__(self) -> None:
        _WithExtra.__post_init__(self)
        object.__setattr__(self, "parts", tuple(self.parts))

    @property
    def text(self) -> str:
        """All its text. Of an offloaded text, that is the preview."""
        return "\n".join([part.text for part in self.parts if isinstance(part, Text) and part.text])

    @property
    def calls(self) -> list[ToolCall]:
        """The tool calls in a reply."""
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def media(self) -> list[Media]:
        """Its images and other attached files."""
        return [part for part in self.parts if isinstance(part, Media)]

    def map_text(self, change: Callable[[str], str]) -> "Message":
        """This message with `change` applied to its text and to its calls' arguments."""

        def changed(part: Part) -> Part:
            if isinstance(part, ToolCall):
                return replace(part, arguments=change(part.arguments))
            if isinstance(part, Text):
                return replace(part, text=change(part.text))
            return part

        return replace(self, parts=tuple(map(changed, self.parts)))


def user(*content: str | Media, synthetic: bool = False) -> Message:
    """A message from the user."""
    return Message("user", _parts(content), synthetic=synthetic)


def assistant(*content: str | Part) -> Message:
    """A reply of the model."""
    return Message("assistant", _parts(content))


def result(call: ToolCall, *content: str | Part, is_error: bool = False) -> Message:
    """A tool's answer to `call`."""
    return Message("tool", _parts(content), call_id=call.id, is_error=is_error)


def sendable(text: str) -> str:
    """`text` with each lone surrogate replaced: no provider accepts one."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _parts(content: tuple[str | Part, ...]) -> tuple[Part, ...]:
    return tuple(Text(piece) if isinstance(piece, str) else piece for piece in content)
