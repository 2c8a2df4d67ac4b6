"""What OpenAI's two formats share."""

from typing import Any

from holdall.messages import Json, Usage
from holdall.models import listings
from holdall.models.adapter import Adapter
from holdall.models.endpoint import Service
from holdall.models.sdk import StainlessTransport
from holdall.models.streams import Transport


class OpenAIAdapter(Adapter):
    vendor = "openai"
    service = Service(
        default_url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variables=("OPENAI_API_KEY",),
        header_variables={"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
        custom_headers_variable="OPENAI_CUSTOM_HEADERS",
    )

    def _sdk_transport(self, client: Any) -> Transport:
        return StainlessTransport(client, "openai")

    def _served_window(self) -> int | None:
        return listings.window(self._transport().get("/models"), self.model)


def read_usage(reply: Json, input_word: str, output_word: str) -> Usage:
    """Chat Completions counts `prompt` and `completion` tokens, and Responses `input` and `output` tokens."""
    usage = reply.get("usage") or {}
    details = usage.get(f"{input_word}_tokens_details") or {}
    cost = usage.get("cost")
    return Usage(
        input=usage.get(f"{input_word}_tokens") or 0,
        cached=details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        cache_written=details.get("cache_write_tokens") or 0,
        output=usage.get(f"{output_word}_tokens") or 0,
        cost=cost if isinstance(cost, int | float) else None,
    )
