"""One adapter for each provider's wire format."""

import json
from functools import lru_cache
from typing import Any

from holdall.errors import InvalidInput
from holdall.messages import Message
from holdall.models.adapter import Adapter
from holdall.models.anthropic import Anthropic
from holdall.models.chat import OpenAIChat
from holdall.models.failures import OVERFLOW_PATTERNS
from holdall.models.gemini import Gemini
from holdall.models.ollama import Ollama
from holdall.models.responses import OpenAIResponses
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
    "resolve",
    "to_params",
]

PROVIDERS: dict[str, type[Adapter]] = {
    adapter.provider: adapter for adapter in (OpenAIResponses, OpenAIChat, Anthropic, Gemini, Ollama)
}


def resolve(model: str | Model) -> Model:
    """The model that `provider:name` stands for. No SDK is imported and no key is needed until it is called."""
    if isinstance(model, str):
        return _adapter(model)
    if not (callable(getattr(model, "complete", None)) and hasattr(model, "name")):
        raise InvalidInput(
            f"A model is 'provider:name' or has `name` and `complete`; {type(model).__name__} is neither."
        )
    return model


def to_params(request: Request, model: str | Adapter) -> dict[str, Any]:
    """The request as keyword arguments for the `create` method of that model's SDK."""
    adapter = _shared(model) if isinstance(model, str) else model
    params: dict[str, Any] = json.loads(adapter.body(request))
    return params


def from_reply(reply: Any, model: str | Adapter) -> Message:
    """What that model's SDK returned, or the same as a dict, as a message with its usage."""
    adapter = _shared(model) if isinstance(model, str) else model
    return adapter.message(reply if isinstance(reply, dict) else reply.to_dict(mode="json", warnings=False))


def _adapter(model: str) -> Adapter:
    provider, _, name = map(str.strip, model.partition(":"))
    if provider.lower() not in PROVIDERS or not name:
        raise InvalidInput(f"Name a model as provider:name, not {model!r}. The providers are {', '.join(PROVIDERS)}.")
    return PROVIDERS[provider.lower()](name)


_shared = lru_cache(maxsize=32)(_adapter)
