"""The JSON schemas of plain type hints, such as `str`, `int | None` and `list[str]`.

Importing Pydantic takes a third of start-up, and most tools have only such hints. Pydantic still describes every other
hint, and converts or refuses any argument that is not exactly of its type.
"""

from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


def schema(hint: Any) -> dict[str, Any] | None:
    """The schema that Pydantic would give, or None if the hint is not plain."""
    if isinstance(hint, type) and hint in _JSON_TYPES:
        return {"type": _JSON_TYPES[hint]}
    origin = get_origin(hint)
    inner = get_args(hint)
    if origin is Literal and len(inner) > 1 and all(type(choice) is str for choice in inner):
        return {"enum": list(inner), "type": "string"}
    if origin is list and inner and (items := schema(inner[0])):
        return {"items": items, "type": "array"}
    is_optional = origin in (Union, UnionType) and inner[1:] == (NoneType,)
    if is_optional and (given := schema(inner[0])):
        return {"anyOf": [given, {"type": "null"}]}
    return None


def is_scalar(value: object) -> bool:
    return type(value) in _JSON_TYPES


def matches(value: object, hint: Any) -> bool:
    """Whether `value` is exactly of this plain type, and so needs no converting."""
    origin = get_origin(hint)
    inner = get_args(hint)
    if origin is None:
        return type(value) is hint
    if origin is Literal:
        return value in inner
    if origin is list:
        return isinstance(value, list) and all(matches(item, inner[0]) for item in value)
    return value is None or matches(value, inner[0])
