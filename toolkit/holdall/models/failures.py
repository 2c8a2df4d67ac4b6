"""Tell a provider's errors apart: shrink, wait or stop."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from holdall import tokens
from holdall.errors import AuthError, InvalidRequest, ModelError, Overflow, Unavailable
from holdall.request import Request

OVERFLOW_PATTERNS = [
    r"context_length_exceeded|exceed_context_size_error|model_context_window_exceeded",
    r"(prompt|input) (is )?too long",
    r"maximum (context|prompt) length",
    r"exceed\w* (the |this )?(model's |available |max\w* )*context",
    r"input token count.* exceeds|input tokens exceed|exceeded model token limit",
    r"max_tokens must be at least 1, got -",
]
"""Regular expressions that mark an overflow, in any letter case. Append your server's wording; groups named `limit`
and `size` are read as tokens."""

_NUMBERS = [
    r"context limit: (?P<size>\d+) \+ \d+ > (?P<limit>\d+)",
    r"(?P<size>\d+) tokens > (?P<limit>\d+)",
    r"n_ctx\W+(?P<limit>\d+)",
    r"n_prompt_tokens\W+(?P<size>\d+)",
    r"(length is|configured limit of|tokens allowed|context size|context window of|token limit:) \(?(?P<limit>\d+)",
    r"(?P<size>\d+) (in the messages|input tokens)",
    r"(resulted in|requested about|token count|requested tokens|request) \(?(?P<size>\d+)",
]
_QUOTA = r"Limit:? (\d+), (?:Used:? \d+, )?Requested:? ~?(\d+)"
_THROTTLED = r"rate.?limit|throttl|too many (tokens|requests)|overloaded|resource.exhausted"
_TOO_MANY_BYTES = r"request_too_large|payload size exceeds|too (many images|much media)|image exceeds|\d+ PDF pages"
_NO_ACCESS = r"insufficient_quota|credit balance is too low|api.key.(invalid|not.valid)|(invalid|incorrect).api.key"
_NETWORK_ERROR = re.compile("(APIConnection|Request|Connection|Timeout|JSONDecode|UnknownApiResponse)Error")
_BOTCHED = r"error|failed|cancelled|OTHER|MALFORMED_\w+|UNEXPECTED_TOOL_CALL|TOO_MANY_TOOL_CALLS"
_LEAST_READ = 0.7
_KEY = r"\b(sk-|gsk_|xai-|AIza)[\w*.-]{8,}"


def classify(model: str, status: int | None, body: object, headers: Mapping[str, str] | None = None) -> ModelError:
    """The error for a response body. `status` is None for an error inside a stream or a 200 response."""
    text = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False, default=str)
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text[:8000]).replace("\\u003e", ">")
    said = f"{model} answered{f' {status}' if status else ''}: {_sentence(body)}"
    status = status or _inner_status(text)

    def has(pattern: str) -> re.Match[str] | None:
        return re.search(pattern, text, re.IGNORECASE)

    if (quota := has(_QUOTA)) and int(quota[2]) > int(quota[1]) > 0:  # waiting would never help
        return Overflow(said, int(quota[1]), int(quota[2]))
    if status in (401, 402) or has(_NO_ACCESS):
        return AuthError(f"{said} Check the API key and its account's billing.")
    if status != 429 and any(map(has, OVERFLOW_PATTERNS)):
        numbers: dict[str, int] = {}
        for found in filter(None, map(has, [*OVERFLOW_PATTERNS, *_NUMBERS])):
            numbers = {name: int(value) for name, value in found.groupdict().items() if value} | numbers
        return Overflow(said, numbers.get("limit"), numbers.get("size"))
    if status == 403:
        return AuthError(f"{said} Check that the API key may use this model.")
    if status in (408, 409, 429) or has(_THROTTLED):
        return Unavailable(said, _retry_after(headers or {}, text))
    if status == 413 or has(_TOO_MANY_BYTES):
        return Overflow(said, media=True)
    if status >= 500 and status != 501 and not has("roles must alternate"):  # llama.cpp calls that its own fault
        return Unavailable(said, _retry_after(headers or {}, text))
    if status == 404:
        return InvalidRequest(f"{said} Check the model's name and the server's address.")
    return InvalidRequest(f"{said} Check the model's settings, or go on with another model.")


def from_exception(model: str, url: str, error: Any) -> ModelError:
    """The error for whatever an SDK raised. They share no base class, and importing one to ask would be slow."""
    if any(_NETWORK_ERROR.fullmatch(kind.__name__) for kind in type(error).__mro__):
        host = re.sub(r"^(\w+://)?([^/]*@)?|[/?].*", "", url)
        return Unavailable(f"No usable answer from {model} at {host}: {error.__cause__ or error}")
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    body = getattr(error, "body", None) or getattr(error, "details", None) or getattr(error, "error", None)
    if isinstance(status, int) or body:
        headers = getattr(getattr(error, "response", None), "headers", None)
        return classify(model, status if isinstance(status, int) and status >= 300 else None, body or "", headers)
    if isinstance(error, LookupError | TypeError | AttributeError):
        return Unavailable(f"{model} sent a reply that is not in its provider's format ({error!r:.200}).")
    return ModelError(f"The SDK for {model} failed: {type(error).__name__}: {error}")


def broke_off(model: str, reason: str) -> Unavailable:
    return Unavailable(f"{model} did not finish its reply ({reason}).")


def withheld(model: str, reason: str) -> InvalidRequest:
    return InvalidRequest(f"{model} withheld its reply ({reason}). Reword the request, or go on with another model.")


def was_cut(model: str, reason: str | None) -> bool:
    """Whether a stop reason, in any provider's words, means the output limit. One that means no reply is raised."""
    said = str(reason).lower()
    if said == "model_context_window_exceeded":
        raise Overflow(f"{model} ran out of context window while it answered.")
    if re.fullmatch(_BOTCHED, str(reason)):
        raise broke_off(model, said)
    if said in ("refusal", "content_filter"):
        raise withheld(model, said)
    return said in ("length", "max_tokens", "incomplete", "continuation")


def check_read(model: str, request: Request, read: int | None) -> None:
    """Ollama may cut a prompt that is too long and say nothing, but it does report how much it read."""
    if not read or read < 100:  # a stand-in figure: Holdall's own prompt is longer
        return
    if 2048 <= read < request.tokens and read.bit_count() == 1:  # cut to exactly a window's size
        raise Overflow(f"{model} read only {read} of about {request.tokens} tokens: its window is too small.")
    if read < request.tokens * _LEAST_READ:  # that estimate leans high, so count again without the margin
        calls = [call.arguments for message in request.messages for call in message.calls]
        size = tokens.count("\n".join([*request.system, *(message.text for message in request.messages), *calls]))
        if size > 2048 and read < size * _LEAST_READ:
            raise Overflow(f"{model} read only {read} of about {size} tokens: its window is too small.")


def without_keys(error: ModelError, key: str | None) -> ModelError:
    """Servers quote the key that they refuse."""
    text = str(error).replace(key, "[key]") if key and len(key) > 7 else str(error)
    error.args = (re.sub(_KEY, "[key]", text),)
    return error


def _sentence(body: object) -> str:
    """The human part of an error body, however it is wrapped."""
    if isinstance(body, str):
        with suppress(ValueError):
            body = json.loads(body)
    match body:
        case [inner, *_] | {"error": inner} | {"message": inner} | {"detail": inner} if inner:
            return _sentence(inner)
    return "".join(filter(str.isprintable, " ".join(str(body).split())[:600])).rstrip(".") + "."


def _inner_status(text: str) -> int:
    if found := re.search(r"(?:code\W+|returned )([45]\d\d)\b", text):
        return int(found[1])
    return 400 if re.search("invalid_(request|prompt|argument|image)|validation", text, re.IGNORECASE) else 500


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) / scale
    found = re.search(r"(?:retryDelay\W+|try again in )(\d+(?:\.\d+)?)s", text)
    return float(found[1]) if found else None
