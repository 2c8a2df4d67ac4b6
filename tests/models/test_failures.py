"""Providers' errors, in the words that users have reported."""

import json
from dataclasses import replace

import pytest

from holdall.errors import AuthError, InvalidRequest, Overflow, Unavailable
from holdall.messages import user
from holdall.models import OVERFLOW_PATTERNS, OpenAIChat, from_reply, resolve
from tests.support.provider import Failure
from tests.support.provider_requests import ask


def error(message, **fields):
    return {"error": {"message": message, **fields}}


LLAMA = error(
    "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
    code=400, type="exceed_context_size_error", n_prompt_tokens=9000, n_ctx=8192,
)  # fmt: skip
GEMINI = error("The input token count (9000) exceeds the maximum number of tokens allowed (8192).", code=400)
MAXIMUM = "This model's maximum context length is 8192 tokens. However, "
BEDROCK = "The model returned the following errors: "
WITH_NUMBERS = [
    "Input tokens exceed the configured limit of 8192 tokens. Your messages resulted in 9000 tokens. Please reduce it.",
    MAXIMUM + "your messages resulted in 9,000 tokens.",
    MAXIMUM
    + "you requested 100 output tokens and your prompt contains at least 9000 input tokens, for a total of 9100",
    MAXIMUM + "you requested 9100 tokens (9000 in the messages, 100 in the completion).",
    "prompt is too long: 9000 tokens > 8192 maximum",
    "input length and `max_tokens` exceed context limit: 9000 + 100 > 8192, decrease input length or `max_tokens`",
    "Requested tokens (9000) exceed context window of 8192",
    "This endpoint's maximum context length is 8192 tokens. However, you requested about 9000 tokens",
    {"message": BEDROCK + "prompt is too long: 9000 tokens > 8192 maximum"},
    GEMINI,
    [GEMINI],
    error(json.dumps(GEMINI)),
    LLAMA,
]
OVERFLOWS = [
    *((400, body, 8192, 9000) for body in WITH_NUMBERS),
    (200, error(f"Engine protocol predict request returned 400: {json.dumps(LLAMA)}"), 8192, 9000),
    (413, error("Request too large (TPM): Limit 6000, Requested 9000", code="rate_limit_exceeded"), 6000, 9000),
    (429, error("Request too large (TPM): Limit 6000, Requested 9000.", code="rate_limit_exceeded"), 6000, 9000),
    (400, error("Words that nobody has seen.", code="context_length_exceeded"), None, None),
    (200, error("Your input exceeds the context window of this model."), None, None),
    (400, {"message": BEDROCK + "Input is too long for requested model."}, None, None),
    (400, "max_tokens must be at least 1, got -808.", None, None),
    (500, error("the request exceeds the available context size. try increasing it", code=500), None, None),
]


@pytest.fixture(scope="module")
def fail():
    """What the adapter raises for one response."""
    from tests.support.provider import Provider

    script = []
    with Provider(lambda seen: script.pop()) as provider:
        model = OpenAIChat("m", base_url=provider.url)

        def raised(kind, status, body, headers=()):
            script.append(Failure(status, body, dict(headers)))
            with pytest.raises(kind) as caught:
                model.complete(ask(), print if status == 200 else None)
            return caught.value

        yield raised


@pytest.mark.parametrize(("status", "body", "limit", "size"), OVERFLOWS)
def test_overflow(fail, status, body, limit, size):
    found = fail(Overflow, status, body)
    assert (found.limit, found.size, found.media) == (limit, size, False)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (413, error("Request exceeds the maximum size", type="request_too_large")),
        (413, "<html>413 Request Entity Too Large</html>"),
        (400, "Request payload size exceeds the limit: 20971520 bytes."),
    ],
)
def test_too_many_bytes(fail, status, body):
    assert fail(Overflow, status, body).media


@pytest.mark.parametrize(
    ("status", "body", "wait"),
    [
        (429, {"message": "Too many tokens, please wait before trying again."}, None),
        (400, {"message": "Too many tokens per day"}, None),
        (429, "Rate limit reached (TPM): Limit 30000, Used 25000, Requested 9000. Please try again in 8.5s.", 8.5),
        (429, {"error": {"message": "Input tokens exceed your quota.", "details": [{"retryDelay": "31s"}]}}, 31),
        (529, error("Overloaded", type="overloaded_error"), None),
    ],
)
def test_throttling_is_not_overflow(fail, status, body, wait):
    assert fail(Unavailable, status, body).retry_after == wait


@pytest.mark.parametrize(
    ("status", "body", "kind", "advice"),
    [
        (429, error("You exceeded your current quota.", code="insufficient_quota"), AuthError, "billing"),
        (400, "API key not valid. Please pass a valid API key.", AuthError, "Check the API key"),
        (403, "Not allowed", AuthError, "may use this model"),
        (404, "No such model", InvalidRequest, "model's name"),
        (400, "Bad \x1b[2Jvalue for sk-proj-abcdefgh1234", InvalidRequest, "Bad [2Jvalue for [key]"),
    ],
)
def test_what_waiting_cannot_mend_says_what_to_do(fail, status, body, kind, advice):
    assert advice in str(fail(kind, status, body))


def test_a_new_wording_can_be_added(fail):
    fail(InvalidRequest, 400, "Zu lang: höchstens 512")
    OVERFLOW_PATTERNS.append(r"zu lang: höchstens (?P<limit>\d+)")
    try:
        assert fail(Overflow, 400, "Zu lang: höchstens 512").limit == 512
    finally:
        OVERFLOW_PATTERNS.pop()


@pytest.mark.parametrize(
    ("model", "reply", "kind"),
    [
        ("anthropic", {"content": [], "stop_reason": "model_context_window_exceeded"}, Overflow),
        ("anthropic", {"content": [], "stop_reason": "refusal"}, InvalidRequest),
        ("openai-chat", {"choices": [{"message": {}, "finish_reason": "model_context_window_exceeded"}]}, Overflow),
        ("openai-chat", {"choices": [{"message": {}, "finish_reason": "content_filter"}]}, InvalidRequest),
        ("openai", {"status": "failed", "error": {"code": "context_length_exceeded", "message": "No."}}, Overflow),
        ("gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, Unavailable),
        ("gemini", {"candidates": [{"finishReason": "SAFETY"}]}, InvalidRequest),
        ("gemini", {"promptFeedback": {"blockReason": "OTHER"}}, InvalidRequest),
    ],
)
def test_a_failure_may_come_as_a_stop_reason(model, reply, kind):
    with pytest.raises(kind):
        from_reply(reply, f"{model}:m")


def test_overflow_may_come_as_a_stream_event(serve):
    serve([Failure(200, {"code": "context_length_exceeded", "message": "Too much.", "param": "input"})])
    with pytest.raises(Overflow, match="Too much"):
        resolve("openai:m").complete(ask(), print)


@pytest.mark.parametrize(
    ("kind", "refusal"),
    [
        ("anthropic", "max_tokens: 9000 > 4096, which is the maximum allowed number of output tokens for m"),
        ("openai-chat", "max_tokens is too large: 9000. This model supports at most 4096 completion tokens."),
        ("openai-chat", "Invalid max_tokens value, the valid range of max_tokens is [1, 4096]"),
    ],
)
def test_a_models_output_limit_is_learned(kind, refusal, serve):
    provider = serve(lambda seen: Failure(400, refusal) if seen.max_output > 4096 else "ok")
    model = resolve(f"{kind}:m")
    assert [model.complete(ask(max_output=9000)).text for _ in range(2)] == ["ok", "ok"]
    assert (len(provider.requests), model.max_output) == (3, 4096)


@pytest.mark.parametrize(
    ("kind", "field"),
    [
        ("openai", "include"),
        ("openai", "prompt_cache_key"),
        ("openai-chat", "stream_options"),
        ("anthropic", "cache_control"),
    ],
)
def test_an_optional_field_that_is_refused_is_left_out(kind, field, serve):
    provider = serve(lambda seen: Failure(400, f"Unknown field: '{field}'") if field in str(seen.body) else "ok")
    model = resolve(f"{kind}:m")
    assert [model.complete(ask(cache_key="k"), print).text for _ in range(2)] == ["ok", "ok"]
    assert len(provider.requests) == 3


def test_a_server_that_wants_the_other_name_for_the_limit_gets_it(serve):
    refusal = (
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    )
    provider = serve(lambda seen: Failure(400, refusal) if "max_tokens" in seen.body else "ok")
    assert resolve("openai-chat:m").complete(ask(max_output=300)).text == "ok"
    assert provider.requests[-1].body["max_completion_tokens"] == 300


def test_a_refusal_that_only_mentions_a_word_changes_nothing(serve):
    provider = serve([Failure(400, "Your prompt must include the word JSON."), "ok"], reasoning=True)
    model = resolve("openai:m")
    with pytest.raises(InvalidRequest):
        model.complete(ask())
    model.complete(ask())
    assert provider.requests[-1].body["include"]


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("ollama", {"message": {"content": "Hi"}, "done": True, "prompt_eval_count": 2050}),
        (
            "openai-chat",
            {
                "choices": [{"message": {"content": "Hi"}}],
                "system_fingerprint": "fp_ollama",
                "usage": {"prompt_tokens": 2050},
            },
        ),
    ],
)
def test_silent_truncation_is_an_overflow(kind, reply, serve):
    serve(lambda seen: Failure(200, reply))
    long = ask(user("word " * 8000), tokens=8400)
    with pytest.raises(Overflow, match="read only 2050"):
        resolve(f"{kind}:m").complete(long)
    cautious = replace(long, messages=(user("word " * 2100),))
    assert resolve(f"{kind}:m").complete(cautious).text == "Hi"


def test_a_prompt_cut_to_exactly_a_window_is_an_overflow(serve):
    reply = {"choices": [{"message": {}}], "system_fingerprint": "fp_ollama", "usage": {"prompt_tokens": 4096}}
    serve([Failure(200, reply)])
    with pytest.raises(Overflow, match="read only 4096"):
        resolve("openai-chat:m").complete(ask(user("word " * 4500), tokens=4700))
