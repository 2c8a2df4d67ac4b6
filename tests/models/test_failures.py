"""Providers' errors, in the words that users have reported."""

import json
from dataclasses import replace

import pytest

from holdall.errors import AuthError, BadReply, InvalidRequest, MediaRefused, Overflow, Unavailable
from holdall.messages import user
from holdall.models import OVERFLOW_PATTERNS, OpenAIChat, failures, from_reply, resolve, to_params
from tests.support.provider import KEY, Failure
from tests.support.provider_requests import ask


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def routed(cause):
    """An error as OpenRouter passes it on."""
    return error("Provider returned error", code=400, metadata={"raw": json.dumps(cause), "provider_name": "P"})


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
    "Cannot truncate prompt with n_keep (9000) >= n_ctx (8192)",
    "The number of tokens to keep from the initial prompt is greater than the context length "
    "(n_keep: 9000>= n_ctx: 8192).",
    "Trying to keep the first 9000 tokens when context the overflows. However, the model is loaded with context length "
    "of only 8192 tokens, which is not enough.",
    "You passed 9000 input tokens and requested 100 output tokens. However, the model's context length is only 8192 "
    "tokens, resulting in a maximum input length of 8092 tokens. Please reduce the length of the input prompt.",
    "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
    "Input length (9000 tokens) exceeds the maximum allowed length (8192 tokens).",
    "Input length (9000) exceeds model's maximum context length (8192).",
    "Input length 9000 exceeds the maximum allowed input length of 8192 tokens.",
    "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
    "Requested token count exceeds the model's maximum context length of 8192 tokens. You requested a total of 9100 "
    "tokens: 9000 tokens from the input messages and 100 tokens for the completion.",
    "This model's maximum prompt length is 8192 but the request contains 9000 tokens.",
    "prompt token count of 9000 exceeds the limit of 8192",
    "Your request exceeded model token limit: 8192 (requested: 9000)",
    "Prompt contains 9000 tokens and 0 draft tokens, too large for model with 8192 maximum context length",
    "Please reduce the length of the messages or completion. Current length is 9000 while limit is 8192",
    "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8192. Given: 9000 `inputs` tokens and 100 "
    "`max_new_tokens`",
    "prompt too long (9000 tokens, max 8192)",
    routed(LLAMA),
    routed({"type": "error", "error": {"message": "prompt is too long: 9000 tokens > 8192 maximum"}}),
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
    (400, "Please reduce the length of the messages or completion.", None, None),
    (400, "invalid params, context window exceeds limit (2013)", None, None),
    (400, "tokens in request more than max tokens allowed", None, None),
    (422, "The conversation does not fit in this deployment's context.", None, None),
    (400, "Prompt 超长", None, None),
    (400, "Prompt exceeds max length", None, None),
    (400, "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 8192]", 8192, None),
    (413, error("Request body too large for m. Max size: 8000 tokens.", code="tokens_limit_reached"), 8000, None),
    (500, "Context size has been exceeded.", None, None),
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
        (400, "total message size 10176584 exceeds limit 2097152"),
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
        (429, "Rate limit reached. Please try again in 1m2.5s.", 62.5),
        (429, "Rate limit reached. Please try again in 250ms.", 0.25),
        (200, error("Rate limit: input tokens exceed your tokens per minute.", code="rate_limit_exceeded"), None),
        (500, "Could not pull the image for this worker.", None),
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
        (429, "Insufficient balance or no resource package. Please recharge.", AuthError, "billing"),
        (400, routed(error("temperature must be 1")), InvalidRequest, "Provider returned error. temperature must be 1"),
        (400, "The model `llama-3.2-11b-vision` is not supported any more.", InvalidRequest, "another model"),
        (422, {"detail": [{"msg": "Bad role", "input": "my prompt is too long"}]}, InvalidRequest, "Bad role"),
        (403, "Not allowed", AuthError, "may use this model"),
        (400, "This request exceeds the limit for output tokens.", InvalidRequest, "settings"),
        (404, "No such model", InvalidRequest, "model's name"),
        (400, "Bad \x1b[2Jvalue for sk-proj-abcdefgh1234", InvalidRequest, "Bad [2Jvalue for [key]"),
    ],
)
def test_what_waiting_cannot_mend_says_what_to_do(fail, status, body, kind, advice):
    found = fail(kind, status, body)
    assert advice in str(found) and type(found) is kind


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (500, "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"),
        (500, "Failed to load image or audio file"),
        (500, "this model is missing data required for image input"),
        (400, "this model does not support image input (ref: b8bd630e)"),
        (404, "No endpoints found that support image input"),
        (400, "Qwen/Qwen3-8B is not a multimodal model"),
        (400, "At most 0 image(s) may be provided in one prompt."),
        (400, "Failed to deserialize the JSON body: messages[1]: unknown variant `image_url`, expected `text`"),
        (400, "Invalid content type. image_url is only supported by certain models."),
        (400, "Model does not support images. Please use a model that does."),
        (400, "messages[1].content must be a string"),
        (400, "Could not process image"),
        (400, "The image data you provided does not represent a valid image."),
        (400, "Only 'text' content type is supported."),
        (400, "Unable to process input image. Please retry."),
        (400, "The PDF specified was not valid."),
        (400, error("You uploaded an unsupported image.", code="image_parse_error")),
        (400, routed(error("Image input is not enabled for this model"))),
    ],
)
def test_refused_media(fail, status, body):
    fail(MediaRefused, status, body)


FAILED_CALL = error(
    "Failed to call a function. Please adjust your prompt. See 'failed_generation' for more details.",
    code="tool_use_failed",
    failed_generation='<function=look{"key": "prompt is too long"}',
)


@pytest.mark.parametrize(
    ("status", "body", "shown"),
    [
        (400, FAILED_CALL, '<function=look{"key"'),
        (200, FAILED_CALL, '<function=look{"key"'),
        (400, routed(FAILED_CALL), '<function=look{"key"'),
        (400, "Tool call validation failed: attempted to call tool 'x' which was not in request.tools", "tool 'x'"),
        (500, {"error": "error parsing tool call: raw='{}]', err=invalid character ']'"}, "invalid character"),
        (500, "Failed to parse tool call arguments as JSON: parse error at line 1, column 131", "column 131"),
    ],
)
def test_a_call_that_the_server_cannot_read_is_explained_to_the_model(fail, status, body, shown):
    said = str(fail(BadReply, status, body))
    assert shown in said and "Try again" in said and "settings" not in said


def test_an_sdks_error_is_understood_through_a_frameworks_own(serve):
    import openai

    serve([Failure(400, FAILED_CALL), Failure(500, "image input is not supported"), Failure(401, f"Bad key {KEY}")])
    client = openai.OpenAI(max_retries=0)
    for kind in (BadReply, MediaRefused, AuthError):
        with pytest.raises(openai.APIError) as caught:
            client.chat.completions.create(**to_params(ask(), "openai-chat:m"))
        wrapper = RuntimeError("The node failed.")
        wrapper.__cause__ = caught.value
        found = failures.from_exception("m", "", wrapper)
        assert type(found) is kind and KEY not in str(found)


def test_the_cause_that_a_router_wraps_teaches_too(serve):
    refusal = Failure(400, routed(error("max_tokens: 9000 > 4096, which is the maximum allowed")))
    serve(lambda seen: refusal if seen.max_output > 4096 else "ok")
    assert resolve("openai-chat:m").complete(ask(max_output=9000)).text == "ok"


def half(reason):
    return {"choices": [{"message": {"content": "Half"}, "delta": {"content": "Half"}, "finish_reason": reason}]}


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        *((reason, Unavailable) for reason in ("insufficient_system_resource", "aborted", "abort", "network_error")),
        *((reason, Unavailable) for reason in ("error", "ERROR", "timeout", "cancelled", "repetition")),
        ("model_length", Overflow),
        ("sensitive", InvalidRequest),
        ("malformed_function_call", BadReply),
    ],
)
def test_a_broken_off_reply_is_never_an_answer(reason, kind, serve, on_text):
    serve([Failure(200, [half(reason)] if on_text else half(reason))])
    with pytest.raises(kind):
        resolve("openai-chat:m").complete(ask(), on_text)


@pytest.mark.parametrize("reason", ["stop", "eos", "eos_token", "end_turn", "stop_sequence", "COMPLETE", "", None])
def test_servers_have_many_words_for_a_normal_end(reason):
    reply = from_reply(half(reason), "openai-chat:m")
    assert (reply.text, reply.truncated) == ("Half", False)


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
        ("gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, BadReply),
        ("gemini", {"candidates": [{"finishReason": "SAFETY"}]}, InvalidRequest),
        ("gemini", {"candidates": [{"finishReason": "FINISH_REASON_UNSPECIFIED"}]}, Unavailable),
        ("anthropic", {"content": [], "stop_reason": "server_timeout"}, Unavailable),
        ("anthropic", {"content": [], "stop_reason": "schema_enforcement_failed"}, BadReply),
        ("openai", {"output": [], "status": "incomplete", "incomplete_details": {"reason": "steered"}}, Unavailable),
        ("openai", {"output": [], "status": "in_progress"}, Unavailable),
        ("openai-chat", {"choices": [{"message": {}, "finish_reason": "error", **LLAMA}]}, Overflow),
        ("openai-chat", {"choices": [{"message": {}, "finish_reason": "tool_calls"}]}, BadReply),
        ("ollama", {"message": {"content": ""}, "done": True, "done_reason": "stop", "eval_count": 40}, BadReply),
        ("openai-chat", {"choices": None, "base_resp": {"status_msg": "context window exceeds limit"}}, Overflow),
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


def test_a_change_that_did_not_help_is_taken_back(serve):
    refusal = Failure(400, "cache_control cannot be set for this block")
    provider = serve([refusal, refusal, "ok"])
    model = resolve("anthropic:m")
    with pytest.raises(InvalidRequest):
        model.complete(ask())
    model.complete(ask())
    assert ["cache_control" in str(seen.body) for seen in provider.requests] == [True, False, True]


def test_a_model_that_may_not_stream_answers_in_one_piece(kind, serve):
    refusal = Failure(400, "Your organization must be verified to stream this model.")
    serve(lambda seen: refusal if seen.stream else "ok", reasoning=True)
    pieces = []
    resolve(f"{kind}:m").complete(ask(), pieces.append, on_reasoning=pieces.append)
    assert pieces == ["Private thought 2.", "ok"]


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
