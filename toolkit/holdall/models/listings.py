"""Find a model's window in a server's list of models."""

from typing import Any

from holdall.messages import Json

_WINDOW_FIELDS = (
    "n_ctx",  # llama.cpp
    "loaded_context_length",  # LM Studio
    "max_model_len",  # vLLM, SGLang
    "max_prompt_tokens",  # GitHub Copilot
    "context_length",  # OpenRouter, Together, Fireworks, Kimi
    "context_window",  # Groq
    "max_context_length",  # Mistral
    "context_size",
    "max_input_tokens",  # Anthropic, LiteLLM
)
"""What the running server has set comes before what the model could take."""


def window(listing: Any, model: str) -> int | None:
    entries = listing if isinstance(listing, list) else listing["data"]
    for entry in entries:
        names = [entry.get("id"), *(entry.get("aliases") or ())]
        answers_to_any_name = len(entries) == 1 and entry.get("owned_by") == "llamacpp"
        if model in names or answers_to_any_name:
            return _window_in(_flattened(entry))
    return None


def _window_in(facts: Json) -> int | None:
    for name in _WINDOW_FIELDS:
        size = facts.get(name)
        if isinstance(size, int) and size > 0:
            return size
    return None


def _flattened(entry: Json) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for value in entry.values():
        if isinstance(value, dict):
            facts |= _flattened(value)
    return facts | {name: value for name, value in entry.items() if value is not None}
