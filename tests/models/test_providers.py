"""What is particular to one provider."""

import base64
import json
import pickle
import struct
import zlib
from dataclasses import replace
from functools import partial

import anthropic
import openai
import pytest

from holdall.errors import InvalidInput, ModelError, Overflow
from holdall.messages import assistant, result, user
from holdall.models import (
    Anthropic,
    Gemini,
    Ollama,
    OpenAIChat,
    OpenAIResponses,
    from_reply,
    is_paused,
    resolve,
    to_params,
)
from holdall.testing import call
from tests.support.provider import Failure
from tests.support.provider_raw import raw_server
from tests.support.provider_requests import PNG, SYSTEM, ask

THINKING = {"thinking": {"type": "enabled", "budget_tokens": 4000}}


def answered(reply):
    return [reply, *(result(made, "ok") for made in reply.calls)]


def marked(blocks):
    return ["cache_control" in block for block in blocks]


def test_anthropic_cache_markers():
    messages = [user("Go"), *answered(assistant(call("look"))), *answered(assistant(call("look"), call("look")))]
    params = to_params(ask(*messages), "anthropic:m")
    assert marked(params["system"]) == [False, True, True]
    assert [marked(turn["content"]) for turn in params["messages"]][::2] == [[False], [True], [False, True]]
    hour = {"type": "ephemeral", "ttl": "1h"}
    assert json.dumps(to_params(ask(*messages), Anthropic("m", settings={"cache_control": hour}))).count("1h") == 4
    assert "cache_control" not in str(to_params(ask(*messages), Anthropic("m", settings={"cache_control": None})))


@pytest.mark.parametrize(
    "name", ["openai:gpt-5", "openai-chat:gpt-5", "anthropic:claude-sonnet-4-5", "gemini:gemini-2.5-flash"]
)
def test_cached_tokens_are_reported_and_cost_less(name, serve, on_text):
    provider = serve()
    model = resolve(name)
    long = user("word " * 3000)
    first = model.complete(ask(long), on_text).usage
    second = model.complete(ask(long, assistant("Done."), user("Again")), on_text).usage
    assert (first.cached, second.cached, second.input) == (0, first.input, provider.requests[1].tokens)
    assert 0 < second.cost < first.cost / 3


def test_prices_and_windows():
    usage = {
        "input_tokens": 1000,
        "cache_read_input_tokens": 10_000,
        "cache_creation_input_tokens": 2000,
        "output_tokens": 100,
    }
    cost = from_reply({"content": [], "usage": usage}, "anthropic:claude-sonnet-4-5").usage.cost
    assert cost == pytest.approx((1000 * 3 + 10_000 * 0.3 + 2000 * 3.75 + 100 * 15) / 1e6)
    assert from_reply({"content": [], "usage": usage}, "anthropic:unheard-of").usage.cost is None
    assert from_reply({"content": []}, "anthropic:unheard-of").usage is None
    windows = [resolve(name).window for name in ("openai:gpt-4o", "anthropic:claude-sonnet-4-5", "openai:unheard-of")]
    assert windows == [128_000, 200_000, None]


def test_a_proxy_on_this_machine_has_the_hosted_models_prices_and_a_local_model_has_none(serve):
    serve()
    hosted = ["openai:o3", "openai:gpt-5", "anthropic:claude-haiku-4-5", "gemini:gemini-2.5-pro"]
    assert all(resolve(name).complete(ask()).usage.cost for name in hosted)
    assert resolve("openai-chat:davinci").complete(ask()).usage.cost is None


def test_a_servers_own_window_comes_first(kind, serve):
    serve(window=5000, advertise=True)
    assert resolve(f"{kind}:gpt-4o").window == 5000


def test_only_openai_itself_gets_its_newer_fields(monkeypatch):
    request = ask(cache_key="/home/ann/workspace/monday" * 5, max_output=900)
    own = to_params(request, OpenAIChat("m"))
    assert (
        own["max_completion_tokens"] == 900
        and len(own["prompt_cache_key"]) <= 64
        and "ann" not in own["prompt_cache_key"]
    )
    assert to_params(request, OpenAIResponses("m"))["store"] is False
    monkeypatch.setenv("OPENAI_BASE_URL", "https://api.openai.com.example.org/v1")
    assert set(to_params(request, OpenAIChat("m"))) == {"model", "messages", "tools", "max_tokens"}


def test_anthropic_thinking_is_asked_for_only_where_it_is_allowed(serve):
    provider = serve(lambda seen: call("look"), reasoning=True)
    model = Anthropic("m", settings=THINKING)
    own = answered(model.complete(ask()))
    foreign = answered(assistant(call("look")))
    model.complete(ask(user("Go"), *own, *foreign))
    model.complete(ask(user("Go"), *foreign, *own))
    model.complete(ask(user("Go"), *foreign, assistant("Done."), user("More")))
    model.complete(ask(max_output=2000))
    model.complete(ask(max_output=1000))
    budgets = [seen.body.get("thinking", {}).get("budget_tokens") for seen in provider.requests]
    assert budgets == [4000, 4000, None, 4000, 1500, None] and not provider.refused


def test_anthropic_blocks_are_replayed_unchanged_and_in_order():
    blocks = [
        {"type": "thinking", "thinking": " a\n", "signature": "c2ln"},
        {"type": "redacted_thinking", "data": "eHl6"},
        {"type": "text", "text": "So."},
        {"type": "thinking", "thinking": "", "signature": "bW9yZQ=="},
        {"type": "tool_use", "id": "toolu_1", "name": "look", "input": {"key": "k"}},
    ]
    unsigned = {"type": "thinking", "thinking": "cut of", "signature": ""}
    reply = from_reply({"content": [*blocks, unsigned]}, "anthropic:m")
    assert to_params(ask(user("Go"), *answered(reply)), "anthropic:m")["messages"][1]["content"] == blocks


SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tea"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
COMPACTION = {"type": "compaction", "content": "So far.", "encrypted_content": "abc"}
CITATION = {"type": "web_search_result_location", "url": "https://example.com", "cited_text": "80 degrees"}
CITED = [
    {"type": "text", "text": "Brew it at"},
    {"type": "text", "text": " "},
    {"type": "text", "text": "80 degrees", "citations": [CITATION]},
    {"type": "text", "text": "."},
]


def anthropic_reply(blocks, reason, streamed):
    usage = {"input_tokens": 100, "output_tokens": 10}
    if not streamed:
        return Failure(200, {"content": blocks, "stop_reason": reason, "usage": usage})
    events = [{"type": "message_start", "message": {"usage": usage}}]
    for index, block in enumerate(blocks):
        match block["type"]:
            case "server_tool_use":
                start = block | {"input": {}}
                deltas = [{"partial_json": '{"query"'}, {"partial_json": ': "tea"}'}]
            case "compaction":
                start = {"type": "compaction", "content": None}
                deltas = [block | {"type": "compaction_delta"}]
            case "text":
                start = {"type": "text", "text": ""}
                deltas = [*({"citation": cited} for cited in block.get("citations", ())), {"text": block["text"]}]
            case _:
                start = block
                deltas = []
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
    events += [{"type": "message_delta", "delta": {"stop_reason": reason}}, {"type": "message_stop"}]
    return Failure(200, events)


def test_a_paused_turn_goes_on_and_its_blocks_go_back_whole(serve, on_text):
    replies = [([COMPACTION], "compaction"), ([SEARCH], "pause_turn"), ([FOUND, *CITED], "end_turn")]
    provider = serve([*(anthropic_reply(blocks, reason, on_text) for blocks, reason in replies), "Bye."])
    model = resolve("anthropic:m")
    reply = model.complete(ask(), on_text)
    assert (reply.text, reply.usage.output, is_paused(reply)) == ("Brew it at 80 degrees.", 30, False)
    assert CITATION["url"] in str(reply.extra)
    assert provider.requests[2].body["messages"][-1] == {"role": "assistant", "content": [COMPACTION, SEARCH]}

    model.complete(ask(user("Hello"), reply, user("Thanks")))
    sent = provider.requests[3].body["messages"][1]["content"]
    assert sent == [COMPACTION, SEARCH, FOUND, {"type": "text", "text": "Brew it at 80 degrees."}]


def test_a_turn_that_never_stops_pausing_is_an_error(serve):
    serve(lambda seen: anthropic_reply([SEARCH], "pause_turn", streamed=False))
    with pytest.raises(ModelError, match="paused its reply"):
        resolve("anthropic:m").complete(ask())


def test_a_server_call_that_the_limit_cut_is_not_sent_back():
    blocks = [CITED[0], SEARCH | {"partial_json": '{"q'}]
    reply = from_reply({"content": blocks, "stop_reason": "max_tokens"}, "anthropic:m")
    assert to_params(ask(user("Go"), reply, user("More")), "anthropic:m")["messages"][1]["content"] == [CITED[0]]


def test_an_anthropic_summary_marks_what_is_cached_and_not_its_own_prompt():
    messages = [user("Go"), *answered(assistant(call("look"))), user("Sum up.")]
    params = to_params(ask(*messages, use_tools=False), "anthropic:m")
    assert [marked(turn["content"]) for turn in params["messages"]] == [[True], [False], [True, False]]
    forcing = Anthropic("m", settings={"tool_choice": {"type": "any"}})
    assert to_params(ask(*messages, use_tools=False), forcing)["tool_choice"] == {"type": "none"}


def test_what_cannot_be_sent_back_is_still_stored(ws):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "A private thought."}]}
    message = {
        "content": [thinking, {"type": "text", "text": "Here."}],
        "annotations": [{"type": "url_citation", "url_citation": {"url": "https://example.com/source"}}],
        "images": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}],
    }
    ws.session("s").extend([from_reply({"choices": [{"message": message}]}, "openai-chat:m")])
    [stored] = ws.session("s").messages()
    assert stored.text == "Here." and stored.media[0].data.startswith(b"\x89PNG")
    assert "A private thought." in str(stored.extra) and "example.com/source" in str(stored.extra)
    assert "private" not in str(to_params(ask(user("Go"), stored, user("More")), "openai-chat:m"))


def test_responses_items_are_replayed_with_their_ids_and_phase():
    text = [{"type": "output_text", "text": "So.", "annotations": []}]
    items = [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "abc"},
        {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "phase": "commentary",
            "content": text,
        },
        {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "look", "arguments": '{"key":"k"}'},
    ]
    dangling = {"type": "reasoning", "id": "rs_2", "summary": [], "encrypted_content": "def"}
    reply = from_reply({"output": [*items, dangling]}, "openai:m")
    assert to_params(ask(user("Go"), *answered(reply)), "openai:m")["input"][1:-1] == items


def test_gemini_signatures_stay_with_their_parts():
    parts = [
        {"text": "Hmm.", "thought": True},
        {"functionCall": {"id": "a1", "name": "look", "args": {"key": "k"}}, "thoughtSignature": "a+/b"},
        {"functionCall": {"name": "look", "args": {}}},
    ]
    reply = from_reply({"candidates": [{"content": {"parts": parts}}]}, "gemini:m")
    messages = [user("Go"), *answered(reply), *answered(assistant(call("look"), call("wait")))]
    _, own, answers, foreign, _ = to_params(ask(*messages), "gemini:m")["contents"]
    assert own["parts"] == parts
    assert [part["functionResponse"].get("id") for part in answers["parts"]] == ["a1", None]
    assert [part.get("thoughtSignature") for part in foreign["parts"]] == ["skip_thought_signature_validator", None]


def test_chat_keeps_what_compatible_servers_want_back():
    made = {"id": "functions.look:0", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    message = {
        "role": "assistant",
        "content": None,
        "reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}],
        "tool_calls": [made | {"extra_content": {"google": {"thought_signature": "s"}}}],
    }
    reply = from_reply({"choices": [{"message": message}]}, "openai-chat:m")
    assert to_params(ask(user("Go"), *answered(reply)), "openai-chat:m")["messages"][2] == message
    assert to_params(ask(user("Go"), *answered(reply)), "openai-chat:other")["messages"][2]["tool_calls"] == [made]


def test_chat_streams_from_servers_that_reuse_an_index_or_split_reasoning(serve):
    deltas = [
        {"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "One "}]},
        {"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "two."}]},
        {"reasoning_details": [{"type": "reasoning.text", "index": 0, "signature": "s"}]},
        {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "look", "arguments": '{"key"'}}]},
        {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "look", "arguments": ': "k"}'}}]},
        {"tool_calls": [{"index": 0, "id": "b", "function": {"name": "wait", "arguments": {}}}]},
    ]
    events = [*({"choices": [{"delta": delta}]} for delta in deltas), {"choices": [{"finish_reason": "stop"}]}]
    serve([Failure(200, events)])
    reply = resolve("openai-chat:m").complete(ask(), print)
    assert [(c.id, c.name, c.arguments) for c in reply.calls] == [("a", "look", '{"key": "k"}'), ("b", "wait", "{}")]
    [detail] = reply.parts[0].data["reasoning_details"]
    assert detail == {"type": "reasoning.text", "index": 0, "text": "One two.", "signature": "s"}


def test_ollama_is_told_its_window_and_not_to_truncate(serve):
    provider = serve(window=200_000)
    default = Ollama("m")
    chosen = Ollama("m", settings={"num_ctx": 8000, "temperature": 0, "think": False})
    default.complete(ask())
    chosen.complete(ask())
    assert (default.window, chosen.window) == (32_768, 8000)
    first, second = (seen.body for seen in provider.requests)
    assert (first["options"], first["truncate"], first["shift"]) == ({"num_ctx": 32_768}, False, False)
    assert (second["options"], second["think"]) == ({"num_ctx": 8000, "temperature": 0}, False)
    with pytest.raises(Overflow) as caught:
        chosen.complete(ask(tokens=9000))
    assert caught.value.limit == 8000 and len(provider.requests) == 2


def test_an_ollama_model_without_vision_is_told_of_the_image_that_it_cannot_see():
    with raw_server(lambda exchange: exchange.reply({"capabilities": ["completion", "tools"]})) as url:
        params = to_params(ask(user("See", replace(PNG, path="/files/a.png"))), Ollama("m", base_url=url))
    assert params["messages"][-1] == {
        "role": "user",
        "content": "See\n[/files/a.png (image/png) cannot be shown here.]",
    }


def test_settings_reach_the_provider():
    params = to_params(
        ask(), Gemini("m", settings={"thinking_config": {"thinkingLevel": "low"}, "safety_settings": [1]})
    )
    assert (params["generationConfig"], params["safetySettings"]) == ({"thinkingConfig": {"thinkingLevel": "low"}}, [1])
    model = OpenAIResponses("m", settings={"reasoning": {"effort": "low"}, "tool_choice": "required"})
    assert to_params(ask(), model)["reasoning"] == {"effort": "low"}
    choices = [to_params(request, model).get("tool_choice") for request in (ask(), ask(use_tools=False), ask(tools=()))]
    assert choices == ["required", "none", None]


def test_an_azure_client(serve, on_text):
    provider = serve()
    make = partial(openai.AzureOpenAI, azure_endpoint=provider.url, api_key="azure-key", api_version="2025-01-01")
    assert pickle.loads(pickle.dumps(OpenAIChat("mine", client=make))).complete(ask(), on_text).text == "Done."
    assert provider.requests[0].path == "/openai/deployments/mine/chat/completions?api-version=2025-01-01"
    with pytest.raises(InvalidInput, match="a function that makes one"):
        pickle.dumps(OpenAIChat("mine", client=make()))


def test_claude_on_vertex_and_bedrock(serve, on_text):
    provider = serve()
    vertex = anthropic.AnthropicVertex(region="r", project_id="p", access_token="t", base_url=provider.url)
    assert Anthropic("claude", client=vertex).complete(ask(), on_text).text == "Done."
    bedrock = anthropic.AnthropicBedrock(aws_region="r", aws_access_key="a", aws_secret_key="s", base_url=provider.url)
    assert Anthropic("claude", client=bedrock).complete(ask()).text == "Done."
    assert provider.requests[0].path.startswith("/projects/p/locations/r/publishers/anthropic/models/claude:")
    assert provider.requests[1].path == "/model/claude/invoke"
    assert provider.requests[1].headers["authorization"].startswith("AWS4-HMAC-SHA256")


def bedrock_frame(event):
    """One message of AWS's binary event stream."""
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in ((b":message-type", b"event"), (b":event-type", b"chunk"))
    )
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


@pytest.mark.parametrize("may_stream", [True, False])
def test_bedrock_streams_where_it_is_permitted(may_stream):
    def answer(exchange):
        if not exchange.path.endswith("/invoke-with-response-stream"):
            exchange.reply(anthropic_reply(CITED, "end_turn", streamed=False).body)
        elif may_stream:
            frames = map(bedrock_frame, anthropic_reply(CITED, "end_turn", streamed=True).body)
            exchange.reply(b"".join(frames), 200, "application/vnd.amazon.eventstream")
        else:
            exchange.reply({"Message": "Not authorized to perform: bedrock:InvokeModelWithResponseStream"}, 403)

    pieces = []
    with raw_server(answer) as url:
        client = anthropic.AnthropicBedrock(aws_region="r", aws_access_key="a", aws_secret_key="s", base_url=url)
        reply = Anthropic("claude", client=client).complete(ask(), pieces.append)
    assert reply.text == "".join(pieces) == "Brew it at 80 degrees."
    assert len(pieces) == (4 if may_stream else 1)


def test_gemini_on_vertex(serve, on_text):
    from google import genai

    provider = serve([call("look", snake_key="k"), "Done."], reasoning=True, window=5000, advertise=True)
    model = Gemini("m", client=genai.Client(vertexai=True, api_key="k", http_options={"base_url": provider.url}))
    reply = model.complete(ask(), on_text)
    assert json.loads(reply.calls[0].arguments) == {"snake_key": "k"}
    assert model.complete(ask(user("Hello"), *answered(reply)), on_text).text == "Done."
    assert "/publishers/google/models/m:" in provider.requests[0].path
    assert provider.requests[1].reasoning == ["Private thought 1."]
    assert provider.requests[1].body.items() >= to_params(ask(user("Hello"), *answered(reply)), model).items()


def test_ollamas_own_client(serve, on_text):
    import ollama

    provider = serve(window=5000)
    model = Ollama("m", client=ollama.Client(provider.url, headers={"x-team": "a"}))
    assert (model.complete(ask(), on_text).text, model.window) == ("Done.", 5000)
    assert provider.requests[0].headers["x-team"] == "a" and provider.requests[0].body["truncate"] is False


def test_an_async_client_is_refused_clearly():
    with pytest.raises(InvalidInput, match="synchronous"):
        OpenAIChat("m", client=openai.AsyncOpenAI(api_key="k")).complete(ask())


@pytest.mark.parametrize("kind", ["openai", "openai-chat", "anthropic"])
def test_a_loop_of_ones_own_can_use_the_sdk_directly(kind, serve):
    provider = serve([call("look", key="k"), "Done."], reasoning=True)
    create = {
        "openai": lambda: openai.OpenAI().responses.create,
        "openai-chat": lambda: openai.OpenAI().chat.completions.create,
        "anthropic": lambda: anthropic.Anthropic().messages.create,
    }[kind]()
    model = f"{kind}:m"
    reply = from_reply(create(**to_params(ask(), model)), model)
    last = from_reply(create(**to_params(ask(user("Hello"), *answered(reply)), model)), model)
    assert (last.text, last.usage.input) == ("Done.", provider.requests[1].tokens)
    assert provider.requests[1].reasoning == ["Private thought 1."] and provider.requests[1].system.startswith(
        SYSTEM[0]
    )
