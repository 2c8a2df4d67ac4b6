"""Tell a provider's errors apart: shrink the request, wait, tell the model, or stop."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from holdall import tokens
from holdall.errors import AuthError, BadReply, InvalidRequest, MediaRefused, ModelError, Overflow, Unavailable
from holdall.models import wordings
from holdall.request import Request

_LONGEST_TEXT = 8000
"""Characters of an error that are searched."""
_LONGEST_QUOTE = 600
"""Characters of an error, or of a malformed call, that are repeated in a message."""
_ECHOED_FIELDS = ("input", "failed_generation", "flagged_input")
"""Fields of an error that repeat the conversation, whose words must not be taken for the server's."""
_NETWORK_ERRORS = r"(APIConnection|Request|Connection|Timeout|JSONDecode|UnicodeDecode|UnknownApiResponse)Error"
_API_KEY = r"\b(sk-|gsk_|xai-|AIza)[\w*.-]{8,}"
_SHORTEST_SECRET = 8
"""A shorter key is a stand-in, such as `none`, and masking it would garble the message."""

_SMALLEST_WINDOW = 2048
_LEAST_CREDIBLE_COUNT = 100
_LEAST_SHARE_READ = 0.7


def classify(model: str, status: int | None, body: object, headers: Mapping[str, str] | None = None) -> ModelError:
    """The error for a response body. `status` is None for an error inside a stream or a 200 response."""
    body = _unwrapped(body)
    text = " ".join(_words(body))[:_LONGEST_TEXT]
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)  # 9,000 is one number
    answered = f"{model} answered {status}" if status else f"{model} answered"
    said = f"{answered}: {_sentence(body)}"
    status = status or _status_within(text)

    def says(*patterns: str) -> bool:
        return any(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)

    if says(*wordings.MALFORMED_CALL):
        return malformed_call(_sentence(body), _field(body, "failed_generation"))
    if quota := _larger_than_quota(text):
        return Overflow(said, *quota)
    if status in (401, 402) or says(*wordings.NO_ACCESS):
        return AuthError(f"{said} Check the API key and its account's billing.")
    if status != 429 and not says(*wordings.RATE_LIMIT) and says(*wordings.OVERFLOW_PATTERNS):
        return _overflow(said, text)
    if status == 403:
        return AuthError(f"{said} Check that the API key may use this model.")
    if status in (408, 409, 429, 498) or says(*wordings.RATE_LIMIT, *wordings.BUSY):
        return Unavailable(said, _retry_after(headers or {}, text))
    if status == 413 or says(*wordings.TOO_MANY_BYTES):
        return Overflow(said, media=True)
    if says(*wordings.MEDIA_REFUSED):
        return MediaRefused(said)
    if status >= 500 and status != 501 and not says(*wordings.REQUEST_AT_FAULT):
        return Unavailable(said, _retry_after(headers or {}, text))
    if says(wordings.MEDIA):
        return MediaRefused(said)
    if all(map(says, wordings.LIKELY_OVERFLOW)) and not says(*wordings.NOT_ABOUT_THE_WINDOW):
        return _overflow(said, text)
    if status == 404 or status < 400:
        return InvalidRequest(f"{said} Check the model's name and the server's address.")
    return InvalidRequest(f"{said} Check the model's settings, or go on with another model.")


def from_exception(model: str, url: str, error: BaseException) -> ModelError:
    """The error for whatever an HTTP client, an SDK or a framework raised."""
    return without_secrets(_from_exception(model, url, error))


def malformed_call(reason: str, written: object = None) -> BadReply:
    """The server could not read the model's tool call. The model is shown this message, and tries again."""
    lines = [f"The last reply could not be used, and no tool was run: {reason}"]
    if written:
        lines.append(f"It was: {_one_line(written)}")
    lines.append("Try again. Call only the tools on offer, with valid JSON arguments that fit their schemas.")
    return BadReply("\n".join(lines))


def broke_off(model: str, reason: str) -> Unavailable:
    return Unavailable(f"{model} did not finish its reply ({reason}).")


def withheld(model: str, reason: str) -> InvalidRequest:
    return InvalidRequest(f"{model} withheld its reply ({reason}). Reword the request, or go on with another model.")


def was_cut(model: str, reason: str | None) -> bool:
    """Whether a stop reason, in any provider's words, means the output limit. One that means no reply is raised."""
    said = _one_line(reason or "").lower()
    if re.search(wordings.STOPPED_AT_WINDOW, said):
        raise Overflow(f"{model} ran out of context window while it answered.")
    if re.search(wordings.STOPPED_AT_BAD_CALL, said):
        raise malformed_call(f"{said}.")
    if re.search(wordings.STOPPED_BY_FILTER, said):
        raise withheld(model, said)
    if re.search(wordings.STOPPED_BY_FAULT, said):
        raise broke_off(model, said)
    return re.search(wordings.STOPPED_AT_LIMIT, said) is not None


def check_read(model: str, request: Request, read: int | None) -> None:
    """Ollama may cut a prompt that is too long and say nothing, but it does report how many tokens it read."""
    if not read or read < _LEAST_CREDIBLE_COUNT:
        return
    is_a_window_size = read >= _SMALLEST_WINDOW and read.bit_count() == 1
    if is_a_window_size and read < request.tokens:
        raise Overflow(f"{model} read only {read} of about {request.tokens} tokens: its window is too small.")
    if read >= request.tokens * _LEAST_SHARE_READ:
        return

    # The request's own estimate leans high, so count again without the margin.
    texts = [message.text for message in request.messages]
    calls = [call.arguments for message in request.messages for call in message.calls]
    size = tokens.count("\n".join([*request.system, *texts, *calls]))
    if size > _SMALLEST_WINDOW and read < size * _LEAST_SHARE_READ:
        raise Overflow(f"{model} read only {read} of about {size} tokens: its window is too small.")


def without_secrets(error: ModelError, secrets: Iterable[str] = ()) -> ModelError:
    """Servers quote the key that they refuse."""
    text = str(error)
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[key]")
    error.args = (re.sub(_API_KEY, "[key]", text),)
    return error


def _from_exception(model: str, url: str, error: BaseException) -> ModelError:
    """Their errors share no base class, and importing each library to ask would be slow. So this goes by shape."""
    for link in _causes(error):
        if any(re.fullmatch(_NETWORK_ERRORS, kind.__name__) for kind in type(link).__mro__):
            return _unreachable(model, url, link)
        if answer := _answer_within(link):
            return classify(model, *answer)

    if isinstance(error, LookupError | TypeError | AttributeError):
        return Unavailable(f"{model} sent a reply that is not in its provider's format ({error!r:.200}).")
    worded = classify(model, 400, str(error))  # a model that runs in this process has no status to give
    if isinstance(worded, Overflow | BadReply):
        return worded
    return ModelError(f"The call to {model} failed: {type(error).__name__}: {error}")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those that it wraps. A framework raises its own type from the SDK's."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def _unreachable(model: str, url: str, error: BaseException) -> ModelError:
    host = re.sub(r"^(\w+://)?([^/]*@)?|[/?].*", "", url)
    cause = error.__cause__ or error
    said = f"No usable answer from {model} at {host}: {str(cause) or type(cause).__name__}"
    if "CERTIFICATE_VERIFY_FAILED" in said:  # waiting would not help
        return ModelError(f"{said}. If the server has its own certificate authority, set SSL_CERT_FILE.")
    return Unavailable(said)


def _answer_within(error: Any) -> tuple[int | None, object, Mapping[str, str] | None] | None:
    """The status, body and headers of the response that an exception stands for."""
    response = getattr(error, "response", None)
    if isinstance(response, dict) and "Error" in response:  # botocore
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode"), response["Error"], None

    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    body = getattr(error, "body", None) or getattr(error, "details", None) or getattr(error, "error", None)
    if not isinstance(status, int) and not body:
        return None
    if not isinstance(status, int) or status < 300:
        status = None
    headers = getattr(error, "headers", None) or getattr(response, "headers", None)
    return status, body or getattr(error, "message", ""), headers


def _unwrapped(body: object) -> Any:
    """`body` with the JSON in its strings parsed. Gateways wrap one server's error in another's."""
    if isinstance(body, str) and body.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            return _unwrapped(json.loads(body))
    if isinstance(body, Mapping):
        return {key: value if key in _ECHOED_FIELDS else _unwrapped(value) for key, value in body.items()}
    if isinstance(body, list):
        return [_unwrapped(value) for value in body]
    return body


def _words(body: Any) -> Iterator[str]:
    """All that the server itself says, with the names of the fields."""
    if isinstance(body, dict):
        for key, value in body.items():
            if key not in _ECHOED_FIELDS and value is not None:
                yield f"{key}:"
                yield from _words(value)
    elif isinstance(body, list):
        for value in body:
            yield from _words(value)
    else:
        yield str(body)


def _field(body: Any, name: str) -> Any:
    """The first value with this name, at any depth."""
    if isinstance(body, dict):
        return body.get(name) or _field(list(body.values()), name)
    if isinstance(body, list):
        for value in body:
            if found := _field(value, name):
                return found
    return None


def _sentence(body: Any) -> str:
    """The human part of an error, however it is wrapped."""
    match body:
        case {"message": message, "metadata": {"raw": cause}} if cause:  # OpenRouter's "Provider returned error"
            return f"{_sentence(message)} {_sentence(cause)}"
        case [inner, *_] | {"error": inner} | {"message": inner} | {"Message": inner} | {"detail": inner} if inner:
            return _sentence(inner)
    return _one_line(" ".join(_words(body))).rstrip(".") + "."


def _one_line(value: object) -> str:
    """Short, and without the control characters that a terminal would act on."""
    text = " ".join(str(value).split())
    if len(text) > _LONGEST_QUOTE:
        half = _LONGEST_QUOTE // 2
        text = f"{text[:half]} [...] {text[-half:]}"
    return "".join(filter(str.isprintable, text))


def _overflow(said: str, text: str) -> Overflow:
    """An overflow with the first limit and the first size that any pattern finds."""
    numbers: dict[str, int] = {}
    for pattern in [*wordings.OVERFLOW_PATTERNS, *wordings.OVERFLOW_NUMBERS]:
        if found := re.search(pattern, text, re.IGNORECASE):
            for name, value in found.groupdict().items():
                if value:
                    numbers.setdefault(name, int(value))
    return Overflow(said, numbers.get("limit") or None, numbers.get("size"))


def _larger_than_quota(text: str) -> tuple[int, int] | None:
    """The limit and the size, if one request is larger than a whole rate limit. Waiting would never help."""
    if found := re.search(wordings.QUOTA, text, re.IGNORECASE):
        limit = int(found["limit"])
        size = int(found["size"])
        if size > limit > 0:
            return limit, size
    return None


def _status_within(text: str) -> int:
    if found := re.search(r"(?:code\W+|returned )([45]\d\d)\b", text):
        return int(found[1])
    if re.search(r"invalid_(request|prompt|argument|image)|validation|bad.?request", text, re.IGNORECASE):
        return 400
    return 500


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    """The seconds that the server asks us to wait."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) / per_second
    if headers.get("retry-after"):
        from email.utils import parsedate_to_datetime

        with suppress(ValueError):
            return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)

    found = re.search(r"(?:retryDelay\W+|(?:try again|retry) in )((?:\d+(?:\.\d+)?(?:ms|h|m|s))+)\b", text)
    if found is None:
        return None
    seconds = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
    return sum(float(number) * seconds[unit] for number, unit in re.findall(r"([\d.]+)(ms|h|m|s)", found[1]))
