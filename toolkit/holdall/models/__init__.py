"""One adapter for each provider's wire format."""

import json
from functools import lru_cache
from typing import Any

from holdall.errors import InvalidInput
from holdall.messages import Message
from holdall.models.adapter import Adapter
from holdall.models.anthropic import Anthropic
from holdall.models.chat import OpenAIChat
from holdall.models.gemini import Gemini
from holdall.models.ollama import Ollama
from holdall.models.repairs import is_paused
from holdall.models.responses import OpenAIResponses
from holdall.models.wordings import OVERFLOW_PATTERNS
from holdall.request import Model, Request

__all__ = [
    "OVERFLOW_PATTERNS",
    "PROVIDERS",
    "Anthropic",
    "Gemini",
    "Ollama",
    "OpenAIChat",
    "OpenAIResponses",
    "from_reply",
    "is_paused",
    "resolve",
    "to_params",
]

PROVIDERS: dict[str, type[Adapter]] = {
    adapter.provider: adapter for adapter in (OpenAIResponses, OpenAIChat, Anthropic, Gemini, Ollama)
}


def resolve(model: str | Model) -> Model:
    """The model that `provider:name` stands for. No key is needed until it is called."""
    if isinstance(model, str):
        return _adapter(model)
    if not (callable(getattr(model, "complete", None)) and hasattr(model, "name")):
        raise InvalidInput(
            f"A model is 'provider:name' or has `name` and `complete`; {type(model).__name__} is neither."
        )
    return model


def to_params(request: Request, model: str | Adapter) -> dict[str, Any]:
    """The request as keyword arguments for the `create` method of that model's SDK."""
    adapter = _shared_adapter(model) if isinstance(model, str) else model
    params: dict[str, Any] = json.loads(adapter.body(request))
    return params


def from_reply(reply: Any, model: str | Adapter) -> Message:
    """What that model's SDK returned, or the same as a dict, as a message with its usage."""
    adapter = _shared_adapter(model) if isinstance(model, str) else model
    if not isinstance(reply, dict):
        reply = reply.to_dict(mode="json", warnings=False)
    return adapter.message(reply)


def _adapter(model: str) -> Adapter:
    provider, _, name = model.partition(":")
    adapter = PROVIDERS.get(provider.strip().lower())
    if adapter is None or not name.strip():
        raise InvalidInput(f"Name a model as provider:name, not {model!r}. The providers are {', '.join(PROVIDERS)}.")
    return adapter(name.strip())


@lru_cache(maxsize=32)
def _shared_adapter(model: str) -> Adapter:
    """One adapter for each name, so that a loop that passes the name still serialises each message once."""
    return _adapter(model)
