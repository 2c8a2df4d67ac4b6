"""The summary in a handoff: the one part that a model writes."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from holdall import tokens
from holdall.context import policy
from holdall.context.policy import room_to_reply
from holdall.errors import BadReply, ModelError, Overflow, StorageError
from holdall.history.escaping import fenced
from holdall.messages import Message, Usage, user
from holdall.request import Request

_SMALLEST_BUDGET = 50
_SMALLEST_CHUNK = 250
_MOST_WORDS = 500
_NEWEST_MESSAGES = 4
_START_CHARACTERS = 240
# Some servers leave out the opening tag. A closing tag in the middle of a sentence is only a mention of it.
_THINKING = re.compile(
    r"""\A\s*<(think|thinking|thought|reasoning)>.*?</\1>
    | \A\s*\[THINK\].*?\[/THINK\]
    | \A.*?</think>[ \t]*(?:\n|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_UNFINISHED_THINKING = re.compile(r"\s*(?:<(?:think|thinking|thought|reasoning)>|\[THINK\])")
# How models write a call when the server does not parse it: in tags, in special tokens, or as bare JSON.
_CALL_AS_TEXT = re.compile(
    r"""<[|｜][\w:｜▁]*(?:tool|python_tag|channel)
    | (?<![\w`])<(?:\w+:)?(?:tool_?(?:calls?|use|code)>|function_calls?>|function=|invoke\ name=)
    | \[TOOL_(?:CALLS|REQUEST)\]
    | ^```tool_(?:code|call)
    | ^(?:```\w*\s*)?\[?\s*\{\s*"(?:name|tool|function|tool_calls|type)"\s*:
    | \A\[?[\w.]+\(.*\)\]?\Z""",
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
_SHORTEST_BEFORE_A_CALL = 200
"""Characters. Less text before a call is only its announcement, such as "Let me check that file."."""


@dataclass(frozen=True, slots=True)
class Summariser:
    complete: Callable[[Request], Message]
    window: int
    has_cache: bool
    """It is the conversation's own model, so it has just read the messages."""
    prompt: str


@dataclass(slots=True)
class Summary:
    text: str = ""
    """Empty if there is no summariser, or it failed."""
    usage: Usage = field(default_factory=Usage)
    warning: str | None = None


@dataclass(frozen=True, slots=True)
class Subject:
    """What is to be summarised."""

    seen: Request
    """The last request, which the provider has in its cache."""
    newest_step: Sequence[Message]
    """The reply to it, with its results. These stay in view, so the summariser is shown only how they begin."""
    focus: str
    window: int


def summarise(summariser: Summariser | None, subject: Subject, budget: int) -> Summary:
    """A summary within `budget` tokens."""
    summary = Summary()
    seen = subject.seen
    if summariser is None or budget < _SMALLEST_BUDGET or not seen.messages:
        return summary
    lines = [summariser.prompt]
    if subject.focus:
        lines.append(f"Be sure to keep: {subject.focus}")
    if subject.newest_step:
        starts = [message.map_text(_start) for message in subject.newest_step[:_NEWEST_MESSAGES]]
        lines.append(f"One more step has run since, and stays in view whole. It begins:\n{fenced(_transcript(starts))}")
    lines.append(f"Use at most {min(budget // 2, _MOST_WORDS)} words.")
    attempt = _Attempt(summariser, "\n".join(lines), budget, summary)
    try:
        summary.text = attempt.from_cache(seen) or attempt.from_transcript(seen, subject.window)
    except StorageError:
        raise
    except Exception as error:
        summary.warning = f"The summariser failed ({error}), so the handoff has no new summary."
    return summary


@dataclass(frozen=True, slots=True)
class _Attempt:
    summariser: Summariser
    prompt: str
    budget: int
    summary: Summary

    def from_cache(self, seen: Request) -> str | None:
        """Ask the model that has just read `seen`. None if that no longer fits, or it goes on with its task."""
        window = self.summariser.window
        size = seen.tokens + 2 * tokens.count(self.prompt)
        if not self.summariser.has_cache or size + self.budget > window:
            return None
        messages = (*seen.messages, user(self.prompt, synthetic=True))
        room = room_to_reply(window, size)
        with suppress(Overflow, BadReply):
            return self._ask(replace(seen, messages=messages, use_tools=False, tokens=size, max_output=room))
        return None

    def from_transcript(self, seen: Request, conversation_window: int) -> str:
        """Give any model the conversation as plain text, in chunks that fit its own window."""
        window = self.summariser.window
        rest = _ends(_transcript(seen.messages), policy.WINDOWS_SUMMARISED * conversation_window)
        attempt = replace(self, budget=min(self.budget, window // 8))
        chunk_tokens = window // 2
        so_far = ""
        while rest:
            caution = tokens.CAUTION[tokens.estimate(rest[: chunk_tokens * 4]).kind]
            end = tokens.fit(rest, int(chunk_tokens / caution))
            opening = "The conversation:"
            if so_far:
                opening = f"The earlier handoff:\n{fenced(so_far)}\n\nThe conversation goes on:"
            asked = user(f"{opening}\n{fenced(rest[:end])}\n\n{self.prompt}", synthetic=True)
            try:
                so_far = attempt._ask(Request((), (asked,), max_output=window // 4))
                rest = rest[end:]
            except Overflow:
                chunk_tokens //= 2
                if chunk_tokens < _SMALLEST_CHUNK:
                    raise
        return so_far

    def _ask(self, request: Request) -> str:
        reply = self.summariser.complete(request)
        self.summary.usage += reply.usage or Usage()
        text = _prose(reply)
        self.summary.warning = None
        if reply.truncated or tokens.count(text) > self.budget:
            self.summary.warning = "The summary in the handoff was cut short. The history has all that it lacks."
            return f"{tokens.cut(text, self.budget)}\n[This summary was cut short here.]"
        return text


def _prose(reply: Message) -> str:
    """What a reply says, without the model's thinking. A reply that is little more than a tool call is refused."""
    text = _THINKING.sub("", reply.text, count=1).strip()
    if _UNFINISHED_THINKING.match(text):
        raise BadReply("it did not finish thinking")
    call = _CALL_AS_TEXT.search(text)
    before_the_call = text[: call.start()].strip() if call else text
    if (call or reply.calls) and len(before_the_call) < _SHORTEST_BEFORE_A_CALL:
        raise BadReply("it wrote a tool call in place of a summary")
    if not text:
        raise ModelError("it returned no text")
    return text


def _start(text: str) -> str:
    if len(text) <= _START_CHARACTERS:
        return text
    return f"{text[:_START_CHARACTERS]}…"


def _ends(text: str, most_tokens: int) -> str:
    """An imported history can have any size, and reading all of it would be a surprise on the bill."""
    kept = len(text) * most_tokens // max(tokens.count(text), 1)
    if kept >= len(text):
        return text
    return f"{text[: kept // 4]}\n[...]\n{text[-kept * 3 // 4 :]}"


def _transcript(messages: Sequence[Message]) -> str:
    """Plain text, which any model can read. Content is indented, so that a result cannot pass for a speaker."""
    blocks = []
    for message in messages:
        lines = [
            f"{_speaker(message)}:",
            *message.text.splitlines(),
            *(f"(calls {call.name} with {' '.join(call.arguments.splitlines())})" for call in message.calls),
            *(f"({media.mime} at {media.path})" for media in message.media),
        ]
        blocks.append("\n  ".join(lines))
    return "\n".join(blocks)


def _speaker(message: Message) -> str:
    if message.synthetic:
        return "PROGRAM"
    if message.role == "tool":
        return "TOOL RESULT"
    return message.role.upper()
