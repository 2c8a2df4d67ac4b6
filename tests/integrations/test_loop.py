import json

import anthropic
import openai
import pytest

from holdall import HoldallError, Media
from holdall.errors import ContextTooLarge
from holdall.integrations.loop import Loop
from holdall.messages import user
from holdall.testing import call
from tests.support.journey import Journey, fetch_report
from tests.support.provider import KEY, Failure, Provider, Reply

SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
FUNCTION = {"name": "fetch_report", "description": "Fetch one sales report.", "parameters": SCHEMA}


class Chat:
    model, definition = "openai-chat:m", {"type": "function", "function": FUNCTION}

    def __init__(self, provider):
        self.client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key=KEY, max_retries=0)

    def create(self, **params):
        return self.client.chat.completions.create(**params)

    def stream(self, **params):
        with self.client.chat.completions.stream(**params) as stream:
            return stream.get_final_completion()

    def answer(self, call):
        return {"role": "tool", "tool_call_id": call.id, "content": fetch_report(**json.loads(call.function.arguments))}

    def by_hand(self, reply):
        return reply.choices[0].message


class Responses(Chat):
    model, definition = "openai:m", {"type": "function", **FUNCTION, "strict": False}

    def create(self, **params):
        return self.client.responses.create(**params)

    def stream(self, **params):
        with self.client.responses.stream(**params) as stream:
            return stream.get_final_response()

    def answer(self, call):
        output = fetch_report(**json.loads(call.arguments))
        return {"type": "function_call_output", "call_id": call.call_id, "output": output}

    def by_hand(self, reply):
        return reply.output


class Messages:
    model, definition = "anthropic:m", {"name": "fetch_report", "input_schema": SCHEMA}

    def __init__(self, provider):
        self.client = anthropic.Anthropic(base_url=provider.url, api_key=KEY, max_retries=0)

    def create(self, **params):
        return self.client.messages.create(**params)

    def stream(self, **params):
        with self.client.messages.stream(**params) as stream:
            return stream.get_final_message()

    def answer(self, call):
        return {"type": "tool_result", "tool_use_id": call.id, "content": fetch_report(**call.input)}

    def by_hand(self, reply):
        return {"role": "assistant", "content": reply.content}


each_sdk = pytest.mark.parametrize("kind", [Chat, Responses, Messages])


def drive(loop, sdk, prompt, send=None):
    loop.add(prompt)
    while not loop.done:
        try:
            loop.add((send or sdk.create)(**loop.params()))
        except Exception as error:
            loop.recover(error)
        loop.add([*map(sdk.answer, loop.run_tools())])
    return loop.context.view.items[-1].original.text


@each_sdk
def test_a_long_run_with_the_users_own_dispatch(tmp_path, kind):
    with Journey(tmp_path, reasoning=True) as journey:
        sdk = kind(journey)
        loop = Loop(sdk.client, sdk.model, tmp_path, tools=[sdk.definition], window=journey.window)
        answer = drive(loop, sdk, journey.prompt)
    journey.check(answer)
    assert journey.requests[-1].reasoning
    assert sdk.definition in journey.requests[-1].body["tools"]


@each_sdk
@pytest.mark.parametrize("way", ["streamed", "by hand"])
def test_replies_are_taken_in_any_of_the_sdks_shapes(ws, kind, way):
    with Provider([[call("fetch_report", number=1), call("ls")], "Done."], reasoning=True) as provider:
        sdk = kind(provider)
        loop = Loop(sdk.client, sdk.model, ws, tools=[fetch_report], window=50_000)
        send = sdk.stream if way == "streamed" else lambda **params: sdk.by_hand(sdk.create(**params))
        assert drive(loop, sdk, {"role": "user", "content": "Go"}, send) == "Done."
    report, listing = provider.requests[-1].results
    assert report == fetch_report(1) and "/memories" in listing
    assert not provider.refused


@each_sdk
def test_a_window_that_was_too_hopeful_is_recovered_from(ws, kind):
    with Provider([*(call("fetch_report", number=n) for n in range(1, 9)), "Done."], window=8_000) as provider:
        sdk = kind(provider)
        loop = Loop(sdk.client, sdk.model, ws, tools=[fetch_report], window=100_000)
        assert drive(loop, sdk, "Go") == "Done."
    assert 1 <= len(provider.refused) <= 2 and loop.context.window < 9_000


@pytest.mark.parametrize("refusal", ["prompt is too long", "prompt is too long: 3000 tokens > 40000 maximum"])
def test_recovery_gives_up_when_nothing_fits(ws, refusal):
    with Provider([Failure(400, refusal)] * 10) as provider, pytest.raises(ContextTooLarge):
        sdk = Messages(provider)
        drive(Loop(sdk.client, sdk.model, ws, window=50_000), sdk, "Go")


def test_other_errors_stay_the_sdks_own_and_a_refused_image_does_not_end_the_conversation(ws):
    with Provider([Failure(429, "Slow down."), Failure(400, "Could not process image"), "Done."]) as provider:
        sdk = Messages(provider)
        loop = Loop(sdk.client, sdk.model, ws, window=50_000)
        with pytest.raises(anthropic.RateLimitError):
            drive(loop, sdk, user("See", Media("image/png", b"broken")))
        assert drive(loop, sdk, []) == "Done."
    assert [len(seen.media) for seen in provider.requests] == [1, 1, 0]


def test_a_call_that_was_cut_off_is_not_run(ws):
    cut = Reply(calls=[call("write_file", file_path="/files/a", content="half")], truncated=True)
    with Provider([cut, "Done."]) as provider:
        sdk = Messages(provider)
        drive(Loop(sdk.client, sdk.model, ws, window=50_000), sdk, "Go")
    assert "cut off" in provider.requests[-1].last_result and not ws.files.stat("/files/a")


def test_a_conversation_goes_on_in_a_new_loop_on_another_sdk(ws):
    with Provider([call("fetch_report", number=1), "First.", "Second."]) as provider:
        for sdk in (Responses(provider), Messages(provider)):
            drive(Loop(sdk.client, sdk.model, ws, tools=[sdk.definition], session="s", window=50_000), sdk, "Go")
    assert provider.requests[-1].shows("First.") and provider.requests[-1].results == [fetch_report(1)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_anthropics_sdk_takes_the_default_output_limit_without_streaming(ws):
    with Provider() as provider:
        sdk = Messages(provider)
        assert drive(Loop(sdk.client, "anthropic:claude-opus-4-0", ws, window=200_000), sdk, "Go") == "Done."
        loop = Loop(sdk.client, sdk.model, ws, window=200_000, settings={"max_tokens": 64_000})
        assert drive(loop, sdk, "Go", sdk.stream) == "Done."
    assert [seen.max_output for seen in provider.requests] == [8_192, 64_000]


def test_the_providers_own_tools_are_passed_on(ws):
    search = {"type": "web_search"}
    loop = Loop(openai.OpenAI(api_key=KEY, base_url="http://127.0.0.1:1"), "openai:m", ws, tools=[search], window=9_000)
    loop.add("Go")
    assert loop.params()["tools"][-1] == search
    with pytest.raises(HoldallError, match="not a message"):
        loop.add(iter([]))


def test_a_client_that_cannot_serve_is_refused_at_once(ws):
    with pytest.raises(HoldallError, match="synchronous"):
        Loop(openai.AsyncOpenAI(api_key=KEY), "openai:m", ws)
    with pytest.raises(HoldallError, match="Anthropic's with anthropic:"):
        Loop(openai.OpenAI(api_key=KEY), "anthropic:m", ws)


@pytest.mark.parametrize("kind", [Responses, Messages])
def test_stale_reasoning_is_left_out(ws, kind):
    with Provider([call("ls"), "First.", "Second."], reasoning=True) as provider:
        sdk = kind(provider)
        loop = Loop(sdk.client, sdk.model, ws, window=50_000)
        drive(loop, sdk, "Go")
        provider.secret = "second"
        assert drive(loop, sdk, "Again") == "Second."
    assert len(provider.refused) == 1
