"""A function's definition for the model, from its type hints and its docstring."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, get_type_hints

from holdall.errors import InvalidInput
from holdall.request import ToolSpec
from holdall.tools import plain

if TYPE_CHECKING:
    from pydantic import BaseModel

_SAYS_NOTHING = (("default", None), ("default", ""), ("additionalProperties", False))


class Argument(NamedTuple):
    name: str
    hint: Any
    default: Any
    """`...` if the argument is required."""
    note: str | None


class Signature:
    """The arguments that the model may pass to a function. Pydantic is imported only for what is not plain."""

    def __init__(self, name: str, arguments: list[Argument], takes_any_keyword: bool) -> None:
        self._name = name
        self._arguments = arguments
        self._takes_any_keyword = takes_any_keyword
        self._is_plain = not takes_any_keyword and all(map(_is_plain, arguments))
        self._model: type[BaseModel] | None = None

    def json_schema(self) -> dict[str, Any]:
        if not self._is_plain:
            from pydantic import PydanticUserError

            try:
                return dict(_compact(self._pydantic_model().model_json_schema()))
            except PydanticUserError as error:
                raise _no_schema(self._name, error) from error

        schema: dict[str, Any] = {"properties": {each.name: _plain_property(each) for each in self._arguments}}
        if required := [each.name for each in self._arguments if each.default is ...]:
            schema["required"] = required
        return {**schema, "type": "object"}

    def as_given(self, given: dict[str, Any]) -> dict[str, Any] | None:
        """The keywords for the function, if `given` is valid without any converting."""
        keywords = {each.name: given.get(each.name, each.default) for each in self._arguments}
        if not self._is_plain or not given.keys() <= keywords.keys():
            return None
        return keywords if all(plain.matches(keywords[each.name], each.hint) for each in self._arguments) else None

    def converted(self, given: dict[str, Any]) -> dict[str, Any]:
        """The keywords for the function, or Pydantic's `ValidationError`."""
        valid = self._pydantic_model().model_validate(given)
        declared = {each.name: getattr(valid, f"p_{each.name}") for each in self._arguments}
        return declared | (valid.model_extra or {})

    def _pydantic_model(self) -> "type[BaseModel]":
        if self._model is None:
            from pydantic import ConfigDict, create_model

            config = ConfigDict(extra="allow" if self._takes_any_keyword else "forbid")
            # The prefix lets a parameter be called `schema` or `json`, which a model's field cannot.
            fields: dict[str, Any] = {f"p_{each.name}": _field(each) for each in self._arguments}
            self._model = create_model(self._name, __config__=config, __module__=__name__, **fields)
        return self._model


Description = tuple[ToolSpec, Signature]
"""What the model is told, and what validates its arguments."""


def describe(function: Callable[..., Any], is_method: bool) -> Description:
    from docstring_parser import parse

    named = getattr(function, "func", function)  # A partial is described by what it wraps.
    name = getattr(named, "__name__", type(named).__name__)
    docstring = parse(inspect.getdoc(named) or "")
    notes = {param.arg_name: param.description for param in docstring.params if param.description}
    parameters = list(inspect.signature(function).parameters.values())
    if is_method:
        del parameters[:1]
    try:
        hints = _hints(named, parameters)
    except NameError as error:
        raise _no_schema(name, error) from error

    arguments = []
    for parameter in _for_the_model(function, name, parameters):
        default = ... if parameter.default is Parameter.empty else parameter.default
        arguments.append(Argument(parameter.name, hints.get(parameter.name, Any), default, notes.get(parameter.name)))
    takes_any_keyword = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)
    signature = Signature(name, arguments, takes_any_keyword)
    return ToolSpec(name, (docstring.description or "").strip(), signature.json_schema()), signature


def _no_schema(name: str, error: Exception) -> InvalidInput:
    return InvalidInput(f"The type hints of the tool {name} give no JSON schema: {error}")


def _hints(function: Callable[..., Any], parameters: list[Parameter]) -> dict[str, Any]:
    """Only the parameters' types. The return type may be a name that is imported for type checkers alone."""
    is_callable_object = not (inspect.isroutine(function) or inspect.isclass(function))
    source = type(function).__call__ if is_callable_object else function
    annotated = [parameter for parameter in parameters if parameter.annotation != Parameter.empty]
    written = SimpleNamespace(__annotations__={parameter.name: parameter.annotation for parameter in annotated})
    return get_type_hints(written, getattr(inspect.unwrap(source), "__globals__", {}), include_extras=True)


def _for_the_model(function: Callable[..., Any], name: str, parameters: list[Parameter]) -> list[Parameter]:
    fixed_by_partial = getattr(function, "keywords", ())
    chosen = []
    for parameter in parameters:
        if parameter.kind is Parameter.POSITIONAL_ONLY and parameter.default is Parameter.empty:
            raise InvalidInput(
                f"The tool {name} takes {parameter.name} by position only, and models pass arguments by name."
            )
        has_name = parameter.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
        if has_name and parameter.name not in fixed_by_partial:
            chosen.append(parameter)
    return chosen


def _is_plain(argument: Argument) -> bool:
    has_plain_default = argument.default is ... or plain.is_scalar(argument.default)
    return has_plain_default and plain.schema(argument.hint) is not None


def _plain_property(argument: Argument) -> dict[str, Any]:
    schema = plain.schema(argument.hint) or {}
    if argument.default not in (..., None, ""):
        schema["default"] = argument.default
    if argument.note:
        schema["description"] = argument.note
    return dict(sorted(schema.items()))


def _field(argument: Argument) -> tuple[Any, Any]:
    from pydantic import Field

    about = Field(alias=argument.name, description=argument.note) if argument.note else Field(alias=argument.name)
    return Annotated[argument.hint, about], argument.default


def _compact(schema: Any) -> Any:
    """A schema without what costs tokens on every call and tells the model nothing."""
    if not isinstance(schema, dict):
        return schema
    kept: dict[str, Any] = {}
    for key, value in schema.items():
        if key == "title" or (key, value) in _SAYS_NOTHING:
            continue
        if key in ("properties", "$defs"):
            kept[key] = {name: _compact(inner) for name, inner in value.items()}
        elif key in ("anyOf", "oneOf", "prefixItems"):
            kept[key] = [_compact(inner) for inner in value]
        elif key in ("items", "additionalProperties"):
            kept[key] = _compact(value)
        else:
            kept[key] = value
    return kept
