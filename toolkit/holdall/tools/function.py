"""Plain functions as tools."""

import inspect
import json
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints, overload
from weakref import WeakKeyDictionary

from holdall.errors import InvalidInput, ToolError
from holdall.request import ToolSpec

if TYPE_CHECKING:
    from pydantic import BaseModel

Function = Callable[..., Any]
_described: "WeakKeyDictionary[Function, dict[bool, tuple[ToolSpec, type[BaseModel]]]]" = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Tool:
    spec: ToolSpec
    function: Function
    """Takes the arguments as keywords. It may be async, or yield its result in pieces."""
    schema: "type[BaseModel] | None" = None
    """Validates and converts the arguments."""
    read_only: bool = False
    """It changes nothing, so it is safe to run again after a crash."""
    keep: bool = False
    """Its results are never cleared."""
    order_by: Callable[[Mapping[str, Any]], str] | None = None
    """Calls of one reply whose arguments give the same key run one after another, in order."""

    @property
    def name(self) -> str:
        return self.spec.name

    def __reduce__(self) -> tuple[Callable[[], "Tool"], tuple[()]]:
        """For workers. A schema that was made from the function has no name to pickle by, so it is made anew."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        module = sys.modules.get(getattr(self.function, "__module__", ""))
        if isinstance(getattr(module, getattr(self.function, "__qualname__", ""), None), Tool):
            self.function.__qualname__ += ".function"  # where pickle finds it, since the decorator took its name
        if self.schema is None or self.schema.__module__ != __name__:
            return partial(Tool, **values), ()
        del values["schema"]
        return partial(tool, values.pop("function"), **values), ()

    def arguments(self, text: str) -> dict[str, Any]:
        """The model's JSON as keywords for `function`, or a `ToolError` that the model can act on."""
        from pydantic import ValidationError

        try:
            given = json.loads("{}" if text.strip() in ("", "null") else text)
        except (ValueError, RecursionError) as error:
            raise ToolError(f"The arguments are not valid JSON ({error}). Call {self.name} again.") from None
        if not isinstance(given, dict):
            raise ToolError(f"The arguments of {self.name} must be a JSON object.")
        if self.schema is None:
            return given
        try:
            valid = self.schema.model_validate(given)
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:10])
            takes = ", ".join(self.spec.parameters["properties"]) or "no arguments"
            raise ToolError(f"Bad arguments: {faults}. {self.name} takes: {takes}.") from None
        known = self.schema.model_fields.items()
        return {field.alias or key: getattr(valid, key) for key, field in known} | (valid.model_extra or {})


@overload
def tool(function: Function | Tool, /, **options: Any) -> Tool: ...
@overload
def tool(**options: Any) -> Callable[[Function], Tool]: ...
def tool(function: Function | Tool | None = None, /, **options: Any) -> Tool | Callable[[Function], Tool]:
    """Make a tool of a function. Options are `name`, `description`, and `Tool`'s `read_only`, `keep`, `order_by`."""
    if function is None:
        return lambda later: tool(later, **options)
    if isinstance(function, Tool):
        made = function
    else:
        plain, bound = getattr(function, "__func__", function), inspect.ismethod(function)
        known = _described.setdefault(plain, {}) if inspect.isfunction(plain) else {}  # objects may have no hash
        spec, schema = known.get(bound) or known.setdefault(bound, _describe(plain, bound))
        made = Tool(spec, function, schema)
    if renamed := {key: options.pop(key) for key in ("name", "description") if key in options}:
        options["spec"] = replace(made.spec, **renamed)
    made = replace(made, **options)
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", made.name):
        raise InvalidInput(f"Providers refuse the tool name {made.name!r}. Give one with tool(function, name=...).")
    return made


def _describe(function: Function, bound: bool) -> "tuple[ToolSpec, type[BaseModel]]":
    from docstring_parser import parse
    from pydantic import ConfigDict, Field, PydanticUserError, create_model

    named = getattr(function, "func", function)  # a partial is described by what it wraps
    name = getattr(named, "__name__", type(named).__name__)
    doc = parse(inspect.getdoc(named) or "")
    notes = {param.arg_name: param.description for param in doc.params if param.description}
    parameters = list(inspect.signature(function).parameters.values())[bound:]
    config = ConfigDict(extra="allow" if any(p.kind is p.VAR_KEYWORD for p in parameters) else "forbid")
    try:
        source = named if inspect.isroutine(named) or inspect.isclass(named) else type(named).__call__
        # Only the parameters: the return type may be a name that is imported for type checkers alone.
        written = SimpleNamespace(__annotations__={p.name: p.annotation for p in parameters if p.annotation != p.empty})
        hints = get_type_hints(written, getattr(inspect.unwrap(source), "__globals__", {}), include_extras=True)
        declared: dict[str, Any] = {}
        for p in parameters:
            if p.kind is p.POSITIONAL_ONLY and p.default is p.empty:
                raise InvalidInput(
                    f"The tool {name} takes {p.name} by position only, and models pass arguments by name."
                )
            if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name not in getattr(function, "keywords", ()):
                # Aliases let a parameter be called `schema` or `json`, which a model's field cannot.
                about = Field(alias=p.name, description=notes[p.name]) if p.name in notes else Field(alias=p.name)
                default = ... if p.default is p.empty else p.default
                declared[f"p_{p.name}"] = (Annotated[hints.get(p.name, Any), about], default)
        schema = create_model(name, __config__=config, __module__=__name__, **declared)
        return ToolSpec(name, (doc.description or "").strip(), _compact(schema.model_json_schema())), schema
    except (NameError, PydanticUserError) as error:
        raise InvalidInput(f"The type hints of the tool {name} give no JSON schema: {error}") from error


def _compact(schema: Any) -> Any:
    """A schema without what costs tokens on every call and tells the model nothing."""
    if not isinstance(schema, dict):
        return schema
    kept: dict[str, Any] = {}
    for key, value in schema.items():
        if key in ("properties", "$defs"):
            kept[key] = {name: _compact(inner) for name, inner in value.items()}
        elif key in ("anyOf", "oneOf", "prefixItems"):
            kept[key] = [_compact(inner) for inner in value]
        elif key != "title" and (key, value) not in (("default", None), ("additionalProperties", False)):
            kept[key] = _compact(value) if key in ("items", "additionalProperties") else value
    return kept
