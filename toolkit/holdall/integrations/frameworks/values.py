"""What a framework's own tool returns. Frameworks write it with `str()`, which leaves most of a table out."""

import dataclasses
import datetime
import enum
import io
import json
from collections.abc import AsyncIterator, Iterator, Sized
from dataclasses import replace

from pydantic import AnyUrl, BaseModel

from holdall.concurrency import check_cancelled, iterate
from holdall.context.results import as_result, failure
from holdall.errors import ToolError
from holdall.messages import Message, Text, ToolCall
from holdall.tools import values

_WRITTEN_WHOLE = (str, int, float, type(None), enum.Enum, datetime.date, datetime.time, AnyUrl)


def is_plain(value: object, native: tuple[type, ...] = ()) -> bool:
    """Whether a framework writes all of `value`, so that it can be left as it is. It handles `native` types itself."""
    try:
        return _is_plain(value, (*_WRITTEN_WHOLE, *native), is_nested=False)
    except RecursionError:
        return False


def whole_result(call: ToolCall, value: object, pieces: list[str]) -> Message:
    """`value` as `Agent` would store it, or an error result that names its type. A generator fills `pieces`."""
    if isinstance(value, AsyncIterator):
        value = iterate(value)
    if not values.is_stream(value):
        return as_result(call, value)
    try:
        for text in values.to_texts(value):
            pieces.append(text)
            check_cancelled()
    except Exception as error:
        failed = failure(call, error)
        return replace(failed, parts=(Text("".join(pieces)), *failed.parts))
    return as_result(call, "".join(pieces))


def _is_plain(value: object, whole: tuple[type, ...], *, is_nested: bool) -> bool:
    if isinstance(value, whole):
        return True
    members = _members(value)
    if members is not None:
        return all(isinstance(member, whole) or _is_plain(member, whole, is_nested=True) for member in members)
    if isinstance(value, Sized | Iterator | AsyncIterator | io.IOBase):
        return False
    if is_nested and type(value).__repr__ is object.__repr__:  # A list is written with the repr() of its members.
        return False
    try:
        return values.to_parts(value) == [Text(json.dumps(str(value), ensure_ascii=False))]
    except ToolError:
        return False


def _members(value: object) -> list[object] | None:
    """What a container shows when it is written. None for any other value."""
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, BaseModel):
        return [member for _, member in value.__repr_args__()]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.repr]
    return None
