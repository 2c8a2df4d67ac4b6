"""What must hold for every provider."""

import json
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from holdall.errors import AuthError, InvalidInput, InvalidRequest, Overflow, Unavailable
from holdall.messages import Media, Message, Opaque, Text, ToolCall, assistant, result, user
from holdall.models import PROVIDERS, resolve
from holdall.testing import ScriptedModel, call
from tests.support.provider import Failure, Reply
from tests.support.provider_requests import PDF, PNG, TOOLS, ask


def test_text_calls_and_reasoning_make_the_round_trip(kind, serve, on_text):
    provider = serve([["Looking, é.", call("look", key="naïve"), call("wait")], "Found it.", "Bye."], reasoning=True)
    model = resolve(f"{kind}:m")
    question = user("Hello")
    first = model.complete(ask(question), on_text)
    assert (first.role, first.model, first.text, first.truncated) == ("assistant", f"{kind}:m", "Looking, é.", False)
    assert [(c.name, json.loads(c.arguments)) for c in first.calls] == [("look", {"key": "naïve"}), ("wait", {})]
    assert first.usage.input == provider.requests[0].tokens and first.usage.output > 0

    so_far = [question, first, result(first.calls[0], "one"), result(first.calls[1], "two", is_error=True)]
    second = model.complete(ask(*so_far), on_text)
    model.complete(ask(*so_far, second, user("Thanks")), on_text)
    seen = provider.requests[-1]
    assert (second.text, seen.results, seen.tool_names) == ("Found it.", ["one", "two"], ["look", "wait"])
    assert seen.reasoning == ["Private thought 1.", "Private thought 2."]
    assert seen.system.split() == ["Fixed", "text.", "Skills.", "Memory."]
    assert bool(seen.stream) == bool(on_text) and not provider.refused


def test_text_arrives_in_pieces_without_the_reasoning(kind, serve):
    serve(["One two three."], reasoning=True)
    pieces = []
    resolve(f"{kind}:m").complete(ask(), pieces.append)
    assert len(pieces) == 2 and "".join(pieces) == "One two three."


def test_an_error_in_the_callback_is_the_callers_own(kind, serve):
    serve()
    with pytest.raises(KeyError, match="Do"):
        resolve(f"{kind}:m").complete(ask(), {}.__getitem__)


def test_reasoning_goes_only_to_the_model_that_wrote_it(kind, serve):
    provider = serve(lambda seen: call("look"), reasoning=True)
    messages = [user("Go")]
    for name in [f"{kind}:a", f"{kind}:b", *(f"{other}:a" for other in PROVIDERS if other != kind), f"{kind}:a"]:
        reply = resolve(name).complete(ask(*messages))
        messages += [reply, result(reply.calls[0], "ok")]
    assert [seen.reasoning for seen in provider.requests] == [[]] * 6 + [["Private thought 1."]]
    assert not provider.refused


@pytest.mark.parametrize("kind", ["openai", "anthropic", "gemini"])
def test_a_rejected_signature_costs_one_retry_in_all(kind, serve):
    provider = serve(lambda seen: call("look"), reasoning=True)
    model = resolve(f"{kind}:m")
    messages = [user("Go")]
    for _ in range(4):
        reply = model.complete(ask(*messages))
        messages += [reply, result(reply.calls[0], "ok")]
        provider.secret = "rotated"
    assert len(provider.refused) == 1
    assert provider.requests[-1].reasoning == ["Private thought 2.", "Private thought 3."]
    assert isinstance(messages[1].parts[0], Opaque)


def test_reasoning_is_sent_again_if_going_without_did_not_help(kind, serve):
    refusal = Failure(400, "Invalid `signature` in `thinking` block.")
    provider = serve(["Hi.", refusal, refusal, "ok"], reasoning=True)
    model = resolve(f"{kind}:m")
    request = ask(user("Hello"), model.complete(ask()), user("More"))
    with pytest.raises(InvalidRequest):
        model.complete(request)
    model.complete(request)
    assert [len(seen.reasoning) for seen in provider.requests] == [0, 1, 0, 1]


def test_reasoning_that_led_to_nothing_is_left_out(kind, serve):
    provider = serve([call("look"), "ok"], reasoning=True)
    model = resolve(f"{kind}:m")
    reply = model.complete(ask())
    interrupted = replace(reply, parts=tuple(part for part in reply.parts if isinstance(part, Opaque)))
    model.complete(ask(user("Hello"), interrupted, user("Go on")))
    assert not provider.refused and not provider.requests[-1].reasoning


def test_shapes_that_providers_refuse_are_repaired(kind, serve):
    provider = serve()
    calls = [
        ToolCall("functions.ls:0", "look", ""),
        ToolCall("functions.ls_0", "multi_tool_use.parallel", '{"key": "cut of'),
        ToolCall("x" * 83, "look", "[1]"),
        ToolCall("x" * 84, "", '{"key": NaN}'),
        ToolCall("é\ud800", "look", '{"key": "\\ud800"}'),
    ]
    messages = [
        assistant("I spoke first."),
        Message("developer", (Text("Be brief."),)),
        user(""),
        Message("user", (Opaque("elsewhere", {"type": "hologram"}),)),
        user("lone \ud83d half", " \n"),
        Message("user", (Text('A "quote"\\'),), name="Ann Lee"),
        assistant(),
        Message("system", (Text("It is Monday."),)),
        assistant("", *calls),
        *(result(made, "", is_error=True) for made in calls),
        assistant("So "),
    ]
    model = resolve(f"{kind}:m")
    model.complete(ask(*messages, system=("", "Rules.", " ")))
    resolve(f"{kind}:m").complete(ask(*map(replace, messages), system=("", "Rules.", " ")))
    first, second = provider.requests
    assert not provider.refused and first.body == second.body and first.shows("hologram cannot be shown")
    for text in ("I spoke first.", "Be brief.", "lone \ufffd half", 'Ann Lee: A "quote"\\', "It is Monday.", "cut of"):
        assert first.shows(text)


def test_media_are_sent_as_media_also_from_tools(kind, serve):
    provider = serve()
    first = call("look")
    second = call("look")
    sound = Media("audio/x-odd", b"123", path="/files/a.snd")
    link = Media("image/*", url="https://example.com/a.png")
    messages = [user("See", PNG, link), assistant(first, second), result(first, PNG), result(second, "a", PDF, sound)]
    resolve(f"{kind}:m").complete(ask(*messages))
    expected = ["image", "image"] if kind == "ollama" else ["image/png", "url", "image/png", "application/pdf"]
    assert provider.requests[0].media == expected
    assert provider.requests[0].shows("/files/a.snd (audio/x-odd) cannot be shown")


def test_reasoning_has_its_own_listener(kind, serve):
    serve(["One two three."], reasoning=True)
    text = []
    reasoning = []
    resolve(f"{kind}:m").complete(ask(), text.append, on_reasoning=reasoning.append)
    assert "".join(text) == "One two three."
    assert "".join(reasoning) == "Private thought 1."


def test_a_summary_reads_the_conversation_from_the_cache(kind, serve):
    provider = serve()
    model = resolve(f"{kind}:m")
    made = call("look")
    conversation = [user("word " * 1500), assistant(made), result(made, "more " * 1500)]
    model.complete(ask(*conversation))
    model.complete(ask(*conversation, user("Sum up."), use_tools=False))
    step, summary = provider.requests
    assert summary.cached == step.tokens
    assert summary.may_call == (kind in ("anthropic", "ollama"))


@pytest.mark.parametrize("tools", [TOOLS, ()], ids=["other-tools", "no-tools"])
def test_the_conversation_may_hold_calls_of_tools_that_are_not_on_offer(kind, tools, serve):
    provider = serve()
    made = call("loaded_later", key="k")
    resolve(f"{kind}:m").complete(ask(user("Go"), assistant(made), result(made, "ok"), tools=tools, system=()))
    assert provider.requests[0].results == ["ok"]
    assert provider.requests[0].tool_names == [tool.name for tool in tools]


def test_the_reply_is_limited_to_the_room_and_to_the_setting(kind, serve):
    provider = serve()
    limited = PROVIDERS[kind]("m", settings={"max_tokens": 500})
    resolve(f"{kind}:m").complete(ask(max_output=300))
    resolve(f"{kind}:m").complete(ask(max_output=100_000))
    limited.complete(ask(max_output=300))
    limited.complete(ask(max_output=9000))
    assert [seen.max_output for seen in provider.requests] == [300, 16_000 if kind == "anthropic" else None, 300, 500]
    assert limited.max_output == 500


def test_a_reply_cut_by_the_output_limit_says_so(kind, serve, on_text):
    serve([Reply("Half a sen", truncated=True)])
    reply = resolve(f"{kind}:m").complete(ask(), on_text)
    assert (reply.text, reply.truncated) == ("Half a sen", True)


def test_a_cut_stream_or_dropped_connection_gives_nothing_partial(kind, serve, on_text):
    serve([Reply("Some text", [call("look")], "Hmm.", cut=True)])
    with pytest.raises(Unavailable):
        resolve(f"{kind}:m").complete(ask(), on_text)


def test_an_oversized_request_is_an_overflow(kind, serve, on_text):
    serve(window=1000)
    with pytest.raises(Overflow) as caught:
        resolve(f"{kind}:m").complete(ask(user("word " * 2000)), on_text)
    assert caught.value.limit == (None if kind in ("openai", "ollama") else 1000)


@pytest.mark.parametrize(
    ("status", "error"), [(429, Unavailable), (500, Unavailable), (200, Unavailable), (400, InvalidRequest)]
)
def test_failures_are_told_apart_and_never_retried_by_the_sdk(kind, serve, on_text, status, error):
    provider = serve(lambda seen: Failure(status, "It went wrong.", {"Retry-After": 7}))
    with pytest.raises(error, match="It went wrong") as caught:
        resolve(f"{kind}:m").complete(ask(), on_text)
    assert len(provider.requests) == 1
    if status == 429 and kind != "ollama":
        assert caught.value.retry_after == 7


@pytest.mark.parametrize("body", [[], {"unexpected": 1}, None])
def test_an_answer_in_no_known_format_is_an_outage(kind, serve, body):
    serve([Failure(200, body)])
    with pytest.raises(Unavailable):
        resolve(f"{kind}:m").complete(ask())


def test_a_server_that_is_gone_is_named_without_its_password(kind, serve):
    provider = serve()
    provider.__exit__()
    model = PROVIDERS[kind]("m", base_url=provider.url.replace("//", "//ann:hunter2@"))
    with pytest.raises(Unavailable, match=r"at 127\.0\.0\.1:") as caught:
        model.complete(ask())
    assert "hunter2" not in str(caught.value)


def test_a_refused_key_is_not_repeated(kind, serve):
    provider = serve(key="the-right-key")
    model = PROVIDERS[kind]("m", base_url=provider.url, api_key="my-wrong-key\n")
    with pytest.raises(AuthError, match="Check the API key") as caught:
        model.complete(ask())
    assert "my-wrong-key" in provider.refused[0]
    assert "my-wrong-key" not in f"{caught.value} {model!r}" and caught.value.__suppress_context__


def test_the_environments_key_does_not_go_to_another_server(kind, serve, monkeypatch):
    provider = serve()
    for name in PROVIDERS[kind].service.key_variables:
        monkeypatch.setenv(name, "private-key")
    PROVIDERS[kind]("m", base_url=provider.url).complete(ask())
    assert "private-key" not in str(provider.requests[0].headers)


@pytest.mark.parametrize("kind", ["openai", "openai-chat", "anthropic", "gemini"])
def test_a_missing_key_is_named(kind):
    with pytest.raises(AuthError, match=rf"^Set {kind.split('-')[0].upper()}_API_KEY to use {kind}:m\.$"):
        resolve(f"{kind}:m").complete(ask())


def test_a_used_model_can_be_pickled_and_shared_by_threads(kind, serve, monkeypatch):
    provider = serve(lambda seen: f"{seen.system} {seen.last_user}")
    model = resolve(f"{kind}:m")
    model.complete(ask())
    copy = pickle.loads(pickle.dumps(model))
    assert copy.url == model.url and provider.env["OPENAI_API_KEY"].encode() not in pickle.dumps(model)
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda n: copy.complete(ask(user(f"u{n}"), system=(f"s{n}",))).text, range(12))
    assert list(replies) == [f"s{n} u{n}" for n in range(12)]


def test_a_message_is_serialised_once_and_is_not_kept_alive(kind, serve):
    class Counted(str):
        reads = 0

        def strip(self):
            Counted.reads += 1
            return str.strip(self)

    serve()
    model = resolve(f"{kind}:m")
    message = user(Counted("Hello"))
    model.complete(ask(message))
    reads = Counted.reads
    model.complete(ask(message, assistant("Hi"), user("More")))
    assert Counted.reads == reads > 0

    reference = weakref.ref(message)
    del message
    assert reference() is None


def test_no_sdk_is_imported_and_the_garbage_collector_is_left_alone(serve):
    serve()
    code = """
import gc, sys
gc.disable = gc.freeze = None
from holdall.messages import user
from holdall.models import PROVIDERS, resolve
from holdall.request import Request
models = [resolve(provider + ":m") for provider in PROVIDERS]
assert not {"httpx2", "genai_prices", "pydantic"} & set(sys.modules)
assert [model.complete(Request((), (user("Hi"),))).text for model in models] == ["Done."] * 5
assert not {"openai", "anthropic", "google.genai", "ollama"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_names():
    own = ScriptedModel([])
    assert resolve(own) is own
    assert resolve(" Ollama:qwen3:8b ").name == "ollama:qwen3:8b"
    for bad in ("gpt-5", "openai:", "nobody:x", None):
        with pytest.raises(InvalidInput, match="provider:name"):
            resolve(bad)
    with pytest.raises(InvalidInput, match="tools"):
        PROVIDERS["openai"]("m", settings={"tools": []})
