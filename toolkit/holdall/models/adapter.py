"""What all adapters share: one call, from the request to the reply or a classified error."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from holdall.errors import AuthError, HoldallError, InvalidInput, InvalidRequest, ModelError
from holdall.messages import Json, Message, ToolCall, user
from holdall.models import catalog, failures, imports, wire
from holdall.request import Request, ToolSpec

TIMEOUT = 600
"""Seconds to wait for a server, as the OpenAI and Anthropic SDKs do."""

_SMALL_ROOM = 16_000  # with more room than this, a model's own output limit is left to apply
_BAD_REASONING = r"signature|encrypted.content|thinking.{0,40}block|'reasoning'|reasoning_content|\brs_\w+"
_OUTPUT_LIMIT = r"max_\w*tokens.*?(?:> |at most |\[1, |less than or equal to `?)(\d{3,})"
_START, _CONTINUE = user("(The conversation starts here.)"), user("(Continue.)")
_RESERVED = {"model", "messages", "input", "contents", "system", "instructions", "tools", "stream"}


class Adapter(ABC):
    """A model behind a provider's SDK.

    `client` is an SDK client of your own, or a function that makes one. `settings` are further fields of the request,
    as the provider spells them; a None leaves out one of Holdall's.
    """

    provider: ClassVar[str]
    vendor: ClassVar[str]
    """Whose prices apply, as genai-prices names it."""
    default_url: ClassVar[str]
    url_variable: ClassVar[str]
    key_variables: ClassVar[tuple[str, ...]]
    output_fields: ClassVar[tuple[str, ...]]
    """The settings that limit a reply."""
    lessons: ClassVar[Mapping[str, str]] = {}
    """What a server's refusal can teach, with its pattern. A lesson named after a field leaves that field out."""
    mimes: ClassVar[frozenset[str]] = wire.IMAGES | {wire.PDF}
    id_pattern: ClassVar[str] = r"[A-Za-z0-9_-]{1,64}"
    user_at_ends: ClassVar[bool] = False
    """Whether a conversation must begin and end on the user's side."""
    default_output: ClassVar[int | None] = None

    def __init__(
        self,
        model: str,
        *,
        client: Any = None,
        base_url: str | None = None,
        api_key: str | None = None,
        settings: Json | None = None,
    ) -> None:
        if client is not None and (base_url or api_key):
            raise InvalidInput("Give either `client`, or `base_url` and `api_key`: a client has its own.")
        self.model, self.name = model, f"{self.provider}:{model}"
        self.settings = dict(settings or {})
        if reserved := _RESERVED.intersection(self.settings):
            raise InvalidInput(f"Holdall fills in {', '.join(sorted(reserved))} itself: take that out of `settings`.")
        limits = [self.settings.pop(name) for name in self.output_fields if name in self.settings]
        self.max_output: int | None = limits[0] if limits else self.default_output
        self._given, self._base_url, self._api_key = client, base_url, api_key
        self._url: str | None = None
        self._learned: frozenset[str] = frozenset()
        self._prefix: tuple[object, bytes] = (None, b"")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    def __getstate__(self) -> dict[str, Any]:
        if self._given is not None and not callable(self._given):
            raise InvalidInput("An SDK client cannot go to another process. Pass `client=` a function that makes one.")
        state = {name: value for name, value in vars(self).items() if name != "_client"}
        return state | {"_url": self.url}  # a worker with another environment must not go to another server

    def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Message:
        tried: set[bytes] = set()
        body = self.body(request, stream=on_text is not None)
        while True:
            try:
                return self._call(request, body, on_text)
            except ModelError as error:
                tried.add(body)
                if isinstance(error, InvalidRequest):
                    self.learn(str(error), request)
                    body = self.body(request, stream=on_text is not None)
                if body in tried:
                    if len(tried) > 1 and isinstance(error, InvalidRequest):  # going without reasoning did not help
                        for message in request.messages:
                            message.wire.pop(self._cache_name, None)
                    raise failures.without_keys(error, self._key()) from None

    def body(self, request: Request, *, stream: bool = False) -> bytes:
        """The request as JSON. Only what is new since the last one is serialised."""
        messages, name, strict = request.messages, self._cache_name, self.user_at_ends or "turns" in self._learned
        if not messages or (strict and messages[0].role == "assistant"):
            messages = (_START, *messages)
        if strict and messages[-1].role == "assistant":
            messages = (*messages, _CONTINUE)
        request, pieces, last = replace(request, messages=messages), [], _START
        for message in messages:
            if message.role == "assistant":
                last = message
            pieces.append(message.wire.get(name) or self._serialise(message, last, (self.name, self.provider)))
        key, prefix = self._prefix
        if key != (request.system, request.tools, name):
            prefix = wire.members(self._head([text for text in request.system if text.strip()], request.tools))
            self._prefix = (request.system, request.tools, name), prefix
        refused = dict.fromkeys(self._learned - self.settings.keys())
        fields = wire.members({**self._fields(request, pieces, self._limit(request), stream), **refused})
        return b"{%b}" % b",".join(filter(None, (fields, prefix, self._conversation(request, pieces))))

    def message(self, reply: Json) -> Message:
        """A whole reply as a message, priced."""
        with self._translating():
            message = self._parse(self._unless_error(reply))
        usage = message.usage if message.usage and message.usage.input else None
        if usage and usage.cost is None:
            usage = replace(usage, cost=catalog.cost(self.model, self.url, self.vendor, usage))
        return replace(message, model=self.name, usage=usage)

    @cached_property
    def window(self) -> int | None:
        """The context window in tokens, if the server or genai-prices knows it."""
        listed = self.official and catalog.window(self.model, self.url, self.vendor)
        return listed or self._served_window() or catalog.window(self.model, self.url, self.vendor)

    @property
    def url(self) -> str:
        if self._url is None:
            own = getattr(self._client, "base_url", None) if self._given is not None else self._base_url
            self._url = str(own or os.environ.get(self.url_variable) or self.default_url).strip()
        return self._url

    @property
    def official(self) -> bool:
        return f"{self.url}/".startswith(self.default_url.removesuffix("/v1") + "/")

    @abstractmethod
    def _connect(self, key: str | None) -> Any:
        """Import the SDK and make its client."""

    @abstractmethod
    def _send(self, body: bytes, stream: bool) -> Json | Iterator[Json]:
        """The whole reply, or the events of its stream."""

    @abstractmethod
    def _head(self, system: Sequence[str], tools: Sequence[ToolSpec]) -> Json:
        """The fields that hold the system prompt and the tools."""

    @abstractmethod
    def _piece(self, message: Message, call: ToolCall | None) -> wire.Piece:
        """A tidy message on the wire. `call` is the one that it answers."""

    @abstractmethod
    def _conversation(self, request: Request, pieces: list[wire.Piece]) -> bytes:
        """The field that holds the messages."""

    @abstractmethod
    def _fields(self, request: Request, pieces: list[wire.Piece], limit: int | None, stream: bool) -> Json:
        """All other fields, the user's settings included."""

    @abstractmethod
    def _gather(self, events: Iterator[Json]) -> Iterator[str | Json]:
        """Yield text as it arrives, and then the reply that the stream adds up to, unless it was cut."""

    @abstractmethod
    def _parse(self, reply: Json) -> Message: ...

    def _served_window(self) -> int | None:
        return None

    def _check(self, request: Request, reply: Json) -> None:  # noqa: B027
        """Raise if the server quietly answered less than it was asked."""

    def _takes_system_messages(self) -> bool:
        return False

    @property
    def _cache_name(self) -> str:
        return f"{self.name} {self._takes_system_messages()} {sorted(self._learned)}"

    @cached_property
    def _client(self) -> Any:
        with imports.quickly():
            client = self._given() if callable(self._given) else self._given
            if type(client).__name__.startswith("Async"):
                raise InvalidInput(
                    f"Pass the SDK's synchronous client, not {type(client).__name__}; `arun` uses it too."
                )
            return client or self._connect(self._key())

    def _key(self) -> str | None:
        if self._given is not None:
            return getattr(vars(self).get("_client"), "api_key", None)
        if self._api_key or (self._base_url and not self.official):  # the environment's key is not for this server
            return self._api_key and self._api_key.strip()
        return next(filter(None, (os.environ.get(name, "").strip() for name in self.key_variables)), None)

    def _required(self, key: str | None) -> str:
        if not key and self.official:
            raise AuthError(f"Set {self.key_variables[0]} to use {self.name}.")
        if key and not re.fullmatch(r"[!-~]+", key):
            raise AuthError(f"The API key for {self.name} has a space or an odd character in it; copy it again.")
        return key or "none"  # SDKs insist on a key, and local servers ignore it

    def _limit(self, request: Request) -> int | None:
        room = request.max_output
        if room is not None and room < (self.max_output or _SMALL_ROOM):
            return max(room, 16)  # the least that OpenAI takes
        return self.max_output

    def _serialise(self, message: Message, asker: Message, sources: tuple[str, ...]) -> wire.Piece:
        ids = r"[A-Za-z0-9]{9}" if "short ids" in self._learned else self.id_pattern
        tidy = wire.tidy(message, sources, self.mimes, ids, self._takes_system_messages())
        call = next((replace(c, name=wire.legal_name(c.name)) for c in asker.calls if c.id == message.call_id), None)
        piece = message.wire[self._cache_name] = self._piece(tidy, call)
        return piece

    def _call(self, request: Request, body: bytes, on_text: Callable[[str], None] | None) -> Message:
        reply, shown = None, False
        with closing(self._exchange(body, on_text is not None)) as items:
            for item in items:
                if isinstance(item, Mapping):
                    reply = item
                elif item and on_text:
                    on_text(item)
                    shown = True
        if reply is None:
            raise failures.broke_off(self.name, "the stream was cut")
        self._check(request, reply)
        message = self.message(reply)
        if on_text and message.text and not shown:
            on_text(message.text)
        # Not every server says that it stopped at the limit.
        stopped = message.usage and message.usage.output == self._limit(request)
        return replace(message, truncated=True) if stopped else message

    def _exchange(self, body: bytes, stream: bool) -> Generator[str | Json, None, None]:
        """A generator, so that an error in the caller's `on_text` is not taken for the SDK's."""
        with self._translating():
            sent = self._send(body, stream)
            yield from self._gather(map(self._unless_error, sent)) if isinstance(sent, Iterator) else [{**sent}]

    def _unless_error(self, event: Json) -> Json:
        if event.get("error") or event.get("type") == "error":
            raise failures.classify(self.name, None, {"error": event["error"]} if event.get("error") else event)
        return event

    def learn(self, refusal: str, request: Request) -> None:
        """Change what is sent from now on, if the refusal says how."""
        if found := re.search(_OUTPUT_LIMIT, refusal):
            self.max_output = min(int(found[1]), self.max_output or int(found[1]))
        elif new := {name for name, said in self.lessons.items() if re.search(said, refusal, re.I)} - self._learned:
            self._learned |= new
        elif re.search(_BAD_REASONING, refusal, re.IGNORECASE):
            for message in request.messages:
                if message.role == "assistant":
                    self._serialise(message, message, sources=())

    @contextmanager
    def _translating(self) -> Iterator[None]:
        """Turn whatever an SDK raises into one of Holdall's errors."""
        try:
            yield
        except HoldallError:
            raise
        except Exception as error:
            raise failures.from_exception(self.name, self.url, error) from None
