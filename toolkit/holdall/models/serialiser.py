"""The way out: a request as one provider's JSON, in the form that its server has shown that it accepts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from holdall.errors import InvalidInput
from holdall.messages import Json, Message, ToolCall, user
from holdall.models import repairs, schemas, wire
from holdall.models.endpoint import Endpoint
from holdall.models.quirks import Quirks, blames_reasoning
from holdall.request import Request, ToolSpec

ROOM_WORTH_STATING = 16_000
"""With more room than this left in the window, a request sets no output limit, and the model's own applies."""
LEAST_OUTPUT = 16
"""The lowest output limit that OpenAI takes."""

_START = user("(The conversation starts here.)")
_CONTINUE = user("(Continue.)")
_RESERVED = {"model", "messages", "input", "contents", "system", "instructions", "tools", "stream"}


class _Serialised(NamedTuple):
    piece: wire.Piece
    quirks: Quirks
    """What was known of the server when the piece was made."""


class Serialiser(ABC):
    """The half of an `Adapter` that sends nothing. A provider supplies its format through the abstract methods."""

    provider: ClassVar[str]
    output_settings: ClassVar[tuple[str, ...]]
    """The names under which `settings` may limit a reply."""
    default_output: ClassVar[int | None] = None
    optional_fields: ClassVar[Mapping[str, str]] = {}
    """Fields that are left out once a server refuses them, each with the wording of that refusal."""
    mimes: ClassVar[frozenset[str]] = wire.IMAGES | {wire.PDF}
    id_pattern: ClassVar[str] = r"[A-Za-z0-9_-]{1,64}"
    user_at_ends: ClassVar[bool] = False
    """Whether a conversation must begin and end on the user's side."""
    messages_field: ClassVar[bytes] = b"messages"

    def __init__(self, model: str, settings: Json | None, endpoint: Endpoint) -> None:
        self.model = model
        self.name = f"{self.provider}:{model}"
        self.settings = dict(settings or {})
        if reserved := _RESERVED.intersection(self.settings):
            raise InvalidInput(f"Holdall fills in {', '.join(sorted(reserved))} itself: take that out of `settings`.")
        limits = [self.settings.pop(name) for name in self.output_settings if name in self.settings]
        self._chosen_output: int | None = limits[0] if limits else self.default_output
        self._endpoint = endpoint

        self.quirks = Quirks()
        self._last_prompt: tuple[object, bytes] = (None, b"")
        self._serialised = wire.MessageMap[_Serialised]()
        self._stale_reasoning = wire.MessageMap[bool]()

    @property
    def max_output(self) -> int | None:
        limits = [limit for limit in (self._chosen_output, self.quirks.max_output) if limit]
        return min(limits, default=None)

    def body(self, request: Request, *, stream: bool = False) -> bytes:
        """The request as JSON. Only what is new since the last one is serialised."""
        request = self._well_formed(request)
        pieces = self._pieces(request.messages)
        fields = self._fields(request, pieces, self._limit(request), stream)
        for name in self.quirks.refused_fields - self.settings.keys():
            fields[name] = None
        head = b"".join(part + b"," for part in (wire.members(fields), self._prompt_members(request)) if part)
        messages = b",".join(self._conversation(request, pieces))
        return b'{%b"%b":[%b]}' % (head, self.messages_field, messages)

    def learn(self, refusal: str, request: Request) -> bool:
        """Change what is sent from now on, if the refusal says how. Return whether `request` will be sent otherwise."""
        refused = self.body(request)
        self.quirks = self.quirks.after(refusal, self.optional_fields)
        if blames_reasoning(refusal) and self.body(request) == refused:
            for message in request.messages:
                if message.role == "assistant":
                    self._stale_reasoning.put(message, True)
                    self._serialised.discard(message)
        return self.body(request) != refused

    def _unlearn(self, known: Quirks, request: Request) -> None:
        """The changes did not help, so later requests should not go without their cache or their reasoning."""
        self.quirks = known
        for message in request.messages:
            self._stale_reasoning.discard(message)
            self._serialised.discard(message)

    def _well_formed(self, request: Request) -> Request:
        """The request with the messages and tools that the server insists on."""
        strict = self.user_at_ends or self.quirks.needs_alternating_roles
        messages = request.messages
        if not messages or (strict and messages[0].role == "assistant"):
            messages = (_START, *messages)
        last = messages[-1]
        goes_on = repairs.is_paused(last) and last.model == self.name
        if strict and last.role == "assistant" and not goes_on:
            messages = (*messages, _CONTINUE)
        if messages is not request.messages:
            request = replace(request, messages=messages)
        return repairs.with_called_tools(request) if self.quirks.needs_called_tools else request

    def _pieces(self, messages: Sequence[Message]) -> list[wire.Piece]:
        quirks = self.quirks
        pieces = []
        last_reply = _START
        for message in messages:
            if message.role == "assistant":
                last_reply = message
            serialised = self._serialised.get(message)
            if serialised is None or serialised.quirks is not quirks:
                serialised = _Serialised(self._serialise(message, last_reply), quirks)
                self._serialised.put(message, serialised)
            pieces.append(serialised.piece)
        return pieces

    def _serialise(self, message: Message, last_reply: Message) -> wire.Piece:
        accepts = repairs.Accepts(
            sources=() if self._stale_reasoning.get(message) else (self.name, self.provider),
            mimes=self.mimes,
            id_pattern=repairs.SHORT_ID if self.quirks.needs_short_call_ids else self.id_pattern,
            system_messages=self._takes_system_messages(),
        )
        answered = None
        for call in last_reply.calls:
            if call.id == message.call_id:
                answered = ToolCall(call.id, repairs.legal_name(call.name), call.arguments)
        return self._piece(repairs.repaired(message, accepts), answered)

    def _prompt_members(self, request: Request) -> bytes:
        """The system prompt and the tools, serialised again only when they change."""
        key = (request.system, request.tools, self.quirks)
        last_key, members = self._last_prompt
        if key != last_key:
            system = [section for section in request.system if section.strip()]
            tools = [replace(tool, parameters=self._schema(tool.parameters)) for tool in request.tools]
            members = wire.members(self._prompt(system, tools))
            self._last_prompt = (key, members)
        return members

    def _limit(self, request: Request) -> int | None:
        room = request.max_output
        if room is not None and room < (self.max_output or ROOM_WORTH_STATING):
            return max(room, LEAST_OUTPUT)
        return self.max_output

    def _takes_system_messages(self) -> bool:
        return False

    def _schema(self, parameters: Json) -> Json:
        """Many compatible servers and chat templates drop or refuse `$ref`. The providers' own follow it."""
        schema = schemas.repaired(parameters)
        return schema if self._endpoint.official else schemas.inlined(schema)

    @abstractmethod
    def _prompt(self, system: Sequence[str], tools: Sequence[ToolSpec]) -> Json:
        """The fields that hold the system prompt and the tools."""

    @abstractmethod
    def _piece(self, message: Message, answered: ToolCall | None) -> wire.Piece:
        """A repaired message on the wire. `answered` is the call that a tool result answers."""

    @abstractmethod
    def _conversation(self, request: Request, pieces: list[wire.Piece]) -> list[bytes]:
        """The values of the array that holds the messages."""

    @abstractmethod
    def _fields(self, request: Request, pieces: list[wire.Piece], limit: int | None, stream: bool) -> dict[str, Any]:
        """All other fields, the user's settings included."""
