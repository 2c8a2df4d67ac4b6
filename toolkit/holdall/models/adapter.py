"""What all adapters share. One model call goes this way:

    complete    goes on with a reply that the provider paused
    _ask        builds the `body`, and tries again when a refusal teaches something
    _call       shows the reply as it arrives, and turns it into a `message`
    _receive    posts the body through the transport, and adds up the stream

A subclass supplies its provider's format, through the abstract methods here and in `Serialiser`.
"""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any, ClassVar

from holdall import concurrency
from holdall.errors import AuthError, HoldallError, InvalidRequest, ModelError
from holdall.messages import Json, Message
from holdall.models import catalog, failures, repairs, replies
from holdall.models.endpoint import Endpoint, Service
from holdall.models.replies import Collector, Delta, Listener
from holdall.models.serialiser import Serialiser
from holdall.models.streams import Transport, Whole
from holdall.request import Request

MAX_PAUSES = 20


class Adapter(Serialiser):
    """A model behind a provider's HTTP API.

    Args:
        client: An SDK client to send through, or a function that makes one.
        base_url: Another server. It is never sent the key in the environment.
        settings: Further fields of the request, as the provider spells them. A None leaves out one of Holdall's.
        headers: Further HTTP headers.
        timeout: Seconds to wait for a server that sends nothing.
    """

    vendor: ClassVar[str]
    """Whose prices apply, as genai-prices names it."""
    service: ClassVar[Service]
    reply_field: ClassVar[str]
    """The field that every reply has."""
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
        endpoint = Endpoint(
            self.service, client=client, base_url=base_url, api_key=api_key, headers=headers, timeout=timeout
        )
        super().__init__(model, settings, endpoint)
        self._window: int | None = None
        self._window_is_looked_up = False

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    @property
    def url(self) -> str:
        return self._endpoint.url

    @property
    def url_variable(self) -> str:
        return self.service.url_variable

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
        """Send a request and return the whole reply. The two functions get its text and reasoning as they arrive."""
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

    def message(self, reply: Json) -> Message:
        """A whole reply as a message, priced."""
        with self._translating():
            self._raise_if_error(reply)
            try:
                message = self._parse(reply)
            except (LookupError, TypeError):
                if reply.get(self.reply_field):
                    raise
                raise failures.classify(self.name, None, reply) from None  # an error in a shape of the server's own
        usage = message.usage if message.usage and message.usage.input else None
        if usage and usage.cost is None:
            usage = replace(usage, cost=catalog.cost(self.model, self.url, self.vendor, usage))
        return replace(message, model=self.name, usage=usage)

    def _streams(self, listener: Listener) -> bool:
        if self.quirks.refuses_streams:
            return False
        # A cancelled run cannot hang up on an SDK's client until the response begins, and a stream begins at once.
        can_be_cancelled = concurrency.current.get() is not None
        return listener.wants_stream or (self._endpoint.has_client and can_be_cancelled)

    def _transport(self) -> Transport:
        return self._endpoint.transport(self.name, self._sdk_transport)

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

    def _check_read(self, request: Request, reply: Json) -> None:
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
    def _parse(self, reply: Json) -> Message: ...

    @abstractmethod
    def _reasoning(self, reply: Json) -> str:
        """The readable reasoning in a whole reply."""
