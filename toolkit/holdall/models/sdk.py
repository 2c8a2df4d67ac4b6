"""The OpenAI and Anthropic SDKs are built alike, so they are driven alike."""

import json
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any, ClassVar

from holdall.errors import ModelError
from holdall.messages import Json, Usage
from holdall.models.adapter import Adapter

_WINDOW_FIELDS = ("n_ctx", "max_model_len", "context_length", "context_window", "max_input_tokens")


class SDKAdapter(Adapter):
    path: ClassVar[str]
    models_path: ClassVar[str]

    def _send(self, body: bytes, stream: bool) -> Json | Iterator[Json]:
        client = self._client
        # Azure, Bedrock and Vertex clients rewrite the request, which they cannot do to bytes.
        plain = type(client).__name__ in ("OpenAI", "Anthropic")
        given = {"content": body} if plain else {"body": json.loads(body)}
        options: dict[str, Any] = {"max_retries": 0}
        if not stream:
            return dict(json.loads(client.post(self.path, cast_to=bytes, options=options, **given)))
        events = import_module(self.vendor).Stream[object]
        if self.url.startswith("http:"):  # llama.cpp hangs up after a stream, just as the next request sets out
            options["headers"] = {"Connection": "close"}
        reply = client.post(self.path, cast_to=object, options=options, stream=True, stream_cls=events, **given)
        if "json" in reply.response.headers.get("content-type", "") and reply.response.read().lstrip()[:1] == b"{":
            return dict(reply.response.json())  # a server that does not stream
        return _closing(reply)

    def _served_window(self) -> int | None:
        """As llama.cpp, vLLM, OpenRouter, Groq and Anthropic report it in their list of models."""
        with suppress(ModelError), self._translating():
            listed = self._client.get(self.models_path, cast_to=object, options={"max_retries": 0, "timeout": 5})
            for entry in listed["data"]:
                if entry.get("id") == self.model or (len(listed["data"]) == 1 and entry.get("owned_by") == "llamacpp"):
                    facts = entry | (entry.get("meta") or {})
                    sizes = map(facts.get, _WINDOW_FIELDS)
                    return next((size for size in sizes if isinstance(size, int) and size > 0), None)
        return None


class OpenAIAdapter(SDKAdapter):
    vendor = "openai"
    default_url = "https://api.openai.com/v1"
    url_variable = "OPENAI_BASE_URL"
    key_variables = ("OPENAI_API_KEY",)
    models_path = "/models"

    def _connect(self, key: str | None) -> Any:
        key = self._required(key)
        from openai import OpenAI

        return OpenAI(api_key=key, base_url=self.url)

    @staticmethod
    def _usage(reply: Json, read: str, written: str) -> Usage:
        usage = reply.get("usage") or {}
        details = usage.get(f"{read}_tokens_details") or {}
        return Usage(
            input=usage.get(f"{read}_tokens") or 0,
            cached=details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
            cache_written=details.get("cache_write_tokens") or 0,
            output=usage.get(f"{written}_tokens") or 0,
            cost=usage["cost"] if isinstance(usage.get("cost"), int | float) else None,
        )


def _closing(stream: Any) -> Iterator[Json]:
    with stream:
        yield from stream
