"""A stand-in for a model, to try the eval for nothing. Its figures show what a policy keeps, not what a model does."""

import json
import re
from collections.abc import Callable

from holdall.messages import Message, ToolCall, assistant
from holdall.request import Request
from holdall.storage.paths import HISTORY


class ScriptedReader:
    """Solves the built-in families from each request alone. It takes no notes, and greps for what it cannot see."""

    name, window = "scripted", 200_000

    def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Message:
        if not (request.tools and request.use_tools):
            return assistant("I am reading the records in order.")
        seen = "\n".join(message.text for message in request.messages)
        if not (question := re.search(r"^Question: (.*)", seen, re.M)):
            keys = re.findall(r"key is (\w+)", seen)
            return _call(request, "read_record", "", key=keys[-1]) if keys else assistant("Noted.")
        answer, lacking = _solve(question[1], seen)
        asked = [call for message in request.messages for call in message.calls if call.name == "grep"]
        if lacking and not asked and any(tool.name == "grep" for tool in request.tools):
            return _call(request, "grep", question[0], pattern=lacking, path=HISTORY)
        more = re.search(r"^(/\S+)\n(?:\d.*\n)*\[More: .*=(\d+)\]", request.messages[-1].text, re.M)
        if lacking and more:
            return _call(request, "grep", question[0], pattern=lacking, path=more[1], offset=int(more[2]))
        return assistant(f"ANSWER: {answer}")


def _solve(question: str, seen: str) -> tuple[object, str]:
    """The best answer, and a pattern for what is known to be missing. A rule out of view is not missed."""
    if crate := re.search(r"crate (\d+)", question):
        found = re.search(rf"Crate {crate[1]} is in locker (\d+)", seen)
        return (found[1], "") if found else ("unknown", f"Crate {crate[1]}")
    if count := re.search(r"all (\d+) invoices", question):
        amounts = dict(re.findall(r"Invoice (\d+) is for (\d+) euros", seen))
        return sum(map(int, amounts.values())), "^Invoice" * (len(amounts) < int(count[1]))
    banned = re.findall(r"Never take an offer from (\w+)", seen)
    offers = re.findall(r"Offer (\d+) from (\w+) costs (\d+)", question)
    allowed = [(int(price), number) for number, city, price in offers if city not in banned]
    return min(allowed)[1] if allowed else "unknown", ""


def _call(request: Request, name: str, text: str, **arguments: object) -> Message:
    """`text` repeats the question, whose record may be cleared to make room for the result."""
    return assistant(*filter(None, [text]), ToolCall(f"call_{len(request.messages)}", name, json.dumps(arguments)))
