"""Where one server departs from the format that it speaks. An adapter learns this from the server's refusals."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True, slots=True)
class Quirks:
    max_output: int | None = None
    """The longest reply that the model allows."""
    refused_fields: frozenset[str] = frozenset()
    """Optional fields of the request that the server does not know."""
    renames_max_tokens: bool = False
    """It takes `max_completion_tokens` only, as OpenAI's reasoning models do behind a proxy."""
    needs_alternating_roles: bool = False
    """User and assistant must take turns: Mistral, and many chat templates."""
    needs_short_call_ids: bool = False
    """A call's id must be nine letters or digits: Mistral."""
    needs_reasoning: bool = False
    """Every assistant message must have reasoning, even one that another model wrote: DeepSeek and Kimi."""
    refuses_reasoning: bool = False
    """It does not take back its own reasoning: Groq and Cerebras."""
    needs_called_tools: bool = False
    """A tool that was called earlier in the conversation must be declared: gateways to Bedrock."""
    refuses_streams: bool = False
    """It answers in one piece only, as OpenAI does for some models until an organisation is verified."""

    def after(self, refusal: str, optional_fields: Mapping[str, str]) -> "Quirks":
        """These quirks, and those that the refusal reveals. `optional_fields` has the wording that refuses each."""

        def says(pattern: str) -> bool:
            return re.search(pattern, refusal, re.IGNORECASE) is not None

        if found := re.search(_OUTPUT_LIMIT, refusal, re.IGNORECASE):
            limit = int(found[1])
            return replace(self, max_output=min(limit, self.max_output or limit))
        revealed: dict[str, Any] = {name: True for name, wording in _WORDINGS.items() if says(wording)}
        refused = {name for name, wording in optional_fields.items() if says(wording)}
        learned = replace(self, refused_fields=self.refused_fields | refused, **revealed)
        return self if learned == self else learned


def blames_reasoning(refusal: str) -> bool:
    """Whether a refusal is about the reasoning of earlier replies, such as a signature that is no longer valid."""
    return re.search(_BAD_REASONING, refusal, re.IGNORECASE) is not None


_OUTPUT_LIMIT = (
    r"max_?\w*tokens.*?"
    r"(?:> |<= ?|at most |\[1, ?|less than or equal to `?|between 1 and |model limit of |must not exceed )"
    r"(\d{3,})"
)
_BAD_REASONING = r"signature|encrypted.content|thinking.{0,40}block|'reasoning'|reasoning_content|\brs_\w+"
_WORDINGS = {
    "renames_max_tokens": r"use \W?max_completion_tokens",
    "needs_alternating_roles": r"role \W?user\W? after role \W?tool|roles must alternate|expected last role user",
    "needs_short_call_ids": r"with a length of 9|ids should be alphanumeric strings with length 9",
    "needs_reasoning": r"reasoning_content.{0,30}(is missing|must be passed)|missing \W?reasoning_content",
    "refuses_reasoning": r"reasoning\w*\W+is unsupported",
    "needs_called_tools": (
        r"toolConfig field must be defined|blocks must define \W?tools|tool calling without \W?tools"
        r"|(tool|function) \S+ (is |was )?not (found|defined|declared) in (the )?(available |provided )?tools"
    ),
    "refuses_streams": (
        r"verified to stream|'stream' does not support true|streaming is not supported"
        r"|InvokeModelWithResponseStream"
    ),
}
