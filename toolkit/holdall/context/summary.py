"""The narrative of a handoff: the one part that a model writes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from holdall import tokens
from holdall.context.policy import DEFAULT_WINDOW, room_to_reply
from holdall.errors import ModelError, Overflow, StorageError
from holdall.events import Notice
from holdall.history.markdown import fenced
from holdall.messages import Message, Usage, user
from holdall.models import resolve
from holdall.request import Request

if TYPE_CHECKING:
    from holdall.context.engine import Context

Complete = Callable[[Request], Message]
_SMALLEST_CHUNK, _WINDOWS_READ = 250, 4


def narrate(context: "Context", budget: int, focus: str | None, seen: Request) -> tuple[str, Usage]:
    """The narrative and what it cost. It is empty if there is no model to write it, or the model fails."""
    policy, used = context.policy, [Usage()]
    if not (model := resolve(policy.summariser) if policy.summariser else context.model) or budget < 50:
        return "", Usage()

    def complete(request: Request) -> Message:
        reply = context.complete(model, request)
        used.append(reply.usage or Usage())
        return reply

    keep = f"\nBe sure to keep: {focus}" if focus else ""
    prompt = f"{policy.summary_prompt}{keep}\nUse at most {budget // 2} words."
    try:
        window = context.window if model is context.model else getattr(model, "window", None) or DEFAULT_WINDOW
        text = _from_cache(seen, complete, prompt, budget, window) if model is context.model else None
        if text is None:
            transcript = _ends(_transcript(seen.messages), _WINDOWS_READ * context.window)
            text = _in_chunks(transcript, complete, prompt, budget, window)
    except StorageError:
        raise
    except Exception as error:
        context.emit(Notice(f"The summariser failed ({error}), so the handoff has no new narrative.", warning=True))
        text = ""
    return text, sum(used, Usage())


def _from_cache(seen: Request, complete: Complete, prompt: str, budget: int, window: int) -> str | None:
    """Ask the model that has just read `seen`. None if that no longer fits its window."""
    size = seen.tokens + 2 * tokens.count(prompt)
    if size + budget <= window:
        asked, room = (*seen.messages, user(prompt, synthetic=True)), room_to_reply(window, size)
        with suppress(Overflow):
            return _text(complete(replace(seen, messages=asked, use_tools=False, tokens=size, max_output=room)), budget)
    return None


def _in_chunks(rest: str, complete: Complete, prompt: str, budget: int, window: int) -> str:
    summary, chunk, budget = "", window // 2, min(budget, window // 8)
    while rest:
        end = tokens.fit(rest, int(chunk / tokens.CAUTION[tokens.estimate(rest[: chunk * 4]).kind]))
        earlier = f"The earlier handoff:\n{fenced(summary)}\n\n" if summary else ""
        text = f"{earlier}The conversation{' goes on' if summary else ''}:\n{fenced(rest[:end])}\n\n{prompt}"
        try:
            summary = _text(complete(Request((), (user(text, synthetic=True),), max_output=window // 4)), budget)
            rest = rest[end:]
        except Overflow:
            if (chunk := chunk // 2) < _SMALLEST_CHUNK:
                raise
    return summary


def _ends(text: str, most: int) -> str:
    """An imported history can have any size, and reading all of it would be a surprise on the bill."""
    kept = len(text) * most // max(tokens.count(text), 1)
    return text if kept >= len(text) else f"{text[: kept // 4]}\n[...]\n{text[-kept * 3 // 4 :]}"


def _text(reply: Message, budget: int) -> str:
    if not (text := reply.text.strip()):
        raise ModelError("it returned no text")
    return tokens.cut(text, budget)


def _transcript(messages: Sequence[Message]) -> str:
    """Plain text, which any model can read. Content is indented, so that a result cannot pass for a speaker."""
    blocks = []
    for message in messages:
        lines = [
            *message.text.splitlines(),
            *(f"(calls {call.name} with {' '.join(call.arguments.splitlines())})" for call in message.calls),
            *(f"({media.mime} at {media.path})" for media in message.media),
        ]
        speaker = "program" if message.synthetic else "tool result" if message.role == "tool" else message.role
        blocks.append("\n  ".join([f"{speaker.upper()}:", *lines]))
    return "\n".join(blocks)
