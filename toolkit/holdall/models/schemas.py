"""Tool schemas in a form that no provider refuses or misreads."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from holdall.messages import Json

MAX_EXPANSIONS = 500
"""References that are written out in one tool. Types that each use the next one twice would grow without bound."""
MAX_NESTED_REFERENCES = 12

Schema = dict[str, Any]

_CHOICES = ("allOf", "anyOf", "oneOf")
_DEFINITIONS = ("$defs", "definitions")
_HOLD_SCHEMAS = (*_CHOICES, "items", "prefixItems", "additionalProperties", "contains", "not", "if", "then", "else")
_HOLD_NAMED_SCHEMAS = (*_DEFINITIONS, "properties", "patternProperties", "dependentSchemas")


class _TooLarge(Exception):
    pass


def repaired(parameters: Json) -> Schema:
    """One object at the top, where providers refuse a choice, and `items` in every array."""
    root = _with_items(dict(parameters))
    schema = _followed(root, root)
    choices = [choice for key in _CHOICES for choice in _schemas_in(schema.pop(key, None))]

    properties: Schema = {}
    for choice in choices:
        for name, kind in _properties(_followed(choice, root)).items():
            earlier = properties.get(name, kind)
            properties[name] = kind if earlier == kind else {"anyOf": [earlier, kind]}
    properties |= _properties(schema)
    return {**schema, "type": "object", "properties": properties}


def inlined(schema: Schema) -> Schema:
    """`schema` with each `$ref` written out. A type that holds itself is written once, and then named."""
    for depth in range(MAX_NESTED_REFERENCES, 0, -1):
        try:
            return _Inliner(schema, depth).expand(schema, ("#",))
        except _TooLarge:
            continue
    return _Inliner(schema, 0).expand(schema, ("#",))


def simplified(schema: Schema) -> Schema:
    """`schema` in the few keywords that Ollama passes on to its model."""
    schema = _map_children(schema, simplified)
    for part in _schemas_in(schema.pop("allOf", None)):
        properties = _properties(part) | _properties(schema)
        schema = part | schema
        if properties:
            schema["properties"] = properties
    if "oneOf" in schema:
        schema.setdefault("anyOf", schema.pop("oneOf"))
    if "const" in schema:
        schema.setdefault("enum", [schema.pop("const")])
    return schema


class _Inliner:
    def __init__(self, root: Schema, max_depth: int) -> None:
        self._root = root
        self._max_depth = max_depth
        self._expansions = 0

    def expand(self, schema: Schema, within: tuple[str, ...]) -> Schema:
        """`within` has the references that are being written out around this schema, the root's first."""
        reference = schema.get("$ref")
        own = {key: value for key, value in schema.items() if key not in ("$ref", *_DEFINITIONS)}
        own = _map_children(own, lambda child: self.expand(child, within))
        if not isinstance(reference, str):
            return own

        target = _target(reference, self._root)
        if reference in within or len(within) > self._max_depth:
            name = target.get("title") or reference.rpartition("/")[2].strip("#") or "the arguments"
            return {"type": target.get("type", "object"), "description": f"Same shape as {name}.", **own}
        self._expansions += 1
        if self._expansions > MAX_EXPANSIONS:
            raise _TooLarge
        return {**self.expand(target, (*within, reference)), **own}


def _schemas_in(choices: object) -> list[Schema]:
    return [choice for choice in choices if isinstance(choice, dict)] if isinstance(choices, list) else []


def _properties(schema: Schema) -> Schema:
    """Tools from other servers may have `null` or `[]` here."""
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def _followed(schema: Schema, root: Schema) -> Schema:
    """`schema` with its own `$ref`, if it has one, replaced by what that points to."""
    rest = {key: value for key, value in schema.items() if key != "$ref"}
    return {**_target(str(schema.get("$ref")), root), **rest}


def _target(reference: str, root: Schema) -> Schema:
    """What a JSON pointer such as `#/$defs/Name` leads to. One that leads nowhere allows any value."""
    start, *steps = unquote(reference).split("/")
    found: Any = root if start == "#" else None
    for step in steps:
        step = step.replace("~1", "/").replace("~0", "~")
        if isinstance(found, list):
            found = {str(index): value for index, value in enumerate(found)}
        found = found.get(step) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}


def _with_items(schema: Schema) -> Schema:
    schema = _map_children(schema, _with_items)
    kind = schema.get("type")
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        schema.setdefault("items", {})
    return schema


def _map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy with each schema inside this one changed. Defaults and examples are data, and stay as they are."""

    def changed(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [changed(item) for item in value]
        return change(value) if isinstance(value, dict) else value

    copy = dict(schema)
    for key, value in schema.items():
        if key in _HOLD_SCHEMAS:
            copy[key] = changed(value)
        elif key in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            copy[key] = {name: changed(child) for name, child in value.items()}
    return copy
