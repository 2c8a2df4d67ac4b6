"""A stand-in for a model, to try the eval for nothing. Its figures show what a policy keeps, not what a model does."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from holdall.messages import Message, ToolCall, assistant
from holdall.request import Request
from holdall.storage.paths import HISTORY

_QUESTION = re.compile(r"^Question: (.*)", re.MULTILINE)
_MORE_MATCHES = re.compile(r"^(?P<path>/\S+)\n(?:\d.*\n)*\[More: .*=(?P<offset>\d+)\]", re.MULTILINE)


class ScriptedReader:
    """Solves the built-in families from each request alone. It takes no notes, and greps for what it cannot see."""

    name = "scripted"
    window = 200_000

    def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Message:
        is_for_a_summary = not (request.tools and request.use_tools)
        if is_for_a_summary:
            return assistant("I am reading the records in order.")
        seen = "\n".join(message.text for message in request.messages)
        question = _QUESTION.search(seen)
        if question is None:
            return _read_on(request, seen)

        solution = _solve(question[1], seen)
        search = _next_search(request, solution.lacking)
        if search:
            # The question is repeated, since its record may be cleared to make room for the result.
            return assistant(question[0], search)
        return assistant(f"ANSWER: {solution.answer}")


class _Solution(NamedTuple):
    answer: object
    """The best one from what is in view."""
    lacking: str | None = None
    """A pattern for what is known to be missing. A rule that is out of view is not missed."""


def _read_on(request: Request, seen: str) -> Message:
    keys = re.findall(r"key is (\w+)", seen)
    if not keys:
        return assistant("Noted.")
    return assistant(_call(request, "read_record", key=keys[-1]))


def _next_search(request: Request, lacking: str | None) -> ToolCall | None:
    if lacking is None or not any(tool.name == "grep" for tool in request.tools):
        return None
    has_searched = any(call.name == "grep" for message in request.messages for call in message.calls)
    if not has_searched:
        return _call(request, "grep", pattern=lacking, path=HISTORY)
    if more := _MORE_MATCHES.search(request.messages[-1].text):
        return _call(request, "grep", pattern=lacking, path=more["path"], offset=int(more["offset"]))
    return None


def _solve(question: str, seen: str) -> _Solution:
    if crate := re.search(r"crate (\d+)", question):
        return _find_locker(crate[1], seen)
    if invoices := re.search(r"all (\d+) invoices", question):
        return _add_invoices(int(invoices[1]), seen)
    return _choose_offer(question, seen)


def _find_locker(crate: str, seen: str) -> _Solution:
    found = re.search(rf"Crate {crate} is in locker (\d+)", seen)
    if found is None:
        return _Solution("unknown", lacking=f"Crate {crate}")
    return _Solution(found[1])


def _add_invoices(count: int, seen: str) -> _Solution:
    amounts = dict(re.findall(r"Invoice (\d+) is for (\d+) euros", seen))
    total = sum(map(int, amounts.values()))
    if len(amounts) < count:
        return _Solution(total, lacking="^Invoice")
    return _Solution(total)


def _choose_offer(question: str, seen: str) -> _Solution:
    banned = re.findall(r"Never take an offer from (\w+)", seen)
    offers = re.findall(r"Offer (\d+) from (\w+) costs (\d+)", question)
    prices = {number: int(price) for number, city, price in offers if city not in banned}
    return _Solution(min(prices, key=prices.__getitem__, default="unknown"))


def _call(request: Request, name: str, **arguments: object) -> ToolCall:
    return ToolCall(f"call_{len(request.messages)}", name, json.dumps(arguments))
