"""Putting the values of one run into a plan, wherever it says `$name` or `${name}`."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from holdall.errors import InvalidInput
from holdall.plans.schema import Plan
from holdall.storage.globs import escape

_PLACEHOLDER = re.compile(r"\$(?P<escaped>\$)?(?:\{(?P<braced>[^\W\d]\w*)\}|(?P<bare>[^\W\d]\w*))")


def bound(plan: Plan, given: Mapping[str, Any]) -> dict[str, Any]:
    """The plan as plain data, with values for its placeholders and no parameters left."""
    values = _Values(_with_defaults(plan, given))
    data = plan.model_dump(mode="json", exclude={"parameters"})
    data["goal"] = values.in_text(data["goal"])
    for phase in data["phases"]:
        if isinstance(phase["summary"], str):
            phase["summary"] = values.in_text(phase["summary"])
        for step in phase["steps"]:
            step["task"] = values.in_text(step["task"])
            step["produces"] = [values.in_path(path) for path in step["produces"]]
            step["excludes"] = [values.in_pattern(pattern) for pattern in step["excludes"]]
            for need in step["requires"]:
                need["id"] = values.in_path(need["id"])
                need["query"] = values.in_text(need["query"])
                need["arguments"] = values.in_arguments(need["arguments"])
    return data


def _with_defaults(plan: Plan, given: Mapping[str, Any]) -> dict[str, Any]:
    for name in given:
        if name not in plan.parameters:
            raise InvalidInput(f"The plan has no parameter {name!r:.40}. {_declared(plan.parameters)}")
    values = {**plan.parameters, **given}
    missing = [name for name, value in values.items() if value is None]
    if missing:
        raise InvalidInput(f"The plan needs a value for each of these parameters: {', '.join(missing)}.")
    try:
        json.dumps(values)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"A parameter's value is stored with the run, so it must be JSON data: {error}.") from None
    return values


def _declared(parameters: Mapping[str, Any]) -> str:
    return f"It declares {', '.join(parameters) or 'none'}."


class _Values:
    """A value stays text wherever it goes: it is never read as a placeholder, a wildcard or a step up."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def in_text(self, text: str) -> str:
        return self._fill(text, str)

    def in_path(self, text: str) -> str:
        path = self._fill(text, str)
        if path != text and ".." in path.split("/"):
            raise InvalidInput(f"A parameter makes {text!r:.80} into {path!r:.80}, which leads out of its folder.")
        return path

    def in_pattern(self, text: str) -> str:
        self.in_path(text)
        pattern = self._fill(text, escape)
        if pattern != text and not pattern.startswith("/"):
            return f"**/{pattern}"  # The same files, in a form that cannot be taken for the name of a rule.
        return pattern

    def in_arguments(self, value: Any) -> Any:
        """An argument that is nothing but a placeholder gets the value with its type, such as a number or a list."""
        if isinstance(value, dict):
            return {key: self.in_arguments(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.in_arguments(inner) for inner in value]
        if not isinstance(value, str):
            return value
        whole = _PLACEHOLDER.fullmatch(value)
        if whole and not whole["escaped"] and _name(whole) in self._values:
            return self._values[_name(whole)]
        return self.in_text(value)

    def _fill(self, text: str, quote: Callable[[str], str]) -> str:
        def replacement(found: re.Match[str]) -> str:
            if found["escaped"]:
                return found[0][1:]
            if _name(found) in self._values:
                return quote(_as_text(self._values[_name(found)]))
            if found["braced"]:
                raise InvalidInput(f"The plan uses {found[0]}, which is no parameter. {_declared(self._values)}")
            return found[0]

        return _PLACEHOLDER.sub(replacement, text)


def _name(placeholder: re.Match[str]) -> str:
    return placeholder["braced"] or placeholder["bare"]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
