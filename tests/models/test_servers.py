"""Servers that are stricter, or looser, than the format that they speak."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from holdall import Agent
from holdall.errors import InvalidRequest
from holdall.events import TextDelta
from holdall.messages import assistant, result, user
from holdall.models import PROVIDERS, from_reply, resolve, to_params
from holdall.testing import call
from tests.support.provider import Failure
from tests.support.provider_requests import PNG, ask

LOOK = {"name": "ls", "arguments": {"path": "/"}}
BARE = {
    "openai": [{"output": [{"type": "function_call", **LOOK}]}, {"output": [{"content": [{"text": "Hi"}]}]}],
    "openai-chat": [
        {"choices": [{"message": {"tool_calls": [{"function": LOOK}]}}], "usage": None},
        {"choices": [{"message": {"content": "Hi", "tool_calls": None}}], "usage": {"prompt_tokens": 1}},
    ],
    "anthropic": [
        {"content": [{"type": "tool_use", "name": "ls", "input": {"path": "/"}}], "usage": None},
        {"content": [{"type": "text", "text": "Hi", "citations": None}]},
    ],
    "gemini": [
        {
            "candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}],
            "promptFeedback": None,
            "usageMetadata": {"promptTokenCount": 1, "thoughtsTokenCount": None},
        }
        for part in ({"text": None, "functionCall": {"name": "ls", "args": {"path": "/"}}}, {"text": "Hi"})
    ],
    "ollama": [
        {"message": {"tool_calls": [{"function": LOOK}]}, "done": True, "prompt_eval_count": 10},
        {"message": {"content": "Hi"}, "done": True, "eval_count": None},
    ],
}


class Bare(BaseHTTPRequestHandler):
    """It has no GET and no other route, never streams, and leaves out all that it can."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/api/show":
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        return self.wfile.write(json.dumps(next(self.server.replies)).encode())

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("streamed", [False, True])
def test_a_run_needs_only_the_barest_server(kind, streamed, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Bare) as server:
        server.replies = iter(BARE[kind])
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            model = PROVIDERS[kind]("m", base_url=f"http://127.0.0.1:{server.server_port}")
            agent = Agent(model, workspace=tmp_path, max_retries=0)
            prompt = "word " * 2500
            if streamed:
                assert [e.text for e in agent.stream(prompt) if isinstance(e, TextDelta)] == ["Hi"]
            else:
                done = agent.run(prompt)
                assert (done.text, done.steps) == ("Hi", 2)
        finally:
            server.shutdown()


def test_a_chat_stream_with_no_ids_indexes_or_finish_reason(serve):
    pieces = [("look", '{"key": {}'), ("look", "}"), ("wait", "{}")]
    calls = [{"id": "", "function": {"name": name, "arguments": arguments}} for name, arguments in pieces]
    events = [{"choices": [{"delta": {"tool_calls": [made]}}]} for made in calls]
    serve([Failure(200, [*events, {"choices": [], "usage": {"prompt_tokens": 9}}])])
    reply = resolve("openai-chat:m").complete(ask(), print)
    assert [(c.name, c.arguments) for c in reply.calls] == [("look", '{"key": {}}'), ("wait", "{}")]
    assert len({c.id for c in reply.calls}) == 2


def test_an_anthropic_stream_with_no_usage_or_indexes(serve):
    events = [
        {"type": "message_start", "message": {"usage": None}},
        {"type": "content_block_start", "content_block": {"type": "text"}},
        {"type": "content_block_delta", "delta": {"text": "Hi"}},
        {"type": "message_delta", "delta": {}},
        {"type": "message_stop"},
    ]
    serve([Failure(200, events)])
    assert resolve("anthropic:m").complete(ask(), print).text == "Hi"


def test_what_a_server_does_not_implement_is_not_waited_for(kind, serve):
    serve([Failure(501, "Not implemented")])
    with pytest.raises(InvalidRequest):
        resolve(f"{kind}:m").complete(ask())


def test_a_conversation_with_only_a_system_prompt_gets_a_user_turn(kind, serve):
    provider = serve()
    resolve(f"{kind}:m").complete(ask(messages=()))
    assert provider.requests[0].last_user == "(The conversation starts here.)"


def test_gemini_results_have_a_turn_to_themselves():
    first = call("look")
    second = call("look")
    messages = [user("Go"), assistant(first, second), result(first, PNG), result(second, "ok"), user("Sum up")]
    turns = to_params(ask(*messages), "gemini:m")["contents"][2:]
    kinds = [[next(iter(part)) for part in turn["parts"]] for turn in turns]
    assert kinds == [["functionResponse"] * 2, ["text", "inlineData"], ["text"]]
    assert {turn["role"] for turn in turns} == {"user"}


def test_a_gemini_reply_that_could_go_on_is_truncated():
    reply = {"candidates": [{"content": {"parts": [{"text": "Half"}]}, "finishReason": "CONTINUATION"}]}
    assert from_reply(reply, "gemini:m").truncated


def test_ollama_reports_cached_tokens():
    usage = from_reply({"message": {}, "prompt_eval_count": 900, "prompt_eval_cached_count": 800}, "ollama:m").usage
    assert (usage.input, usage.cached) == (900, 800)


def test_a_gateway_that_wants_every_called_tool_declared_gets_stand_ins(serve):
    refusal = Failure(400, "The toolConfig field must be defined when using toolUse and toolResult content blocks.")
    provider = serve(lambda seen: "ok" if seen.tools else refusal)
    made = call("gone")
    assert resolve("openai-chat:m").complete(ask(user("Go"), assistant(made), result(made, "x"), tools=())).text == "ok"
    assert (provider.requests[-1].tool_names, provider.requests[-1].may_call) == (["gone"], False)


def roles(sent):
    return " ".join(message["role"] for message in sent)


def replies(sent):
    return [message for message in sent if message["role"] == "assistant"]


RULES = {
    "Unexpected role 'user' after role 'tool'": lambda sent: "tool user" not in roles(sent),
    "Jinja Exception: conversation roles must alternate": lambda sent: roles(sent).startswith("system user"),
    "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.": lambda sent: all(
        len(made["id"]) == 9 and made["id"].isalnum() for m in sent for made in m.get("tool_calls", ())
    ),
    "thinking is enabled but reasoning_content is missing in assistant tool call message at index 2": lambda sent: all(
        message.get("reasoning_content") for message in replies(sent)
    ),
    "for 'role:assistant': property 'reasoning_content' is unsupported": lambda sent: (
        not any("reasoning_content" in message for message in sent)
    ),
}


@pytest.mark.parametrize("refusal", RULES)
def test_a_compatible_servers_own_rule_is_learned_from_one_refusal(refusal, serve):
    status = 500 if "Jinja" in refusal else 400
    provider = serve(
        lambda seen: call("look") if RULES[refusal](seen.body["messages"]) else Failure(status, refusal), reasoning=True
    )
    model = resolve("openai-chat:m")
    foreign = call("look")
    messages = [assistant(foreign), result(foreign, "ok"), user("Go on")]
    for _ in range(4):
        reply = model.complete(ask(*messages))
        messages += [reply, result(reply.calls[0], "ok"), user("More")]
    assert len(provider.requests) == 5
