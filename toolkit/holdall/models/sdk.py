"""Send through an SDK client that the user passed, for what only it can do, such as signing in to a cloud."""

import json
from collections.abc import Generator
from contextlib import closing
from importlib import import_module
from typing import Any

from holdall.messages import Json
from holdall.models import streams
from holdall.models.streams import HangUp, Whole

_LOOKUP_SECONDS = 5


class StainlessTransport:
    """OpenAI's and Anthropic's clients, which Stainless generates from one template."""

    def __init__(self, client: Any, package: str) -> None:
        self._client = client
        self._package = package

    def get(self, path: str) -> Any:
        return self._client.get(path, cast_to=object, options={"max_retries": 0, "timeout": _LOOKUP_SECONDS})

    def post(self, path: str, body: bytes, stream: bool) -> Generator[Json | Whole, None, None]:
        options: dict[str, Any] = {"max_retries": 0}
        arguments: dict[str, Any] = {"options": options}
        if type(self._client).__name__ in ("OpenAI", "Anthropic"):
            arguments["content"] = body
        else:
            # Azure, Bedrock and Vertex clients rewrite the request, which they cannot do to bytes.
            arguments["body"] = json.loads(body)

        if not stream:
            yield Whole(json.loads(self._client.post(path, cast_to=bytes, **arguments)))
            return

        if self._client.base_url.scheme == "http":
            # llama.cpp hangs up after a stream, just as the next request sets out.
            options["headers"] = {"Connection": "close"}
        stream_class = import_module(self._package).Stream[object]
        events = self._client.post(path, cast_to=object, stream=True, stream_cls=stream_class, **arguments)
        with events, HangUp() as hang_up:
            hang_up.watch_response(events.response)
            if "amazon.eventstream" in events.response.headers.get("content-type", ""):
                yield from events  # Bedrock's binary framing, which only the SDK reads
            else:
                yield from streams.read(events.response, stream)


class GenaiTransport:
    """Google's client. Its own types cannot hold every field, so the request goes in as `extra_body`."""

    def __init__(self, client: Any, model: str) -> None:
        self._models = client.models
        self._model = model

    def get(self, path: str) -> Any:
        options = {"timeout": _LOOKUP_SECONDS * 1000}
        return _as_json(self._models.get(model=self._model, config={"http_options": options}))

    def post(self, path: str, body: bytes, stream: bool) -> Generator[Json | Whole, None, None]:
        config = {"http_options": {"extra_body": json.loads(body)}, "automatic_function_calling": {"disable": True}}
        arguments = {"model": self._model, "contents": "(replaced by extra_body)", "config": config}
        if not stream:
            yield Whole(_as_json(self._models.generate_content(**arguments)))
            return
        with closing(self._models.generate_content_stream(**arguments)) as chunks:
            yield from map(_as_json, chunks)


class OllamaTransport:
    """Ollama's client. Its `chat` cannot turn truncation off, so this uses the httpx client that it holds."""

    def __init__(self, client: Any) -> None:
        self._http = client._client

    def get(self, path: str) -> Any:
        return self._http.get(path, timeout=_LOOKUP_SECONDS).json()

    def post(self, path: str, body: bytes, stream: bool) -> Generator[Json | Whole, None, None]:
        with self._http.stream("POST", path, content=body) as response, HangUp() as hang_up:
            hang_up.watch_response(response)
            yield from streams.read(response, stream)


def _as_json(value: Any) -> Json:
    fields: Json = value.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
    return fields
