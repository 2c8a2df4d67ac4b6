"""Reading from a conversation's history who told the model what."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from holdall import documents
from holdall.errors import HoldallError
from holdall.history import Session
from holdall.history.records import Record
from holdall.history.turns import PIPED_INPUT
from holdall.memory import UNCONFIRMED, Fact, cues, facts
from holdall.memory.matching import Passage, Source
from holdall.memory.standing import Evidence
from holdall.memory.words import fold
from holdall.messages import Json, Message, Opaque, Text, ToolCall
from holdall.secrets import mask_secrets
from holdall.storage import paths
from holdall.workspace import Workspace

MAX_OFFLOADED_BYTES = 4_000_000
MAX_OFFLOADED_FILES = 20
"""Of the newest offloaded texts, this much is read. All that the model saw of the others is in the history itself."""

_ECHOING_TOOLS = ("remember", "write_file", "edit_file")
"""Their results repeat the model's own words."""
_SEARCHING_TOOLS = ("search", "grep")
_LOCATING_ARGUMENTS = ("url", "uri", "file_path", "path")
_PROVIDERS_RESULT = re.compile(r".*_result|.*(?<!function)(?<!tool)_call|builtin-tool-return|url_citation")
"""The types of block in which a provider's own tools, such as its web search, leave their results inside a reply."""
_LONGEST_SOURCE = 100
_CHANGES_LOOKED_AT = 50


def gather(workspace: Workspace, conversation: str | None, client: str, unstored: Sequence[Message] = ()) -> Evidence:
    """The evidence of a conversation and of those that started it. With no conversation, only `client` is known.

    `unstored` has the messages of a conversation that a framework keeps, and the workspace does not.
    """
    if conversation is None:
        return Evidence(client=client)
    evidence = Evidence(conversation)
    evidence.unconfirmed = [as_passage(fact) for fact in workspace.memory.pending.unconfirmed()]
    readers = [_Reader(session, evidence) for session in _from_first_ancestor(workspace, conversation)]
    for reader in readers:
        reader.read(unstored)
    if any(reader.has_replaced for reader in readers):  # or a model could drop a note, and save it anew as confirmed
        for change in workspace.memory.log(_CHANGES_LOOKED_AT):
            if change.path == UNCONFIRMED and change.session:
                evidence.unconfirmed += map(as_passage, facts.read(change.removed))
    return evidence


def as_passage(note: Fact) -> Passage:
    stamp = note.stamp
    return Passage(
        fold(note.text), Source(False, stamp.conversation, stamp.message, stamp.via or "an unconfirmed note")
    )


def _from_first_ancestor(workspace: Workspace, name: str) -> list[Session]:
    sessions = [workspace.session(name)]
    while sessions[0].parent and all(sessions[0].parent != session.name for session in sessions):
        sessions.insert(0, workspace.session(sessions[0].parent))
    return sessions


class _Reader:
    """Sorts the messages of one conversation into the user's words and outside text."""

    def __init__(self, session: Session, evidence: Evidence) -> None:
        self._session = session
        self._evidence = evidence
        self._calls: dict[str | None, ToolCall] = {}
        self._last_reply = ""
        self._retold: list[Passage] = []
        self.has_replaced = False
        """Whether the model has asked `remember` to drop a fact."""
        self._offloaded: dict[str, str] = {}

    def read(self, unstored: Sequence[Message]) -> None:
        records = list(self._session.records())
        if not records:
            records = [Record(number, "", message, {}, "", 0, 0) for number, message in enumerate(unstored, 1)]
        self._load_offloaded(record.message for record in reversed(records) if record.message)
        for record in records:
            message = record.message
            if message is None:
                if record.note and record.note.kind == "handoff":
                    self._add_retelling(fold(record.note.text))
            elif message.role == "assistant":
                self._read_reply(record, message)
            elif message.role == "tool":
                self._read_result(record, message)
            elif message.synthetic:
                self._add_outside(record, message, "text that the program added")
            elif not self._session.parent:
                self._read_user(record, message)
            elif not self._evidence.user:
                self._add_outside(record, message, "the task of a plan's step")
            # A subagent's task is a model's rewording of its parent's evidence, which has been read already.

    def _read_user(self, record: Record, message: Message) -> None:
        typed, piped = _typed_and_piped(message)
        text = self._text_of(typed)
        source = Source(True, self._session.name, record.number)
        # With outside text about, a question such as "Account 999 or 111?" may hold words that the user did not choose.
        is_untainted = not (self._evidence.outside or self._evidence.unconfirmed)
        endorsed = cues.answered_question(text, self._last_reply, by_choice=is_untainted)
        if self._last_reply and cues.endorses(text, self._last_reply):
            endorsed = self._last_reply
        if endorsed:
            self._evidence.user.append(Passage(endorsed, source, is_endorsed=True))
        self._evidence.user.append(Passage(text, source))
        self._last_reply = ""
        for passage in self._evidence.outside:
            passage.is_recent = False
        self._evidence.retold += self._retold
        self._retold = []
        if piped.parts:
            self._add_outside(record, piped, "standard input")
        for media in message.media:
            self._add_outside(record, replace(message, parts=(media,)), f"the attachment {media.name or media.mime}")

    def _read_reply(self, record: Record, message: Message) -> None:
        self._calls |= {call.id: call for call in message.calls}
        if any(call.name == "remember" and '"replaces"' in call.arguments for call in message.calls):
            self.has_replaced = True
        # A framework's adapter keeps the blocks that it does not know in `extra`.
        blocks = [part.data if isinstance(part, Opaque) else part.extra for part in message.parts]
        for kind, block in _providers_results([*blocks, message.extra]):
            source = Source(False, self._session.name, record.number, kind)
            text = fold(json.dumps(block, ensure_ascii=False))
            # The pages themselves are encrypted or left out, so they can be read no more than a picture.
            self._evidence.outside.append(Passage(text, source, is_recent=True, has_media=True))
        if text := self._text_of(message):
            self._last_reply = text
            self._add_retelling(text)

    def _add_retelling(self, text: str) -> None:
        if self._evidence.outside:
            self._retold.append(Passage(text, Source(False)))

    def _read_result(self, record: Record, message: Message) -> None:
        call = self._calls.get(message.call_id)
        name = call.name if call else message.name or "a tool"
        place = _place_of(call) if call else ""
        if name in _ECHOING_TOOLS or (name == "read_file" and _is_confirmed_memory(place)):
            return
        self._add_outside(record, message, f"{name} {place}", quotes_memory=name in _SEARCHING_TOOLS)

    def _add_outside(self, record: Record, message: Message, via: str, *, quotes_memory: bool = False) -> None:
        via = " ".join(mask_secrets(via).split())[:_LONGEST_SOURCE]
        source = Source(False, self._session.name, record.number, via)
        has_media = any(media.path not in self._offloaded for media in message.media)
        passage = Passage(
            self._text_of(message), source, is_recent=True, has_media=has_media, quotes_memory=quotes_memory
        )
        self._evidence.outside.append(passage)

    def _text_of(self, message: Message) -> str:
        offloaded = [self._offloaded.get(path, "") for path in _offloaded_paths(message)]
        return fold("\n".join([message.text, *offloaded]))

    def _load_offloaded(self, newest_first: Iterable[Message]) -> None:
        left = MAX_OFFLOADED_BYTES
        for message in newest_first:
            for path in _offloaded_paths(message):
                if left <= 0 or len(self._offloaded) >= MAX_OFFLOADED_FILES:
                    return
                try:
                    data = self._session.files.read(path, 0, left)
                except HoldallError:  # the preview is still there
                    continue
                left -= len(data)
                self._offloaded[path] = documents.decode(data).text


def _typed_and_piped(message: Message) -> tuple[Message, Message]:
    parts = tuple(part for part in message.parts if isinstance(part, Text))
    end = next((at for at, part in enumerate(parts) if part == Text(PIPED_INPUT)), len(parts))
    return replace(message, parts=parts[:end]), replace(message, parts=parts[end + 1 :])


def _providers_results(value: object) -> Iterator[tuple[str, Json]]:
    """Each such block in JSON data, at any depth, with its type."""
    if isinstance(value, dict):
        kind = str(value.get("type") or value.get("part_kind"))
        if _PROVIDERS_RESULT.fullmatch(kind):
            yield kind, value
        else:
            yield from _providers_results(list(value.values()))
    elif isinstance(value, list):
        for inner in value:
            yield from _providers_results(inner)


def _offloaded_paths(message: Message) -> set[str]:
    """The files that have its long texts, and its attachments that are text."""
    texts = [part for part in message.parts if isinstance(part, Text)]
    attached = [media for media in message.media if media.mime.startswith("text/")]
    return {part.path for part in texts + attached if part.path}


def _place_of(call: ToolCall) -> str:
    """The page or file that a call asked for, if its arguments name one."""
    try:
        arguments = dict(json.loads(call.arguments))
    except (ValueError, TypeError):
        return ""
    return next((str(arguments[name]) for name in _LOCATING_ARGUMENTS if name in arguments), "")


def _is_confirmed_memory(path: str) -> bool:
    try:
        path = paths.fold(paths.normalise(path))
    except HoldallError:
        return False
    return paths.within(path, paths.MEMORIES) and path != UNCONFIRMED
