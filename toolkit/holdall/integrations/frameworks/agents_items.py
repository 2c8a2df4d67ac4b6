"""How the OpenAI Agents SDK spells messages. Calls of every kind are stored like those of functions."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from holdall.context.exchange import distinct_ids
from holdall.formats import responses
from holdall.integrations.frameworks.originals import Dialect, HostMessage
from holdall.messages import Message, Opaque, Text

_ARGUMENTS_FIELD = {
    "custom_tool_call": "input",
    "shell_call": "action",
    "local_shell_call": "action",
    "apply_patch_call": "operation",
}
_OTHER_CALLS = (*_ARGUMENTS_FIELD, "computer_call", "mcp_approval_request")
_TEXT_OUTPUTS = tuple(f"{kind}_output" for kind in _ARGUMENTS_FIELD)
_OTHER_OUTPUTS = (*_TEXT_OUTPUTS, "computer_call_output", "mcp_approval_response")
_SUCCESS = {"type": "exit", "exit_code": 0}
_FAILURE = {"type": "exit", "exit_code": 1}


def give_distinct_ids(output: Sequence[Any]) -> None:
    calls = [item for item in output if item.type == "function_call"]
    for call, call_id in zip(calls, distinct_ids([call.call_id for call in calls]), strict=True):
        call.call_id = call_id


def tool_output(result: Message) -> Any:
    """What a function tool returns to give this result."""
    output = responses.dump(result)[0]["output"]
    if isinstance(output, str):
        return output
    return [{**part, "type": part["type"].removeprefix("input_")} for part in output]


def text_output(call_kind: str, call_id: str, text: str, *, has_failed: bool = False) -> dict[str, Any]:
    """The item that answers a custom, shell or patch call with this text."""
    item: dict[str, Any] = {"type": f"{call_kind}_output", "call_id": call_id, "output": text}
    if call_kind == "shell_call":
        item["output"] = [{"stdout": text, "stderr": "", "outcome": _FAILURE if has_failed else _SUCCESS}]
    if call_kind == "apply_patch_call":
        item["status"] = "failed" if has_failed else "completed"
    return item


def paired_by_kind(items: Iterable[Any]) -> Iterator[Any]:
    """Holdall answers a call that has no result like a function's, but the API wants an output of the call's kind."""
    kinds = {}
    for item in items:
        if item.get("type") in _ARGUMENTS_FIELD:
            kinds[item.get("call_id")] = item["type"]
        elif item.get("type") == "function_call_output" and item["call_id"] in kinds:
            item = text_output(kinds[item["call_id"]], item["call_id"], item["output"], has_failed=True)
        yield item


def _read(items: Sequence[Any]) -> Iterator[HostMessage]:
    """The items of one reply make one message, and any other item is one by itself."""
    for is_reply, following in groupby(items, key=_in_reply):
        run = list(following)
        groups = [run] if is_reply else [[item] for item in run]
        for group in groups:
            (message,) = responses.parse(map(_as_function, group))
            parts = [part for part in message.parts if not (is_reply and isinstance(part, Opaque))]
            parts = [Text(json.dumps(part.data)) if isinstance(part, Opaque) else part for part in parts]
            yield HostMessage(replace(message, parts=tuple(parts)), partial(list, group))


def _in_reply(item: Any) -> bool:
    is_output = item.get("type") in ("function_call_output", *_OTHER_OUTPUTS)
    return not is_output and item.get("role") in (None, "assistant")


def _as_function(item: Any) -> Any:
    kind = item.get("type")
    if kind in _OTHER_CALLS:
        name = item.get("name") or kind.removesuffix("_call")
        return {"type": "function_call", "call_id": _call_id(item), "name": name, "arguments": _arguments(item)}
    if kind in _OTHER_OUTPUTS:
        return {"type": "function_call_output", "call_id": _call_id(item), "output": _output(item)}
    return item


def _call_id(item: Any) -> Any:
    return item.get("call_id") or item.get("approval_request_id") or item.get("id")


def _arguments(call: Any) -> str:
    """Where they are one field of the item, that field is filled from what the window shows."""
    if field := _ARGUMENTS_FIELD.get(call["type"]):
        arguments = call.get(field) or {}
    else:
        arguments = {key: call[key] for key in ("action", "actions", "arguments") if call.get(key)}
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _output(item: Any) -> Any:
    """A screenshot or an approval gets no text, so that it is never shortened: the API has no smaller form of it."""
    if item["type"] not in _TEXT_OUTPUTS:
        return ""
    output = item.get("output") or ""
    if item["type"] != "shell_call_output" or isinstance(output, str):
        return output
    texts = []
    for command in output:
        texts += [command.get("stdout"), command.get("stderr")]
        if command.get("outcome", _SUCCESS) != _SUCCESS:
            texts.append(f"[Outcome: {json.dumps(command['outcome'])}]")
    return [{"type": "input_text", "text": text} for text in texts if text]


def _load(items: list[Any]) -> list[Any]:
    for item in items:
        action = item.get("action") if item.get("type") in ("shell_call", "local_shell_call") else None
        for field in ("commands", "command"):
            if action and isinstance(action.get(field), str):  # The list has been cleared, and this is its pointer.
                item["action"] = {**action, field: [action[field]]}
    return items


def _rebuilt(message: Message, original: list[Any]) -> list[Any]:
    """Each call and each output keeps its kind, since the API pairs only those of one kind."""
    others = {_call_id(item): item for item in _load(original) if item.get("type") in (*_OTHER_CALLS, *_OTHER_OUTPUTS)}
    items = []
    for item in responses.dump(message):
        own = others.get(item.get("call_id"))
        if own is None:
            items.append(item)
        elif own["type"] in _TEXT_OUTPUTS:
            items.append(_with_text(own, message.text))
        else:  # The API would look for the reasoning that came with an item's id.
            items.append({key: value for key, value in own.items() if key != "id" or "call_id" not in own})
    return items


def _with_text(output: dict[str, Any], text: str) -> dict[str, Any]:
    if output["type"] != "shell_call_output" or not isinstance(output["output"], list):
        return {**output, "output": text}
    commands = [{**command, "stdout": "", "stderr": ""} for command in output["output"]]
    commands[0]["stdout"] = text
    return {**output, "output": commands}


DIALECT = Dialect("openai-agents", _read, _load, responses.dump, _rebuilt)
