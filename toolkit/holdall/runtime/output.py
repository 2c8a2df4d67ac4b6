"""A typed answer, given through a tool: the one way that every provider has."""

import json
from typing import Any

from holdall.context.items import arguments_of
from holdall.context.window import Window
from holdall.errors import InvalidInput, ToolError
from holdall.request import ToolSpec
from holdall.tools import Tool

NAME = "final_result"
REMINDER = f"Give your answer by calling {NAME}."


class Output:
    def __init__(self, output_type: Any) -> None:
        from pydantic import PydanticUserError, TypeAdapter

        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(output_type)
            schema = self._adapter.json_schema()
        except PydanticUserError as error:
            raise InvalidInput(f"The output type {output_type!r} gives no JSON schema: {error}") from error
        self._wrapped = "properties" not in schema  # a tool's arguments must be an object
        if self._wrapped:
            shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            schema = {"type": "object", "properties": {"result": schema}, "required": ["result"], **shared}
        spec = ToolSpec(NAME, "Give your final answer. This ends the task.", schema)
        self.tool = Tool(spec, self._check, read_only=True)

    def answer(self, window: Window) -> tuple[str, Any] | None:
        """The answer as JSON and as an object, if the newest reply gave a valid one and nothing was said since."""
        newest = window.items[window.last_reply :]
        if any(item.is_request for item in newest):
            return None
        given = [i.call for i in newest if i.call and i.call.name == NAME and not i.whole.is_error]
        try:
            if given:
                value = self._validate(arguments_of(given[-1]))
            elif newest and not newest[0].whole.calls:  # some models answer with the bare JSON
                value = self._adapter.validate_json(newest[0].whole.text.strip().strip("`").removeprefix("json"))
            else:
                return None
        except ValueError:
            return None
        return self._adapter.dump_json(value).decode(), value

    def _check(self, /, **arguments: Any) -> str:
        try:
            self._validate(arguments)
        except ValueError as error:
            raise ToolError(f"{error}\nCall {NAME} again.") from None
        return "Recorded."

    def _validate(self, arguments: dict[str, Any]) -> Any:
        return self._adapter.validate_json(json.dumps(arguments.get("result") if self._wrapped else arguments))
