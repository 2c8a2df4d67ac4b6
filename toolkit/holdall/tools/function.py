"""Plain functions as tools."""

import inspect
import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from functools import cache, partial, update_wrapper
from types import FunctionType
from typing import TYPE_CHECKING, Any, overload
from weakref import WeakKeyDictionary

from holdall.errors import InvalidInput, ToolError
from holdall.request import ToolSpec
from holdall.tools import schemas

if TYPE_CHECKING:
    from pydantic import ValidationError

Function = Callable[..., Any]

calling_user: ContextVar[str | None] = ContextVar("holdall_user", default=None)
"""During a call: whose conversation it is in. It is for tools that were made before any user was known."""
calling_session: ContextVar[str | None] = ContextVar("holdall_session", default=None)
"""During a call: the name of its conversation."""

_FAULTS_SHOWN = 10
_described: "WeakKeyDictionary[Function, dict[bool, schemas.Description]]" = WeakKeyDictionary()
"""For each function, its description as a plain function and as a method."""


@dataclass(frozen=True, slots=True)
class Tool:
    """A function that the model can call. Make one with `tool`."""

    spec: ToolSpec
    function: Function
    """Takes the arguments as keywords. It may be async, or yield its result in pieces."""
    schema: schemas.Signature | None = None
    """Validates and converts the arguments."""
    read_only: bool = False
    """It changes nothing, so it is safe to run again after a crash."""
    keep: bool = False
    """Its results are never cleared."""
    order_by: Callable[[Mapping[str, Any]], str] | None = None
    """Calls of one reply whose arguments give the same key run one after another, in order."""
    always: bool = False
    """It is described in every request, even when there are so many tools that the others are on a menu."""
    delegates: bool = False
    """It runs a subagent, which asks for its own approvals, and goes on from its own history after a crash."""

    @property
    def name(self) -> str:
        """The name by which the model calls it."""
        return self.spec.name

    def __reduce__(self) -> tuple[Callable[..., "Tool"], tuple[Any, ...]]:
        """For workers in other processes."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values["function"] = self._importable
        if self.schema is None:
            return partial(Tool, **values), ()
        del values["schema"]  # Its Pydantic model has no name to be pickled by, so it is made anew.
        return partial(tool, values.pop("function"), **values), ()

    @property
    def _importable(self) -> Function:
        """Pickle finds a function by its name, but under `@tool` that name means the tool. A copy gets another."""
        function = self.function
        if isinstance(function, FunctionType):
            module = sys.modules.get(function.__module__)
            if isinstance(getattr(module, function.__qualname__, None), Tool):
                return _renamed_copy(function)
        return function

    def arguments(self, text: str) -> dict[str, Any]:
        """The model's JSON as keywords for `function`, or a `ToolError` that the model can act on."""
        try:
            given = json.loads("{}" if text.strip() in ("", "null") else text)
        except (ValueError, RecursionError) as error:
            raise ToolError(f"The arguments are not valid JSON ({error}). Call {self.name} again.") from None
        if not isinstance(given, dict):
            raise ToolError(f"The arguments of {self.name} must be a JSON object.")
        if self.schema is None:
            return given
        if (keywords := self.schema.as_given(given)) is not None:
            return keywords

        from pydantic import ValidationError

        try:
            return self.schema.converted(given)
        except ValidationError as error:
            raise ToolError(self._explain(error)) from None

    def _explain(self, error: "ValidationError") -> str:
        faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:_FAULTS_SHOWN]]
        takes = ", ".join(self.spec.parameters["properties"]) or "no arguments"
        return f"Bad arguments: {'; '.join(faults)}. {self.name} takes: {takes}."


@overload
def tool(function: Function | Tool, /, **options: Any) -> Tool: ...
@overload
def tool(**options: Any) -> Callable[[Function], Tool]: ...
def tool(function: Function | Tool | None = None, /, **options: Any) -> Tool | Callable[[Function], Tool]:
    """Make a tool of a function, from its type hints and its docstring. It also works as a decorator.

    The options are `name`, `description`, and `Tool`'s `read_only`, `keep`, `order_by` and `always`.
    """
    if function is None:
        return lambda later: tool(later, **options)
    if isinstance(function, Tool):
        made = function
    else:
        spec, schema = _description(function)
        made = Tool(spec, function, schema)
    spec_changes = {key: options.pop(key) for key in ("name", "description") if key in options}
    if spec_changes:
        options["spec"] = replace(made.spec, **spec_changes)
    if options:
        made = replace(made, **options)
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", made.name):
        raise InvalidInput(f"Providers refuse the tool name {made.name!r}. Give one with tool(function, name=...).")
    return made


def named_tools(functions: Iterable[Tool | Function]) -> dict[str, Tool]:
    """The tools by name. The same function may come twice, but not two with one name."""
    named: dict[str, Tool] = {}
    for made in map(tool, functions):
        if made.name in named and named[made.name].function != made.function:
            raise same_name(made.name)
        named[made.name] = made
    return named


def require_distinct(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise same_name(name)


def same_name(name: str) -> InvalidInput:
    return InvalidInput(f"Two tools are named {name}. Rename one, for example with tool(function, name=...).")


def _description(function: Function) -> schemas.Description:
    plain = getattr(function, "__func__", function)
    is_method = inspect.ismethod(function)
    if not inspect.isfunction(plain):  # A callable object may have no hash, so it is not cached.
        return schemas.describe(plain, is_method)
    known = _described.setdefault(plain, {})
    if is_method not in known:
        known[is_method] = schemas.describe(plain, is_method)
    return known[is_method]


@cache
def _renamed_copy(function: FunctionType) -> FunctionType:
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    update_wrapper(copy, function)
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__qualname__ = f"{function.__qualname__}._importable"
    return copy
