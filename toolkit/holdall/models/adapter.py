"""What all adapters share. One model call goes this way:

    complete    goes on with a reply that the provider paused
    _ask        builds the `body`, and tries again when a refusal teaches something
    _call       shows the reply as it arrives, and turns it into a `message`
    _receive    posts the body through the transport, and adds up the stream

A subclass supplies its provider's format, through the abstract methods at the end.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from holdall import concurrency
from holdall.errors import AuthError, HoldallError, InvalidInput, InvalidRequest, ModelError
from holdall.messages import Json, Message, ToolCall, user
from holdall.models import catalog, failures, repairs, replies, schemas, wire
from holdall.models.endpoint import Endpoint, Service
from holdall.models.quirks import Quirks, blames_reasoning
from holdall.models.replies import Collector, Delta, Listener
from holdall.models.streams import Transport, Whole
from holdall.request import Request, ToolSpec

MAX_PAUSES = 20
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


class Adapter(ABC):
    """A model behind a provider's HTTP API.

    Args:
        client: An SDK client to send through, or a function that makes one.
        base_url: Another server. It is never sent the key in the environment.
        settings: Further fields of the request, as the provider spells them. A None leaves out one of Holdall's.
        headers: Further HTTP headers.
        timeout: Seconds to wait for a server that sends nothing.
    """

    provider: ClassVar[str]
    vendor: ClassVar[str]
    """Whose prices apply, as genai-prices names it."""
    service: ClassVar[Service]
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
    collector: ClassVar[Callable[[], Collector]]

    def __init__(
        self,
        model: str,
        *,
        client: Any = None,
        base_url: str | None = None,
        api_key: str | None = None,
        settings: Json | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> None:
        self.model = model
        self.name = f"{self.provider}:{model}"
        self.settings = dict(settings or {})
        if reserved := _RESERVED.intersection(self.settings):
            raise InvalidInput(f"Holdall fills in {', '.join(sorted(reserved))} itself: take that out of `settings`.")
        limits = [self.settings.pop(name) for name in self.output_settings if name in self.settings]
        self._chosen_output: int | None = limits[0] if limits else self.default_output
        self._endpoint = Endpoint(
            self.service, client=client, base_url=base_url, api_key=api_key, headers=headers, timeout=timeout
        )

        self.quirks = Quirks()
        self._window: int | None = None
        self._window_is_looked_up = False
        self._last_prompt: tuple[object, bytes] = (None, b"")
        self._serialised = wire.MessageMap[_Serialised]()
        self._stale_reasoning = wire.MessageMap[bool]()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    @property
    def url(self) -> str:
        return self._endpoint.url

    @property
    def url_variable(self) -> str:
        return self.service.url_variable

    @property
    def max_output(self) -> int | None:
        limits = [limit for limit in (self._chosen_output, self.quirks.max_output) if limit]
        return min(limits, default=None)

    @property
    def window(self) -> int | None:
        """The context window in tokens, if the server or genai-prices knows it."""
        if not self._window_is_looked_up:
            self._window = self._look_up_window()
            self._window_is_looked_up = True
        return self._window

    def complete(
        self,
        request: Request,
        on_text: Callable[[str], None] | None = None,
        *,
        on_reasoning: Callable[[str], None] | None = None,
    ) -> Message:
        listener = Listener(on_text, on_reasoning)
        try:
            reply = self._ask(request, listener)
            for _ in range(MAX_PAUSES):
                if not repairs.is_paused(reply):
                    return reply
                rest = self._ask(replace(request, messages=(*request.messages, reply)), listener)
                reply = replies.joined(reply, rest)
        except ModelError as error:
            raise failures.without_secrets(error, self._endpoint.secrets) from None
        raise ModelError(f"{self.name} paused its reply {MAX_PAUSES} times without finishing it.")

    def _ask(self, request: Request, listener: Listener) -> Message:
        known = self.quirks
        refused: list[tuple[bytes, bool]] = []
        while True:
            stream = self._streams(listener)
            body = self.body(request, stream=stream)
            try:
                return self._call(request, body, stream, listener)
            except (InvalidRequest, AuthError) as refusal:  # Bedrock has a separate permission for streams
                refused.append((body, stream))
                self.learn(str(refusal), request)
                stream = self._streams(listener)
                if (self.body(request, stream=stream), stream) in refused:
                    if len(refused) > 1:
                        self._unlearn(known, request)
                    raise

    def _call(self, request: Request, body: bytes, stream: bool, listener: Listener) -> Message:
        reply = None
        shown = False
        with closing(self._receive(body, stream)) as received:
            for item in received:
                if isinstance(item, Whole):
                    reply = item.reply
                elif item.text or item.reasoning:
                    listener.show(item)
                    shown = True
        if reply is None:
            raise failures.broke_off(self.name, "the stream was cut")

        message = self.message(reply)
        self._check_read(request, reply)
        if listener.wants_stream and not shown:
            listener.show(Delta(message.text, self._reasoning(reply)))
        if message.usage and message.usage.output == self._limit(request):
            return replace(message, truncated=True)  # not every server says that it stopped at the limit
        return message

    def _receive(self, body: bytes, stream: bool) -> Generator[Delta | Whole, None, None]:
        """A generator, so that an error in the caller's `on_text` is not taken for the server's."""
        collector = type(self).collector()
        with self._translating(), closing(self._transport().post(self._path(stream), body, stream)) as events:
            for event in events:
                concurrency.check_cancelled()
                if isinstance(event, Whole):
                    yield event
                else:
                    self._raise_if_error(event)
                    yield collector.add(event)
            if reply := collector.reply():
                yield Whole(reply)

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

    def message(self, reply: Json) -> Message:
        """A whole reply as a message, priced."""
        with self._translating():
            self._raise_if_error(reply)
            message = self._parse(reply)
        usage = message.usage if message.usage and message.usage.input else None
        if usage and usage.cost is None:
            usage = replace(usage, cost=catalog.cost(self.model, self.url, self.vendor, usage))
        return replace(message, model=self.name, usage=usage)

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

    def _streams(self, listener: Listener) -> bool:
        if self.quirks.refuses_streams:
            return False
        # A cancelled run cannot hang up on an SDK's client until the response begins, and a stream begins at once.
        can_be_cancelled = concurrency.current.get() is not None
        return listener.wants_stream or (self._endpoint.has_client and can_be_cancelled)

    def _transport(self) -> Transport:
        return self._endpoint.transport(self.name, self._sdk_transport)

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
                answered = replace(call, name=repairs.legal_name(call.name))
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

    def _look_up_window(self) -> int | None:
        """A server of one's own may run a well-known model with a smaller window, so it is asked first."""
        if self._endpoint.official and (listed := catalog.window(self.model, self.url, self.vendor)):
            return listed
        with suppress(ModelError), self._translating():
            if served := self._served_window():
                return served
        return catalog.window(self.model, self.url, self.vendor)

    def _raise_if_error(self, event: Json) -> None:
        if event.get("error"):
            raise failures.classify(self.name, None, {"error": event["error"]})
        if "error" in (event.get("type"), event.get("object")):
            raise failures.classify(self.name, None, event)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        """Turn whatever a transport or a parser raises into one of Holdall's errors."""
        try:
            yield
        except HoldallError:
            raise
        except Exception as error:
            raise failures.from_exception(self.name, self.url, error) from None

    def _takes_system_messages(self) -> bool:
        return False

    def _schema(self, parameters: Json) -> Json:
        """Many compatible servers and chat templates drop or refuse `$ref`. The providers' own follow it."""
        schema = schemas.repaired(parameters)
        return schema if self._endpoint.official else schemas.inlined(schema)

    def _check_read(self, request: Request, reply: Json) -> None:  # noqa: B027
        """Raise if the server quietly read less than it was sent."""

    @abstractmethod
    def _path(self, stream: bool) -> str:
        """Where to post, under the base URL."""

    @abstractmethod
    def _sdk_transport(self, client: Any) -> Transport: ...

    @abstractmethod
    def _served_window(self) -> int | None:
        """The window that the server reports for this model."""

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

    @abstractmethod
    def _parse(self, reply: Json) -> Message: ...

    @abstractmethod
    def _reasoning(self, reply: Json) -> str:
        """The readable reasoning in a whole reply."""
