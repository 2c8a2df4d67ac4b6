"""The tool results that a plan's steps require: fetched, kept for the run, and fetched again when stale."""

import json
import time
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256

from holdall.context.items import arguments_of
from holdall.errors import Pause, ToolError
from holdall.history import Session
from holdall.history.extent import ERASED
from holdall.messages import Message, ToolCall
from holdall.plans.checkpoints import Checkpoint, Fetched, Progress
from holdall.plans.schema import Input
from holdall.runtime import Paused, Result, Run


@dataclass
class ToolResults:
    """For one step."""

    progress: Progress
    step: str
    session: Session
    earlier_in_phase: list[str]

    def calls_for(self, need: Input) -> list[ToolCall]:
        """An input without arguments stands for every call of its tool so far."""
        earlier = [result.call for result in self.progress.results.values() if result.call.name == need.tool_name]
        if earlier and need.arguments is None:
            return earlier
        return [_call(need.tool_name, need.arguments or {})]

    def get(self, need: Input, call: ToolCall, run: Run) -> tuple[Fetched, str]:
        """The result, and in words where it came from."""
        known = self.progress.results.get((call.name, call.arguments))
        if known is None:
            return self._fetch(call, run), "fetched"
        if known.step == self.step:  # It was fetched before a kill or a pause.
            return known, "fetched"
        if self._is_fresh(known, need):
            return known, f"still fresh from {known.step}"
        is_masked = known.masked or ERASED in call.arguments
        if is_masked and need.arguments is None:
            raise ToolError("its earlier call is stored masked, and cannot be made again. Give the input `arguments`")
        return self._fetch(call, run), "stale, fetched again"

    def made_by_model(self, tools: set[str], real_calls: dict[str, ToolCall]) -> list[Fetched]:
        """The results of the model's own calls of `tools` in this step. `real_calls` has those that ran just now."""
        if not tools:
            return []
        calls: dict[str | None, ToolCall] = {}
        found = []
        for record in self.session.records():
            message = record.message
            if message and message.calls:
                calls = {call.id: call for call in message.calls if call.name in tools}
            elif message and message.call_id in calls and not message.is_error:
                stored = calls[message.call_id]
                real = real_calls.get(stored.id, stored)
                when = datetime.fromisoformat(record.at).timestamp()
                result = self._keep(_call(real.name, arguments_of(real)), message, when)
                if self.session.redact and stored.id not in real_calls:  # The history may have it masked.
                    result.masked = True
                found.append(result)
        return found

    def store(self, text: str, label: str) -> str:
        """Save a text in the step's own folder, which no exclude puts out of its reach, and return its path."""
        return self.session.attachments.save_text(self.progress.redact(text), label)[0]

    def _is_fresh(self, known: Fetched, need: Input) -> bool:
        if isinstance(need.freshness, float):
            return time.time() - known.time <= need.freshness
        if need.freshness == "phase":
            return known.step in self.earlier_in_phase
        return need.freshness == "any"

    def _fetch(self, call: ToolCall, run: Run) -> Fetched:
        run.paused = [waiting.id for waiting in self.progress.waiting]  # A yes counts only for the call that waited.
        try:
            message = run.call_one(call)
        except Pause:
            raise Paused([call], Result("", self.session.name, run.usage, 0)) from None
        if message.is_error or (message.media and not message.text):
            raise ToolError(message.text.removeprefix("Error: ") or "its result has no text")
        result = self._keep(call, message, time.time())
        self.progress.save(Checkpoint(event="fetched", step=self.step, results=[result]))
        return result

    def _keep(self, call: ToolCall, message: Message, when: float) -> Fetched:
        path = self.store(self.session.attachments.restore(message).text, "tool_result")
        return Fetched(call=call, path=path, step=self.step, time=when)


def _call(tool: str, arguments: object) -> ToolCall:
    """The same tool and arguments always give the same call, id included."""
    text = json.dumps(arguments, sort_keys=True, ensure_ascii=False)
    digest = sha256(f"{tool}{text}".encode(errors="replace")).hexdigest()
    return ToolCall(f"input_{digest[:12]}", tool, text)
