"""The words for what is in a window: a message's text, its state and kind, and why it is so."""

from contextlib import suppress

from holdall.context.items import Item, arguments_of
from holdall.errors import HoldallError
from holdall.inspection.timeline import Mark, MarkKind, Piece, State
from holdall.messages import Media, Message, Part, Text, ToolCall
from holdall.storage.paths import HISTORY, RESULTS, normalise, within

ARGUMENT_CHARACTERS = 200
"""So much of a call's arguments is shown beside its result."""

_REASONS = {
    "budget": "old messages passed the working budget",
    "full": "the request was nearly full",
    "media": "images and PDFs passed their budget in bytes",
    "refused": "the provider refused the images or PDFs",
    "squeeze": "nothing else made the request fit",
    "leftovers": "pointers and small steps had added up",
    "repeat": "the same text was in view already",
    "noise": "colour codes and padding were left out",
    "attachment": "the model cannot take this attachment whole",
    "outdated": "memory no longer has a fact that it quoted",
    "asked": "a handoff was asked for",
    "pointers": "too many pointers were in view",
    "revision": "the caller edited the conversation",
}
_KINDS_BY_ROLE = {"user": "user", "assistant": "assistant", "tool": "result"}


def reason(why: str) -> str:
    """A note's `why` in words."""
    return _REASONS.get(why, why)


def as_text(message: Message) -> str:
    texts = [_part_as_text(part) for part in message.parts]
    return "\n".join(text for text in texts if text)


def speaker_of(item: Item) -> str:
    """The kind of a note, the tool that gave a result, or else the role."""
    if item.record.note:
        return item.record.note.kind
    name = item.call.name if item.call else item.original.role
    return f"{name} (error)" if item.original.is_error else name


def state_of(item: Item) -> State:
    reduction = item.reduction
    if reduction is None:
        return "previewed" if item.file else "whole"
    if reduction.repeats:
        return "repeated"
    if reduction.is_pointer:
        return "cleared"
    if reduction.preview or reduction.attachments:
        return "previewed"
    return "tidied"


def kind_of(item: Item) -> str:
    """A key of `KINDS`."""
    if state_of(item) not in ("whole", "tidied") and not item.is_reply:
        return "pointer"
    if item.is_aside or item.original.synthetic:
        return "handoff"
    if item.is_skill:
        return "memory"
    return _KINDS_BY_ROLE.get(item.original.role, "prompt")


def lookup_in(item: Item, piece: Piece) -> Mark | None:
    """If this is the result of a look at what has left the window: a mark that says whether it found anything."""
    call = item.call
    if call is None or item.is_placeholder:
        return None
    text = item.original.text
    found = not item.original.is_error
    kind: MarkKind
    if call.name == "read_file" and _is_stored(item.path):
        kind = "restore"
    elif call.name == "query" and _is_stored(_path_in(call, "file_path")):
        kind = "query"
    elif call.name == "grep" and _covers_stored(_path_in(call, "path")):
        kind = "search"
        found = found and "No matches." not in text.split("\n")  # A warning may stand before it.
    elif call.name == "search" and _is_from_built_in_search(text):
        kind = "search"
        found = not text.startswith("No hits. ")
    else:
        return None
    return Mark(kind, f"{call.name} {call.arguments[:ARGUMENT_CHARACTERS]}", [piece], ok=found)


def _part_as_text(part: Part) -> str:
    if isinstance(part, Text):
        return part.text
    if isinstance(part, ToolCall):
        return f"{part.name}({part.arguments})"
    if isinstance(part, Media):
        return f"[{part.mime}: {part.path or part.url or part.name}]"
    return f"[A block that only {part.source} reads]"


def _is_from_built_in_search(answer: str) -> bool:
    """Many agents have a `search` of their own, so the built-in one is known by its answers."""
    return answer.startswith("No hits. ") or "read_file(file_path, offset=line-1)" in answer


def _path_in(call: ToolCall, argument: str) -> str:
    """Empty if the argument is no valid path."""
    with suppress(HoldallError):
        return normalise(str(arguments_of(call).get(argument) or "/"))
    return ""


def _is_stored(path: str) -> bool:
    return within(path, HISTORY) or within(path, RESULTS)


def _covers_stored(path: str) -> bool:
    return path == "/" or _is_stored(path)
