"""A typed answer, given through a tool: the one way that every provider has."""

import json
from typing import Any, NamedTuple

from holdall.context.items import arguments_of
from holdall.context.window import Window
from holdall.errors import InvalidInput, ToolError
from holdall.request import ToolSpec
from holdall.tools import Tool

NAME = "final_result"
REMINDER = f"Give your answer by calling {NAME}."


class Answer(NamedTuple):
    json: str
    value: Any


class Output:
    def __init__(self, output_type: Any) -> None:
        from pydantic import PydanticUserError, TypeAdapter

        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(output_type)
            schema = self._adapter.json_schema()
        except PydanticUserError as error:
            raise InvalidInput(f"The output type {output_type!r} gives no JSON schema: {error}") from error
        self._is_wrapped = "properties" not in schema  # A tool's arguments must be an object.
        if self._is_wrapped:
            shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            schema = {"type": "object", "properties": {"result": schema}, "required": ["result"], **shared}
        spec = ToolSpec(NAME, "Give your final answer. This ends the task.", schema)
        self.tool = Tool(spec, self._check, read_only=True, always=True)

    def answer(self, window: Window) -> Answer | None:
        """The answer, if the newest reply gave a valid one and the user has said nothing since."""
        newest = window.items[window.last_reply :]
        if not newest or any(item.is_from_user for item in newest):
            return None
        accepted = [item.call for item in newest if item.call and not item.original.is_error]
        given = [call for call in accepted if call.name == NAME]
        reply = newest[0].original
        try:
            if given:
                value = self._validate(arguments_of(given[-1]))
            elif not reply.calls:  # Some models answer with the bare JSON.
                value = self._adapter.validate_json(reply.text.strip().strip("`").removeprefix("json"))
            else:
                return None
        except ValueError:
            return None
        return Answer(self._adapter.dump_json(value).decode(), value)

    def _check(self, /, **arguments: Any) -> str:
        try:
            self._validate(arguments)
        except ValueError as error:
            raise ToolError(f"{error}\nCall {NAME} again.") from None
        return "Recorded."

    def _validate(self, arguments: dict[str, Any]) -> Any:
        given = arguments.get("result") if self._is_wrapped else arguments
        return self._adapter.validate_json(json.dumps(given))
